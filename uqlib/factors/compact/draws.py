"""Sampled segmentations, drawn only where they can differ from the mean prediction."""

import math
import threading
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._checks import Array, Seed, check_count
from ..._progress import shown
from .._fast.pixels import leaders
from .parameters import Parameters
from .rivals import REACH, Rivals, count_labels

SMALL = 2**20  # up to this many logits each draws its own ε, so that a seed outlasts rounding


class Draws:
    """`n` samples of argmax(μ + temperature · (Γz + √Ψ ε)), to be read once."""

    def __init__(
        self, parameters: Parameters, n: int, diagonal: bool, temperature: float, rng: Seed
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise ValueError(f"temperature must be finite and at least 0, got {temperature!r}")
        self.n, rng, reach = check_count(n, "n", 0), np.random.default_rng(rng), REACH * temperature
        self.rivals = parameters.rivals_within(reach).near(reach, diagonal=diagonal)
        factors = temperature * rng.standard_normal((n, parameters.held.rank))
        if diagonal and (self.rivals.variances.any() or self.rivals.shared.any()):
            noises = _noises(self.rivals, temperature, rng)
            self._contested = (leaders(self.rivals, z, next(noises)) for z in factors)
        else:
            self._contested = (leaders(self.rivals, z, np.empty(0)) for z in factors)

    def labels(self) -> Array:
        """(n, P)"""
        labels = np.tile(self.rivals.winners.astype(np.int64), (self.n, 1))
        for sample, drawn in zip(labels, self._contested, strict=True):
            sample[self.rivals.pixels] = drawn
        return labels

    def areas(self, stop: threading.Event | None) -> Array:
        """(n, C)"""
        winners, count = self.rivals.winners, partial(count_labels, classes=self.rivals.n_classes)
        areas = np.tile(count(winners) - count(winners[self.rivals.pixels]), (self.n, 1))
        for index in shown(range(self.n), "sampling areas", stop is None):
            if stop is not None and stop.is_set():
                raise InterruptedError
            areas[index] += count(next(self._contested))
        return areas


def _noises(rivals: Rivals, temperature: float, rng: np.random.Generator) -> Iterator[Array]:
    """For one sample after another, what ε adds to each rival's lead."""
    # Where in one sample's ε each contested pixel's winner, and each rival, finds its own
    size, contested = len(rivals.winners) * rivals.n_classes, len(rivals.pixels)
    if size <= SMALL:
        winners = rivals.pixels * rivals.n_classes + rivals.winners[rivals.pixels]
        others = rivals.owners * rivals.n_classes + rivals.classes
    else:
        size = contested + len(rivals.gaps)
        winners, others = np.arange(contested), np.arange(contested, size)
    winners = rivals.by_row(winners)
    own, shared = np.sqrt(rivals.variances), rivals.by_row(np.sqrt(rivals.shared))
    while True:
        noise = temperature * rng.standard_normal(size)
        yield own * noise[others] - shared * noise[winners]
