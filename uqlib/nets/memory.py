"""A memory of feature vectors, and how far new ones lie from it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._chunks import chunks
from .._progress import shown

GROUPS = 5  # a pixel finds one neighbour in each group, far faster than its five nearest
_NARROWEST_DIRECTION = 8  # fewer features keep their length: their direction says too little
_RIDGE = 1e-3  # of the mean variance, so that features that never vary keep a finite weight
_FLOOR = 0.1  # in whitened units: all distances well below this are equally familiar
_LEAST_SPREAD = 1e-3
_HELD_OUT = 0.2
_PIXELS_PER_CHUNK = 512


class Memory:
    """At most `size` whitened rows of a sample (N, F); with `directions`, of length 1 before.

    `owners` (N,) numbers the image that each row comes from.
    """

    @torch.autocast("cpu", enabled=False)
    def __init__(
        self, sample: Tensor, owners: Tensor, size: int, rng: np.random.Generator, directions: bool
    ) -> None:
        if len(sample) < 4 * GROUPS:
            raise ValueError(f"inputs give a layer only {len(sample)} pixels; pass more images")
        self.directions = directions and sample.shape[1] >= _NARROWEST_DIRECTION
        points = functional.normalize(sample) if self.directions else sample
        variances, axes = torch.linalg.eigh(torch.atleast_2d(points.double().T.cov()))
        ridge = _RIDGE * variances.mean() if variances.any() else 1
        self.centre = points.mean(dim=0)
        self.whiten = (axes / (variances + ridge).sqrt()).to(sample.dtype)

        order, cut = rng.permutation(len(sample)), int(_HELD_OUT * len(sample))
        held_out, pool = order[:cut], order[cut:]
        size = min(size, len(sample) // 2) // GROUPS * GROUPS
        # A random memory forgets rare but harmless things, which then raise alarms. So draw it
        # again, each pixel with odds of its squared distance from the first draw.
        whitened = self._whitened(sample)
        self.kept, self.owners = whitened[pool[:size]], owners[pool[:size]]
        waits = rng.exponential(size=len(pool)) / self._distances(sample[pool]).numpy() ** 2
        rows = pool[np.sort(waits.argsort()[:size])]
        self.kept, self.owners = whitened[rows], owners[rows]
        usual = self._distances(sample[held_out]).log()
        self.usual, self.spread = usual.mean().item(), max(usual.std().item(), _LEAST_SPREAD)

    def _whitened(self, features: Tensor) -> Tensor:
        points = features.to(self.whiten.dtype)
        points = functional.normalize(points) if self.directions else points
        return (points - self.centre.to(points)) @ self.whiten.to(points)

    def _distances(self, features: Tensor, owner: int = -1, progress: bool = False) -> Tensor:
        kept = self.kept.to(features.device)
        lengths, distances = kept.square().sum(dim=1), kept.new_empty(len(features))
        lengths[self.owners == owner] = torch.inf
        for part in shown(chunks(len(features), _PIXELS_PER_CHUNK), "pixels", progress):
            points = self._whitened(features[part])
            # ‖x − k‖² = ‖x‖² + ‖k‖² − 2 x·k, whose first term is the same for every k
            rest = torch.addmm(lengths, points, kept.T, alpha=-2).unflatten(1, (GROUPS, -1))
            squares = rest.amin(dim=2) + points.square().sum(dim=1, keepdim=True)
            distances[part] = squares.clamp(min=0).sqrt().mean(dim=1)
        return distances.cpu() + _FLOOR

    def scores(self, features: Tensor, owner: int = -1, progress: bool = False) -> Tensor:
        """The log distance of each pixel (P, F) to its neighbours, as a z-score (P,).

        Rows from the image `owner` are no neighbours.
        """
        with torch.autocast(features.device.type, enabled=False):
            scores = (self._distances(features, owner, progress).log() - self.usual) / self.spread
        if not scores.isfinite().all():
            raise ValueError("the memory holds too little but this image; fit on other images")
        return scores
