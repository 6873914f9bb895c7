"""Factors for a network that has none, from a Gaussian on the weights of its last layer.

Each factor is a change of those weights: another classifier, which the training images can hardly
tell from the real one. `laplace.py` has the maths, and `tail.py` takes the network apart.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn

from .._checks import Array, Seed, check_count, choose
from .._progress import shown
from ..factors import FactorModel
from . import laplace
from .laplace import PIXELS_PER_IMAGE, Pixels, WeightGaussian
from .layers import batches, name_of, run, unwrapped
from .outputs import with_class_0
from .ssn import FactorPredictor, LowRankLogits
from .tail import Pass, find_last_layer, logits_of, split_at

_PIXELS_TO_FIT = 2**15
_IMAGES_FOR_SCALE = 32
_USUAL_SPREAD = 1.5  # what labels give for the Landsat U-Net on its training area


def _numpy(logits: Tensor) -> Array:
    """Logits or loadings (P, C, ...), with both classes of a binary network."""
    return with_class_0(logits).cpu().double().numpy()


def _pixels(seen: Pass, count: int) -> Pixels:
    p = special.softmax(_numpy(seen.scores), axis=1)
    chosen, weights = laplace.thinned(laplace.doubt(p), count)
    features = seen.features[chosen].cpu().double().numpy()
    return Pixels(np.c_[features, np.ones(len(chosen))], p[chosen], weights)


class FactorNetwork(FactorPredictor):
    """The result of `add_factors`. Like an `SSN`, it returns `LowRankLogits` and has `predict`.

    `plain` is the network itself, and `layer` the name of its last layer. `spread`, which you may
    set, is the usual standard deviation of the gap between two rival logits.
    """

    def __init__(
        self, plain: nn.Module, layer: str, output: str, pixels: Pixels, rank: int, ndim: int
    ) -> None:
        super().__init__()
        self.plain, self.layer, self.output, self.ndim = plain, layer, output, ndim
        self.gaussian, self.training = WeightGaussian(pixels), plain.training
        features, classes = self.gaussian.sd.shape
        self.rank = min(rank, features * (classes - 1))
        self.spread = self.raw_spread = _USUAL_SPREAD

    def _one(self, image: Tensor) -> LowRankLogits:
        seen = split_at(self.plain, self.layer, image, self.output)
        changes = self.gaussian.leading(_pixels(seen, PIXELS_PER_IMAGE), self.rank)
        changes = np.diff(changes) if seen.scores.shape[1] == 1 else changes
        scaled = torch.from_numpy(changes * self.spread / self.raw_spread).to(seen.scores.dtype)
        loadings = seen.logits.new_empty(1, self.rank, *seen.logits.shape[1:])
        with torch.autocast(image.device.type, enabled=False):
            for factor, change in enumerate(scaled.to(seen.scores.device)):
                loadings[:, factor] = seen.carry(seen.features @ change[:-1] + change[-1])
        return LowRankLogits(seen.logits, loadings, torch.zeros_like(seen.logits))

    def forward(self, images: Tensor) -> LowRankLogits:
        return LowRankLogits(*map(torch.cat, zip(*map(self._one, images), strict=True)))


def _evidence(model: FactorModel, ignore_index: int) -> list[Callable[[float], float]]:
    """For each rater who labelled some of the image."""
    raters = np.reshape(np.asarray(model.labels), (-1, *model.shape))
    if not np.isin(raters, [*range(model.n_classes), ignore_index]).all():
        raise ValueError(f"labels must be 0 to {model.n_classes - 1}, or ignore_index")
    pairs = zip(raters, raters != ignore_index, strict=True)
    return [laplace.label_evidence(model, rater, known) for rater, known in pairs if known.any()]


def add_factors(
    network: nn.Module,
    inputs: Any,
    *,
    labels: Any = None,
    layer: str | nn.Module | None = None,
    rank: int = 10,
    output: str | None = None,
    ignore_index: int = -100,
    progress: bool = True,
    rng: Seed = 0,
) -> FactorNetwork:
    """Give a trained segmentation network factors, without labels and without training.

    The last layer's weights get a Gaussian with the precision mean[(diag p − ppᵀ) ⊗ φφᵀ] + λI over
    the pixels of `inputs`, (N, channels, *S) or a list of images like those it was trained on.
    For each new image, `predict` keeps the `rank` directions that move its probabilities most.
    Their mean is the network's own logits, enlarged linearly if they are coarser than the image.

    The last layer is a convolution or a linear layer with one output for each class; `layer`
    names it if it is not found. What follows it may reshape, crop, enlarge and refine, and counts
    to first order. The network returns logits, bare or in a dict under "out" or "logits". If they
    all lie from 0 to 1, `output` must say whether they are "logits" or "probabilities".

    The Gaussian's own scale means nothing, so the result's `spread` is set to 1.5 logits. With
    `labels`, (N, *S) or (N, raters, *S), it is the spread under which whole label maps are most
    likely, on up to 32 of the images. The factors are still no promise: see `uq.calibrate`.

    >>> tiles = uq.datasets.landsat(tile=32).inputs
    >>> network = uq.nets.add_factors(uq.nets.pretrained("landsat_unet"), tiles[:4], rank=5)
    >>> model = network.predict(tiles[4])
    >>> model.shape, model.n_classes, model.rank
    ((32, 32), 7, 5)
    """
    said = None if output is None else choose(output, ("logits", "probabilities"), "output")
    output, rank = said or "logits", check_count(rank, "rank")
    if labels is not None and len(labels) != len(inputs):
        raise ValueError(f"got {len(inputs)} inputs but {len(labels)} labels")
    name = None if layer is None else name_of(network, layer)
    network, samples = unwrapped(network), list[Pixels]()
    for batch in batches(network, inputs, "curvature", progress):
        if not samples:
            classes = logits_of(network, run(network, batch, {}), batch, said).shape[1]
            name = find_last_layer(network, batch[0], output, classes) if name is None else name
        count = math.ceil(_PIXELS_TO_FIT / len(inputs))
        samples += [_pixels(split_at(network, str(name), image, output), count) for image in batch]
    pixels = Pixels(*map(np.concatenate, zip(*samples, strict=True)))
    result = FactorNetwork(network, str(name), output, pixels, rank, batch.ndim - 2)

    chosen = np.random.default_rng(rng).permutation(len(inputs))[:_IMAGES_FOR_SCALE]
    models = (result.predict(inputs[index]) for index in shown(chosen, "scale", progress))
    moved, doubt = np.sum([laplace.moved_and_doubt(model) for model in models], axis=0)
    if not moved > 0:
        raise ValueError("network is certain of every pixel of inputs, so nothing can vary")
    result.raw_spread = math.sqrt(moved / doubt)
    if labels is not None:
        evidence = []
        for index in shown(chosen, "labels", progress):
            evidence += _evidence(result.predict(inputs[index], labels=labels[index]), ignore_index)
        if not evidence:
            raise ValueError("labels hold nothing but ignore_index")
        result.spread *= laplace.likeliest_scale(evidence)
    return result
