"""Where a layer's features lie on the image: tokens, coarse grids, padding and lost borders."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import CONVOLUTION, first_layer, run, weighted_layers

_SMOOTH = {1: "linear", 2: "bilinear", 3: "trilinear"}
_MOST_EXTRA_TOKENS = 8  # a class token and registers, which come before the patches


def _patch_grid(tokens: int, shape: tuple[int, ...], network: nn.Module) -> tuple[int, ...] | None:
    """The grid of square patches of an image that gives this many tokens, less a few extra.

    Several may fit. Patches that the first convolution cuts come first, merged or not, and then
    those that tile the image exactly.
    """
    stride, fits = getattr(first_layer(network), "stride", (1,))[-1], []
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

        if isinstance(layer, CONVOLUTION):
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


def is_unpadded(network: nn.Module) -> bool:
    """Whether some convolution loses a border, as in the first U-Net."""
    return any(
        layer.kernel_size > layer.stride and (layer.padding == "valid" or not any(layer.padding))
        for layer in network.modules()
        if isinstance(layer, CONVOLUTION)
    )


class Frame(NamedTuple):
    """What a network's first convolution sees, after any padding or resizing."""

    seen: Tensor  # of that shape, without data
    box: tuple[slice, ...]  # where the image lies in it
    loses_borders: bool

    def onto(self, grid: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Maps (B, F, *s) on a layer's cells, brought to the pixels of an image of `shape`."""
        cells = np.array(grid.shape[2:])
        strides, of_image = self.seen.shape[2:] / cells, shape / cells
        frame, box = tuple(self.seen.shape[2:]), self.box
        if np.abs(of_image - of_image.round()).max() < np.abs(strides - strides.round()).max():
            frame, box, strides = shape, (), of_image  # the padding is gone again
        if self.loses_borders and np.abs(frame / strides.round().clip(1) - cells).max() > 1.5:
            covered = (cells * 2 ** np.floor(np.log2(strides))).astype(int)
            pads = [side for lost in (frame - covered)[::-1] for side in (lost // 2, -(-lost // 2))]
            grid = functional.pad(resize(grid, tuple(covered.tolist())), pads, "replicate")
        return resize(resize(grid, frame)[(slice(None), slice(None), *box)], shape)


def frame_of(network: nn.Module, image: Tensor) -> Frame:
    """For a batch of one image, which is found in the frame by sending a ramp in its place."""
    layers = weighted_layers(network, image) if first_layer(network) else []
    name, seen = layers[0] if layers else ("", image)
    is_convolution = isinstance(network.get_submodule(name), CONVOLUTION)
    if not is_convolution or seen.ndim != image.ndim or seen.shape[2:] == image.shape[2:]:
        return Frame(image.to("meta"), (), is_unpadded(network))
    ramp = np.mean(np.meshgrid(*(np.linspace(0, 1, n) for n in image.shape[2:]), indexing="ij"), 0)
    low, span, caught = image.min(), (image.max() - image.min()).item() or 1, []
    for share in (ramp, 1 - ramp):
        share = torch.from_numpy(share).to(image.dtype).to(image.device)
        probe = low + span * share.expand_as(image)
        run(network, probe, {name: lambda given, _: caught.append(given.cpu().double().numpy())})
    rise, box = (caught[0] - caught[1]).sum(axis=(0, 1)), []
    for axis in range(rise.ndim):
        # Along the image this only climbs. In the padding it is 0, stays level, or turns back.
        profile = np.moveaxis(rise, axis, 0).reshape(rise.shape[axis], -1).sum(axis=1)
        start, stop = len(profile) - 1 - profile[::-1].argmin(), profile.argmax() + 1
        box.append(slice(start, stop) if start < stop else slice(None))
    return Frame(seen, tuple(box), is_unpadded(network))
