"""What a review ends in: a folder of masks and settings, from which it can go on, and a table."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import io
from .._progress import shown
from .album import Album
from .entries import SETTING, Entry
from .history import Moment
from .saving import NeedsConsent, check_replaceable
from .state import ExplorerState

RECORD, TABLE = "review.json", "areas.csv"
FORMAT, VERSION = "review", 1
FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"  # how a cell starts that a spreadsheet would compute


class Table(pd.DataFrame):
    """A DataFrame whose text stays text in a spreadsheet: `to_csv` puts ' before a formula."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        plain = pd.DataFrame(self).replace(FORMULA, "'", regex=True)
        return plain.to_csv(*arguments, **options)


class Review:
    def __init__(self, album: Album) -> None:
        self.album, self.folder = album, Path("review")
        self.own: set[Path] = set()  # files that were written by this review, or resumed from
        self._rows: dict[Entry, tuple[Moment, pd.DataFrame]] = {}
        self._written: dict[Entry, tuple[Moment, Path]] = {}

    def resume(self, folder: io.PathLike) -> None:
        """Take up the marks in a folder of settings, and make it the place to save."""
        self.folder = Path(folder).expanduser()
        record = _read_record(self.folder / RECORD)
        for entry in self.album.entries:
            entry.done = entry.saved_done = record.get(str(entry.key), {}).get("done", False)
            if entry.setting is not None:
                self.own.add(entry.setting.resolve())
        if record:
            names = [RECORD, TABLE, *(image["mask"] for image in record.values())]
            self.own |= {(self.folder / name).resolve() for name in names}

    def check(self, path: Path, state: ExplorerState, replace: bool) -> Path:
        """`path`, unless it is any image's input, or is someone else's and `replace` is false."""
        file = path.resolve()
        if file.exists() and any(file in entry.files for entry in self.album.entries):
            raise FileExistsError(f"{path} is an input here, and is never replaced")
        check_replaceable(path, state.given, self.own | state.written)
        if file.exists() and not replace and file not in self.own:
            raise NeedsConsent(f"{path} exists already")
        return path

    def _rows_of(self, entry: Entry, state: ExplorerState) -> pd.DataFrame:
        model, units = state.given, state.grid.units()
        ranges = self.album.find_ranges(entry, state).pixels
        low, high = np.full((2, model.n_classes), np.nan) if ranges is None else ranges.T
        areas = dict(predicted=state.count(model.rivals.winners), edited=state.areas)
        columns = {
            "image": [entry.key] * model.n_classes,
            "class": model.class_names,
            **{name: units.scale * a for name, a in (areas | dict(low=low, high=high)).items()},
            "unit": units.name,
            "clicks": np.bincount(list(state.clicks.values()), minlength=model.n_classes),
            "expected_error": self.album.find_error(entry),
        }
        self._rows[entry] = state.moment, pd.DataFrame(columns)
        return self._rows[entry][1]

    def table(self, entries: list[Entry] | None = None) -> Table:
        parts = []
        for entry in shown(entries or self.album.entries, "areas", True):
            moment, rows = self._rows.get(entry, (None, None))
            if rows is None or entry.state is None or moment is not entry.state.moment:
                with self.album.borrowed(entry) as state:
                    rows = self._rows_of(entry, state)
            parts.append(rows.assign(done=entry.done))
        return Table(pd.concat(parts, ignore_index=True))

    def save_table(self, path: Path, entries: list[Entry] | None = None) -> None:
        table = self.table(entries)
        with io.atomic(path) as scratch:  # the mark at its start tells spreadsheets the encoding
            table.to_csv(scratch, index=False, encoding="utf-8-sig", float_format="%.10g")

    def save_all(self, folder: io.PathLike, replace: bool) -> None:
        """An image that cannot be saved keeps none of the others from it."""
        folder, entries = Path(folder).expanduser(), self.album.entries
        stems = Counter(io.file_stem(entry.key).casefold() for entry in entries)
        if len(stems) < len(entries):
            raise ValueError(f"two images would both be saved as {stems.most_common(1)[0][0]!r}")
        folder.mkdir(parents=True, exist_ok=True)
        summaries = {(folder / name).resolve() for name in (RECORD, TABLE)}
        if not replace and any(file.exists() for file in summaries - self.own):
            raise NeedsConsent(
                f"{folder} holds another review, which setting={str(folder)!r} resumes"
            )
        record, failed = _read_record(folder / RECORD), {}
        try:
            for entry in shown(entries, "saving", True):
                try:
                    mask = self._save(entry, folder, replace)
                except (OSError, ValueError) as error:
                    failed[entry] = error
                else:
                    record[str(entry.key)] = {"mask": mask.name, "done": entry.done}
        finally:
            if record:
                _write_record(folder / RECORD, record)
                self.folder, self.own = folder, self.own | summaries
        if saved := [entry for entry in entries if entry not in failed]:
            for entry in saved:
                entry.saved_done = entry.done
            self.save_table(folder / TABLE, saved)
        if failed:
            names, first = [entry.key for entry in failed][:20], next(iter(failed.values()))
            kind = type(first) if isinstance(first, OSError) else ValueError
            raise kind(f"{len(saved)} images were saved, but not {names}: {first}") from first

    def _save(self, entry: Entry, folder: Path, replace: bool) -> Path:
        """Write an image's setting and mask, unless they are there as they stand."""
        moment, mask = self._written.get(entry, (None, folder))
        is_current = entry.state is not None and moment is entry.state.moment
        if is_current and mask.parent == folder.resolve() and mask.exists():
            return mask
        with self.album.borrowed(entry) as state:
            stem, moment = io.file_stem(entry.key), state.moment
            setting = self.check(folder / f"{stem}{SETTING}.npz", state, replace)
            mask = self.check(folder / f"{stem}{state.grid.suffix}", state, replace)
            state.written |= self.own & {mask.resolve()}
            if moment.is_edited:
                state.save(setting)
            else:
                setting.unlink(missing_ok=True)  # of edits that have since been taken back
            state.save(mask)
            self._rows_of(entry, state)
        self.own |= {setting.resolve(), mask.resolve()}
        self._written[entry] = moment, folder.resolve() / mask.name
        return mask


def _read_record(path: Path) -> dict[str, Any]:
    """{image: {"mask": its file, "done": its mark}}"""
    if not path.exists():
        return {}
    with io.reading(path) as file:
        record = json.loads(file.read_text("utf-8"))
        if record["format"] != FORMAT or record["version"] > VERSION:
            raise ValueError("it is no review that this uqlib reads; upgrade uqlib")
        return dict(record["images"])


def _write_record(path: Path, images: dict[str, Any]) -> None:
    with io.atomic(path) as scratch:
        record = {"format": FORMAT, "version": VERSION, "images": images}
        scratch.write_text(json.dumps(record, indent=1), "utf-8")
