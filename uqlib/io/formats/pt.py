"""Tensors, and dicts and lists of them, as `torch.save` writes them."""

import pickle
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..._checks import Array
from ..raster import Contents, Raster
from .npy import pick
from .stand_ins import NUMPY, array_of


def size(path: Path, key: str | None) -> int:
    if not zipfile.is_zipfile(path):  # torch's older format is not compressed
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist())


@contextmanager
def _only_stand_ins(serialization: Any) -> Iterator[None]:
    """Set aside the classes that the user allowed, as torch would pick theirs or ours by chance."""
    theirs = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    try:
        with serialization.safe_globals([(stand_in, name) for name, stand_in in NUMPY.items()]):
            yield
    finally:
        serialization.add_safe_globals(theirs)


def read(path: Path, key: str | None) -> Contents:
    import torch

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:  # torch never compares checksums, and may omit them
            if any(entry.CRC for entry in archive.infolist()) and (entry := archive.testzip()):
                raise ValueError(f"it is damaged: {entry} does not match its checksum")
    try:
        with path.open("rb") as file, _only_stand_ins(torch.serialization):
            loaded = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise ValueError(
                f"it holds a {found[1]}, and opening that could run code; save the tensor alone"
            ) from None
        raise ValueError("it is damaged, or its pickle protocol is not torch's default") from None
    except RuntimeError as error:
        raise MemoryError if "allocate memory" in str(error) else error from error
    return Contents(array_of(pick(loaded, key) if isinstance(loaded, dict) else loaded))


def write(file: IO[bytes], raster: Raster, palette: Array | None) -> None:
    import torch

    torch.save(torch.from_numpy(raster.array.copy()), file)
