"""A memory of feature vectors, and how far new ones lie from it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._chunks import chunks

GROUPS = 5  # a pixel finds one neighbour in each group, far faster than its five nearest
_NARROWEST_DIRECTION = 8  # fewer features keep their length: their direction says too little
_RIDGE = 1e-3  # of the mean variance, so that features that never vary keep a finite weight
_FLOOR = 0.1  # in whitened units: all distances well below this are equally familiar
_LEAST_SPREAD = 1e-3
_HELD_OUT = 0.2
_PIXELS_PER_CHUNK = 512


class Memory:
    """At most `size` whitened rows of a sample (N, F); with `directions`, of length 1 before.

    `rows` says which of the sample's they are.
    """

    @torch.autocast("cpu", enabled=False)
    def __init__(
        self, sample: Tensor, size: int, rng: np.random.Generator, *, directions: bool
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
        self.rows = pool[:size]
        self.kept = (points[self.rows] - self.centre) @ self.whiten
        waits = rng.exponential(size=len(pool)) / self._distances(sample[pool]).numpy() ** 2
        self.rows = pool[np.sort(waits.argsort()[:size])]
        self.kept = (points[self.rows] - self.centre) @ self.whiten
        usual = self._distances(sample[held_out]).log()
        self.usual, self.spread = usual.mean().item(), max(usual.std().item(), _LEAST_SPREAD)

    def _distances(
        self, features: Tensor, advance: Callable[[int], None] = lambda _: None, skip: Any = ()
    ) -> Tensor:
        centre, whiten, kept = (
            part.to(features.device) for part in (self.centre, self.whiten, self.kept)
        )
        lengths, distances = kept.square().sum(dim=1), kept.new_empty(len(features))
        lengths[torch.from_numpy(np.isin(self.rows, skip))] = torch.inf
        for part in chunks(len(features), _PIXELS_PER_CHUNK):
            points = features[part].to(kept.dtype)
            points = (
                (functional.normalize(points) if self.directions else points) - centre
            ) @ whiten
            # ‖x − k‖² = ‖x‖² + ‖k‖² − 2 x·k, whose first term is the same for every k
            rest = torch.addmm(lengths, points, kept.T, alpha=-2).unflatten(1, (GROUPS, -1))
            squares = rest.amin(dim=2) + points.square().sum(dim=1, keepdim=True)
            distances[part] = squares.clamp(min=0).sqrt().mean(dim=1)
            advance(len(points))
        return distances.cpu() + _FLOOR

    def scores(self, features: Tensor, advance: Callable[[int], None], skip: Any = ()) -> Tensor:
        """The log distance of each pixel (P, F) to its neighbours, as a z-score (P,).

        The sample's rows in `skip` are no neighbours.
        """
        with torch.autocast(features.device.type, enabled=False):
            return (self._distances(features, advance, skip).log() - self.usual) / self.spread
