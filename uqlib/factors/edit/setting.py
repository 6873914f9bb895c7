"""One image's edits, as the explorer saves them."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._checks import Array
from ...io.archive import save_archive
from ...io.storage import PathLike
from ..model import FactorModel
from .regions import LocalEdits, Region, Residual

BANDS = 64  # of pixels, in a fingerprint
RERUN = 1e-2  # how far, relatively, two runs of one network on one image may differ
NEAR_TIES = 2e-3  # the share of pixels that may then take another label

# The rotation that each living `Setting.z` is meant for, by the array's id. The explorer warns
# when such a z is assigned under another one.
ROTATION_OF_Z: dict[int, Array] = {}


def fingerprint(model: FactorModel) -> Array:
    """(2, bands, C, R): for each band of pixels, its mean logits and its middle pixel's loadings.

    Unlike a hash, it survives a rotation and a rerun of the network on another processor.
    """
    mean, loadings = (np.array_split(array, min(BANDS, len(array))) for array in model.flat())
    means = np.array([band.mean(axis=0, dtype=float) for band in mean])
    middles = np.array([band[len(band) // 2] for band in loadings]) @ model.rotation.T
    return np.stack(np.broadcast_arrays(means[..., None], middles))


def same_fingerprint(old: Array, new: Array) -> bool:
    axes = 1, 2, 3
    return old.shape == new.shape and all(abs(new - old).max(axes) <= RERUN * abs(old).max(axes))


@dataclass(frozen=True)
class Setting:
    """`segmentation` is the prediction at `z` of the network's factors turned by `rotation`,
    with the `local` edits of regions and clicks. `predict(model)` makes it again.
    """

    z: Array
    rotation: Array = field(repr=False)
    segmentation: Array = field(repr=False)
    class_names: tuple[str, ...]
    clicks: dict[tuple[int, ...], int]
    local: LocalEdits = field(default=LocalEdits(), repr=False)
    pull: Array | None = field(default=None, repr=False)  # the part of z that the clicks added
    rotation_name: str | None = None
    temperature: float = 1.0
    fingerprint: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        ROTATION_OF_Z[id(self.z)] = self.rotation
        if isinstance(self.z, np.ndarray):
            weakref.finalize(self.z, ROTATION_OF_Z.pop, id(self.z), None)

    def predict(self, model: FactorModel) -> Array:
        """The labels (*S,) that these edits give `model`, which may be under any rotation.

        A model of another image, or from another network, is refused.
        """
        saved = (self.segmentation.shape, len(self.class_names), len(self.z))
        if saved != (found := (model.shape, model.n_classes, model.rank)):
            raise ValueError(
                f"this setting is of another image: its shape, classes and rank are {saved}, "
                f"but the model's are {found}"
            )
        labels = self.local.predict(model, model.rotation.T @ self.rotation @ self.z)
        same = np.mean(labels != self.segmentation) <= NEAR_TIES
        if self.fingerprint is not None:
            same &= same_fingerprint(self.fingerprint, fingerprint(model))
        if not same:
            raise ValueError("this setting is of another image, or of another network's prediction")
        return labels

    def save(self, path: PathLike) -> None:
        """Write a versioned .npz file, atomically; `uq.load` reads it."""
        fields = ("z", "rotation", "segmentation", "pull", "fingerprint")
        arrays = {name: getattr(self, name) for name in fields}
        regions, residual = self.local.regions, self.local.residual
        arrays["region_rotations"] = np.array([region.rotation for region in regions])
        arrays["region_z"] = np.array([region.z for region in regions])
        if residual is not None:
            arrays |= {"residual_pixels": residual.pixels, "residual": residual.values}
        save_archive(
            path,
            "setting",
            arrays,
            class_names=self.class_names,
            clicks=list(self.clicks.items()),
            boxes=[[(side.start, side.stop) for side in region.box] for region in regions],
            rotation_name=self.rotation_name,
            temperature=self.temperature,
        )


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> Setting:
    """The setting in a file. Version 1 has only the first five fields."""
    regions = tuple(
        Region(
            tuple(slice(*side) for side in box),
            arrays["region_rotations"][n],
            arrays["region_z"][n],
        )
        for n, box in enumerate(header.get("boxes", ()))
    )
    residual = None
    if "residual" in arrays:
        residual = Residual(arrays["residual_pixels"], arrays["residual"])
    return Setting(
        arrays["z"],
        arrays["rotation"],
        arrays["segmentation"],
        tuple(header["class_names"]),
        {tuple(pixel): label for pixel, label in header["clicks"]},
        LocalEdits(regions, residual),
        arrays.get("pull"),
        header.get("rotation_name"),
        header.get("temperature", 1.0),
        arrays.get("fingerprint"),
    )
