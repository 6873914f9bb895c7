"""NIfTI volumes, with their place in space."""

import gzip
import io
import math
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._checks import Array
from ..._progress import progress_bar
from ..grid import Grid
from ..raster import Contents, Raster, widely_readable
from ..storage import check_claim

BLOCK = 2**22  # bytes read at a time
GEOMETRY = ["qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y"]
GEOMETRY += ["qoffset_z", "sform_code", "srow_x", "srow_y", "srow_z", "pixdim"]
MILLIMETRES = {1: 1000, 3: 0.001}  # by the code of the unit; any other is mm, or names none


def _open(path: Path) -> Any:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb")


def _kind_and_size(path: Path) -> tuple[Any, int]:
    import nibabel

    with _open(path) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti2Image, nibabel.Nifti1Image):
        if kind.header_class.may_contain_header(start):
            header: Any = kind.header_class(start[: kind.header_class.sizeof_hdr], check=False)
            n_bytes = math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize
            return kind, header.get_data_offset() + n_bytes
    raise ValueError("it has no NIfTI header, so it is truncated, damaged or of another type")


def size(path: Path, key: str | None) -> int:
    return _kind_and_size(path)[1]


def read(path: Path, key: str | None) -> Contents:
    (kind, claimed), whole = _kind_and_size(path), io.BytesIO()
    with _open(path) as file, progress_bar(claimed, "reading", True) as advance:
        while whole.tell() < claimed and (block := file.read(BLOCK)):
            advance(whole.write(block))
        check_claim(claimed, file.seek(0, io.SEEK_END))  # gzip compares its checksum at the end
    image = kind.from_stream(whole)
    array = np.asarray(image.dataobj)
    spatial = [axis for axis in range(min(array.ndim, 3)) if axis < 2 or array.shape[axis] > 1]
    bands = math.prod(array.shape[3:])
    array = array.reshape([array.shape[axis] for axis in spatial] + [bands] * (bands > 1))
    slope = image.dataobj.slope
    whole.close()
    return Contents(
        np.ascontiguousarray(array),
        band_axis=-1 if bands > 1 else None,
        is_one_picture=True,
        step=0 if slope == 1 else abs(slope),
        grid=_grid(image.header, array.shape[: len(spatial)]),
    )


def _grid(header: Any, shape: tuple[int, ...]) -> Grid:
    """Sizes follow from the affine alone: the sform, or else the qform, or else pixdim."""
    kept = {name: np.nan_to_num(header[name]).tolist() for name in GEOMETRY}
    kept["xyzt_units"] = int(header["xyzt_units"]) % 8
    axes = min(len(header.get_data_shape()), 3)
    return Grid(
        shape, affine=_affine(header), header={"format": "NIfTI", "axes": axes, "fields": kept}
    )


def _affine(header: Any) -> Array:
    unit = MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1)
    return np.diag([unit, unit, unit, 1]) @ header.get_best_affine()


def write(file: IO[bytes], raster: Raster, palette: Array | None) -> None:
    import nibabel

    grid, array = raster.grid, widely_readable(raster.array)
    if grid.header.get("format") == "nnU-Net":
        raise ValueError(
            "its axes are in nnU-Net's order, which is not a NIfTI's. Keep nnU-Net's masks beside "
            "the .npz files, or give the scan to from_samples as image="
        )
    if raster.bands and array.shape[-1] == 1 and not raster.stacked:
        array = array[..., 0]
    elif raster.stacked or raster.bands:  # either goes to the fourth axis
        array = np.moveaxis(array, 0, -1) if raster.stacked else array
        array = array.reshape(*(*grid.shape, 1, 1)[:3], -1)
    array = array.reshape(*array.shape, *[1] * (grid.header.get("axes", 0) - array.ndim))
    affine = grid.affine if grid.crs is None else None
    if affine is None:
        affine = np.diag([*(grid.spacing or ()), 1.0, 1.0, 1.0][:3] + [1.0])
    header = nibabel.Nifti1Image(array, affine, dtype=array.dtype).header
    header.set_xyzt_units("mm" if grid.spacing else None)
    original = header.copy()
    for name, value in grid.header.get("fields", {}).items():
        original[name] = value
    if np.allclose(_affine(original), affine, rtol=1e-5, atol=1e-8):  # else it has been moved since
        header = original
    image: Any = nibabel.Nifti1Image(array, None, header)
    image.header["pixdim"] = header["pixdim"]  # nibabel resets a single slice's thickness
    image.to_stream(file)
