"""Users' files: maps, masks and images, each with its place and its name.

Formats: .npy, .npz, .pt, .nii(.gz), .tif, .png and .jpg, in any letter case. Reading runs no code
from a file. A file that claims more than 4 GiB is refused from its header.
"""

from .archive import Archive, format_of
from .bands import as_rgb
from .files import read_image, read_labels, read_map, read_mask
from .folders import files_in, holds_model, predictions_in
from .grid import Grid, Units, common_grid
from .members import Members, read_probabilities
from .names import Items, collect, file_stem, pair
from .raster import Raster
from .stacks import as_raster, read_images, read_maps
from .storage import PathLike, atomic, check_writable, is_folder, is_path, reading
from .writing import write
