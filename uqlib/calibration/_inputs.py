"""Predictions and their labels, one image at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import io
from .._checks import Array, Seed, as_mask
from .._progress import progress_bar
from ..factors import FactorModel

VOID = -1
SUM_TOLERANCE = 0.01  # float16 and 8-bit files round this much
UNKNOWN: Any = math.inf  # the length of a generator
LISTED = Mapping | list | tuple | str | os.PathLike | io.Raster  # all else is read as a stream
_ENDED: Any = object()


class Prediction(NamedTuple):
    """An image's P pixels along one axis. Those not among `contested` are sure of their label."""

    grid: io.Grid
    class_names: tuple[str, ...]
    labels: Array  # (P,)
    present: Array  # (P,): not missing
    contested: Array  # (n,), ascending
    table: sparse.csr_array  # (n, C): their probabilities

    @property
    def n_classes(self) -> int:
        return len(self.class_names)

    def at(self, pixels: Array) -> Array:
        """The probabilities of a few pixels, (len(pixels), C)."""
        result = np.eye(self.n_classes)[self.labels[pixels]]
        listed = np.isin(pixels, self.contested)
        result[listed] = self.table[np.searchsorted(self.contested, pixels[listed])].toarray()
        return result

    def chance_of(self, classes: Array) -> Array:
        """Each pixel's probability of the class that `classes` (P,) gives it."""
        rows, result = self.table.tocoo(), (classes == self.labels).astype(self.table.dtype)
        fits = rows.col == classes[self.contested][rows.row]
        result[self.contested] = np.bincount(rows.row[fits], rows.data[fits], rows.shape[0])
        return result

    def most_probable(self) -> tuple[Array, Array]:
        """Each pixel's most probable class and that probability. `labels` are the mean logits'."""
        table, guess = self.table, self.labels.copy()
        top = np.maximum.reduceat(table.data, table.indptr[:-1])
        tops = np.where(table.data == top.repeat(np.diff(table.indptr)), table.indices, 2**15)
        guess[self.contested] = np.minimum.reduceat(tops, table.indptr[:-1])
        confidence = np.ones(len(guess), top.dtype)
        confidence[self.contested] = top
        return guess, confidence

    def areas(self, inside: Array) -> Array:
        return np.bincount(self.labels[inside], minlength=self.n_classes)

    def expected_areas(self) -> Array:
        """Σp over the pixels that are not missing, (C,)."""
        sure = self.present.copy()
        sure[self.contested] = False
        return self.areas(sure) + self.present[self.contested].astype(float) @ self.table

    def variances(self) -> sparse.csr_array:
        """p(1 − p) of the contested pixels, (n, C)."""
        result = self.table.copy()
        result.data *= (1 - result.data).clip(0)
        return result


def unnamed(classes: int) -> tuple[str, ...]:
    return tuple(f"class {k}" for k in range(classes))


def opened(model: Any) -> Any:
    """A file's model or probabilities; anything else as it is."""
    from ..loading import load

    if not io.is_path(model):
        return model
    return load(model) if io.holds_model(model) else io.read_probabilities(model)


def as_prediction(model: Any, rng: Seed = 0) -> Prediction:
    """From a `FactorModel`, any network's probabilities (*S, C), or a file of either."""
    model = opened(model)
    if isinstance(model, FactorModel):
        image = np.zeros(model.shape, bool) if model.image is None else model.image
        present = ~np.isnan(image).reshape(math.prod(model.shape), -1).any(axis=1)
        if not hasattr(model, "rivals"):  # TRANSITIONAL
            dense = as_prediction(model.probabilities(rng=rng))
            labels = model.predict().ravel()
            return dense._replace(class_names=model.class_names, labels=labels, present=present)
        softmax = model.sparse_probabilities(rng=rng)
        found = softmax.winners, present, softmax.pixels, softmax.table
        return Prediction(model.grid, model.class_names, *found)
    if isinstance(model, list | tuple) and model and hasattr(model[0], "shape"):
        raise ValueError(
            f"model must be one image's prediction, got a list of {len(model)}; pass them one by "
            "one, or np.stack the slices of a volume"
        )
    if not hasattr(model, "__array__") and not isinstance(model, list | tuple):
        advice = "; pass its .model" if hasattr(model, "model") else ""
        raise ValueError(f"model must be a FactorModel or probabilities, got {type(model)}{advice}")
    raster = io.as_raster(model, "image", "probabilities")
    rows = raster.array.reshape(-1, *raster.shape[-1:]).astype(float)
    present = ~np.isnan(rows).any(axis=-1)
    table = rows if present.all() else rows[present]
    is_whole = (table >= 0).all() and (np.abs(table.sum(axis=-1) - 1) <= SUM_TOLERANCE).all()
    if not (2 <= len(raster.shape) <= 4 and is_whole):
        raise ValueError(
            "probabilities must be (*S, C), with one to three axes S, and sum to 1 over C; is this "
            f"array of shape {raster.shape} logits, channel-first, or one class's alone?"
        )
    grid = replace(raster, bands=True, stacked=False).grid
    found = rows.argmax(axis=1), present, np.flatnonzero(present), sparse.csr_array(table)
    return Prediction(grid, unnamed(rows.shape[1]), *found)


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
    raster = io.as_raster(labels, "labels", "labels", len(prediction.grid.shape))
    io.common_grid({"the model": prediction, "labels": raster})
    array = raster.array.reshape(-1, len(prediction.labels))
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
            yield entry[0], model, prediction._replace(class_names=names), rest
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
