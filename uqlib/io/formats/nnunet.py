"""nnU-Net's outputs: which files are one case, and how their axes lie in the case's NIfTI.

It writes case.npz beside the mask case.nii.gz and its notes case.pkl. The mask is on the scan's
grid. The probabilities are (C, z, y, x), and stay turned to RAS if a `...WithReorient` reader
turned the scan.
"""

import re
from pathlib import Path

import numpy as np

from ..._checks import Array
from ..grid import Grid

KEYS = ("probabilities", "softmax")  # of its versions 2 and 1
PLAIN, REORIENTED, STORED = "plain", "reoriented", "stored"  # the last is not nnU-Net's own
MISMATCH = 0.05  # of the mask's foreground, which may have been post-processed


def check_one_case(files: list[Path]) -> None:
    """In nnU-Net's folders a file is named after its case, so members have one name."""

    def is_output(folder: Path) -> bool:
        notes = ("plans.json", "summary.json")
        return folder.name == "validation" or any((folder / note).exists() for note in notes)

    if len(cases := sorted({file.name for file in files if is_output(file.parent)})) > 1:
        raise ValueError(
            f"{cases[0]} and {cases[1]} lie in nnU-Net's output folders, so they are different "
            "cases; list the files of one case, one from each fold's folder"
        )


def mask_beside(file: Path) -> Path | None:
    return next(filter(Path.exists, map(file.with_suffix, (".nii.gz", ".nii"))), None)


def wrote(file: Path) -> bool:
    return bool(mask_beside(file) or _stated_order(file))


def _stated_order(file: Path) -> str | None:
    """What nnU-Net's notes say of its reader. The pickle is searched as bytes, never opened."""
    for note in (file.with_suffix(".pkl"), file.with_name("plans.json")):
        text = note.read_bytes() if note.exists() else b""
        if re.search(rb"reoriented_affine|original_orientation|WithReorient", text):
            return REORIENTED
        if re.search(rb"(sitk|nibabel)_stuff|(SimpleITK|Nibabel)IO", text):
            return PLAIN
    return None


def turn(array: Array, order: str, grid: Grid) -> Array:
    """A view of (z, y, x, ...) with its three axes as the NIfTI of `grid` has them."""
    from nibabel import orientations as nib

    if order == STORED:
        return array
    array = array.swapaxes(0, 2)
    if order == PLAIN:
        return array
    from_ras = nib.ornt_transform(nib.axcodes2ornt("RAS"), nib.io_orientation(grid.affine))
    return nib.apply_orientation(array, from_ras)


def axis_order(file: Path, sure: Array, grid: Grid, mask: Array | None) -> str:
    """The order that fits the notes, the shape and the mask, if only one does.

    `sure` (z, y, x) is the class that has over half of a voxel's probability in `file`, or -1.
    """
    from nibabel import aff2axcodes

    shape = (*grid.shape, 1)[:3]
    is_ras = aff2axcodes(grid.affine) == ("R", "A", "S")
    stated = _stated_order(file)
    orders = [stated] if stated else [PLAIN, *[REORIENTED] * (not is_ras), STORED]
    views = {order: turn(sure, order, grid) for order in orders}
    orders = [order for order in orders if views[order].shape == shape]
    if mask is not None and orders:
        mask = mask.reshape(shape)
        wrong = {o: np.count_nonzero((views[o] != mask) & (views[o] >= 0)) for o in orders}
        allowed = min(*wrong.values(), MISMATCH * np.count_nonzero(mask))
        orders = [order for order in orders if wrong[order] <= allowed]
    if not orders:
        raise ValueError(
            f"{file} {sure.shape} does not give its NIfTI {grid.shape} in any of nnU-Net's axis "
            "orders. Cropped outputs need their geometry back, and overlapping regions a model "
            "each; pass those as arrays"
        )
    if PLAIN in orders and REORIENTED in orders:
        raise ValueError(
            f"{file} fits its NIfTI both as it is and reoriented to RAS, which mirrors it. Keep "
            "nnU-Net's .pkl file or plans.json beside it, as they name the reader"
        )
    return orders[0]
