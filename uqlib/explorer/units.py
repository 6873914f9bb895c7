"""How large a pixel is, and the unit in which areas are given."""

import math
from typing import Any, NamedTuple

from .._checks import per_axis
from ..io import Raster

MILLIMETRES = {"meter": 1000, "micron": 0.001}  # in NIfTI's other units of length


class Units(NamedTuple):
    spacing: list[float]  # along each axis of the image
    name: str
    scale: float  # of these units in a pixel
    decimals: int

    def format(self, pixels: float) -> str:
        return f"{pixels * self.scale:,.{self.decimals}f}"


def units_of(shape: tuple[int, ...], space: Raster | None, spacing: Any) -> Units:
    """Millimetres where `spacing` or a NIfTI file gives them, and else a count of pixels."""
    ndim, in_mm = len(shape), spacing is not None
    if spacing is None and space is not None and space.spacing is not None:
        millimetres = MILLIMETRES.get(space.frame.unit, 1) if space.frame else 1
        spacing = [millimetres * side for side in space.spacing[:ndim]]
        in_mm = space.affine is not None
    sides = per_axis(1 if spacing is None else spacing, ndim, "spacing").tolist()
    if not in_mm:
        return Units(sides, "voxels" if ndim == 3 else "pixels", 1, 0)
    scale = math.prod(sides) / (1000 if ndim == 3 else 1)
    decimals = max(0, 4 - math.floor(math.log10(scale * math.prod(shape))))
    return Units(sides, ("mm", "mm²", "mL")[ndim - 1], scale, decimals)
