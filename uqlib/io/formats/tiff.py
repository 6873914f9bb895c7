"""TIFF pictures, bands and stacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._checks import Array, as_array
from ..raster import Contents, Raster, upright, widely_readable
from ..storage import check_claim, check_size
from . import geotiff

MIN_IS_WHITE, PALETTE = 0, 3  # photometric interpretations
ALPHA = ((1,), (2,))  # extra samples
UNCOMPRESSED, ORIENTATION = 1, 274
NOT_IMAGEJ = "1.11a"  # the version that tifffile claims when it writes ImageJ's format
UNMARKED = "uqlib_unmarked"  # written as RGB for viewers, from an array that named no bands


@contextmanager
def _series(path: Path) -> Iterator[tuple[list[Any], list[Any]]]:
    """The runs of pages that hold data, and those that hold its mask. Overviews are left out."""
    import tifffile

    with path.open("rb") as file, tifffile.TiffFile(file) as tiff:
        file.seek(tiff.pages.next_page_offset or 0)
        if file.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise EOFError("pages are missing")  # tifffile would return those that it finds
        whole = [part for part in tiff.series if not part.keyframe.is_reduced] or tiff.series
        masks = [part for part in whole if part.keyframe.is_mask]
        yield [part for part in whole if not part.keyframe.is_mask] or masks, masks


def size(path: Path, key: str | None) -> int:
    with _series(path) as (parts, masks):
        check_size(sum(part.nbytes for part in parts + masks))
        for part in parts + masks:
            page = part.keyframe
            if page.compression == UNCOMPRESSED and all(page.databytecounts):  # not sparse
                check_claim(part.size * np.min(page.bitspersample) // 8, path.stat().st_size)
        return sum(part.nbytes for part in parts)


def _stacked(parts: list[Any]) -> Array:
    """Pages that were appended one by one are a series each."""
    arrays = [part.asarray() for part in parts]
    return as_array(arrays, "its pages") if len(arrays) > 1 else arrays[0]


def read(path: Path, key: str | None) -> Contents:
    with _series(path) as (parts, masks):
        page, axes = parts[0].keyframe, "I" * (len(parts) > 1) + parts[0].axes
        grid, rows = geotiff.grid(page), axes.find("Y")
        # GDAL, and so every viewer of maps, ignores the orientation.
        orientation = 1 if grid or rows < 0 else page.tags.valueof(ORIENTATION, 1)
        valid = _valid(path, masks) if parts is not masks else None
        valid = None if valid is None else upright(valid, orientation, valid.ndim - 2)
        if key == "mask" and valid is not None:
            return Contents(valid, grid=grid)
        contents = _with_bands(upright(_stacked(parts), orientation, rows), axes, page)
        contents = contents._replace(grid=grid)
        if grid and contents.may_end_in_alpha:
            contents, valid = _without_alpha(contents, valid)
        missing = geotiff.missing(page, contents.array)
        if valid is not None:
            hidden = valid == 0
            hidden = hidden[..., None] if axes.endswith("S") else hidden
            missing = hidden if missing is None else missing | hidden
        return _as_meant(contents._replace(missing=missing), page)


def _valid(path: Path, masks: list[Any]) -> Array | None:
    """GDAL's mask, which is inside the file or beside it."""
    if masks:
        return _stacked(masks)
    beside = path.with_name(f"{path.name}.msk")
    return read(beside, None).array if beside.exists() and size(beside, None) else None


def _with_bands(array: Array, axes: str, page: Any) -> Contents:
    bands = [index for index, axis in enumerate(axes) if axis in "SC"]
    imagej = page.parent.imagej_metadata or {}
    # tifffile calls the slices of any plain volume channels.
    is_volume = (axes, imagej.get("ImageJ"), imagej.get("mode")) == ("CYX", NOT_IMAGEJ, "grayscale")
    if not bands or is_volume or UNMARKED in page.description:
        return Contents(array, is_one_picture=axes == "YX")
    alpha = page.extrasamples[-1:] in ALPHA and page.samplesperpixel in (2, 4)
    if alpha and not np.ptp(array.take(-1, bands[0])):  # tifffile calls any fourth band alpha
        array, alpha = np.delete(array, -1, bands[0]), False
    return Contents(array, bands[0], may_end_in_alpha=alpha)


def _without_alpha(contents: Contents, valid: Array | None) -> tuple[Contents, Array | None]:
    """On a map an alpha of two values is a mask. One of more is a band, such as near infrared."""
    alpha = contents.array.take(-1, contents.band_axis)
    if not np.isin(alpha, (0, alpha.max())).all():
        return contents, valid
    array = np.delete(contents.array, -1, contents.band_axis)
    return contents._replace(array=array, may_end_in_alpha=False), alpha


def _as_meant(contents: Contents, page: Any) -> Contents:
    """Apply what tifffile leaves to its caller: ImageJ's calibration, a palette, white as 0."""
    imagej = page.parent.imagej_metadata or {}
    if imagej.get("cf") == 0:  # a straight line, by which it stores signed 16-bit values
        return contents._replace(array=imagej["c0"] + imagej["c1"] * contents.array.astype("f"))
    if page.photometric == PALETTE:
        colours = page.colormap.T  # 16 bits by the standard, but some programs write 8
        palette = colours // 256 if colours.max() > 255 else colours
        return contents._replace(palette=palette, is_indexed_data=bool(imagej or contents.grid))
    # ImageJ's masks and tifffile's boolean arrays show 0 as white, and mean the stored values.
    is_inverted = page.tags.valueof("PhotometricInterpretation") == MIN_IS_WHITE
    if is_inverted and page.bitspersample == 1 and "tifffile" not in page.software:
        return contents._replace(array=~contents.array)
    return contents


def write(file: IO[bytes], raster: Raster, palette: Array | None) -> None:
    import tifffile

    array = widely_readable(raster.array)
    array, tags = geotiff.placed(array, raster.grid) if raster.origin else (array, [])
    if array.ndim < 2:
        raise ValueError("TIFF holds pictures; use .npy for a 1D array")
    options: dict[str, Any] = {"photometric": "minisblack"}
    if raster.bands and array.ndim > 2 and array.shape[-1] > 1:
        bands = array.shape[-1]
        is_colour = array.dtype.kind == "u" and (bands == 3 or bands == 4 and np.ptp(array[..., 3]))
        options = {"photometric": "rgb" if is_colour else "minisblack", "planarconfig": "contig"}
    elif array.shape[2:] == (3,) and raster.array.dtype == np.uint8 and not raster.stacked:
        options = {"photometric": "rgb", "metadata": {UNMARKED: True}}
    elif raster.stacked and raster.grid.crs is not None and len(array) > 1:
        options["planarconfig"] = "separate"  # GDAL reads bands, but only the first page
    tifffile.imwrite(file, array, extratags=tags, **options)
