"""Numba kernels that walk the upper envelope of one pixel's lines.

Along one factor, class k's logit is a line in z. Walking outward from z = 0, each time a
steeper line overtakes the leader at z, the Gaussian tail beyond z changes hands. Lines are
kept relative to the class that wins at z = 0: line k is `slope[k] * z - gap[k]`.

The kernels share one file because Numba's cache only notices edits to a kernel's own file.
"""

import math

import numpy as np

from ..._checks import Array
from .parallel import inlined, kernel

FAR = 8.5  # the tail beyond is below 1e-17
_STEP = 1 / 128
_KNOTS = np.arange(0, FAR + 2 * _STEP, _STEP)
_TAIL = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in _KNOTS])
_DROP = _STEP * np.exp(-(_KNOTS**2) / 2) / math.sqrt(2 * math.pi)


@inlined
def tail_and_density(z: float) -> tuple[float, float]:
    """Φ(−z) to 1e-11, and φ(z), for 0 ≤ z ≤ FAR: cubic Hermite interpolation in a table."""
    knot = np.uint32(z / _STEP)
    t = z / _STEP - knot
    left, right = _DROP[knot], _DROP[knot + 1]
    fall = _TAIL[knot] - _TAIL[knot + 1]
    square, cube = 3 * fall - 2 * left - right, left + right - 2 * fall
    tail = _TAIL[knot] - t * (left + t * (square + t * cube))
    return tail, (left + t * (2 * square + 3 * t * cube)) / _STEP


@inlined
def _overtakes(gap: Array, slope: Array, lines: int, leader: int, side: float) -> tuple[int, float]:
    """The first line to overtake `leader` on one side (±1), and at which |z|; FAR if none."""
    first, at = leader, FAR
    for k in range(lines):
        closing = side * (slope[k] - slope[leader])
        z = (gap[k] - gap[leader]) / closing
        z = z if closing > 0 else FAR
        first, at = (k, z) if z < at else (first, at)
    return first, at


@kernel
def factor_flows(mean: Array, loadings: Array, sides: Array, flows: Array) -> Array:
    """Fill `flows` (P, C, R). Returns each factor's drift towards higher classes as z rises."""
    pixels, classes, rank = loadings.shape
    gap, slope, drift = np.empty(classes), np.empty(classes), np.zeros(rank)
    for p in range(pixels):
        winner = 0
        for k in range(classes):
            winner = k if mean[p, k] > mean[p, winner] else winner
        for k in range(classes):
            gap[k] = np.float64(mean[p, winner]) - mean[p, k]
        for j in range(rank):
            for k in range(classes):
                slope[k] = np.float64(loadings[p, k, j]) - loadings[p, winner, j]
                flows[p, k, j] = 0
            for side in sides:
                leader, reached = winner, 0.0
                while True:
                    k, z = _overtakes(gap, slope, classes, leader, side)
                    if k == leader:
                        break
                    reached = max(reached, z)  # rounding must not walk backwards
                    tail = tail_and_density(reached)[0]
                    flows[p, leader, j] -= tail
                    flows[p, k, j] += tail
                    drift[j] += side * (k - leader) * tail
                    leader = k
    return drift


@kernel
def flow_criterion(
    starts: Array, weights: Array, gaps: Array, differences: Array, matrix: Array, kappa: float
) -> tuple[float, Array, Array, Array]:
    """The parts of q(F(ΓO)) and their gradients in O, for pixels in `ContestedPixels` form.

    q = rows + κ Σⱼ columnsⱼ², where rows = (1 − κ) Σᵢ(Σⱼ F²)² − Σ F⁴ and columnsⱼ = Σᵢ F².
    Returns rows, columns (R,), and the transposed gradient (R, R) of each. Column sum j depends
    on column j of O alone, so one matrix holds all their gradients.
    """
    rank, most = len(matrix), 1
    for p in range(len(weights)):
        most = max(most, starts[p + 1] - starts[p] + 1)
    gap, slope, squares = np.zeros(most), np.zeros(most), np.zeros(most)
    lines, flow = np.zeros((most, rank)), np.zeros((most, rank))  # line 0 is the winner's
    slopes = np.zeros((most, rank))
    crossings, rates = np.empty((2 * most * rank, 3), np.int64), np.empty(2 * most * rank)
    rows, columns = 0.0, np.zeros(rank)
    rows_gradient, columns_gradient = np.zeros((rank, rank)), np.zeros((rank, rank))

    for p in range(len(weights)):
        count, found = starts[p + 1] - starts[p] + 1, 0
        for k in range(1, count):
            gap[k] = gaps[starts[p] + k - 1]
            for i in range(rank):
                lines[k, i] = differences[starts[p] + k - 1, i]
            for j in range(rank):
                total = 0.0
                for i in range(rank):
                    total += lines[k, i] * matrix[i, j]
                slopes[k, j] = total

        for j in range(rank):
            for k in range(count):
                slope[k], flow[k, j] = slopes[k, j], 0.0
            for side in (1.0, -1.0):
                leader = 0
                while True:
                    k, z = _overtakes(gap, slope, count, leader, side)
                    if k == leader:
                        break
                    tail, density = tail_and_density(max(z, 0.0))
                    flow[leader, j] -= tail
                    flow[k, j] += tail
                    crossings[found, 0], crossings[found, 1], crossings[found, 2] = j, leader, k
                    rates[found] = density * z / (slope[k] - slope[leader])  # ∂tail / ∂slope[k]
                    found, leader = found + 1, k

        for k in range(count):
            total = fourth = 0.0
            for j in range(rank):
                total += flow[k, j] ** 2
                fourth += flow[k, j] ** 4
                columns[j] += weights[p] * flow[k, j] ** 2
            squares[k] = (1 - kappa) * total
            rows += weights[p] * (squares[k] * total - fourth)

        for c in range(found):
            j, loser, k = crossings[c, 0], crossings[c, 1], crossings[c, 2]
            gain, loss, rate = flow[k, j], flow[loser, j], weights[p] * rates[c]
            pull = 4 * rate * (gain * (squares[k] - gain**2) - loss * (squares[loser] - loss**2))
            for i in range(rank):
                rows_gradient[j, i] += pull * (lines[k, i] - lines[loser, i])
            if kappa > 0:
                pull = 2 * rate * (gain - loss)
                for i in range(rank):
                    columns_gradient[j, i] += pull * (lines[k, i] - lines[loser, i])
    return rows, columns, rows_gradient, columns_gradient
