"""The versioned .npz container of every uqlib format."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array
from .formats.npy import read_npz, write_npz
from .storage import PathLike, atomic, check_writable


class Archive(NamedTuple):
    """A saved format and its newest version. The module that owns one declares it as `FORMAT`."""

    name: str
    version: int

    def save(self, path: PathLike, arrays: Mapping[str, Array | None], **details: Any) -> None:
        """Write arrays, and a JSON header with the format's name, its version and `details`."""
        header = json.dumps({"format": self.name, "version": self.version, **details})
        present = {key: np.asarray(array) for key, array in arrays.items() if array is not None}
        entries = {"uqlib": np.array(header), **present}
        check_writable(path, sum(array.nbytes for array in entries.values()))
        with atomic(path) as scratch, scratch.open("wb") as file:
            write_npz(file, entries)

    def read(self, file: Path) -> tuple[dict[str, Any], dict[str, Array]]:
        """The header and the arrays. Call it inside `with reading(path) as file`."""
        header = _header(file)
        if header.get("format") != self.name:
            raise ValueError(f"its format is {header.get('format', 'foreign')}, not {self.name}")
        if header["version"] > self.version:
            raise ValueError(
                f"it holds {self.name!r} format version {header['version']}, which is newer "
                "than this uqlib reads; upgrade uqlib"
            )
        return header, {key: array for key, array in read_npz(file).items() if key != "uqlib"}


def _header(file: Path) -> dict[str, Any]:
    if not (zipfile.is_zipfile(file) and zipfile.Path(file, "uqlib.npy").exists()):
        return {}
    return json.loads(read_npz(file, "uqlib")["uqlib"].item())


def format_of(path: PathLike) -> str | None:
    """The format's name if `Archive.save` wrote the file, whatever it was named."""
    return _header(Path(path).expanduser()).get("format")
