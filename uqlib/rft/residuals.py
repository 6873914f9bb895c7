"""Null fields as unit residuals, from which smoothness and curvatures are estimated."""

from typing import Any

import numpy as np

from .._checks import Array
from .geometry import with_mask

ROUNDING = 16  # values this many machine epsilons apart differ by rounding error alone


class Residuals:
    """Fields (N, *S) on a `grid`. Their `mask` lacks the pixels that are NaN or constant."""

    def __init__(self, fields: Any, mask: Any) -> None:
        fields, mask, self.grid = with_mask(fields, "maps", "fields", mask)
        if not 2 <= fields.ndim <= 4 or len(fields) < 4:
            raise ValueError(f"fields must have shape (N, *S) with N ≥ 4, got {fields.shape}")
        ends = np.array([fields.min(axis=0), fields.max(axis=0)], float)
        ends[:, ~mask | np.isnan(ends[0])] = 0
        if (bad := np.argwhere(np.isinf(ends))).size:
            raise ValueError(f"fields must be finite, got infinity at pixel {bad[0, 1:].tolist()}")
        self.fields, self.width = fields, ends[1] - ends[0]
        self.mask = self.width > self._rounding_error(np.abs(ends).max(axis=0))
        if not self.mask.any():
            raise ValueError("fields must vary at some pixel inside the mask")

    def _rounding_error(self, size: Array) -> Any:
        if (dtype := self.fields.dtype).kind != "f":
            return 0
        with np.errstate(over="ignore"):
            single = (size.astype(np.float32) == size).all()  # also if widened after the fact
        own = max(ROUNDING * np.finfo(np.float32 if single else float).eps, np.finfo(dtype).eps)
        # Residuals of constants lie around 0, where only the other pixels give a scale.
        return np.maximum(own * size, ROUNDING * np.finfo(float).eps * self.width.max())

    def unit(self, *window: slice) -> tuple[Array, Array]:
        """In a `window`: each pixel's N values centred and of length 1 (or 0), and the mask."""
        mask = self.mask[window]
        # Dividing by the width first keeps sums of squares within the range of float64.
        values = np.where(mask, self.fields[:, *window], 0) / np.where(mask, self.width[window], 1)
        values -= values.mean(axis=0)
        values /= np.where(mask, np.sqrt(np.einsum("n...,n...->...", values, values)), 1)
        return values, mask
