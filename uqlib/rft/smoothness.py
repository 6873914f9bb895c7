"""How smooth a set of fields is, overall and from place to place."""

import math
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, as_mask
from .._progress import shown
from .geometry import corner, pixel_sides

FOUR_LN_2 = 4 * math.log(2)  # the variance of a unit field's derivative, times FWHM²
ROUNDING = 16  # values this many machine epsilons apart differ by rounding error alone
LARGEST = 1e100  # beyond it and its inverse, sums of squares leave the range of float64


def _placed(fields: Any, mask: Any) -> tuple[Array, Any, io.Grid]:
    fields = io.as_raster(fields, "maps", "fields")
    mask = None if mask is None else io.as_raster(mask, "mask", "mask")
    if not 2 <= fields.array.ndim <= 4 or len(fields.array) < 4:
        raise ValueError(f"fields must have shape (N, *S) with N ≥ 4, got {fields.shape}")
    return fields.array, mask, io.common_grid({"fields": fields, "mask": mask})


def varying(fields: Any, mask: Any) -> tuple[Array, Array]:
    """The fields (N, *S), and the mask without pixels that are NaN or constant up to rounding."""
    fields, mask, grid = _placed(fields, mask)
    lowest, highest = fields.min(axis=0), fields.max(axis=0)
    mask = as_mask(mask, grid.shape) & ~np.isnan(lowest)
    if (bad := mask & (np.isinf(lowest) | np.isinf(highest))).any():
        pixel = tuple(np.argwhere(bad)[0].tolist())
        raise ValueError(f"fields must be finite, got infinity at pixel {pixel}")
    low, high = (np.where(mask, end, 0).astype(float) for end in (lowest, highest))
    size, width = np.maximum(-low, high), high - low
    if not (mask := width > _rounding_error(size, width, fields.dtype)).any():
        raise ValueError("fields must vary at some pixel inside the mask")
    return fields if 1 / LARGEST < size.max() < LARGEST else fields / size.max(), mask


def _rounding_error(size: Array, width: Array, dtype: Any) -> Any:
    if dtype.kind != "f":
        return 0
    with np.errstate(over="ignore"):
        single = (size.astype(np.float32) == size).all()  # also if widened after the fact
    own = max(ROUNDING * np.finfo(np.float32 if single else float).eps, np.finfo(dtype).eps)
    # Residuals of constants lie around 0, where only the other pixels give a scale.
    return np.maximum(own * size, ROUNDING * np.finfo(float).eps * width.max())


def to_unit_length(fields: Array, mask: Array) -> Array:
    """Each pixel's N values centred and scaled to length 1; 0 outside `mask`."""
    residuals = np.where(mask, fields, 0).astype(float, copy=False)
    residuals -= residuals.mean(axis=0)
    residuals /= np.where(mask, np.sqrt(np.einsum("n...,n...->...", residuals, residuals)), 1)
    return residuals


def unit_residuals(fields: Any, mask: Any) -> tuple[Array, Array]:
    fields, mask = varying(fields, mask)
    return to_unit_length(fields, mask), mask


def _roughness(squared_step: Array, n: int) -> Array:
    """Variance of the derivative from ‖u(s + 1) − u(s)‖²: exact for a Gaussian correlation."""
    unbiased = squared_step * (n - 3) / (n - 2)
    return -2 * np.log1p(-np.minimum(unbiased / 2, 1 - 1e-6))


def _steps(residuals: Array, mask: Array, axis: int) -> tuple[Array, Array, Any, Any]:
    near, far = (corner(mask.ndim, (axis,), shifted) for shifted in ((), (axis,)))
    inside = mask[near] & mask[far]
    return (residuals[:, *far] - residuals[:, *near]) * inside, inside, near, far


def estimate_fwhm(
    fields: Any, *, mask: Any = None, spacing: Any = None, progress: bool = True
) -> Array:
    """The FWHM along each axis, (D,), from N null fields or residuals (N, *S).

    It is in the units of `spacing`: by default those of the fields' files (millimetres, or metres
    on a map), and pixels for an array.

    >>> fields = uq.rft.simulate(100, (32, 32), fwhm=5, rng=0)
    >>> uq.rft.estimate_fwhm(uq.io.Raster(fields, spacing=(2, 3))).round().tolist()
    [10.0, 15.0]
    """
    fields, mask, grid = _placed(fields, mask)
    residuals, mask = unit_residuals(fields, mask)
    axes = shown(range(mask.ndim), "smoothness", progress)
    steps = (_steps(residuals, mask, axis)[:2] for axis in axes)
    with np.errstate(invalid="ignore", divide="ignore"):  # an axis without neighbours gives NaN
        squares = np.array([np.square(step).sum() / inside.sum() for step, inside in steps])
        pixels = np.sqrt(FOUR_LN_2 / _roughness(squares, len(residuals)))
    return pixels * pixel_sides(grid, spacing)


def local_metric(
    fields: Any, *, mask: Any = None, spacing: Any = None, progress: bool = True
) -> Array:
    """Λ(s), the covariance of the standardised fields' gradient, (*S, D, D).

    It is NaN outside the mask, and where a pixel lacks a neighbour along some axis. Lengths are
    as in `estimate_fwhm`.
    """
    fields, mask, grid = _placed(fields, mask)
    values, mask = varying(fields, mask)
    spacing = pixel_sides(grid, spacing)
    # All gradients at once would fill the memory, so take slabs, with one more row on either side.
    rows, slabs = max(8, len(mask) // 16), []
    for start in shown(range(0, len(mask), rows), "smoothness", progress):
        wider = slice(max(start - 1, 0), start + rows + 1)
        metric = _metric(to_unit_length(values[:, wider], mask[wider]), mask[wider], spacing)
        slabs.append(metric[start - wider.start :][:rows])
    return np.concatenate(slabs)


def _metric(residuals: Array, mask: Array, spacing: Array) -> Array:
    gradients = np.zeros((mask.ndim, *residuals.shape))
    squares, counts = np.zeros((2, mask.ndim, *mask.shape))
    for axis in range(mask.ndim):
        step, inside, *ends = _steps(residuals, mask, axis)
        for end in ends:
            gradients[axis][:, *end] += step
            squares[axis][end] += np.einsum("n...,n...->...", step, step)
            counts[axis][end] += inside
    # Sizes come from single steps, which see the most detail; angles from central differences.
    gram = np.einsum("in...,jn...->...ij", gradients, gradients)
    with np.errstate(invalid="ignore", divide="ignore"):
        variances = np.moveaxis(_roughness(squares / counts, len(residuals)), 0, -1)
        scale = np.sqrt(variances / np.einsum("...ii->...i", gram)) / spacing
        return gram * scale[..., :, None] * scale[..., None, :]


def local_fwhm(
    fields: Any, *, mask: Any = None, spacing: Any = None, progress: bool = True
) -> Array:
    """The FWHM at each pixel, √(4 ln 2) · det Λ(s)^(−1/2D), (*S,); see `local_metric`."""
    metric = local_metric(fields, mask=mask, spacing=spacing, progress=progress)
    with np.errstate(invalid="ignore", divide="ignore"):
        return math.sqrt(FOUR_LN_2) * np.linalg.det(metric) ** (-0.5 / metric.shape[-1])


def fwhm_variation(fields: Any, *, mask: Any = None, progress: bool = True) -> float:
    """Standard deviation over mean of `local_fwhm`: sampling noise alone for isotropic fields."""
    fwhm = local_fwhm(fields, mask=mask, spacing=1, progress=progress)
    fwhm = fwhm[np.isfinite(fwhm)]
    return float(fwhm.std() / fwhm.mean())
