"""Simulated nnU-Net folds on the real anatomy of a CT, with borders that differ between folds.

`python -m benchmarks.scale.folds FOLDER X Y Z CLASSES` writes them.
"""

import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import torch
from scipy import ndimage

from benchmarks.data import path

FOLDS = 5
STEEPNESS = 0.95  # of a class's logit, per millimetre from its border
LEAST = 1e-7  # smaller probabilities are raised to this, so the files are quick to write and read
WOBBLE = 1.0  # the standard deviation of a fold's borders, in millimetres


def _depths(labels, classes: int, spacing):
    """How many millimetres each voxel lies inside the background and each of the largest organs."""
    organs = 1 + np.argsort(-np.bincount(labels.ravel())[1:], kind="stable")[: classes - 1]
    for inside in (~np.isin(labels, organs), *(labels == organ for organ in organs)):
        inward, outward = (ndimage.distance_transform_edt(m, spacing) for m in (inside, ~inside))
        yield np.float32(np.where(inside, inward - spacing[0] / 2, spacing[0] / 2 - outward))


def _enlarged(volume, shape):
    """From (x, y, z) to nnU-Net's (z, y, x) at `shape`."""
    tensor = torch.from_numpy(np.ascontiguousarray(volume.T, np.float32))[None, None]
    return torch.nn.functional.interpolate(tensor, shape[::-1], mode="trilinear")[0, 0].numpy()


def write_folds(folder: Path, shape, classes: int) -> None:
    """fold_*/case.npz with its mask and plans, as `nnUNetv2_predict --save_probabilities` leaves
    them, and last the scan as scan.nii.gz."""
    files = [folder / f"fold_{fold}/case.npz" for fold in range(FOLDS)]
    scan = nibabel.load(path("ct") / "example_ct.nii.gz")
    labels = np.asarray(nibabel.load(path("ct") / "example_seg_fast_force_split.nii.gz").dataobj)
    affine = scan.affine @ np.diag([*np.divide(scan.shape, shape), 1])
    depths = list(_depths(labels, classes, scan.header.get_zooms()))
    odds = np.empty((classes, *shape[::-1]), np.float32)
    for fold, file in enumerate(files):
        rng = np.random.default_rng(fold)
        for depth, plane in zip(depths, odds, strict=True):
            wobble = ndimage.gaussian_filter(rng.standard_normal(depth.shape, "f"), 3, truncate=3)
            logits = _enlarged(STEEPNESS * (depth + WOBBLE * wobble / wobble.std()), shape)
            np.exp(logits.clip(-30, 30, out=logits), out=plane)
        odds /= odds.sum(axis=0)
        np.maximum(odds, LEAST, out=odds)
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(file, probabilities=odds)
        mask = np.array([odds[:, z].argmax(axis=0).astype("u1") for z in range(shape[2])]).T
        nibabel.save(nibabel.Nifti1Image(mask, affine), file.with_suffix(".nii.gz"))
        file.with_name("plans.json").write_text(json.dumps({"image_reader_writer": "SimpleITKIO"}))
    image = _enlarged(np.asarray(scan.dataobj), shape).T.astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(image, affine), folder / "scan.nii.gz")


if __name__ == "__main__":
    *sides, count = map(int, sys.argv[2:])
    write_folds(Path(sys.argv[1]), tuple(sides), count)
