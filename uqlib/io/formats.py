"""One reader and one writer for each file format. Each checks the size before it decodes."""

import gzip
import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array, as_array
from .archive import npy_size, read_npz
from .raster import NiftiFrame, Raster
from .storage import check_size


class Contents(NamedTuple):
    array: Array
    band_axis: int | None = None  # where the format itself says that bands or volumes lie
    is_one_picture: bool = False  # the format rules out that the first axis counts maps
    palette: Array | None = None
    spacing: tuple[float, ...] | None = None
    affine: Array | None = None
    frame: NiftiFrame | None = None
    step: float = 0  # between the values that a scaled integer file can hold
    may_end_in_alpha: bool = False


def _pick(arrays: Any, key: str | None) -> Array:
    if isinstance(arrays, Mapping):
        if key not in arrays and (key is not None or len(arrays) != 1):
            raise ValueError(
                f"it holds {list(arrays)}; choose one, as in uq.io.read_map(path, key=...)"
            )
        arrays = arrays[key] if key is not None else next(iter(arrays.values()))
    for array in arrays if isinstance(arrays, list | tuple) else [arrays]:
        check_size(getattr(array, "nbytes", 0))
    return as_array(arrays, "its content")


def _npy(path: Path, key: str | None) -> Contents:
    with path.open("rb") as file:
        check_size(npy_size(file))
    return Contents(np.load(path, allow_pickle=False))


def _npz(path: Path, key: str | None) -> Contents:
    return Contents(_pick(read_npz(path, key), key))


def _torch(path: Path, key: str | None) -> Contents:
    import pickle

    import torch

    check_size(path.stat().st_size)
    if zipfile.is_zipfile(path):  # torch's older format is not compressed
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()))
    try:
        with path.open("rb") as file:
            return Contents(_pick(torch.load(file, map_location="cpu", weights_only=True), key))
    except pickle.UnpicklingError:
        raise ValueError("it is damaged, or holds objects that could run code") from None


def _nifti(path: Path, key: str | None) -> Contents:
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


def _tiff(path: Path, key: str | None) -> Contents:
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


def _png(path: Path, key: str | None) -> Contents:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as image:
        check_size(image.width * image.height * len(image.getbands()))
        if len(image.getbands()) > 1 and ";16" in str(image.tile):
            raise ValueError("16-bit colour PNG would lose its low bits; save it as TIFF")
        palette = np.reshape(image.getpalette() or [], (-1, 3)) if image.mode == "P" else None
        stretch = next(
            (k for depth, k in (("L;2", 85), ("L;4", 17)) if depth in str(image.tile)), 1
        )
        array = np.array(image) // stretch if stretch > 1 else np.array(image)  # as stored
    if array.ndim == 3:
        varies = np.ptp(array, axis=(0, 1)) > 0
        if len(varies) != 3 and varies[-1] and not varies[:-1].any():
            raise ValueError("only its alpha channel varies; save that channel as a grey picture")
        array = array[..., :3] if array.shape[-1] > 2 else array[..., 0]  # without alpha
    return Contents(array, -1 if array.ndim == 3 else None, True, palette)


READERS: dict[str, Callable[[Path, str | None], Contents]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".pt": _torch,
    ".pth": _torch,
    ".nii": _nifti,
    ".nii.gz": _nifti,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".png": _png,
}


def extension(path: Path) -> str | None:
    return next((known for known in READERS if path.name.lower().endswith(known)), None)


def _write_nifti(path: Path, array: Array, space: Raster) -> None:
    import nibabel

    affine = space.affine
    if affine is None:
        affine = np.diag([*(space.spacing or ()), 1.0, 1.0, 1.0][:3] + [1.0])
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    image = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
    if space.frame is not None:
        image.header.set_xyzt_units(space.frame.unit)
        if space.frame.sform_code or space.frame.qform_code:
            image.header.set_sform(affine, space.frame.sform_code)
            image.header.set_qform(affine, space.frame.qform_code)
    nibabel.save(image, path)


def write_array(path: Path, array: Array, space: Raster) -> None:
    reader = READERS[extension(path) or ""]
    if reader is _png and array.ndim > 2:
        array = array.squeeze()  # a map that kept its channel axis
    numbers = array.astype(np.uint8) if array.dtype == bool else array
    if reader is _nifti:
        _write_nifti(path, numbers, space)
    elif reader is _tiff:
        import tifffile

        if array.ndim < 2:
            raise ValueError("TIFF holds pictures; use .npy for a 1D array")
        tifffile.imwrite(path, numbers, photometric="minisblack")
    elif reader is _png:
        from PIL import Image

        if array.ndim != 2 or (array != np.round(array.clip(0, 65535))).any():
            raise ValueError("PNG holds 2D whole numbers from 0 to 65535; use .npy, .tif or .nii")
        numbers = 255 * numbers if array.dtype == bool else numbers
        deep = numbers.dtype == np.uint16 or numbers.max() > 255
        Image.fromarray(numbers.astype(np.uint16 if deep else np.uint8)).save(path)
    elif reader is _torch:
        import torch

        with path.open("wb") as file:
            torch.save(torch.from_numpy(array.copy()), file)
    else:
        (np.save if reader is _npy else np.savez_compressed)(path, array)
