"""Monte Carlo dropout, for networks that were trained with or without it."""

import copy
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
    """Dropout of whole channels that stays on in evaluation mode (Gal & Ghahramani 2016).

    Channels are the second axis, or the last if that is `features` long, as after a linear layer.
    """

    def __init__(self, rate: float, features: int = 0) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise ValueError(f"rate must be at least 0 and below 1, got {rate!r}")
        self.rate, self.features = rate, features

    def forward(self, x: Tensor) -> Tensor:
        axis = x.ndim - 1 if x.shape[-1] == self.features else 1
        shape = [size if index in (0, axis) else 1 for index, size in enumerate(x.shape)]
        keep = torch.rand(shape, device=x.device) >= self.rate
        return x * (keep.to(x.dtype) / (1 - self.rate))


def add_dropout(
    network: nn.Module, rate: float, *, after: tuple[type[nn.Module], ...] = _ACTIVATIONS
) -> nn.Module:
    """A copy of `network` with `MCDropout` after each layer of a type in `after`.

    The copy is in evaluation mode, so batch normalisation keeps its running statistics.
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
    for name, layer in places:
        path, _, child = name.rpartition(".")
        parent = network.get_submodule(path)
        setattr(parent, child, nn.Sequential(layer, MCDropout(rate, _hidden_width(parent))))
    return network.eval()


def _hidden_width(block: nn.Module) -> int:
    """The inner width of a transformer's or ConvNeXt's block, or 0 for any other.

    Its two linear layers widen and narrow again, unlike a classifier's head or a squeeze.
    """
    linear = [layer for layer in block.children() if isinstance(layer, nn.Linear)]
    if len(linear) != 2:
        return 0
    up, down = linear
    is_block = down.out_features == up.in_features < up.out_features == down.in_features
    return up.out_features if is_block else 0


class FunctionalDropoutOn(TorchFunctionMode):
    """In this block, `functional.dropout(x, p, self.training)` drops in evaluation mode too."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}) | ({"training": True} if func in _FUNCTIONS else {}))


def is_dropout(layer: nn.Module) -> bool:
    """Whether `layer` is one of torch's that drop values in training mode, compiled or not."""
    kinds = {kind.__name__ for kind in _WITH_DROPOUT}
    return isinstance(layer, _WITH_DROPOUT) or getattr(layer, "original_name", "") in kinds
