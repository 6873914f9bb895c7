"""NIfTI volumes, with their place in space."""

import gzip
import io
import math
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._checks import Array, warn
from ..._progress import progress_bar
from ..raster import Contents, NiftiFrame, Raster, widely_readable
from ..storage import check_claim

BLOCK = 2**22  # bytes read at a time
GEOMETRY = ["qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y"]
GEOMETRY += ["qoffset_z", "sform_code", "srow_x", "srow_y", "srow_z"]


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
    import nibabel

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
    header, slope = image.header, image.dataobj.slope
    whole.close()
    unit = nibabel.nifti1.unit_codes.label.get(int(header["xyzt_units"]) % 8, "unknown")
    return Contents(
        np.ascontiguousarray(array),
        band_axis=-1 if bands > 1 else None,
        is_one_picture=True,
        step=0 if slope == 1 else abs(slope),
        spacing=tuple(float(header.get_zooms()[axis]) for axis in spatial),
        affine=image.affine,
        frame=NiftiFrame(int(header["sform_code"]), int(header["qform_code"]), str(unit), header),
    )


def write(file: IO[bytes], contents: Contents, space: Raster) -> None:
    import nibabel

    affine, frame = space.affine, space.frame
    if affine is None:
        affine = np.diag([*(space.spacing or ()), 1.0, 1.0, 1.0][:3] + [1.0])
    array = widely_readable(_maps_last(contents.array, space))
    header = nibabel.Nifti1Image(array, affine, dtype=array.dtype).header
    if frame is not None:
        header.set_xyzt_units(frame.unit)
        if frame.header is not None and np.array_equal(frame.header.get_best_affine(), affine):
            for name in GEOMETRY:
                header[name] = frame.header[name]
            header["pixdim"][:4] = frame.header["pixdim"][:4]
        elif frame.sform_code or frame.qform_code:
            header.set_sform(affine, frame.sform_code)
            header.set_qform(affine, frame.qform_code)
    image: Any = nibabel.Nifti1Image(array, None, header)
    image.header["pixdim"] = header["pixdim"]  # nibabel resets a single slice's thickness
    image.to_stream(file)


def _maps_last(array: Array, space: Raster) -> Array:
    """NIfTI counts the maps of a stack on its fourth axis."""
    grid = space.shape[space.stacked :][: len(space.spacing or space.shape)]
    starts_with_grid = array.shape[: len(grid)] == grid
    if array.shape[1 : 1 + len(grid)] == grid and (space.stacked or not starts_with_grid):
        return np.moveaxis(array.reshape(*array.shape, *[1] * (3 - len(grid))), 0, -1)
    if not starts_with_grid and space.affine is not None:
        warn(f"data has shape {array.shape}, but the affine of like is for a grid of {grid}")
    return array
