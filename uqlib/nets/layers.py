"""Look inside a network that someone else wrote: its result, its layers and their grids."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._checks import as_array, warn
from .._progress import progress_bar
from .._torch import as_input, in_mode, seeded
from .dropout import MCDropout

WEIGHTED = (nn.modules.conv._ConvNd, nn.Linear)
Watcher = Callable[[Any, Any], Tensor | None]  # of a layer's input and output

_RESULT_KEYS = ("out", "logits", "last_hidden_state")  # of torchvision and transformers
_SMOOTH = {1: "linear", 2: "bilinear", 3: "trilinear"}
_MOST_EXTRA_TOKENS = 8  # a class token and registers, which come before the patches
_PIXELS_PER_BATCH = 2**15
_SUM_SLACK = 0.01  # probabilities in half precision need it


def result_of(output: Any) -> Tensor:
    """The tensor that a network returns, bare or in a dict."""
    if isinstance(output, Mapping):
        output = next((output[key] for key in _RESULT_KEYS if key in output), None)
    if not isinstance(output, Tensor):
        raise ValueError(
            "network must return one tensor, or a dict with 'out' or 'logits'; wrap it in a "
            "module that picks the right output"
        )
    return output


def check_output(result: Tensor, output: str) -> None:
    """Hold a result (B, C, *S) to what the caller called it: "logits" or "probabilities"."""
    are_probabilities = 0 <= result.min() <= result.max() <= 1 and (
        result.shape[1] == 1 or (result.sum(dim=1) - 1).abs().max() < _SUM_SLACK
    )
    if output == "probabilities" and not are_probabilities:
        raise ValueError("output='probabilities' needs values from 0 to 1 that sum to 1")
    if output == "logits" and are_probabilities:
        warn("the network's outputs look like probabilities; if so, pass output='probabilities'")


def name_of(network: nn.Module, layer: str | nn.Module) -> str:
    """The name of `layer`, given as a name or as the module itself."""
    modules = dict(network.named_modules())
    for name, module in modules.items():
        if layer is module or layer == name:
            return name
    raise ValueError(
        f"layer must be one of network.named_modules(), whose last are {list(modules)[-5:]}; "
        f"got {layer!r}"
    )


def run(network: nn.Module, batch: Tensor, watchers: Mapping[str, Watcher]) -> Any:
    """Evaluate the network, showing each named layer's input and output to its watcher.

    A watcher that returns a tensor replaces the output. `MCDropout` is off and any other noise has
    a fixed seed, so that the same batch gives the same result. The network is left as it was.
    """
    watched = [(network.get_submodule(name), watcher) for name, watcher in watchers.items()]
    dropouts = (layer for layer in network.modules() if isinstance(layer, MCDropout))
    with (
        ExitStack() as hooks,
        torch.no_grad(),
        in_mode(network, training=False),
        seeded(0, batch.device),
    ):
        for layer, watcher in [*((layer, lambda given, _: given) for layer in dropouts), *watched]:

            def hook(_: nn.Module, given: tuple, output: Any, watcher: Watcher = watcher) -> Any:
                return watcher(given[0] if given else None, output)

            hooks.enter_context(layer.register_forward_hook(hook))
        return network(batch.clone())  # it may change its input in place


def weighted_layers(network: nn.Module, batch: Tensor) -> list[tuple[str, Tensor]]:
    """The convolutions and linear layers that run once, in that order, with their inputs' shapes.

    Each shape comes as a tensor that holds no data.
    """
    seen: dict[str, list[Tensor]] = {}

    def note(name: str) -> Watcher:
        return lambda given, _: seen.setdefault(name, []).append(given.to("meta"))

    names = [name for name, layer in network.named_modules() if isinstance(layer, WEIGHTED)]
    run(network, batch, {name: note(name) for name in names})
    if not seen:
        raise ValueError(
            "network runs no convolution or linear layer that can be watched; if it was compiled "
            "with TorchScript or exported, pass the original module"
        )
    return [(name, calls[0]) for name, calls in seen.items() if len(calls) == 1]


def batches(network: nn.Module, inputs: Any, label: str, progress: bool) -> Iterator[Tensor]:
    """Small batches from images (N, channels, *S), or from a list of images of any sizes."""
    if not isinstance(network, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module, got {type(network).__name__}")
    if not isinstance(inputs, list | tuple):
        inputs = as_array(inputs, "inputs")
    if not len(inputs):
        raise ValueError("inputs holds no image")
    shapes = {as_array(image, "inputs").shape for image in inputs}
    shape = max(shapes, key=math.prod)
    first = _first_layer(network)
    axes = len(getattr(first, "kernel_size", ()))  # torch's convolutions accept a lone image
    if len(shape) < 2 or (len(shape) == axes and len(inputs) == getattr(first, "in_channels", 0)):
        raise ValueError(f"inputs of shape {(len(inputs), *shape)} lack a batch axis; add [None]")
    size = max(1, _PIXELS_PER_BATCH // math.prod(shape[1:])) if len(shapes) == 1 else 1
    with progress_bar(len(inputs), label, progress) as advance:
        for start in range(0, len(inputs), size):
            yield (batch := as_input(inputs[start : start + size], "inputs", network))
            advance(len(batch))


def _first_layer(network: nn.Module) -> nn.Module | None:
    return next((layer for layer in network.modules() if isinstance(layer, WEIGHTED)), None)


def _patch_grid(tokens: int, shape: tuple[int, ...], network: nn.Module) -> tuple[int, ...] | None:
    """The grid of square patches of an image that gives this many tokens, less a few extra.

    Several may fit. Patches that the first convolution cuts come first, merged or not, and then
    those that tile the image exactly.
    """
    stride, fits = getattr(_first_layer(network), "stride", (1,))[-1], []
    for patch in range(1, max(shape) + 1):
        is_cut = stride > 1 and math.log2(patch / stride).is_integer()
        for rounded in (math.floor, math.ceil):
            grid = tuple(rounded(side / patch) for side in shape)
            if 0 <= (extra := tokens - math.prod(grid)) <= min(_MOST_EXTRA_TOKENS, tokens / 2):
                fits.append((not is_cut, any(side % patch for side in shape), extra, grid))
    return min(fits)[-1] if fits else None


def as_grid(features: Tensor, batch: Tensor, network: nn.Module, name: str = "") -> Tensor | None:
    """A view (B, F, *s) of features that are channel-first, channel-last or tokens (B, T, F).

    They come from the network's layer `name`. None if they lie on no grid over the images.
    """
    shape, layer = tuple(batch.shape[2:]), network.get_submodule(name)
    if features.ndim < 3 or len(features) != len(batch):
        return None
    if features.ndim == batch.ndim:

        def distortion(view: Tensor) -> float:
            strides = [side / cells for side, cells in zip(shape, view.shape[2:], strict=True)]
            return max(strides) / min(strides)

        if isinstance(layer, nn.modules.conv._ConvNd):
            return features
        moved = features.movedim(-1, 1)
        if isinstance(layer, nn.Linear):
            return moved
        # Channels come first unless that would stretch the image far more.
        return moved if 1.5 * distortion(moved) < distortion(features) else features
    grid = _patch_grid(features.shape[1], shape, network) if features.ndim == 3 else None
    return features[:, -math.prod(grid) :].mT.unflatten(2, grid) if grid else None


def resize(grid: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(B, F, *s) interpolated linearly to (B, F, *shape)."""
    if grid.shape[2:] == tuple(shape):
        return grid
    return functional.interpolate(grid, tuple(shape), mode=_SMOOTH[len(shape)])
