"""Predictions and their labels, one image at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import length_hint
from typing import Any

import numpy as np
from scipy import sparse

from .. import io
from .._checks import Array, Seed, as_mask
from .._progress import progress_bar
from ..factors import FactorModel, SparseProbabilities, as_class_names, check_model, count_labels

VOID = -1
SUM_TOLERANCE = 0.01  # float16 and 8-bit files round this much
UNKNOWN: Any = math.inf  # the length of a generator
LISTED = Mapping | list | tuple | str | os.PathLike | io.Raster  # all else is read as a stream
_ENDED: Any = object()


@dataclass(frozen=True, eq=False)
class Prediction(SparseProbabilities):
    """One image's probabilities, with its place. Missing pixels have no row in the table."""

    grid: io.Grid
    class_names: tuple[str, ...]
    present: Array  # (P,): not missing

    @property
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
    """A file's model or probabilities; anything else as it is."""
    from ..loading import load

    if not io.is_path(model):
        return model
    return load(model) if io.holds_model(model) else io.read_probabilities(model)


def as_prediction(model: Any, rng: Seed = 0) -> Prediction:
    """From a `FactorModel`, any network's probabilities (*S, C), or a file of either."""
    model = opened(model)
    if not hasattr(model, "__array__") and not isinstance(model, list | tuple):
        model = check_model(model)
        softmax, present = model.sparse_probabilities(rng=rng), np.ones(model.shape, bool).ravel()
        pixels, table = softmax.pixels, softmax.table
        if model.image is not None and np.isnan(model.image.min()):
            present = ~np.isnan(model.image).reshape(len(present), -1).any(axis=1)
            pixels, table = pixels[present[pixels]], table[present[pixels]]
        details = model.grid, model.class_names, present
        return Prediction(model.shape, softmax.winners, pixels, table, *details)
    if isinstance(model, list | tuple) and model and hasattr(model[0], "shape"):
        raise ValueError(
            f"model must be one image's prediction, got a list of {len(model)}; pass them one by "
            "one, or np.stack the slices of a volume"
        )
    raster = io.as_raster(model, "image", "probabilities")
    rows = raster.array.reshape(-1, *raster.shape[-1:]).astype(float)
    sums = rows.sum(axis=-1)
    if not 2 <= len(raster.shape) <= 4 or (rows < 0).any() or (abs(sums - 1) > SUM_TOLERANCE).any():
        raise ValueError(
            "probabilities must be (*S, C), with one to three axes S, and sum to 1 over C; is this "
            f"array of shape {raster.shape} logits, channel-first, or one class's alone?"
        )
    grid, present = replace(raster, bands=True, stacked=False).grid, ~np.isnan(sums)
    pixels, classes = np.flatnonzero(present), np.arange(rows.shape[1])
    starts = len(classes) * np.arange(len(pixels) + 1)
    entries = rows[present].ravel(), np.tile(classes, len(pixels)), starts
    table = sparse.csr_array(entries, (len(pixels), len(classes)))  # far quicker than from dense
    details = grid, unnamed(len(classes)), present
    return Prediction(grid.shape, rows.argmax(axis=1), pixels, table, *details)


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
    return np.where(known, array, np.int16(VOID)).astype(np.int16)


def predictions(
    models: Any, rng: Seed, progress: bool, **others: Any
) -> Iterator[tuple[Any, Any, Prediction, list[Any]]]:
    """Each model's key, itself, its prediction, and its partner in each of `others`."""
    if isinstance(models, LISTED) and not isinstance(models, Mapping):
        models = io.collect(models, "models", io.predictions_in)
    partners = [_in_order(models, given, name) for name, given in others.items()]
    stream = models.items() if isinstance(models, Mapping) else enumerate(models)
    names: tuple[str, ...] = ()
    with progress_bar(length_hint(models) or UNKNOWN, "images", progress) as advance:
        for index, (entry, *rest) in enumerate(zip_longest(stream, *partners, fillvalue=_ENDED)):
            for name, one in zip(["models", *others], [entry, *rest], strict=True):
                if one is _ENDED:
                    raise ValueError(f"each model needs a partner, but {name} end after {index}")
            with about(entry[0]):
                prediction = as_prediction(model := opened(entry[1]), rng)
                check_classes(prediction, names or prediction.class_names, "an earlier one")
            if names == unnamed(len(names)):
                names = prediction.class_names
            yield entry[0], model, replace(prediction, class_names=names), rest
            advance()


def _in_order(models: Any, given: Any, name: str) -> Iterable[Any]:
    """`given` in the order of `models`. Streams have no names, and are never held whole."""
    if not isinstance(given, LISTED):
        return given
    items = io.collect(given, name)
    if not isinstance(models, Mapping):
        return items.values()
    keys = io.Items(dict.fromkeys(models), getattr(models, "has_names", True))
    return io.pair(keys, items, name).values()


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
    others = {"labels": labels, "masks": masks}
    others = {name: one for name, one in others.items() if one is not None}
    if isinstance(models, FactorModel):
        models, others = [models], {name: [one] for name, one in others.items()}
    for key, model, prediction, partners in predictions(models, rng, progress, **others):
        given = dict(zip(others, partners, strict=True))
        with about(key):
            if (truth := given.get("labels")) is None:
                if (own := getattr(model, "labels", None)) is None:
                    raise ValueError("it carries no labels; pass labels, one for each model")
                truth = np.where(own == VOID, np.nan, own)
            raters = as_raters(truth, prediction, ignore_index)
            inside = region(prediction, given.get("masks"))
        raters[:, ~inside] = VOID
        yield prediction, raters[(raters != VOID).any(axis=1)], inside


def count_missing(prediction: Prediction, raters: Array, inside: Array) -> int:
    """Pixels with no prediction, and those of the region that no rater labelled."""
    return int((~prediction.present | (inside & (raters == VOID).all(axis=0))).sum())
