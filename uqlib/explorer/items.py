"""Sort out what `explore` is given: one model or several, as objects or as files."""

import copy
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import io
from .._checks import warn
from .._progress import progress_bar
from ..calibration import expected_error
from ..factors import FactorModel, Rotation, _inputs
from ..io.stacks import natural_order
from .files import holds_model


class Item(NamedTuple):
    """One entry of the explorer's menu. Files stay unread until it is chosen."""

    name: Any
    model: Any
    image: Any = None
    labels: Any = None
    result: Any = None
    setting: Any = None
    expected_error: float | None = None


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_folder(value: Any) -> bool:
    return is_path(value) and Path(value).expanduser().is_dir()


def stem(name: Any) -> str:
    """A file's name without its folder and extension, which for .nii.gz has two parts."""
    return re.sub(r"\.[a-z]\w*(\.gz)?$", "", Path(str(name)).name, flags=re.IGNORECASE)


def items_of(model: Any, **companions: Any) -> list[Item]:
    """The menu's entries, each with its own of the `companions`: image, labels and so on."""
    model = _models_in(Path(model).expanduser()) if is_folder(model) else model
    if not isinstance(model, Mapping | list | tuple):
        name = Path(model).name if is_path(model) else None
        folders = {key: value for key, value in companions.items() if is_folder(value)}
        own = {key: _one_for_each([0], [name], value, key)[0] for key, value in folders.items()}
        return [Item(name or "", model, **(companions | own))]
    if not model:
        raise ValueError("model must hold at least one FactorModel")
    sources = dict(model) if isinstance(model, Mapping) else dict(enumerate(model))
    names = [
        key if isinstance(key, str) else Path(source).name if is_path(source) else None
        for key, source in sources.items()
    ]
    columns = {
        role: _one_for_each(list(sources), names, values, role)
        for role, values in companions.items()
    }
    return [
        Item(names[n] or key, source, **{role: column[n] for role, column in columns.items()})
        for n, (key, source) in enumerate(sources.items())
    ]


def _models_in(folder: Path) -> list[Path]:
    """The folder's models by name. A damaged .npz is listed, so that choosing it says so."""
    files = [file for file in folder.iterdir() if file.is_file() and file.name[0] != "."]
    damaged = [f for f in files if f.suffix.lower() == ".npz" and not zipfile.is_zipfile(f)]
    if not (models := list(filter(holds_model, files))):
        raise ValueError(f"{folder} holds no saved FactorModel")
    return [*sorted(models, key=natural_order), *damaged]


def _one_for_each(keys: list[Any], names: list[Any], values: Any, role: str) -> list[Any]:
    if values is None or isinstance(values, Mapping):
        values = values or {}
        spellings = [
            (key, name, name and stem(name)) for key, name in zip(keys, names, strict=True)
        ]
        found = [next((values[s] for s in some if s in values), None) for some in spellings]
        if values and all(one is None for one in found):
            warn(f"{role} has the names {list(values)}, but the models have {keys}")
        return found
    files: Sequence[Any] = ()  # the names to pair by, where nobody chose the order
    if is_folder(values) and role == "setting":
        files = values = [f for f in Path(values).expanduser().glob("*.npz") if not holds_model(f)]
    elif is_folder(values):
        files = values = io.files_in(values)
    elif isinstance(values, io.Raster):
        files = values.names
        values = [replace(values, array=array, stacked=False) for array in values.array]
    elif is_path(values):
        values = [values]
    elif isinstance(values, list | tuple) and all(map(is_path, values)):
        same_names = sorted(map(stem, values)) == sorted({stem(name) for name in names})
        files = values if same_names else ()
    if all(names) and (files or (role == "setting" and not values)):
        places = _places_by_name(names, files, role)
        return [None if place is None else values[place] for place in places]
    if not hasattr(values, "__len__") or len(values) != len(keys):
        raise ValueError(f"{role} must hold one entry for each of the {len(keys)} models")
    return list(values)


def _places_by_name(names: list[str], files: Sequence[Any], role: str) -> list[int | None]:
    """For each name its file: west.npz goes with west.png, or else with west_anything.png."""
    wanted, stems = ([stem(one).casefold() for one in some] for some in (names, files))
    owners = [
        max(
            (own for own in wanted if re.match(rf"{re.escape(own)}($|[-_. ])", s)),
            key=len,
            default=None,
        )
        for s in stems
    ]
    places = []
    for name, own in zip(names, wanted, strict=True):
        found = [n for n, s in enumerate(stems) if s == own]
        found = found or [n for n, owner in enumerate(owners) if owner == own]
        if wanted.count(own) > 1 or len(found) > 1 or not (found or role == "setting"):
            listed = [Path(files[n]).name for n in found] or "none"
            raise ValueError(
                f"{role} files are paired with models by name, but for {name} there is no file of "
                f"its own (found: {listed}); rename them, or pass a list in the models' order"
            )
        places.append(found[0] if found else None)
    return places


def worst_first(items: list[Item]) -> list[Item]:
    """Ordered by falling `expected_error`. One model at a time is in memory."""
    scored = []
    with progress_bar(len(items), "expected errors", True) as advance:
        for item in items:
            scored.append(item._replace(expected_error=expected_error(_model_of(item.model))))
            advance()
    return sorted(scored, key=lambda item: -(item.expected_error or 0))


def _model_of(source: Any) -> FactorModel:
    model = io.load(source) if is_path(source) else source
    model = model.model if isinstance(model, Rotation) else model
    if not isinstance(model, FactorModel):
        raise ValueError(f"model must be a FactorModel or its file, got {type(model).__name__}")
    return model


def open_item(item: Item) -> tuple[FactorModel, io.Raster | None]:
    """The model with its image and labels, and the first of the inputs that has a geometry."""
    model, image, labels, result = copy.copy(_model_of(item.model)), *item[2:5]
    if image is not None:
        image = io.as_raster(image, "image", "image")
        model.image = _inputs.image(image, model.shape)
    if labels is not None:
        labels = io.as_raster(labels, "labels", "labels")
        model.labels = _inputs.labels(labels, model.shape)
    tested = None if result is None else io.Raster(result.mask, result.spacing, result.affine)
    spaces = [one for one in (image, labels, tested) if one is not None]
    placed = [one for one in spaces if one.affine is not None]
    return model, next(iter(placed or [one for one in spaces if one.spacing is not None]), None)
