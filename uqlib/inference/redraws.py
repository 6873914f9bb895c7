"""A null for maps that are skewed and whose variances differ, where shuffles and flips both fail.

Each row gets the residual of a row drawn with replacement, brought to its own deviation. That is
a bootstrap of t, whose draws have both the data's skew and their unequal variances.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._checks import Array
from .design import Design

UNEVEN, SKEWED = 1.2, 0.3  # a ratio of deviations, and a skewness, that together do harm
CHANCE = 0.01  # that equal variances look unequal, by the test of Koenker (1981)
TINY = 1e-6


@dataclass(frozen=True)
class Redraws:
    design: Design
    scales: Array  # (n,): each row's deviation, up to a factor for each pixel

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
