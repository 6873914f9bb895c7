"""Put one map and its references on a common scale."""

import numpy as np
from scipy import special

from .._checks import Array
from ._blocks import blocks, mean_and_variance, take
from ._search import Search

TIE = 1e-12  # a reference this close counts as at least as extreme
# Real maps have pixels that are almost always 0, where any flicker would score as an outlier and
# drown the rest. So each pixel's variance is raised by this share of the average variance.
FLOOR = 0.05


class PooledScores:
    """z-scores by the mean and variance of the references *and* the tested map.

    Treating all N + 1 maps alike is what makes the rank test exact. `values` is (N, pixels), and
    `kept` marks the pixels at which any of the N + 1 maps differ.
    """

    SHORTLIST = 64

    def __init__(self, values: Array, varies: Array, aligned: bool, search: Search) -> None:
        self.values, self.varies, self.aligned = values, varies, aligned
        self.oriented, n, pixels = search.oriented, len(values), np.flatnonzero(varies)
        self.mean, self.variance = mean_and_variance(values)
        # One more map barely moves a reference's scores, so its peak is among its top few pixels.
        if aligned:
            self.top, lowest = self._shortlist(pixels)
            # By Cauchy–Schwarz, no pixel off the list can score more, whatever the new map.
            self.ceilings = np.sqrt((lowest.clip(0) ** 2 * (n + 1) + 1) / n)
        else:
            rows = (row[varies] for row in values)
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

        for part in blocks(len(pixels)):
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

    def fields(self, observed: Array, kept: Array) -> tuple[Array, Array]:
        """The scores of the map (kept pixels,) and of every reference (N, kept pixels)."""
        centre, scale = (array[kept] for array in self._pooled(observed, kept))
        return (observed[kept] - centre) / scale, (self.values[:, kept] - centre) / scale

    def peaks(self, observed: Array, kept: Array) -> tuple[Array, Array]:
        """The scores of the map, and the most extreme score of each reference (N,)."""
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

    def __init__(self, values: Array, aligned: bool) -> None:
        n, self.aligned = len(values), aligned
        self.mean, self.scale = np.zeros(1), np.ones(1)
        if aligned:
            self.mean, variance = mean_and_variance(values)
            self.squares, self.floor = n * variance, FLOOR * variance.mean() * n / (n - 1)
            self.scale = np.sqrt((self.squares / (n - 1) + self.floor) * (1 + 1 / n))
        pool = np.empty(values.size)
        for part in blocks(values.shape[1]):
            pool.reshape(n, -1)[:, part] = self._against_the_others(values, part)
        pool.sort()
        edge = -special.ndtri(1 / (pool.size + 1))
        ranks = special.ndtr(np.linspace(-edge, edge, 200)) * (pool.size + 1)
        self.knots = np.unique(pool[(np.rint(ranks).astype(int) - 1).clip(0, pool.size - 1)])
        # Tied values take the rank nearest the middle, so that ties raise no alarm.
        lowest, highest = pool.searchsorted(self.knots) + 1, pool.searchsorted(self.knots, "right")
        self.scores = special.ndtri(
            np.clip(0.5, lowest / (pool.size + 1), highest / (pool.size + 1))
        )

    def _against_the_others(self, values: Array, part: slice) -> Array:
        if not self.aligned:
            return values[:, part]
        n, deviations = len(values), values[:, part] - self.mean[part]
        others = (self.squares[part] - deviations**2 * n / (n - 1)) / (n - 2) + self.floor
        return deviations * np.sqrt(n / (n - 1) / others)

    def of_references(self, values: Array, region: Array) -> Array:
        """The scores of the references themselves, on the grid: (N, *S), and 0 outside."""
        scores, pixels = np.zeros((len(values), region.size)), np.flatnonzero(region)
        for part in blocks(len(pixels)):
            standardised = self._against_the_others(values, part)
            # Map by map: writing across maps thrashes the cache at sizes such as 128³.
            for row, block in zip(scores, standardised, strict=True):
                row[pixels[part]] = np.interp(block, self.knots, self.scores)
        return scores.reshape(-1, *region.shape)

    def __call__(self, observed: Array) -> Array:
        """Scores stop at the most extreme reference value: nothing is known beyond it."""
        return np.interp((observed - self.mean) / self.scale, self.knots, self.scores)
