"""Thresholds from the kinematic formula, on the maps as they are or after a warp."""

from typing import Any

import numpy as np
from scipy import special

from .. import rft
from .._checks import Array
from .corrections import Correction, Pixels, label
from .search import Search

SMALLEST_TAIL = 1e-100  # beyond it, quantiles of t overflow
CLUSTERS_A_MAP = 0.1  # sets a height near the threshold that enough references still pass


class Formula:
    """The kinematic formula for a null's fields, with their curvatures measured after any warp.

    If the values' tail was learnt from N references, it rests on the few peaks among them, and a
    new map passes more often than the formula's p says: about (Np + ½)/(N + 1) on each side.
    """

    def __init__(self, null: Any) -> None:
        fields, self.region, warp = null.fields(), null.search.region, null.options.warp
        if warp is not None:
            fields, self.region = warp.forward(fields), warp.forward(self.region, order=0) > 0
        self.pixels, self.n = null.pixels._replace(size=int(self.region.sum())), null.n_references
        lkc = rft.lkc_from_residuals(fields, mask=self.region, progress=null.options.progress)
        self.terms: dict[str, Any] = {"lkc": lkc, "field": "t", "df": (self.pixels.df,)}
        if self.pixels.df is None:
            self.terms = {"lkc": _calibrated(lkc, fields, self.region, null.search.signs)}
        self.thresholds: dict[float, float] = {}  # by α, as solving takes longer than testing

    def threshold(self, alpha: float) -> float:
        sides = self.pixels.sides
        level = alpha / sides - (0.5 - alpha / sides) / self.n
        if level > 0 and alpha not in self.thresholds:
            one_pixel = self.pixels.quantile(level * sides)
            self.thresholds[alpha] = max(rft.threshold(alpha=level, **self.terms), one_pixel)
        return self.thresholds.get(alpha, np.inf)

    def p_values(self, u: Array) -> Array:
        p = self.pixels.sides * rft.p_value(u, **self.terms)
        allowing = p + (self.pixels.sides / 2 - p) / (self.n + 1)
        return np.minimum(allowing, self.pixels.bonferroni_p(u))


def kinematic(null: Any, values: Array, search: Search, alpha: float) -> Correction:
    """The kinematic formula or Bonferroni, whichever asks less.

    With a warp this is algorithm 2 of Nazarovs et al. (2022). A pixel's statistic is then its
    value in the warped map, so that to threshold it is to warp the region back. The curvatures
    there are measured, not assumed, so an imperfect warp costs no validity.
    """
    formula, scores, warp = null.formula, null.scores(values, search), null.options.warp
    pixels = formula.pixels
    if warp is not None:
        # Gaussian values do not make a Gaussian field, so a t field's densities still apply.
        gaussian = pixels._replace(df=None)
        moved = warp.forward(search.on_grid(_change_scale(scores, pixels, gaussian), 0.0))
        back = warp.backward(np.where(formula.region, moved, 0), order=0)[search.region]
        scores = _change_scale(back, gaussian, pixels)
    smooth, rough = formula.threshold(alpha), pixels.quantile(alpha / pixels.size)
    names = ["the kinematic formula", f"Bonferroni over {pixels.size:,} pixels"]
    bound = ", lower than ".join(names if smooth < rough else names[::-1])
    return Correction(scores, search.oriented(scores), min(smooth, rough), formula.p_values, bound)


def _calibrated(lkc: Array, fields: Array, region: Array, signs: tuple[int, ...]) -> Array:
    """Raise L₁ … L_D if the references have more high clusters than the formula expects.

    Normal scores make each value Gaussian, but not the field. Heavy-tailed maps are rougher near
    their peaks than elsewhere, and curvatures, which average over all heights, miss that.
    """
    height = rft.threshold(lkc, CLUSTERS_A_MAP)
    sets = ([(sign * field[None] > height) & region for sign in signs] for field in fields)
    found = sum(label(excursions).max() for excursions in sets)
    return np.r_[lkc[0], lkc[1:] * max(1, found / (CLUSTERS_A_MAP * len(fields) * len(signs)))]


def _change_scale(values: Array, old: Pixels, new: Pixels) -> Array:
    """Values with the same tail probabilities under another distribution."""
    if old == new:
        return values
    tails = (old.tail(np.abs(values)) / old.sides).clip(SMALLEST_TAIL)
    changed = special.ndtri(tails) if new.df is None else special.stdtrit(new.df, tails)
    return np.copysign(changed, values)
