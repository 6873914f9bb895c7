"""Torch plumbing that `nets` and `warp` share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._checks import Array, Seed, as_finite

Device = str | torch.device
CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}


@contextmanager
def seeded(rng: Seed) -> Iterator[np.random.Generator]:
    """Seed torch from `rng` inside the block, and leave the caller's random state as it was."""
    generator = np.random.default_rng(rng)
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(int(generator.integers(2**62)))
        yield generator


@contextmanager
def in_mode(network: nn.Module, *, training: bool) -> Iterator[None]:
    """Set training or evaluation mode inside the block, then restore each layer's own."""
    before = [(layer, layer.training) for layer in network.modules()]
    network.train(training)
    try:
        yield
    finally:
        for layer, was_training in before:
            layer.training = was_training


def as_input(value: Any, name: str, network: nn.Module) -> Tensor:
    """`value` as a tensor with the dtype and device of the network's parameters."""
    like = next(network.parameters(), torch.empty(0))
    return torch.from_numpy(as_finite(value, name).copy()).to(like.device, like.dtype)


def state_arrays(network: nn.Module) -> dict[str, Array]:
    return {
        name: (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy()
        for name, value in network.state_dict().items()
    }


def load_state_arrays(network: nn.Module, arrays: Mapping[str, Array]) -> None:
    try:
        network.load_state_dict({name: torch.from_numpy(value) for name, value in arrays.items()})
    except RuntimeError as error:
        raise ValueError(f"its weights belong to another network: {error}") from error
