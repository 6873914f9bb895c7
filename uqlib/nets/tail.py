"""A segmentation network cut at its last layer: the features before it, and the tail after it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .layers import WEIGHTED, as_grid, check_output, resize, result_of, run, weighted_layers
from .ssn import LowRankLogits


class Pass(NamedTuple):
    """One image's way through the last layer, which sees P pixels or tokens."""

    features: Tensor  # its input, (P, F)
    scores: Tensor  # its output, (P, C)
    logits: Tensor  # the network's, (1, C, *S)
    carry: Callable[[Tensor], Tensor]  # from a change of `scores` to the change of `logits`


class NotLastError(ValueError):
    """The layer's output does not become the network's logits."""


def _logits(network: nn.Module, returned: object, batch: Tensor, output: str) -> Tensor:
    if isinstance(returned, LowRankLogits):
        raise ValueError("network is an SSN, which has factors already; call its predict")
    result = result_of(returned)
    logits = result if result.ndim == batch.ndim else as_grid(result, batch, network)
    if logits is None:
        raise ValueError(
            f"network must return logits (B, C, *S) for inputs of shape {tuple(batch.shape)}, "
            f"got {tuple(result.shape)}"
        )
    check_output(logits, output)
    if output == "probabilities":
        limits = torch.finfo(logits.dtype)
        binary = logits.shape[1] == 1
        logits = logits.logit(limits.eps) if binary else logits.clamp(min=limits.tiny).log()
    # Logits that lack only a border were cropped, not shrunk, and stay as they are.
    is_coarse = logits.shape[-1] <= (batch.shape[-1] + 1) / 2
    return resize(logits, batch.shape[2:]) if is_coarse else logits


def split_at(network: nn.Module, name: str, image: Tensor, output: str) -> Pass:
    """Run one image (channels, *S), and watch the layer `name`.

    The tail may reshape, crop and enlarge in any way, so we do not imitate it: autograd records it.
    """
    layer, calls = network.get_submodule(name), []
    if not isinstance(layer, WEIGHTED):
        raise ValueError(f"layer must be a convolution or linear, got {type(layer).__name__}")

    def cut(features: Tensor, scores: Tensor) -> Tensor:
        torch.set_grad_enabled(True)  # from here to the end of `run`
        calls.append((features, scores.detach().requires_grad_()))
        return calls[-1][1].clone()

    with torch.inference_mode(False), torch.enable_grad():
        returned = run(network, image[None], {name: cut})
        if len(calls) != 1:
            raise NotLastError(f"layer {name!r} must run once, but ran {len(calls)} times")
        features, scores = calls[0]
        logits = _logits(network, returned, image[None], output)
        # The gradient Jᵀu is linear in u, so differentiating it by u applies J itself.
        probe, pulled = torch.zeros_like(logits, requires_grad=True), None
        if logits.requires_grad:
            (pulled,) = torch.autograd.grad(
                logits, scores, probe, create_graph=True, allow_unused=True
            )
    axis = -1 if isinstance(layer, nn.Linear) else 1
    if pulled is None or scores.shape[axis] != logits.shape[1]:
        raise NotLastError(
            f"layer {name!r} does not make the network's {logits.shape[1]} logits, one an output"
        )
    if axis == 1:  # a wide or transposed kernel: only a pixel's own features count
        features = resize(features, scores.shape[2:])
    last = scores.detach().movedim(axis, -1)

    def carry(change: Tensor) -> Tensor:
        change = change.view(last.shape).movedim(-1, axis)
        return torch.autograd.grad(pulled, probe, change, retain_graph=True)[0]

    rows = features.detach().movedim(axis, -1).flatten(0, -2)
    return Pass(rows, last.flatten(0, -2), logits.detach(), carry)


def find_last_layer(network: nn.Module, image: Tensor, output: str) -> str:
    """The last layer to run that makes the logits, which passes over any auxiliary head."""
    classes = _logits(network, run(network, image[None], {}), image[None], output).shape[1]
    for name, _ in reversed(weighted_layers(network, image[None])):
        layer = network.get_submodule(name)
        if (layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels) == classes:
            try:
                split_at(network, name, image, output)
            except NotLastError:
                continue
            return name
    raise ValueError(
        f"found no convolution or linear layer whose {classes} outputs become the logits; "
        "name it with layer="
    )
