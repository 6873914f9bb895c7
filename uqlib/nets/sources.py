"""From any stochastic torch model to uncertainty maps."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import Array, Seed, check_count, choose, warn
from .._progress import progress_bar
from .._torch import as_input, float64, in_mode, seeded
from .dropout import (
    is_dropout,
)
from .layers import check_output, result_of
from .ssn import LowRankLogits


class Ensemble(nn.ModuleList):
    """Networks whose outputs count as one draw each (Lakshminarayanan et al. 2017)."""


@dataclass(frozen=True)
class UncertaintyMaps:
    """Summaries of the draws. `mean` is (B, *S, C); every other map is (B, *S)."""

    mean: Array  # of the probabilities, or of the values
    variance: Array  # between draws, summed over channels: the epistemic part
    entropy: Array | None = None  # H(mean probabilities), in nats
    mutual_information: Array | None = None  # entropy − mean H(one draw)
    aleatoric: Array | None = None  # the mean of the variances that the network predicts

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)

    @property
    def predictive(self) -> Array:
        """Epistemic plus aleatoric variance (Kendall & Gal 2017)."""
        return self.variance if self.aleatoric is None else self.variance + self.aleatoric


def _one_draw(network: nn.Module, batch: Tensor) -> Tensor:
    with torch.no_grad():
        output = network(batch.clone())  # it may change its input in place
        if isinstance(output, LowRankLogits):
            return output.sample(1)[:, 0]
    output = result_of(output)
    kernel = next(network.parameters(), batch)  # torch's convolutions accept a lone image
    if kernel.ndim - 1 == batch.ndim == output.ndim > 2 and kernel.shape[1] == len(batch):
        message = f"inputs of shape {tuple(batch.shape)} seem to lack a batch axis; add [None]"
        if len(output) != len(batch):
            raise ValueError(message)
        warn(message)
    return output


def _draws(
    network: nn.Module | Iterable[nn.Module], inputs: Any, n: int | None, progress: bool, rng: Seed
) -> Generator[Tensor, None, None]:
    members: list[Any] = (
        list(network) if isinstance(network, Ensemble | list | tuple) else [network]
    )
    for member in members:
        if not isinstance(member, nn.Module):
            raise ValueError(f"network must be a torch.nn.Module, got {type(member).__name__}")
    n = check_count(n if n is not None else len(members) if len(members) > 1 else 32, "n")
    if n % len(members):
        raise ValueError(f"n must be a multiple of the {len(members)} members, got {n}")
    devices = {parameter.device for member in members for parameter in member.parameters()}
    with seeded(rng, *devices), progress_bar(n, "drawing", progress) as advance:
        for member in members:
            batch = as_input(inputs, "inputs", member)
            with in_mode(member, training=False):
                for layer in member.modules():
                    layer.training = n > 1 and is_dropout(layer)
                for _ in range(n // len(members)):
                    yield _one_draw(member, batch)
                    advance()


def _probabilities(draw: Tensor, output: str) -> Tensor:
    """(B, C, *S) with C ≥ 2; a single channel is that of class 1."""
    check_output(draw, output)
    binary = draw.shape[1] == 1
    if output == "probabilities":
        return torch.cat([1 - draw, draw], dim=1) if binary else draw
    return (torch.cat([torch.zeros_like(draw), draw], dim=1) if binary else draw).softmax(dim=1)


def _channels_last(tensor: Tensor) -> Array:
    return tensor.movedim(1, -1).cpu().numpy()


def sample_outputs(
    network: nn.Module | Iterable[nn.Module],
    inputs: Any,
    *,
    n: int | None = None,
    progress: bool = True,
    rng: Seed = None,
) -> Array:
    """All draws as (B, n, *S, C), so that each image's are ready for `FactorModel.from_samples`.

    The arguments are those of `uncertainty_maps`.
    """
    with closing(_draws(network, inputs, n, progress, rng)) as draws:
        return np.stack([_channels_last(draw.float()) for draw in draws], axis=1)


def uncertainty_maps(
    network: nn.Module | Iterable[nn.Module],
    inputs: Any,
    *,
    output: str = "logits",
    n: int | None = None,
    progress: bool = True,
    rng: Seed = None,
) -> UncertaintyMaps:
    """Run a stochastic network `n` times on `inputs` (B, channels, *S) and summarise the draws.

    Only running sums are kept (Welford 1962), so memory does not grow with `n`. Dropout layers,
    and the dropout inside torch's attention, transformer and recurrent layers, are switched on;
    everything else, batch normalisation included, evaluates. A list or `Ensemble` shares the
    draws equally; `n` defaults to one for each member, or 32. `n=1` leaves torch's dropout off
    and gives a deterministic network's own entropy, with a variance of 0.

    `output` says what the network's (B, C, *S) result is:
    "logits" or "probabilities" (one channel means a binary model), "values" (regression,
    reconstruction), or "gaussian" (C/2 means followed by C/2 log-variances).
    """
    output = choose(output, ("logits", "probabilities", "values", "gaussian"), "output")
    classifies = output in ("logits", "probabilities")
    mean = squares = within = torch.zeros(())
    with closing(_draws(network, inputs, n, progress, rng)) as draws:
        for count, draw in enumerate(draws, start=1):
            draw = float64(draw)
            if classifies:
                draw = _probabilities(draw, output)
                within = within + torch.special.entr(draw).sum(dim=1)
            elif output == "gaussian":
                if draw.shape[1] % 2:
                    raise ValueError(f"output='gaussian' needs even channels, got {draw.shape[1]}")
                draw, log_variance = draw.chunk(2, dim=1)
                within = within + log_variance.exp().sum(dim=1)
            step = draw - mean
            mean = mean + step / count
            squares = squares + step * (draw - mean)

    if count > 1 and not squares.any():
        warn(
            "all draws are equal, so the variance is 0. Only dropout layers are switched on, not "
            "functional.dropout(x, p, self.training); nets.add_dropout adds some"
        )
    basics = _channels_last(mean), (squares.sum(dim=1) / max(count - 1, 1)).cpu().numpy()
    average_within = (within / count).cpu().numpy()
    if classifies:
        entropy = torch.special.entr(mean).sum(dim=1).cpu().numpy()
        return UncertaintyMaps(*basics, entropy, np.maximum(entropy - average_within, 0))
    return UncertaintyMaps(*basics, aleatoric=average_within if output == "gaussian" else None)
