"""Clicks as evidence: the posterior mean of the factors and of a local residual."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._checks import Array, per_axis
from ..._chunks import chunks
from .bumps import WIDTHS, Bump, Window, logit_unit, logits_at, place_bump
from .clicks import Pixel, read_clicks
from .truncation import pull

if TYPE_CHECKING:
    from ..model import FactorModel

MAX_CLICKS = 1000  # the time grows with the cube of their number
FIRST_RIVALS, FIRST_LEADS = 6, 400  # a click and in all; weaker rivals join if they would win
SD_PER_GAP = 0.5  # by a border, t gives the most mistaken lead this standard deviation
LEAST_GAP, LEAST_LEAD = 0.05, 1e-4  # in `logit_unit`s


@dataclass(frozen=True, eq=False)
class Edit:
    """A model after clicks: logits = μ + Γz + residual. Maps are computed on first use."""

    model: "FactorModel"
    clicks: dict[Pixel, int]
    z: Array  # (R,)
    temperature: float
    bumps: list[Bump] = field(repr=False)
    weights: Array = field(repr=False)  # (clicks, widths, C): each bump's height for each class

    @property
    def windows(self) -> list[Window]:
        """A tuple of slices round each click. The residual is 0 outside them."""
        return [bump.window for bump in self.bumps]

    def residual(self, where: Any = ...) -> Array:
        """The local part of the logits, (*S, C), or only at `where`, any index into S."""
        shape = self.model.shape
        axes = np.indices(shape, sparse=True)
        picked = np.array([np.broadcast_to(axis, shape)[where] for axis in axes])
        pixels = picked.reshape(len(shape), -1)
        residual = np.zeros((pixels.shape[1], self.model.n_classes))
        firsts, lasts = pixels.min(axis=1, initial=max(shape)), pixels.max(axis=1, initial=0)
        for bump, weights in zip(self.bumps, self.weights, strict=True):
            spans = zip(bump.window, firsts, lasts, strict=True)
            if all(span.start <= last and first < span.stop for span, first, last in spans):
                near, heights = bump.at(pixels)
                residual[near] = residual.take(near, axis=0) + heights @ weights
        return residual.reshape(*picked.shape[1:], self.model.n_classes)

    @cached_property
    def logits(self) -> Array:
        """μ + Γz + residual, (*S, C)."""
        logits = self.model.logits(self.z)
        for pixels in self._touched():
            logits[pixels] += self.residual(pixels)
        return logits

    @cached_property
    def labels(self) -> Array:
        """The class with the highest of `logits`, (*S,)."""
        labels = self.model.predict(self.z)
        for pixels in self._touched():
            logits = logits_at(self.model, pixels, self.z) + self.residual(pixels)
            labels[pixels] = logits.argmax(axis=1)
        return labels

    def _touched(self) -> list[tuple[Array, ...]]:
        """The pixels in any window, a few thousand at a time."""
        touched = np.zeros(self.model.shape, bool)
        for window in self.windows:
            touched[window] = True
        flat = np.flatnonzero(touched)
        return [np.unravel_index(flat[part], touched.shape) for part in chunks(len(flat), 8192)]


def edit(
    model: "FactorModel", clicks: Mapping[Any, int | str], z: Any = None, *, spacing: Any = 1
) -> Edit:
    """The segmentation after clicks {pixel: class}, starting from the factors `z`.

    Each click i adds local factors of its own, the bumps φᵢ, to the model:

        η(p) = μ(p) + Γ(p) z′ + Σᵢ φᵢ(p) wᵢ,    z′ ~ N(z, t²I),  wᵢ ~ N(0, t²I).

    A click says that η[pixel, class] > η[pixel, k] for every other k, and the `Edit` holds the
    posterior mean: `.labels` (*S,), `.logits` (*S, C) and `.z` (R,). Where a factor explains a
    click, its whole region follows; otherwise the change stays near the click. Every click is
    honoured, and their order does not matter. A class is an index or a name. Give `spacing`,
    one length for each axis, if the pixels are not square.

    The temperature t is 1, unless every click lies by a border and was only narrowly wrong.
    Then the prediction is evidently close, and t shrinks so that the border does not overshoot.
    """
    wanted, z = read_clicks(model, clicks), model._factors(z)
    spacing = per_axis(spacing, len(model.shape), "spacing")
    if len(wanted) > MAX_CLICKS:
        raise ValueError(f"an edit takes at most {MAX_CLICKS} clicks, got {len(wanted)}")
    if not wanted:
        return Edit(model, {}, z, 1.0, [], np.zeros((0, 0, model.n_classes)))

    unit, pixels = logit_unit(model), np.transpose(list(wanted))
    bumps = [place_bump(model, pixel, k, z, unit, spacing) for pixel, k in wanted.items()]
    heights = np.zeros((len(bumps), len(bumps), len(WIDTHS)))  # at click, of click, width
    for index, bump in enumerate(bumps):
        near, values = bump.at(pixels)
        heights[near, index] = values
    move, weights, temperature = _condition(
        logits_at(model, tuple(pixels), z) / unit,
        model.loadings[tuple(pixels)].astype(float) / unit,
        heights,
        np.array(list(wanted.values())),
        all(bump.by_border for bump in bumps),
    )
    return Edit(model, wanted, z + move, float(temperature), bumps, unit * weights)


def _condition(
    logits: Array, loadings: Array, heights: Array, labels: Array, by_border: bool
) -> tuple[Array, Array, float]:
    """E[z′ − z], E[w] and t, given that each row of `logits` (clicks, C) is won by its label."""
    clicks, onehot = np.arange(len(labels)), np.eye(logits.shape[1])
    is_rival = onehot[labels] == 0
    overlap = np.tensordot(heights, heights, ((1, 2), (1, 2)))
    ranks = np.argsort(np.where(is_rival, -logits, np.inf), kind="stable").argsort()
    watched = is_rival & (ranks < min(FIRST_RIVALS, FIRST_LEADS / len(labels)))
    while True:
        click, rival = np.nonzero(watched)
        contrast = onehot[labels[click]] - onehot[rival]  # a lead is contrast · logits
        slopes = loadings[click, labels[click]] - loadings[click, rival]
        covariance = slopes @ slopes.T + overlap[np.ix_(click, click)] * (contrast @ contrast.T)
        before = (contrast * logits[click]).sum(axis=1)
        needed = SD_PER_GAP * (LEAST_GAP - before.clip(max=0)) / np.sqrt(covariance.diagonal())
        temperature = min(needed.max(), 1) if by_border else 1
        alpha = temperature**2 * pull(before, temperature**2 * covariance)
        move = alpha @ slopes
        weights = np.tensordot(heights[click], alpha[:, None] * contrast, (0, 0))
        after = logits + loadings @ move + np.tensordot(heights, weights)
        leads = np.where(is_rival, after[clicks, labels, None] - after, np.inf)
        if watched[leads <= 0].all():
            break
        watched |= leads <= 0
    # The mean is approximate. The narrowest bump covers its click alone, and makes up any lack.
    lack = (LEAST_LEAD - leads.min(axis=1)).clip(0)
    weights[clicks, -1, labels] += lack / heights[clicks, clicks, -1]
    return move, weights, temperature
