"""Numba kernels that look at each pixel's Gaussian as a whole."""

import math

import numpy as np

from ..._checks import Array
from .parallel import kernel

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


@kernel
def flip_chances(mean: Array, loadings: Array, reach: float, chances: Array) -> None:
    """Fill `chances` (P, C) with Φ(−Δμ / ‖ΔΓ‖), the most that a class can win on one factor.

    It is 0 for the winner, and for classes that need |z| ≥ `reach` under every rotation.
    """
    for p in range(len(mean)):
        winner = np.argmax(mean[p])
        for k in range(mean.shape[1]):
            gap, variance = np.float64(mean[p, winner]) - mean[p, k], 0.0
            for j in range(loadings.shape[2]):
                variance += (np.float64(loadings[p, k, j]) - loadings[p, winner, j]) ** 2
            near = gap**2 < reach**2 * variance
            chances[p, k] = math.erfc(gap / math.sqrt(2 * variance)) / 2 if near else 0.0


@kernel
def full_flows(mean: Array, loadings: Array, diag: Array, points: Array, flows: Array) -> None:
    """Fill the zeros `flows` (P, C). `points` (C − 1, n) are quasi-random standard normals."""
    classes, rank = loadings.shape[1:]
    n = points.shape[1]
    rivals, gaps = np.empty(classes, np.int64), np.empty(classes)
    lines, root = np.empty((classes, rank)), np.zeros((classes, classes))
    logit, best, leader = np.empty(n), np.empty(n), np.empty(n, np.int64)
    for p in range(len(mean)):
        winner, count = np.argmax(mean[p]), 0
        for k in range(classes):
            gap = np.float64(mean[p, winner]) - mean[p, k]
            variance = np.float64(diag[p, k]) + diag[p, winner]
            for j in range(rank):
                lines[count, j] = np.float64(loadings[p, k, j]) - loadings[p, winner, j]
                variance += lines[count, j] ** 2
            if k != winner and variance > 0 and (classes == 2 or gap**2 < NEGLIGIBLE**2 * variance):
                rivals[count], gaps[count], root[count, count] = k, gap, variance
                count += 1

        if count == 1:
            flows[p, rivals[0]] = math.erfc(gaps[0] / math.sqrt(2 * root[0, 0])) / 2
        elif count > 1:
            for s in range(n):
                best[s], leader[s] = 0.0, winner
            for a in range(count):  # row a of the Cholesky factor of the rivals' covariance
                variance = left = root[a, a]
                for b in range(a):
                    shared = np.float64(diag[p, winner])
                    for j in range(rank):
                        shared += lines[a, j] * lines[b, j]
                    for c in range(b):
                        shared -= root[a, c] * root[b, c]
                    root[a, b] = shared / root[b, b] if root[b, b] > 0 else 0.0
                    left -= root[a, b] ** 2
                root[a, a] = math.sqrt(left) if left > 1e-12 * variance else 0.0
                logit[:] = -gaps[a]
                for b in range(a + 1):
                    factor = root[a, b]
                    for s in range(n):
                        logit[s] += factor * points[b, s]
                rival, tie = rivals[a], 1e-9 * math.sqrt(variance)  # equal logits: lowest class
                for s in range(n):
                    ahead = logit[s] > best[s] + tie
                    leader[s] = rival if ahead else leader[s]
                    best[s] = logit[s] if ahead else best[s]
            for a in range(count):
                wins, rival = 0, rivals[a]
                for s in range(n):
                    wins += leader[s] == rival
                flows[p, rival] = wins / n
        for a in range(count):
            flows[p, winner] -= flows[p, rivals[a]]
