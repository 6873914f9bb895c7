"""An array together with its place in space."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array


class NiftiFrame(NamedTuple):
    """What a NIfTI affine refers to (scanner, MNI, ...), and its unit of length."""

    sform_code: int
    qform_code: int
    unit: str


@dataclass(frozen=True, eq=False)
class Raster:
    """An array with what its file says about space. It can be passed wherever an array can."""

    array: Array
    spacing: tuple[float, ...] | None = None
    affine: Array | None = None  # NIfTI's, from voxel indices to millimetres
    stacked: bool = False  # the first axis counts maps, and is no part of that space
    names: tuple[str, ...] = ()  # the files of a stack, in order
    frame: NiftiFrame | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def check_same_space(self, other: "Raster", name: str) -> None:
        if self.affine is None or other.affine is None:
            return
        voxel = np.abs(np.asarray(self.affine)[:3, :3]).max()
        if not np.allclose(self.affine, other.affine, atol=1e-3 * min(voxel, 1)):
            raise ValueError(
                f"{name} has another affine than the other maps, so its voxels lie elsewhere; "
                "resample it first"
            )


class Contents(NamedTuple):
    """What a format's reader finds, before it is taken as a map, a mask or an image."""

    array: Array
    band_axis: int | None = None  # where the format itself says that bands or volumes lie
    is_one_picture: bool = False  # the format rules out that the first axis counts maps
    palette: Array | None = None
    spacing: tuple[float, ...] | None = None
    affine: Array | None = None
    frame: NiftiFrame | None = None
    step: float = 0  # between the values that a scaled integer file can hold
    may_end_in_alpha: bool = False
