"""The geometry of a set of pixels, taken as the cubical complex whose vertices they are."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, as_mask, per_axis

Axes = tuple[int, ...]


def subsets(axes: Axes) -> Iterator[Axes]:
    for size in range(len(axes) + 1):
        yield from combinations(axes, size)


def corner(ndim: int, cell: Axes, shifted: Axes) -> tuple[slice, ...]:
    """Index of one corner of every cell that spans the axes `cell`: the far end on `shifted`."""
    return tuple(
        slice(1, None) if axis in shifted else slice(-1) if axis in cell else slice(None)
        for axis in range(ndim)
    )


def whole_cells(mask: Array) -> Iterator[tuple[Axes, Array]]:
    """For points, edges, squares and cubes: their axes, and which have all corners in `mask`."""
    if not 1 <= mask.ndim <= 3:
        raise ValueError(f"a field or mask must have 1 to 3 axes, got shape {mask.shape}")
    for cell in subsets(tuple(range(mask.ndim))):
        corners = [mask[corner(mask.ndim, cell, shifted)] for shifted in subsets(cell)]
        yield cell, np.logical_and.reduce(corners)


def with_mask(value: Any, kind: str, name: str, mask: Any) -> tuple[Array, Array, io.Grid]:
    """A user's map or maps as an array, their `mask` as booleans, and the grid of both."""
    raster = io.as_raster(value, kind, name)
    mask = None if mask is None else io.as_raster(mask, "mask", "mask")
    grid = io.common_grid({name: raster, "mask": mask})
    return raster.array, as_mask(mask, grid.shape), grid


def pixel_sides(grid: io.Grid, spacing: Any) -> Array:
    """A user's `spacing` by axis; else the grid's own, or 1 if it has none."""
    sides = grid.units().spacing if spacing is None else spacing
    return per_axis(sides, len(grid.shape), "spacing")


def intrinsic_volumes(mask: Any, *, spacing: Any = None) -> Array:
    """μ₀ … μ_D of `mask` (*S,), in the units of `spacing` or of its file (Worsley et al. 1996).

    In 2D: the Euler characteristic, half the perimeter, and the area. Pixels are points, so n
    of them span n − 1, and only neighbours along an axis are joined.

    >>> uq.rft.intrinsic_volumes(np.ones((3, 4))).tolist()
    [1.0, 5.0, 6.0]
    """
    raster = io.as_raster(mask, "mask", "mask")
    mask, spacing = as_mask(raster), pixel_sides(raster.grid, spacing)
    volumes = np.zeros(mask.ndim + 1)
    for cell, whole in whole_cells(mask):
        for face in subsets(cell):
            sign = (-1) ** (len(cell) - len(face))
            volumes[len(face)] += sign * whole.sum() * spacing[list(face)].prod()
    return volumes


def euler_characteristic(field: Any, threshold: float = 0.5, *, mask: Any = None) -> int:
    """φ of the excursion set {field ≥ threshold}: pieces − holes (+ hollows in 3D).

    The default threshold suits a field that is already a boolean set. NaN is outside the set.

    >>> uq.rft.euler_characteristic([[1, 1, 1], [1, 0, 1], [1, 1, 1]])  # one piece, one hole
    0
    """
    field, mask, _ = with_mask(field, "map", "field", mask)
    return int(intrinsic_volumes((field >= threshold) & mask)[0])
