"""Novelty maps: how far each pixel's features lie from those of the training images."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import Array, Seed, check_count
from .._chunks import chunks
from .layers import Watcher, as_grid, batches, name_of, resize, result_of, run, weighted_layers

_DEPTHS = (1 / 3, 2 / 3, 1)  # of the default layers, as shares of the way through the network
_WIDEST = 1024  # wider features, as inside a transformer's MLP, are slow and no default
_GROUPS = 5  # a pixel finds one neighbour in each group, far faster than its five nearest
_RIDGE = 1e-3  # of the mean variance, so that features that never vary keep a finite weight
_SAMPLED_PER_KEPT = 5
_PIXELS_PER_CHUNK = 512


class Source(NamedTuple):
    """Where features are read: a layer's "input" or "output". The layer "" is the network."""

    layer: str
    side: str


class Memory:
    """Whitened features of training pixels, made from a sample (N, F) in random order."""

    def __init__(self, sample: Tensor, size: int) -> None:
        size = min(size, len(sample) // 2) // _GROUPS * _GROUPS
        self.centre = sample.mean(dim=0)
        variances, axes = torch.linalg.eigh(torch.atleast_2d(sample.double().T.cov()))
        ridge = _RIDGE * variances.mean() if variances.any() else 1
        self.whiten = (axes / (variances + ridge).sqrt()).to(sample.dtype)
        self.kept = (sample[:size] - self.centre) @ self.whiten
        self.usual = self.distances(sample[size:].T)

    def distances(self, features: Tensor) -> Tensor:
        """From each pixel of (F, P) to its neighbours, on average: (P,)."""
        centre, whiten, kept = (
            part.to(features.device) for part in (self.centre, self.whiten, self.kept)
        )
        lengths, found = kept.square().sum(dim=1), kept.new_empty(features.shape[1])
        for part in chunks(len(found), _PIXELS_PER_CHUNK):
            pixels = (features[:, part].T - centre) @ whiten
            # ‖x − k‖² = ‖x‖² + ‖k‖² − 2 x·k, whose first term is the same for every k
            nearest = torch.addmm(lengths, pixels, kept.T, alpha=-2).unflatten(1, (_GROUPS, -1))
            squares = nearest.amin(dim=2) + pixels.square().sum(dim=1, keepdim=True)
            found[part] = squares.clamp(min=0).sqrt().mean(dim=1)
        return found


def _visit(
    network: nn.Module, batch: Tensor, sources: Sequence[Source], use: Callable[..., Tensor]
) -> list[Tensor]:
    """`use(source, grid)` for each source, while the network runs, so that no features pile up."""
    found: dict[Source, list[Tensor]] = {source: [] for source in sources}

    def watcher(source: Source) -> Watcher:
        def watch(given: Any, output: Any) -> None:
            output = output[0] if isinstance(output, tuple) else output  # as of attention layers
            features = given if source.side == "input" else result_of(output)
            grid = as_grid(features, batch, network.get_submodule(source.layer))
            if grid is None:
                raise ValueError(
                    f"layer {source.layer!r} gives features of shape {tuple(features.shape)}, "
                    f"which lie on no grid over inputs of shape {tuple(batch.shape)}"
                )
            found[source].append(use(source, grid))

        return watch

    if IMAGE in found:
        found[IMAGE].append(use(IMAGE, batch))
    run(network, batch, {source.layer: watcher(source) for source in sources if source != IMAGE})
    for source, results in found.items():
        if len(results) != 1:
            raise ValueError(f"layer {source.layer!r} must run once, but ran {len(results)} times")
    return [results[0] for results in found.values()]


IMAGE = Source("", "input")


class Novelty:
    """The result of `fit_novelty`. `sources` says where its features are read."""

    def __init__(self, network: nn.Module, memories: dict[Source, Memory], window: int) -> None:
        self.network, self.sources, self.window = network, tuple(memories), window
        self._memories = memories

    def __repr__(self) -> str:
        names = (f"{side} of {layer or 'the network'}" for layer, side in self.sources)
        return f"Novelty({', '.join(names)})"

    def _score(self, source: Source, grid: Tensor) -> Tensor:
        memory = self._memories[source]
        distances = torch.stack([memory.distances(image.flatten(1)) for image in grid]).cpu()
        return (distances / memory.usual.mean()).view(len(grid), 1, *grid.shape[2:])

    def by_layer(self, inputs: Any, *, progress: bool = True) -> Array:
        maps = []
        for batch in batches(self.network, inputs, "novelty", progress):
            scores = _visit(self.network, batch, self.sources, self._score)
            maps.append(torch.cat([resize(score, batch.shape[2:]) for score in scores], dim=1))
        return torch.cat(maps).numpy()

    def __call__(self, inputs: Any, *, progress: bool = True) -> Array:
        """Maps (B, *S) of inputs (B, channels, *S)."""
        from scipy import ndimage

        maps = self.by_layer(inputs, progress=progress).mean(axis=1)
        return ndimage.uniform_filter(maps, self.window, axes=range(1, maps.ndim))


def _default_sources(network: nn.Module, batch: Tensor) -> list[Source]:
    names = []
    for name, features in weighted_layers(network, batch)[1:]:  # the first reads the image
        grid = as_grid(features, batch, network.get_submodule(name))
        if grid is not None and grid.shape[1] <= _WIDEST and min(grid.shape[2:]) > 1:
            names.append(name)
    if not names:
        return [IMAGE, Source("", "output")]
    chosen = dict.fromkeys(names[math.ceil(depth * len(names)) - 1] for depth in _DEPTHS)
    return [IMAGE, *(Source(name, "input") for name in chosen)]


def fit_novelty(
    network: nn.Module,
    inputs: Any,
    *,
    layer: str | nn.Module | Sequence[str | nn.Module] | None = None,
    memory: int = 2000,
    window: int = 5,
    progress: bool = True,
    rng: Seed = None,
) -> Novelty:
    """Remember the features of training `inputs` (N, channels, *S); return a function to maps."""
    generator = np.random.default_rng(rng)
    wanted = _SAMPLED_PER_KEPT * check_count(memory, "memory", _GROUPS)
    sources, samples = [], []

    def sample(_: Source, grid: Tensor) -> Tensor:
        pixels = math.prod(grid.shape[2:])
        count = min(pixels, math.ceil(wanted / len(inputs)))
        picks = [
            image.flatten(1).T[generator.choice(pixels, count, replace=False)] for image in grid
        ]
        return torch.cat(picks).cpu().to(torch.promote_types(grid.dtype, torch.float32))

    for batch in batches(network, inputs, "remembering", progress):
        if not sources and layer is None:
            sources = _default_sources(network, batch)
        elif not sources:
            sources = [
                IMAGE
                if one == "input"
                else one
                if isinstance(one, Source)
                else Source(name_of(network, one), "output")
                for one in (layer if isinstance(layer, list | tuple) else [layer])
            ]
        samples.append(_visit(network, batch, sources, sample))
    memories = {}
    for source, parts in zip(sources, zip(*samples, strict=True), strict=True):
        rows = torch.cat(parts)
        memories[source] = Memory(rows[generator.permutation(len(rows))], memory)
    return Novelty(network, memories, check_count(window, "window"))
