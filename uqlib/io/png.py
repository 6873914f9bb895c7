"""PNG pictures."""

import struct
from pathlib import Path

import numpy as np

from .._checks import Array
from .raster import Contents, Raster
from .storage import check_size


def read(path: Path, key: str | None) -> Contents:
    from imagecodecs import png_decode
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as image:
        check_size(image.width * image.height * len(image.getbands()))
        (depth,) = struct.unpack_from("24xB", data := path.read_bytes())
        palette = np.reshape(image.getpalette() or [], (-1, 3)) if image.mode == "P" else None
        array = png_decode(data) if depth == 16 else np.array(image)  # Pillow keeps 8 bits a band
    if image.mode == "L":
        array //= 255 // (2**depth - 1)  # Pillow stretches 2 and 4 bits to 8
    if array.ndim == 3:
        varies = np.ptp(array, axis=(0, 1)) > 0
        if len(varies) != 3 and varies[-1] and not varies[:-1].any():
            raise ValueError("only its alpha channel varies; save that channel as a grey picture")
        array = array[..., :3] if array.shape[-1] > 2 else array[..., 0]  # without alpha
    return Contents(array, -1 if array.ndim == 3 else None, True, palette)


def write(path: Path, array: Array, space: Raster) -> None:
    from PIL import Image

    array = array.squeeze() if array.ndim > 2 else array  # a map that kept its channel axis
    if array.ndim != 2 or (array != np.round(array.clip(0, 65535))).any():
        raise ValueError("PNG holds 2D whole numbers from 0 to 65535; use .npy, .tif or .nii")
    array = 255 * array if array.dtype == bool else array
    deep = array.dtype == np.uint16 or array.max() > 255
    Image.fromarray(array.astype(np.uint16 if deep else np.uint8)).save(path)
