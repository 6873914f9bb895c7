"""From a t map to a result, by each of the methods for samples of maps."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .. import rft
from .._checks import Array, Seed, check_count, check_level, choose
from .._progress import progress_bar
from . import _clusters, _corrections, _warped
from ._corrections import Correction, Pixels
from ._tfield import ROUNDING, TField
from .result import Question, TestResult

if TYPE_CHECKING:
    from ..warp import Warp

RESAMPLING = ("permutation", "sign", "bootstrap")


@dataclass
class Options:
    method: str
    alpha: float
    inference: str
    cluster_p: float
    n_permutations: int
    warp: "Warp | None"
    progress: bool
    rng: Seed

    def __post_init__(self) -> None:
        check_level(self.alpha)
        check_level(self.cluster_p, "cluster_p")
        self.inference = choose(self.inference, ("peak", "cluster"), "inference")
        if self.inference == "cluster" and self.method not in (*RESAMPLING, "warp"):
            raise ValueError(f"inference='cluster' needs a resampling method, got {self.method!r}")
        if self.resamples:
            name = f"n_permutations, to reach α = {self.alpha:g},"
            check_count(self.n_permutations, name, _corrections.needed_for(self.alpha))

    @property
    def resamples(self) -> bool:
        return self.method in RESAMPLING or self.inference == "cluster"

    def check_enough(self, groups: tuple[int, ...], sides: int) -> None:
        """Refuse samples so small that no data could reach α."""
        n, counted = sum(groups), " and ".join(map(str, groups))
        if n < len(groups) + 3 or min(groups) < 2:
            raise ValueError(f"too few maps: got {counted}, and a t map needs 3 degrees of freedom")
        mirrored = sides if len(set(groups)) == 1 else 1
        smallest = mirrored / (2**n if len(groups) == 1 else math.comb(n, groups[0]))
        if self.resamples and smallest > self.alpha:
            raise ValueError(
                f"too few maps for α = {self.alpha:g}: with {counted}, no p-value can be below "
                f"{smallest:.3g}"
            )


def conclude(
    field: TField, question: Question, options: Options, notes: list[str], *, withhold: bool = False
) -> TestResult:
    search, method, alpha = field.search, options.method, options.alpha
    _warped.check_warp(options.warp, search, method, options.inference)
    statistic, rng = field.statistic, np.random.default_rng(options.rng)
    pixels = Pixels(len(statistic), len(search.signs), None if method == "sign" else field.df)
    height = sizes = None
    if field.constant_effects:
        notes.append(
            f"at {field.constant_effects:,} pixels the difference is the same in every map, and "
            "not 0. They give no scale to test against, so look at them yourself."
        )
    if not pixels.size:
        notes.append("every pixel is constant, so there is nothing to test.")

    warp = options.warp
    if method == "warp" and warp is None and pixels.size:
        bootstrap_maps = field.resample(next(field.contrasts(200, rng, 200)))  # never the t map
        warp = _warped.fit_to(search.spread(bootstrap_maps, 0.0), search, options.progress, rng)

    if withhold or not pixels.size:
        correction = _corrections.withheld()
    elif options.resamples:
        if options.inference == "cluster":
            height = pixels.quantile(options.cluster_p)
            if method == "sign":  # a few signs cannot reach it, even when they all agree
                height = min(height, 0.999 * len(field.unit) ** 0.5)
            sizes = None if warp is None else warp.pixel_sizes
        correction = _resample(field, options, height, sizes, rng)
    elif warp is not None:
        lkc, count = _warped.warped_curvatures(warp, search.spread(field.unit, 0.0), search)
        scores = _change_scale(statistic, pixels, None)
        scores = _warped.there_and_back(warp, scores, search)
        # Gaussian values do not make a Gaussian field, so the t field's densities still apply.
        statistic = _change_scale(scores, pixels._replace(df=None), field.df)
        correction = _corrections.kinematic(lkc, pixels._replace(size=count), alpha)
    elif method == "rft":
        lkc = rft.lkc_from_residuals(search.spread(field.unit), mask=search.region)
        correction = _corrections.kinematic(lkc, pixels, alpha)
    elif method == "bonferroni":
        correction = _corrections.bonferroni(pixels, alpha)
    elif method == "benjamini-hochberg":
        correction = _corrections.benjamini_hochberg(search.oriented(statistic), pixels, alpha)
    else:
        statistic = field.effect
        correction = _corrections.top_five_percent(search.oriented(statistic))
    return TestResult(
        question,
        search,
        correction,
        method=method,
        alpha=alpha,
        statistic=statistic,
        effect=field.effect,
        notes=notes,
        height=height,
        pixel_sizes=sizes,
    )


def _change_scale(values: Array, pixels: Pixels, df: int | None) -> Array:
    """Values with the same tail probabilities under t with `df`, or a Gaussian for None."""
    tails = (pixels.tail(np.abs(values)) / pixels.sides).clip(1e-100)
    return np.copysign(special.ndtri(tails) if df is None else special.stdtrit(df, tails), values)


def _resample(
    field: TField,
    options: Options,
    height: float | None,
    sizes: Array | None,
    rng: np.random.Generator,
) -> Correction:
    """Rank the data among the peaks of resampled maps, or among their largest clusters."""
    count, pixels, null = options.n_permutations, field.unit.shape[1], []
    exact = options.method in ("permutation", "sign")
    if exact:
        count = min(count, field.arrangements() - 1)
    # Clusters need whole maps in memory, so they come in batches no larger than the data.
    batch = 256 if height is None else max(len(field.unit) // 8, 2**18 // pixels, 1)
    with progress_bar(count, "resampling", options.progress) as advance:
        for contrasts in field.contrasts(count, rng, batch):
            if height is None:
                peaks = np.full(len(contrasts), -np.inf)
                for block in field.peaks(contrasts):
                    np.maximum(peaks, block, out=peaks)
                null.append(field.to_statistic(peaks + ROUNDING))
            else:
                fields, level = field.resample(contrasts), field.to_r(height) - ROUNDING
                null.append(_clusters.largest_cluster(fields, field.search, level, sizes))
            advance(len(contrasts))
    what = "peak" if height is None else "largest cluster"
    bound = f"the {what} of each of {count:,} {'permutations' if exact else 'bootstrap maps'}"
    return _corrections.by_rank(np.concatenate(null), options.alpha, bound)
