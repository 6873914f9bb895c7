"""The Crawford–Ferguson criterion of loadings or of flows, as a function of the rotation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array, as_finite
from .._chunks import chunks
from ._fast.envelope import flow_criterion
from ._fast.optimise import Objective
from ._fast.parallel import in_parallel
from ._fast.pixels import flip_chances
from .model import FactorModel

REACH = 4.0  # the search ignores classes that need a larger |z| under every rotation


def crawford_ferguson(values: Any, *, kappa: float = 0.0) -> float:
    """q_κ of loadings or flows (..., R), read as n rows (Crawford & Ferguson 1970).

    q = (1 − κ) Σᵢ Σⱼ Σ_{l≠j} xᵢⱼ² xᵢₗ² + κ Σⱼ Σᵢ Σ_{l≠i} xᵢⱼ² xₗⱼ², with no factor ¼.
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
    loadings, pixels = model.flat()[1], model.varying_pixels()
    for part in chunks(len(pixels), max(1, 2048 // model.n_classes)):
        yield loadings[pixels[part]].reshape(-1, model.rank).astype(float)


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
    row_term = moments[np.ix_(first == second, first == second)].sum()  # the same for every O
    twice = np.where(first == second, 1.0, 2.0)[:, None]
    pair = np.empty((model.rank, model.rank), int)
    pair[first, second] = pair[second, first] = np.arange(len(first))

    def objective(matrix: Array) -> tuple[float, Array]:
        contracted = (moments @ (twice * matrix[first] * matrix[second]))[pair]
        cubes = np.einsum("abj,bj->aj", contracted, matrix)  # Γᵀ(ΓO)³
        pulled = covariance @ matrix
        columns = (matrix * pulled).sum(axis=0)
        value = (1 - kappa) * row_term + kappa * columns @ columns - (matrix * cubes).sum()
        return value, 4 * (kappa * pulled * columns - cubes)

    return objective, covariance


@dataclass(frozen=True)
class ContestedPixels:
    """Weighted pixels, each with only its rivals: the classes that could take it from the winner.

    Pixel p owns rows `starts[p]:starts[p + 1]` of `gaps` (Δμ) and `differences` (ΔΓ).
    """

    starts: Array
    weights: Array
    gaps: Array
    differences: Array
    chances: Array  # of each rival, times its pixel's weight

    def scatter(self) -> Array:
        """Σ u uᵀ over the directions u = ΔΓ/‖ΔΓ‖, weighted by their chance of a flip."""
        units = self.differences / np.linalg.norm(self.differences, axis=1, keepdims=True)
        return np.einsum("ij,ik->jk", self.chances[:, None] * units, units)

    def objective(self, kappa: float, *, threads: bool = True) -> Objective:
        """O ↦ q(F(ΓO)) over these pixels."""
        parts = chunks(len(self.weights), 2048)

        def objective(matrix: Array) -> tuple[float, Array]:
            def work(part: slice) -> Any:
                starts, weights = self.starts[part.start : part.stop + 1], self.weights[part]
                return flow_criterion(starts, weights, self.gaps, self.differences, matrix, kappa)

            matrix = np.ascontiguousarray(matrix)
            results = in_parallel(work, parts) if threads else map(work, parts)
            rows, columns, by_rows, by_columns = map(np.add.reduce, zip(*results, strict=True))
            return rows + kappa * columns @ columns, by_rows.T + 2 * kappa * by_columns.T * columns

        return objective


class PixelSampler:
    """Draws pixels in proportion to how much they can add to q, with weights that undo the bias."""

    def __init__(self, model: FactorModel) -> None:
        mean, loadings = model.flat()
        if len(pixels := model.varying_pixels()) < len(mean):
            mean, loadings = mean[pixels], loadings[pixels]
        self.mean, self.loadings = mean, loadings
        self.chances = chances = np.empty(mean.shape, np.float32)
        in_parallel(
            lambda part: flip_chances(mean[part], loadings[part], REACH, chances[part]),
            chunks(len(mean)),
        )
        # Once rotated, q comes mostly from near-ties, which even minor factors can flip.
        squares = np.square(2 * chances)
        self.importance = (squares * (squares * squares * squares + 0.05)).sum(axis=1, dtype=float)
        self.contested = np.flatnonzero(self.importance)

    def draw(self, size: int, rng: np.random.Generator) -> ContestedPixels:
        """At most `size` pixels, by systematic sampling; all contested ones if they are fewer."""
        pixels = self.contested
        inclusion = np.ones(len(pixels))
        if len(pixels) > size:
            importance = self.importance[pixels]
            inclusion = np.minimum(size * importance / importance.sum(), 1)
            hit = np.diff(np.floor(np.r_[0, inclusion.cumsum()] + rng.random())) > 0
            pixels, inclusion = pixels[hit], inclusion[hit]
        owner, rival = np.nonzero(self.chances[pixels])
        pixel, winner = pixels[owner], self.mean[pixels].argmax(axis=1)[owner]
        return ContestedPixels(
            starts=np.searchsorted(owner, np.arange(len(pixels) + 1)),
            weights=1 / inclusion,
            gaps=self.mean[pixel, winner].astype(float) - self.mean[pixel, rival],
            differences=self.loadings[pixel, rival].astype(float) - self.loadings[pixel, winner],
            chances=self.chances[pixel, rival] / inclusion[owner],
        )
