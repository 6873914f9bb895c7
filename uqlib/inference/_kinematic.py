"""Thresholds from the kinematic formula, on the maps as they are or after a warp."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .. import rft
from .._checks import Array
from ._corrections import Correction, Pixels, Rule
from ._inferences import label
from ._search import Search

SMALLEST_TAIL = 1e-100  # beyond it, quantiles of t overflow
CLUSTERS_A_MAP = 0.1  # sets a height near the threshold that enough references still pass


class Kinematic(Rule):
    """The kinematic formula or Bonferroni, whichever asks less.

    If the values' tail was learnt from N references, it rests on the few peaks among them, and a
    new map passes more often than the formula's p says: about (Np + ½)/(N + 1) on each side.
    """

    def __init__(self, null: Any) -> None:
        super().__init__(null)
        fields, self.region = self.moved(null.fields()), self.moved(null.search.region, order=0) > 0
        self.pixels = null.pixels._replace(size=int(self.region.sum()))
        lkc = rft.lkc_from_residuals(fields, mask=self.region, progress=null.options.progress)
        self.formula: dict[str, Any] = {"lkc": lkc, "field": "t", "df": (self.pixels.df,)}
        if self.pixels.df is None:
            self.formula = {"lkc": _calibrated(lkc, fields, self.region, null.search.signs)}
        self.thresholds: dict[float, float] = {}  # by α, as solving takes longer than testing

    def moved(self, maps: Array, order: int = 3) -> Array:
        return maps

    def statistic(self, values: Array, search: Search) -> Array:
        return self.null.scores(values, search)

    def correct(self, values: Array, search: Search, alpha: float) -> Correction:
        pixels, n, scores = self.pixels, self.null.n_references, self.statistic(values, search)
        level = alpha / pixels.sides - (0.5 - alpha / pixels.sides) / n
        if level > 0 and alpha not in self.thresholds:
            one_pixel = pixels.quantile(level * pixels.sides)
            self.thresholds[alpha] = max(rft.threshold(alpha=level, **self.formula), one_pixel)
        smooth, rough = self.thresholds.get(alpha, np.inf), pixels.quantile(alpha / pixels.size)
        names = ["the kinematic formula", f"Bonferroni over {pixels.size:,} pixels"]
        bound = ", lower than ".join(names if smooth < rough else names[::-1])
        p_values = partial(_p_values, self.formula, pixels, n)
        return Correction(scores, min(smooth, rough), p_values, bound)


def _calibrated(lkc: Array, fields: Array, region: Array, signs: tuple[int, ...]) -> Array:
    """Raise L₁ … L_D if the references have more high clusters than the formula expects.

    Normal scores make each value Gaussian, but not the field. Heavy-tailed maps are rougher near
    their peaks than elsewhere, and curvatures, which average over all heights, miss that.
    """
    height = rft.threshold(lkc, CLUSTERS_A_MAP)
    sets = ([(sign * field[None] > height) & region for sign in signs] for field in fields)
    found = sum(label(excursions).max() for excursions in sets)
    return np.r_[lkc[0], lkc[1:] * max(1, found / (CLUSTERS_A_MAP * len(fields) * len(signs)))]


def _p_values(formula: dict[str, Any], pixels: Pixels, n_references: float, u: Array) -> Array:
    p = pixels.sides * rft.p_value(u, **formula)
    return np.minimum(p + (pixels.sides / 2 - p) / (n_references + 1), pixels.bonferroni_p(u))


class Warped(Kinematic):
    """Algorithm 2 of Nazarovs et al. (2022): threshold in the warped space, then warp back.

    The curvatures there are measured, not assumed, so an imperfect warp costs no validity.
    """

    uses_warp = True

    def moved(self, maps: Array, order: int = 3) -> Array:
        return self.null.options.warp.forward(maps, order=order)

    def statistic(self, values: Array, search: Search) -> Array:
        """Each pixel's value in the warped map. Thresholding this is warping the region back."""
        gaussian = self.pixels._replace(df=None)
        scores = _change_scale(self.null.scores(values, search), self.pixels, gaussian)
        warped = np.where(self.region, self.moved(search.spread(scores, 0.0)), 0)
        # Gaussian values do not make a Gaussian field, so a t field's densities still apply.
        back = self.null.options.warp.backward(warped, order=0)[search.region]
        return _change_scale(back, gaussian, self.pixels)


def _change_scale(values: Array, old: Pixels, new: Pixels) -> Array:
    """Values with the same tail probabilities under another distribution."""
    if old == new:
        return values
    tails = (old.tail(np.abs(values)) / old.sides).clip(SMALLEST_TAIL)
    changed = special.ndtri(tails) if new.df is None else special.stdtrit(new.df, tails)
    return np.copysign(changed, values)
