"""Run a network that someone else wrote, and watch its layers."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from .._checks import as_array
from .._progress import progress_bar
from .._torch import as_input, in_mode, seeded
from .dropout import MCDropout

CONVOLUTION = nn.modules.conv._ConvNd
WEIGHTED = (CONVOLUTION, nn.Linear)
Watcher = Callable[[Any, Any], Tensor | None]  # of a layer's input and output

_PIXELS_PER_BATCH = 2**15


def unwrapped(network: Any) -> nn.Module:
    """The module inside `torch.compile` and `DataParallel`, whose layers can be watched."""
    if not isinstance(network, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module, got {type(network).__name__}")
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(network.module)
    return unwrapped(network._orig_mod) if hasattr(network, "_orig_mod") else network


def name_of(network: nn.Module, layer: str | nn.Module) -> str:
    """The name of `layer` in the `unwrapped` network, given as a name or as the module itself."""
    modules = dict(unwrapped(network).named_modules())
    wanted = dict(network.named_modules()).get(layer) if isinstance(layer, str) else layer
    for name, module in modules.items():
        if module is wanted or layer == name:
            return name
    raise ValueError(
        f"layer must be one of network.named_modules(), whose last are {list(modules)[-5:]}; "
        f"got {layer!r}"
    )


def run(network: nn.Module, batch: Tensor, watchers: Mapping[str, Watcher]) -> Any:
    """Evaluate the network, showing each named layer's input and output to its watcher.

    A watcher that returns a tensor replaces the output. `MCDropout` and the caller's autocast are
    off and any other noise has a fixed seed, so that the same batch gives the same result.
    Compiled parts run as they were written. The network is left as it was.
    """
    watched = [(network.get_submodule(name), watcher) for name, watcher in watchers.items()]
    dropouts = (layer for layer in network.modules() if isinstance(layer, MCDropout))
    with (
        ExitStack() as hooks,
        torch.no_grad(),
        in_mode(network, training=False),
        seeded(0, batch.device),
        torch.autocast(batch.device.type, enabled=False),
    ):
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and the import is slow
            hooks.enter_context(torch.compiler.set_stance("force_eager"))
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
    if not names:
        raise ValueError(
            "network has no convolution or linear layer; if exported, pass the original"
        )
    run(network, batch, {name: note(name) for name in names})
    return [(name, calls[0]) for name, calls in seen.items() if len(calls) == 1]


def batches(network: nn.Module, inputs: Any, label: str, progress: bool) -> Iterator[Tensor]:
    """Small batches from images (N, channels, *S), or from a list of images of any sizes."""
    if isinstance(network, torch.jit.ScriptModule):
        raise ValueError("the layers of TorchScript cannot be watched; pass the original module")
    if not isinstance(inputs, list | tuple):
        inputs = as_array(inputs, "inputs")
    if not len(inputs):
        raise ValueError("inputs holds no image")
    shapes = {as_array(image, "inputs").shape for image in inputs}
    shape = max(shapes, key=math.prod)
    check_batch_axis(network, (len(inputs), *shape), least=3)
    size = max(1, _PIXELS_PER_BATCH // math.prod(shape[1:])) if len(shapes) == 1 else 1
    with progress_bar(len(inputs), label, progress) as advance:
        for start in range(0, len(inputs), size):
            yield (batch := as_input(inputs[start : start + size], "inputs", network))
            advance(len(batch))


def first_layer(network: nn.Module) -> nn.Module | None:
    return next((layer for layer in network.modules() if isinstance(layer, WEIGHTED)), None)


def check_batch_axis(network: nn.Module, shape: tuple[int, ...], least: int) -> None:
    """Refuse a lone image, which torch's convolutions would accept."""
    first = first_layer(network)
    is_lone = isinstance(first, CONVOLUTION) and len(shape) == first.weight.ndim - 1
    if len(shape) < least or (is_lone and shape[0] == getattr(first, "in_channels", 0)):
        raise ValueError(f"inputs of shape {shape} lack a batch axis; add [None]")
