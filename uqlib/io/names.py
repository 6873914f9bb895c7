"""Collections of named items, and the one way in which two of them are paired."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .folders import files_in, stem
from .formats import png
from .raster import Raster
from .storage import is_folder, is_path


class Items(dict[Any, Any]):
    """{name: item}, with files left unread. Items that came without names are numbered from 0."""

    def __init__(self, entries: Any, has_names: bool) -> None:
        super().__init__(entries)
        self.has_names = has_names


def collect(value: Any, name: str, listing: Callable[[Any], list[Path]] = files_in) -> Items:
    """The items of a dict, a list, a stack, a folder (those in its `listing`), or one file.

    A file's name is its stem, with as much of its path as tells it from the others. A `Raster`
    that was read from a file has that file's name.

    >>> list(uq.io.collect(["run1/west.npz", "run2/west.npz", "run2/east.npz"], "models"))
    ['run1/west', 'run2/west', 'east']
    """
    items = _items(value, name, listing)
    if name in ("labels", "regions"):  # each may lie in a folder of its own
        png.check_numbering(Path(one).expanduser() for one in items.values() if is_path(one))
    return items


def _items(value: Any, name: str, listing: Callable[[Any], list[Path]]) -> Items:
    if isinstance(value, Mapping):
        return Items(value, getattr(value, "has_names", True))
    if isinstance(value, Raster):
        layers = [
            replace(value, array=layer, stacked=False, names=(), file=None) for layer in value.array
        ]
        keys = file_names(value.names) if value.names else range(len(layers))
        return Items(zip(keys, layers, strict=True), bool(value.names))
    if is_path(value):
        value = listing(value) if is_folder(value) else [value]
    if not isinstance(value, Iterable):
        raise ValueError(f"{name} must be a list, a dict or a folder, got {type(value).__name__}")
    items = list(value)
    if all(map(is_path, files := [getattr(item, "file", item) for item in items])):
        return Items(zip(file_names(files), items, strict=True), True)
    return Items(enumerate(items), False)


def file_names(files: Iterable[Any]) -> list[str]:
    paths = [Path(os.path.abspath(Path(file).expanduser())) for file in files]
    alike: dict[str, set[Path]] = {}
    for path in paths:
        alike.setdefault(stem(path), set()).add(path)
    names, seen = [], Counter[str]()
    for path in paths:
        others = alike[stem(path)]
        root = os.path.commonpath([other.parent for other in others])
        needs_suffix = sum(other.parent == path.parent for other in others) > 1
        name = (path if needs_suffix else path.with_name(stem(path))).relative_to(root).as_posix()
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")  # one file twice
    return names


def file_stem(name: Any) -> str:
    """What to call the file of an item, so that `pair` finds it: "run1/west" gives "run1_west"."""
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|]', "_", str(name))


def pair(items: Items, others: Items, name: str, *, partial: bool = False) -> dict[Any, Any]:
    """{key of an item: its partner among `others`}, which the user passed as `name`.

    Where both sides have names, "west" goes with "west", or else with the only one like "west_mask"
    or nnU-Net's "west_0000". Sides that differ only in a common start and end go together
    too, as unet_0, unet_1 and vit_0, vit_1 do. Order counts only if a side has no names.
    `partial` leaves out the items that have no partner; otherwise they are refused.

    >>> uq.io.pair(uq.io.collect({205: "a", 101: "b"}, "models"),
    ...            uq.io.collect(["101.png", "205.png"], "image"), "image")
    {205: '205.png', 101: '101.png'}
    """
    # Beside a list, a dict's keys may be positions, and so may the names of a few settings.
    positions = {*items, *map(str, items)} if partial and len(others) < len(items) else set(items)
    if not (others.has_names and (items.has_names or positions.issuperset(others))):
        if len(items) != len(others):
            raise ValueError(
                f"{name} must hold one entry for each of the {len(items)} items that it goes "
                f"with, got {len(others)}"
            )
        return dict(zip(items, others.values(), strict=True))
    found = _by_name(list(items), list(others), partial)
    for key in items:
        if len(found[key]) > 1 or not (found[key] or partial):
            raise ValueError(
                f"{name} is paired by name, but {key!r} has no entry of its own (found: "
                f"{found[key] or 'none'}, among {list(others)[:8]}). Rename them, or give a dict"
            )
    return {key: others[found[key][0]] for key in items if found[key]}


def _plain(key: Any) -> str:
    text = unicodedata.normalize("NFC", stem(file_stem(key))).casefold()  # macOS splits accents
    return re.sub(r"(?<![\d.])0+(?=\d)", "", text)  # 007 is 7, but 1.05 is not 1.5


def _by_name(keys: list[Any], others: list[Any], partial: bool) -> dict[Any, list[Any]]:
    """Each key's candidates, by the first rule that gives any."""
    wanted, given = {_plain(key) for key in keys}, set(others)
    same: dict[str, list[Any]] = {}
    longer: dict[str, list[Any]] = {}
    for other in others:
        same.setdefault(text := _plain(other), []).append(other)
        starts = (text[: gap.start()] for gap in re.finditer(r"[-_. ]|$", text))
        owner = max(wanted.intersection(starts), key=len, default=None)
        # A further number is another image, unless it is nnU-Net's first channel.
        if owner and (not text[len(owner) + 1 :].isdigit() or stem(str(other)).endswith("_0000")):
            longer.setdefault(owner, []).append(other)

    def candidates(key: Any) -> list[Any]:
        return [key] if key in given else same.get(_plain(key)) or longer.get(_plain(key), [])

    found = {key: candidates(key) for key in keys}
    if not any(found.values()):
        ours, theirs = _cores(keys), _cores(others)
        if len(ours) == len(keys) == len(others) > 1 and ours.keys() == theirs.keys():
            return {key: [theirs[core]] for core, key in ours.items()}
        if not partial:  # two runs of one case share its image
            found = {key: candidates(Path(str(key)).name) for key in keys}
    return found


def _cores(keys: list[Any]) -> dict[tuple[str, ...], Any]:
    """The keys, by their words and numbers without those with which they all start or end."""
    words: list[Any] = [re.findall(r"(?<=_)-\d+|\d+|[^\W\d_]+", _plain(key)) for key in keys]
    start = len(os.path.commonprefix(words))
    end = len(os.path.commonprefix([some[start:][::-1] for some in words]))
    return {
        tuple(some[start : len(some) - end]): key for some, key in zip(words, keys, strict=True)
    }
