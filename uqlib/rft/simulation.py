"""Simulated Gaussian fields with mean 0 and variance 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from .._checks import Array, Seed, as_finite, check_count, per_axis
from .._progress import shown

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
WIDTH_STEP = 1.12  # between the widths that a varying FWHM is blended from
REACH = 4  # of a kernel, in standard deviations


def simulate(
    n: int,
    shape: Sequence[int],
    *,
    fwhm: Any,
    spacing: Any = 1.0,
    progress: bool = True,
    rng: Seed = None,
) -> Array:
    """`n` fields (n, *shape): white noise smoothed by a Gaussian kernel of width `fwhm`.

    `fwhm` is in the units of `spacing`: one number, one for each axis, or a map of `shape` for
    a field whose smoothness varies. Two points h apart correlate as 2^(−2h²/FWHM²).

    >>> fields = uq.rft.simulate(100, (32, 32), fwhm=3, rng=0)
    >>> fields.shape, round(float(fields.std()), 1)
    ((100, 32, 32), 1.0)
    """
    check_count(n, "n")
    shape = tuple(check_count(side, "each side of shape") for side in shape)
    sigma_per_fwhm = 1 / (FWHM_PER_SIGMA * per_axis(spacing, len(shape), "spacing"))
    fwhm = as_finite(fwhm, "fwhm")
    if fwhm.shape == shape and fwhm.min() > 0:
        # Smooth one noise at a ladder of widths, and blend the two nearest at each pixel.
        steps = np.log(fwhm / fwhm.min()) / math.log(WIDTH_STEP)
        widths = [fwhm.min() * WIDTH_STEP**step for step in range(math.ceil(steps.max()) + 1)]
        blends = [np.clip(1 - np.abs(steps - step), 0, 1) for step in range(len(widths))]
    else:
        widths, blends = [per_axis(fwhm, len(shape), "fwhm")], [np.ones(shape)]

    reaches = np.ceil(REACH * widths[-1] * sigma_per_fwhm).astype(int)
    kernels = [
        [_kernel(*pair) for pair in zip(width * sigma_per_fwhm, reaches, strict=True)]
        for width in widths
    ]
    variance = sum(blend**2 for blend in blends)
    for level in range(1, len(widths)):
        overlap = math.prod(a @ b for a, b in zip(*kernels[level - 1 : level + 1], strict=True))
        variance = variance + 2 * overlap * blends[level - 1] * blends[level]

    rng, fields = np.random.default_rng(rng), np.zeros((n, *shape))
    for field in shown(fields, "simulating", progress):
        noise = rng.standard_normal(tuple(shape + 2 * reaches))
        for blend, by_axis in zip(blends, kernels, strict=True):
            smooth = noise
            for axis, (kernel, reach) in enumerate(zip(by_axis, reaches, strict=True)):
                smooth = ndimage.correlate1d(smooth, kernel, axis)
                smooth = smooth[(slice(None),) * axis + (slice(reach, -reach),)]
            field += blend * smooth
    fields /= np.sqrt(variance)
    return fields


def _kernel(sigma: float, reach: int) -> Array:
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return kernel / np.linalg.norm(kernel)


def simulate_deformed(
    n: int, coordinates: Any, *, fwhm: float, progress: bool = True, rng: Seed = None
) -> Array:
    """`n` isotropic fields read at `coordinates` (D, *S), in pixels: (n, *S).

    They are rough where the coordinates run fast and smooth where they run slowly.

    >>> uq.rft.simulate_deformed(5, uq.rft.example_deformation((16, 16)), fwhm=4, rng=0).shape
    (5, 16, 16)
    """
    coordinates = as_finite(coordinates, "coordinates")
    if len(coordinates) != coordinates.ndim - 1:
        raise ValueError(f"coordinates must have shape (D, *S), got {coordinates.shape}")
    inside = np.stack([axis - axis.min() + 4 for axis in coordinates])  # room for the splines
    shape = [int(axis.max()) + 6 for axis in inside]
    each = shown(simulate(n, shape, fwhm=fwhm, progress=progress, rng=rng), "deforming", progress)
    return np.stack([ndimage.map_coordinates(field, inside, mode="mirror") for field in each])


def example_deformation(shape: Sequence[int], *, strength: float = 0.55) -> Array:
    """Coordinates (D, *shape) that run `1 + strength` times as fast at the first corner, and
    `1 − strength` times at the opposite one. They keep the frame in place."""
    grid = np.indices(shape, float)
    ends = np.reshape(np.subtract(shape, 1), (-1,) + (1,) * len(shape))
    return grid + strength * ends / np.pi * np.sin(np.pi * grid / ends)
