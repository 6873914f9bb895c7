"""A model that is given as dense arrays: their checks, and the rivals that follow from them."""

from functools import cached_property
from typing import Any

import numpy as np

from ..._checks import Array, as_finite
from ..._chunks import chunks
from .._fast.parallel import in_parallel
from .._fast.pixels import fill_rivals, mark_rivals
from .rivals import DROPPED, REACH, Rivals

LEAST_SIDE, LEAST_LINE = 16, 21  # a shorter last axis always counts classes
MOST_CLASSES = 2**16


def check_classes_last(shape: tuple[int, ...], name: str, draws: tuple[int, ...] = ()) -> None:
    """Ask for `class_axis` where `shape`, meant as (*S, C), reads as well as (C, *S) or as S.

    That is where the last axis is long enough for a side, and either equals the one before it or
    the first axis is at most half of every other. A line must have more pixels than classes.
    """
    first, last = shape[0], shape[-1]
    is_side = last >= LEAST_SIDE and (last == shape[-2] or 2 * first <= min(shape[1:]))
    if is_side if len(shape) > 2 else last >= max(first, LEAST_LINE):
        batch = "Drop the first axis if it is a batch of one. " * (first == 1 and len(shape) > 2)
        raise ValueError(
            f"{name} has shape {draws + shape}, which looks channel-first or without a class axis, "
            f"but ({'N, ' * len(draws)}*S, C) is expected. {batch}Give FactorModel "
            f"class_axis={len(draws)}, add an axis of 1 for a single logit, or give class_axis=-1 "
            f"if there really are {last} classes"
        )


class DenseArrays:
    """Read-only `mean` (P, C), `loadings` (P, C, R) and `diag` (P, C), which may be None."""

    def __init__(self, mean: Any, loadings: Any, diag: Any, class_axis: int | None) -> None:
        arrays = _checked(mean, loadings, diag)
        if class_axis is None:
            check_classes_last(arrays[0].shape, "mean")
        last, dtype = arrays[0].ndim - 1, np.result_type(np.float32, *arrays)
        axis = np.lib.array_utils.normalize_axis_index(
            -1 if class_axis is None else class_axis, last + 1, "class_axis"
        )
        self.shape = tuple(np.delete(arrays[0].shape, axis).tolist())

        def flat_copy(array: Array) -> Array:
            array = np.moveaxis(array, axis, last)
            if array.shape[last] == 1:
                array = np.concatenate([np.zeros_like(array), array], axis=last)
            return frozen(np.array(array, dtype, order="C").reshape(-1, *array.shape[last:]))

        self.mean, self.loadings = flat_copy(arrays[0]), flat_copy(arrays[1])
        self.diag = None if diag is None else flat_copy(arrays[2])
        self.n_classes, self.rank = self.loadings.shape[1:]
        if self.n_classes > MOST_CLASSES:
            raise ValueError(f"mean has {self.n_classes} classes; {MOST_CLASSES} is the limit")

    def means(self, pixels: Array) -> Array:
        return self.mean.take(pixels, axis=0)

    def shifts(self, pixels: Array, z: Array) -> Array:
        return np.einsum("pkj,j->pk", self.loadings.take(pixels, axis=0), z)

    def rows(self, pixels: Array) -> tuple[Array, Array, Array]:
        mean = self.means(pixels)
        diag = np.zeros_like(mean) if self.diag is None else self.diag.take(pixels, axis=0)
        return mean, self.loadings.take(pixels, axis=0), diag

    @cached_property
    def rivals(self) -> Rivals:
        return find_rivals(self.mean, self.loadings, self.diag)


def find_rivals(mean: Array, loadings: Array, diag: Array | None, reach: float = REACH) -> Rivals:
    """Keep what is in doubt of μ (P, C), Γ (P, C, R) and Ψ (P, C)."""
    diag = np.zeros(mean.shape, mean.dtype) if diag is None else diag  # zeros take no memory
    dense = [frozen(array.view()) for array in (mean, loadings, diag)]  # one type for Numba
    winners, kept = np.empty(len(mean), np.uint16), np.empty(mean.shape, bool)
    counts = np.empty(len(mean), np.int64)

    def mark(part: slice) -> None:
        winners[part], kept[part] = mark_rivals(*(array[part] for array in dense), reach, DROPPED)
        counts[part] = np.count_nonzero(kept[part], axis=1)

    in_parallel(mark, chunks(len(mean), 16384), "finding what is in doubt")
    rivals = Rivals.empty(winners, counts, loadings.shape[1:], mean.dtype)
    in_parallel(lambda part: fill_rivals(part, kept, *dense), rivals.spans(16384))
    return rivals


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _checked(mean: Any, loadings: Any, diag: Any) -> list[Array]:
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
    if diag is None:
        return [mean, loadings]
    diag = as_finite(diag, "diag")
    if diag.shape != mean.shape:
        raise ValueError(
            f"diag must have mean's shape {mean.shape}, got {diag.shape}{hint(diag.shape)}"
        )
    if diag.min() < 0:
        raise ValueError(f"diag must hold variances of at least 0, got {diag.min()}")
    return [mean, loadings, diag]
