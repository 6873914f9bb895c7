"""From any stochastic torch model to uncertainty maps."""

from collections.abc import Generator, Iterable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import Array, Seed, check_count, choose
from .._progress import progress_bar
from .._torch import as_input, float64, in_mode, seeded
from .dropout import FunctionalDropoutOn, is_dropout
from .layers import check_batch_axis, unwrapped
from .outputs import as_logits, prediction_of, with_class_0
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


def _one_draw(network: nn.Module, batch: Tensor, dropout: bool) -> Tensor:
    with torch.no_grad(), FunctionalDropoutOn() if dropout else nullcontext():
        returned = network(batch.clone())  # it may change its input in place
        if isinstance(returned, LowRankLogits):
            returned = returned.sample(1)[:, 0]
    draw = prediction_of(returned, batch, network)
    if draw.isnan().any():
        raise ValueError(f"network returned NaN for inputs up to {batch.abs().max():.3g} in size")
    return draw


def _draws(
    network: nn.Module | Iterable[nn.Module], inputs: Any, n: int | None, progress: bool, rng: Seed
) -> Generator[Tensor, None, None]:
    given: Any = network if isinstance(network, Ensemble | list | tuple) else [network]
    members = [unwrapped(member) for member in given]
    n = check_count(n if n is not None else len(members) if len(members) > 1 else 32, "n")
    if n % len(members):
        raise ValueError(f"n must be a multiple of the {len(members)} members, got {n}")
    devices = {parameter.device for member in members for parameter in member.parameters()}
    with seeded(rng, *devices), progress_bar(n, "drawing", progress) as advance:
        for member in members:
            batch = as_input(inputs, "inputs", member)
            check_batch_axis(member, tuple(batch.shape), least=2)
            with in_mode(member, training=False):
                for layer in member.modules():
                    layer.training = n > 1 and is_dropout(layer)
                for _ in range(n // len(members)):
                    yield _one_draw(member, batch, n > 1)
                    advance()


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

    The arguments are those of `uncertainty_maps`, but each call draws anew unless `rng` is given.

    >>> network = uq.nets.add_dropout(uq.nets.UNet(1, 2), 0.2)
    >>> uq.nets.sample_outputs(network, np.ones((1, 1, 16, 16)), n=5).shape
    (1, 5, 16, 16, 2)
    """
    with closing(_draws(network, inputs, n, progress, rng)) as draws:
        return np.stack([_channels_last(draw.float()) for draw in draws], axis=1)


def uncertainty_maps(
    network: nn.Module | Iterable[nn.Module],
    inputs: Any,
    *,
    output: str | None = None,
    n: int | None = None,
    progress: bool = True,
    rng: Seed = 0,
) -> UncertaintyMaps:
    """Run a stochastic network `n` times on `inputs` (B, channels, *S) and summarise the draws.

    Only running sums are kept (Welford 1962), so memory does not grow with `n`. Dropout is switched
    on: layers, `functional.dropout`, and that inside torch's attention, transformer and recurrent
    layers. Everything else, batch normalisation included, evaluates. A list or `Ensemble` shares
    the draws equally; `n` defaults to one for each member, or 32. A deterministic network needs
    `n=1`, which leaves torch's dropout off and gives its own entropy, with a variance of 0.
    Calls with one `rng` share their draws, so that luck makes no difference between two groups.

    `output` says what the network's (B, C, *S) result is: "logits" or "probabilities" (one channel
    means a binary model), "values" (regression, reconstruction), or "gaussian" (C/2 means followed
    by C/2 log-variances). Left out, it means logits, and a result that lies from 0 to 1 is
    refused. A result that is coarser than the inputs is enlarged linearly.

    >>> network = uq.nets.add_dropout(uq.nets.pretrained("landsat_unet"), 0.1)
    >>> uq.uncertainty_maps(network, uq.datasets.landsat(tile=32).inputs[:2], n=4).entropy.shape
    (2, 32, 32)
    """
    if output is not None:
        output = choose(output, ("logits", "probabilities", "values", "gaussian"), "output")
    classifies = output not in ("values", "gaussian")
    mean = squares = within = torch.zeros(())
    with closing(_draws(network, inputs, n, progress, rng)) as draws:
        for count, draw in enumerate(draws, start=1):
            draw = float64(draw)
            if classifies:
                draw = with_class_0(as_logits(draw, output)).softmax(1)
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
        raise ValueError(
            "all draws are equal: the network is deterministic. Pass n=1 for its own entropy, or "
            "give it some dropout with nets.add_dropout"
        )
    basics = _channels_last(mean), (squares.sum(dim=1) / max(count - 1, 1)).cpu().numpy()
    average_within = (within / count).cpu().numpy()
    if classifies:
        entropy = torch.special.entr(mean).sum(dim=1).cpu().numpy()
        return UncertaintyMaps(*basics, entropy, np.maximum(entropy - average_within, 0))
    return UncertaintyMaps(*basics, aleatoric=average_within if output == "gaussian" else None)
