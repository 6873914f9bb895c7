"""The Crawford–Ferguson criterion of loadings or of flows, as a function of the rotation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._checks import Array, as_finite
from .._chunks import chunks
from ._fast.algebra import product
from ._fast.optimise import Objective, rounded
from .model import FactorModel

MOMENT_BITS = 30  # of Γ's moments; the later ones differ between processors
REPEATABLE_RANK = 16  # above it BLAS is too much faster to do without, though its last bits vary


def crawford_ferguson(values: Any, *, kappa: float = 0.0) -> float:
    """q_κ of loadings or flows (..., R), read as n rows (Crawford & Ferguson 1970).

    q = (1 − κ) Σᵢ Σⱼ Σ_{l≠j} xᵢⱼ² xᵢₗ² + κ Σⱼ Σᵢ Σ_{l≠i} xᵢⱼ² xₗⱼ², with no factor ¼.

    >>> uq.factors.crawford_ferguson(np.eye(2)), uq.factors.crawford_ferguson(np.ones((2, 2)))
    (0.0, 4.0)
    """
    values = as_finite(values, "values")
    return from_sums(power_sums(values.reshape(-1, values.shape[-1])), kappa)


def power_sums(rows: Array) -> Array:
    """[Σᵢ(Σⱼ x²)², Σ x⁴, Σᵢ x² for each j]: all that q needs, and additive over blocks of rows."""
    squares = np.square(rows, dtype=float)
    by_row, by_column = np.einsum("ij->i", squares), np.einsum("ij->j", squares)
    return np.r_[np.einsum("i,i", by_row, by_row), np.einsum("ij,ij", squares, squares), by_column]


def from_sums(sums: Array, kappa: float) -> float:
    return max(float((1 - kappa) * sums[0] + kappa * sums[2:] @ sums[2:] - sums[1]), 0.0)


def loading_rows(model: FactorModel) -> Iterator[Array]:
    """The rows (n, R) of Γ that can differ from zero, in float64 and a few thousand at a time."""
    pixels = model.varying_pixels()
    for part in chunks(len(pixels), max(1, 2048 // model.n_classes)):
        yield model.rows(pixels[part])[1].reshape(-1, model.rank).astype(float)


def loadings_objective(model: FactorModel, kappa: float) -> tuple[Objective, Array]:
    """O ↦ q(ΓO), and ΓᵀΓ. q is a quartic in O, so Γ's fourth moments serve every step."""
    first, second = np.triu_indices(model.rank)
    moments, covariance = np.zeros((len(first),) * 2), np.zeros((model.rank,) * 2)
    for rows in loading_rows(model):
        block = np.ascontiguousarray(rows.T)
        products = block[first] * block[second]
        moments += products @ products.T
        covariance[first, second] += products.sum(axis=1)
    covariance[second, first] = covariance[first, second]
    moments, covariance = rounded(moments, MOMENT_BITS), rounded(covariance, MOMENT_BITS)
    times = product if model.rank <= REPEATABLE_RANK else np.matmul
    row_term = moments[np.ix_(first == second, first == second)].sum()  # the same for every O
    twice = np.where(first == second, 1.0, 2.0)[:, None]
    pair = np.empty((model.rank, model.rank), int)
    pair[first, second] = pair[second, first] = np.arange(len(first))

    def objective(matrix: Array) -> tuple[float, Array]:
        contracted = times(moments, twice * matrix[first] * matrix[second])[pair]
        cubes = (contracted * matrix).sum(axis=1)  # Γᵀ(ΓO)³
        pulled = times(covariance, matrix)
        columns = (matrix * pulled).sum(axis=0)
        value = (1 - kappa) * row_term + kappa * np.square(columns).sum() - (matrix * cubes).sum()
        return value, 4 * (kappa * pulled * columns - cubes)

    return objective, covariance
