"""How good a set of factors is as controls (Nussbaum et al. 2022, section 5.1)."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from .._checks import Array, as_finite
from .flows import full_flow_probabilities, sparse_flows
from .model import FactorModel
from .summaries import FactorSummary, summarise_factors


def hoyer_sparsity(flows: Any) -> float:
    """The Hoyer measure (√R − ‖v‖₁/‖v‖₂) / (√R − 1) of the rows v of flows (..., R), by ‖v‖₁.

    1 means that one factor alone moves each pixel and class, which holds trivially at rank 1
    and without flow; 0 means that all factors move it equally.
    """
    flows = as_finite(flows, "flows").astype(float, copy=False)
    rank = flows.shape[-1]
    l1, l2 = np.abs(flows).sum(axis=-1), np.linalg.norm(flows, axis=-1)
    l1, l2 = l1[l2 > 0], l2[l2 > 0]
    if rank == 1 or not l1.size:
        return 1.0
    return float(np.average((rank**0.5 - l1 / l2) / (rank**0.5 - 1), weights=l1))


@dataclass(frozen=True)
class FactorScores:
    """The outcome of `score_factors`. All norms are entrywise."""

    norms: Array  # ‖F(γⱼ)‖₁, (R,)
    total: float  # ‖F_full‖₁
    sparsity: float  # `hoyer_sparsity`
    cosines: Array = field(repr=False)  # between the factors' flows, (R, R); 0 without flow
    summaries: tuple[FactorSummary, ...] = field(default=(), repr=False)  # one a factor

    @property
    def pieces(self) -> Array:
        """How many connected pieces hold 80% of each factor's flow, (R,)."""
        return np.array([summary.pieces for summary in self.summaries], int)

    def relevant(self, tau: float) -> Array:
        """Indices of the factors that have flow, and at least τ times the full flow."""
        return np.flatnonzero((self.norms >= tau * self.total) & (self.norms > 0))

    def relevance(self, tau: float) -> int:
        """n_τ, the number of relevant factors."""
        return len(self.relevant(tau))

    def separation(self, tau: float, rho: float) -> float:
        """s_τ(ρ): the largest share of the relevant factors with pairwise cosines ≤ ρ."""
        steps = self._steps(tau)
        return float(np.mean(steps <= rho)) if len(steps) else 0.0

    def separation_auc(self, tau: float) -> float:
        """∫₀¹ s_τ(ρ) dρ, exactly."""
        steps = self._steps(tau)
        return float(np.mean(1 - steps)) if len(steps) else 0.0

    def _steps(self, tau: float) -> Array:
        """For k = 1 … n_τ, the smallest ρ at which k relevant factors are pairwise separated.

        Pairs join a graph in order of cosine; each can raise its largest clique by at most one.
        """
        factors = self.relevant(tau).tolist()
        neighbours: dict[int, set[int]] = {j: set() for j in factors}

        def has_clique(candidates: set[int], size: int) -> bool:
            while len(candidates) >= size > 0:
                if has_clique(neighbours[candidates.pop()] & candidates, size - 1):
                    return True
            return size == 0

        steps = [0.0] if factors else []
        for a, b in sorted(combinations(factors, 2), key=lambda pair: self.cosines[pair]):
            neighbours[a].add(b)
            neighbours[b].add(a)
            if has_clique(neighbours[a] & neighbours[b], len(steps) - 1):
                steps.append(self.cosines[a, b])
        return np.array(steps)


def score_factors(model: FactorModel, *, total: float | None = None) -> FactorScores:
    """Relevance, separation and sparsity of the model's factors as they are rotated now.

    `total` is ‖F_full‖₁. No rotation changes it, so pass it on when comparing rotations.
    """
    if total is None:
        total = float(np.abs(full_flow_probabilities(model)).sum())
    sparse = sparse_flows(model, cutoff=1e-17)
    flows = sparse.rows()[1]
    gram = flows.T @ flows
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    cosines = (gram / np.outer(lengths, lengths)).clip(0, 1)
    norms = np.abs(flows).sum(axis=0)
    return FactorScores(norms, total, hoyer_sparsity(flows), cosines, summarise_factors(sparse))
