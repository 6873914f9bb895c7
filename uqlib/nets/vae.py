"""A small variational autoencoder (Kingma & Welling 2014)."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class VAE(nn.Module):
    """A dense VAE for images (B, *shape) with values in [0, 1].

    Each call draws a fresh latent z ~ q(z | x) and returns its decoding, in evaluation mode
    too: the spread of those decodings is the uncertainty map.
    """

    kl: Tensor  # KL(q ‖ N(0, I)) per image in the latest call, for the training loss

    def __init__(self, shape: tuple[int, ...], *, hidden: int = 128, latent: int = 16) -> None:
        super().__init__()
        pixels = math.prod(shape)
        self.encoder = nn.Sequential(
            nn.Flatten(), nn.Linear(pixels, hidden), nn.SiLU(), nn.Linear(hidden, 2 * latent)
        )
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden),
            nn.SiLU(),
            nn.Linear(hidden, pixels),
            nn.Sigmoid(),
            nn.Unflatten(1, shape),
        )

    def forward(self, images: Tensor) -> Tensor:
        mean, log_variance = self.encoder(images - 0.5).chunk(2, dim=1)
        if self.training:
            self.kl = (mean**2 + log_variance.exp() - 1 - log_variance).sum(dim=1).mean() / 2
        return self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))

    def __getstate__(self) -> dict[str, Any]:
        """For copies and pickles, which cannot take the graph behind `kl` with them."""
        state = super().__getstate__()
        return state | ({"kl": self.kl.detach()} if "kl" in state else {})
