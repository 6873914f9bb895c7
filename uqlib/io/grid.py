"""Where an array's pixels lie, whether two arrays lie on each other, and how large a pixel is."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array, as_finite, per_axis

TOLERANCE = 0.05  # of a pixel; programs round the same affine differently


@dataclass(frozen=True, eq=False)
class Grid:
    """The pixels of an image or volume: `shape`, and their size and place where those are known.

    `spacing` is in millimetres, and follows from `affine` unless it is given. `affine` (4, 4)
    takes an index to the pixel's centre: in millimetres as a NIfTI's does, or, on a map, in the
    coordinates of `crs`.

    >>> uq.io.Grid((6, 7, 8), affine=np.diag([0.5, 0.5, 3, 1])).spacing
    (0.5, 0.5, 3.0)
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None
    affine: Array | None = None
    crs: str | None = None  # a GeoTIFF's coordinate system; "" if it names none
    header: Mapping[str, Any] = field(default_factory=dict, repr=False)  # to write it back

    def __post_init__(self) -> None:
        shape, spacing, affine = tuple(map(int, self.shape)), self.spacing, self.affine
        if affine is not None:
            affine = np.array(as_finite(affine, "affine"), float)
            if affine.shape != (4, 4):
                raise ValueError(f"affine must have shape (4, 4), got {affine.shape}")
            affine.flags.writeable = False
            if spacing is None and self.crs is None and len(shape) <= 3:
                spacing = np.linalg.norm(affine[:3, : len(shape)], axis=0)
        if spacing is not None:
            spacing = tuple(per_axis(spacing, len(shape), "spacing").tolist())
        for name, value in (("shape", shape), ("spacing", spacing), ("affine", affine)):
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash((self.shape, self.spacing))

    def to_json(self) -> dict[str, Any]:
        """Plain values for an archive's header. `Grid(**values)` is the same grid again."""
        return asdict(self) | {"affine": None if self.affine is None else self.affine.tolist()}

    @property
    def suffix(self) -> str:
        """Of the format in which a mask keeps this grid."""
        if self.crs is not None:
            return ".tif"
        return ".nii.gz" if self.spacing else {1: ".npy", 2: ".png"}.get(len(self.shape), ".tif")

    def with_spacing(self, spacing: Any) -> "Grid":
        """This grid with a user's `spacing=`, which may be None; see `Grid.units`.

        A grid that has a place keeps it, so a spacing that contradicts it is refused.
        """
        if spacing is None:
            return self
        sides = per_axis(spacing, len(self.shape), "spacing")
        in_mm = sides * (1 if self.crs is None else 1000)
        if self.spacing is None or self.affine is None:
            return replace(self, spacing=tuple(in_mm))
        if not (_close(self.spacing, in_mm) or _close(self.spacing, sides)):
            own = self.units()
            raise ValueError(
                f"spacing={spacing!r} contradicts the file, whose pixels measure {own.spacing} "
                f"{own.length}; leave spacing out, or correct the file's header"
            )
        return self

    def units(self, spacing: Any = None) -> "Units":
        """Areas in mm², volumes in mL and maps in hectares, or else a count of pixels.

        `spacing` is for grids that have none: in millimetres, and on a map in metres.

        >>> uq.io.Grid((6, 7, 8)).units(spacing=(1, 1, 4))
        Units(name='mL', scale=0.004, spacing=(1.0, 1.0, 4.0), length='mm')
        """
        grid, ndim = self.with_spacing(spacing), len(self.shape)
        if grid.spacing is None:
            return Units("voxels" if ndim == 3 else "pixels", 1, (1.0,) * ndim, "pixels")
        size = math.prod(grid.spacing)
        if grid.affine is not None:  # a tilted scanner's voxels are not boxes
            axes = grid.affine[:3, :ndim] / np.linalg.norm(grid.affine[:3, :ndim], axis=0)
            size *= round(math.sqrt(abs(np.linalg.det(axes.T @ axes))), 9)
        if grid.crs is not None:
            return Units("ha", size / 1e10, tuple(side / 1000 for side in grid.spacing), "m")
        name = ("mm", "mm²", "mL")[ndim - 1]
        return Units(name, size / 1000 if ndim == 3 else size, grid.spacing, "mm")


class Units(NamedTuple):
    """A pixel's area is `scale` of the unit `name`, and its sides are `spacing` of `length`."""

    name: str
    scale: float
    spacing: tuple[float, ...]
    length: str


def common_grid(inputs: Mapping[str, Any]) -> Grid:
    """The one grid on which all of {name: input} lie, or a ValueError that names two that differ.

    An input is a `Grid`, something with a `.grid`, or None. One that knows only its shape or its
    spacing lies wherever the others do. Nothing is ever turned or resampled to fit.
    """
    grids = {name: getattr(one, "grid", one) for name, one in inputs.items() if one is not None}
    best = max(grids, key=lambda name: _knowledge(grids[name]))
    for name, grid in grids.items():
        if difference := _difference(grid, grids[best]):
            raise ValueError(f"{name} does not lie on {best}: {difference}")
    return grids[best]


def _knowledge(grid: Grid) -> tuple[bool, ...]:
    return grid.affine is not None, grid.spacing is not None, bool(grid.header)


def _close(a: Any, b: Any) -> bool:
    return bool(np.allclose(a, b, rtol=1e-3, atol=0))


def _difference(grid: Grid, best: Grid) -> str:
    if grid.header.get("format") == "nnU-Net" and best.affine is not None and best.crs is None:
        return (
            "its axes are in nnU-Net's order, as no NIfTI was at hand when it was read. Keep "
            "nnU-Net's masks beside the .npz files, or give the scan to from_samples as image="
        )
    if grid.affine is not None and best.affine is not None:
        if grid.crs != best.crs:
            return f"its coordinate system is {grid.crs!r}, not {best.crs!r}; reproject it first"
        if grid.crs is None and (own := _orientation(grid)) != (other := _orientation(best)):
            return (
                f"its affine has the orientation {own}, not {other}. Store both alike first, as "
                "nibabel.as_closest_canonical does"
            )
    if grid.shape != best.shape:
        return f"it has shape {grid.shape}, not {best.shape}"
    if grid.affine is not None and best.affine is not None:
        ends = [(0, side - 1) for side in (*grid.shape, 1, 1)[:3]]
        corners = np.array([(*corner, 1) for corner in itertools.product(*ends)]).T
        apart = np.linalg.norm((grid.affine - best.affine) @ corners, axis=0).max()
        if apart > TOLERANCE * np.linalg.norm(best.affine[:3, : len(best.shape)], axis=0).min():
            return "it has another affine, so its pixels lie elsewhere; resample it first"
    if grid.spacing and best.spacing and not _close(grid.spacing, best.spacing):
        return f"its spacing is {grid.spacing} mm, not {best.spacing}; resample it first"
    return ""


def _orientation(grid: Grid) -> str:
    from nibabel import aff2axcodes

    return "".join(code or "?" for code in aff2axcodes(grid.affine)[: len(grid.shape)])
