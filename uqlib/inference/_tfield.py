"""The t map of one or two samples, and its null versions by resampling.

Once each pixel's N values are scaled to length 1, a t statistic is a monotone function of their
inner product r with a unit contrast. All resamples together are then one matrix product.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, islice, product

import numpy as np

from .._checks import Array
from ._blocks import blocks
from ._search import Search

ROUNDING = 2e-6  # float32 error in r; a resample this close to the data counts as a tie
_BLOCK = 4096  # pixels at a time, which keeps the products in cache


class TField:
    """`read(pixels)` gives the (N, len(pixels)) float64 values; `groups` is (N,) or (N_a, N_b).

    `unit` keeps what `method` resamples: the data, their signs, or else the residuals.
    """

    def __init__(
        self, read: Callable[[Array], Array], groups: tuple[int, ...], search: Search, method: str
    ) -> None:
        self.groups, self.method, n = groups, method, sum(groups)
        self.df = n - len(groups)
        contrast = np.repeat([1 / groups[0], -1 / groups[-1]][: len(groups)], groups)
        self.contrast = contrast / np.linalg.norm(contrast)
        pixels = np.flatnonzero(search.mask)
        unit, varies = np.empty((n, len(pixels)), np.float32), np.empty(len(pixels), bool)
        effect, statistic = np.empty((2, len(pixels)))
        self.constant_effects = filled = 0
        for block in blocks(len(pixels)):
            values = read(pixels[block])
            samples = np.split(values, [groups[0]])[: len(groups)]
            residuals = np.vstack([sample - sample.mean(axis=0) for sample in samples])
            spread, difference = _lengths(residuals), np.einsum("n,np->p", contrast, values)
            noise = 1e-12 * _lengths(values)
            varies[block] = keep = spread > noise
            if not keep.all():
                self.constant_effects += int((search.oriented(difference) > noise)[~keep].sum())
                values, residuals = values[:, keep], residuals[:, keep]
            part, filled = slice(filled, filled + keep.sum()), filled + keep.sum()
            effect[part], spread = difference[keep], spread[keep]
            statistic[part] = effect[part] * self.df**0.5 / (spread * np.linalg.norm(contrast))
            if method == "sign":
                signs, count = _signs(values, search)
                unit[:, part], statistic[part] = signs / n**0.5, count / n**0.5
            elif method == "permutation":
                values = values - values.mean(axis=0) if len(groups) == 2 else values
                unit[:, part] = values / _lengths(values)
            else:
                unit[:, part] = residuals / spread
        self.unit, self.effect, self.statistic = (
            unit[:, :filled],
            effect[:filled],
            statistic[:filled],
        )
        self.search = search.keeping(varies)

    def to_statistic(self, r: Array) -> Array:
        if self.method == "sign":
            return r * len(self.unit) ** 0.5
        with np.errstate(divide="ignore"):
            return r * np.sqrt(self.df / (1 - r**2).clip(0))

    def to_r(self, statistic: float) -> float:
        scale = len(self.unit) if self.method == "sign" else self.df + statistic**2
        return statistic / math.sqrt(scale)

    def arrangements(self) -> int:
        """How many distinct sign flips or group labellings there are."""
        n = len(self.unit)
        return 2**n if len(self.groups) == 1 else math.comb(n, self.groups[0])

    def contrasts(self, count: int, rng: np.random.Generator, batch: int) -> Iterator[Array]:
        """`count` resampled contrasts, `batch` at a time; all but the data's own, if no more."""
        n = len(self.unit)
        flips = len(self.groups) == 1 or self.method != "permutation"
        everything: Iterator[Array] | None = None
        if self.method in ("permutation", "sign") and count == self.arrangements() - 1:
            if flips:
                everything = (self.contrast * signs for signs in product((1, -1), repeat=n))
            else:
                chosen = (np.isin(range(n), a) for a in combinations(range(n), self.groups[0]))
                everything = (np.where(in_a, *self.contrast[[0, -1]]) for in_a in chosen)
            next(everything)
        for start in range(0, count, batch):
            size = min(batch, count - start)
            if everything is not None:
                contrasts = np.array(list(islice(everything, size)))
            elif flips:
                contrasts = np.where(rng.random((size, n)) < 0.5, self.contrast, -self.contrast)
            else:
                contrasts = self.contrast[rng.random((size, n)).argsort(axis=1)]
            yield contrasts.astype(np.float32)

    def resample(self, contrasts: Array, part: slice = slice(None)) -> Array:
        """r for each contrast and pixel, (len(contrasts), pixels)."""
        r = contrasts @ self.unit[:, part]
        if len(self.groups) == 2 and self.method != "permutation":
            # Flipped residuals gain a common mean, which is not part of their spread.
            flips = (contrasts / self.contrast / len(self.unit) ** 0.5).astype(np.float32)
            r /= np.sqrt((1 - (flips @ self.unit[:, part]) ** 2).clip(1e-6))
        return r

    def peaks(self, contrasts: Array) -> Iterator[Array]:
        """For one block of pixels after another, the most extreme r of each contrast."""
        for block in blocks(self.unit.shape[1], _BLOCK):
            r = self.resample(contrasts, block)
            extremes = [r.max(axis=1) if sign > 0 else -r.min(axis=1) for sign in self.search.signs]
            yield np.maximum.reduce(extremes)


def _signs(values: Array, search: Search) -> tuple[Array, Array]:
    """±1 for each value, and their sum. Ties with the baseline count against the alternative."""
    signs = np.sign(values)
    side = search.signs[0] if len(search.signs) == 1 else np.where(signs.sum(axis=0) < 0, -1, 1)
    signs = np.where(signs == 0, -side, signs)
    count = signs.sum(axis=0)
    # Ties must not become evidence for the other side.
    return signs, np.where((side * count < 0) & (values == 0).any(axis=0), 0, count)


def _lengths(values: Array) -> Array:
    return np.sqrt(np.einsum("np,np->p", values, values))
