"""Put one map and its references on a common scale."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy import special

from .._checks import Array
from .._chunks import chunks
from .._progress import shown
from ..rft.marginals import normal_scores
from .corrections import Pixels
from .formula import Formula
from .methods import Options
from .search import BATCH_VALUES, BLOCK, Search, take

TIE = 1e-12  # a reference this close counts as at least as extreme
# Real maps have pixels that are almost always 0, where any flicker would score as an outlier and
# drown the rest. So each pixel's variance is raised by this share of the average variance.
FLOOR = 0.05
Batches = Callable[[], Iterator[tuple[slice, Array]]]


def _mean_and_variance(rows: Array) -> Array:
    blocks = (rows[:, part].astype(float) for part in chunks(rows.shape[1], BLOCK))
    return np.hstack([(block.mean(axis=0), block.var(axis=0)) for block in blocks])


class PooledScores:
    """z-scores by the mean and variance of the references *and* the tested map.

    Treating all N + 1 maps alike is what makes the rank test exact. `values` is (N, pixels).
    """

    SHORTLIST = 64
    highest = np.inf  # no score is out of reach

    def __init__(self, values: Array, aligned: bool, search: Search, options: Options) -> None:
        self.values, self.varies, self.aligned, self.options = values, search.kept, aligned, options
        self.search, n, pixels = search, len(values), np.flatnonzero(self.varies)
        self.mean, self.variance = _mean_and_variance(values)
        # One more map barely moves a reference's scores, so its peak is among its top few pixels.
        if aligned:
            self.top, lowest = self._shortlist(pixels)
            # By Cauchy–Schwarz, no pixel off the list can score more, whatever the new map.
            self.ceilings = np.sqrt((lowest.clip(0) ** 2 * (n + 1) + 1) / n)
        else:
            rows = (row[self.varies] for row in values)
            self.top = pixels[np.array([(row.argmin(), row.argmax()) for row in rows])]
            self.ceilings = np.full(n, -np.inf)
        self.top_values = np.take_along_axis(values, self.top, axis=1)

    def _shortlist(self, pixels: Array) -> tuple[Array, Array]:
        """Each reference's highest-scoring pixels (N, SHORTLIST), and the least of those scores."""
        scale, found = np.sqrt(self.variance + FLOOR * self.variance.mean()), []

        def best(at: Array, z: Array) -> tuple[Array, Array]:
            skipped = max(z.shape[1] - self.SHORTLIST, 0)
            order = z.argpartition(skipped)[:, skipped:]
            return np.take_along_axis(at, order, axis=1), np.take_along_axis(z, order, axis=1)

        for part in shown(chunks(len(pixels), BLOCK), "references", self.options.progress):
            at = pixels[part]
            z = self.search.oriented((take(self.values, at) - self.mean[at]) / scale[at])
            found.append(best(at[None], z))
        top, z = best(*map(np.hstack, zip(*found, strict=True)))
        return top, z.min(axis=1)

    def _pooled(self, observed: Array, kept: Array) -> tuple[Array, Array]:
        n, step = len(self.values), observed - self.mean
        centre = self.mean + step / (n + 1)
        variance = (self.variance + step**2 / (n + 1)) * (n / (n + 1))
        if self.aligned:
            return centre, np.sqrt(variance + FLOOR * variance.mean())
        overall = centre[kept].mean(), np.sqrt(variance[kept].mean() + centre[kept].var())
        return np.full_like(centre, overall[0]), np.full_like(centre, overall[1])

    def standardised(self, observed: Array, search: Search) -> tuple[Array, Batches]:
        """The scores of the map, and a way to pass over the references' in bounded memory."""
        kept = search.kept
        centre, scale = (array[kept] for array in self._pooled(observed, kept))

        def batches() -> Iterator[tuple[slice, Array]]:
            parts = chunks(len(self.values), max(BATCH_VALUES // len(kept), 1))
            for rows in shown(parts, "ranking", self.options.progress):
                yield rows, (self.values[rows].compress(kept, axis=1) - centre) / scale

        return (observed[kept] - centre) / scale, batches

    def excursions(self, observed: Array, search: Search) -> tuple[Array, float, list[Any]]:
        """The scores of the map, the height that forms clusters, and where references pass it."""
        scores, batches = self.standardised(observed, search)
        total = (len(self.values) + 1) * len(scores)
        below, fraction = divmod((total - 1) * (1 - self.options.cluster_p), 1)
        # The quantile of all N + 1 maps needs only their highest scores.
        count, top, ends = total - int(below), np.empty(0), []
        for z in map(search.oriented, chain([scores], (z for _, z in batches()))):
            ends += [z.max(), z.max(where=z < z.max(), initial=z.min())]
            top = np.append(top, z[z > top.min()] if len(top) == count else z)
            top = np.partition(top, -count)[-count:] if len(top) > count else top
        quantile = np.interp(fraction, (0, 1), np.resize(np.sort(top)[:2], 2))
        height = float(min(quantile, np.unique(ends)[-2:][0]))  # saturated maps pass it too
        sets = ([sign * z > height for sign in search.signs] for _, z in batches())
        return scores, height, [sets]

    def peaks(self, observed: Array, search: Search) -> tuple[Array, list[Array]]:
        """The scores of the map, and the most extreme score of each reference (N,)."""
        kept = search.kept
        centre, scale = self._pooled(observed, kept)

        def peak(values: Array, at: Array) -> Array:
            return search.oriented((values - centre[at]) / scale[at]).max(axis=-1, initial=-np.inf)

        alike = np.flatnonzero(kept & ~self.varies)  # only the tested map differs there
        peaks = np.maximum(peak(self.top_values, self.top), peak(self.values[0, alike], alike))
        for row in np.flatnonzero(peaks < self.ceilings):
            peaks[row] = peak(self.values[row, kept], kept)
        return ((observed - centre) / scale)[kept], [peaks + TIE]

    def in_words(self, nulls: list[Array]) -> str:
        return f"{len(self.values):,} references"

    @cached_property
    def _twice_ranks(self) -> Array:
        """Mid-ranks are whole or halves, so twice them fit in small integers."""
        from scipy.stats import rankdata  # scipy.stats is slow to load

        twice = np.empty(self.values.shape, np.min_scalar_type(2 * len(self.values) + 2))
        for part in chunks(twice.shape[1], BLOCK):
            twice[:, part] = 2 * rankdata(self.values[:, part], axis=0)
        return twice

    def rank_scores(self, observed: Array, kept: Array) -> tuple[Array, Callable[[slice], Array]]:
        """Φ⁻¹ of ranks among the N + 1 maps: the map's own, and those of any rows of references."""
        values, n = self.values, len(self.values) + 1
        if not self.aligned:
            reach = np.min_scalar_type(np.abs(observed).max())
            pool = np.empty((n, kept.sum()), np.result_type(values, reach, np.float32))
            for row, source in zip(pool, [observed, *values], strict=True):
                row[:] = source[kept]
            pool.ravel().sort()
            to_normal = normal_scores(pool.ravel())
            return to_normal(observed[kept]), lambda rows: to_normal(values[rows][:, kept])
        table = special.ndtri((np.arange(2 * n + 1) - 1) / (2 * n))
        own = 2 + (values < observed).sum(axis=0) + (values <= observed).sum(axis=0)

        def of_references(rows: slice) -> Array:
            twice = self._twice_ranks[rows] + (values[rows] > observed) + (values[rows] >= observed)
            return table[twice.compress(kept, axis=1)]

        return table[own[kept]], of_references


class NormalScores:
    """A monotone map under which the references' pooled values are standard Gaussian.

    Aligned maps are first standardised pixel by pixel, each reference by the others, so that
    the references are scored as a new map would be. `values` is (N, pixels).
    """

    def __init__(self, values: Array, aligned: bool, search: Search, options: Options) -> None:
        self.values = values = values if search.kept.all() else values.compress(search.kept, axis=1)
        self.aligned, self.search, self.options = aligned, search, options
        self.n_references = n = len(values)
        self.pixels = Pixels(values.shape[1], len(search.signs))
        self.mean, self.scale = np.zeros(1), np.ones(1)
        if aligned:
            self.mean, variance = _mean_and_variance(values)
            self.squares, self.floor = n * variance, FLOOR * variance.mean() * n / (n - 1)
            self.scale = np.sqrt((self.squares / (n - 1) + self.floor) * (1 + 1 / n))
        rows = map(self._against_the_others, shown(values, "references", options.progress))
        pool = np.fromiter(rows, np.dtype((float, values.shape[1])), n).ravel()
        pool.sort()
        self.to_normal = normal_scores(pool)
        self.highest = search.oriented(self.to_normal(pool[[0, -1]])).max()

    def _against_the_others(self, row: Array) -> Array:
        if not self.aligned:
            return row
        n, deviations = len(self.values), row - self.mean
        others = (self.squares - deviations**2 * n / (n - 1)) / (n - 2) + self.floor
        return deviations * np.sqrt(n / (n - 1) / others)

    def fields(self) -> Array:
        """The scores of the references themselves, on the grid: (N, *S), and 0 outside."""
        scores = np.zeros((len(self.values), *self.search.region.shape))
        rows = shown(self.values, "normal scores", self.options.progress)
        for field, row in zip(scores, rows, strict=True):
            field[self.search.region] = self.to_normal(self._against_the_others(row))
        return scores

    @cached_property
    def formula(self) -> Formula:
        return Formula(self)

    def scores(self, observed: Array, search: Search) -> Array:
        """Scores stop at the most extreme reference value: nothing is known beyond it."""
        return self.to_normal((observed[search.kept] - self.mean) / self.scale)
