"""The local factors that a click brings: how far they reach, and how much they may move."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._checks import Array
from .clicks import Pixel

if TYPE_CHECKING:
    from ..model import FactorModel

Window = tuple[slice, ...]

# One setting for all data, chosen on training images. Logits are in `logit_unit`s.
LEAST_RADIUS = 0.5  # pixels
RADIUS_PER_DEPTH = 2.5
DEEPEST = 0.08  # of the image's side
LEAST_HEIGHT = 0.2
HEIGHT_PER_GAP = 0.35
ALIKE = 0.3  # a bump is halved at pixels whose logits differ this much from the click's
WIDTHS = np.array([1, 0.35, 0])  # of the radius; the last covers the clicked pixel alone
SHARES = np.array([1, 0.45, 0.05])  # of the height
UNIT_PIXELS = 1024


def logits_at(model: "FactorModel", where: Any, z: Array) -> Array:
    """μ + Γz at an index into the image."""
    mean = model.mean[where]
    return mean + (model.loadings[where].reshape(-1, model.rank) @ z).reshape(mean.shape)


def logit_unit(model: "FactorModel") -> float:
    """A typical distance from a pixel's lowest logit to its highest, so that scale drops out."""
    mean, loadings = model.flat()
    some = np.linspace(0, len(mean) - 1, min(len(mean), UNIT_PIXELS)).astype(int)
    ranges = np.ptp(mean[some].astype(float), axis=1)
    swings = np.hypot.reduce(loadings[some] - loadings[some, :1].astype(float), axis=2, initial=0)
    return float(max(ranges.mean(), swings.mean()) or 1)  # the factors' if the mean is flat


@dataclass(frozen=True, eq=False)
class Bump:
    """φ(p) = height · (1 − distance²/radius²)₊² / (1 + unlikeness/ALIKE²), at each of `WIDTHS`.

    The unlikeness is the variance over the classes of μ(p) − μ(click), so a bump follows what
    the network takes to be one surface.
    """

    model: "FactorModel"
    pixel: Pixel
    radius: float
    height: float
    unit: float
    spacing: Array
    by_border: bool  # the wanted class is near, so the click may only mean to move a border

    @property
    def window(self) -> Window:
        return _window(self.pixel, self.radius / self.spacing, self.model.shape)

    def at(self, pixels: Array) -> tuple[Array, Array]:
        """Which of `pixels` (axes, N) it reaches, and its heights there, (reached, widths)."""
        squares = _squared_distances(pixels, self.pixel, self.spacing)
        near = np.flatnonzero(squares < self.radius**2)
        radii = np.maximum(self.radius * WIDTHS, 1)[:, None]
        profiles = np.maximum(1 - squares[near] / radii**2, 0) ** 2
        flat = np.ravel_multi_index(tuple(pixels.take(near, axis=1)), self.model.shape)
        means = self.model.flat()[0].take(flat, axis=0).T.astype(float, order="C")
        unlikeness = ((means - self.model.mean[self.pixel][:, None]) / self.unit).var(axis=0)
        return near, (self.height * SHARES[:, None] * profiles / (1 + unlikeness / ALIKE**2)).T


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
    squares = _squared_distances(np.ogrid[window], pixel, spacing)
    logits = logits_at(model, pixel, z)
    has_label = logits_at(model, window, z).argmax(axis=-1) == label
    across_border = has_label != (logits.argmax() == label)
    depth = min(math.sqrt(squares[across_border].min(initial=math.inf)), deepest)
    height = math.hypot(LEAST_HEIGHT, HEIGHT_PER_GAP * (logits.max() - logits[label]) / unit)
    radius = LEAST_RADIUS + RADIUS_PER_DEPTH * depth
    return Bump(model, pixel, radius, height, unit, spacing, depth < deepest)


def _squared_distances(axes: Any, pixel: Pixel, spacing: Array) -> Any:
    offsets = zip(axes, pixel, spacing, strict=True)
    return sum(((axis - centre) * step) ** 2 for axis, centre, step in offsets)


def _window(pixel: Pixel, reach: Array, shape: tuple[int, ...]) -> Window:
    return tuple(
        slice(max(centre - int(steps), 0), min(centre + int(steps) + 1, side))
        for centre, steps, side in zip(pixel, reach, shape, strict=True)
    )
