"""Read one file as a map, a mask or an image, and write one."""

import gzip
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from .._checks import Array, as_array, warn
from . import bands
from .formats import EXTENSIONS, Format, format_named
from .grid import Grid, common_grid
from .raster import Contents, Raster
from .storage import PathLike, atomic, check_size, is_path, reading


def _format(file: Path) -> Format:
    if file.is_dir():
        raise ValueError("it is a folder; read_maps and read_images read those")
    if (kind := format_named(file)) is None:
        raise ValueError(f"its extension is none of {EXTENSIONS}")
    return kind


def claimed_size(path: PathLike, key: str | None) -> int:
    """The bytes of data in a file, from its headers alone."""
    with reading(path) as file:
        check_size(n_bytes := _format(file).size(file, key))
        return n_bytes


def read_contents(path: PathLike, key: str | None, *, as_data: bool = True) -> Contents:
    claimed_size(path, key)
    with reading(path) as file:
        contents = _format(file).read(file, key)
        contents = contents._replace(array=as_array(contents.array, "its content"))
    if as_data and contents.doubt:
        warn(f"{path} {contents.doubt}")
    return contents._replace(palette=None) if as_data and contents.is_labels else contents


def read_image(
    path: PathLike, *, key: str | None = None, channel_axis: int | None = None
) -> Raster:
    """An image (*S,) or (*S, bands), with the values that the file stores.

    Bands move last where the format marks them; for bare arrays, give `channel_axis`. `key`
    picks one of several arrays in an .npz or .pt file.
    """
    contents = read_contents(path, key, as_data=False)
    if contents.palette is not None:
        return Raster.on(contents.grid, contents.palette.astype("u1")[contents.array], bands=True)
    axis = contents.band_axis if channel_axis is None else channel_axis
    array = contents.array if axis is None else np.moveaxis(contents.array, axis, -1)
    return Raster.on(contents.grid, array, bands=axis is not None)


def read_map(path: PathLike, *, key: str | None = None) -> Raster:
    """One map (*S,). Grey that was saved as RGB, or with a grey palette, counts as one band."""
    contents = read_contents(path, key)
    return Raster.on(contents.grid, bands.values(contents, path))


def read_labels(path: PathLike, *, key: str | None = None) -> Raster:
    """A label map (*S,). A palette PNG gives its indices."""
    contents = read_contents(path, key)
    return Raster.on(
        contents.grid, bands.whole_numbers(bands.one_band(contents, path), contents.step)
    )


def read_mask(path: PathLike, *, key: str | None = None) -> Raster:
    """A boolean mask (*S,): true where any band is not 0 or, with a palette, not black."""
    contents = read_contents(path, key)
    return Raster.on(contents.grid, bands.mask(contents, path))


def write(path: PathLike, data: Any, *, like: Any = None, colors: Any = None) -> None:
    """Write an array atomically. NIfTI and TIFF keep the grid of a `Raster`, or of `like`.

    `like` is a file, a `Grid` or anything that has one.
    `colors`, such as a model's, makes a PNG of labels show each class in its colour.
    """
    if (kind := format_named(path)) is None:
        raise ValueError(f"{path} must end in one of {EXTENSIONS}")
    if kind.write is None:
        raise ValueError(f"{path} would be a JPEG, which changes values; use .png or .tif")
    data = data if isinstance(data, Raster) else Raster(as_array(data, "data"))
    data = data if like is None else _placed_like(data, read_image(like) if is_path(like) else like)
    kind.write(encoded := io.BytesIO(), data, _palette(colors, data))
    with atomic(path) as scratch:
        is_gzip = str(path).lower().endswith(".gz")
        scratch.write_bytes(
            gzip.compress(encoded.getbuffer(), 1) if is_gzip else encoded.getbuffer()
        )


def _placed_like(data: Raster, like: Any) -> Raster:
    grid: Grid = getattr(like, "grid", like)
    ndim, shape = len(grid.shape), data.shape
    if grid.spacing is None and grid.affine is None and not grid.header:
        return data
    if data.spacing is None and data.affine is None:
        is_stack = shape[:-1] != grid.shape or getattr(like, "stacked", 0)
        bands = data.bands or (len(shape) > ndim and not (data.stacked or is_stack))
        data = Raster(data.array, stacked=len(shape) - bands > ndim, bands=bands)
    return Raster.on(common_grid({"like": grid, "data": data}), data.array, bands=data.bands)


def _palette(colors: Any, labels: Raster) -> Array | None:
    if colors is None:
        return None
    if labels.array.max() >= len(colors):
        raise ValueError(f"colors has {len(colors)} entries, but a label is {labels.array.max()}")
    return np.array([ImageColor.getrgb(c)[:3] if isinstance(c, str) else c for c in colors], "u1")
