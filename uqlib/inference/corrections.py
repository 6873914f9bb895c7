"""Rules that account for testing many pixels at once.

Each is `rule(null, values, search, alpha)`. The null is a `TField` for samples, and `PooledScores`
or `NormalScores` for one map. `values` is the map, or a sample's effect: (pixels of the mask,).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, special

from .._checks import Array
from .search import Search

SLACK = 1e-9  # so that rounding cannot move α(m + 1) across a whole number


class Correction(NamedTuple):
    """A pixel is significant if its `evidence` is strictly above `limit`, and `least_p` ≤ α."""

    statistic: Array  # (pixels of the region,), as is the evidence
    evidence: Array
    limit: float
    p_values: Callable[[Array], Array]  # from evidence to corrected p-values
    bound: str  # in words
    no_verdict: str = ""  # the reason
    height: float | None = None  # of the statistic, where the evidence is something else
    alone: Any = True  # which marked pixels are significant on their own
    sides: Array | None = None  # positive where a mark means "above", if not as the statistic
    centres: Array = np.empty(0)  # the score of the window around each pixel
    least_p: Any = 0.0  # from the redraws


class Pixels(NamedTuple):
    """The null distribution of the pixels: t with `df`, or Gaussian if that is None."""

    size: int
    sides: int
    df: int | None = None

    def tail(self, u: Array) -> Array:
        return self.sides * (special.ndtr(-u) if self.df is None else special.stdtr(self.df, -u))

    def quantile(self, tail: float) -> float:
        p = tail / self.sides
        return -float(special.ndtri(p) if self.df is None else special.stdtrit(self.df, p))

    def bonferroni_p(self, u: Array) -> Array:
        return np.minimum(self.size * self.tail(u), 1)


def needed_for(alpha: float) -> int:
    """The fewest null draws m with 1/(m + 1) ≤ α."""
    return math.ceil(1 / alpha - 1 - SLACK)


def top_ranks(alpha: float, draws: int) -> int:
    """How many of the top ranks, among the data and its null draws, raise an alarm."""
    return math.floor(alpha * (draws + 1) + SLACK)


def by_rank(nulls: list[Array], alpha: float) -> tuple[float, Callable[[Array], Array]]:
    """The limit, and p = (b + 1)/(m + 1) if b of a null's m maxima are at least as large.

    With several nulls the largest p counts, so the test holds if any one of them does.
    """
    ascending = [np.sort(null) for null in nulls]
    limit = max(float(null[-top_ranks(alpha, len(null))]) for null in ascending)
    return limit, partial(_share_at_least, ascending)


def _share_at_least(nulls: list[Array], values: Array) -> Array:
    return np.max([(1 + len(z) - z.searchsorted(values)) / (1 + len(z)) for z in nulls], axis=0)


def rank_peaks(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    statistic, peaks = null.peaks(values, search)
    bound = f"the peak of each of {null.in_words(peaks)}"
    found = Correction(statistic, search.oriented(statistic), *by_rank(peaks, alpha), bound)
    return _with_redraws(found, null, lambda t: t.max(axis=1))


def rank_clusters(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    """A pixel's evidence is the size of the connected region beyond a height that it lies in."""
    statistic, height, nulls = null.excursions(values, search)
    weights = getattr(null.options.warp, "pixel_sizes", None)

    def sizes(excursions: list[Array]) -> Array:  # from (N, region's pixels) to (N, all pixels)
        labels = label([search.on_grid(excursion, False) for excursion in excursions])
        found, inside = np.zeros(labels.shape), np.nonzero(labels)
        totals = np.bincount(labels[inside], None if weights is None else weights[inside[1:]])
        found[inside] = totals[labels[inside]]
        return found.reshape(len(labels), -1)

    largest = [np.hstack([sizes(sets).max(axis=1) for sets in batches]) for batches in nulls]
    own = sizes([sign * statistic[None] > height for sign in search.signs])[0]
    bound = f"the largest cluster of each of {null.in_words(largest)}"
    evidence = own[search.region.ravel()]
    found = Correction(
        statistic, evidence, *by_rank(largest, alpha), bound, height=height, alone=False
    )
    return _with_redraws(found, null, lambda t: sizes([t > height]).max(axis=1))


def _with_redraws(found: Correction, null: Any, largest: Callable[[Array], Array]) -> Correction:
    """Rank each side's evidence also among the `largest` of that side in each of any redraws."""
    if not getattr(null, "redraws", None):
        return found
    signs, least_p = null.redraws.sides, np.zeros(len(found.evidence))
    batches = map(null.to_statistic, null.null_maps("redraws", null.rng))
    extremes = np.hstack([[largest(sign * t) for sign in signs] for t in batches])
    for sign, own in zip(signs, np.sort(extremes), strict=True):
        side = sign * found.statistic > 0
        least_p[side] = len(null.search.signs) * _share_at_least([own], found.evidence[side])
    return found._replace(least_p=least_p.clip(max=1))


def label(excursions: list[Array]) -> Array:
    """Number the pieces of each of the disjoint sets (N, *S), never joining across N or sets."""
    neighbours = ndimage.generate_binary_structure(excursions[0].ndim, 1)
    neighbours[0] = neighbours[2] = False
    labels, total = ndimage.label(excursions[0], neighbours)
    for excursion in excursions[1:]:
        pieces, count = ndimage.label(excursion, neighbours)
        labels, total = np.where(excursion, pieces + total, labels), total + count
    return labels


def bonferroni(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    scores, pixels = null.scores(values, search), null.pixels
    limit, bound = pixels.quantile(alpha / pixels.size), f"Bonferroni over {pixels.size:,} pixels"
    return Correction(scores, search.oriented(scores), limit, pixels.bonferroni_p, bound)


def benjamini_hochberg(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    from scipy.stats import false_discovery_control  # scipy.stats is slow to load

    scores = null.scores(values, search)
    ascending = np.sort(evidence := search.oriented(scores))
    adjusted = false_discovery_control(null.pixels.tail(ascending))
    lowest = ascending[adjusted <= alpha].min(initial=np.inf)
    limit = float(np.nextafter(lowest, -np.inf)) if np.isfinite(lowest) else np.inf
    bound = "Benjamini–Hochberg, which controls the false discovery rate, not the family-wise rate"
    p_values: Any = partial(np.interp, xp=ascending, fp=adjusted)
    return Correction(scores, evidence, limit, p_values, bound)


def top_five_percent(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    evidence = search.oriented(raw := values[search.kept])
    bound = "none; the top 5% of pixels are marked whatever the data, so this is not a test"
    top, no_p = float(np.quantile(evidence, 0.95)), partial(np.multiply, np.nan)
    return Correction(raw, evidence, top, no_p, bound, "the top-5% rule always marks something")


def withhold(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    scores, bound = null.scores(values, search), "none, as the test was not run"
    return Correction(scores, search.oriented(scores), np.inf, np.ones_like, bound, "see the note")
