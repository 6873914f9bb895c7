"""The local factors that a click brings: how far they reach, and how much they may move."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._checks import Array
from ..._chunks import chunks
from .clicks import Pixel

if TYPE_CHECKING:
    from ..model import FactorModel

SURE = 7.5  # logits. A class this far behind is out, however much farther it may be

# One setting for all data, chosen on training images. Heights are in `logit_unit`s.
LEAST_RADIUS = 0.5  # pixels
RADIUS_PER_DEPTH = 2.5
DEEPEST = 0.08  # of the image's side
LEAST_HEIGHT = 0.2
HEIGHT_PER_GAP = 0.35
ALIKE = 0.7  # a bump is halved at pixels whose logits differ this much from the click's
WIDTHS = np.array([1, 0.35, 0])  # of the radius; the last covers the clicked pixel alone
SHARES = np.array([1, 0.45, 0.05])  # of the height
UNIT_PIXELS, LEAST_UNIT = 1024, 0.01
FIRST_SEARCH = 8  # pixels round a click in which its border is looked for first


def logit_unit(model: "FactorModel") -> float:
    """The usual gap from a pixel's winner to its last class that is not out; `SURE` if all are."""
    logits = model.logits(None, np.linspace(0, math.prod(model.shape) - 1, UNIT_PIXELS).astype(int))
    gaps = np.sort(logits.max(axis=1, keepdims=True) - logits)[:, 1:]
    ranges = np.where(gaps[:, 0] < SURE, (gaps * (gaps < SURE)).max(axis=1), SURE)
    return max(float(ranges.mean()), LEAST_UNIT)


def _standing(model: "FactorModel", pixels: Array) -> Array:
    """μ less its winner's, down to −`SURE`, (n, C): alike with and without dropped classes."""
    mean = model.logits(None, pixels)
    mean -= mean[np.arange(len(mean)), model.varying_rivals.winners[pixels], None]
    return np.maximum(mean, -SURE, out=mean)


@dataclass(frozen=True, eq=False)
class Bump:
    """φ(p) = height · (1 − distance²/radius²)₊² / (1 + unlikeness/ALIKE²), at each of `WIDTHS`.

    The unlikeness is the squared distance between the pixel's logits and the click's, so a bump
    follows what the network takes to be one surface.
    """

    model: "FactorModel"
    pixel: Pixel
    radius: float
    height: float
    unit: float
    spacing: Array
    by_border: bool  # the wanted class is near, so the click may only mean to move a border

    def disc(self) -> tuple[Array, Array]:
        """The flat indices of the pixels that it reaches, and its heights there, (n, widths)."""
        pixels, squares = _around(self.pixel, self.radius, self.spacing, self.model.shape)
        return pixels, self._heights(pixels, squares)

    def at(self, pixels: Array) -> tuple[Array, Array]:
        """Which of `pixels` (axes, N) it reaches, and its heights there, (reached, widths)."""
        squares = _squared_distances(pixels, self.pixel, self.spacing)
        near = np.flatnonzero(squares < self.radius**2)
        flat = np.ravel_multi_index(tuple(pixels[:, near]), self.model.shape)
        return near, self._heights(np.asarray(flat), squares[near])

    def _heights(self, pixels: Array, squares: Array) -> Array:
        radii = np.maximum(self.radius * WIDTHS, 1)[:, None]
        profiles = np.maximum(1 - squares / radii**2, 0) ** 2
        own = _standing(self.model, np.array([np.ravel_multi_index(self.pixel, self.model.shape)]))
        unlikeness = np.empty(len(pixels))
        for part in chunks(len(pixels), 4096):
            differences = _standing(self.model, pixels[part]) - own
            unlikeness[part] = np.einsum("pk,pk->p", differences, differences)
        damping = 1 + unlikeness / (ALIKE * self.unit) ** 2
        return (self.height * SHARES[:, None] * profiles / damping).T


def place_bumps(
    model: "FactorModel", clicks: dict[Pixel, int], logits_at: Callable[..., Array], spacing: Array
) -> list[Bump]:
    """Each click's bump: wider the deeper it lies in the error, higher the surer the error.

    People click in the middle of an error. So the way to the nearest pixel that already has the
    wanted class, the click's depth, says how thick the error is at any resolution. It cannot be
    thicker than the way to a click for another class, since a border passes between the two.
    `logits_at` takes flat indices.
    """
    spacing, unit, bumps = spacing / spacing.min(), logit_unit(model), []
    sides = [side for side in model.shape * spacing if side > 1] or [1]
    deepest = DEEPEST * math.prod(sides) ** (1 / len(sides))
    places, labels = np.transpose(list(clicks)), np.array(list(clicks.values()))
    for pixel, label in clicks.items():
        logits = logits_at(np.array([np.ravel_multi_index(pixel, model.shape)]))[0]
        to_others = _squared_distances(places[:, labels != label], pixel, spacing)
        limit = math.sqrt(to_others.min(initial=deepest**2))
        for reach in sorted({min(FIRST_SEARCH, limit), limit}):
            pixels, squares = _around(pixel, reach, spacing, model.shape)
            has_label = logits_at(pixels).argmax(axis=1) == label
            across_border = has_label != (logits.argmax() == label)
            if across_border.any():
                break
        depth = math.sqrt(squares[across_border].min(initial=limit**2))
        height = math.hypot(LEAST_HEIGHT, HEIGHT_PER_GAP * (logits.max() - logits[label]) / unit)
        radius = LEAST_RADIUS + RADIUS_PER_DEPTH * depth
        by_border = across_border.any() or (to_others < deepest**2).any()
        bumps.append(Bump(model, pixel, radius, height, unit, spacing, by_border))
    return bumps


def _squared_distances(axes: Any, pixel: Pixel, spacing: Array) -> Any:
    offsets = zip(axes, pixel, spacing, strict=True)
    return sum(((axis - centre) * step) ** 2 for axis, centre, step in offsets)


def _around(pixel: Pixel, radius: float, spacing: Array, shape: Pixel) -> tuple[Array, Array]:
    """The flat indices, ascending, and squared distances of the pixels nearer than `radius`."""
    spans = zip(pixel, (radius / spacing).astype(int), shape, strict=True)
    axes = np.ix_(*(np.arange(max(at - n, 0), min(at + n + 1, side)) for at, n, side in spans))
    squares = _squared_distances(axes, pixel, spacing)
    inside = squares < radius**2
    return np.asarray(np.ravel_multi_index(axes, shape))[inside], squares[inside]
