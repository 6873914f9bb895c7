"""An array together with its place in space."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array, as_array


class NiftiFrame(NamedTuple):
    """What a NIfTI affine refers to (scanner, MNI, ...), and its unit of length."""

    sform_code: int
    qform_code: int
    unit: str
    header: Any = None  # nibabel's, since its qform may say more than the affine does


@dataclass(frozen=True, eq=False)
class Raster:
    """An array with what its file says about space. It can be passed wherever an array can."""

    array: Array
    spacing: tuple[float, ...] | None = None
    affine: Array | None = None  # NIfTI's, from voxel indices to millimetres
    stacked: bool = False  # the first axis counts maps, and is no part of that space
    names: tuple[str, ...] = ()  # the files of a stack, in order
    frame: NiftiFrame | None = None
    bands: bool = False  # the last axis counts colours or bands

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", as_array(self.array, "array"))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def check_same_space(self, other: "Raster", name: str) -> None:
        if self.affine is None or other.affine is None:
            return
        if self.frame and other.frame:
            ours, theirs = (one.unit.replace("unknown", "mm") for one in (self.frame, other.frame))
            if ours != theirs:
                raise ValueError(
                    f"{name} has {theirs} as its unit of length, but the other maps have {ours}; "
                    "resample it, or correct its header"
                )
        voxel = np.abs(np.asarray(self.affine)[:3, :3]).max()
        if not np.allclose(self.affine, other.affine, atol=1e-3 * min(voxel, 1)):
            raise ValueError(
                f"{name} has another affine than the other maps, so its voxels lie elsewhere; "
                "resample it first"
            )


class Contents(NamedTuple):
    """What a format holds, before it is taken as a map, a mask or an image."""

    array: Array
    band_axis: int | None = None  # where the format itself says that bands or volumes lie
    is_one_picture: bool = False  # the format rules out that the first axis counts maps
    palette: Array | None = None  # (n, 3) colours, of which the array holds the indices
    is_labels: bool = False  # the indices are the data, and the palette only shows them
    may_end_in_alpha: bool = False
    step: float = 0  # between the values that a scaled integer file can hold
    doubt: str = ""  # about its values as data; as a picture it is fine
    spacing: tuple[float, ...] | None = None
    affine: Array | None = None
    frame: NiftiFrame | None = None


def widely_readable(array: Array) -> Array:
    """The same values without bool, float16 or 64-bit integers, which many programs refuse."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        narrow = array.astype(np.int32)
        return narrow if np.array_equal(narrow, array) else array
    return array.astype({"?": "u1", "e": "f4"}.get(array.dtype.char, array.dtype), copy=False)
