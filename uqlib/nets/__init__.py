"""Networks that are unsure, and their training. Tensors here are channel-first, as in torch."""

from .bayesian import VariationalConv, kl_divergence
from .dropout import MCDropout, add_dropout
from .last_layer import add_factors
from .novelty import fit_novelty
from .shipped import build, pretrained
from .sources import Ensemble, sample_outputs, uncertainty_maps
from .ssn import SSN, LowRankLogits, SSNHead, ssn_loss
from .training import load_weights, save_weights, train
from .unet import UNet
from .vae import VAE

__all__ = [
    "SSN",
    "VAE",
    "Ensemble",
    "LowRankLogits",
    "MCDropout",
    "SSNHead",
    "UNet",
    "VariationalConv",
    "add_dropout",
    "add_factors",
    "build",
    "fit_novelty",
    "kl_divergence",
    "load_weights",
    "pretrained",
    "sample_outputs",
    "save_weights",
    "ssn_loss",
    "train",
    "uncertainty_maps",
]
