"""Which images to look at first."""

from typing import Any

import numpy as np

from .._checks import Array, Seed, as_finite
from ._inputs import as_prediction, unnamed

STEPS = 1000  # of the threshold


def expected_error(model: Any, *, rng: Seed = 0) -> float:
    """The 1 − IoU that a model expects of its own prediction, from 0 to 1. It needs no labels.

    Pixels err together, so a class's true mask is taken to be {p > u}, for its probabilities p and
    one threshold u, uniform on (0, 1). The error is averaged over u and over the classes that are
    then predicted or true, without a class named "background", or class 0 of two unnamed ones.
    So a lesion that is not drawn counts by its highest probability, and faint doubt does not add
    up over a large image. `model` is a `FactorModel`, or probabilities (*S, C).

    >>> lesion = np.array([0.0, 0.49, 0.49, 0.0])
    >>> round(uq.expected_error(np.c_[1 - lesion, lesion]), 2)
    0.49
    """
    prediction = as_prediction(model, rng)
    classes, names = prediction.n_classes, prediction.class_names
    table, area = prediction.table, prediction.areas(prediction.present)
    is_drawn = table.indices == prediction.winners[prediction.owners]
    steps = np.rint(table.data.clip(0, 1) * STEPS).astype(int)
    shape = 2, classes, STEPS + 1  # outside and inside the class's mask, by probability
    cells = np.ravel_multi_index((is_drawn, table.indices, steps), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    counts[1, :, -1] += area - prediction.areas(prediction.pixels)  # the sure pixels
    added, kept = counts[..., :0:-1].cumsum(axis=-1)  # true pixels at each threshold

    scored = np.array([name.casefold() != "background" for name in names])
    scored[0] &= names != unnamed(2)
    union, kept = (area[:, None] + added)[scored], kept[scored]
    errors = (union - kept) / union.clip(1)
    return float(np.mean(errors.sum(axis=0) / (union > 0).sum(axis=0).clip(1)))


def review_curve(expected: Any, errors: Any) -> tuple[Array, Array]:
    """The share of images reviewed, and the mean error left in the whole set, each (N + 1,).

    Images are reviewed from the highest `expected` down, and a reviewed image has no error.
    Images that tie are reviewed in no particular order, so they share their mean error.

    >>> uq.calibration.review_curve([0.1, 0.9], errors=[0.2, 0.6])[1]
    array([0.4, 0.1, 0. ])
    """
    expected, errors = as_finite(expected, "expected"), as_finite(errors, "errors")
    if expected.ndim != 1 or expected.shape != errors.shape or not errors.size:
        raise ValueError(
            f"expected and errors must hold one number an image, got {expected.shape} and "
            f"{errors.shape}"
        )
    _, rank, ties = np.unique(expected, return_inverse=True, return_counts=True)
    mildest_first = np.repeat(np.bincount(rank, errors) / ties, ties)
    left = np.append(0, mildest_first.cumsum())[::-1] / len(errors)
    return np.linspace(0, 1, len(left)), left
