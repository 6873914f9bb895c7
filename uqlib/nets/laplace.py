"""A Gaussian on the weights W of a softmax classifier, and its few directions that matter.

The classifier turns a pixel's features φ into logits Wφ, so a change ΔW moves them by ΔW φ. With
probabilities p, the pixel's loss bends along its logits by H = diag p − ppᵀ. All here is NumPy.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .._checks import Array
from ..factors import FactorModel

PIXELS_PER_IMAGE = 2**12
_PRIOR = 0.1  # λ, as a share of the mean curvature
_SWEEPS, _SPARE_DIRECTIONS = 6, 10  # of the subspace iteration
_WEAK_PRIOR = 0.01  # keeps the best z finite where the factors can fit the labels perfectly
_SCALES = np.geomspace(0.01, 100, 401)
_TINY = np.finfo(float).eps


def doubt(p: Array) -> Array:
    """Half the trace of H for each pixel of (P, C); with two classes, p(1 − p)."""
    return (p * (1 - p)).sum(axis=1) / 2 + _TINY


def thinned(sizes: Array, count: int) -> tuple[Array, Array]:
    """At most `count` indices, drawn in proportion to `sizes`, and how many each stands for."""
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    step = sizes.sum() / count
    drawn = np.searchsorted(sizes.cumsum(), step * (np.arange(count) + 0.5))
    chosen, times = np.unique(drawn, return_counts=True)
    return chosen, times * step / sizes[chosen]


class Pixels(NamedTuple):
    """A weighted sample of pixels, drawn by their doubt: sure pixels bend the loss very little."""

    features: Array  # φ, ending in a 1 for the bias, (P, F)
    p: Array  # (P, C)
    weights: Array  # (P,)


class WeightGaussian:
    """The Laplace approximation for W, with the precision mean[H ⊗ φφᵀ] + λI. It needs no labels.

    That matrix has (CF)² entries. We keep only its diagonal, on the eigenvectors of mean[H] and
    of mean[φφᵀ] (George et al. 2018), so that hundreds of features and classes cost little.
    """

    def __init__(self, pixels: Pixels) -> None:
        features, p, weights = pixels
        shares = weights * doubt(p) / (weights @ doubt(p))
        # Centre the features and scale them together, so that λ means the same in every network.
        centre = shares @ features[:, :-1]
        standardise = np.eye(features.shape[1])
        standardise[-1, :-1] = -centre
        standardise[:, :-1] /= math.sqrt(np.mean(shares @ (features[:, :-1] - centre) ** 2)) or 1
        features = features @ standardise
        axes = np.linalg.eigh(features.T * shares @ features)[1]
        self.feature_axes = standardise @ axes  # (F, F)
        self.class_axes = np.linalg.eigh(np.diag(weights @ p) - p.T * weights @ p)[1]  # (C, C)
        bends = np.maximum(p @ self.class_axes**2 - (p @ self.class_axes) ** 2, 0)  # uᵀHu
        curvature = ((features @ axes) ** 2).T * weights @ bends
        self.sd = 1 / np.sqrt(curvature / (curvature.mean() or 1) + _PRIOR)  # (F, C)

    def leading(self, pixels: Pixels, rank: int) -> Array:
        """The changes ΔWᵀ, (R, F, C), that move these pixels' probabilities most.

        Let Γ hold the loadings of all the Gaussian's directions. The changes are the leading
        eigenvectors of Σ ΓᵀHΓ, summed over pixels.
        """
        features, p = pixels.features @ self.feature_axes, pixels.p
        weighted = features.T * pixels.weights

        def changes(basis: Array) -> Array:
            return basis.T.reshape(-1, *self.sd.shape) * self.sd @ self.class_axes.T

        def columns(matrices: Array) -> Array:
            return matrices.reshape(len(matrices), -1).T

        # The start follows the axes' signs, so that the result does not depend on them.
        noise = np.random.default_rng(0).normal(size=(rank + _SPARE_DIRECTIONS, *self.sd.shape))
        product = columns(self.feature_axes.T @ noise @ self.class_axes)
        for _ in range(_SWEEPS):
            basis = np.linalg.qr(product)[0]
            moves = features @ changes(basis) * p
            moves -= p * moves.sum(axis=2, keepdims=True)
            product = columns(weighted @ moves @ self.class_axes * self.sd)
        turn = np.linalg.eigh(basis.T @ product)[1]
        found = self.feature_axes @ changes(basis @ turn[:, ::-1][:, :rank])
        signs = np.where((found * noise[0]).sum(axis=(1, 2)) < 0, -1, 1)
        return found * signs[:, None, None]


def moved_and_doubt(model: FactorModel) -> tuple[float, float]:
    """Σ tr ΓᵀHΓ and Σ tr H/2 over one image's pixels. Their ratio is the squared spread."""
    mean, loadings = model.flat()
    p = special.softmax(mean.astype(float), axis=1)
    chosen, weights = thinned(doubt(p), PIXELS_PER_IMAGE)
    moved = np.square(_moves(p[chosen], loadings[chosen])).sum(axis=(1, 2))
    return float(weights @ moved), float(weights @ doubt(p[chosen]))


def _moves(p: Array, loadings: Array) -> Array:
    """M, (P, C, R), with MᵀM = ΓᵀHΓ at each pixel."""
    return np.sqrt(p[..., None]) * (loadings - p[:, None] @ loadings)


def label_evidence(model: FactorModel, labels: Array, known: Array) -> Callable[[float], float]:
    """log P(the `known` labels) if the loadings were s times as large, up to a constant.

    Near the z that fits the labels best, their likelihood is a Gaussian in z, which the prior
    N(0, s²I) integrates in closed form.
    """
    (mean, loadings), pixels = model.flat(), np.flatnonzero(known)
    truth = labels.ravel()[pixels].astype(int)
    right = special.softmax(mean[pixels].astype(float), axis=1)[np.arange(len(truth)), truth]
    chosen, weights = thinned(1 - right + _TINY, PIXELS_PER_IMAGE)
    mean, loadings = mean[pixels[chosen]].astype(float), loadings[pixels[chosen]].astype(float)
    one_hot = np.eye(model.n_classes)[truth[chosen]]

    def loss(z: Array) -> tuple[float, Array]:
        log_p = special.log_softmax(mean + loadings @ z, axis=1)
        slope = np.tensordot(weights[:, None] * (np.exp(log_p) - one_hot), loadings)
        value = -weights @ (one_hot * log_p).sum(axis=1)
        return value + _WEAK_PRIOR * z @ z / 2, slope + _WEAK_PRIOR * z

    best = optimize.minimize(loss, np.zeros(model.rank), jac=True, method="L-BFGS-B").x
    rows = _moves(special.softmax(mean + loadings @ best, axis=1), loadings)
    rows *= np.sqrt(weights[:, None, None])
    curvatures, axes = np.linalg.eigh(np.tensordot(rows, rows, ((0, 1), (0, 1))))
    noise, along = 1 / (curvatures + _WEAK_PRIOR), best @ axes
    return lambda s: -(along**2 / (s**2 + noise) + np.log(s**2 + noise)).sum() / 2


def likeliest_scale(evidence: Sequence[Callable[[float], float]]) -> float:
    """The s under which all the images' labels together are most likely."""
    return float(max(_SCALES, key=lambda s: sum(one(s) for one in evidence)))
