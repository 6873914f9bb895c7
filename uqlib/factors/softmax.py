"""The expected softmax: how likely each class is to be a pixel's true label."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .._checks import Array, Seed, check_count
from .._chunks import chunks
from ._fast.parallel import in_parallel

if TYPE_CHECKING:
    from .model import FactorModel

NEGLIGIBLE = 1e-4  # a class with less probability than this is held at its mean logit
DRAWN_AT_ONCE = 2**18


def probabilities(model: "FactorModel", *, n: int = 256, rng: Seed = 0) -> Array:
    """The expected softmax E[softmax(μ + Γz + √Ψ ε)], (*S, C).

    An SSN draws a label from softmax(η), so this is the chance that it gives each class of
    being true, and the thing to compare with labels. `entropy` and the flows instead count how
    often argmax(η) changes, which says what the sliders can do and understates the doubt.

    Each pixel's own Gaussian is integrated on `n` Sobol points, rounded up to a power of two,
    so the result does not depend on the rotation.
    """
    seed = int(np.random.default_rng(rng).integers(2**32))
    points = _normal_points(model.n_classes - 1, check_count(n, "n"), seed)
    mean, loadings = model.flat()
    diag = (
        np.broadcast_to(0.0, mean.shape) if model.diag is None else model.diag.reshape(mean.shape)
    )
    result = np.empty(mean.shape)

    def fill(part: slice) -> None:
        result[part] = _expected_softmax(mean[part], loadings[part], diag[part], points)

    in_parallel(fill, chunks(len(mean)), "probabilities")
    return result.reshape(model.mean.shape)


@lru_cache(4)
def _normal_points(dimensions: int, n: int, seed: int) -> Array:
    """(dimensions, n). Each row visits the middle of each of n equally likely intervals once."""
    from scipy.stats import qmc  # slow to import

    uniform = qmc.Sobol(dimensions, rng=seed).random_base2((n - 1).bit_length()).T
    n = uniform.shape[1]
    edges = np.exp(-(special.ndtri(np.arange(n + 1) / n) ** 2) / 2) / np.sqrt(2 * np.pi)
    return (-n * np.diff(edges))[(uniform * n).astype(int)].astype(np.float32)


def _expected_softmax(mean: Array, loadings: Array, diag: Array, points: Array) -> Array:
    """(P, C). Logits are taken relative to each pixel's winner, and only real rivals are drawn."""
    pixels, winner = np.arange(len(mean)), mean.argmax(axis=1)
    gaps = mean[pixels, winner, None].astype(float) - mean
    slopes = loadings - loadings[pixels, winner, None].astype(float)
    shared = diag[pixels, winner, None].astype(float)
    variance = np.einsum("pkj,pkj->pk", slopes, slopes) + diag + shared
    variance[pixels, winner] = 0

    # softmax(η)ₖ ≤ exp(t · (ηₖ − η_winner)) for t in [0, 1], whose mean is known; take the best t.
    t = np.divide(gaps, variance, np.ones_like(gaps), where=gaps < variance)
    log_bound = np.where(variance > 0, t * (t * variance / 2 - gaps), -np.inf)
    drawn = log_bound > np.log(NEGLIGIBLE)
    counts, order = drawn.sum(axis=1), np.argsort(-log_bound, axis=1, kind="stable")
    result = special.softmax(np.where(drawn, -np.inf, -gaps), axis=1)  # of the classes held still
    pooled = -np.log(result[pixels, winner])  # the logit of all those together

    for count in np.unique(counts[counts > 0]):
        group = np.flatnonzero(counts == count)
        for part in chunks(len(group), max(DRAWN_AT_ONCE // (count * points.shape[1]), 1)):
            p, k = group[part, None], order[group[part], :count]
            own = diag[p, k] + 1e-10 * variance[p, k] + 1e-100  # so that it is never singular
            covariance = slopes[p, k] @ slopes[p, k].mT + shared[p] + own[..., None] * np.eye(count)
            root = np.linalg.cholesky(covariance).astype(np.float32).reshape(-1, count)
            logits = (root @ points[:count]).reshape(*k.shape, -1)
            logits -= (gaps[p, k] + pooled[p]).astype(np.float32)[..., None]
            top = logits.max(axis=1, keepdims=True, initial=0)
            odds, rest = np.exp(np.subtract(logits, top, logits), logits), np.exp(-top)
            shares = 1 / (points.shape[1] * (rest + odds.sum(axis=1, keepdims=True)))
            result[p[:, 0]] *= (rest * shares).sum(axis=2)
            result[p, k] = (odds @ shares.mT)[..., 0]
    return result / result.sum(axis=1, keepdims=True)
