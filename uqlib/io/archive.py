"""The versioned .npz container of every uqlib format."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._checks import Array
from .storage import PathLike, atomic, check_size

VERSIONS = {"factor-model": 1, "warp": 1, "weights": 1, "setting": 1}


def npy_size(file: IO[bytes]) -> int:
    """The bytes that an open .npy file's header claims."""
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return math.prod(shape) * dtype.itemsize


def read_npz(path: Path, only: str | None = None) -> dict[str, Array]:
    """All arrays of an .npz file, or `only` the one of that name if it is there."""
    with zipfile.ZipFile(path) as archive:
        check_size(sum(npy_size(archive.open(name)) for name in archive.namelist()))
    with np.load(path, allow_pickle=False) as arrays:
        return {only: arrays[only]} if only is not None and only in arrays else dict(arrays)


def save_archive(
    path: PathLike, kind: str, arrays: Mapping[str, Array | None], **details: Any
) -> None:
    """Write arrays, and a JSON header with the format's name, its version and `details`."""
    header = json.dumps({"format": kind, "version": VERSIONS[kind], **details})
    present: dict[str, Any] = {key: array for key, array in arrays.items() if array is not None}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, uqlib=np.array(header), **present)


def is_archive(path: Path) -> bool:
    """Whether `save_archive` wrote the file, whatever it was named."""
    return zipfile.is_zipfile(path) and zipfile.Path(path, "uqlib.npy").exists()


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
