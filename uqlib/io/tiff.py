"""TIFF pictures, bands and stacks."""

from pathlib import Path

import numpy as np

from .._checks import Array, as_array
from .raster import Contents, Raster
from .storage import check_size


def read(path: Path, key: str | None) -> Contents:
    import tifffile

    with path.open("rb") as file, tifffile.TiffFile(file) as tiff:
        file.seek(tiff.pages.next_page_offset or 0)
        if file.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise EOFError("pages are missing")  # tifffile would return those that it finds
        series = tiff.series[0]
        check_size(series.nbytes * len(tiff.series))
        if len(tiff.series) > 1:  # pages that were appended one by one
            return Contents(as_array([part.asarray() for part in tiff.series], "its pages"))
        bands = [index for index, axis in enumerate(series.axes) if axis in "SC"]
        array, page, alpha = series.asarray(), series.keyframe, False
        if bands and page.extrasamples[-1:] in ((1,), (2,)) and page.samplesperpixel in (2, 4):
            alpha = bool(np.ptp(array.take(-1, bands[0])))  # tifffile calls any fourth band alpha
            array = array if alpha else np.delete(array, -1, bands[0])
        palette = None if page.colormap is None else page.colormap.T // 256
        band_axis, flat = bands[0] if bands else None, series.axes == "YX"
        return Contents(array, band_axis, flat, palette, may_end_in_alpha=alpha)


def write(path: Path, array: Array, space: Raster) -> None:
    import tifffile

    if array.ndim < 2:
        raise ValueError("TIFF holds pictures; use .npy for a 1D array")
    tifffile.imwrite(
        path, array.view("u1") if array.dtype == bool else array, photometric="minisblack"
    )
