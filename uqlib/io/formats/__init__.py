"""The table of formats. A new one takes a module and a row."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from ..._checks import Array
from ..raster import Contents, Raster
from ..storage import PathLike
from . import jpeg, nifti, npy, png, pt, tiff


class Format(NamedTuple):
    extensions: tuple[str, ...]
    size: Callable[[Path, str | None], int]  # the bytes that its headers claim
    read: Callable[[Path, str | None], Contents]
    write: Callable[[IO[bytes], Raster, Array | None], None] | None  # with a palette, or None


FORMATS = (
    Format((".npy",), npy.size, npy.read, npy.write),
    Format((".npz",), npy.size_zipped, npy.read_zipped, npy.write_zipped),
    Format((".pt", ".pth"), pt.size, pt.read, pt.write),
    Format((".nii", ".nii.gz"), nifti.size, nifti.read, nifti.write),
    Format((".tif", ".tiff"), tiff.size, tiff.read, tiff.write),
    Format((".png",), png.size, png.read, png.write),
    Format((".jpg", ".jpeg"), jpeg.size, jpeg.read, None),
)
EXTENSIONS = ", ".join(extension for one in FORMATS for extension in one.extensions)


def format_named(path: PathLike) -> Format | None:
    return next((one for one in FORMATS if str(path).lower().endswith(one.extensions)), None)
