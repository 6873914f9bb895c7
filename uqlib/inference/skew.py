"""Notice skew that would break a one-sample test of the mean.

A small sample usually misses a long tail, so its mean and its spread both come out too small.
That inflates t towards the short tail.
"""

import numpy as np
from scipy import special

from .._checks import Array

FALSE_ALARMS = 0.01  # of the check on the mean skewness
LARGE = 1.5  # by chance alone, a pixel's `asymmetry` has a deviation of 0.8 to 1.3
UNEVEN_LEAST, UNEVEN_GROWTH = 1.1, 0.38  # few maps leave `asymmetry` less room to vary


def harmful_skew(values: Array, signs: tuple[int, ...], mixed: bool = True) -> str | None:
    """In words, how `values` (N, pixels) are skewed with a short tail on a tested side.

    If `mixed`, skew counts also where its direction changes from pixel to pixel.
    """
    n, values = len(values), values[:, np.ptp(values, axis=0) > 0]
    if not values.size:
        return None
    z = (values - values.mean(axis=0)) / values.std(axis=0)
    by_map = (z**3 - 3 * z).mean(axis=1)  # these average to the mean skewness
    margin = -special.stdtrit(n - 1, FALSE_ALARMS / len(signs)) * by_map.std(ddof=1) / n**0.5
    # One outlying map widens that margin, so we also compare the mean with the median.
    from_median = z - np.median(z, axis=0)
    asymmetry = n**0.5 * from_median.mean(axis=0) / np.abs(from_median).mean(axis=0)
    if any(s * by_map.mean() < -margin or s * asymmetry.mean() < -LARGE for s in signs):
        return f"skewed (skewness {by_map.mean():+.1f})"

    # Bounded maps, such as entropy, lean one way near their floor and the other near their ceiling.
    uneven = asymmetry.std() > np.clip(UNEVEN_GROWTH * n**0.5, UNEVEN_LEAST, LARGE)
    if mixed and uneven and any(np.quantile(s * asymmetry, 0.01) < -1 for s in signs):
        return "skewed, and differently from pixel to pixel"
    return None
