"""Write a map, a mask or an image, in its place."""

import gzip
import io
from typing import Any

from .bands import as_rgb
from .files import read_image
from .formats import EXTENSIONS, format_named
from .grid import Grid, common_grid
from .raster import Raster
from .stacks import as_raster
from .storage import PathLike, atomic, check_writable, is_path


def write(path: PathLike, data: Any, *, like: Any = None, colors: Any = None) -> None:
    """Write an array atomically. NIfTI and GeoTIFF keep the grid of a `Raster`, or of `like`.

    `like` is a file, a `Grid`, or anything that has one. `colors`, such as a model's, makes a PNG
    of labels show each class in its colour.
    """
    if (kind := format_named(path)) is None or kind.write is None:
        written = EXTENSIONS.removesuffix(", .jpg, .jpeg")
        raise ValueError(f"{path} must end in one of {written}; JPEG changes values")
    data = as_raster(data, "map", "data")
    if like is not None:
        data = _placed_like(data, read_image(like) if is_path(like) else like)
    if colors is not None and data.array.max() >= len(colors):
        raise ValueError(f"colors has {len(colors)} entries, but a label is {data.array.max()}")
    check_writable(path, data.array.nbytes)
    kind.write(encoded := io.BytesIO(), data, None if colors is None else as_rgb(colors))
    whole, is_gzip = encoded.getbuffer(), str(path).lower().endswith(".gz")
    with atomic(path) as scratch:
        scratch.write_bytes(gzip.compress(whole, 1) if is_gzip else whole)


def _placed_like(data: Raster, like: Any) -> Raster:
    if not isinstance(grid := getattr(like, "grid", like), Grid):
        raise ValueError(
            f"like must be a file, a Raster, a model or a Grid, got {type(like).__name__}"
        )
    if grid == Grid(grid.shape):  # it knows no place
        return data
    if data.array.ndim > len(grid.shape) and not (data.bands or data.stacked):
        is_stack = data.shape[:-1] != grid.shape or getattr(like, "stacked", False)
        data = Raster(data.array, data.spacing, data.affine, is_stack, bands=not is_stack)
    return Raster.on(common_grid({"like": grid, "data": data}), data.array, bands=data.bands)
