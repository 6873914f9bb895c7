"""TIFF pictures, bands and stacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._checks import Array, as_array, warn
from ..raster import Contents, Raster, widely_readable
from ..storage import check_claim, check_size

MIN_IS_WHITE, PALETTE = 0, 3  # photometric interpretations
ALPHA = ((1,), (2,))  # extra samples
UNCOMPRESSED, NO_DATA_TAG = 1, 42113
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
        if key == "mask" and masks:
            return Contents(_stacked(masks))
        array, page = _stacked(parts), parts[0].keyframe
        if masks and not (parts is masks or _stacked(masks).all()):
            warn(f"{path} hides some pixels; pass mask=uq.io.read_mask(path, key='mask') to tests")
        elif NO_DATA_TAG in page.tags and (array == page.nodata).any():
            warn(f"{path} marks missing pixels with {page.nodata:g}; leave them out with mask=")
        return _as_shown(_with_bands(array, "I" * (len(parts) > 1) + parts[0].axes, page), page)


def _with_bands(array: Array, axes: str, page: Any) -> Contents:
    bands = [index for index, axis in enumerate(axes) if axis in "SC"]
    if not bands or UNMARKED in page.description:
        return Contents(array, is_one_picture=axes == "YX")
    alpha = page.extrasamples[-1:] in ALPHA and page.samplesperpixel in (2, 4)
    if alpha and not np.ptp(array.take(-1, bands[0])):  # tifffile calls any fourth band alpha
        array, alpha = np.delete(array, -1, bands[0]), False
    return Contents(array, bands[0], may_end_in_alpha=alpha)


def _as_shown(contents: Contents, page: Any) -> Contents:
    """Apply the photometric interpretation, which tifffile leaves to its caller."""
    if page.photometric == PALETTE:
        colours = page.colormap.T  # 16 bits by the standard, but some programs write 8
        return contents._replace(palette=colours // 256 if colours.max() > 255 else colours)
    if page.photometric != MIN_IS_WHITE or "PhotometricInterpretation" not in page.tags:
        return contents
    if page.bitspersample > 1:  # ImageJ saves masks so, and means the stored values
        return contents._replace(doubt="shows 0 as white; its values are read as they are stored")
    doubt = (
        "shows its true pixels as black, and is read as shown, with white true. If it is a boolean "
        "array that tifffile saved, invert the result, or save it as uint8"
    )
    return contents._replace(array=~contents.array, doubt=doubt * ("tifffile" in page.software))


def write(file: IO[bytes], raster: Raster, palette: Array | None) -> None:
    import tifffile

    array = widely_readable(raster.array)
    if array.ndim < 2:
        raise ValueError("TIFF holds pictures; use .npy for a 1D array")
    options: dict[str, Any] = {"photometric": "minisblack"}
    if raster.bands and array.ndim > 2 and array.shape[-1] > 1:
        bands = array.shape[-1]
        is_colour = array.dtype.kind == "u" and (bands == 3 or bands == 4 and np.ptp(array[..., 3]))
        options = {"photometric": "rgb" if is_colour else "minisblack", "planarconfig": "contig"}
    elif array.shape[2:] == (3,) and raster.array.dtype == np.uint8 and not raster.stacked:
        options = {"photometric": "rgb", "metadata": {UNMARKED: True}}
    tifffile.imwrite(file, array, **options)
