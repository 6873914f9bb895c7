"""Peaks and clusters: two ways to sum up a map in one number, and rank it among null maps."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage

from .._checks import Array
from ._corrections import Correction, Peak, Rule
from ._search import Search

SLACK = 1e-9  # so that rounding cannot move α(m + 1) across a whole number


def needed_for(alpha: float) -> int:
    """The fewest null draws m with 1/(m + 1) ≤ α."""
    return math.ceil(1 / alpha - 1 - SLACK)


def _share_at_least(ascending: Array, values: Array) -> Array:
    return (1 + len(ascending) - np.searchsorted(ascending, values)) / (1 + len(ascending))


def by_rank(null: Array, alpha: float) -> tuple[float, Callable[[Array], Array]]:
    """The threshold, and p = (b + 1)/(m + 1) if b of the m null maxima are at least as large."""
    allowed, ascending = math.floor(alpha * (len(null) + 1) + SLACK), np.sort(null)
    return float(ascending[-allowed]), partial(_share_at_least, ascending)


class RankPeaks(Rule):
    ranks = True

    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        statistic, peaks = self.null.peaks(values, search)
        bound = f"the peak of each of {len(peaks):,} {self.null.draws}"
        return Correction(statistic, *by_rank(peaks, alpha), bound)


class RankClusters(Rule):
    ranks = uses_warp = True

    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        statistic, height, excursions = self.null.excursions(values, search)
        marks = Cluster(height, getattr(self.null.options.warp, "pixel_sizes", None))
        largest = np.hstack([marks.sizes(sets, search).max(axis=1) for sets in excursions])
        bound = f"the largest cluster of each of {len(largest):,} {self.null.draws}"
        return Correction(statistic, *by_rank(largest, alpha), bound, marks=marks)


class Cluster(Peak):
    """A pixel's evidence is the size of the connected region beyond `height` that it lies in."""

    name, caveat = "cluster", "each marked cluster holds some signal, which may be anywhere in it"
    alone = False

    def __init__(self, height: float, pixel_sizes: Array | None) -> None:
        self.height, self.pixel_sizes = height, pixel_sizes

    def evidence(self, statistic: Array, search: Search) -> Array:
        excursions = [sign * statistic[None] > self.height for sign in search.signs]
        return self.sizes(excursions, search)[0, search.region.ravel()]

    def thresholds(self, limit: float, sign: int) -> tuple[float, float | None, str]:
        height = sign * self.height
        return height, limit, f"clusters of over {limit:.4g} pixels beyond {height:.3g}"

    def sizes(self, excursions: list[Array], search: Search) -> Array:
        """The size of each pixel's cluster or 0, (N, all pixels), from (N, region's pixels)."""
        labels = label([search.spread(excursion, False) for excursion in excursions])
        sizes, inside = np.zeros(labels.shape), np.nonzero(labels)
        weights = None if self.pixel_sizes is None else self.pixel_sizes[inside[1:]]
        sizes[inside] = np.bincount(labels[inside], weights)[labels[inside]]
        return sizes.reshape(len(labels), -1)


def label(excursions: list[Array]) -> Array:
    """Number the pieces of each of the disjoint sets (N, *S), never joining across N or sets."""
    neighbours = ndimage.generate_binary_structure(excursions[0].ndim, 1)
    neighbours[0] = neighbours[2] = False
    labels, total = ndimage.label(excursions[0], neighbours)
    for excursion in excursions[1:]:
        pieces, count = ndimage.label(excursion, neighbours)
        labels, total = np.where(excursion, pieces + total, labels), total + count
    return labels
