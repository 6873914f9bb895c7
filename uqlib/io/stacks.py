"""Several maps or images as one array: from a folder, a list of files, or one file."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import as_array, scale_warnings, warn
from .._progress import progress_bar
from . import bands
from .files import claimed_size, placed, read_contents, read_image, read_labels, read_map, read_mask
from .formats import EXTENSIONS, format_named
from .raster import Raster
from .storage import PathLike, check_size, reading


def _readable(folder: PathLike) -> dict[Path, Any]:
    listed = sorted(Path(folder).expanduser().iterdir(), key=natural_order)
    return {file: kind for file in listed if (kind := format_named(file)) and file.name[0] != "."}


def natural_order(file: Path) -> tuple[list[Any], str]:
    parts = re.split(r"(\d+)", file.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], file.name


def files_in(folder: PathLike) -> list[Path]:
    """The folder's readable files by name, with 2 before 10, and without hidden ones.

    JPEGs count only where there is nothing else: beside data they are usually previews.
    """
    files = _readable(folder)
    files = {file: kind for file, kind in files.items() if kind.write} or files
    if len(examples := {kind: file.name for file, kind in files.items()}) > 1:
        warn(f"{folder} mixes formats, as in {sorted(examples.values())}; every file is read")
    return list(files)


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
    first.check_same_space(other, str(file))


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
    return placed(maps, contents, stacked=True)


def read_images(source: PathLike | Sequence[PathLike], **options: Any) -> Raster:
    """Images (N, *S) or (N, *S, bands) from a folder or a list of files; see `read_image`."""
    images = _stack(source, read_image, **options)
    if isinstance(source, str | os.PathLike) and len(_readable(source)) > len(images.names):
        warn(f"{source} also holds JPEGs, which were left out; to read them, list the files")
    return images


READERS: dict[str, Callable[..., Raster]] = {
    "map": read_map,
    "maps": read_maps,
    "mask": read_mask,
    "labels": read_labels,
    "image": read_image,
}


def as_raster(value: Any, kind: str, name: str) -> Raster:
    """A `kind` of `READERS` from whatever a user passed as `name`.

    That may be an array, a tensor, a `Raster` or a path, or a list of any of these.
    """
    value = list(value) if isinstance(value, Iterator) else value
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike):
        read = READERS[kind]
        return read(value) if first is value or kind == "maps" else _stack(value, read)
    if isinstance(first, Raster) and first is not value:
        for index, other in enumerate(value):
            first.check_same_space(other, f"{name}[{index}]")
        return replace(first, array=as_array([raster.array for raster in value], name))
    return value if isinstance(value, Raster) else Raster(as_array(value, name))
