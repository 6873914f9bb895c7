"""What the uncertainty is made of: the factor model, its flows, rotations and scores."""

from .agreement import generalized_energy_distance, hungarian_iou, pairwise_iou, sample_diversity
from .clicks import ClickConflict
from .criteria import crawford_ferguson
from .edits import Edit
from .flows import entropy, flow_probabilities, full_flow_probabilities
from .model import FactorModel
from .rotation import ROTATIONS, Rotation, rotate
from .scores import FactorScores, hoyer_sparsity, score_factors

__all__ = [
    "ROTATIONS",
    "ClickConflict",
    "Edit",
    "FactorModel",
    "FactorScores",
    "Rotation",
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
]
