"""NIfTI volumes, with their place in space."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Array, warn
from .raster import Contents, NiftiFrame, Raster
from .storage import check_size


def read(path: Path, key: str | None) -> Contents:
    import nibabel

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        is_version_2 = nibabel.Nifti2Header.may_contain_header(file.read(540))
        file.seek(0)
        kind: Any = nibabel.Nifti2Image if is_version_2 else nibabel.Nifti1Image
        image = kind.from_stream(file)
        check_size(math.prod(image.shape) * image.get_data_dtype().itemsize)
        array = np.asarray(image.dataobj).copy()
    spatial = [axis for axis in range(min(array.ndim, 3)) if axis < 2 or array.shape[axis] > 1]
    bands = math.prod(array.shape[3:])
    array = array.reshape([array.shape[axis] for axis in spatial] + [bands] * (bands > 1))
    header, slope = image.header, image.dataobj.slope
    spacing = tuple(float(header.get_zooms()[axis]) for axis in spatial)
    unit = nibabel.nifti1.unit_codes.label.get(int(header["xyzt_units"]) % 8, "unknown")
    frame = NiftiFrame(int(header["sform_code"]), int(header["qform_code"]), str(unit))
    step = 0 if slope == 1 else abs(slope)
    return Contents(
        array, -1 if bands > 1 else None, True, None, spacing, image.affine, frame, step
    )


def write(path: Path, array: Array, space: Raster) -> None:
    import nibabel

    affine = space.affine
    if affine is None:
        affine = np.diag([*(space.spacing or ()), 1.0, 1.0, 1.0][:3] + [1.0])
    array = _maps_last(array, space).astype(
        {"?": "u1", "e": "f4"}.get(array.dtype.char, array.dtype)
    )
    image = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
    if space.frame is not None:
        image.header.set_xyzt_units(space.frame.unit)
        if space.frame.sform_code or space.frame.qform_code:
            image.header.set_sform(affine, space.frame.sform_code)
            image.header.set_qform(affine, space.frame.qform_code)
    nibabel.save(image, path)


def _maps_last(array: Array, space: Raster) -> Array:
    """NIfTI counts the maps of a stack on its fourth axis."""
    grid = space.shape[space.stacked :][: len(space.spacing or space.shape)]
    starts_with_grid = array.shape[: len(grid)] == grid
    if array.shape[1 : 1 + len(grid)] == grid and (space.stacked or not starts_with_grid):
        return np.moveaxis(array.reshape(*array.shape, *[1] * (3 - len(grid))), 0, -1)
    if not starts_with_grid and space.affine is not None:
        warn(f"data has shape {array.shape}, but the affine of like is for a grid of {grid}")
    return array
