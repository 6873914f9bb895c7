"""Lipschitz–Killing curvatures: the size of a region as measured by the field's own roughness."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, per_axis
from .._progress import shown
from .geometry import Axes, corner, intrinsic_volumes, pixel_sides, subsets, whole_cells
from .residuals import Residuals
from .smoothness import FOUR_LN_2

PIECE = 20_000  # pixels at a time, which bounds the memory and keeps the work in cache


def lkc_from_fwhm(mask: Any, *, fwhm: Any, spacing: Any = None) -> Array:
    """L_d = μ_d · (4 ln 2 / FWHM²)^(d/2) for d = 0 … D. `fwhm` may differ by axis.

    It is in the units of `spacing`: by default those of the mask's file, and pixels for an array.

    >>> uq.rft.lkc_from_fwhm(np.ones(11, bool), fwhm=10).round(2).tolist()  # L₁ = √(4 ln 2)
    [1.0, 1.67]
    """
    mask = io.as_raster(mask, "mask", "mask")
    resels = pixel_sides(mask.grid, spacing) / per_axis(fwhm, mask.array.ndim, "fwhm")
    return intrinsic_volumes(mask, spacing=resels * FOUR_LN_2**0.5)


def lkc_from_residuals(fields: Any, *, mask: Any = None, progress: bool = True) -> Array:
    """L₀ … L_D from N null fields or residuals (N, *S), isotropic or not.

    Each pixel becomes the point in Rᴺ given by its normalised residuals, and the result is the
    intrinsic volumes of the triangulated lattice there (Taylor & Worsley 2007). It does not
    depend on the pixel spacing. Constant and NaN pixels are left out.

    >>> fields = uq.rft.simulate(500, (61,), fwhm=10, rng=0)
    >>> uq.rft.lkc_from_residuals(fields).round().tolist()  # L₁ = 6 √(4 ln 2)
    [1.0, 10.0]
    """
    given, volumes = Residuals(fields, mask), []
    cuts = [_cuts(side, round(PIECE ** (1 / given.mask.ndim))) for side in given.mask.shape]
    for piece in shown(list(product(*cuts)), "curvatures", progress):
        window, signs = zip(*piece, strict=True)
        volumes.append(np.prod(signs) * embedded_volumes(*given.unit(*window)))
    return np.sum(volumes, axis=0)


def _cuts(side: int, most: int) -> list[tuple[slice, int]]:
    """Stretches of an axis, less the seams that they share: L(A ∪ B) = L(A) + L(B) − L(A ∩ B)."""
    starts = range(0, max(side - 1, 1), most)
    seams = [(slice(start, start + 1), -1) for start in starts[1:]]
    return [(slice(start, start + most + 1), 1) for start in starts] + seams


def embedded_volumes(points: Array, mask: Array) -> Array:
    """Intrinsic volumes of the lattice `mask` (*S,) with its vertices moved to `points` (N, *S).

    Every simplex of dimension k adds (−1)^(k−j) times its own μ_j.
    """
    squared: dict[Axes, Array] = {}  # the squared length of each cell's main diagonal
    volumes = np.zeros(mask.ndim + 1)
    for cell, whole in whole_cells(mask):
        step = points[:, *corner(mask.ndim, cell, cell)] - points[:, *corner(mask.ndim, cell, ())]
        squared[cell] = np.einsum("n...,n...->...", step, step)
        for chain in _chains(cell):
            size = len(chain)
            edges = np.zeros((size, size, whole.sum()))
            for a, b in combinations(range(size), 2):
                along = tuple(axis for axis in chain[b] if axis not in chain[a])
                across = tuple(axis for axis in cell if axis not in along)
                lengths = squared[along][corner(mask.ndim, across, chain[a])]
                edges[a, b] = edges[b, a] = lengths[whole]
            for j, volume in enumerate(_simplex_volumes(edges)):
                volumes[j] += (-1) ** (size - 1 - j) * volume
    return volumes


def _chains(cell: Axes) -> Iterator[tuple[Axes, ...]]:
    """The simplices inside a cell (Kuhn's triangulation), as paths from its first corner."""
    if not cell:
        yield ((),)
    for face in list(subsets(cell))[:-1]:
        for chain in _chains(face):
            yield (*chain, cell)


def _simplex_volumes(edges: Array) -> list[float]:
    """μ₀ … μ_k summed over simplices with squared edge lengths (k + 1, k + 1, count)."""

    def dot(origin: int, a: int, b: int) -> Array:
        return (edges[origin, a] + edges[origin, b] - edges[a, b]) / 2

    def area(origin: int, a: int, b: int) -> float:
        squared = edges[origin, a] * edges[origin, b] - dot(origin, a, b) ** 2
        return np.sqrt(squared.clip(0)).sum() / 2

    size, _, count = edges.shape
    lengths = np.sqrt(edges[np.triu_indices(size, 1)])
    if size <= 2:
        return [count, lengths.sum()][:size]
    if size == 3:
        return [count, lengths.sum() / 2, area(0, 1, 2)]

    (x, y, z), xy, xz, yz = edges[0, 1:], dot(0, 1, 2), dot(0, 1, 3), dot(0, 2, 3)
    gram_determinant = x * y * z + 2 * xy * xz * yz - x * yz**2 - y * xz**2 - z * xy**2
    six_volumes = np.sqrt(gram_determinant.clip(0))
    width = 0.0
    for length, (a, b) in zip(lengths, combinations(range(4), 2), strict=True):
        c, d = {0, 1, 2, 3} - {a, b}
        cosine = edges[a, b] * dot(a, c, d) - dot(a, b, c) * dot(a, b, d)
        width += (length * (np.pi - np.arctan2(six_volumes * length, cosine))).sum() / (2 * np.pi)
    surface = sum(area(*face) for face in combinations(range(4), 3))
    return [count, width, surface / 2, six_volumes.sum() / 6]
