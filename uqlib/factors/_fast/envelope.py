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
def rival_flows(
    mean: Array, loadings: Array, pixels: Array, matrix: Array, reach: float
) -> tuple[Array, Array, Array, Array]:
    """The fields of `SparseFlows` for the given `pixels`, ignoring all beyond |z| = `reach`.

    The loadings are first turned by `matrix`, unless that is empty.
    """
    classes, rank = loadings.shape[1:]
    room = len(pixels) * (classes - 1)
    where, values, rows = np.empty((3, room), np.int64), np.empty((room, rank)), 0
    rivals, gaps, slopes = np.empty(classes, np.int64), np.empty(classes), np.empty((classes, rank))
    line, gap, slope = np.empty(classes, np.int64), np.zeros(classes), np.zeros(classes)
    flows, difference = np.empty((classes, rank)), np.empty(rank)
    for p in pixels:
        winner, count = 0, 0
        for k in range(classes):
            winner = k if mean[p, k] > mean[p, winner] else winner
        for k in range(classes):  # no factor is steeper than ‖ΔΓ‖, which rules most classes out
            gaps[count], square = np.float64(mean[p, winner]) - mean[p, k], 0.0
            for i in range(rank):
                square += (np.float64(loadings[p, k, i]) - loadings[p, winner, i]) ** 2
            rivals[count] = k
            count += gaps[count] ** 2 < reach**2 * square
        if count == 0:
            continue

        for a in range(count):
            for i in range(rank):
                difference[i] = np.float64(loadings[p, rivals[a], i]) - loadings[p, winner, i]
                slopes[a, i], flows[a, i] = 0.0 if len(matrix) else difference[i], 0.0
            for i in range(len(matrix)):
                for j in range(rank):
                    slopes[a, j] += difference[i] * matrix[i, j]

        for j in range(rank):
            lines = 1  # line 0 is the winner's
            for a in range(count):
                line[lines], gap[lines], slope[lines] = a, gaps[a], slopes[a, j]
                lines += gaps[a] < reach * abs(slopes[a, j])
            for side in (1.0, -1.0):
                leader, reached = 0, 0.0
                while lines > 1:
                    k, z = _overtakes(gap, slope, lines, leader, side)
                    if z >= reach:
                        break
                    reached = max(reached, z)  # rounding must not walk backwards
                    tail = side * tail_and_density(reached)[0]
                    if leader:
                        flows[line[leader], j] -= tail
                    flows[line[k], j], leader = tail, k

        for a in range(count):
            where[0, rows], where[1, rows], where[2, rows], moves = p, winner, rivals[a], False
            for j in range(rank):
                values[rows, j] = flows[a, j]
                moves |= flows[a, j] != 0
            rows += moves
    return where[0, :rows], where[1, :rows], where[2, :rows], values[:rows]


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
