"""Mean-field variational layers (Blundell et al. 2015)."""

import torch
from torch import Tensor, nn

from .._torch import CONVOLUTIONS


class VariationalConv(nn.Module):
    """A size-preserving convolution with independent Gaussian weights and a N(0, prior²) prior.

    Each call draws one set of weights, in evaluation mode too, and uses it for the whole batch.
    So groups that are compared need the same draws, which `uncertainty_maps` gives by default.
    """

    def __init__(
        self, in_channels: int, out_channels: int, size: int, *, ndim: int = 2, prior: float = 0.5
    ) -> None:
        super().__init__()
        self.prior = prior
        self.mean = CONVOLUTIONS[ndim](in_channels, out_channels, size, padding="same")
        self.log_std = nn.Parameter(torch.full_like(self.mean.weight, -4.0))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.mean.weight + self.log_std.exp() * torch.randn_like(self.log_std)
        return torch.func.functional_call(self.mean, {"weight": weight}, (x,))

    def kl(self) -> Tensor:
        """KL(posterior ‖ prior) = Σ log(prior/σ) + (σ² + m²) / (2·prior²) − ½."""
        ratio = self.log_std.exp() / self.prior
        return ((ratio**2 + (self.mean.weight / self.prior) ** 2 - 1) / 2 - ratio.log()).sum()


def kl_divergence(network: nn.Module) -> Tensor:
    """The sum of `kl` over the network's variational layers: the penalty in the ELBO."""
    layers = [layer for layer in network.modules() if isinstance(layer, VariationalConv)]
    return torch.stack([layer.kl() for layer in layers]).sum()
