"""Novelty maps: how far each pixel's features lie from those of the training images."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from .._checks import Array, Seed, check_count
from .grids import Frame, as_grid, frame_of
from .layers import Watcher, batches, name_of, run, unwrapped, weighted_layers
from .memory import GROUPS, Memory
from .outputs import features_of

_WIDEST = 1024  # wider features, as inside a transformer's MLP, are slow and no default
_SAMPLED_PER_KEPT = 5
_WINDOW_PER_ROOT = 1.5  # the default window, for each unit of the root of the shortest side


class Source(NamedTuple):
    """Where features are read: a layer's "input" or "output". The layer "" is the network."""

    layer: str
    side: str


IMAGE = Source("", "input")


@dataclass(repr=False, eq=False)
class Novelty:
    """The result of `fit_novelty`: call it on inputs. `sources` says where it reads features."""

    network: nn.Module
    memories: dict[Source, Memory]
    channels: int
    window: int
    surround: float

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(self.memories)

    def __repr__(self) -> str:
        names = (f"{side} of {layer or 'the network'}" for layer, side in self.sources)
        return f"Novelty({', '.join(names)})"

    def __call__(self, inputs: Any, *, progress: bool = True) -> Array:
        """Maps (B, *S) of inputs (B, channels, *S): the mean of `by_layer`."""
        return np.concatenate([maps.mean(axis=1) for maps in self._maps(inputs, progress)])

    def by_layer(self, inputs: Any, *, progress: bool = True) -> Array:
        """One map for each of the L `sources`, (B, L, *S)."""
        return np.concatenate(list(self._maps(inputs, progress)))

    def _maps(self, inputs: Any, progress: bool) -> Iterator[Array]:
        def score(source: Source, grid: Tensor) -> Tensor:
            rows = zip(grid.flatten(2).mT, owners, strict=True)
            scores = torch.stack([self.memories[source].scores(*row, progress) for row in rows])
            return scores.view(len(grid), 1, *grid.shape[2:])

        frames: dict[tuple[int, ...], Frame] = {}
        for batch in batches(self.network, inputs, "novelty", progress):
            if batch.shape[1] != self.channels:
                raise ValueError(
                    f"inputs give {batch.shape[1]} channels where training gave {self.channels}; "
                    "they must be (B, channels, *S)"
                )
            frame, owners = _frame(self.network, batch, frames), _checksums(batch)
            grids = _visit(self.network, batch, frame, self.sources, score)
            placed = [
                grid if source == IMAGE else frame.onto(grid, batch.shape[2:])
                for source, grid in zip(self.sources, grids, strict=True)
            ]
            maps = torch.cat(placed, dim=1).numpy()
            near, around = (
                ndimage.uniform_filter(maps, width, axes=range(2, maps.ndim))
                for width in (self.window, 2 * self.window + 1)
            )
            yield near - self.surround * around


def _checksums(batch: Tensor) -> list[int]:
    return [zlib.crc32(image.float().cpu().numpy().tobytes()) for image in batch]


def _frame(network: nn.Module, batch: Tensor, known: dict[tuple[int, ...], Frame]) -> Frame:
    if batch.shape[1:] not in known:
        known[batch.shape[1:]] = frame_of(network, batch[:1])
    return known[batch.shape[1:]]


def _visit(
    network: nn.Module, batch: Tensor, frame: Frame, sources: Iterable[Source], use: Callable
) -> list[Any]:
    """`use(source, grid)` for each source, while the network runs, so that no features pile up."""
    found: dict[Source, list[Any]] = {source: [] for source in sources}

    def watcher(source: Source) -> Watcher:
        def watch(given: Any, output: Any) -> None:
            features = given if source.side == "input" else features_of(output)
            seen = frame.seen.expand(len(batch), *frame.seen.shape[1:])
            grid = None if features is None else as_grid(features, seen, network, source.layer)
            if grid is None:
                raise ValueError(
                    f"layer {source.layer!r} gives features that lie on no grid over inputs of "
                    f"shape {tuple(batch.shape)}"
                )
            if not (grid.min().isfinite() and grid.max().isfinite()):
                raise ValueError(f"layer {source.layer!r} gives NaN or infinity for these inputs")
            found[source].append(use(source, grid))

        return watch

    if IMAGE in found:
        found[IMAGE].append(use(IMAGE, batch))
    run(network, batch, {source.layer: watcher(source) for source in found if source != IMAGE})
    for source, results in found.items():
        if len(results) != 1:
            raise ValueError(f"layer {source.layer!r} must run once, but ran {len(results)} times")
    return [results[0] for results in found.values()]


def _named_sources(network: nn.Module, layer: Any) -> list[Source]:
    named = layer if isinstance(layer, list | tuple) else [layer]
    if not named:
        raise ValueError("layer must name at least one layer, or be None")
    found = (IMAGE if x == "input" else Source(name_of(network, x), "output") for x in named)
    return list(dict.fromkeys(found))


def _default_sources(network: nn.Module, image: Tensor, frame: Frame) -> list[Source]:
    def is_auxiliary(name: str) -> bool:  # NaN from it never reaches the result
        result = features_of(run(network, image, {name: lambda _, output: output * torch.nan}))
        return result is not None and result.is_floating_point() and not result.isnan().any()

    layers, hidden = weighted_layers(network, image)[1:], []  # the first reads the image
    main = list(dropwhile(lambda layer: is_auxiliary(layer[0]), layers[::-1]))[::-1]
    for name, features in main or layers:
        grid = as_grid(features, frame.seen, network, name)
        if grid is not None and grid.shape[1] <= _WIDEST and math.prod(grid.shape[2:]) > 1:
            hidden.append(Source(name, "input"))
    hidden = hidden or [Source("", "output")]
    return list(dict.fromkeys([IMAGE, hidden[0], hidden[(len(hidden) - 1) // 2], hidden[-1]]))


def fit_novelty(
    network: nn.Module,
    inputs: Any,
    *,
    layer: str | nn.Module | Sequence[str | nn.Module] | None = None,
    memory: int = 2000,
    window: int | None = None,
    surround: float = 0.5,
    progress: bool = True,
    rng: Seed = 0,
) -> Novelty:
    """Remember what training images look like to a network; return a function to novelty maps.

    `inputs` is (N, channels, *S), or a list of images of any sizes. At each chosen layer we keep
    the whitened features of `memory` pixels, rare ones first, in five groups. A new pixel's
    distance d is its mean distance to the nearest one in each group, and its score is

        (log(d + 0.1) − m) / s,

    with the mean m and deviation s of other training pixels. Hidden features are first scaled
    to length 1 (Sun et al. 2022). The map is the mean score over the layers and over a `window`
    of pixels, and is about 0 on familiar images. The window is best a little smaller than what
    you look for; by default it is 1.5·√(median shortest side): 9 for 32×32, 17 for 120×160.

    From that we take `surround` times the mean over 2·window + 1 pixels, so that a compact object
    stands out from clutter that is mildly strange all over. To look for a faint change of the
    whole image, pass `surround=0`.

    By default the layers are the image itself and the first, middle and last hidden features.
    `layer` names one or several modules whose outputs to use instead, with "input" for the image.
    They may be channel-first, channel-last or tokens, and the network may pad or resize its input.
    Pixels are scored in chunks while it runs, so memory stays close to what it needs itself.

    Test the maps against other scenes', with `aligned=False` unless the scenes share a layout.
    An image that was among `inputs` is scored without its own pixels in the memory.

    >>> tiles = uq.datasets.landsat(tile=32).inputs
    >>> novelty = uq.nets.fit_novelty(uq.nets.pretrained("landsat_unet"), tiles[:8], memory=200)
    >>> novelty(tiles[8:10]).shape
    (2, 32, 32)
    """
    if not 0 <= surround <= 1:
        raise ValueError(f"surround must be between 0 and 1, got {surround!r}")
    generator = np.random.default_rng(rng)
    wanted = _SAMPLED_PER_KEPT * check_count(memory, "memory", GROUPS)

    def sample(_: Source, grid: Tensor) -> tuple[Tensor, Tensor]:
        cells = math.prod(grid.shape[2:])
        count = min(cells, math.ceil(wanted / len(inputs)))
        rows = [one.flatten(1).T[generator.choice(cells, count, replace=False)] for one in grid]
        dtype = torch.promote_types(grid.dtype, torch.float32)
        return torch.cat(rows).cpu().to(dtype), torch.tensor(owners).repeat_interleave(count)

    sources = [] if layer is None else _named_sources(network, layer)
    network, samples, memories = unwrapped(network), [], {}
    frames: dict[tuple[int, ...], Frame] = {}
    for batch in batches(network, inputs, "remembering", progress):
        frame, owners = _frame(network, batch, frames), _checksums(batch)
        sources = sources or _default_sources(network, batch[:1], frame)
        samples.append(_visit(network, batch, frame, sources, sample))
    for source, parts in zip(sources, zip(*samples, strict=True), strict=True):
        rows, of_rows = map(torch.cat, zip(*parts, strict=True))
        memories[source] = Memory(rows, of_rows, memory, generator, directions=source != IMAGE)
    if window is None:
        side = np.median([min(np.shape(image)[1:]) for image in inputs])
        window = 2 * int(_WINDOW_PER_ROOT * math.sqrt(side) / 2) + 1
    return Novelty(network, memories, batch.shape[1], check_count(window, "window"), surround)
