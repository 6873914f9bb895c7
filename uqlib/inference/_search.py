"""Where a test looks: the maps' grid, the mask, and the direction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, as_mask, choose, per_axis

SIGNS = {"greater": (1,), "less": (-1,), "two-sided": (1, -1)}
BLOCK = 2048  # pixels at a time: arithmetic on whole stacks would make copies, and leave the cache
BATCH_VALUES = 2**18  # pixels at a time, for work that needs whole maps
LARGEST = 1e100  # beyond it and its inverse, sums of squares leave the range of float64


def take(rows: Array, pixels: Array) -> Array:
    """The columns at the ascending `pixels`, as a float64 copy."""
    unbroken = len(pixels) and pixels[-1] - pixels[0] + 1 == len(pixels)  # slices are faster
    block = rows[:, pixels[0] : pixels[-1] + 1] if unbroken else rows.take(pixels, axis=1)
    return block.astype(float, order="C")


@dataclass(frozen=True)
class Search:
    mask: Array  # what the user asked to search
    region: Array  # the mask without its constant pixels
    alternative: str
    grid: io.Raster  # the mask again, with the spacing and affine if an input knows them

    @classmethod
    def over(cls, maps: io.Raster, mask: Any, alternative: str, spacing: Any) -> "Search":
        shape = maps.shape[1:]
        if not (1 <= len(shape) <= 3 and maps.array.size):
            raise ValueError(f"maps must have shape (N, *S), of 1 to 3 axes each, got {maps.shape}")
        mask = io.as_raster(np.ones(shape, bool) if mask is None else mask, "mask", "mask")
        inside = as_mask(mask, shape)
        if not inside.any():
            raise ValueError("mask is empty: it must be true at one pixel or more")
        search = cls(inside, inside, choose(alternative, SIGNS, "alternative"), io.Raster(inside))
        search = search.placed(io.Raster(inside, spacing), "spacing")
        return search.placed(maps, "maps").placed(mask, "mask")

    def placed(self, raster: io.Raster, name: str) -> "Search":
        """The first input that knows its place in space gives it to all; the rest must agree."""
        self.grid.check_same_space(raster, name)
        if self.grid.affine is not None:
            return self
        spacing = self.grid.spacing
        if spacing is None and raster.spacing is not None:
            spacing = tuple(per_axis(raster.spacing, self.mask.ndim, "spacing").tolist())
        return replace(self, grid=io.Raster(self.mask, spacing, raster.affine, frame=raster.frame))

    def check(self, maps: io.Raster, name: str, *, stack: bool = True) -> Array:
        """The maps as (N, all pixels), once they fit the grid and are finite inside the mask."""
        shape = self.mask.shape
        if maps.shape[stack:] != shape:
            wanted = f"(N, {', '.join(map(str, shape))})" if stack else shape
            raise ValueError(f"{name} must have shape {wanted} like the rest, got {maps.shape}")
        rows = maps.array.reshape(-1, self.mask.size)
        inside = True if self.mask.all() else self.mask.ravel()
        ends = [end(rows, axis=1, where=inside, initial=0) for end in (np.min, np.max)]
        tops = np.abs(np.array(ends, float)).max(axis=0)
        if not np.isfinite(top := tops.max()):
            index = np.isfinite(tops).argmin()
            first = (inside & ~np.isfinite(rows[index])).argmax()
            raise ValueError(
                f"{name}{f'[{index}]' if stack else ''} has NaN or infinity inside the mask, first "
                f"at pixel {tuple(map(int, np.unravel_index(first, shape)))}; leave such pixels "
                "out with mask="
            )
        if top > LARGEST or (stack and 0 < top < 1 / LARGEST):
            raise ValueError(
                f"{name} reaches {top:.3g}, too far from 1 to be squared; rescale all maps alike"
            )
        return rows

    def keeping(self, varies: Array) -> "Search":
        """Without the pixels of the mask where `varies` is false."""
        region = self.mask.copy()
        region[self.mask] = varies
        return replace(self, region=region)

    @property
    def kept(self) -> Array:
        """Which pixels of the mask are in the region."""
        return self.region[self.mask]

    @property
    def signs(self) -> tuple[int, ...]:
        return SIGNS[self.alternative]

    def oriented(self, statistic: Array) -> Array:
        """The statistic turned so that large values speak against the null."""
        return np.abs(statistic) if len(self.signs) == 2 else self.signs[0] * statistic

    def spread(self, values: Array, fill: float = np.nan) -> Array:
        """Values (..., pixels of the region) back on the grid, (..., *S)."""
        maps = np.full((*values.shape[:-1], self.region.size), fill, np.result_type(values, fill))
        maps[..., slice(None) if self.region.all() else self.region.ravel()] = values
        return maps.reshape(*values.shape[:-1], *self.region.shape)
