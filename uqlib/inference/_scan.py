"""The scan: an exact rank test over three views of each map, one of pixels and two of windows.

Heavy tails drown a wide, faint signal among single wild pixels. A window's mean tames them, and
its mean rank ignores their size altogether. Every step treats the N + 1 maps alike, so the rank
of the tested map among them is exact.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage, special

from .._checks import Array
from .._chunks import chunks
from ..rft.marginals import normal_scores
from ._corrections import Correction, Peak, Rule
from ._inferences import by_rank
from ._search import BLOCK, Search

DECIMALS = 10  # windows of equal ranks must tie, whatever the rounding in their sums


class Scan(Rule):
    ranks = True

    def __init__(self, null: Any) -> None:
        super().__init__(null)
        if null.aligned:
            from scipy.stats import rankdata  # scipy.stats is slow to load

            # Mid-ranks are whole or halves, so twice them fit in small integers.
            values = null.values
            self.twice_ranks = np.empty(values.shape, np.min_scalar_type(2 * len(values) + 2))
            for part in chunks(values.shape[1], BLOCK):
                self.twice_ranks[:, part] = 2 * rankdata(values[:, part], axis=0)

    def _rank_scores(self, observed: Array, kept: Array) -> tuple[Array, Callable[[slice], Array]]:
        """Φ⁻¹ of ranks among the N + 1 maps: the map's own, and those of any rows of references."""
        values, n = self.null.values, len(self.null.values) + 1
        if not self.null.aligned:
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
            twice = self.twice_ranks[rows] + (values[rows] > observed) + (values[rows] >= observed)
            return table[twice.compress(kept, axis=1)]

        return table[own[kept]], of_references

    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        width = self.null.options.window

        def views(z: Array, ranks: Array) -> list[Array]:
            return [z, _window_means(z, search, width), _window_means(ranks, search, width)]

        def peaks_of(views: list[Array]) -> Array:
            return np.stack([search.oriented(view).max(axis=-1) for view in views], axis=-1)

        own_ranks, ranks = self._rank_scores(values, search.kept)
        statistic, batches = self.null.standardised(values, search)
        own = views(statistic, own_ranks)
        peaks = np.vstack(
            [peaks_of(own), *(peaks_of(views(z, ranks(rows))) for rows, z in batches())]
        )
        scales = [Scale(column) for column in peaks.T]
        best = np.max(
            [scale(column) for scale, column in zip(scales, peaks.T, strict=True)], axis=0
        )
        limit, p_values = by_rank(best[1:], alpha)
        marks = Windows(own, scales, limit, search, width)
        bound = f"the best pixel or window of each of {len(best) - 1:,} references"
        return Correction(statistic, limit, p_values, bound, marks=marks)


def _window_means(values: Array, search: Search, width: int) -> Array:
    """The mean around each pixel of (..., region's pixels). Pixels outside count as 0."""
    maps, axes = search.spread(values, 0.0), tuple(range(-search.mask.ndim, 0))
    means = ndimage.uniform_filter(maps, width, mode="constant", axes=axes).round(DECIMALS)
    return means.reshape(*values.shape[:-1], -1).compress(search.region.ravel(), axis=-1)


class Scale:
    """Makes views comparable: a value scores minus the number of the view's `peaks` that reach it.

    Three views can have three winners, which would tie. So a peak's z-score among the peaks is
    added, shrunk to less than ½.
    """

    def __init__(self, peaks: Array) -> None:
        self.peaks = np.sort(peaks)
        self.mean, self.unit = self.peaks.mean(), 2 * len(peaks) ** 0.5 * self.peaks.std() or np.inf

    def __call__(self, values: Array) -> Array:
        return self.peaks.searchsorted(values) - len(self.peaks) + (values - self.mean) / self.unit

    def height(self, score: float) -> float:
        """The value above which `score` is passed."""
        below, steps = len(self.peaks) + round(score), np.r_[-np.inf, self.peaks]
        tie = self.mean + (score - round(score)) * self.unit if self.unit < np.inf else np.inf
        return float(np.clip(tie, steps[below], steps[below + 1]))


class Windows(Peak):
    """A pixel's evidence is the best score of itself and of the windows that it lies in."""

    name = "scan"

    def __init__(
        self, views: list[Array], scales: list[Scale], limit: float, search: Search, width: int
    ) -> None:
        by_side = np.array(
            [[f(sign * v) for f, v in zip(scales, views, strict=True)] for sign in search.signs]
        )
        pixels, windows = by_side[:, 0], by_side[:, 1:].max(axis=1)
        axes = tuple(range(1, search.mask.ndim + 1))
        around = ndimage.maximum_filter(search.spread(windows, -np.inf), width, axes=axes)
        scores = np.maximum(pixels, around[:, search.region])
        self.scores, self.signs = scores.max(axis=0), np.take(search.signs, scores.argmax(axis=0))
        self.alone, self.centres = pixels.max(axis=0) > limit, windows.max(axis=0)
        self.height, self.window = scales[0].height(limit), width
        shape = "×".join(str(min(width, side)) for side in search.mask.shape)
        self.caveat = (
            f"each marked window of {shape} pixels holds some signal, which may be anywhere in "
            f"it. Pixels that are significant on their own: {self.alone.sum():,}"
        )

    def evidence(self, statistic: Array, search: Search) -> Array:
        return self.scores

    def sides(self, statistic: Array) -> Array:
        return self.signs

    def thresholds(self, limit: float, sign: int) -> tuple[float, float | None, str]:
        height = sign * self.height
        return height, None, f"a scan of windows, and of single pixels beyond {height:.3g}"
