"""How much of a region is real: a bound that holds for all regions at once.

Suppose that, for every k, fewer than k of the null's pixels have p < t_k. Then any region holds at
least max_k (#{its p < t_k} − k + 1) true pixels (Blanchard et al. 2020). The t_k lie on the
steepest line λ(k − δ) that the permutations' sorted p-values stay above (Andreella et al. 2023).
That line says nothing of regions below δ pixels, so a fifth of α goes to t₁, the peak's threshold.
"""

from copy import deepcopy
from functools import cached_property

import numpy as np

from .._checks import Array
from .corrections import top_ranks
from .tfield import ROUNDING, TField

SHIFT = 27  # δ; a few neighbours that are low together then do not flatten the line
RANKS = 200  # values of k, spaced evenly on a log scale


class TrueShares:
    """Made before a test draws, so that it can repeat the same draws when a bound is asked for."""

    def __init__(self, field: TField, alpha: float) -> None:
        self.field, self.alpha, self.rng = field, alpha, deepcopy(field.rng)

    @cached_property
    def thresholds(self) -> tuple[Array, Array]:
        """The ranks k and the p-values t_k."""
        field, size = self.field, self.field.pixels.size
        shift = min(SHIFT, size // 20)
        steps = np.unique(np.geomspace(1, size - shift, RANKS).round().astype(int))
        ranks, limits = np.r_[1, shift + steps], []
        rng = deepcopy(self.rng)
        for move in field.design.moves + ["redraws"] * bool(field.redraws):
            batches = field.null_maps(move, rng)
            r = np.vstack([np.sort(field.search.oriented(maps))[:, -ranks] for maps in batches])
            p = field.pixels.tail(field.to_statistic(r.astype(float) + ROUNDING))
            misses = top_ranks(self.alpha, len(p))
            peak = np.r_[0, np.sort(p[:, 0])][misses // 5]
            slope = np.r_[0, np.sort((p[:, 1:] / steps).min(axis=1))][misses - misses // 5]
            limits.append(np.r_[peak, slope * steps])
        return ranks, np.min(limits, axis=0)

    def at_least(self, evidence: Array) -> int:
        """How many of some pixels are true at least, from their oriented statistics."""
        ranks, limits = self.thresholds
        below = np.sort(self.field.pixels.tail(np.asarray(evidence))).searchsorted(limits)
        return int((below - ranks + 1).max())
