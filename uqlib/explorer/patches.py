"""What the browser needs to compute argmax(μ + Γz) for a box of the image.

Every image counts as a volume here: (H, W) is (1, H, W), and a line is (1, 1, W).
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array
from .._chunks import chunks
from ..factors import FactorModel
from ..viz.pictures import image_picture, raters_picture
from .state import ExplorerState

REACH = 4  # of a slider, either way
LEAST_RADIUS = 6  # at rank 10, one sample in ten thousand has a longer z
LEVELS = 2**15 - 1  # each pixel's largest |Δμ| or |ΔΓ| is sent as this whole number
PROBE = 2048  # pixels from which the number of rivals is estimated
Box = Sequence[tuple[int, int]]  # (start, stop) on three axes


class Plan(NamedTuple):
    box: Box
    step: int  # between points, along each axis
    radius: float | None  # the labels are exact for ‖z‖ up to here; None for any
    region: int | None  # whose sliders


class Budget(NamedTuple):
    """A patch is thinned until it has at most so many points, and values of Δμ and ΔΓ."""

    points: int
    values: int


OVERVIEW = Budget(150_000, 4_500_000)
DETAIL = Budget(1_500_000, 12_000_000)
EXPORT = Budget(20_000_000, 60_000_000)


def padded(values: Sequence[Any], fill: Any) -> list[Any]:
    return [*[fill] * (3 - len(values)), *values]


def step_for(box: Box, most: float, step: int = 1) -> int:
    """The smallest step, from `step`, that leaves at most so many points of a box."""
    while math.prod(len(range(*side, step)) for side in box) > max(most, 1):
        step += 1
    return step


def corners(box: Sequence[slice]) -> list[tuple[int, int]]:
    return padded([(int(side.start), int(side.stop)) for side in box], (0, 1))


class Patches:
    """Cuts patches out of one image, for the sliders of one region or else of the whole."""

    def __init__(self, state: ExplorerState) -> None:
        self.state, self.shape = state, padded(state.given.shape, 1)
        self.whole = [(0, side) for side in self.shape]

    @cached_property
    def image(self) -> Array | None:
        """The image as RGB, (P, 3)."""
        image, shape = self.state.given.image, self.state.given.shape
        if image is None:
            return None
        if image.dtype != np.uint8 or image.max() <= 1:  # 8-bit pictures need no stretching
            image = image_picture(image, shape)
        bands = image.reshape(math.prod(shape), -1)
        return bands[:, :3] if bands.shape[1] >= 3 else bands[:, [0, 0, 0]]

    def reach(self, region: int | None) -> Array:
        return np.maximum(np.abs(self.state.values(region)), REACH)

    def key(self, region: int | None) -> tuple[Any, ...]:
        """Equal for two moments that differ only in the sliders on show, and so share patches."""
        state = self.state
        sets = [None, *range(len(state.regions))]
        fixed = [state.values(other).tolist() for other in sets if other != region]
        turns = [state.model.rotation.tolist(), *((r.box, id(r.rotation)) for r in state.regions)]
        return region, fixed, turns, state.local.residual, self.reach(region).tolist()

    def _lines(self, pixels: Array, region: int | None) -> tuple[Array, Array]:
        """Logits (n, C) with the sliders on show at 0, and their slopes (n, C, R) along them."""
        state, zero = self.state, np.zeros(self.state.given.rank)
        model, slopes = state.model, state.model.flat()[1][pixels]
        if region is None:
            return state.local.logits(model, zero, pixels), slopes
        own = state.regions[region]
        inside = own.holds(pixels, model.shape)
        slopes[inside], slopes[~inside] = slopes[inside] @ own.turn(model), 0
        return state.local.with_z(region, zero).logits(model, state.z, pixels), slopes

    def _rivals(self, pixels: Array, region: int | None, radius: float | None) -> list[Array]:
        """Each pixel's leader and count of rivals; each rival's class and line [Δμ, ΔΓ].

        A rival is a class that can pass the leader within the sliders' ends and ‖z‖ ≤ `radius`.
        """
        logits, slopes = self._lines(pixels, region)
        leader = logits.argmax(axis=1)
        top = np.arange(len(pixels)), leader
        gaps = logits - logits[top][:, None]
        slopes -= slopes[top][:, None]
        rows = slopes.reshape(gaps.size, -1)
        gains = np.abs(rows) @ self.reach(region).astype(rows.dtype)
        if radius is not None:
            gains = np.minimum(gains, radius * np.sqrt(np.einsum("nj,nj->n", rows, rows)))
        owners, classes = np.nonzero(gaps + gains.reshape(gaps.shape) > 0)
        lines = np.column_stack([gaps[owners, classes], slopes[owners, classes]])
        largest = np.zeros(len(pixels))  # a factor common to a pixel's lines changes no argmax
        np.maximum.at(largest, owners, np.abs(lines).max(axis=1))
        lines = np.rint(lines * (LEVELS / largest[owners, None])).astype("<i2")
        return [leader, np.bincount(owners, minlength=len(pixels)), classes, lines]

    def plan(self, box: Box, budget: Budget, region: int | None, least: int = 1) -> Plan:
        """The finest patch, from a step of `least`, that fits the budget.

        The far corners of the sliders' range bring in most rivals and are never plausible, so
        they are given up before any pixel is. One more move of any slider stays within the radius.
        """
        rng = np.random.default_rng(0)
        places = [rng.integers(*side, size=PROBE) for side in box]
        probe = np.asarray(np.ravel_multi_index(places, self.shape))
        near = max(math.ceil(math.hypot(*self.state.values(region), REACH)), LEAST_RADIUS)
        for radius, values in (None, min(budget.values, DETAIL.values)), (near, budget.values):
            values_a_point = self._rivals(probe, region, radius)[3].size / PROBE
            step = step_for(box, min(budget.points, values / max(values_a_point, 1)), least)
            if step == least:
                break
        return Plan(box, step, radius, region)

    def _blocks(self, array: Array, box: Box, step: int) -> Array:
        """The box of an array (*S,) as blocks with sides of `step`: (*grid, pixels a block)."""
        part = array.reshape(self.shape)[tuple(slice(*side) for side in box)]
        steps = np.minimum(step, part.shape)
        part = np.pad(part, [(0, extra) for extra in np.negative(part.shape) % steps], "edge")
        grid = part.shape // steps
        blocks = part.reshape(np.column_stack([grid, steps]).ravel()).transpose(0, 2, 4, 1, 3, 5)
        return blocks.reshape(*grid, -1)

    def picks(self, box: Box, step: int, thin: bool = False) -> Array:
        """A pixel for each block: its first, or with `thin` one of the rarest class in it."""
        places = list(np.ix_(*(np.arange(*side, step) for side in box)))
        if thin and step > 1:
            state, steps = self.state, [min(step, stop - start) for start, stop in box]
            frequency = state.areas.argsort(kind="stable").argsort().astype(np.uint16)
            rarest = frequency[self._blocks(state.segmentation, box, step)].argmin(axis=-1)
            places = [a + b for a, b in zip(places, np.unravel_index(rarest, steps), strict=True)]
        return np.asarray(np.ravel_multi_index(places, self.shape))

    def cut(self, plan: Plan, *, thin: bool = True) -> dict[str, Any]:
        """A `PatchData` of explorer.js: one real pixel for each block with sides of the step."""
        box, step, radius, region = plan
        model, result, picks = self.state.model, self.state.result, self.picks(box, step, thin)
        pixels = picks.ravel()
        size = max(2**19 // (model.n_classes * model.rank), 1)  # a chunk stays in the cache
        pieces = [self._rivals(pixels[part], region, radius) for part in chunks(len(pixels), size)]
        leaders, counts, rivals, lines = map(np.concatenate, zip(*pieces, strict=True))
        arrays = {"leaders": leaders, "counts": counts, "rivals": rivals}
        arrays["mean"] = model.flat()[0][pixels].argmax(axis=1)
        if result is not None:
            arrays["clusters"] = self._blocks(result.cluster_labels, box, step).max(axis=-1)
        arrays = {name: array.astype("<u2") for name, array in arrays.items()} | {"lines": lines.T}
        if self.image is not None:
            arrays["image"] = self.image[pixels]
        if model.labels is not None:
            raters = model.labels.reshape(-1, math.prod(model.shape))[:, pixels]
            arrays["truth"] = raters_picture(raters, pixels.shape, model.colors)
        grid = {"box": [list(side) for side in box], "step": step, "shape": list(picks.shape)}
        buffers = {name: array.tobytes() for name, array in arrays.items()}
        return grid | {"radius": radius, "arrays": buffers}


def likeliest(model: FactorModel, pixels: Any, most: int = 3) -> tuple[Array, Array]:
    """The classes with the largest expected softmax at flat indices, and those percentages."""
    mean, loadings = (array[pixels] for array in model.flat())
    diag = None if model.diag is None else model.diag.reshape(-1, model.n_classes)[pixels]
    chances = FactorModel(mean, loadings, diag, class_axis=-1).probabilities()
    classes = np.argsort(-chances, axis=1, kind="stable")[:, :most]
    return classes, np.rint(100 * np.take_along_axis(chances, classes, axis=1)).astype(int)
