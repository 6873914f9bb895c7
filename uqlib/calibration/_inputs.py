"""Predictions and their labels, one image at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat, zip_longest
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array, Seed, as_finite, warn
from .._progress import progress_bar
from ..factors import FactorModel
from ..factors.model import check_model
from ..io import Raster, as_raster

VOID = -1
SUM_TOLERANCE = 0.01  # float16 and 8-bit files round this much
UNKNOWN: Any = float("inf")  # the length of a generator
_MISSING = object()


class Prediction(NamedTuple):
    probabilities: Array  # (*S, C)
    labels: Array  # (*S,)


def as_prediction(model: Any, rng: Seed = 0) -> Prediction:
    """From a `FactorModel`, or from any network's probabilities (*S, C)."""
    if not hasattr(model, "__array__") and not isinstance(model, list | tuple):
        return Prediction(check_model(model).probabilities(rng=rng), model.predict())
    array = as_finite(model, "probabilities").astype(float)
    if array.ndim < 2 or array.min() < 0 or np.abs(array.sum(axis=-1) - 1).max() > SUM_TOLERANCE:
        raise ValueError(
            "a model must be a FactorModel, or probabilities (*S, C) that sum to 1 over C; is this "
            f"array of shape {array.shape} logits, or channel-first?"
        )
    return Prediction(array, array.argmax(axis=-1))


def as_raters(labels: Any, prediction: Prediction, ignore_index: int | None) -> Array:
    """Labels as (raters, *S), with `VOID` for `ignore_index`, NaN and numbers of no class."""
    *shape, classes = prediction.probabilities.shape
    array = np.nan_to_num(as_raster(labels, "labels", "labels").array, nan=VOID)
    if tuple(shape) not in (array.shape, array.shape[1:]) or (array != array.astype(int)).any():
        raise ValueError(
            f"labels must be whole numbers of the model's shape {tuple(shape)}, with any raters "
            f"first, got {array.dtype} of shape {array.shape}"
        )
    array = array.astype(int).reshape(-1, *shape)
    return np.where((array < 0) | (array >= classes) | (array == ignore_index), VOID, array)


def labelled(
    models: Iterable[Any], labels: Any, ignore_index: int | None, rng: Seed, progress: bool
) -> Iterator[tuple[Prediction, Array]]:
    """Each prediction with its raters' labels. Raters and images with no label are left out."""
    if isinstance(models, FactorModel):
        models, labels = [models], None if labels is None else [labels]
    if isinstance(models, Mapping):
        labels = [labels[name] for name in models] if isinstance(labels, Mapping) else labels
        models = models.values()
    labels = labels.array if isinstance(labels, Raster) else labels
    if isinstance(labels, str | os.PathLike | Mapping):
        raise ValueError("labels must list one label map, or file, for each model in their order")
    pairs = (
        zip(models, repeat(None))
        if labels is None
        else zip_longest(models, labels, fillvalue=_MISSING)
    )
    seen, has_void = None, False
    with progress_bar(length_hint(models) or UNKNOWN, "images", progress) as advance:
        for index, (model, truth) in enumerate(pairs):
            if model is _MISSING or truth is _MISSING:
                shorter = "models" if model is _MISSING else "labels"
                raise ValueError(f"models and labels must pair up, but {shorter} end after {index}")
            prediction = as_prediction(model, rng)
            if (truth := getattr(model, "labels", None) if truth is None else truth) is None:
                raise ValueError(
                    f"model {index} carries no labels; pass labels, one for each model"
                )
            classes = prediction.probabilities.shape[-1]
            seen = np.zeros(classes, bool) if seen is None else seen
            if classes != len(seen):
                raise ValueError(
                    f"model {index} has {classes} classes, but the first has {len(seen)}"
                )
            raters = as_raters(truth, prediction, ignore_index)
            known = raters != VOID
            seen[raters[known]], has_void = True, has_void or not known.all()
            if known.any():
                yield prediction, raters[known.reshape(len(raters), -1).any(axis=1)]
            advance()
    if seen is not None and has_void and ignore_index is None and (not seen[0] or seen.sum() < 2):
        warn(
            f"labels outside 0 to {len(seen) - 1} were taken as void, which leaves the classes "
            f"{np.flatnonzero(seen).tolist()}. Do they count from 1, or mark a mask with 255? "
            "If void is meant, say so with ignore_index"
        )
