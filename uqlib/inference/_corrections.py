"""Rules that account for testing many pixels at once: their interface, and the baselines."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._checks import Array
from ._search import Search


class Peak:
    """What a result marks: here, each pixel whose own statistic passes the threshold."""

    name, caveat = "peak", ""  # the caveat says what a mark vouches for, if not for its pixel
    pixel_sizes: Array | None = None
    window: int | None = None
    alone: Any = True  # which marked pixels are significant on their own
    centres: Array = np.empty(0)  # the score of the window around each pixel

    def sides(self, statistic: Array) -> Array:
        """Positive where a mark means "above"."""
        return statistic

    def evidence(self, statistic: Array, search: Search) -> Array:
        return search.oriented(statistic)

    def thresholds(self, limit: float, sign: int) -> tuple[float, float | None, str]:
        """The height and the size to pass, and both in words."""
        return sign * limit, None, f"threshold {sign * limit:.3g}"


class Correction(NamedTuple):
    statistic: Array  # (pixels of the region,)
    threshold: float  # evidence strictly above it is significant
    p_values: Callable[[Array], Array]  # from evidence to corrected p-values
    bound: str  # in words
    no_verdict: str = ""  # the reason
    marks: Peak = Peak()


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


class Rule:
    """Is fitted to a null once, and then corrects each map. This one withholds the verdict.

    The `null` is a `TField`, or else `PooledScores` if the rule `ranks` and `NormalScores` if not.
    """

    ranks, uses_warp, is_test = False, False, True

    def __init__(self, null: Any) -> None:
        self.null = null

    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        """`values` is the map, or the mean effect of a sample: (pixels of the mask,)."""
        scores, bound = self.null.scores(values, search), "none, as the test was not run"
        return Correction(scores, np.inf, np.ones_like, bound, "see the note")


class Bonferroni(Rule):
    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        scores, pixels = self.null.scores(values, search), self.null.pixels
        bound = f"Bonferroni over {pixels.size:,} pixels"
        return Correction(scores, pixels.quantile(alpha / pixels.size), pixels.bonferroni_p, bound)


class BenjaminiHochberg(Rule):
    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        from scipy.stats import false_discovery_control  # scipy.stats is slow to load

        scores = self.null.scores(values, search)
        ascending = np.sort(search.oriented(scores))
        adjusted = false_discovery_control(self.null.pixels.tail(ascending))
        lowest = ascending[adjusted <= alpha].min(initial=np.inf)
        height = float(np.nextafter(lowest, -np.inf)) if np.isfinite(lowest) else np.inf
        rate = "the false discovery rate, not the family-wise rate"
        p_values: Any = partial(np.interp, xp=ascending, fp=adjusted)
        return Correction(scores, height, p_values, f"Benjamini–Hochberg, which controls {rate}")


class TopFivePercent(Rule):
    is_test = False

    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        raw, reason = values[search.kept], "the top-5% rule always marks something"
        bound = "none; the top 5% of pixels are marked whatever the data, so this is not a test"
        top, no_p = float(np.quantile(search.oriented(raw), 0.95)), partial(np.multiply, np.nan)
        return Correction(raw, top, no_p, bound, reason)
