"""L-BFGS on the orthogonal group, with Cayley steps."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._checks import Array

Objective = Callable[[Array], tuple[float, Array]]  # O to q and ∂q/∂O
PATIENCE = 5  # steps over which the objective must keep falling
BITS = 10  # kept of each entry of a step


class Minimum(NamedTuple):
    value: float
    matrix: Array
    n_iter: int
    converged: bool


def minimise(
    objective: Objective,
    matrix: Array,
    scatter: Array,
    max_iter: int,
    tolerance: float,
    power: float = 0.5,
) -> Minimum:
    """Descend from `matrix` until the last few steps gain less than the fraction `tolerance`.

    A direction is a skew-symmetric A, and a step goes to O (I − A/2)⁻¹ (I + A/2), which is
    orthogonal. Every test is relative, so the objective's scale does not matter.

    Turning two factors into each other matters more with their sizes, diag(Oᵀ scatter O).
    These span orders of magnitude, so steps are preconditioned with them, to a `power`.
    """
    identity = np.eye(len(matrix))

    def evaluate(point: Array) -> tuple[float, Array]:
        value, gradient = objective(point)
        turn = point.T @ gradient
        return value, (turn - turn.T).ravel() / 2

    value, slope = evaluate(matrix)
    values, floor = [value], 1e-14 * abs(value)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=8)
    for step in range(max_iter):
        stalled = step >= PATIENCE and values[-1 - PATIENCE] - value <= tolerance * abs(value)
        if stalled or value <= floor or not slope.any():
            return Minimum(value, matrix, step, True)
        sizes = (matrix * (scatter @ matrix)).sum(axis=0) / scatter.trace() + 1e-4
        direction = _direction(slope, history, (sizes[:, None] + sizes).ravel() ** -power)
        direction = _rounded(direction)
        for _ in range(25):
            half = direction.reshape(matrix.shape) / 2
            trial = matrix @ np.linalg.solve(identity - half, identity + half)
            trial_value, trial_slope = evaluate(trial)
            if trial_value <= value + 1e-4 * (slope @ direction):
                break
            direction = 0.3 * direction
        else:  # no step helps: a minimum, to rounding error
            return Minimum(value, matrix, step, True)
        change = trial_slope - slope
        if (curvature := change @ direction) > 0:
            history.append((direction, change, curvature))
        else:
            history.clear()
        matrix, value, slope = trial, trial_value, trial_slope
        values.append(value)
    return Minimum(value, matrix, max_iter, False)


def _rounded(direction: Array) -> Array:
    """Drop the last digits, which differ between processors. The search would amplify them."""
    fraction, exponent = np.frexp(direction)
    return np.ldexp(np.rint(fraction * 2**BITS), exponent - BITS)


def _direction(slope: Array, history: Sequence[tuple[Array, Array, float]], ease: Array) -> Array:
    """The two-loop recursion (Nocedal & Wright, algorithm 7.4), capped at length 1."""
    if not history:
        return -0.3 * ease * slope / np.linalg.norm(ease * slope)
    direction, weights = -slope, []
    for move, change, curvature in reversed(history):
        weights.append(move @ direction / curvature)
        direction = direction - weights[-1] * change
    _, change, curvature = history[-1]
    direction = direction * ease * (curvature / (change @ (ease * change)))
    for (move, change, curvature), weight in zip(history, reversed(weights), strict=True):
        direction = direction + (weight - change @ direction / curvature) * move
    return direction / max(1.0, float(np.linalg.norm(direction)))
