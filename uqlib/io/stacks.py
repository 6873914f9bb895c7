"""Several maps or images as one array: from a folder, a list of files, or one file."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import as_array, scale_warnings, warn
from .._progress import progress_bar
from . import bands
from .files import claimed_size, read_contents, read_image, read_labels, read_map, read_mask
from .folders import files_in, natural_order  # noqa: F401  TRANSITIONAL
from .formats import EXTENSIONS
from .grid import common_grid
from .raster import Raster
from .storage import PathLike, check_size, reading


def _stack(source: Any, read: Callable[..., Raster], **options: Any) -> Raster:
    files = files_in(source) if isinstance(source, str | os.PathLike) else list(map(Path, source))
    if not files:
        raise ValueError(f"{source} holds no file ending in {EXTENSIONS}")
    claimed = sum(claimed_size(file, options.get("key")) for file in files)
    with reading(files[0].parent):
        check_size(claimed)
    rasters = [first := read(files[0], **options)]
    with reading(files[0].parent):
        check_size(len(files) * first.array.nbytes)  # scaling or a palette may have widened it
    with progress_bar(len(files) - 1, "reading", True) as advance:
        for file in files[1:]:
            rasters.append(read(file, **options))
            _check_alike(first, files[0], rasters[-1], file)
            advance()
    array = np.stack([raster.array for raster in rasters])
    return replace(first, array=array, stacked=True, names=tuple(file.name for file in files))


def _check_alike(first: Raster, first_file: Path, other: Raster, file: Path) -> None:
    if other.shape != first.shape:
        raise ValueError(f"{file} has shape {other.shape}, but {first_file} has {first.shape}")
    is_png = ".png" in (file.suffix.lower(), first_file.suffix.lower())
    if is_png and other.array.dtype != first.array.dtype:
        raise ValueError(f"{file} and {first_file} differ in bit depth, so their scales may differ")
    scale_warnings({str(file): other.array, str(first_file): first.array})
    common_grid({str(first_file): first, str(file): other})


def read_maps(source: PathLike | Sequence[PathLike], *, key: str | None = None) -> Raster:
    """Maps (N, *S) from a folder (by name, with 2 before 10), a list of files, or one file.

    In one file the maps are a TIFF's bands, a NIfTI's fourth axis, or else the first axis.
    """
    if not isinstance(source, str | os.PathLike) or Path(source).expanduser().is_dir():
        return _stack(source, read_map, key=key)
    contents = read_contents(source, key)
    is_photo = Path(source).suffix.lower() in (".png", ".jpg", ".jpeg")  # its bands are colours
    if is_photo or (contents.is_one_picture and contents.band_axis is None):
        raise ValueError(f"{source} holds one map where several are expected; give a folder")
    maps = np.moveaxis(contents.array, contents.band_axis or 0, 0)
    if contents.band_axis is not None and not contents.is_one_picture and maps.ndim > 3:
        if bands.all_bands_equal(contents):
            maps = maps[0]
        else:
            warn(f"{source} has both pages and bands; each of its {len(maps)} bands is one volume")
    return replace(Raster.on(contents.grid, maps), stacked=True)


def read_images(source: PathLike | Sequence[PathLike], **options: Any) -> Raster:
    """Images (N, *S) or (N, *S, bands) from a folder or a list of files; see `read_image`."""
    return _stack(source, read_image, **options)


READERS: dict[str, Callable[..., Raster]] = {
    "map": read_map,
    "maps": read_maps,
    "mask": read_mask,
    "labels": read_labels,
    "image": read_image,
}


def as_raster(value: Any, kind: str, name: str, ndim: int | None = None) -> Raster:
    """A `kind` of `READERS` from whatever a user passed as `name`.

    That may be an array, a tensor, a `Raster` or a path, or a list of any of these. Give `ndim`,
    the number of axes of space, and one more counts an image's bands or the raters of labels.
    """
    value = list(value) if isinstance(value, Iterator) else value
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike):
        read = READERS[kind]
        raster = read(value) if first is value or kind == "maps" else _stack(value, read)
    elif isinstance(first, Raster) and first is not value:
        layers = {f"{name}[{i}]": as_raster(one, kind, name) for i, one in enumerate(value)}
        grid = common_grid({key: replace(one, stacked=False) for key, one in layers.items()})
        raster = Raster.on(grid, as_array(list(layers.values()), name), bands=first.bands)
    else:
        raster = value if isinstance(value, Raster) else Raster(as_array(value, name))
    if kind == "maps":
        return replace(raster, stacked=True)
    if ndim is not None and raster.array.ndim == ndim + 1 and not (raster.stacked or raster.bands):
        return replace(raster, bands=kind == "image", stacked=kind != "image")
    return raster
