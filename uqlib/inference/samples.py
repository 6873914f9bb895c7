"""Tests on samples of maps: against a level, against each other, and along a variable."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import io
from .._checks import Array, Seed, check_count, check_level, check_one_scale, warn
from .corrections import needed_for, withhold
from .design import Design, Study
from .methods import ONE_SAMPLE, STUDY, Options
from .regions import by_region, each_map, labels_for, region_means
from .result import Question, TestResult
from .search import Search, take
from .shares import TrueShares
from .skew import harmful_skew
from .tables import as_column, as_stack, lined_up
from .tfield import Read, TField
from .variances import check_variances

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..warp import Warp

SKEW_PIXELS = 8192  # enough to judge the skew from


def regression_test(
    maps: Any,
    variable: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    equal_variance: bool | None = None,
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
    """Where do the aligned `maps` (N, *S) rise or fall with `variable` (N,), such as age?

    At each pixel, map = variable · β + covariates · γ + a constant + error. Null: β = 0
    everywhere. The statistic is the least-squares t of β, and `effect` is β. A pixel that is NaN
    in any map is left out, and counted.

    `covariates` is an array or DataFrame with a row for each map; text columns are categories.
    `groups` names each map's independent unit, such as its person. Units are compared by their
    means, or each with itself if the variable varies more within units than between them.

    "permutation" ranks the largest t among those of `n_permutations` shuffles, which allow for
    skew, and of as many sign flips, which allow for unequal variances (Winkler et al. 2014). Maps
    that show both also get a bootstrap that allows for both. The largest p counts.
    `equal_variance=True` keeps the shuffles alone. "bootstrap" flips the signs of residuals, "rft"
    applies the kinematic formula for a t field, and "warp" does so after a `warp`, fitted to
    bootstrap maps if none is given. "bonferroni", "benjamini-hochberg" and "top-5%" are baselines.
    Tests that do not resample assume equal variances. Unless `equal_variance=True`, they refuse
    maps whose variances differ in a way that would raise false alarms.

    `inference="cluster"` ranks the size of connected regions with pixel-wise p < `cluster_p`;
    with a warp, sizes are measured in the warped space.

    >>> maps, age = uq.rft.simulate(30, (16, 16), fwhm=4, rng=0), np.linspace(20, 80, 30)
    >>> maps[:, :4] += 0.2 * age[:, None, None]  # simulated
    >>> result = uq.regression_test(maps, age, covariates={"sex": ["f", "m"] * 15}, rng=0)
    >>> bool(result.above[:4].all()), result.adjusted_for
    (True, ('sex',))
    """
    options = Options(
        STUDY, method, inference, cluster_p, progress, warp, n_permutations, equal_variance
    )
    stack, items = as_stack(maps, "maps")
    search = Search.over({"maps": stack}, mask, alternative, spacing)
    column = as_column(variable, [items], "variable")
    if column.dtype.kind not in "biuf":
        raise ValueError("variable must hold numbers; compare two categories with compare_models")
    name = column.name if isinstance(column.name, str) else "the variable"
    question = Question(
        null=f"at no pixel do the maps have a linear trend in {name}",
        above=f"the maps rise with {name}",
        below=f"the maps fall with {name}",
        effect="the slope",
    )
    study = Study.of([items], column, covariates, groups)
    rows = stack.array.reshape(len(items), -1)
    return _test(lambda at: take(rows, at), study, question, search, options, alpha, rng)


def compare_models(
    a: Any,
    b: Any,
    *,
    paired: bool = True,
    covariates: Any = None,
    groups: Any = None,
    equal_variance: bool | None = None,
    regions: Any = None,
    region_names: Any = None,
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
) -> "TestResult | DataFrame":
    """Where do the maps `a` and `b`, (N, *S) each, differ? "greater" is a above b.

    This is scenario 2 of Nazarovs et al. (2022), and `effect` is the mean of a − b. If `paired`,
    each map of a has a partner in b from the same input, found by name if both have names. The
    null is that the two are exchangeable, and "permutation" flips the signs of a − b, which is
    exact. Otherwise this is `regression_test` on the variable "is in a", with the same options.

    `covariates` and `groups` have a row for each pair or, unpaired, for a's maps and then b's. A
    person may be in both. With pairs, the difference is tested at the covariates' average.

    For images that are not aligned, give `regions`: one label map for all, or one for each row.
    Each image's mean within each region is then compared, and the result is a table with p-values
    corrected over the regions. `region_names`, a list or {label: name}, names those to test.

    >>> a, b = uq.rft.simulate(40, (16, 16), fwhm=4, rng=0).reshape(2, 20, 16, 16)  # simulated
    >>> a[:, 8:] += 2
    >>> uq.compare_models(a, b, rng=0).p_value
    0.001
    >>> halves = np.indices((16, 16))[0] // 8
    >>> uq.compare_models(a, b, regions=halves, rng=0)["significant"].tolist()
    [False, True]
    """
    options = Options(
        STUDY, method, inference, cluster_p, progress, warp, n_permutations, equal_variance
    )
    if regions is None:
        (a, in_a), (b, in_b) = as_stack(a, "a"), as_stack(b, "b")
    else:
        in_a, in_b = each_map(a, "a"), each_map(b, "b")
    if paired and len(in_a) != len(in_b):
        raise ValueError(
            f"paired maps must be equal in number, got {len(in_a)} in a and {len(in_b)} in b; "
            "pass paired=False for separate groups"
        )
    samples = [in_a] if paired else [in_a, in_b]
    partners = lined_up([in_a], in_b, "b") if paired else list(in_b.values())
    is_a = None if paired else np.repeat([1.0, 0.0], [len(in_a), len(in_b)])
    study = Study.of(samples, is_a, covariates, groups)
    exchangeable = "for each input, a's map and b's are exchangeable"
    null = exchangeable if paired else "a and b have the same mean at every pixel"
    question = Question(null, "a is above b", "a is below b", "a minus b")
    if regions is not None:
        labels = labels_for(regions, samples) * (1 + paired)
        named = [(f"a[{key!r}]", one) for key, one in in_a.items()]
        named += [(f"b's map {index}", one) for index, one in enumerate(partners)]
        means = region_means(dict(named), labels, mask, progress)
        if region_names is not None:
            names = region_names if isinstance(region_names, Mapping) else enumerate(region_names)
            names = dict(names)
            means = means.reindex(columns=list(names)).rename(columns=names)
        means = means[: len(in_a)] - means[len(in_a) :].to_numpy() if paired else means
        return _test_regions(means, study, question, alternative, options, alpha, rng)

    search = Search.over({"a": a, "b": b}, mask, alternative, spacing)
    first, second = a.array.reshape(len(in_a), -1), b.array.reshape(len(in_b), -1)
    check_one_scale({"a": first, "b": second})

    def read(pixels: Array) -> Array:
        ours, theirs = take(first, pixels), take(second, pixels)
        return ours - theirs[partners] if paired else np.vstack([ours, theirs])

    return _test(read, study, question, search, options, alpha, rng)


def one_sample_test(
    maps: Any,
    baseline: Any,
    *,
    groups: Any = None,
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
    """Where is the mean of N aligned `maps` (N, *S) above a tolerated `baseline`?

    This is scenario 1 of Nazarovs et al. (2022). Null: the mean equals the baseline, a number
    or a map, at every pixel. The statistic is Student's t, and "permutation" flips signs. The other
    options are those of `regression_test`, less "warp". `method="sign"` tests the median instead.

    Skew breaks every test of the mean in the direction of the short tail. If the maps show such
    skew, this warns and the verdict is `withheld` (p = 1); `check_skew=False` tests regardless.

    >>> maps = uq.rft.simulate(20, (16, 16), fwhm=4, rng=0) ** 2  # simulated, with median 0.45
    >>> uq.one_sample_test(maps, 0.02, method="sign", rng=0).reject
    True
    """
    options = Options(ONE_SAMPLE, method, inference, cluster_p, progress, None, n_permutations)
    (stack, items), level = as_stack(maps, "maps"), io.as_raster(baseline, "map", "baseline")
    if not level.shape:
        level = io.Raster(np.broadcast_to(level.array, stack.shape[1:]))
    search = Search.over({"maps": stack, "baseline": level}, mask, alternative, spacing)
    rows, levels = stack.array.reshape(len(items), -1), level.array.reshape(1, -1)
    centre = "median" if options.method == "sign" else "mean"
    question = Question(
        null=f"the maps' {centre} equals the baseline at every pixel",
        above=f"the {centre} is above the baseline",
        below=f"the {centre} is below the baseline",
        effect="map minus baseline",
    )

    def read(pixels: Array) -> Array:
        return take(rows, pixels) - take(levels, pixels)

    study = Study.of([items], None, None, groups)
    check_skew = check_skew and centre == "mean" and options.is_test
    return _test(read, study, question, search, options, alpha, rng, check_skew)


def _test(
    read: Read,
    study: Study,
    question: Question,
    search: Search,
    options: Options,
    alpha: float,
    rng: Seed,
    check_skew: bool = False,
) -> TestResult:
    design = Design(study, options)
    _check_enough(design, search, options, check_level(alpha))
    field = TField(read, design, search, options, np.random.default_rng(rng))
    search, rule, notes = field.search, options.rule, []
    if options.checks_variances:
        check_variances(field)
    if check_skew:
        pixels = np.flatnonzero(search.region)
        some = design.rows(read(pixels[:: 1 + len(pixels) // SKEW_PIXELS]))
        if skew := harmful_skew(some, search.signs):
            rule = withhold
            notes.append(
                f"the maps are {skew}, so a {search.alternative!r} test of "
                "their mean could raise false alarms. Use method='sign' to test their median, or "
                "compare_models against maps from trusted inputs."
            )
            warn(notes[0])
    if field.constant_effects:
        notes.append(
            f"at {field.constant_effects:,} pixels the difference is the same in every map, and "
            "not 0. They give no scale to test against, so look at them yourself."
        )
    if not field.pixels.size:
        rule = withhold
        notes.append("every pixel is constant, so there is nothing to test.")
    options.fit_warp(field.bootstrap_maps, search, field.rng)
    permutes = options.method == "permutation" and rule is not withhold
    shares = TrueShares(field, alpha) if permutes else None
    found = rule(field, field.effect, search, alpha)
    question = question._replace(
        assumed=design.assumed, n_units=design.n_units, adjusted_for=tuple(study.covariates)
    )
    return TestResult(question, search, found, options, alpha, field.effect, notes, shares)


def _check_enough(design: Design, search: Search, options: Options, alpha: float) -> None:
    """Refuse samples so small that no data could reach α."""
    if not options.ranks:
        return
    needed = needed_for(alpha)
    check_count(options.n_permutations, f"n_permutations, to reach α = {alpha:g},", needed)
    for move in {*design.moves, "shuffles"} if design.two_groups else design.moves:
        mirrored = len(search.signs) if move == "flips" or not np.ptp(design.sizes) else 1
        if (smallest := mirrored / design.arrangements(move)) > alpha:
            raise ValueError(
                f"too few maps for α = {alpha:g}: with {design.n_units} independent units, no "
                f"p-value can be below {smallest:.3g}"
            )


def _test_regions(
    means: "DataFrame",
    study: Study,
    question: Question,
    alternative: str,
    options: Options,
    alpha: float,
    rng: Seed,
) -> "DataFrame":
    if options.inference != "peak" or options.method not in ("permutation", "bonferroni"):
        raise ValueError("regions have no shape: they need peaks, by 'permutation' or 'bonferroni'")
    if means.empty:
        raise ValueError("regions has no label of 0 or more at any pixel that the maps have")
    # Faults of the whole study are errors. Those of one region's images only leave it untested.
    design, rng = Design(study, options), np.random.default_rng(rng)
    whole = Search.over({"a": io.Raster(np.ones((1, 1)), stacked=True)}, None, alternative, None)
    _check_enough(design, whole, options, check_level(alpha))

    def test(values: Array, rows: Array, level: float) -> TestResult:
        search = Search.over({"a": io.Raster(values, stacked=True)}, None, alternative, None)
        more = replace(options, n_permutations=round(options.n_permutations * alpha / level))
        return _test(
            lambda at: take(values, at), study.take(rows), question, search, more, level, rng
        )

    table = by_region(means, test, alpha)
    table.attrs = {
        "null": question.null.replace("at every pixel", "in every region"),
        "assumed": design.assumed,
    }
    return table
