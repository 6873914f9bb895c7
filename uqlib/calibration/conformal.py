"""Ranges for areas, and sets of labels, that hold as often as they say."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .. import io
from .._checks import Array, Seed, check_level
from ._inputs import (
    VOID,
    Prediction,
    as_prediction,
    check_classes,
    count_missing,
    labelled,
    region,
    unnamed,
)

FORMAT = io.Archive("calibration", 2)
# The probabilities at which a label set may be cut: from 0, and dense towards both ends.
CUTS = np.append(0, special.expit(np.linspace(-20, 20, 4001)))
ROUNDING = 1e-9  # 10 · (1 − 0.9) is a little less than 1
# An image's size may lie beyond those seen by the factor by which they differ, within these limits.
SIZE_FACTORS = 1.05, 1.5


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `calibrate` learnt from labelled images, to apply to new ones.

    Its promises are averages over images that are exchangeable with those: drawn the same way,
    and predicted by the same network. They hold for no single image, and for no other scanner.
    """

    level: float
    n_images: int
    cut: float  # the least probability that a label set admits without `per_class`
    class_cuts: Array = field(repr=False)  # (C,): the same with it
    seed: int = field(repr=False)  # of the points behind `model.probabilities`
    class_names: tuple[str, ...] = field(repr=False)
    areas: Array = field(repr=False)  # (n, C): predicted, in each image
    n_raters: Array = field(repr=False)  # (n,)
    # Each rater's error of each area in yardsticks, (Σ n_raters, C). `mask_scores` are the most
    # in any mask; without them a mask counts as the image.
    scores: Array = field(repr=False)
    mask_scores: Array | None = field(repr=False, default=None)
    extent: tuple[int, int, int] | None = None  # the images' axes, and least and most pixels
    needs_mask: bool = False  # it was learnt inside `masks`
    n_missing: int = 0  # pixels with no label or no prediction

    @property
    def n_classes(self) -> int:
        return len(self.class_names)

    def area_range(self, model: Any, *, spacing: Any = None, mask: Any = None) -> Array:
        """The least and the most area of each class, (C, 2), in the image or inside `mask`.

        Each range lies round the predicted area, and holds that class's true area with a chance
        of at least `level`: among images where the class is not predicted, and in each of up to
        three groups by its predicted area. Where too few were seen, it is all that is possible.

        It holds for any mask, however chosen, since every error of the whole image might fall
        inside; `calibrate(masks=)` gives tighter ranges for masks of one kind. Areas are in the
        units of the model's grid or of `spacing` (mm², mL or ha), and otherwise in pixels.
        """
        prediction = self._predict(model)
        grid = prediction.grid
        if mask is not None:
            mask = io.as_raster(mask, "mask", "mask")
            grid = io.common_grid({"the model": grid, "mask": mask})
        return self._range(prediction, mask) * grid.units(spacing).scale

    def pixel_range(self, model: Any, *, mask: Any = None) -> Array:
        """`area_range` in pixels, whatever the grid."""
        return self._range(self._predict(model), mask)

    def label_sets(self, model: Any, *, per_class: bool = True) -> Array:
        """The classes that cannot be ruled out at each pixel, (*S, C); always the predicted one.

        On average over the images that have a class, the sets hold it at a share `level` of its
        own pixels. A class that few images had is never ruled out, nor any at a missing pixel.
        `per_class=False` promises that share of all pixels, which a background can meet alone.
        """
        prediction = self._predict(model)
        if not self.needs_mask:
            self._check_size(prediction.present)
        cuts = self.class_cuts if per_class else np.full(self.n_classes, self.cut)
        sets, table = np.tile(cuts <= 0, (len(prediction.winners), 1)), prediction.table
        sets[prediction.owners, table.indices] = table.data >= cuts[table.indices]
        sets[np.arange(len(sets)), prediction.winners] = sets[~prediction.present] = True
        return sets.reshape(*prediction.shape, -1)

    def save(self, path: io.PathLike) -> None:
        """Write it to a versioned .npz file, atomically; `uq.load` reads it."""
        details = {one.name: getattr(self, one.name) for one in fields(self)}
        keys = "class_cuts", "areas", "n_raters", "scores", "mask_scores"
        FORMAT.save(path, {key: details.pop(key) for key in keys}, **details)

    def _predict(self, model: Any) -> Prediction:
        prediction = as_prediction(model, self.seed)
        check_classes(prediction, self.class_names, "the calibration")
        if self.extent and len(prediction.shape) != self.extent[0]:
            raise ValueError(
                f"the calibration is for images of {self.extent[0]} axes, got one of shape "
                f"{prediction.shape}; pass one image at a time"
            )
        return prediction

    def _check_size(self, inside: Array) -> None:
        _, least, most = self.extent or (0, 0, math.inf)
        factor = np.clip(most / max(least, 1), *SIZE_FACTORS)
        if not least / factor <= inside.sum() <= most * factor:
            raise ValueError(
                f"the calibration is for {'masks' if self.needs_mask else 'images'} of {least:,} "
                f"to {most:,} pixels, got {inside.sum():,}; calibrate on ones of this size"
            )

    def _range(self, prediction: Prediction, mask: Any) -> Array:
        if self.needs_mask and mask is None:
            raise ValueError("the calibration was learnt inside masks; give a mask of their kind")
        inside = region(prediction, mask)
        measured, scores = inside, self.scores
        if mask is not None and self.mask_scores is not None:
            measured, scores = prediction.present, self.mask_scores
        self._check_size(measured)
        area, yardstick = area_and_yardstick(prediction, measured)
        half = self._margins(area, scores) * yardstick
        ends = prediction.areas(inside)[:, None] + np.outer(half, [-1, 1])
        return ends.round().clip(0, inside.sum())  # true areas are whole, so none is lost

    def _margins(self, area: Array, scores: Array) -> Array:
        """For each class, the margin among the images in the group of a new one of this `area`."""
        weights, margins = np.repeat(1 / self.n_raters, self.n_raters), []
        # The new image helps to set the edges, as each known one does: that keeps the level exact.
        for areas, own in zip(np.vstack([self.areas, area]).T, scores.T, strict=True):
            groups = _groups(areas, self.level)
            alike = np.repeat(groups[:-1] == groups[-1], self.n_raters)
            margins.append(_margin(own[alike], weights[alike], self.level))
        return np.array(margins)


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> Calibration:
    """The calibration in a file of `Calibration.save`."""
    if header["version"] == 1:  # one margin for each class: as if every image had scored it
        predicted = np.repeat([0, 1], header["n_images"])
        areas, scores = np.broadcast_arrays(predicted[:, None], arrays.pop("margins"))
        arrays = arrays | {"areas": areas, "n_raters": np.ones_like(predicted), "scores": scores}
        header = header | {"class_names": unnamed(len(arrays["class_cuts"]))}
    details: Any = {key: tuple(one) if type(one) is list else one for key, one in header.items()}
    del details["format"], details["version"]
    return Calibration(**details | arrays)


def calibrate(
    models: Any,
    labels: Any = None,
    *,
    level: float = 0.9,
    masks: Any = None,
    ignore_index: int | None = None,
    rng: Seed = 0,
    progress: bool = True,
) -> Calibration:
    """Learn from labelled images, which training never saw, how far the model is off.

    `models` is a list, dict, folder or generator of `FactorModel`s or probabilities (*S, C), read
    one at a time. `labels` gives each an array (*S,) or (raters, *S), or files, paired by name
    where both have names; by default its own labels. The truth is one rater, taken at random.
    A pixel labelled `ignore_index` or NaN might be of any class, which widens the ranges. `masks`
    gives each image a region, such as its labelled part: the promises are then for such regions.

    Ranges and sets are the tightest whose misses on the n images, with one more for the new
    image, stay within (n + 1)(1 − level). For areas that is split conformal prediction, within
    groups by predicted area (Mondrian; Vovk et al. 2005), and for sets conformal risk control
    (Angelopoulos et al. 2022).

    >>> chances = np.tile([0.8, 0.2], (9, 10, 10, 1))  # nine images, predicted all class 0
    >>> truth = [np.arange(100).reshape(10, 10) < missed for missed in range(9)]
    >>> uq.calibrate(chances, truth).area_range(chances[0])
    array([[ 92., 100.],
           [  0.,   8.]])
    """
    level = check_level(level, "level")
    seed = rng if isinstance(rng, int) else int(np.random.default_rng(rng).integers(2**32))
    images = labelled(models, labels, masks, ignore_index, seed, progress)
    fitted = fit((measure(*image) for image in images), level, seed)
    return fitted if masks is None else replace(fitted, needs_mask=True, mask_scores=None)


class Errors(NamedTuple):
    """All that calibration needs of one image."""

    scores: Array  # (raters, 2, C), in yardsticks: the error of each area, and the most in any mask
    area: Array  # (C,): predicted
    missed: Array  # (C + 1, cuts): the share that each cut misses of each class's pixels, and all
    present: Array  # (C + 1,): which of those rows have pixels
    class_names: tuple[str, ...]
    ndim: int
    size: int
    n_missing: int


def area_and_yardstick(prediction: Prediction, inside: Array) -> tuple[Array, Array]:
    """Each class's predicted area, and its yardstick √(1 + Σp(1 − p)), each (C,).

    That is the error that independent pixels would give. It only shares width out among images.
    """
    variances = prediction.variances() * inside[prediction.owners]
    variance = np.bincount(prediction.table.indices, variances, prediction.n_classes)
    return prediction.areas(inside), np.sqrt(1 + variance)


def measure(prediction: Prediction, raters: Array, inside: Array) -> Errors:
    area, yardstick = area_and_yardstick(prediction, inside)
    scores = np.empty((len(raters), 2, len(area)))
    for row, truth in zip(scores, raters, strict=True):
        void, hits = inside & (truth == VOID), prediction.areas(truth == prediction.winners)
        least = np.bincount(truth[truth != VOID], minlength=len(area))
        most = least + void.sum()
        row[0] = np.maximum(area - least, most - area)
        row[1] = np.maximum(area - hits, most - hits - prediction.areas(void))  # given, or denied
    missed, present = _missed_shares(prediction, raters)
    kind = prediction.class_names, len(prediction.shape), int(inside.sum())
    missing = count_missing(prediction, raters, inside)
    return Errors(scores / yardstick, area, missed, present, *kind, missing)


def fit(images: Iterable[Errors], level: float, seed: int) -> Calibration:
    """The images' scores, and the highest cuts that miss no more than the level allows."""
    known: list[Errors] = []
    missed: Any = 0
    present: Any = 0
    n_missing = 0
    for image in images:
        missed, present = missed + image.missed, present + image.present
        n_missing += image.n_missing
        if len(image.scores):
            known.append(image._replace(missed=missed[:0].copy()))  # too large to keep for each
    if _allowed_misses(len(known), level) < 0:
        raise ValueError(
            f"a level of {level:g} needs at least {math.ceil(level / (1 - level) - ROUNDING)} "
            f"labelled images, got {len(known)}"
        )
    if len({image.ndim for image in known}) > 1:
        raise ValueError("models must all have one number of axes; calibrate each kind apart")

    scores, sizes = np.concatenate([one.scores for one in known]), [one.size for one in known]
    passing = (missed <= _allowed_misses(present, level)[:, None]).sum(axis=1)
    cuts = CUTS[(passing - 1).clip(0)]
    sets = float(cuts[-1]), cuts[:-1], seed, known[-1].class_names
    return Calibration(
        level,
        len(known),
        *sets,
        areas=np.array([one.area for one in known]),
        n_raters=np.array([len(one.scores) for one in known]),
        scores=scores[:, 0],
        mask_scores=scores[:, 1],
        extent=(known[0].ndim, min(sizes), max(sizes)),
        n_missing=n_missing,
    )


def _allowed_misses(n: Any, level: float) -> Any:
    return (n + 1) * (1 - level) - 1 + ROUNDING


def _groups(areas: Array, level: float) -> Array:
    """0 for no area, else its third or half by size, or 1. Equal areas share a group."""
    ordered = np.sort(areas[areas > 0])
    least = max(30, 3 / (1 - level) - ROUNDING)  # with fewer, a margin rests on one or two images
    for count in range(min(3, int(len(ordered) / least)), 1, -1):
        groups = ordered[len(ordered) * np.arange(count) // count].searchsorted(areas, "right")
        if np.bincount(groups)[1:].min() >= least:  # ties can leave a group short
            return groups
    return np.sign(areas)


def _margin(scores: Array, weights: Array, level: float) -> float:
    """The largest score that is left once the allowed misses are forgiven."""
    worst_first, allowed = np.argsort(-scores), _allowed_misses(weights.sum(), level)
    left = scores[worst_first][weights[worst_first].cumsum() > allowed]
    return math.inf if allowed < 0 else left.max(initial=0)


def _missed_shares(prediction: Prediction, raters: Array) -> tuple[Array, Array]:
    """`Errors.missed`, averaged over the raters, and `Errors.present`."""
    classes = prediction.n_classes
    shares, present = np.zeros((classes + 1, len(CUTS) + 1)), np.zeros(classes + 1)
    for truth in raters:
        known = truth != VOID
        wrong = known & (truth != prediction.winners)
        lost, chance = np.zeros(shares.shape), prediction.chance_of(truth)[wrong]
        np.add.at(lost, (truth[wrong], np.searchsorted(CUTS, chance, side="right")), 1)
        lost[-1] = lost.sum(axis=0)
        sizes = np.append(np.bincount(truth[known], minlength=classes), known.sum())
        shares += lost / np.maximum(sizes, 1)[:, None]
        present += sizes > 0
    return shares.cumsum(axis=1)[:, :-1] / np.maximum(present, 1)[:, None], present > 0
