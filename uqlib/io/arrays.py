"""Bare arrays, as NumPy and torch save them."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Array, as_array
from .archive import npy_size, read_npz
from .raster import Contents, Raster
from .storage import check_size


def _pick(arrays: Any, key: str | None) -> Array:
    if isinstance(arrays, Mapping):
        if key not in arrays and (key is not None or len(arrays) != 1):
            raise ValueError(
                f"it holds {list(arrays)}; choose one, as in uq.io.read_map(path, key=...)"
            )
        arrays = arrays[key] if key is not None else next(iter(arrays.values()))
    for array in arrays if isinstance(arrays, list | tuple) else [arrays]:
        check_size(getattr(array, "nbytes", 0))
    return as_array(arrays, "its content")


def read_npy(path: Path, key: str | None) -> Contents:
    with path.open("rb") as file:
        check_size(npy_size(file))
    return Contents(np.load(path, allow_pickle=False))


def read_zipped(path: Path, key: str | None) -> Contents:
    return Contents(_pick(read_npz(path, key), key))


def read_torch(path: Path, key: str | None) -> Contents:
    import torch

    check_size(path.stat().st_size)
    if zipfile.is_zipfile(path):  # torch's older format is not compressed
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()))
    try:
        with path.open("rb") as file:
            return Contents(_pick(torch.load(file, map_location="cpu", weights_only=True), key))
    except pickle.UnpicklingError:
        raise ValueError("it is damaged, or holds objects that could run code") from None


def write_torch(path: Path, array: Array, space: Raster) -> None:
    import torch

    with path.open("wb") as file:
        torch.save(torch.from_numpy(array.copy()), file)
