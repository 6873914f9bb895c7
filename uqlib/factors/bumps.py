"""The local factors that a click brings: how far they reach, and how much they may move."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import Array
from .clicks import Pixel

if TYPE_CHECKING:
    from .model import FactorModel

Window = tuple[slice, ...]

# One setting for all data, chosen on training images. Logits are in `logit_unit`s.
LEAST_RADIUS = 2.5  # pixels
RADIUS_PER_DEPTH = 2.0
DEEPEST = 0.06  # of the image's side
LEAST_HEIGHT = 0.25
HEIGHT_PER_GAP = 0.25
ALIKE = 0.28  # a bump is halved at pixels whose logits differ this much from the click's
WIDTHS = np.array([1, 0.3, 0])  # of the radius; the last covers the clicked pixel alone
SHARES = np.array([1, 0.35, 0.05])  # of the height
UNIT_PIXELS = 4096


def logits_at(model: "FactorModel", where: Any, z: Array) -> Array:
    """μ + Γz at an index into the image."""
    return model.mean[where] + np.einsum("...j,j->...", model.loadings[where], z)


def logit_unit(model: "FactorModel") -> float:
    """A typical distance from a pixel's lowest logit to its highest, so that scale drops out."""
    mean, loadings = model.flat()
    some = np.linspace(0, len(mean) - 1, min(len(mean), UNIT_PIXELS)).astype(int)
    ranges = np.ptp(mean[some].astype(float), axis=1)
    swings = np.hypot.reduce(loadings[some] - loadings[some, :1].astype(float), axis=2, initial=0)
    return float(max(ranges.mean(), swings.mean()) or 1)  # the factors' if the mean is flat


@dataclass(frozen=True, eq=False)
class Bump:
    """φ(p) = height · (1 − distance²/radius²)₊² / (1 + unlikeness²), at each of `WIDTHS`.

    The unlikeness compares the mean logits of p and of the click, so a bump follows what the
    network takes to be one surface.
    """

    model: "FactorModel"
    pixel: Pixel
    radius: float
    height: float
    unit: float
    spacing: Array

    @property
    def window(self) -> Window:
        return _window(self.pixel, self.radius / self.spacing, self.model.shape)

    def at(self, pixels: Array) -> tuple[Array, Array]:
        """Which of `pixels` (axes, N) it reaches, and its heights there, (reached, widths)."""
        squares = self.spacing**2 @ (pixels - np.array(self.pixel)[:, None]) ** 2
        near = np.flatnonzero(squares < self.radius**2)
        radii = np.maximum(self.radius * WIDTHS, 1)
        profiles = (1 - squares[near, None] / radii**2).clip(0) ** 2
        mean = self.model.mean
        differences = (mean[tuple(pixels[:, near])] - mean[self.pixel].astype(float)) / self.unit
        likeness = 1 / (1 + differences.var(axis=1) / ALIKE**2)
        return near, self.height * SHARES * profiles * likeness[:, None]


def place_bump(
    model: "FactorModel", pixel: Pixel, label: int, z: Array, unit: float, spacing: Array
) -> Bump:
    """The bump of one click: wider the deeper it lies in the error, higher the surer the error.

    People click in the middle of an error. So the way to the nearest pixel that already has the
    wanted class, the click's depth, says how thick the error is at any resolution.
    """
    spacing = spacing / spacing.min()
    sides = [side for side in model.shape * spacing if side > 1] or [1]
    deepest = DEEPEST * math.prod(sides) ** (1 / len(sides))
    window = _window(pixel, deepest / spacing, model.shape)
    offsets = zip(np.ogrid[window], pixel, spacing, strict=True)
    squares: Any = sum(((axis - centre) * step) ** 2 for axis, centre, step in offsets)
    logits = logits_at(model, pixel, z)
    has_label = logits_at(model, window, z).argmax(axis=-1) == label
    across_border = has_label != (logits.argmax() == label)
    depth = math.sqrt(squares[across_border].min(initial=deepest**2))
    height = math.hypot(LEAST_HEIGHT, HEIGHT_PER_GAP * (logits.max() - logits[label]) / unit)
    return Bump(model, pixel, LEAST_RADIUS + RADIUS_PER_DEPTH * depth, height, unit, spacing)


def _window(pixel: Pixel, reach: Array, shape: tuple[int, ...]) -> Window:
    return tuple(
        slice(max(centre - int(steps), 0), min(centre + int(steps) + 1, side))
        for centre, steps, side in zip(pixel, reach, shape, strict=True)
    )
