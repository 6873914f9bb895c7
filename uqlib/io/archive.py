"""The versioned .npz container of every uqlib format."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Array
from .formats.npy import read_npz, write_npz
from .storage import PathLike, atomic

VERSIONS = {"factor-model": 1, "warp": 1, "weights": 1, "setting": 2, "calibration": 1}


def save_archive(
    path: PathLike, kind: str, arrays: Mapping[str, Array | None], **details: Any
) -> None:
    """Write arrays, and a JSON header with the format's name, its version and `details`."""
    header = json.dumps({"format": kind, "version": VERSIONS[kind], **details})
    present = {key: np.asarray(array) for key, array in arrays.items() if array is not None}
    with atomic(path) as scratch, scratch.open("wb") as file:
        write_npz(file, {"uqlib": np.array(header), **present})


def format_of(path: PathLike) -> str | None:
    """The format's name if `save_archive` wrote the file, whatever it was named."""
    path = Path(path).expanduser()
    if not (zipfile.is_zipfile(path) and zipfile.Path(path, "uqlib.npy").exists()):
        return None
    return json.loads(read_npz(path, "uqlib")["uqlib"].item())["format"]


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and arrays of an .npz file. The header is empty if uqlib did not write it."""
    arrays = read_npz(path)
    header = json.loads(arrays.pop("uqlib").item()) if "uqlib" in arrays else {}
    if header and header["version"] > VERSIONS.get(header["format"], 0):
        raise ValueError(
            f"it holds {header['format']!r} format version {header['version']}, which is newer "
            "than this uqlib reads; upgrade uqlib"
        )
    return header, arrays
