"""Notice unequal variances that would break a threshold taken from the t distribution.

With a contrast x, the effect's variance is Σ xᵢ² σᵢ², but t takes the mean of the σᵢ². That is too
small if the maps that weigh most, such as those of the smaller group, also vary most.
"""

import numpy as np

from .._checks import Array
from .redraws import redraws_for
from .tfield import ROUNDING, TField

HEIGHT = 3.5  # a typical threshold
SHUFFLES = 199  # the data must pass them all, which equal variances do about once in 200 times
HARMFUL = 1.2  # times as many false alarms


def check_variances(field: TField) -> None:
    """Refuse if the residuals promise more false alarms than they do in any shuffled order."""
    design, some = field.design, field.pooled
    if redraws_for(design, some, field.search.signs):
        cause = "the maps are skewed and their variances differ"
        raise _refusal(field, "the changes within units are skewed" if design.within else cause)
    if field.options.ranks:
        return  # the bootstrap leaves each map its own variance
    if not (design.intercept and some.size and np.ptp(design.contrast**2) > ROUNDING / design.n):
        return  # all maps weigh the same
    basis = np.c_[design.nuisance, design.contrast].astype(np.float32)
    weights = design.df * basis[:, -1] ** 2 / (1 - (basis**2).sum(axis=1)).clip(ROUNDING)

    def alarms(residuals: Array) -> float:
        squares = (residuals - basis @ (basis.T @ residuals)) ** 2 + ROUNDING**2
        shortfall = weights @ squares / squares.sum(axis=0)  # each pixel's variance over t's
        return float(np.exp(-(HEIGHT**2) / 2 / shortfall).mean())

    rng = np.random.default_rng(0)  # the same maps are always refused, or never
    shuffled = [alarms(some[rng.permutation(design.n)]) for _ in range(SHUFFLES)]
    if alarms(some) > max(*shuffled, HARMFUL * float(np.median(shuffled))):
        which = "the maps of the smaller group, or at the variable's extremes,"
        raise _refusal(field, f"{which} vary more than the others")


def _refusal(field: TField, cause: str) -> ValueError:
    return ValueError(
        f"{cause}, so method={field.options.method!r} would raise false alarms. Use "
        "method='permutation', or pass equal_variance=True if you know that they vary alike"
    )
