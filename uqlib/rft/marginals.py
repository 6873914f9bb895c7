"""Make a field's values Gaussian, which the kinematic formula assumes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from .._checks import Array

KNOTS = 200


def normal_scores(ascending: Array) -> Callable[[Array], Array]:
    """The monotone map Φ⁻¹(rank/(n + 1)) of n sorted values. It is flat beyond their ends."""
    n = len(ascending)
    edge = -special.ndtri(1 / (n + 1))
    ranks = special.ndtr(np.linspace(-edge, edge, KNOTS)) * (n + 1)
    knots = np.unique(ascending[(np.rint(ranks).astype(int) - 1).clip(0, n - 1)])
    # Tied values take the rank nearest the middle, so that ties raise no alarm.
    lowest, highest = ascending.searchsorted(knots) + 1, ascending.searchsorted(knots, "right")
    scores = special.ndtri(np.clip(0.5, lowest / (n + 1), highest / (n + 1)))
    interpolate: Callable[..., Array] = np.interp
    return partial(interpolate, xp=knots, fp=scores)
