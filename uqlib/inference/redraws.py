"""Nulls for maps that are skewed and whose variances differ, where shuffles and flips both fail.

Both are bootstraps of t, whose draws have the data's skew. That lengthens one tail of t alone, so
each side of a test is ranked among its own extremes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._checks import Array
from .design import Design
from .skew import harmful_skew

UNEVEN, SKEWED = 1.2, 0.3  # a ratio of deviations, and a skewness, that together do harm
CHANCE = 0.01  # that equal variances look unequal, by the test of Koenker (1981)
TINY = 1e-6
Sides = tuple[int, ...]


def redraws_for(design: Design, values: Array, signs: Sides) -> "Redraws | UnitRedraws | None":
    """The null that some pixels' `values` (n, pixels) call for, if any."""
    if design.within and values.size:
        return UnitRedraws.if_needed(design, values, signs)
    return Redraws.if_needed(design, values) if design.intercept and values.size else None


@dataclass(frozen=True)
class Redraws:
    """Each row gets the residual of a row drawn with replacement, brought to its own deviation."""

    design: Design
    scales: Array  # (n,): each row's deviation, up to a factor for each pixel
    sides: Sides = (1, -1)

    @classmethod
    def if_needed(cls, design: Design, values: Array) -> "Redraws | None":
        """From some pixels' `values` (n, pixels). The variance is a parabola in the variable."""
        basis = np.c_[design.nuisance, design.contrast]
        x = design.variable - design.variable.mean()  # not the contrast, which covariates blur
        powers, scales = np.vander(x / np.linalg.norm(x), 3), np.ones((design.n, 1))
        for turn in range(4):  # pixels count equally only once the rows are on one scale
            q = np.linalg.qr(basis / scales)[0]  # a plain fit would leak noisy rows into quiet ones
            residuals = values - scales * (q @ (q.T @ (values / scales)))
            residuals /= np.sqrt((1 - (q**2).sum(axis=1, keepdims=True)).clip(TINY))
            residuals /= np.sqrt(np.square(residuals / scales).mean(axis=0)).clip(TINY)
            squares = np.square(residuals).mean(axis=1, keepdims=True)
            terms, _, rank, _ = np.linalg.lstsq(powers, squares, rcond=TINY)
            fitted = powers @ terms
            least = special.chdtri(rank - 1, CHANCE) / design.n  # of the squares' variance
            if not turn and fitted.var() <= least * squares.var():
                return None
            scales = np.sqrt(fitted.clip(squares.mean() / 25 + TINY))
        residuals /= scales
        skew = abs((residuals * np.square(residuals)).mean())
        harmful = scales.max() > UNEVEN * scales.min() and skew > SKEWED
        return cls(design, scales[:, 0]) if harmful else None

    def weights(self, sources: Array) -> Array:
        """For each row's source (count, n), the weights (3, count, n) of the residuals.

        They are those in the effect, in the intercept, and in the sum of squares.
        """
        design, gains = self.design, self.scales / self.scales[sources]
        left = (design.df + 1) / (design.n - 1)  # of the squares, once the covariates are refitted
        terms = design.contrast * gains / left**0.5, gains / design.n**0.5, gains**2
        bins = (sources + design.n * np.arange(len(sources))[:, None]).ravel()
        sums = [np.bincount(bins, term.ravel(), sources.size) for term in terms]
        return np.array(sums, np.float32).reshape(3, *sources.shape)

    def ratio(self, weights: Array, residuals: Array) -> tuple[Array, Array]:
        """The numerator of r and its squared denominator, each (count, pixels)."""
        scales = self.scales[:, None].astype(np.float32)
        q = np.linalg.qr(self.design.nuisance / scales)[0].astype(np.float32)
        residuals = residuals - scales * (q @ (q.T @ (residuals / scales)))  # the weighted fit's
        # What is drawn, the residuals over their scales, must have a mean of 0.
        errors = residuals - np.average(residuals, 0, (1 / self.scales).astype(np.float32))
        r, mean = weights[:2] @ errors
        return r, (weights[2] @ errors**2 - mean**2).clip(TINY)


@dataclass(frozen=True)
class UnitRedraws:
    """Whole units are drawn with replacement, each with its residuals and its part of x."""

    design: Design
    sides: Sides  # that of the short tail; on the other, flips are on the safe side

    @classmethod
    def if_needed(cls, design: Design, values: Array, signs: Sides) -> "UnitRedraws | None":
        """They are if a unit's change is skewed. Between two exchangeable maps it would not be."""
        if design.n_units < design.n:
            order, ends = np.lexsort((design.variable, design.units)), np.bincount(design.units)
            values = values[order[ends.cumsum() - 1]] - values[order[ends.cumsum() - ends]]
        sides = tuple(sign for sign in signs if harmful_skew(values, (sign,), mixed=False))
        return cls(design, sides) if sides else None

    def weights(self, sources: Array) -> Array:
        """For the drawn units (count, units), the rows' weights (2, count, n) in r and squares."""
        design, x = self.design, self.design.contrast
        counts = np.array([np.bincount(one, minlength=design.n_units) for one in sources])
        counts = counts[:, design.units]
        return np.array([counts * x / np.sqrt(counts @ x**2 + TINY)[:, None], counts], np.float32)

    def ratio(self, weights: Array, residuals: Array) -> tuple[Array, Array]:
        """The numerator of r and its squared denominator, each (count, pixels)."""
        x = self.design.contrast.astype(np.float32)
        errors = residuals - np.outer(x, x @ residuals)
        return weights[0] @ errors, (weights[1] @ errors**2).clip(TINY)
