"""Monte Carlo dropout, for networks that were trained with or without it."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.ELU, nn.Tanh)
_WITH_DROPOUT = (
    *(getattr(nn, name) for name in nn.modules.dropout.__all__),
    nn.modules.dropout._DropoutNd,
    *(nn.MultiheadAttention, nn.RNNBase, nn.RNN, nn.LSTM, nn.GRU),
    nn.TransformerEncoderLayer,  # in evaluation mode it takes a fused path, past its own layers
)
_FUNCTIONS = {getattr(functional, name) for name in dir(functional) if "dropout" in name}


class MCDropout(nn.Module):
    """Dropout of whole channels that stays on in evaluation mode (Gal & Ghahramani 2016)."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise ValueError(f"rate must be at least 0 and below 1, got {rate!r}")
        self.rate = rate
        self.linear_shape = [0]  # of the network's latest linear output, whose channels are last

    def forward(self, x: Tensor) -> Tensor:
        axis = x.ndim - 1 if list(x.shape) == self.linear_shape else 1
        shape = [size if index in (0, axis) else 1 for index, size in enumerate(x.shape)]
        keep = torch.rand(shape, device=x.device) >= self.rate
        return x * (keep.to(x.dtype) / (1 - self.rate))


def add_dropout(
    network: nn.Module, rate: float, *, after: tuple[type[nn.Module], ...] = _ACTIVATIONS
) -> nn.Module:
    """A copy of `network` with `MCDropout` after each layer of a type in `after`.

    Channels are the second axis, or the last where an activation has the shape of the latest linear
    layer's output. The copy is in evaluation mode, so batch normalisation keeps its statistics.
    """
    network = copy.deepcopy(network)
    places = [
        (name, layer)
        for name, layer in network.named_modules(remove_duplicate=False)
        if name and isinstance(layer, after)
    ]
    if not places:
        raise ValueError(
            "network has no activation layer to put dropout after; name the layer types, "
            "as in after=(torch.nn.PReLU,)"
        )
    linear_shape = [0]  # shared by all dropouts, and changed in place
    for name, layer in places:
        dropout = MCDropout(rate)
        dropout.linear_shape = linear_shape
        network.set_submodule(name, nn.Sequential(layer, dropout))
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.register_forward_hook(partial(_note_shape, linear_shape))
    return network.eval()


def _note_shape(shape: list[int], layer: nn.Module, inputs: Any, output: Tensor) -> None:
    shape[:] = output.shape


class FunctionalDropoutOn(TorchFunctionMode):
    """In this block, `functional.dropout(x, p, self.training)` drops in evaluation mode too."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}) | ({"training": True} if func in _FUNCTIONS else {}))


def is_dropout(layer: nn.Module) -> bool:
    """Whether `layer` is one of torch's that drop values in training mode, compiled or not."""
    kinds = {kind.__name__ for kind in _WITH_DROPOUT}
    return isinstance(layer, _WITH_DROPOUT) or getattr(layer, "original_name", "") in kinds
