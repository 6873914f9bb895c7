"""Predictions and their labels, one image at a time."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from operator import length_hint
from typing import Any

import numpy as np
from scipy import sparse

from .. import io
from .._checks import Array, Seed, as_mask
from .._progress import progress_bar
from ..factors import FactorModel, SparseProbabilities, as_class_names, check_model, count_labels

VOID = -1
UNKNOWN: Any = math.inf  # the length of a generator
LISTED = Mapping | list | tuple | str | os.PathLike | io.Raster  # all else is read as a stream
_ENDED: Any = object()


@dataclass(frozen=True, eq=False)
class Prediction(SparseProbabilities):
    """One image's probabilities, with its place. Missing pixels have no row in the table."""

    grid: io.Grid
    class_names: tuple[str, ...]
    present: Array  # (P,): not missing

    @cached_property
    def owners(self) -> Array:
        """The flat index of the pixel of each of the table's entries."""
        return self.pixels.repeat(np.diff(self.table.indptr))

    def chance_of(self, classes: Array) -> Array:
        """Each pixel's probability of the class that `classes` (P,) gives it."""
        result = (classes == self.winners).astype(float)
        fits = self.table.indices == classes[self.owners]
        result[self.pixels] = np.add.reduceat(self.table.data * fits, self.table.indptr[:-1])
        return result

    def areas(self, inside: Array) -> Array:
        return count_labels(self.winners[inside], self.n_classes)

    def variances(self) -> Array:
        """p(1 − p) of each of the table's entries."""
        return self.table.data * (1 - self.table.data).clip(0)


def unnamed(classes: int) -> tuple[str, ...]:
    return as_class_names(None, classes) if classes else ()


def opened(model: Any) -> Any:
    """A `FactorModel`, or a `Raster` of probabilities (*S, C), from a file or as it was given."""
    from ..loading import load

    if isinstance(model, list | tuple) and model and hasattr(model[0], "shape"):
        raise ValueError(
            f"model must be one image's prediction, got a list of {len(model)}; pass them one by "
            "one, or np.stack the slices of a volume"
        )
    if io.is_path(model) and io.holds_model(model):
        return check_model(load(model))
    if io.is_path(model) or hasattr(model, "__array__") or isinstance(model, list | tuple):
        return io.read_probabilities(model)
    return check_model(model)


def as_prediction(model: Any, rng: Seed = 0) -> Prediction:
    """From a `FactorModel`, any network's probabilities, or a file of either."""
    model = opened(model)
    if isinstance(model, io.Raster):
        rows = model.array.reshape(-1, model.shape[-1])
        present, classes = ~np.isnan(rows.sum(axis=1)), rows.shape[1]
        winners, pixels, names = rows.argmax(axis=1), np.flatnonzero(present), unnamed(classes)
        starts = classes * np.arange(len(pixels) + 1)
        entries = rows[present].ravel(), np.tile(np.arange(classes), len(pixels)), starts
        table = sparse.csr_array(entries, (len(pixels), classes))  # far quicker than from dense
    else:
        softmax, names = model.sparse_probabilities(rng=rng), model.class_names
        winners, pixels, table = softmax.winners, softmax.pixels, softmax.table
        present = np.ones(len(winners), bool)
        if model.image is not None and np.isnan(model.image.min()):
            present = ~np.isnan(model.image).reshape(len(present), -1).any(axis=1)
            pixels, table = pixels[present[pixels]], table[present[pixels]]
    return Prediction(model.grid.shape, winners, pixels, table, model.grid, names, present)


def region(prediction: Prediction, mask: Any) -> Array:
    """The pixels (P,) that are not missing, and lie inside `mask` if there is one."""
    if mask is None:
        return prediction.present
    raster = io.as_raster(mask, "mask", "mask")
    io.common_grid({"the model": prediction, "mask": raster})
    return prediction.present & as_mask(raster.array).ravel()


def check_classes(prediction: Prediction, names: tuple[str, ...], owner: str) -> None:
    own = prediction.class_names
    if len(own) != len(names):
        raise ValueError(f"the model has {len(own)} classes, but {owner} {len(names)}")
    if own != names and unnamed(len(own)) not in (own, names):
        raise ValueError(f"the model has the classes {own}, but {owner} {names}")


def as_raters(labels: Any, prediction: Prediction, ignore_index: int | None) -> Array:
    """Labels as (raters, P), with `VOID` for `ignore_index` and for missing pixels."""
    raster = io.as_raster(labels, "labels", "labels", len(prediction.shape))
    io.common_grid({"the model": prediction, "labels": raster})
    array = raster.array.reshape(-1, len(prediction.winners))
    known = ~np.isnan(array) & (array != ignore_index if ignore_index is not None else True)
    if (stray := known & ~np.isin(array, np.arange(prediction.n_classes))).any():
        values = ", ".join(f"{value:g}" for value in np.unique(array[stray])[:5])
        raise ValueError(
            f"labels hold {values}, but the classes are 0 to {prediction.n_classes - 1}. Give a "
            "value that means void as ignore_index, or renumber with uq.io.read_labels(values=)"
        )
    if len(array) == prediction.n_classes and (array.sum(axis=0) == 1).all():
        raise ValueError("labels are one-hot, and would pass for raters; give their argmax(axis=0)")
    return np.where(known, array, np.int16(VOID)).astype(np.int16)


def listed(models: Any) -> Any:
    """A dict of the models, or their stream, which has no names and is never held whole."""
    return io.collect(models, "models", io.predictions_in) if isinstance(models, LISTED) else models


def predictions(models: Any, rng: Seed, progress: bool) -> Iterator[tuple[Any, Any, Prediction]]:
    """Each of the `listed` models' key, itself, and its prediction."""
    names: tuple[str, ...] = ()
    with progress_bar(length_hint(models) or UNKNOWN, "images", progress) as advance:
        for key, given in models.items() if isinstance(models, Mapping) else enumerate(models):
            with about(key):
                prediction = as_prediction(model := opened(given), rng)
                check_classes(prediction, names or prediction.class_names, "an earlier one")
            if names == unnamed(len(names)):
                names = prediction.class_names
            yield key, model, replace(prediction, class_names=names)
            advance()


def partners(models: Any, given: Any, name: str) -> Iterator[Any]:
    """`given` in the order of the `listed` models."""
    if not isinstance(given, LISTED):
        return repeat(None) if given is None else iter(given)
    items = io.collect(given, name)
    return iter((io.pair(models, items, name) if isinstance(models, io.Items) else items).values())


@contextmanager
def about(key: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"image {key!r}: {error}") from error


def labelled(
    models: Any, labels: Any, masks: Any, ignore_index: int | None, rng: Seed, progress: bool
) -> Iterator[tuple[Prediction, Array, Array]]:
    """Each prediction, its raters' labels (raters, P), and the region (P,) that counts.

    Labels are void outside that region, and raters who labelled nothing in it are left out.
    """
    if isinstance(models, FactorModel):
        models, labels, masks = (None if one is None else [one] for one in (models, labels, masks))
    models = listed(models)
    truths, regions = partners(models, labels, "labels"), partners(models, masks, "masks")
    for key, model, prediction in predictions(models, rng, progress):
        truth, mask = next(truths, _ENDED), next(regions, _ENDED)
        with about(key):
            if truth is _ENDED or mask is _ENDED:
                raise ValueError("there are more models than labels, or than masks")
            if truth is None:
                if (own := getattr(model, "labels", None)) is None:
                    raise ValueError("it carries no labels; pass labels, one for each model")
                truth = np.where(own == VOID, np.nan, own)
            raters, inside = as_raters(truth, prediction, ignore_index), region(prediction, mask)
        raters[:, ~inside] = VOID
        yield prediction, raters[(raters != VOID).any(axis=1)], inside
    if next(truths, None) is not None or next(regions, None) is not None:
        raise ValueError("there are fewer models than labels, or than masks")


def count_missing(prediction: Prediction, raters: Array, inside: Array) -> int:
    """Pixels with no prediction, and those of the region that no rater labelled."""
    return int((~prediction.present | (inside & (raters == VOID).all(axis=0))).sum())
