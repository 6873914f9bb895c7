"""The Gaussian kinematic formula, and the thresholds and p-values that follow from it."""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from .._checks import Array, as_finite, check_level
from .densities import ec_densities

_LEVELS = np.sinh(np.linspace(-3, np.arcsinh(1e5), 400))  # fine near 0, and up to 1e5


def expected_euler(u: Any, lkc: Any, *, field: str = "gaussian", df: Any = ()) -> Array:
    """E φ({s: F(s) ≥ u}) = Σ_d L_d ρ_d(u) (Taylor 2006), in the shape of `u`.

    `lkc` is L₀ … L_D. At high u the result is close to P(max F ≥ u).

    >>> round(float(uq.rft.expected_euler(0, [1, 2 * np.pi])), 3)  # ½ + one upcrossing
    1.5
    """
    lkc = as_finite(lkc, "lkc")
    if lkc.ndim != 1 or not 1 <= len(lkc) <= 4:
        raise ValueError(f"lkc must list L₀ … L_D for D of 0 to 3, got shape {lkc.shape}")
    return ec_densities(u, field=field, df=df)[..., : len(lkc)] @ lkc


def threshold(
    lkc: Any, alpha: float = 0.05, *, field: str = "gaussian", df: Any = (), poisson: bool = False
) -> float:
    """The one-sided threshold: the largest u with `expected_euler` equal to α.

    `poisson=True` solves 1 − exp(−EEC) = α, as SPM does. The result is infinite if the curve is
    still above α at u = 1e5, as with too few degrees of freedom.

    >>> round(uq.rft.threshold(uq.rft.lkc_from_fwhm(np.ones((64, 64)), fwhm=8)), 1)
    3.7
    """
    target = -np.log1p(-check_level(alpha)) if poisson else check_level(alpha)

    def excess(u: Any) -> Any:
        return expected_euler(u, lkc, field=field, df=df) - target

    above = np.flatnonzero(excess(_LEVELS) > 0)
    if not above.size:
        raise ValueError(f"the expected Euler characteristic never reaches {alpha} for lkc={lkc}")
    if above[-1] == len(_LEVELS) - 1:
        return np.inf
    return float(brentq(excess, *_LEVELS[above[-1] : above[-1] + 2], xtol=1e-12))


def p_value(u: Any, lkc: Any, *, field: str = "gaussian", df: Any = ()) -> Array:
    """The corrected p-value of a peak of height u: the largest EEC at or above u, at most 1.

    The EEC itself turns back at low u, where holes cancel pieces, and is no probability there.
    Nor does the result fall below the p-value of a single pixel.

    >>> round(float(uq.rft.p_value(3, [1, 2 * np.pi])), 4)  # Φ(−3) + exp(−9/2)
    0.0125
    """
    curve = expected_euler(_LEVELS, lkc, field=field, df=df)
    beyond = np.r_[np.maximum.accumulate(curve[::-1])[::-1], 0][np.searchsorted(_LEVELS, u)]
    densities = ec_densities(u, field=field, df=df)
    here = np.maximum(densities[..., : len(lkc)] @ np.asarray(lkc), densities[..., 0])
    return np.minimum(np.maximum(here, beyond), 1)
