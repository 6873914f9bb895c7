"""What the uncertainty is made of: the factor model, its flows, rotations and scores."""

from .agreement import generalized_energy_distance, hungarian_iou, pairwise_iou, sample_diversity
from .criteria import crawford_ferguson
from .edit.clicks import ClickConflict
from .edit.posterior import Edit
from .flows import SparseFlows, entropy, flow_probabilities, full_flow_probabilities, sparse_flows
from .model import FactorModel
from .rotation import ROTATIONS, Rotation, rotate
from .scores import FactorScores, hoyer_sparsity, score_factors
from .summaries import FactorSummary, summarise_factors

__all__ = [
    "ROTATIONS",
    "ClickConflict",
    "Edit",
    "FactorModel",
    "FactorScores",
    "FactorSummary",
    "Rotation",
    "SparseFlows",
    "crawford_ferguson",
    "entropy",
    "flow_probabilities",
    "full_flow_probabilities",
    "generalized_energy_distance",
    "hoyer_sparsity",
    "hungarian_iou",
    "pairwise_iou",
    "rotate",
    "sample_diversity",
    "score_factors",
    "sparse_flows",
    "summarise_factors",
]
