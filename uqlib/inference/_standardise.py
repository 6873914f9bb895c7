"""Put one map and its references on a common scale."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._checks import Array
from .._chunks import chunks
from ..rft.marginals import normal_scores
from ._corrections import Pixels
from ._methods import Options
from ._search import BLOCK, Search, take

TIE = 1e-12  # a reference this close counts as at least as extreme
# Real maps have pixels that are almost always 0, where any flicker would score as an outlier and
# drown the rest. So each pixel's variance is raised by this share of the average variance.
FLOOR = 0.05


def _mean_and_variance(rows: Array) -> Array:
    blocks = (rows[:, part].astype(float) for part in chunks(rows.shape[1], BLOCK))
    return np.hstack([(block.mean(axis=0), block.var(axis=0)) for block in blocks])


class PooledScores:
    """z-scores by the mean and variance of the references *and* the tested map.

    Treating all N + 1 maps alike is what makes the rank test exact. `values` is (N, pixels).
    """

    SHORTLIST, draws, highest = 64, "references", np.inf

    def __init__(self, values: Array, aligned: bool, search: Search, options: Options) -> None:
        self.values, self.varies, self.aligned, self.options = values, search.kept, aligned, options
        self.oriented, n, pixels = search.oriented, len(values), np.flatnonzero(self.varies)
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

        for part in chunks(len(pixels), BLOCK):
            at = pixels[part]
            z = self.oriented((take(self.values, at) - self.mean[at]) / scale[at])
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

    def excursions(self, observed: Array, search: Search) -> tuple[Array, float, Iterator[Any]]:
        """The scores of the map, the height that forms clusters, and where references pass it."""
        centre, scale = (array[search.kept] for array in self._pooled(observed, search.kept))
        scores = (np.vstack([observed, self.values])[:, search.kept] - centre) / scale
        pool = search.oriented(scores)
        below_top = pool.max(where=pool < pool.max(), initial=pool.min())  # for saturated maps
        height = float(min(np.quantile(pool, 1 - self.options.cluster_p), below_top))
        return scores[0], height, iter([[sign * scores[1:] > height for sign in search.signs]])

    def peaks(self, observed: Array, search: Search) -> tuple[Array, Array]:
        """The scores of the map, and the most extreme score of each reference (N,)."""
        kept = search.kept
        centre, scale = self._pooled(observed, kept)

        def peak(values: Array, at: Array) -> Array:
            return self.oriented((values - centre[at]) / scale[at]).max(axis=-1, initial=-np.inf)

        alike = np.flatnonzero(kept & ~self.varies)  # only the tested map differs there
        peaks = np.maximum(peak(self.top_values, self.top), peak(self.values[0, alike], alike))
        for row in np.flatnonzero(peaks < self.ceilings):
            peaks[row] = peak(self.values[row, kept], kept)
        return ((observed - centre) / scale)[kept], peaks + TIE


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
        rows = map(self._against_the_others, values)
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
        for field, row in zip(scores, self.values, strict=True):
            field[self.search.region] = self.to_normal(self._against_the_others(row))
        return scores

    def scores(self, observed: Array, search: Search) -> Array:
        """Scores stop at the most extreme reference value: nothing is known beyond it."""
        return self.to_normal((observed[search.kept] - self.mean) / self.scale)
