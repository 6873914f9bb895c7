"""Does a confidence of 80% come true four times in five?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array, Seed, check_count
from ._inputs import VOID, count_missing, labelled


@dataclass(frozen=True, eq=False)
class Reliability:
    """For each bin of confidence that holds pixels: their mean confidence, accuracy and share."""

    confidence: Array
    accuracy: Array
    share: Array
    n_missing: int = 0  # pixels with no label or no prediction, which are left out

    @property
    def ece(self) -> float:
        """The expected calibration error, Σ share · |accuracy − confidence| (Guo et al. 2017)."""
        return float(self.share @ np.abs(self.accuracy - self.confidence))


def reliability(
    models: Any,
    labels: Any = None,
    *,
    bins: int = 15,
    ignore_index: int | None = None,
    rng: Seed = 0,
    progress: bool = True,
) -> Reliability:
    """How often each pixel's predicted class is true, in equal bins of its probability.

    `models`, `labels` and `ignore_index` are as for `calibrate`. Every labelled pixel counts
    once, shared among its image's raters.

    >>> chances = np.tile([0.9, 0.1], (4, 1))  # 90% sure, and right at three pixels in four
    >>> round(uq.calibration.reliability([chances], [np.array([0, 0, 0, 1])]).ece, 2)
    0.15
    """
    inner_edges = np.linspace(0, 1, check_count(bins, "bins") + 1)[1:-1]
    totals, missing = np.zeros((3, bins)), 0
    for prediction, raters, inside in labelled(models, labels, None, ignore_index, rng, progress):
        confidence = prediction.chance_of(prediction.winners)
        index = np.searchsorted(inner_edges, confidence)
        missing += count_missing(prediction, raters, inside)
        for truth in raters:
            known = truth != VOID
            counted = (known * confidence, truth == prediction.winners, known)
            totals += np.array([np.bincount(index, one, bins) for one in counted]) / len(raters)
    if not totals.any():
        raise ValueError("there is no labelled pixel to compare with")
    confidence, right, count = totals[:, totals[2] > 0]
    return Reliability(confidence / count, right / count, count / count.sum(), missing)
