"""Numba kernels that look at each pixel's Gaussian as a whole."""

import math

import numpy as np

from ..._checks import Array
from .lanes import LANES, aligned_zeros, as_lanes, where, zeros
from .parallel import helper, kernel

NEGLIGIBLE = 6.0  # a rival this many standard deviations behind wins less than once in 1e9


@kernel
def predict_labels(mean: Array, loadings: Array, z: Array, labels: Array) -> None:
    """Fill `labels` (P,) with argmax(μ + Γz); ties go to the lowest class."""
    for p in range(len(mean)):
        best = -np.inf
        for k in range(mean.shape[1]):
            logit = np.float64(mean[p, k])
            for j in range(len(z)):
                logit += loadings[p, k, j] * z[j]
            if logit > best:
                best, labels[p] = logit, k


@helper
def compare_with_winner(mean: Array, loadings: Array, p: int, gaps: Array, squares: Array) -> int:
    """Pixel p's winner. Fills in each class's gap Δμ to it, and ‖ΔΓ‖²."""
    winner = 0
    for k in range(len(gaps)):
        winner = k if mean[p, k] > mean[p, winner] else winner
    for k in range(len(gaps)):
        gaps[k], squares[k] = np.float64(mean[p, winner]) - mean[p, k], 0.0
    for j in range(loadings.shape[2]):  # outermost, so that no sum waits for the one before
        own = np.float64(loadings[p, winner, j])
        for k in range(len(gaps)):
            squares[k] += (loadings[p, k, j] - own) ** 2
    return winner


@kernel
def nearest_rivals(
    mean: Array, loadings: Array, pixels: Array, reach: float, most: int
) -> tuple[Array, Array]:
    """For each of n `pixels` the winner and its `most` nearest rivals, and how far each is.

    A rival's distance Δμ / ‖ΔΓ‖ is the least |z| that it needs under any rotation. Both results
    are (n, 1 + most). Beyond `reach` the places are filled with the winner, at that distance.
    """
    classes = np.empty((len(pixels), 1 + most), np.int64)
    distances = np.empty((len(pixels), 1 + most))
    gaps, squares = np.empty(mean.shape[1]), np.empty(mean.shape[1])
    for n in range(len(pixels)):
        winner = compare_with_winner(mean, loadings, pixels[n], gaps, squares)
        for place in range(1 + most):
            classes[n, place], distances[n, place] = winner, reach if place else 0.0
        for k in range(len(gaps)):
            if gaps[k] ** 2 < distances[n, most] ** 2 * squares[k]:
                distance, place = gaps[k] / math.sqrt(squares[k]), most
                while distances[n, place - 1] > distance:
                    classes[n, place] = classes[n, place - 1]
                    distances[n, place], place = distances[n, place - 1], place - 1
                classes[n, place], distances[n, place] = k, distance
    return classes, distances


@kernel
def full_flows(
    mean: Array, loadings: Array, diag: Array, pixels: Array, points: Array, flows: Array
) -> None:
    """Fill the zeros `flows` (P, C) at `pixels`.

    `points` (C − 1, blocks, LANES) are quasi-random standard normals.
    """
    classes, rank = loadings.shape[1:]
    gaps, variances, rivals = np.empty(classes), np.empty(classes), np.empty(classes, np.int64)
    lines, root = np.empty((classes, rank)), np.zeros((classes, classes))
    normal, blocks = as_lanes(points), points.shape[1]
    logit, best, leader = zeros(1, blocks)[0], zeros(1, blocks)[0], zeros(1, blocks)[0]
    tally = aligned_zeros(1, 1)
    wins = as_lanes(tally)
    for p in pixels:
        winner, count, largest = compare_with_winner(mean, loadings, p, gaps, variances), 0, 0.0
        for k in range(classes):
            variances[k] += np.float64(diag[p, k]) + diag[p, winner]
            near = classes == 2 or gaps[k] ** 2 < NEGLIGIBLE**2 * variances[k]
            if k != winner and variances[k] > 0 and near:
                rivals[count], count, largest = k, count + 1, max(largest, variances[k])

        if count == 1:
            flows[p, rivals[0]] = math.erfc(gaps[rivals[0]] / math.sqrt(2 * largest)) / 2
        elif count > 1:
            unit = 1 / math.sqrt(largest)  # brings logits of any scale into float32's range
            for s in range(blocks):
                best[s], leader[s] = 0, winner
            for a in range(count):  # row a of the Cholesky factor of the rivals' covariance
                rival = rivals[a]
                for j in range(rank):
                    lines[a, j] = np.float64(loadings[p, rival, j]) - loadings[p, winner, j]
                variance = left = variances[rival]
                for b in range(a):
                    shared = np.float64(diag[p, winner])
                    for j in range(rank):
                        shared += lines[a, j] * lines[b, j]
                    for c in range(b):
                        shared -= root[a, c] * root[b, c]
                    root[a, b] = shared / root[b, b] if root[b, b] > 0 else 0.0
                    left -= root[a, b] ** 2
                root[a, a] = math.sqrt(left) if left > 1e-12 * variance else 0.0

                for s in range(blocks):
                    logit[s] = -unit * gaps[rival]
                for b in range(a + 1):
                    factor = unit * root[a, b]
                    for s in range(blocks):
                        logit[s] += factor * normal[b, s]
                tie = 1e-6 * unit * math.sqrt(variance)  # of equal logits, the lowest class wins
                for s in range(blocks):
                    ahead = logit[s] > best[s] + tie
                    leader[s] = where(ahead, rival, leader[s])
                    best[s] = where(ahead, logit[s], best[s])
            for a in range(count):
                rival, won = rivals[a], 0
                for s in range(blocks):
                    won += where(leader[s] == rival, 1, 0)
                wins[0, 0] = won
                for lane in range(LANES):
                    flows[p, rival] += tally[0, 0, lane] / (blocks * LANES)
        for a in range(count):
            flows[p, winner] -= flows[p, rivals[a]]
