"""Where a test looks: the maps' grid, the mask, and the direction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, as_mask, choose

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
    mask: Array  # what the user asked to search, without the pixels that some map lacks
    region: Array  # the mask without its constant pixels
    alternative: str
    grid: io.Grid
    n_missing: int = 0

    @classmethod
    def over(
        cls, inputs: dict[str, io.Raster], mask: Any, alternative: str, spacing: Any
    ) -> "Search":
        """The pixels of `mask` at which all of {name: maps} have values."""
        name, first = next(iter(inputs.items()))
        if not (2 <= first.array.ndim <= 4 and first.array.size):
            raise ValueError(f"{name} must be (N, *S), maps of 1 to 3 axes, got {first.shape}")
        mask = None if mask is None else io.as_raster(mask, "mask", "mask")
        grid = io.common_grid({**inputs, "mask": mask})
        inside = as_mask(mask, grid.shape)
        if not inside.any():
            raise ValueError("mask is empty: it must be true at one pixel or more")
        search = cls(inside, inside, choose(alternative, SIGNS, "alternative"), grid)
        for name, maps in inputs.items():
            search = search.joined(maps, name)
        return replace(search, grid=grid.with_spacing(spacing))

    def joined(self, maps: io.Raster, name: str) -> "Search":
        """With one more map or stack: it must lie on the grid, and its NaN pixels are left out."""
        grid = io.common_grid({"the search region": self.grid, name: maps})
        stack = maps.array if maps.stacked else maps.array[None]
        size = np.abs(np.array([stack.min(axis=0), stack.max(axis=0)], float)).max(axis=0)
        mask = self.mask & ~np.isnan(size)
        if not mask.any():
            raise ValueError(f"no pixel is left to test: each is NaN or no-data in a map of {name}")
        if np.isinf(top := size[mask].max()):
            pixel = tuple(np.argwhere(mask & np.isinf(size))[0].tolist())
            raise ValueError(f"{name} is infinite at pixel {pixel}; use NaN for a missing value")
        if top > LARGEST or (maps.stacked and 0 < top < 1 / LARGEST):
            raise ValueError(
                f"{name} reaches {top:.3g}, too far from 1 to be squared; rescale all maps alike"
            )
        n_missing = self.n_missing + int(self.mask.sum() - mask.sum())
        return Search(mask, self.region & mask, self.alternative, grid, n_missing)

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

    def on_grid(self, values: Array, fill: float = np.nan) -> Array:
        """Values (..., pixels of the region) as maps (..., *S)."""
        maps = np.full((*values.shape[:-1], self.region.size), fill, np.result_type(values, fill))
        maps[..., slice(None) if self.region.all() else self.region.ravel()] = values
        return maps.reshape(*values.shape[:-1], *self.region.shape)
