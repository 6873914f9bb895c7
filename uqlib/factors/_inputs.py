"""Checks and conversions of what a `FactorModel` is built from."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._checks import Array, as_array, as_finite, warn
from ..io import as_raster

# Okabe & Ito's colours for colour-blind readers, then some of Paul Tol's.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#56b4e9", "#d55e00", "#999999"),
    *("#332288", "#882255", "#999933", "#ffffff"),
)


def check_classes_last(shape: tuple[int, ...], name: str, draws: tuple[int, ...] = ()) -> None:
    """Stop if the last axis of `shape`, meant as (*S, C), looks like a side of the image."""
    first, last, ndim = shape[0], shape[-1], len(shape)
    square = ndim > 2 and last == shape[-2] >= max(8, 2 * first)
    slab = ndim == 4 and 4 * first <= last <= min(shape[1:3])
    batch = "Drop the first axis if it is a batch of one. " * (first == 1 and ndim > 2)
    message = (
        f"{name} has shape {draws + shape}, which looks channel-first or without a class axis, "
        f"but ({'N, ' * len(draws)}*S, C) is expected. {batch}Give FactorModel "
        f"class_axis={len(draws)}, add an axis of 1 for a single logit, or give class_axis=-1 if "
        f"there really are {last} classes"
    )
    if square or slab or (last > 20 and last >= min(shape[:-1])):
        raise ValueError(message)
    if ndim > 2 and max(12, 4 * first) <= min(shape[1:]):  # possible, as a very thin image
        warn(message)


def parameters(
    mean: Any, loadings: Any, diag: Any, class_axis: int | None
) -> tuple[Array, Array, Array | None]:
    mean, loadings = as_finite(mean, "mean"), as_finite(loadings, "loadings")
    if not 2 <= mean.ndim <= 4 or not mean.size:
        raise ValueError(
            f"mean must have shape (*S, C) with 1 to 3 image axes, none empty, got {mean.shape}"
        )

    def hint(shape: tuple[int, ...]) -> str:
        reordered = sorted(shape) == sorted(mean.shape) or shape[1:] == mean.shape
        return "; is one of them channel-first?" if reordered else ""

    if loadings.shape[:-1] != mean.shape or not loadings.size:
        raise ValueError(
            f"loadings must have mean's shape {mean.shape} and then a rank of at least 1, got "
            f"{loadings.shape}{hint(loadings.shape[:-1]) or hint(loadings.shape)}"
        )
    arrays = [mean, loadings]
    if diag is not None:
        diag = as_finite(diag, "diag")
        if diag.shape != mean.shape:
            raise ValueError(
                f"diag must have mean's shape {mean.shape}, got {diag.shape}{hint(diag.shape)}"
            )
        if diag.min() < 0:
            raise ValueError(f"diag must hold variances of at least 0, got {diag.min()}")
        arrays.append(diag)
    if class_axis is None:
        check_classes_last(mean.shape, "mean")

    axis = np.lib.array_utils.normalize_axis_index(
        -1 if class_axis is None else class_axis, mean.ndim, "class_axis"
    )
    dtype, last = np.result_type(np.float32, *arrays), mean.ndim - 1
    clean = []
    for array in arrays:
        array = np.moveaxis(array, axis, last)
        if array.shape[last] == 1:
            array = np.concatenate([np.zeros_like(array), array], axis=last)
        clean.append(np.array(array, dtype, order="C"))
        clean[-1].flags.writeable = False
    return clean[0], clean[1], None if diag is None else clean[2]


def orthogonal(matrix: Any, rank: int, name: str) -> Array:
    matrix = as_finite(matrix, name).astype(float)
    if matrix.shape != (rank, rank) or np.abs(matrix.T @ matrix - np.eye(rank)).max() > 1e-4:
        raise ValueError(f"{name} must be an orthogonal matrix of shape ({rank}, {rank})")
    return matrix


def _by_index(entries: Any) -> Any:
    """A list from {index: entry} or {entry: index}, as data sets often describe their classes."""
    if isinstance(entries, Mapping):
        for pairs in (entries.items(), zip(entries.values(), entries, strict=True)):
            table = {str(index): entry for index, entry in pairs}
            if set(table) == set(order := [str(index) for index in range(len(entries))]):
                return [table[index] for index in order]
        warn(f"{entries!r} does not number the classes from 0, so its keys are taken in order")
    return entries


def class_names(given: Sequence[str] | None, classes: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"class {k}" for k in range(classes))
    names = _by_index(given)
    if isinstance(names, str) or len(names) != classes:
        raise ValueError(f"class_names must list {classes} names, got {names!r}")
    return tuple(map(str, names))


def colors(given: Sequence[Any] | None, classes: int) -> tuple[str, ...]:
    """Colours as "#rrggbb", from names, hex, or RGB in 0–1 (floats) or 0–255."""
    if given is None:
        hues = (colorsys.hsv_to_rgb(0.618 * k % 1, 0.6, 0.9) for k in range(len(PALETTE), classes))
        extra = ("#" + bytes(round(255 * part) for part in hue).hex() for hue in hues)
        return (*PALETTE[:classes], *extra)
    if len(given) != classes:
        raise ValueError(f"colors must list {classes} colours, got {len(given)}")
    from matplotlib.colors import to_hex

    if not any(isinstance(color, str) for color in given) and np.max(given) > 1:
        given = list(np.divide(given, 255))
    try:
        return tuple(to_hex(color) for color in given)
    except ValueError as error:
        raise ValueError(f"colors must be names, hex codes or RGB triples: {error}") from None


def image(value: Any, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        return None
    array = as_array(as_raster(value, "image", "image"), "image")
    if shape not in (array.shape, array.shape[:-1]):
        hint = ", which looks channel-first" if array.shape[1:] == shape else ""
        raise ValueError(
            f"image must have shape {shape}, with any bands last, got {array.shape}{hint}"
        )
    return array.copy()


def labels(value: Any, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        return None
    array = as_finite(as_raster(value, "labels", "labels"), "labels")
    if shape not in (array.shape, array.shape[1:]) or (array != array.astype(int)).any():
        raise ValueError(
            f"labels must be whole numbers of shape {shape}, with any raters first, "
            f"got {array.dtype} of shape {array.shape}"
        )
    return array.astype(int)


def pixel(value: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = np.atleast_1d(value)
    fits = index.dtype.kind in "iu" and index.shape == (len(shape),)
    if not fits or (index < 0).any() or (index >= shape).any():
        raise ValueError(f"a pixel must be an index into shape {shape}, got {value!r}")
    return tuple(index.tolist())


def label(value: int | str, names: tuple[str, ...]) -> int:
    if value in names:
        return names.index(value)
    if value not in range(len(names)):
        raise ValueError(f"a label must be 0 to {len(names) - 1} or one of {names}, got {value!r}")
    return int(value)
