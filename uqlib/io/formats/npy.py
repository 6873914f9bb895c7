"""NumPy's .npy and .npz."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from tqdm.utils import CallbackIOWrapper

from ..._checks import Array
from ..._progress import progress_bar
from ..raster import Contents, Raster
from ..storage import check_claim, check_size


def _claimed(file: IO[bytes], room: int) -> int:
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return 0 if dtype.hasobject else check_claim(math.prod(shape) * dtype.itemsize, room)


def size(path: Path, key: str | None) -> int:
    with path.open("rb") as file:
        return _claimed(file, path.stat().st_size)


def read(path: Path, key: str | None) -> Contents:
    return Contents(np.load(path, allow_pickle=False))


def write(file: IO[bytes], raster: Raster, palette: Array | None) -> None:
    np.save(file, raster.array)


def _entries(archive: zipfile.ZipFile, only: str | None) -> dict[str, zipfile.ZipInfo]:
    entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
    return {only: entries[only]} if only is not None and only in entries else entries


def size_zipped(path: Path, key: str | None) -> int:
    with zipfile.ZipFile(path) as archive:
        entries = _entries(archive, key).values()
        return sum(_claimed(archive.open(entry), entry.file_size) for entry in entries)


def read_npz(path: Path, only: str | None = None) -> dict[str, Array]:
    """All arrays of an .npz file, or `only` the one of that name if it is there."""
    check_size(total := size_zipped(path, only))
    arrays = {}
    with zipfile.ZipFile(path) as archive, progress_bar(total, "reading", True) as advance:
        for name, entry in _entries(archive, only).items():
            file: Any = CallbackIOWrapper(advance, archive.open(entry))
            arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
            if file.read(1):  # only at an entry's end is its checksum compared
                raise EOFError(f"{name} is longer than its header says")
    return arrays


def pick(arrays: dict[Any, Any], key: str | None) -> Any:
    """The entry `key`, or the only one."""
    if key not in arrays and (key is not None or len(arrays) != 1):
        raise ValueError(
            f"it holds {list(arrays)}; choose one, as in uq.io.read_map(path, key=...)"
        )
    return arrays[key] if key is not None else next(iter(arrays.values()))


def read_zipped(path: Path, key: str | None) -> Contents:
    return Contents(pick(read_npz(path, key), key))


def write_zipped(file: IO[bytes], raster: Raster, palette: Array | None) -> None:
    write_npz(file, {"arr_0": raster.array})


def write_npz(file: IO[bytes], arrays: dict[str, Any]) -> None:
    with progress_bar(sum(array.nbytes for array in arrays.values()), "saving", True) as advance:
        np.savez_compressed(CallbackIOWrapper(advance, file, "write"), **arrays)
