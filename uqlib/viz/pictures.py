"""Labels, flows and images as 8-bit RGB."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import Array, as_array
from ..io import as_rgb

ONE_SIDED_FULL_AT = 0.16  # the whole colour goes to pixels that have changed by |z| = 1
GROUND_GREYS = (145, 235)  # lighter than most class colours, and short of white, which may be one
LIGHT_GROUND = "#d7d7d7"


def label_picture(labels: Any, colors: Sequence[str]) -> Array:
    """Labels (*S,) in their class colours, (*S, 3). Labels of no class are black."""
    labels, table = as_array(labels, "labels").astype(int), as_rgb([*colors, "black"])
    return table[np.where((labels >= 0) & (labels < len(colors)), labels, -1)]


def flow_picture(
    flows: Any, colors: Sequence[str], *, image: Any = "black", full_at: float = 0.5
) -> Array:
    """Flows (*S, C) as a mix of the colours of the classes that gain, (*S, 3).

    A flow of `full_at` gives the whole colour, and where nothing flows `image` shows through.
    It is an image (*S,) or (*S, bands), drawn in grey; None, for a light ground; or a colour.
    """
    gains = as_array(flows, "flows").clip(0)
    weights = gains / np.maximum(gains.sum(axis=-1, keepdims=True), full_at)
    ground = (1 - weights.sum(axis=-1, keepdims=True)) * _ground(image, gains.shape[:-1])
    return (weights @ as_rgb(colors) + ground).round().astype(np.uint8)


def _ground(image: Any, shape: tuple[int, ...]) -> Array:
    if image is None or isinstance(image, str):
        return as_rgb([image or LIGHT_GROUND])[0]
    brightness = image_picture(as_array(image, "image"), shape).mean(axis=-1, keepdims=True)
    return np.interp(brightness, (0, 255), GROUND_GREYS)


def _shown_bands(image: Array, shape: tuple[int, ...]) -> Array:
    sides, wanted = ([side for side in s if side > 1] for s in (image.shape, shape))
    if sides[: len(wanted)] != wanted and sides[:1] != [np.prod(shape)]:
        hint = ", which looks channel-first" if image.shape[1:] == shape else ""
        raise ValueError(
            f"image must have shape {shape}, with any bands last, got {image.shape}{hint}"
        )
    bands = image.reshape(*shape, -1)
    return bands[..., : 3 if bands.shape[-1] >= 3 else 1]


def display_range(image: Array, shape: tuple[int, ...]) -> tuple[float, float]:
    """The values that `image_picture` draws black and white, from a million pixels or so."""
    step = int(np.ceil((np.prod(shape) / 2**20) ** (1 / len(shape))))
    some = _shown_bands(image, shape)[(slice(None, None, step),) * len(shape)].astype(float)
    some = some[np.isfinite(some)]
    low, high = np.percentile(some, [0.2, 99.8]) if some.size else (0, 1)
    if low >= 0 and (high <= 1 or image.dtype == np.uint8):
        return 0, 1 if high <= 1 else 255
    return float(low), float(high)


def image_picture(
    image: Array | None, shape: tuple[int, ...], *, limits: tuple[float, float] | None = None
) -> Array:
    """An image (*S,) or (*S, bands) for display, (*S, 3); black where it is missing.

    It shows the first three bands, or the first alone if there are fewer. 8-bit values and
    values in [0, 1] are kept, and others are stretched to fill the range. For a piece of an
    image, give the `display_range` of the whole as `limits`.
    """
    if image is None:
        return np.zeros((*shape, 3), np.uint8)
    low, high = limits or display_range(image, shape)
    scaled = (_shown_bands(image, shape).astype(float) - low) / (high - low or 1)
    levels = (255 * np.nan_to_num(scaled).clip(0, 1)).round().astype(np.uint8)
    return np.broadcast_to(levels, (*shape, 3)).copy()


def plane(array: Array, ndim: int, index: int | None = None) -> Array:
    """The 2D view of an array with `ndim` image axes: a strip, itself, or a slice of axis 0."""
    if ndim == 3:
        return array[len(array) // 2 if index is None else index]
    return array if ndim == 2 else np.repeat(array[None], max(len(array) // 6, 1), axis=0)
