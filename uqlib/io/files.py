"""Read files as maps, masks or images, and write them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Array, as_array, scale_warnings, warn
from . import bands
from .formats import EXTENSIONS, format_named
from .raster import Contents, Raster
from .storage import PathLike, atomic, check_size, reading


def _read(path: PathLike, key: str | None) -> Contents:
    with reading(path) as file:
        if file.is_dir():
            raise ValueError("it is a folder; read_maps and read_images read those")
        if (kind := format_named(file)) is None:
            raise ValueError(f"its extension is none of {EXTENSIONS}")
        contents = kind.read(file, key)
        return contents._replace(array=as_array(contents.array, "its content"))


def _raster(contents: Contents, array: Array) -> Raster:
    return Raster(array, contents.spacing, contents.affine, frame=contents.frame)


def read_image(
    path: PathLike, *, key: str | None = None, channel_axis: int | None = None
) -> Raster:
    """An image (*S,) or (*S, bands), with the values that the file stores.

    Bands move last where the format marks them; for bare arrays, give `channel_axis`. `key`
    picks one of several arrays in an .npz or .pt file.
    """
    contents = _read(path, key)
    if contents.palette is not None:
        return _raster(contents, contents.palette.astype(np.uint8)[contents.array])
    axis = contents.band_axis if channel_axis is None else channel_axis
    return _raster(contents, np.moveaxis(contents.array, -1 if axis is None else axis, -1))


def read_map(path: PathLike, *, key: str | None = None) -> Raster:
    """One map (*S,). Grey that was saved as RGB, or with a grey palette, counts as one band."""
    contents = _read(path, key)
    return _raster(contents, bands.values(contents, path))


def read_labels(path: PathLike, *, key: str | None = None) -> Raster:
    """A label map (*S,). A palette PNG gives its indices."""
    contents = _read(path, key)
    return _raster(contents, bands.whole_numbers(bands.one_band(contents, path), contents.step))


def read_mask(path: PathLike, *, key: str | None = None) -> Raster:
    """A boolean mask (*S,): true where any band is not 0 or, with a palette, not black."""
    contents = _read(path, key)
    return _raster(contents, bands.mask(contents, path))


def files_in(folder: PathLike) -> list[Path]:
    """The folder's readable files by name, with 2 before 10, and without hidden ones."""
    listed = Path(folder).expanduser().iterdir()
    files = [file for file in listed if format_named(file) and file.name[0] != "."]
    kinds = {format_named(file): file.name for file in files}
    if len(kinds) > 1:
        warn(f"{folder} mixes formats, as in {sorted(kinds.values())}; every file is read")
    return sorted(files, key=_natural_order)


def _stack(source: Any, read: Any, **options: Any) -> Raster:
    files = files_in(source) if isinstance(source, str | os.PathLike) else list(map(Path, source))
    if not files:
        raise ValueError(f"{source} holds no file ending in {EXTENSIONS}")
    rasters = [read(files[0], **options)]
    with reading(files[0].parent):
        check_size(len(files) * rasters[0].array.nbytes)
    for file in files[1:]:
        first, raster = rasters[0], read(file, **options)
        if raster.shape != first.shape:
            raise ValueError(f"{file} has shape {raster.shape}, but {files[0]} has {first.shape}")
        is_png = ".png" in (file.suffix.lower(), files[0].suffix.lower())
        if is_png and raster.array.dtype != first.array.dtype:
            raise ValueError(
                f"{file} and {files[0]} differ in bit depth, so their scales may differ"
            )
        scale_warnings({str(file): raster.array, str(files[0]): first.array})
        first.check_same_space(raster, str(file))
        rasters.append(raster)
    array = np.stack([raster.array for raster in rasters])
    return replace(rasters[0], array=array, stacked=True, names=tuple(file.name for file in files))


def _natural_order(file: Path) -> tuple[list[Any], str]:
    parts = re.split(r"(\d+)", file.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], file.name


def read_maps(source: PathLike | Sequence[PathLike], *, key: str | None = None) -> Raster:
    """Maps (N, *S) from a folder (by name, with 2 before 10), a list of files, or one file.

    In one file the maps are a TIFF's bands, a NIfTI's fourth axis, or else the first axis.
    """
    if not isinstance(source, str | os.PathLike) or Path(source).expanduser().is_dir():
        return _stack(source, read_map, key=key)
    contents = _read(source, key)
    if Path(source).suffix.lower() == ".png" or (
        contents.is_one_picture and contents.band_axis is None
    ):
        raise ValueError(f"{source} holds one map where several are expected; give a folder")
    maps = np.moveaxis(contents.array, contents.band_axis or 0, 0)
    if contents.band_axis is not None and not contents.is_one_picture and maps.ndim > 3:
        if bands.all_bands_equal(contents):
            maps = maps[0]
        else:
            warn(f"{source} has both pages and bands; each of its {len(maps)} bands is one volume")
    return replace(_raster(contents, maps), stacked=True)


def read_images(source: PathLike | Sequence[PathLike], **options: Any) -> Raster:
    """Images (N, *S) or (N, *S, bands) from a folder or a list of files; see `read_image`."""
    return _stack(source, read_image, **options)


def write(path: PathLike, data: Any, *, like: Raster | PathLike | None = None) -> None:
    """Write an array atomically. NIfTI takes its affine from `like`, or from a `Raster`."""
    if (kind := format_named(path)) is None:
        raise ValueError(f"{path} must end in one of {EXTENSIONS}")
    array = as_array(data, "data")
    like = read_image(like) if isinstance(like, str | os.PathLike) else like
    space = like or (data if isinstance(data, Raster) else Raster(array))
    with atomic(path) as scratch:
        kind.write(scratch, array, space)


def as_raster(value: Any, kind: str, name: str) -> Raster:
    """A `kind` ("map", "maps", "mask", "labels" or "image") from whatever a user passed as `name`.

    That may be an array, a tensor, a `Raster` or a path; for "maps" also a list of any of these.
    """
    value = list(value) if isinstance(value, Iterator) else value
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike):
        return globals()[f"read_{kind}"](value)
    if isinstance(first, Raster) and first is not value:
        for index, other in enumerate(value):
            first.check_same_space(other, f"{name}[{index}]")
        return replace(first, array=as_array([raster.array for raster in value], name))
    return value if isinstance(value, Raster) else Raster(as_array(value, name))
