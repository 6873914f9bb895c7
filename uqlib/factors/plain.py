"""Flows and FP rotation as the paper describes them, in plain NumPy.

The kernels in `_fast` are tested against these, and timed against them. Arrays are flat, with
`mean` (P, C) and `loadings` (P, C, R), and must have no ties.
"""

import numpy as np
from scipy import stats

from .._checks import Array

END = 40  # of the z axis, beyond which float64 holds no tail


def intervals(mean: Array, slopes: Array) -> tuple[Array, Array, Array, Array]:
    """Where each class wins along one factor: both ends (P, C), and the class that sets each."""
    closing = slopes[:, :, None] - slopes[:, None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = (mean[:, None, :] - mean[:, :, None]) / closing
    starts, ends = np.where(closing > 0, crossings, -END), np.where(closing < 0, crossings, END)
    starts[(closing == 0) & (mean[:, None, :] > mean[:, :, None])] = END  # below a parallel line
    return starts.max(axis=2), ends.min(axis=2), starts.argmax(axis=2), ends.argmin(axis=2)


def flows(mean: Array, loadings: Array) -> Array:
    """F (P, C, R): the normal probability of each class's interval, less 1 for the winner."""
    return _flows(mean, [intervals(mean, slopes) for slopes in np.moveaxis(loadings, -1, 0)])


def _flows(mean: Array, spans: list[tuple[Array, Array, Array, Array]]) -> Array:
    wins = [(stats.norm.cdf(high) - stats.norm.cdf(low)).clip(0) for low, high, *_ in spans]
    return np.stack(wins, axis=-1) - np.eye(mean.shape[1])[mean.argmax(axis=1)][..., None]


def flow_criterion(
    mean: Array, loadings: Array, matrix: Array, kappa: float
) -> tuple[float, Array]:
    """q(F(ΓO)) and its gradient in O."""
    rotated, rows = loadings @ matrix, np.arange(len(mean))[:, None]
    spans = [intervals(mean, slopes) for slopes in np.moveaxis(rotated, -1, 0)]
    flows = _flows(mean, spans)
    squares = flows**2
    others = (1 - kappa) * squares.sum(axis=2, keepdims=True) + kappa * squares.sum(axis=(0, 1))
    by_flow, by_slope = 4 * flows * (others - squares), np.zeros_like(rotated)
    for j, (low, high, before, after) in enumerate(spans):
        for z, rival, sign in ((low, before, -1), (high, after, 1)):
            closing = rotated[..., j] - rotated[rows, rival, j]
            moves = (low < high) & (np.abs(z) < END)
            rate = (
                -sign * by_flow[..., j] * stats.norm.pdf(z) * z / np.where(moves, closing, np.inf)
            )
            by_slope[..., j] += rate
            np.add.at(by_slope[..., j], (rows, rival), -rate)
    return (squares * (others - squares)).sum(), np.tensordot(loadings, by_slope, ((0, 1), (0, 1)))


def gradient_projection(
    mean: Array, loadings: Array, kappa: float = 0.0, steps: int = 200
) -> tuple[Array, float]:
    """Bernaards & Jennrich (2005): step downhill, then return to the orthogonal matrices."""
    matrix, size = np.eye(loadings.shape[-1]), 1.0
    value, gradient = flow_criterion(mean, loadings, matrix, kappa)
    for _ in range(steps):
        turn = matrix.T @ gradient
        projected = gradient - matrix @ (turn + turn.T) / 2
        if np.linalg.norm(projected) < 1e-5:
            break
        size *= 2
        for _ in range(20):
            left, _, right = np.linalg.svd(matrix - size * projected)
            trial = flow_criterion(mean, loadings, left @ right, kappa)
            if value - trial[0] > 0.5 * size * (projected**2).sum():
                break
            size /= 2
        matrix, (value, gradient) = left @ right, trial
    return matrix, value
