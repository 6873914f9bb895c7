"""Integrals over each pixel's whole Gaussian: how often each rival wins, and its mean softmax.

Both draw the rivals' leads over the winner as −Δμ + L·points, with L the Cholesky factor of their
covariance. So neither depends on the rotation.
"""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ..._checks import Array, Seed, check_count
from .lanes import LANES, aligned_zeros, as_lanes, larger, where, zeros
from .parallel import helper, kernel
from .pixels import NEGLIGIBLE, softmax_bound, squared_slope

if TYPE_CHECKING:
    from ..rivals import Rivals

HOPELESS = 6.0  # a rival this many standard deviations behind wins less than once in 1e9


def normal_points(dimensions: int, n: int, rng: Seed) -> Array:
    """Sobol points (dimensions, blocks, LANES), with `n` rounded up to a power of two.

    Each dimension visits the mean of each of n equally likely intervals once.
    """
    power = (max(check_count(n, "n"), LANES) - 1).bit_length()
    return _normal_points(dimensions, power, int(np.random.default_rng(rng).integers(2**32)))


@lru_cache(4)
def _normal_points(dimensions: int, power: int, seed: int) -> Array:
    from scipy.stats import qmc  # slow to import

    n, uniform = 2**power, qmc.Sobol(dimensions, rng=seed).random_base2(power).T
    edges = np.exp(-(special.ndtri(np.arange(n + 1) / n) ** 2) / 2) / np.sqrt(2 * np.pi)
    points = aligned_zeros(dimensions, n // LANES)
    points.flat = (-n * np.diff(edges))[(uniform * n).astype(int)]
    return points


@helper
def _variance(rivals: "Rivals", i: int, row: int) -> float:
    return squared_slope(rivals, row) + rivals.variances[row] + rivals.shared[i]


@helper
def _cholesky(rivals: "Rivals", i: int, rows: Array, root: Array) -> None:
    """Fill `root` with L for these `rows` of contested pixel i. The covariance may be singular."""
    for a in range(len(rows)):
        variance = left = _variance(rivals, i, rows[a])
        for b in range(a):
            shared = np.float64(rivals.shared[i])
            for j in range(rivals.slopes.shape[1]):
                shared += np.float64(rivals.slopes[rows[a], j]) * rivals.slopes[rows[b], j]
            for c in range(b):
                shared -= root[a, c] * root[b, c]
            root[a, b] = shared / root[b, b] if root[b, b] > 0 else 0.0
            left -= root[a, b] ** 2
        root[a, a] = math.sqrt(left) if left > 1e-12 * variance else 0.0


@helper
def _draw(lead: Any, gap: float, root: Array, normal: Any, unit: float) -> None:
    """lead = unit · (root · normal − gap), for one row `root` of L."""
    for s in range(len(lead)):
        lead[s] = -unit * gap
    for b in range(len(root)):
        factor = np.float32(unit * root[b])
        for s in range(len(lead)):
            lead[s] = lead[s] + factor * normal[b, s]


@helper
def _total(value: Any, scratch: Array, view: Any) -> float:
    """The sum of the lanes of `value`. `view` is `as_lanes(scratch)`."""
    view[0, 0], total = value, 0.0
    for lane in range(LANES):
        total += scratch[0, 0, lane]
    return total


@kernel
def winning_chances(rivals: "Rivals", points: Array) -> Array:
    """The chance that each rival has the highest logit, (m,)."""
    chances, classes = np.zeros(len(rivals.gaps)), rivals.n_classes
    rows, root = np.empty(classes, np.int64), np.zeros((classes, classes))
    normal, blocks, scratch = as_lanes(points), points.shape[1], aligned_zeros(1, 1)
    lead, best, leader = zeros(1, blocks)[0], zeros(1, blocks)[0], zeros(1, blocks)[0]
    view = as_lanes(scratch)
    for i in range(len(rivals.pixels)):
        count, largest = 0, 0.0
        for row in range(rivals.starts[i], rivals.starts[i + 1]):
            variance = _variance(rivals, i, row)
            near = classes == 2 or np.float64(rivals.gaps[row]) ** 2 < HOPELESS**2 * variance
            if variance > 0 and near:
                rows[count], count, largest = row, count + 1, max(largest, variance)

        if count == 1:
            chances[rows[0]] = math.erfc(rivals.gaps[rows[0]] / math.sqrt(2 * largest)) / 2
        elif count > 1:
            unit = 1 / math.sqrt(largest)  # brings logits of any scale into float32's range
            _cholesky(rivals, i, rows[:count], root)
            for s in range(blocks):
                best[s], leader[s] = 0, -1
            for a in range(count):
                _draw(lead, np.float64(rivals.gaps[rows[a]]), root[a, : a + 1], normal, unit)
                tie = (
                    1e-6 * unit * math.sqrt(_variance(rivals, i, rows[a]))
                )  # the lowest class wins
                for s in range(blocks):
                    ahead = lead[s] > best[s] + tie
                    leader[s] = where(ahead, a, leader[s])
                    best[s] = where(ahead, lead[s], best[s])
            for a in range(count):
                won = 0
                for s in range(blocks):
                    won = won + where(leader[s] == a, 1, 0)
                chances[rows[a]] = _total(won, scratch, view) / (blocks * LANES)
    return chances


@helper
def _exp(x: Any) -> Any:
    """exp(x) for x ≤ 0, to 2e-6, as exp(x/32)³² with a Taylor series."""
    y = larger(x, -32) * (1 / 32)
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))
    for _ in range(5):
        power = power * power
    return power


@kernel
def expected_softmax(rivals: "Rivals", points: Array) -> tuple[Array, Array]:
    """Classes and their expected softmax, (n + m,): each pixel's winner, and then its rivals."""
    size, most = len(rivals.pixels) + len(rivals.gaps), rivals.n_classes
    classes, values = np.empty(size, np.int32), np.empty(size, np.float32)
    rows, bounds, root = np.empty(most, np.int64), np.empty(most), np.zeros((most, most))
    normal, blocks, scratch = as_lanes(points), points.shape[1], aligned_zeros(1, 1)
    odds, top, whole = zeros(most, blocks), zeros(1, blocks)[0], zeros(1, blocks)[0]
    view = as_lanes(scratch)
    for i in range(len(rivals.pixels)):
        first, last, count, still = rivals.starts[i], rivals.starts[i + 1], 0, 1.0
        classes[first + i], values[first + i] = rivals.winners[rivals.pixels[i]], 1
        for row in range(first, last):  # the strongest first, as the first dimensions are the best
            gap, variance = np.float64(rivals.gaps[row]), _variance(rivals, i, row)
            classes[row + i + 1], bound = rivals.classes[row], softmax_bound(gap, variance)
            if variance > 0 and bound > math.log(NEGLIGIBLE):
                place, count = count, count + 1
                while place and bounds[place - 1] < bound:
                    rows[place], bounds[place], place = (
                        rows[place - 1],
                        bounds[place - 1],
                        place - 1,
                    )
                rows[place], bounds[place], values[row + i + 1] = row, bound, 0
            else:
                values[row + i + 1] = math.exp(-gap)
                still += values[row + i + 1]

        share = 1.0  # of the winner and the classes that are held still, which act as one
        if count:
            _cholesky(rivals, i, rows[:count], root)
            for s in range(blocks):
                top[s], odds[count, s] = 0, 0
            pooled = math.log(still)
            for a in range(count):
                _draw(odds[a], rivals.gaps[rows[a]] + pooled, root[a, : a + 1], normal, 1.0)
                for s in range(blocks):
                    top[s] = larger(top[s], odds[a, s])
            for s in range(blocks):
                whole[s] = 0
            for a in range(count + 1):
                for s in range(blocks):
                    odds[a, s] = _exp(odds[a, s] - top[s])
                    whole[s] = whole[s] + odds[a, s]
            for s in range(blocks):
                whole[s] = 1 / whole[s]
            for a in range(count + 1):
                total = 0
                for s in range(blocks):
                    total = total + odds[a, s] * whole[s]
                bounds[a] = _total(total, scratch, view) / (blocks * LANES)
            share = bounds[count]
        for entry in range(first + i, last + i + 1):
            values[entry] *= share / still
        for a in range(count):
            values[rows[a] + i + 1] = bounds[a]
    return classes, values
