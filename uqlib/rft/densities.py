"""Euler-characteristic densities (Worsley 1994), for fields with unit-variance derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from scipy.special import gammaln

from .._checks import Array, as_array, as_finite, choose


def _gaussian(u: Array) -> list[Array]:
    bell = np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)
    return [special.ndtr(-u), bell, bell * u, bell * (u**2 - 1)]


def _t(u: Array, nu: float) -> list[Array]:
    bell = np.exp((1 - nu) / 2 * np.log1p(u**2 / nu)) / np.sqrt(2 * np.pi)
    ratio = np.exp(gammaln((nu + 1) / 2) - gammaln(nu / 2)) / np.sqrt(nu / 2)
    return [special.stdtr(nu, -u), bell, bell * ratio * u, bell * ((nu - 1) / nu * u**2 - 1)]


def _chi2(u: Array, k: float) -> list[Array]:
    x = np.where(u > 0, u, 1)

    def shape(d: int) -> Array:
        log = (k - d) / 2 * np.log(x) - x / 2 - (k - 2) / 2 * np.log(2) - gammaln(k / 2)
        return (u > 0) * np.exp(log)

    quadratic = x**2 - (2 * k - 1) * x + (k - 1) * (k - 2)
    tail = special.chdtrc(k, np.maximum(u, 0))
    return [tail, shape(1), shape(2) * (x - (k - 1)), shape(3) * quadratic]


def _f(u: Array, k: float, nu: float) -> list[Array]:
    x = k * np.where(u > 0, u, 1) / nu

    def shape(d: int) -> Array:
        constant = gammaln((nu + k - d) / 2) - gammaln(nu / 2) - gammaln(k / 2)
        log = constant + (k - d) / 2 * np.log(x) - (nu + k - 2) / 2 * np.log1p(x)
        return (u > 0) * 2 ** (1 - d / 2) * np.exp(log)

    quadratic = (nu - 1) * (nu - 2) * x**2 - (2 * nu * k - nu - k - 1) * x + (k - 1) * (k - 2)
    tail = special.fdtrc(k, nu, np.maximum(u, 0))
    return [tail, shape(1), shape(2) * ((nu - 1) * x - (k - 1)), shape(3) * quadratic]


_FIELDS: dict[str, tuple[Callable[..., list[Array]], int]] = {
    "gaussian": (_gaussian, 0),
    "t": (_t, 1),
    "chi2": (_chi2, 1),
    "F": (_f, 2),
}


def ec_densities(u: Any, *, field: str = "gaussian", df: Any = ()) -> Array:
    """ρ₀(u) … ρ₃(u), as (*u.shape, 4). ρ₀ is one pixel's tail probability.

    `field` and `df` are "gaussian" with (), "t" with (ν,), "chi2" with (k,), or "F" with (k, ν).

    >>> round(float(uq.rft.ec_densities(1.96)[0]), 3)
    0.025
    """
    formulas, count = _FIELDS[choose(field, _FIELDS, "field")]
    degrees = np.atleast_1d(as_finite(df, "df")).astype(float)
    if degrees.shape != (count,) or (degrees <= 0).any():
        raise ValueError(f"df must be {count} positive number(s) for a {field} field, got {df!r}")
    u = as_array(u, "u").astype(float).clip(-1e50, 1e50)
    return np.stack(formulas(u, *degrees), axis=-1) / np.sqrt(2 * np.pi) ** np.arange(4)
