"""Work through a stack of maps (N, pixels) in blocks that fit in the cache.

Whole-stack arithmetic would make several copies of the input, and slow down as it grows.
"""

from collections.abc import Iterator

import numpy as np

from .._checks import Array


def blocks(count: int, size: int = 2048) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, start + size)


def take(rows: Array, pixels: Array) -> Array:
    """The columns at the ascending `pixels`, as a float64 copy."""
    unbroken = len(pixels) and pixels[-1] - pixels[0] + 1 == len(pixels)  # slices are faster
    block = rows[:, pixels[0] : pixels[-1] + 1] if unbroken else rows.take(pixels, axis=1)
    return block.astype(float, order="C")


def mean_and_variance(rows: Array) -> tuple[Array, Array]:
    mean, variance = np.empty((2, rows.shape[1]))
    for part in blocks(rows.shape[1]):
        block = rows[:, part].astype(float)
        mean[part] = block.mean(axis=0)
        block -= mean[part]
        variance[part] = np.square(block, out=block).mean(axis=0)
    return mean, variance
