"""Where a test looks: the maps' grid, the mask, and the direction."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, as_array, as_mask, choose, per_axis

SIGNS = {"greater": (1,), "less": (-1,), "two-sided": (1, -1)}
BASELINES = ("bonferroni", "benjamini-hochberg", "top-5%")


def choose_method(method: str, own: tuple[str, ...]) -> str:
    short = str(method).casefold() in ("bh", "fdr")
    return "benjamini-hochberg" if short else choose(method, own + BASELINES, "method")


def as_raster(value: Any, name: str, *, stack: bool) -> io.Raster:
    """Maps from an array, a tensor, a `Raster`, a file, a folder or a list of files."""
    value = list(value) if isinstance(value, Iterator) else value
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike):
        value = io.read_maps(value) if stack else io.read_map(value)
    elif isinstance(first, io.Raster) and first is not value:
        for index, other in enumerate(value):
            first.check_same_space(other, f"{name}[{index}]")
        value = replace(first, array=as_array([raster.array for raster in value], name))
    raster = value if isinstance(value, io.Raster) else io.Raster(as_array(value, name))
    if stack and not (2 <= raster.array.ndim <= 4 and raster.array.size):
        raise ValueError(
            f"{name} must have shape (N, *S): N maps of 1 to 3 axes, got {raster.shape}"
        )
    return raster


@dataclass(frozen=True)
class Search:
    mask: Array  # what the user asked to search
    region: Array  # the mask without its constant pixels
    alternative: str
    grid: io.Raster  # the mask again, with the maps' spacing and affine
    spacing_given: bool

    @classmethod
    def over(cls, maps: io.Raster, mask: Any, alternative: str, spacing: Any) -> "Search":
        shape = maps.shape[1:]
        if isinstance(mask, str | os.PathLike):
            mask = io.read_mask(mask)
        inside = as_mask(mask, shape)
        if not inside.any():
            raise ValueError("mask is empty: it must be true at one pixel or more")
        sizes = per_axis(1.0 if spacing is None else spacing, len(shape), "spacing")
        grid = io.Raster(inside, tuple(sizes.tolist()))
        alternative = choose(alternative, SIGNS, "alternative")
        search = cls(inside, inside, alternative, grid, spacing is not None).placed(maps, "maps")
        return search.placed(mask, "mask") if isinstance(mask, io.Raster) else search

    def placed(self, raster: io.Raster, name: str) -> "Search":
        """The first input that knows its place in space gives it to all; the rest must agree."""
        self.grid.check_same_space(raster, name)
        if self.grid.affine is not None:
            return self
        grid = replace(self.grid, affine=raster.affine, frame=raster.frame)
        if raster.spacing is None or self.spacing_given:
            return replace(self, grid=grid)
        sizes = per_axis(raster.spacing, self.mask.ndim, f"the spacing of {name}")
        return replace(self, grid=replace(grid, spacing=tuple(sizes.tolist())), spacing_given=True)

    def check(self, maps: io.Raster, name: str, *, stack: bool = True) -> Array:
        """The maps as (N, all pixels), once they fit the grid and are finite inside the mask."""
        shape = self.mask.shape
        if maps.shape[stack:] != shape:
            wanted = f"(N, {', '.join(map(str, shape))})" if stack else shape
            raise ValueError(
                f"{name} must have shape {wanted} like the other maps, got {maps.shape}"
            )
        rows = maps.array.reshape(-1, self.mask.size)
        for index, row in enumerate(rows):
            if (bad := self.mask.ravel() & ~np.isfinite(row)).any():
                pixel = tuple(map(int, np.unravel_index(bad.argmax(), shape)))
                raise ValueError(
                    f"{name}{f'[{index}]' if stack else ''} has NaN or infinity inside the mask, "
                    f"first at pixel {pixel}; leave such pixels out with mask="
                )
        return rows

    def keeping(self, varies: Array) -> "Search":
        """Without the pixels of the mask where `varies` is false."""
        region = self.mask.copy()
        region[self.mask] = varies
        return replace(self, region=region)

    @property
    def signs(self) -> tuple[int, ...]:
        return SIGNS[self.alternative]

    def oriented(self, statistic: Array) -> Array:
        """The statistic turned so that large values speak against the null."""
        return np.abs(statistic) if len(self.signs) == 2 else self.signs[0] * statistic

    def spread(self, values: Array, fill: float = np.nan) -> Array:
        """Values (..., pixels of the region) back on the grid, (..., *S)."""
        maps = np.full((*values.shape[:-1], self.region.size), fill, np.result_type(values, fill))
        if values.shape[-1] == self.region.size:
            maps[:] = values
        else:
            maps[..., self.region.ravel()] = values
        return maps.reshape(*values.shape[:-1], *self.region.shape)
