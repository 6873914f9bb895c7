"""Users' files: maps, masks and images.

Formats: .npy, .npz, .pt, .nii(.gz), .tif, .png and .jpg, in any letter case. Reading runs no code
from a file. A file that claims more than 4 GiB is refused from its header.
"""

from typing import Any

from .files import read_image, read_labels, read_map, read_mask, write
from .raster import Raster
from .stacks import as_raster, files_in, read_images, read_maps
from .storage import PathLike


def load(path: PathLike) -> Any:
    """Another name for `uq.load`."""
    from ..loading import load

    return load(path)
