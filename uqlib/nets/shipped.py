"""The architectures of the weights in `data/`."""

from collections.abc import Callable
from typing import Any

from torch import nn

from .._checks import Seed, choose
from .._torch import seeded
from ..datasets import path
from .bayesian import VariationalConv
from .dropout import add_dropout
from .ssn import SSN, SSNHead
from .training import load_weights
from .unet import UNet
from .vae import VAE

_FACE = (1, 37, 30)
ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "landsat_ssn": lambda: SSN(UNet(5, width=24), SSNHead(24, 7)),
    "nodule_ssn": lambda: SSN(UNet(1), SSNHead(16, 1)),
    "landsat_unet": lambda: UNet(5, 7, width=12),
    "depth_unet": lambda: add_dropout(UNet(4, 2, width=8, levels=4), 0.05),
    "vae_small": lambda: VAE(_FACE, hidden=16, latent=4),
    "vae_medium": lambda: VAE(_FACE, hidden=48, latent=12),
    "vae_large": lambda: VAE(_FACE, hidden=128, latent=32),
    "brain_bnn": lambda: nn.Sequential(
        VariationalConv(2, 8, 3, ndim=3), nn.ReLU(), VariationalConv(8, 1, 1, ndim=3)
    ),
}


def build(name: str, *, rng: Seed = None) -> Any:
    """One of `ARCHITECTURES`, untrained."""
    with seeded(rng):
        return ARCHITECTURES[choose(name, ARCHITECTURES, "name")]()


def pretrained(name: str) -> Any:
    """One of `ARCHITECTURES` with its shipped weights, in evaluation mode."""
    name = choose(name, ARCHITECTURES, "name")
    return load_weights(build(name), path(f"{name}.npz"))
