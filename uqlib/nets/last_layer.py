"""Factors for a network that has none, from a Gaussian on the weights of its last layer.

That layer turns a pixel's features φ into logits Wφ, so a change ΔW moves them by ΔW φ. Each
factor is one such ΔW: a classifier that the training images can hardly tell from the real one.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor, nn

from .._checks import Array, Seed, as_finite, check_count, choose
from .._torch import as_input
from ..factors import FactorModel
from .layers import batches, name_of
from .ssn import LowRankLogits
from .tail import Pass, find_last_layer, split_at

_PIXELS_TO_FIT, _PIXELS_PER_IMAGE = 2**15, 2**12
_PRIOR = 0.1  # λ, as a share of the mean curvature
_DEFAULT_SPREAD = 1.0
_SWEEPS, _SPARE_DIRECTIONS = 6, 10  # of the subspace iteration
_IMAGES_FOR_SCALE = 32


class Pixels(NamedTuple):
    """A weighted sample of pixels, drawn by their doubt: sure pixels bend the loss very little."""

    features: Array  # φ with a 1 for the bias, (P, F + 1)
    p: Array  # (P, C)
    weights: Array  # how many pixels each stands for, (P,)

    @property
    def doubt(self) -> Array:
        """Half the trace of diag p − ppᵀ, times the weight; p(1 − p) for two classes."""
        return self.weights * _doubt(self.p)


def _doubt(p: Array) -> Array:
    return (p * (1 - p)).sum(axis=1) / 2 + np.finfo(float).eps


def _numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()


def _two_or_more(array: Array) -> Array:
    """A single logit, on axis 1, is that of class 1."""
    return np.concatenate([0 * array, array], axis=1) if array.shape[1] == 1 else array


def _thinned(sizes: Array, count: int) -> tuple[Array, Array]:
    """At most `count` indices, evenly spaced along the running sum of `sizes`, and weights."""
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    step = sizes.sum() / count
    drawn = np.searchsorted(sizes.cumsum(), step * (np.arange(count) + 0.5))
    chosen, times = np.unique(drawn, return_counts=True)
    return chosen, times * step / sizes[chosen]


def _pixels(seen: Pass, count: int) -> Pixels:
    p = special.softmax(_two_or_more(_numpy(seen.scores)), axis=1)
    chosen, weights = _thinned(_doubt(p), count)
    features = np.c_[_numpy(seen.features[chosen]), np.ones(len(chosen))]
    return Pixels(features, p[chosen], weights)


class WeightGaussian:
    """The Laplace approximation for W, with the precision mean[(diag p − ppᵀ) ⊗ φφᵀ] + λI.

    That matrix has (CF)² entries. We keep its diagonal on the eigenvectors of the two means,
    taken separately (George et al. 2018), which needs C² + F² + CF.
    """

    def __init__(self, pixels: Pixels) -> None:
        features, p, weights = pixels
        # Centred and scaled together, so that λ means the same for every network.
        centre = np.average(features[:, :-1], axis=0, weights=pixels.doubt)
        size = np.average((features[:, :-1] - centre) ** 2, axis=0, weights=pixels.doubt).mean()
        standardise = np.eye(features.shape[1])
        standardise[-1, :-1] = -centre
        standardise[:, :-1] /= math.sqrt(size) or 1
        features = features @ standardise
        axes = np.linalg.eigh(features.T * pixels.doubt @ features)[1]
        self.feature_axes = standardise @ axes  # (F + 1, F + 1)
        self.class_axes = np.linalg.eigh(np.diag(weights @ p) - p.T * weights @ p)[1]  # (C, C)
        by_class = p @ self.class_axes**2 - (p @ self.class_axes) ** 2
        curvature = ((features @ axes) ** 2).T * weights @ by_class
        self.sd = 1 / np.sqrt(curvature / (curvature.mean() or 1) + _PRIOR)  # (F + 1, C)

    def leading(self, pixels: Pixels, rank: int) -> tuple[Array, float]:
        """The changes ΔW, (R, F + 1, C), that move these pixels' probabilities most.

        They are the leading eigenvectors of Σ Γᵀ(diag p − ppᵀ)Γ over the pixels, where Γ holds
        the loadings of all the Gaussian's directions. Also returns the sum of their eigenvalues.
        """
        features, p = pixels.features @ self.feature_axes, pixels.p
        weighted = features.T * pixels.weights

        def changes(basis: Array) -> Array:
            return basis.T.reshape(-1, *self.sd.shape) * self.sd @ self.class_axes.T

        def curved(basis: Array) -> Array:
            moves = features @ changes(basis) * p
            moves -= p * moves.sum(axis=2, keepdims=True)
            return (weighted @ moves @ self.class_axes * self.sd).reshape(len(moves), -1).T

        start = np.random.default_rng(0).normal(size=(self.sd.size, rank + _SPARE_DIRECTIONS))
        # Eigenvectors come with either sign; start from a place that does not depend on those.
        image = self.feature_axes.T @ start.T.reshape(-1, *self.sd.shape) @ self.class_axes
        image = image.reshape(len(image), -1).T
        for _ in range(_SWEEPS):
            basis = np.linalg.qr(image)[0]
            image = curved(basis)
        values, turn = np.linalg.eigh(basis.T @ image)
        found = self.feature_axes @ changes(basis @ turn[:, ::-1][:, :rank])
        first = found[..., 0]  # fix each sign by the largest change for class 0
        signs = np.where(first.max(axis=1) >= -first.min(axis=1), 1, -1)
        return found * signs[:, None, None], values[-rank:].sum()


class FactorNetwork(nn.Module):
    """The result of `add_factors`: like an `SSN`, it returns `LowRankLogits` and has `predict`.

    `plain` is the network itself, `layer` the name of its last layer, and `spread` the usual
    standard deviation of the gap between two rival logits. You may set `spread`.
    """

    def __init__(
        self, plain: nn.Module, layer: str, output: str, gaussian: WeightGaussian, rank: int
    ) -> None:
        super().__init__()
        self.plain, self.layer, self.output, self.gaussian = plain, layer, output, gaussian
        features, classes = gaussian.sd.shape
        self.rank, self.spread, self._unit = min(rank, features * (classes - 1)), 1.0, 1.0
        self.training = plain.training

    def _one(self, image: Tensor) -> LowRankLogits:
        seen = split_at(self.plain, self.layer, image, self.output)
        changes = self.gaussian.leading(_pixels(seen, _PIXELS_PER_IMAGE), self.rank)[0]
        if seen.scores.shape[1] == 1:
            changes = np.diff(changes)
        changes = torch.from_numpy(changes * self.spread / self._unit).to(seen.features.dtype)
        changes = changes.to(seen.features.device)
        loadings = seen.logits.new_empty(1, self.rank, *seen.logits.shape[1:])
        for factor, change in enumerate(changes):
            loadings[:, factor] = seen.carry(seen.features @ change[:-1] + change[-1])
        return LowRankLogits(seen.logits, loadings, torch.zeros_like(seen.logits))

    def forward(self, images: Tensor) -> LowRankLogits:
        return LowRankLogits(*map(torch.cat, zip(*map(self._one, images), strict=True)))

    def predict(self, image: Any, /, **details: Any) -> FactorModel:
        """The factor model of one image (channels, *S). `details` go to `FactorModel`."""
        pixels = as_input(image, "image", self)
        if pixels.ndim != self._ndim:
            raise ValueError(
                f"image must be one image of shape (channels, *S), got {tuple(pixels.shape)}"
            )
        mean, loadings, _ = self._one(pixels)
        return FactorModel(mean[0], loadings[0].movedim(0, -1), class_axis=0, **details)


def _label_evidence(model: FactorModel, labels: Array, ignore_index: int) -> Callable:
    """log P(labels | the loadings times s), up to a constant, as a function of s.

    Near the z that fits the labels best, their likelihood is a Gaussian in z, which the prior
    N(0, s²I) integrates in closed form.
    """
    if labels.shape != model.shape:
        raise ValueError(f"labels must have shape {model.shape} for each input, got {labels.shape}")
    known = np.flatnonzero(labels != ignore_index)
    truth = labels.ravel()[known]
    if not np.isin(truth, range(model.n_classes)).all():
        raise ValueError(f"labels must be 0 to {model.n_classes - 1}, or ignore_index")
    mean, loadings = model.flat()
    wrong = (
        1 - special.softmax(mean[known].astype(float), axis=1)[range(len(known)), truth.astype(int)]
    )
    chosen, weights = _thinned(wrong + np.finfo(float).eps, _PIXELS_PER_IMAGE)
    mean, loadings = mean[known[chosen]].astype(float), loadings[known[chosen]].astype(float)
    one_hot = np.eye(model.n_classes)[truth[chosen].astype(int)]

    def loss(z: Array) -> tuple[float, Array]:
        log_p = special.log_softmax(mean + loadings @ z, axis=1)
        slope = np.tensordot(weights[:, None] * (np.exp(log_p) - one_hot), loadings)
        return -weights @ (one_hot * log_p).sum(axis=1) + _WEAK * z @ z / 2, slope + _WEAK * z

    best = optimize.minimize(loss, np.zeros(model.rank), jac=True, method="L-BFGS-B").x
    p = special.softmax(mean + loadings @ best, axis=1)[..., None]
    rows = np.sqrt(weights[:, None, None] * p) * (loadings - (p * loadings).sum(1, keepdims=True))
    curvatures, axes = np.linalg.eigh(np.tensordot(rows, rows, ((0, 1), (0, 1))))
    noise, along = 1 / (curvatures + _WEAK), best @ axes
    return lambda s: -(along**2 / (s**2 + noise) + np.log(s**2 + noise)).sum() / 2


_WEAK = 0.01


def add_factors(
    network: nn.Module,
    inputs: Any,
    *,
    labels: Any = None,
    layer: str | nn.Module | None = None,
    rank: int = 10,
    output: str = "logits",
    ignore_index: int = -100,
    progress: bool = True,
    rng: Seed = None,
) -> FactorNetwork:
    """Give a trained segmentation network `rank` factors, without labels and without training."""
    output, rank = choose(output, ("logits", "probabilities"), "output"), check_count(rank, "rank")
    name, samples = None if layer is None else name_of(network, layer), []
    for batch in batches(network, inputs, "curvature", progress):
        name = find_last_layer(network, batch[0], output) if name is None else name
        count = math.ceil(_PIXELS_TO_FIT / len(inputs))
        samples += [_pixels(split_at(network, name, image, output), count) for image in batch]
    gaussian = WeightGaussian(Pixels(*map(np.concatenate, zip(*samples, strict=True))))
    result = FactorNetwork(network, name, output, gaussian, rank)
    result._ndim = batch.ndim - 1

    chosen = np.random.default_rng(rng).permutation(len(inputs))[:_IMAGES_FOR_SCALE]
    moved = doubt = 0.0
    for batch in batches(network, [inputs[i] for i in chosen], "scale", progress):
        for image in batch:
            pixels = _pixels(split_at(network, name, image, output), _PIXELS_PER_IMAGE)
            moved += gaussian.leading(pixels, result.rank)[1]
            doubt += pixels.doubt.sum()
    result._unit = math.sqrt(moved / doubt) or 1
    if labels is not None:
        if len(labels) != len(inputs):
            raise ValueError(f"got {len(inputs)} inputs but {len(labels)} labels")
        evidence = [
            _label_evidence(result.predict(inputs[i]), as_finite(labels[i], "labels"), ignore_index)
            for i in chosen
        ]
        result.spread = max(np.geomspace(0.01, 100, 401), key=lambda s: sum(e(s) for e in evidence))
    return result
