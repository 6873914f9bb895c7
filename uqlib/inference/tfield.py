"""The t map of a design, and its null versions by resampling.

Take the covariates out of each pixel's n values, and scale the rest to length 1. Then t is a
monotone function of their inner product r with the contrast, and a null draw is another contrast.
All draws together are one matrix product.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import combinations, product
from typing import Any

import numpy as np

from .._checks import Array
from .._chunks import chunks
from .._progress import progress_bar, shown
from .corrections import Pixels
from .design import Design
from .formula import Formula
from .methods import Options
from .redraws import redraws_for
from .search import BATCH_VALUES, BLOCK, Search

ROUNDING = 2e-6  # float32 error in r; a resample this close to the data counts as a tie
CONSTANT = 1e-12  # residuals below this share of the values are rounding error
UNDERFLOW = 1e-150  # and those below this cannot be squared
BATCH, TILE = 512, 512  # draws and pixels at a time
WARP_MAPS = 200  # bootstrap maps that a warp is fitted to
POOLED = 4096  # pixels from which each map's variance is taken
Read = Callable[[Array], Array]
Rng = np.random.Generator


class TField:
    """`read(pixels)` gives the maps' (N, len(pixels)) float64 values.

    `unit` holds what is resampled: the residuals under the null for "permutation", the signs for
    "sign", and else the full model's residuals, whose signs the bootstrap flips.
    """

    n_references = math.inf

    def __init__(self, read: Read, design: Design, search: Search, options: Options, rng: Rng):
        self.design, self.options, self.rng = design, options, rng
        self.permutes = options.method in ("permutation", "sign")
        pixels, x = np.flatnonzero(search.mask), design.contrast
        unit, varies = np.empty((design.n, len(pixels)), np.float32), np.empty(len(pixels), bool)
        self.effect, statistic = np.empty((2, len(pixels)))
        self.constant_effects = filled = 0
        for block in shown(chunks(len(pixels), BLOCK), "the t map", options.progress):
            values = read(pixels[block])
            noise = CONSTANT * _lengths(values) + UNDERFLOW
            values = design.rows(values)
            if design.nuisance.size:
                values -= design.nuisance @ (design.nuisance.T @ values)
            along = x @ values
            residuals = values - np.outer(x, along)
            across = _lengths(residuals)
            self.effect[block], varies[block] = along / design.length, (keep := across > noise)
            self.constant_effects += int((search.oriented(along) > noise)[~keep].sum())
            kept = values if self.permutes else residuals
            kept = kept if keep.all() else kept[:, keep]
            part, filled = slice(filled, filled + keep.sum()), filled + keep.sum()
            if options.method == "sign":
                unit[:, part], statistic[part] = _signs(kept, search.signs)
            else:
                unit[:, part] = kept / _lengths(kept)
                statistic[part] = along[keep] / across[keep] * design.df**0.5
        self.unit, self.statistic = unit[:, :filled], statistic[:filled]
        self.search = search.keeping(varies)
        self.pixels = Pixels(filled, len(search.signs), design.df)
        self.pooled = self.unit[:, :: 1 + filled // POOLED]
        self.redraws: Any = None
        if not options.equal_variance:
            self.redraws = redraws_for(design, self.pooled, search.signs)

    def scores(self, values: Array, search: Search) -> Array:
        return self.statistic

    def fields(self) -> Array:
        return self.search.on_grid(self.unit, 0.0)

    def bootstrap_maps(self) -> Array:
        """What a warp is fitted to; never the t map itself."""
        flips = self.flipped(_random(self.design, "flips", WARP_MAPS, self.rng))
        return self.search.on_grid(self.resample("flips", flips), 0.0)

    @property
    def formula(self) -> Formula:
        return Formula(self)

    def in_words(self, nulls: list[Array]) -> str:
        kinds = self.design.moves if self.permutes else ["bootstrap maps"]
        words = [f"{len(z):,} {kind}" for z, kind in zip(nulls, kinds, strict=True)]
        redraws = f"{self.options.n_permutations:,} redraws, which may ask for more on one side"
        return " and of ".join(words + [redraws] * bool(self.redraws))

    def to_statistic(self, r: Array) -> Array:
        if self.options.method == "sign":
            return r * self.design.n**0.5
        with np.errstate(divide="ignore"):
            return r * np.sqrt(self.design.df / (1 - r**2).clip(0))

    def peaks(self, values: Array, search: Search) -> tuple[Array, list[Array]]:
        """The statistic, and its most extreme value in each draw of each move."""

        def end(r: Array, squares: Array | None) -> Array:
            draws = np.arange(len(r))
            if squares is None:
                return search.oriented(r[draws, search.oriented(r).argmax(1)])  # faster than max
            order = np.square(r) if len(search.signs) == 2 else search.oriented(r) * np.abs(r)
            at = draws, np.divide(order, squares, out=order).argmax(1)  # roots are slow: take one
            return search.oriented(r[at] / np.sqrt(np.broadcast_to(squares, r.shape)[at]))

        def peak(move: str, batch: Array) -> Array:
            ends = [end(*self._ratio(move, batch, part)) for part in chunks(self.pixels.size, TILE)]
            return self.to_statistic(np.max(ends, axis=0).astype(float) + ROUNDING)

        return self.statistic, [
            np.hstack([peak(move, batch) for batch in self.draws(move, BATCH, self.rng)])
            for move in self.design.moves
        ]

    def excursions(self, values: Array, search: Search) -> tuple[Array, float, list[Any]]:
        """The statistic, the height that forms clusters, and where each move's draws pass it."""
        height = self.pixels.quantile(self.options.cluster_p)
        r = height / math.sqrt(self.design.df + height**2)
        if self.options.method == "sign":  # a few signs cannot reach the usual height
            gaussian = self.pixels._replace(df=None).quantile(self.options.cluster_p)
            height = min(gaussian, 0.999 * self.design.n**0.5)
            r = height / self.design.n**0.5
        nulls = [
            ([sign * maps > r - ROUNDING for sign in search.signs] for maps in batches)
            for batches in (self.null_maps(move, self.rng) for move in self.design.moves)
        ]
        return self.statistic, height, nulls

    def null_maps(self, move: str, rng: Rng) -> Iterator[Array]:
        """A move's maps of r, in batches that are no larger than the data."""
        size = max(self.design.n // 8, BATCH_VALUES // self.pixels.size, 1)
        return map(partial(self.resample, move), self.draws(move, size, rng))

    def draws(self, move: str, size: int, rng: Rng) -> Iterator[Array]:
        """Batches of null contrasts: all but the data's own if there are few, else random ones."""
        design, count = self.design, self.options.n_permutations
        every = None
        if self.permutes and move != "redraws" and design.arrangements(move) - 1 <= count:
            count = len(every := _all_but_own(design, move))
        with progress_bar(count, "resampling", self.options.progress) as advance:
            for part in chunks(count, size):
                length = part.stop - part.start
                drawn = _random(design, move, length, rng) if every is None else every[part]
                if move == "redraws":
                    yield self.redraws.weights(drawn)
                else:
                    yield self.flipped(drawn) if move == "flips" else self.shuffled(drawn)
                advance(length)

    def shuffled(self, contrasts: Array) -> Array:
        """Shuffled contrasts (count, n), made orthogonal to the covariates again: (1, count, n).

        Freedman and Lane (1983) get the same inner products by shuffling the residuals, and then
        refit the covariates at each pixel. Rescaling the contrast, which Winkler et al. (2014) call
        Smith's method, costs nothing for each further covariate.
        """
        contrasts = contrasts - contrasts @ self.design.nuisance @ self.design.nuisance.T
        return (contrasts / _lengths(contrasts.T).clip(ROUNDING)[:, None])[None].astype(np.float32)

    def flipped(self, signs: Array) -> Array:
        """For signs (count, units): the flipped contrast, and any intercept: (1 or 2, count, n).

        Flipped residuals lie partly along Z again, and a refit takes that part out of their length.
        The intercept's part is taken at each pixel, and the covariates' on average over the pixels.
        """
        design, signs = self.design, signs[:, self.design.units]
        rows = signs * np.vstack([design.contrast, design.nuisance.T[: design.intercept]])[:, None]
        if design.nuisance.size:
            refit, _, overlap = self._weighted
            rows[0] /= np.sqrt((1 - (signs @ overlap * signs).sum(axis=1)).clip(ROUNDING))[:, None]
            rows -= rows @ design.nuisance @ refit
        return rows.astype(np.float32)

    @cached_property
    def _weighted(self) -> tuple[Array, Array, Array]:
        """Flips are exact for the true errors, and a weighted fit of Z comes closest to those.

        The plain fit would leak a noisy map's error into the other maps. Returns the matrix A for
        which e − ZAe are the weighted fit's residuals, their squared lengths, and the matrix whose
        quadratic form in the signs is the covariates' part of those.
        """
        z, some = self.design.nuisance, self.pooled
        refit = np.zeros(z.T.shape)
        if self.options.method == "permutation":
            # As if four more pixels had equal variances, which steadies the weights of small maps.
            squares = (some**2).sum(axis=1) / (1 - (z**2).sum(axis=1)).clip(ROUNDING) + 4 / len(z)
            weighted = z.T / squares
            refit = np.linalg.solve(weighted @ z, weighted)
        squares = 1 + _lengths(refit.astype(np.float32) @ self.unit) ** 2
        residuals, covariates = some - z @ (refit @ some), z[:, self.design.intercept :]
        residuals /= _lengths(residuals) * some.shape[1] ** 0.5
        return refit, squares, residuals @ residuals.T * (covariates @ covariates.T)

    def resample(self, move: str, contrasts: Array) -> Array:
        """r for each draw and pixel, (count, pixels), from a batch of a move's `draws`."""
        r, squares = self._ratio(move, contrasts, slice(None))
        return r if squares is None else np.divide(r, np.sqrt(squares, out=squares), out=r)

    def _ratio(self, move: str, contrasts: Array, part: slice) -> tuple[Array, Array | None]:
        """The numerator of r, and its squared denominator unless that is 1."""
        if move == "redraws":
            return self.redraws.ratio(contrasts, self.unit[:, part])
        r, *intercept = contrasts @ self.unit[:, part]
        if move != "flips" or not self.design.nuisance.size:
            return r, None
        squares = self._weighted[1][part] * (1 + ROUNDING)  # so that some length is left
        for mean in intercept:  # in place, as this is much of a test's time
            squares = np.subtract(squares, np.square(mean, out=mean), out=mean)
        return r, squares


def _all_but_own(design: Design, move: str) -> Array:
    if move == "flips":
        return np.array(list(product((1, -1), repeat=design.n_units))[1:])
    x = design.contrast
    own = tuple(np.flatnonzero(x > 0))
    others = (np.isin(range(len(x)), a) for a in combinations(range(len(x)), len(own)) if a != own)
    return np.where(list(others), x.max(), x.min())


def _random(design: Design, move: str, count: int, rng: Rng) -> Array:
    if move == "flips":
        return np.where(rng.random((count, design.n_units)) < 0.5, 1, -1)
    if move == "redraws":
        return rng.integers(design.n_units, size=(count, design.n_units))
    order = (rng.random((count, design.n)) + design.blocks).argsort(axis=1)  # block by block
    return design.contrast[order[:, design.blocks.argsort(kind="stable").argsort()]]


def _signs(values: Array, sides: tuple[int, ...]) -> tuple[Array, Array]:
    """±1 of each value, and their sum, over √n. Ties count against the alternative."""
    signs = np.sign(values)
    side = sides[0] if len(sides) == 1 else np.where(signs.sum(axis=0) < 0, -1, 1)
    signs = np.where(signs == 0, -side, signs)
    count = signs.sum(axis=0)
    # Ties must not become evidence for the other side.
    count = np.where((side * count < 0) & (values == 0).any(axis=0), 0, count)
    return signs / len(signs) ** 0.5, count / len(signs) ** 0.5


def _lengths(values: Array) -> Array:
    return np.sqrt(np.einsum("np,np->p", values, values))
