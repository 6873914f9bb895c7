"""Tests on samples of maps: against a tolerated level, and one model against another."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import io
from .._checks import Array, Seed, check_count, check_level, scale_warnings, warn
from ._corrections import Rule
from ._inferences import needed_for
from ._methods import ONE_SAMPLE, TWO_SAMPLES, Options
from ._search import Search, take
from ._skew import harmful_skew
from ._tfield import TField, arrangements
from .result import Question, TestResult

if TYPE_CHECKING:
    from ..warp import Warp

SKEW_PIXELS = 8192  # enough to judge the skew from
WARP_MAPS = 200  # bootstrap maps that a warp is fitted to


def one_sample_test(
    maps: Any,
    baseline: Any,
    *,
    alpha: float = 0.05,
    mask: Any = None,
    method: str = "permutation",
    alternative: str = "greater",
    inference: str = "peak",
    cluster_p: float = 0.01,
    n_permutations: int = 999,
    check_skew: bool = True,
    spacing: Any = None,
    progress: bool = True,
    rng: Seed = None,
) -> TestResult:
    """Where is the mean of N independent, aligned `maps` (N, *S) above a tolerated `baseline`?

    This is scenario 1 of Nazarovs et al. (2022). Null: the mean equals the baseline, a number
    or a map, at every pixel. The statistic is Student's t, and the methods and other options
    are those of `compare_models`, less "warp". `method="sign"` tests the median instead.

    Skew breaks every test of the mean in the direction of the short tail. If the maps show such
    skew, this warns and gives no verdict (p = 1); `check_skew=False` tests regardless.
    """
    drawing: Any = {"n_permutations": n_permutations, "progress": progress, "rng": rng}
    options = Options(ONE_SAMPLE, method, inference, cluster_p, **drawing)
    stack, level = io.as_raster(maps, "maps", "maps"), io.as_raster(baseline, "map", "baseline")
    search = Search.over(stack, mask, alternative, spacing)
    if not level.shape:
        level = io.Raster(np.broadcast_to(level.array, search.mask.shape))
    rows, levels = search.check(stack, "maps"), search.check(level, "baseline", stack=False)
    search = search.placed(level, "baseline")
    groups, read = (len(rows),), lambda at: take(rows, at) - take(levels, at)
    _check_enough(groups, search, options, alpha)
    field = options.row.field(read, groups, search, options)

    notes, pixels, centre = [], np.flatnonzero(field.search.region), field.centre
    about_mean = centre == "mean" and options.rule.is_test
    sample = pixels[:: 1 + len(pixels) // SKEW_PIXELS]
    if check_skew and about_mean and (skew := harmful_skew(take(rows, sample), search.signs)):
        notes.append(
            f"the maps are {skew}, so a {search.alternative!r} test of "
            "their mean could raise false alarms. Use method='sign' to test their median, or "
            "compare_models against maps from trusted inputs."
        )
        warn(notes[0])
        options.rule = Rule
    question = Question(
        null=f"the maps' {centre} equals the baseline at every pixel",
        above=f"the {centre} is above the baseline",
        below=f"the {centre} is below the baseline",
        effect="map minus baseline",
    )
    return _conclude(field, question, alpha, notes)


def compare_models(
    a: Any,
    b: Any,
    *,
    paired: bool = True,
    alpha: float = 0.05,
    mask: Any = None,
    method: str = "permutation",
    alternative: str = "two-sided",
    inference: str = "peak",
    cluster_p: float = 0.01,
    n_permutations: int = 999,
    warp: "Warp | None" = None,
    spacing: Any = None,
    progress: bool = True,
    rng: Seed = None,
) -> TestResult:
    """Where do the uncertainty maps `a` and `b`, (N, *S) each, differ? "greater" is a above b.

    This is scenario 2 of Nazarovs et al. (2022). If `paired`, a[i] and b[i] come from the same
    input, and the null is that they are exchangeable; if not, that both groups come from one
    distribution. Inputs must be independent. The statistic is Student's t, and `effect` is the
    mean of a − b. Maps and mask may be arrays or paths.

    "permutation" ranks the largest t among `n_permutations` sign flips or relabellings, and is
    exact. "bootstrap" flips the signs of residuals. "rft" applies the kinematic formula for a t
    field; "warp" does so after a `warp`, fitted to bootstrap maps if none is given.
    "bonferroni", "benjamini-hochberg" and "top-5%" are baselines.

    `inference="cluster"` ranks the size of connected regions with pixel-wise p < `cluster_p`;
    with a warp, sizes are measured in the warped space.
    """
    drawing: Any = {"n_permutations": n_permutations, "progress": progress, "rng": rng}
    options = Options(TWO_SAMPLES, method, inference, cluster_p, warp=warp, **drawing)
    a, b = io.as_raster(a, "maps", "a"), io.as_raster(b, "maps", "b")
    search = Search.over(a, mask, alternative, spacing)
    first, second = search.check(a, "a"), search.check(b, "b")
    search = search.placed(b, "b")
    if paired and len(first) != len(second):
        raise ValueError(
            f"paired maps must be equal in number, got {len(first)} in a and {len(second)} in b; "
            "pass paired=False for separate groups"
        )
    groups = (len(first),) if paired else (len(first), len(second))
    _check_enough(groups, search, options, alpha)
    notes = scale_warnings({"a": first, "b": second})
    if paired and a.names and b.names and a.names != b.names:
        for name, partner in zip(a.names, b.names, strict=True):
            if name != partner and (name in b.names or partner in a.names):
                raise ValueError(
                    f"{name!r} of a would be paired with {partner!r} of b; is a file missing?"
                )
        notes.append(f"files were paired in order, from {a.names[0]!r} with {b.names[0]!r} on.")

    def read(pixels: Array) -> Array:
        in_a, in_b = take(first, pixels), take(second, pixels)
        return in_a - in_b if paired else np.vstack([in_a, in_b])

    question = Question(
        null="for each input, a's map and b's are exchangeable"
        if paired
        else "the maps of a and of b come from one distribution",
        above="b is surer than a",
        below="a is surer than b",
        effect="a minus b",
    )
    return _conclude(options.row.field(read, groups, search, options), question, alpha, notes)


def _check_enough(groups: tuple[int, ...], search: Search, options: Options, alpha: float) -> None:
    """Refuse samples so small that no data could reach α."""
    counted, needed = " and ".join(map(str, groups)), needed_for(check_level(alpha))
    if sum(groups) < len(groups) + 3 or min(groups) < 2:
        raise ValueError(f"too few maps: got {counted}, and a t map needs 3 degrees of freedom")
    if options.rule.ranks:
        check_count(options.n_permutations, f"n_permutations, to reach α = {alpha:g},", needed)
        mirrored = len(search.signs) if len(set(groups)) == 1 else 1
        if (smallest := mirrored / arrangements(groups)) > alpha:
            raise ValueError(
                f"too few maps for α = {alpha:g}: with {counted}, no p-value can be below "
                f"{smallest:.3g}"
            )


def _conclude(field: TField, question: Question, alpha: float, notes: list[str]) -> TestResult:
    search, options = field.search, field.options
    if field.constant_effects:
        notes.append(
            f"at {field.constant_effects:,} pixels the difference is the same in every map, and "
            "not 0. They give no scale to test against, so look at them yourself."
        )
    if not field.pixels.size:
        notes.append("every pixel is constant, so there is nothing to test.")
        options.rule = Rule

    def bootstrap_maps() -> Array:  # never the t map itself
        return search.spread(field.resample(field.flips(WARP_MAPS).astype(np.float32)), 0.0)

    options.fit_warp(bootstrap_maps, search, field.rng)
    found = options.rule(field).correct(field.effect, search, alpha)
    about: Any = {"method": options.method, "alpha": alpha, "notes": notes}
    return TestResult(question, search, found, effect=field.effect, **about)
