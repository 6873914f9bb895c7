"""Does a confidence of 80% come true four times in five?"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array, Seed, check_count
from ._inputs import VOID, labelled


@dataclass(frozen=True, eq=False)
class Reliability:
    """For each bin of confidence that holds pixels: their mean confidence, accuracy and share."""

    confidence: Array
    accuracy: Array
    share: Array

    @property
    def ece(self) -> float:
        """The expected calibration error, Σ share · |accuracy − confidence| (Guo et al. 2017)."""
        return float(self.share @ np.abs(self.accuracy - self.confidence))


def reliability(
    models: Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    bins: int = 15,
    ignore_index: int | None = None,
    rng: Seed = 0,
    progress: bool = True,
) -> Reliability:
    """How often each pixel's most probable class is true, in equal bins of that probability.

    `models`, `labels` and `ignore_index` are as for `calibrate`. Every labelled pixel counts
    once, shared among its image's raters.
    """
    inner_edges = np.linspace(0, 1, check_count(bins, "bins") + 1)[1:-1]
    totals = np.zeros((3, bins))
    for (probabilities, _), raters in labelled(models, labels, ignore_index, rng, progress):
        confidence, guess = probabilities.max(axis=-1), probabilities.argmax(axis=-1)
        known, right = (raters != VOID).mean(axis=0), (raters == guess).mean(axis=0)
        index = np.searchsorted(inner_edges, confidence.ravel())
        totals += [np.bincount(index, a.ravel(), bins) for a in (known * confidence, right, known)]
    if not totals.any():
        raise ValueError("there is no labelled pixel to compare with")
    confidence, right, count = totals[:, totals[2] > 0]
    return Reliability(confidence / count, right / count, count / count.sum())
