"""The t map of one or two samples, and its null versions by resampling.

Once each pixel's N values are scaled to length 1, a t statistic is a monotone function of their
inner product r with a unit contrast. All resamples together are then one matrix product.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, islice, product
from typing import Any

import numpy as np

from .._checks import Array
from .._chunks import chunks
from .._progress import progress_bar, shown
from ._corrections import Pixels
from ._search import BATCH_VALUES, BLOCK, Search

ROUNDING = 2e-6  # float32 error in r; a resample this close to the data counts as a tie
CONSTANT = 1e-12  # a spread below this share of the values is rounding error
UNDERFLOW = 1e-150  # and a spread below this cannot be squared
BATCH = 256  # resamples at a time
Read = Callable[[Array], Array]


class TField:
    """`read(pixels)` gives the (N, len(pixels)) float64 values; `groups` is (N,) or (N_a, N_b).

    `unit` holds what is resampled: here the residuals, whose signs the bootstrap flips.
    """

    draws, centre, n_references = "bootstrap maps", "mean", math.inf

    def __init__(self, read: Read, groups: tuple[int, ...], search: Search, options: Any) -> None:
        self.groups, self.options, self.search = groups, options, search
        self.n, self.df = sum(groups), sum(groups) - len(groups)
        self.rng = np.random.default_rng(options.rng)
        contrast = np.repeat([1 / groups[0], -1 / groups[-1]][: len(groups)], groups)
        self.contrast = contrast / np.linalg.norm(contrast)
        pixels = np.flatnonzero(search.mask)
        unit, varies = np.empty((self.n, len(pixels)), np.float32), np.empty(len(pixels), bool)
        self.effect, statistic = np.empty((2, len(pixels)))
        self.constant_effects = filled = 0
        for block in shown(chunks(len(pixels), BLOCK), "the t map", options.progress):
            values = read(pixels[block])
            samples = np.split(values, [groups[0]])[: len(groups)]
            residuals = np.vstack([sample - sample.mean(axis=0) for sample in samples])
            self.effect[block] = effect = np.einsum("n,np->p", contrast, values)
            spread, noise = _lengths(residuals), CONSTANT * _lengths(values) + UNDERFLOW
            varies[block] = keep = spread > noise
            if not keep.all():
                self.constant_effects += int((search.oriented(effect) > noise)[~keep].sum())
                values, residuals, spread = values[:, keep], residuals[:, keep], spread[keep]
            part, filled = slice(filled, filled + keep.sum()), filled + keep.sum()
            t = effect[keep] * self.df**0.5 / (spread * np.linalg.norm(contrast))
            unit[:, part], statistic[part] = self._prepared(values, residuals / spread, t)
        self.unit, self.statistic = unit[:, :filled], statistic[:filled]
        self.search = search.keeping(varies)
        self.pixels = Pixels(filled, len(search.signs), self.df)

    def _prepared(self, values: Array, unit_residuals: Array, t: Array) -> tuple[Array, Array]:
        """What to resample, and the statistic."""
        return unit_residuals, t

    def scores(self, values: Array, search: Search) -> Array:
        return self.statistic

    def fields(self) -> Array:
        return self.search.spread(self.unit, 0.0)

    def peaks(self, values: Array, search: Search) -> tuple[Array, Array]:
        """The statistic, and its most extreme value in each resample."""
        peaks = []
        for contrasts in self._batches(BATCH):
            blocks = (self.resample(contrasts, part) for part in chunks(self.pixels.size))
            ends = [r.max(1) if sign > 0 else -r.min(1) for r in blocks for sign in search.signs]
            peaks.append(np.max(ends, axis=0).astype(float) + ROUNDING)
        return self.statistic, self._to_statistic(np.hstack(peaks))

    def excursions(self, values: Array, search: Search) -> tuple[Array, float, Iterator[Any]]:
        """The statistic, the height that forms clusters, and where resamples pass it."""
        height, r = self._height()
        # Clusters need whole maps in memory, so they come in batches no larger than the data.
        batches = self._batches(max(self.n // 8, BATCH_VALUES // self.pixels.size, 1))
        sets = ([s * f > r - ROUNDING for s in search.signs] for f in map(self.resample, batches))
        return self.statistic, height, sets

    def _height(self) -> tuple[float, float]:
        height = self.pixels.quantile(self.options.cluster_p)
        return height, height / math.sqrt(self.df + height**2)

    def _to_statistic(self, r: Array) -> Array:
        with np.errstate(divide="ignore"):
            return r * np.sqrt(self.df / (1 - r**2).clip(0))

    def _batches(self, size: int) -> Iterator[Array]:
        count, draw = self._plan()
        with progress_bar(count, "resampling", self.options.progress) as advance:
            for part in chunks(count, size):
                yield draw(part.stop - part.start).astype(np.float32)
                advance(part.stop - part.start)

    def _plan(self) -> tuple[int, Callable[[int], Array]]:
        """How many contrasts to draw, and how."""
        return self.options.n_permutations, self.flips

    def flips(self, count: int) -> Array:
        return np.where(self.rng.random((count, self.n)) < 0.5, self.contrast, -self.contrast)

    def resample(self, contrasts: Array, part: slice = slice(None)) -> Array:
        """r for each contrast and pixel, (len(contrasts), pixels)."""
        r = contrasts @ self.unit[:, part]
        if len(self.groups) == 2:
            # Flipped residuals gain a common mean, which is not part of their spread.
            flips = (contrasts / self.contrast / self.n**0.5).astype(np.float32)
            r /= np.sqrt((1 - (flips @ self.unit[:, part]) ** 2).clip(1e-6))
        return r


class Permutations(TField):
    """Flips the signs of the data themselves, or relabels two groups; every way, if few."""

    draws = "permutations"

    def _prepared(self, values: Array, unit_residuals: Array, t: Array) -> tuple[Array, Array]:
        values = values - values.mean(axis=0) if len(self.groups) == 2 else values
        return values / _lengths(values), t

    def _plan(self) -> tuple[int, Callable[[int], Array]]:
        n, others = self.n, arrangements(self.groups) - 1
        if self.options.n_permutations < others:
            return self.options.n_permutations, self._shuffles if self.groups[1:] else self.flips
        every = (self.contrast * signs for signs in product((1, -1), repeat=n))
        if len(self.groups) == 2:
            chosen = (np.isin(range(n), a) for a in combinations(range(n), self.groups[0]))
            every = (np.where(in_a, *self.contrast[[0, -1]]) for in_a in chosen)
        next(every)  # the data's own
        return others, lambda count: np.array(list(islice(every, count)))

    def _shuffles(self, count: int) -> Array:
        return self.contrast[self.rng.random((count, self.n)).argsort(axis=1)]

    def resample(self, contrasts: Array, part: slice = slice(None)) -> Array:
        return contrasts @ self.unit[:, part]


class Signs(Permutations):
    """Keeps ±1 of each value. Ties with the baseline count against the alternative."""

    centre = "median"

    def _prepared(self, values: Array, unit_residuals: Array, t: Array) -> tuple[Array, Array]:
        signs, sides = np.sign(values), self.search.signs
        side = sides[0] if len(sides) == 1 else np.where(signs.sum(axis=0) < 0, -1, 1)
        signs = np.where(signs == 0, -side, signs)
        count = signs.sum(axis=0)
        # Ties must not become evidence for the other side.
        count = np.where((side * count < 0) & (values == 0).any(axis=0), 0, count)
        return signs / self.n**0.5, count / self.n**0.5

    def _height(self) -> tuple[float, float]:
        all_agree = 0.999 * self.n**0.5  # a few signs cannot reach the usual height
        height = min(self.pixels._replace(df=None).quantile(self.options.cluster_p), all_agree)
        return height, height / self.n**0.5

    def _to_statistic(self, r: Array) -> Array:
        return r * self.n**0.5


def arrangements(groups: tuple[int, ...]) -> int:
    """How many distinct sign flips or group labellings there are."""
    return 2 ** groups[0] if len(groups) == 1 else math.comb(sum(groups), groups[0])


def _lengths(values: Array) -> Array:
    return np.sqrt(np.einsum("np,np->p", values, values))
