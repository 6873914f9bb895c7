"""Algorithm 2 of Nazarovs et al. (2022): threshold in the warped space, then warp back.

`null_fields` are (N, *S), and 0 outside the search region.
"""

from typing import TYPE_CHECKING

import numpy as np

from .. import rft
from .._checks import Array, Seed
from ._search import Search

if TYPE_CHECKING:
    from ..warp import Warp


def check_warp(warp: "Warp | None", search: Search, method: str, inference: str) -> None:
    if warp is None:
        return
    if method != "warp" and inference != "cluster":
        raise ValueError("warp is used only with method='warp' or inference='cluster'")
    if warp.shape != search.mask.shape or warp.conditional:
        raise ValueError(
            f"warp must be one warp for all maps of shape {search.mask.shape}, got {warp!r}"
        )


def fit_to(null_fields: Array, search: Search, progress: bool, rng: Seed) -> "Warp":
    from ..warp import fit_warp  # loads torch

    spacing = search.grid.spacing
    return fit_warp(null_fields, mask=search.region, spacing=spacing, progress=progress, rng=rng)


def warped_curvatures(warp: "Warp", null_fields: Array, search: Search) -> tuple[Array, int]:
    """Curvatures and pixel count of the warped region. They are measured, not assumed, so an
    imperfect warp costs no validity."""
    region = warp.forward(search.region, order=0) > 0
    return rft.lkc_from_residuals(warp.forward(null_fields), mask=region), int(region.sum())


def there_and_back(warp: "Warp", scores: Array, search: Search) -> Array:
    """Each pixel's value in the warped map. Thresholding this is warping the region back."""
    region = warp.forward(search.region, order=0) > 0
    warped = np.where(region, warp.forward(search.spread(scores, 0.0)), 0)
    return warp.backward(warped, order=0)[search.region]
