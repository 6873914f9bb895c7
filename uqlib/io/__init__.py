"""Users' files: maps, masks and images.

Formats: .npy, .npz, .pt, .nii(.gz), .tif and .png, in any letter case. Reading runs no code
from a file. A file that claims more than 4 GiB is refused from its header.
"""

from typing import Any

from .files import (
    as_raster,
    files_in,
    read_image,
    read_images,
    read_labels,
    read_map,
    read_maps,
    read_mask,
    write,
)
from .raster import Raster
from .storage import PathLike


def load(path: PathLike) -> Any:
    """Another name for `uq.load`."""
    from ..loading import load

    return load(path)
