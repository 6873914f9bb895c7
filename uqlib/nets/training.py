"""One training loop for every network, and weights on disk."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import Array, Seed, as_array, check_count
from .._progress import progress_bar
from .._torch import AdamW, Device, as_input, in_mode, load_state_arrays, seeded, state_arrays
from ..io import Archive, PathLike, reading
from .ssn import ssn_loss

FORMAT = Archive("weights", 1)
Network = TypeVar("Network", bound=nn.Module)
Batches = Callable[[np.random.Generator], Sequence[Any]]


def train(
    network: nn.Module,
    data: Sequence[Any] | Batches,
    *,
    loss: Callable[[Any, Tensor], Tensor] = ssn_loss,
    steps: int = 1000,
    batch_size: int = 16,
    learning_rate: float = 3e-3,
    weight_decay: float = 1e-2,
    device: Device = "cpu",
    progress: bool = True,
    rng: Seed = None,
) -> Array:
    """Minimise `loss(network(inputs), targets)` with AdamW; return each step's loss, (steps,).

    `data` is a pair (inputs, targets) to draw batches from, or a function from a NumPy
    generator to one batch, which can crop and augment. The rate rises for a twentieth of the
    steps and then falls linearly. The network is trained in place, so an interrupt keeps what
    it has learnt. It ends on `device`, in evaluation mode.

    The default loss is for an `SSN`; a plain classifier needs `loss=torch.nn.CrossEntropyLoss()`.
    A frozen part keeps its batch statistics: one in evaluation mode whose parameters need no
    gradient, or that is in evaluation mode while the whole network is not.

    Without `rng` the seed comes from the weights: one start gives one result, and a second call
    goes on with other batches.
    """
    if rng is None:
        rng = sum(zlib.crc32(array.tobytes()) for array in state_arrays(network).values())
    check_count(steps, "steps")
    draw = data if callable(data) else _random_batches(data, batch_size)
    frozen = _frozen_layers(network)
    network.to(device).eval()
    optimiser = AdamW(network.parameters(), learning_rate, weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(20 * (step + 1) / steps, 1 - step / steps)
    )
    losses = np.empty(steps)
    with (
        seeded(rng, device) as generator,
        in_mode(network, training=True),
        progress_bar(steps, "training", progress) as advance,
    ):
        for layer in frozen:
            layer.training = False
        for step in range(steps):
            inputs, targets = draw(generator)
            outputs = network(as_input(inputs, "inputs", network))
            targets = torch.from_numpy(as_array(targets, "targets").copy())
            targets = targets.float() if targets.is_floating_point() else targets.long()
            value = loss(outputs, targets.to(device))
            losses[step] = value.item()
            if not np.isfinite(losses[step]):
                raise FloatingPointError(
                    f"the loss is {losses[step]} at step {step}; try a lower learning_rate"
                )
            optimiser.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            advance(loss=losses[step])
    return losses


def _frozen_layers(network: nn.Module) -> list[nn.Module]:
    def is_frozen(part: nn.Module) -> bool:
        return {parameter.requires_grad for parameter in part.parameters()} == {False}

    parts = [network] if network.training else filter(is_frozen, network.modules())
    return [layer for part in parts for layer in part.modules() if not layer.training]


def _random_batches(data: Sequence[Any], batch_size: int) -> Batches:
    inputs, targets = as_array(data[0], "inputs"), as_array(data[1], "targets")
    if len(inputs) != len(targets):
        raise ValueError(f"data holds {len(inputs)} inputs but {len(targets)} targets")

    def draw(rng: np.random.Generator) -> tuple[Array, Array]:
        chosen = rng.choice(len(inputs), min(batch_size, len(inputs)), replace=False)
        return inputs[chosen], targets[chosen]

    return draw


def save_weights(network: nn.Module, path: PathLike) -> None:
    """Write the network's state as a versioned .npz file, without pickle."""
    FORMAT.save(path, state_arrays(network))


def load_weights(network: Network, path: PathLike) -> Network:
    """Fill `network` from a file of `save_weights`, and return it in evaluation mode."""
    with reading(path) as file:
        load_state_arrays(network, FORMAT.read(file)[1])
    return network.eval()
