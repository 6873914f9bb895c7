"""An ensemble's outputs from files, one for each member."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ... import io
from ..._checks import Array, warn

NNUNET_KEYS = (["probabilities.npy"], ["softmax.npy"])  # of its versions 2 and 1
NNUNET_MASKS = (".nii.gz", ".nii")  # it writes case.npz beside the mask that it implies


def is_files(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, str | os.PathLike)


def read_samples(
    source: Any, class_axis: int | None, key: str | None, details: dict[str, Any]
) -> tuple[Array, int | None]:
    """The draws, and their class axis if it is known. Reads the `image` and `labels` of `details`,
    which must lie on the same grid."""
    for kind in ("image", "labels"):
        if isinstance(details.get(kind), str | os.PathLike):
            details[kind] = io.as_raster(details[kind], kind, kind)
    grids = {kind: value for kind, value in details.items() if isinstance(value, io.Raster)}
    files = _listed(source)
    stack = io.read_images(files, key=key)
    for kind, grid in grids.items():
        stack.check_same_space(grid, kind)
    draws = stack.array
    if stack.spacing is not None:  # NIfTI says which axes are space
        return draws.reshape(*draws.shape[: 1 + len(stack.spacing)], -1), -1
    if class_axis in (None, 1) and _is_nnunet(files[0], draws):
        return _in_nifti_order(draws, files[0], grids), 1
    return draws, class_axis


def _listed(source: Any) -> list[Path]:
    if isinstance(source, list | tuple):
        return sorted(Path(file).expanduser() for file in source)  # a glob has no fixed order
    folder = Path(source).expanduser()
    if not folder.is_dir():
        raise ValueError(f"{source} is no folder; give a folder or a list, with a file a draw")
    if (folder / "plans.json").exists():
        raise ValueError(
            f"{source} is the output of one nnU-Net run, whose files are different cases; "
            "list the files of one case, one from each fold's folder"
        )
    archives = [file for file in folder.glob("[!.]*") if file.suffix.lower() == ".npz"]
    return sorted(archives) or io.files_in(folder) or [folder]


def _is_nnunet(file: Path, draws: Array) -> bool:
    """Whether the file has nnU-Net's key, and four axes of which the last is not the classes'."""
    if file.suffix.lower() != ".npz" or draws.ndim != 5 or draws.shape[-1] == 1:
        return False
    if np.allclose(draws[0].sum(axis=-1, dtype=float), 1, atol=0.02):
        return False
    with zipfile.ZipFile(file) as archive:
        return archive.namelist() in NNUNET_KEYS


def _in_nifti_order(draws: Array, file: Path, grids: dict[str, io.Raster]) -> Array:
    """nnU-Net's (N, C, z, y, x) as a NIfTI has it, (N, C, x, y, z), if there is a NIfTI."""
    draws = draws[:, :, 0] if draws.shape[2] == 1 else draws  # how it keeps a 2D image
    turned = draws.transpose(0, 1, *range(draws.ndim - 1, 1, -1))
    for beside in filter(Path.exists, map(file.with_suffix, NNUNET_MASKS)):
        mask = io.read_labels(beside)
        for kind, grid in grids.items():
            mask.check_same_space(grid, kind)
        for order in (turned, draws):
            if _implies(order[0], mask.array):
                return order
        raise ValueError(
            f"{file} {draws.shape[1:]} does not give the mask {beside.name} {mask.shape} in either "
            "axis order. Cropped or reoriented outputs need their geometry back, and overlapping "
            "regions a model each; pass those as arrays"
        )
    shapes = [grid.shape[: draws.ndim - 2] for grid in grids.values() if grid.affine is not None]
    if turned.shape[2:] not in shapes:
        return draws
    if turned.shape == draws.shape:
        warn(
            f"{file} fits the NIfTI in either axis order, and is read as nnU-Net's (C, z, y, x). "
            "Keep nnU-Net's mask beside it to have that checked"
        )
    return turned


def _implies(probabilities: Array, mask: Array) -> bool:
    if probabilities.shape[1:] != mask.shape:
        return False
    found = probabilities.argmax(axis=0) if len(probabilities) > 1 else probabilities[0] > 0.5
    differ = np.count_nonzero((found > 0) != (mask > 0))
    return bool(differ <= 0.05 * np.count_nonzero(mask))  # rounding to 16 bits moves a few ties
