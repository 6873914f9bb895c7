"""What a network returns, read as a prediction or as features."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .grids import is_unpadded, resize

_KEYS = ("out", "logits")  # of torchvision and of transformers
_SUM_SLACK = 0.01  # probabilities in half precision need it


def features_of(returned: Any) -> Tensor | None:
    """The main tensor of a layer or backbone: bare, first of several, or in a dict."""
    if isinstance(returned, Mapping):
        keys = (key for key in (*_KEYS, "last_hidden_state") if key in returned)
        returned = returned.get(next(keys, None))
    elif isinstance(returned, tuple | list):
        returned = returned[0]
    return returned if isinstance(returned, Tensor) else None


def prediction_of(returned: Any, batch: Tensor, network: nn.Module) -> Tensor:
    """A network's result, bare or in a dict. A coarse one is enlarged linearly to the batch."""
    result, got = returned, type(returned).__name__
    if isinstance(returned, Mapping):
        result, got = next((returned[k] for k in _KEYS if k in returned), None), str([*returned])
        if getattr(result, "ndim", 2) not in (2, batch.ndim):  # a row for each query, as in DETR
            result = None
    if not isinstance(result, Tensor):
        raise ValueError(
            f"network must return one tensor (B, C, *S), bare or in a dict under 'out' or "
            f"'logits', but gave {got}. Wrap it in a module that picks the right output, or that "
            "turns its queries' masks into a score for each class and pixel"
        )
    is_channel_last = result.shape[1:-1] == batch.shape[2:] != result.shape[2:]
    if result.ndim not in (2, batch.ndim) or is_channel_last:
        raise ValueError(
            f"network must return (B, C, *S) for inputs of shape {tuple(batch.shape)}, got "
            f"{tuple(result.shape)}. Wrap it in a module that puts the channels second, as "
            f"{'.movedim(-1, 1)' if is_channel_last else '[:, None]'} does"
        )
    axes = [pair for pair in zip(batch.shape[2:], result.shape[2:], strict=False) if pair[1] > 1]
    side, cells = max(axes, key=lambda pair: pair[0] / pair[1], default=(1, 1))
    if cells > (side + 1) / 2 or side == cells:
        return result
    # A result that lacks a border, however wide, was cropped and not shrunk. It stays as it is.
    stride = 2 ** round(math.log2(side / cells))
    is_cropped = is_unpadded(network) and abs(side / stride - cells) >= 1
    return result if is_cropped else resize(result, batch.shape[2:])


def with_class_0(logits: Tensor, axis: int = 1) -> Tensor:
    """A single logit is that of class 1, and class 0 has the logit 0."""
    is_single = logits.shape[axis] == 1
    return torch.cat([torch.zeros_like(logits), logits], axis) if is_single else logits


def as_logits(result: Tensor, output: str | None) -> Tensor:
    """Logits (B, C, *S) or (B, C) from a prediction, which is held to what `output` calls it."""
    binary, bounded = result.shape[1] == 1, 0 <= result.min() <= result.max() <= 1 + _SUM_SLACK
    sums_to_one = bounded and (result.sum(dim=1) - 1).abs().max() < _SUM_SLACK
    if output == "probabilities":
        if not (bounded if binary else sums_to_one):
            raise ValueError("output='probabilities' needs values from 0 to 1 that sum to 1")
        limits = torch.finfo(result.dtype)
        return result.logit(limits.eps) if binary else result.clamp(min=limits.tiny).log()
    if sums_to_one and not binary:
        raise ValueError("the network's outputs are a softmax; pass output='probabilities'")
    if bounded and output is None:
        raise ValueError(
            "the network's outputs all lie from 0 to 1, as after a sigmoid. Say what "
            "they are with output='probabilities', or with output='logits'"
        )
    return result
