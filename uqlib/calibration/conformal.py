"""Ranges for areas, and sets of labels, that hold as often as they say."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from .._checks import Array, Seed, as_mask, check_level, per_axis
from ..io import as_raster
from ..io.archive import save_archive
from ..io.storage import PathLike
from ._inputs import VOID, Prediction, as_prediction, labelled

# The probabilities at which a label set may be cut: from 0, and dense towards both ends.
CUTS = np.append(0, special.expit(np.linspace(-20, 20, 4001)))
ROUNDING = 1e-9  # 10 · (1 − 0.9) is a little less than 1
MM3_PER_ML = 1000


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `calibrate` learnt from labelled images, to apply to new ones.

    Its promises are averages over images that are exchangeable with those: drawn the same way,
    and predicted by the same network. They hold for no single image, and for no other scanner.
    """

    level: float
    n_images: int
    margins: Array = field(repr=False)  # (C,): half of each class's range, in spreads
    cut: float  # the least probability that a label set admits
    class_cuts: Array = field(repr=False)  # (C,): the same with `per_class`
    seed: int = field(repr=False)  # of the points behind `model.probabilities`

    @property
    def n_classes(self) -> int:
        return len(self.margins)

    def area_range(self, model: Any, *, spacing: Any = None, mask: Any = None) -> Array:
        """The least and the most area of each class, (C, 2), in the image or inside `mask`.

        Each class's range holds its true area with a chance of at least `level`. Areas are in
        pixels; given `spacing` in mm, they are in mm² for an image and in mL for a volume.
        """
        probabilities = self._predict(model).probabilities
        shape = probabilities.shape[:-1]
        inside = as_mask(None if mask is None else as_raster(mask, "mask", "mask").array, shape)
        area, spread = _area_and_spread(probabilities[inside])
        ends = area[:, None] + np.outer(self.margins * spread, [-1, 1])
        pixels = ends.round().clip(0, inside.sum())  # true areas are whole, so none is lost
        if spacing is None:
            return pixels
        size = per_axis(spacing, len(shape), "spacing").prod()
        return pixels * (size / MM3_PER_ML if len(shape) == 3 else size)

    def label_sets(self, model: Any, *, per_class: bool = False) -> Array:
        """The classes that cannot be ruled out at each pixel, (*S, C); always the predicted one.

        On average they hold the true class at a share `level` of an image's pixels. A large
        background can meet that alone; with `per_class` it holds for each class's own pixels,
        in the images that have the class. A class that few images had is never ruled out.
        """
        probabilities, labels = self._predict(model)
        likely = probabilities >= (self.class_cuts if per_class else self.cut)
        return likely | (labels[..., None] == np.arange(self.n_classes))

    def save(self, path: PathLike) -> None:
        """Write it to a versioned .npz file, atomically; `uq.load` reads it."""
        arrays = {"margins": self.margins, "class_cuts": self.class_cuts}
        details = {key: getattr(self, key) for key in ("level", "n_images", "cut", "seed")}
        save_archive(path, "calibration", arrays, **details)

    def _predict(self, model: Any) -> Prediction:
        prediction = as_prediction(model, self.seed)
        if (classes := prediction.probabilities.shape[-1]) != self.n_classes:
            raise ValueError(
                f"the model has {classes} classes, but the calibration {self.n_classes}"
            )
        return prediction


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> Calibration:
    """The calibration in a file of `Calibration.save`."""
    details = {key: header[key] for key in ("level", "n_images", "cut", "seed")}
    return Calibration(margins=arrays["margins"], class_cuts=arrays["class_cuts"], **details)


def calibrate(
    models: Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    level: float = 0.9,
    ignore_index: int | None = None,
    rng: Seed = 0,
    progress: bool = True,
) -> Calibration:
    """Learn from labelled images, which training never saw, how far the model is off.

    `models` is any iterable of `FactorModel`s, or of probabilities (*S, C), read one at a time.
    `labels` gives each an array (*S,) or (raters, *S), or files; by default its own labels.
    Pixels labelled `ignore_index`, or with no class's number, are void and left out of both the
    true and the predicted area. With several raters, the truth is one of them taken at random.

    Ranges and sets are the tightest whose misses on the n images, with one more for the new
    image, stay within (n + 1)(1 − level). For areas that is split conformal prediction (Vovk et
    al. 2005), and for sets conformal risk control (Angelopoulos et al. 2022). The image is the
    unit in both, since its pixels are not exchangeable.
    """
    level, seed = check_level(level, "level"), int(np.random.default_rng(rng).integers(2**32))
    scores, weights, n = [], [], 0
    misses: Any = 0
    images: Any = 0
    for prediction, raters in labelled(models, labels, ignore_index, seed, progress):
        n += 1
        for truth in raters:
            scores.append(_area_scores(prediction.probabilities, truth))
            weights.append(1 / len(raters))
        missed, present = _missed_shares(prediction, raters)
        misses, images = misses + missed, images + present

    if _allowed_misses(n, level) < 0:
        raise ValueError(
            f"a level of {level:g} needs at least {math.ceil(level / (1 - level) - ROUNDING)} "
            f"labelled images, got {n}"
        )
    worst_first = np.argsort(-np.array(scores), axis=0)
    forgiven = (np.cumsum(np.take(weights, worst_first), 0) <= _allowed_misses(n, level)).sum(0)
    margins = np.take_along_axis(np.array(scores), worst_first, 0)[forgiven, range(len(forgiven))]
    passing = (misses <= _allowed_misses(images, level)[:, None]).sum(axis=1)
    cuts = CUTS[(passing - 1).clip(0)]
    return Calibration(level, n, margins, float(cuts[-1]), cuts[:-1], seed)


def _allowed_misses(n: Any, level: float) -> Any:
    return (n + 1) * (1 - level) - 1 + ROUNDING


def _area_and_spread(probabilities: Array) -> tuple[Array, Array]:
    """Each class's expected area, and how far that tends to be off, from (pixels, C)."""
    return probabilities.sum(axis=0), 1 + (probabilities * (1 - probabilities)).sum(axis=0)


def _area_scores(probabilities: Array, truth: Array) -> Array:
    """By how many spreads each class's expected area misses the true one, (C,)."""
    area, spread = _area_and_spread(probabilities[truth != VOID])
    return np.abs(np.bincount(truth[truth != VOID], minlength=len(area)) - area) / spread


def _missed_shares(prediction: Prediction, raters: Array) -> tuple[Array, Array]:
    """The share of one image's pixels that each of `CUTS` would miss, averaged over its raters.

    It is (C + 1, cuts), for each class's pixels and then for all, with which of those it has.
    """
    classes = prediction.probabilities.shape[-1]
    shares, present = np.zeros((classes + 1, len(CUTS) + 1)), np.zeros(classes + 1)
    for rater in raters:
        known = rater != VOID
        truth, wrong = rater[known], (rater != prediction.labels)[known]
        chance = prediction.probabilities[known][np.arange(len(truth)), truth]
        lost = np.zeros(shares.shape)
        np.add.at(lost, (truth[wrong], np.searchsorted(CUTS, chance[wrong], side="right")), 1)
        lost[-1] = lost.sum(axis=0)
        sizes = np.append(np.bincount(truth, minlength=classes), len(truth))
        shares += lost / np.maximum(sizes, 1)[:, None]
        present += sizes > 0
    return shares.cumsum(axis=1)[:, :-1] / np.maximum(present, 1)[:, None], present > 0
