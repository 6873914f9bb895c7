"""The table of formats. A new one takes a module and a row."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._checks import Array
from . import arrays, nifti, png, tiff
from .raster import Contents, Raster
from .storage import PathLike


class Format(NamedTuple):
    extensions: tuple[str, ...]
    read: Callable[[Path, str | None], Contents]
    write: Callable[[Path, Array, Raster], None]


FORMATS = (
    Format((".npy",), arrays.read_npy, lambda path, array, _: np.save(path, array)),
    Format((".npz",), arrays.read_zipped, lambda path, array, _: np.savez_compressed(path, array)),
    Format((".pt", ".pth"), arrays.read_torch, arrays.write_torch),
    Format((".nii", ".nii.gz"), nifti.read, nifti.write),
    Format((".tif", ".tiff"), tiff.read, tiff.write),
    Format((".png",), png.read, png.write),
)
EXTENSIONS = ", ".join(extension for one in FORMATS for extension in one.extensions)


def format_named(path: PathLike) -> Format | None:
    return next((one for one in FORMATS if str(path).lower().endswith(one.extensions)), None)
