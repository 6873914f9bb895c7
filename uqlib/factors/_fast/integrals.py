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
    from ..compact.rivals import Rivals

HOPELESS = 6.0  # a rival this many standard deviations behind wins less than once in 1e9
MILD = 5.0  # a variance of a lead


def normal_points(dimensions: int, n: int, rng: Seed) -> Array:
    """Sobol points (dimensions, blocks, LANES), with `n` rounded up to a power of two.

    Each dimension visits the mean of each of n equally likely intervals once.
    """
    power = (max(check_count(n, "n"), LANES) - 1).bit_length()
    return _normal_points(dimensions, power, int(np.random.default_rng(rng).integers(2**32)))


@lru_cache(4)
def _normal_points(dimensions: int, power: int, seed: int) -> Array:
    from scipy.stats import qmc  # slow to import

    # The scrambling depends on the dimensions, and an idle class should not change the points.
    n, sobol = 2**power, qmc.Sobol(max(dimensions, 64), rng=seed)
    uniform = sobol.random_base2(power).T[:dimensions]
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
def _draw(leads: Any, to: int, gap: float, root: Array, a: int, normal: Any, unit: float) -> None:
    """leads[to] = unit · (root[a] · normal − gap)."""
    for s in range(leads.shape[1]):
        leads[to, s] = -unit * gap
    for b in range(a + 1):
        factor = np.float32(unit * root[a, b])
        for s in range(leads.shape[1]):
            leads[to, s] = leads[to, s] + factor * normal[b, s]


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
    lead, best, leader = zeros(1, blocks), zeros(1, blocks)[0], zeros(1, blocks)[0]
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
                _draw(lead, 0, np.float64(rivals.gaps[rows[a]]), root, a, normal, unit)
                tie = 1e-6 * unit * math.sqrt(_variance(rivals, i, rows[a]))
                for s in range(blocks):
                    ahead = lead[0, s] > best[s] + tie  # of equal logits, the lowest class wins
                    leader[s] = where(ahead, a, leader[s])
                    best[s] = where(ahead, lead[0, s], best[s])
            for a in range(count):
                won = 0
                for s in range(blocks):
                    won = won + where(leader[s] == a, 1, 0)
                chances[rows[a]] = _total(won, scratch, view) / (blocks * LANES)
    return chances


@helper
def _exp(x: Any) -> Any:
    """exp(x) for x ≤ 0, to 5e-6, as exp(x/16)¹⁶ with a Taylor series."""
    y = larger(x, -24) * (1 / 16)
    square = y * y
    power = 1 + y + square * (1 / 2 + y * (1 / 6) + square * (1 / 24))
    for _ in range(4):
        power = power * power
    return power


@helper
def _mean_shares(odds: Any, count: int, scratch: Array, view: Any, shares: Array) -> None:
    """Fill `shares` with the mean softmax of the first `count` rows of logits, in place."""
    blocks = odds.shape[1]
    for s in range(blocks):
        top, whole = odds[0, s], 0
        for a in range(1, count):
            top = larger(top, odds[a, s])
        for a in range(count):
            odds[a, s] = _exp(odds[a, s] - top)
            whole = whole + odds[a, s]
        odds[count, s] = 1 / whole
    for a in range(count):
        total = 0
        for s in range(blocks):
            total = total + odds[a, s] * odds[count, s]
        shares[a] = _total(total, scratch, view) / (blocks * LANES)


@kernel
def expected_softmax(rivals: "Rivals", points: Array) -> tuple[Array, Array]:
    """Classes and their expected softmax, (n + m,): each pixel's winner, and then its rivals.

    A rival of `MILD` variance with less than half a point's worth is not drawn. With x its lead
    and S the sum of all odds, its share E[eˣ / S] is E[eˣ] · E[1 / S] · exp(−cov(x, log S)) to
    first order, and log S moves as the others' leads do, weighted by their shares.
    """
    size = len(rivals.pixels) + len(rivals.gaps)
    most, rank = rivals.n_classes, rivals.slopes.shape[1]
    classes, values = np.empty(size, np.int32), np.empty(size, np.float32)
    rows, root, pull = np.empty(most, np.int64), np.zeros((most, most)), np.empty(rank)
    bounds, variances, shares = np.empty(most), np.empty(most), np.empty(most)
    normal, blocks, scratch = as_lanes(points), points.shape[1], aligned_zeros(1, 1)
    odds, view, own = zeros(most + 1, blocks), as_lanes(scratch), np.empty(most)
    negligible, faint = math.log(NEGLIGIBLE), math.log(0.5 / (blocks * LANES))
    for i in range(len(rivals.pixels)):
        first, n = rivals.starts[i], rivals.starts[i + 1] - rivals.starts[i]
        for k in range(n):
            variances[k] = _variance(rivals, i, first + k)
            bounds[k] = softmax_bound(np.float64(rivals.gaps[first + k]), variances[k])
        count, still = 0, 1.0  # `still` are the odds of the winner and all that are not drawn
        for k in range(n):
            is_mild = variances[k] < MILD
            if variances[k] > 0 and bounds[k] > (faint if is_mild else negligible):
                place, count, own[k] = count, count + 1, 0.0
                while place and bounds[rows[place - 1] - first] < bounds[k]:
                    rows[place], place = rows[place - 1], place - 1
                rows[place] = first + k  # the strongest first, as the first dimensions are the best
            else:
                own[k] = math.exp(bounds[k] if is_mild else -np.float64(rivals.gaps[first + k]))
                still += own[k]

        shares[count] = 1.0
        if count:
            _cholesky(rivals, i, rows[:count], root)
            pooled = math.log(still)
            for a in range(count):
                _draw(odds, a, rivals.gaps[rows[a]] + pooled, root, a, normal, 1.0)
            for s in range(blocks):
                odds[count, s] = 0
            _mean_shares(odds, count + 1, scratch, view, shares)

        total = top = shares[count] / still
        log_top = math.log(top + 1e-30)
        for j in range(rank):
            pull[j] = 0.0
            for a in range(count):
                pull[j] += shares[a] * rivals.slopes[rows[a], j]
        for k in range(n):
            factor = top
            if count and bounds[k] > negligible and own[k]:
                covariance = rivals.shared[i] * (1 - shares[count])
                for j in range(rank):
                    covariance += rivals.slopes[first + k, j] * pull[j]
                factor = math.exp(min(log_top - covariance, 0.0))
            own[k] *= factor
            total += own[k]
        for a in range(count):
            own[rows[a] - first] = shares[a]
            total += shares[a]
        classes[first + i], values[first + i] = rivals.winners[rivals.pixels[i]], top / total
        for k in range(n):
            classes[first + i + 1 + k] = rivals.classes[first + k]
            values[first + i + 1 + k] = own[k] / total
    return classes, values


@kernel
def with_dropped(rivals: "Rivals", points: Array, first: int, mean: Array, out: Array) -> None:
    """Fill `out` (k, C) for the pixels from `first` on; dropped classes stay at their `mean`."""
    classes, values = expected_softmax(rivals, points)
    i = 0
    for p in range(len(out)):
        start = stop = 0
        if i < len(rivals.pixels) and rivals.pixels[i] == first + p:
            start, stop, i = rivals.starts[i] + i, rivals.starts[i + 1] + i + 1, i + 1
        for k in range(rivals.n_classes):
            out[p, k] = -1.0
        for entry in range(start, stop):
            out[p, classes[entry]] = values[entry]
        top, winner = values[start] if stop else 1.0, rivals.winners[first + p]
        total = 0.0
        for k in range(rivals.n_classes):
            if out[p, k] < 0:
                out[p, k] = top * math.exp(np.float64(mean[p, k]) - mean[p, winner])
            total += out[p, k]
        for k in range(rivals.n_classes):
            out[p, k] *= 1 / total
