"""The scan: an exact rank test over three views of each map, one of pixels and two of windows.

Heavy tails drown a wide, faint signal among single wild pixels. A window's mean tames them, and
its mean rank ignores their size altogether. Every step treats the N + 1 maps alike, so the rank
of the tested map among them is exact.
"""

from typing import Any

import numpy as np
from scipy import ndimage

from .._checks import Array
from .corrections import Correction, by_rank
from .search import Search

DECIMALS = 10  # windows of equal ranks must tie, whatever the rounding in their sums


def scan(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    """A pixel's evidence is the best score of itself and of the windows that it lies in."""
    width = null.options.window

    def views(z: Array, ranks: Array) -> list[Array]:
        return [z, _window_means(z, search, width), _window_means(ranks, search, width)]

    def peaks_of(views: list[Array]) -> Array:
        return np.stack([search.oriented(view).max(axis=-1) for view in views], axis=-1)

    own_ranks, ranks = null.rank_scores(values, search.kept)
    statistic, batches = null.standardised(values, search)
    own = views(statistic, own_ranks)
    peaks = np.vstack([peaks_of(own), *(peaks_of(views(z, ranks(rows))) for rows, z in batches())])
    best = np.max([_score(column, column) for column in peaks.T], axis=0)
    limit, p_values = by_rank([best[1:]], alpha)

    by_side = np.array(
        [list(map(_score, (sign * view for view in own), peaks.T)) for sign in search.signs]
    )
    pixels, windows = by_side[:, 0], by_side[:, 1:].max(axis=1)
    axes = tuple(range(1, search.mask.ndim + 1))
    around = ndimage.maximum_filter(search.on_grid(windows, -np.inf), width, axes=axes)
    scores = np.maximum(pixels, around[:, search.region])
    return Correction(
        statistic,
        scores.max(axis=0),
        limit,
        p_values,
        f"the best pixel or window of each of {len(best) - 1:,} references",
        height=_height(limit, peaks[:, 0]),
        alone=pixels.max(axis=0) > limit,
        sides=np.take(search.signs, scores.argmax(axis=0)),
        centres=windows.max(axis=0),
    )


def _window_means(values: Array, search: Search, width: int) -> Array:
    """The mean around each pixel of (..., region's pixels). Pixels outside count as 0."""
    maps, axes = search.on_grid(values, 0.0), tuple(range(-search.mask.ndim, 0))
    means = ndimage.uniform_filter(maps, width, mode="constant", axes=axes).round(DECIMALS)
    return means.reshape(*values.shape[:-1], -1).compress(search.region.ravel(), axis=-1)


def _score(values: Array, peaks: Array) -> Array:
    """Makes views comparable: minus the number of the view's `peaks` that reach each value.

    Three views can have three winners, which would tie. So the value's z-score among the peaks is
    added, shrunk to less than ½.
    """
    peaks = np.sort(peaks)
    return peaks.searchsorted(values) - len(peaks) + (values - peaks.mean()) / _tie_unit(peaks)


def _tie_unit(peaks: Array) -> float:
    return 2 * len(peaks) ** 0.5 * peaks.std() or np.inf


def _height(score: float, peaks: Array) -> float:
    """The value above which `score` is passed."""
    peaks, unit = np.sort(peaks), _tie_unit(peaks)
    below, steps = len(peaks) + round(score), np.r_[-np.inf, peaks]
    tie = peaks.mean() + (score - round(score)) * unit if unit < np.inf else np.inf
    return float(np.clip(tie, steps[below], steps[below + 1]))
