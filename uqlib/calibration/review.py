"""Which images to look at first."""

from typing import Any

import numpy as np

from .._checks import Array, Seed, as_finite
from ._inputs import as_prediction


def expected_error(model: Any, *, rng: Seed = 0) -> float:
    """The 1 − IoU that a model expects of its own prediction, from 0 to 1. It needs no labels.

    With p the expected softmax and ŷ the one-hot prediction, a class's soft IoU is
    Σ p·ŷ / Σ (p + ŷ − p·ŷ). It is averaged over the predicted classes, or taken for class 1
    alone if there are two. `model` is a `FactorModel`, or probabilities (*S, C).
    """
    probabilities, labels = as_prediction(model, rng)
    classes = probabilities.shape[-1]
    p, labels = probabilities.reshape(-1, classes), labels.ravel()
    area = np.bincount(labels, minlength=classes)
    both = np.bincount(labels, p[np.arange(len(p)), labels], classes)
    scored = slice(1 if classes == 2 else 0, None)
    area, both, expected = area[scored], both[scored], p.sum(axis=0)[scored]
    if not area.any():  # an empty mask is right only if the truth is empty too
        return float(-np.expm1(-expected[0]))
    return float(1 - np.mean(both[area > 0] / (area + expected - both)[area > 0]))


def review_curve(expected: Any, errors: Any) -> tuple[Array, Array]:
    """The share of images reviewed, and the mean error left in the whole set, each (N + 1,).

    Images are reviewed from the highest `expected` down, and a reviewed image has no error.
    Images that tie are reviewed in no particular order, so they share their mean error.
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
