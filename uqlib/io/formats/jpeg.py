"""JPEG photographs. They are read but never written, since JPEG changes values."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, ImageOps, JpegImagePlugin

from ..._checks import warn
from ..raster import Contents
from ..storage import BEST_COMPRESSION, check_claim


def size(path: Path, key: str | None) -> int:
    with JpegImagePlugin.JpegImageFile(path) as image:
        pixels = check_claim(image.width * image.height, BEST_COMPRESSION * path.stat().st_size)
        return pixels * len(image.getbands())


def read(path: Path, key: str | None) -> Contents:
    with JpegImagePlugin.JpegImageFile(path) as image:
        if image.getexif().get(ExifTags.Base.Orientation, 1) > 1:
            warn(f"{path} was turned upright, as viewers show it; was your network's input too?")
        ImageOps.exif_transpose(image, in_place=True)
        array = np.array(image if image.mode == "L" else image.convert("RGB"))
    doubt = "is a JPEG, whose compression changes values; save maps, masks and labels as PNG"
    return Contents(array, -1 if array.ndim == 3 else None, is_one_picture=True, doubt=doubt)
