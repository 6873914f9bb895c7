"""Ranges for areas, and sets of labels, that hold as often as they say."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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

        Each range lies round the predicted area, and holds that class's true area with a chance
        of at least `level`. Areas are in pixels; given `spacing` in mm, they are in mm² for an
        image and in mL for a volume.
        """
        prediction = self._predict(model)
        shape = prediction.labels.shape
        inside = as_mask(None if mask is None else as_raster(mask, "mask", "mask").array, shape)
        area, spread = area_and_spread(prediction, inside)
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
    level = check_level(level, "level")
    seed = rng if isinstance(rng, int) else int(np.random.default_rng(rng).integers(2**32))
    pairs = labelled(models, labels, ignore_index, seed, progress)
    return fit((measure(prediction, raters) for prediction, raters in pairs), level, seed)


class Errors(NamedTuple):
    """All that calibration needs of one image."""

    scores: Array  # (raters, C): by how many spreads each area is off
    missed: Array  # (C + 1, cuts): the share that each cut misses of each class's pixels, and all
    present: Array  # (C + 1,): which of those rows have pixels


def measure(prediction: Prediction, raters: Array) -> Errors:
    scores = []
    for truth in raters:
        area, spread = area_and_spread(prediction, truth != VOID)
        scores.append(
            np.abs(np.bincount(truth[truth != VOID], minlength=len(area)) - area) / spread
        )
    return Errors(np.array(scores), *_missed_shares(prediction, raters))


def fit(images: Iterable[Errors], level: float, seed: int) -> Calibration:
    """The least margins, and the highest cuts, that miss no more than the level allows."""
    by_image = []
    missed: Any = 0
    present: Any = 0
    for image in images:
        by_image.append(image.scores)
        missed, present = missed + image.missed, present + image.present
    if (allowed := _allowed_misses(len(by_image), level)) < 0:
        raise ValueError(
            f"a level of {level:g} needs at least {math.ceil(level / (1 - level) - ROUNDING)} "
            f"labelled images, got {len(by_image)}"
        )

    scores = np.concatenate(by_image)
    weights = np.concatenate([np.full(len(raters), 1 / len(raters)) for raters in by_image])
    worst_first = np.argsort(-scores, axis=0)
    forgiven = (weights[worst_first].cumsum(axis=0) <= allowed).sum(axis=0)
    margins = np.take_along_axis(scores, worst_first, 0)[forgiven, np.arange(len(forgiven))]
    passing = (missed <= _allowed_misses(present, level)[:, None]).sum(axis=1)
    cuts = CUTS[(passing - 1).clip(0)]
    return Calibration(level, len(by_image), margins, float(cuts[-1]), cuts[:-1], seed)


def _allowed_misses(n: Any, level: float) -> Any:
    return (n + 1) * (1 - level) - 1 + ROUNDING


def area_and_spread(prediction: Prediction, inside: Array) -> tuple[Array, Array]:
    """Each class's predicted area, and its spread √(1 + Σp(1 − p)), each (C,).

    The spread is what independent pixels would give. It only shares the width out among images.
    """
    p = prediction.probabilities[inside]
    area = np.bincount(prediction.labels[inside], minlength=p.shape[1])
    return area, np.sqrt(1 + (p * (1 - p)).sum(axis=0))


def _missed_shares(prediction: Prediction, raters: Array) -> tuple[Array, Array]:
    """`Errors.missed`, averaged over the raters, and `Errors.present`."""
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
