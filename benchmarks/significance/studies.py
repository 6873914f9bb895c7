"""Tests for real studies, on simulated maps: false alarms, power, bounds, intervals and speed.

Name the tables to measure. Each row is kept in build/studies, so a run resumes.
"""

import argparse
import json
import time
import zlib
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from nilearn.mass_univariate import permuted_ols
from scipy import special

import uqlib as uq
from benchmarks.common import peak_bytes, seconds
from benchmarks.figures import record

PARTS = {
    "study_alarms": {"minutes": 5, "arguments": "study_alarms study_limits"},
    "study_power": {"minutes": 1, "arguments": "study_power"},
    "study_bounds": {"minutes": 1, "arguments": "true_shares region_alarms new_group"},
    "study_speed": {"minutes": 1, "arguments": "study_speed"},
}
ALPHA, PERMUTATIONS, POOL = 0.05, 99, 4000
SHAPES = {"2D": (16, 16), "3D": (7, 7, 7)}
KINDS = ["2D Gaussian", "3D χ²"]


@cache
def pool(kind: str) -> np.ndarray:
    """Maps with mean 0 and variance 1. The skewed ones are χ² with three degrees of freedom."""
    shape, law = SHAPES[kind[:2]], kind[3:]
    fields = uq.rft.simulate(POOL * (3 if law == "χ²" else 1), shape, fwhm=3, rng=0)
    maps = (fields**2).reshape(3, POOL, *shape).sum(axis=0) if law == "χ²" else fields
    return (maps - maps.mean(axis=0)) / maps.std(axis=0)


def noise(kind: str, n: int, rng) -> np.ndarray:
    return pool(kind)[rng.choice(POOL, n, replace=False)]


def times(values, maps) -> np.ndarray:
    """One number for each map, times one map or one for each."""
    return np.reshape(values, (-1,) + (1,) * (maps.ndim - 1)) * maps


# A scenario gives maps in which the variable has no effect, the variable, and the test's options.


def confounder(kind, rng):
    x = np.repeat([1.0, 0], 20)
    age, sex = x + rng.normal(size=40), rng.random(40) < 0.3 + 0.4 * x
    maps = noise(kind, 40, rng) + times(age, noise(kind, 1, rng)) + times(sex, noise(kind, 1, rng))
    return maps, x, {"covariates": np.c_[age, sex]}


def unequal_visits(kind, rng):
    """12 patients come once or twice, and 24 controls up to five times."""
    people = np.repeat(np.arange(36), np.r_[rng.integers(1, 3, 12), rng.integers(1, 6, 24)])
    maps = (noise(kind, 36, rng)[people] + noise(kind, len(people), rng)) / 2**0.5
    return maps, 1.0 * (people < 12), {"groups": people}


def in_both_samples(kind, rng):
    """20 people come once before and up to three times after, and each changes in their own way."""
    people = np.r_[np.arange(20), np.repeat(np.arange(20), rng.integers(1, 4, 20))]
    after = 1.0 * (np.arange(len(people)) >= 20)
    changes = times(0.5 * after, noise(kind[:3] + "Gaussian", 20, rng)[people])
    maps = noise(kind, 20, rng)[people] + changes + noise(kind, len(people), rng)
    return maps, after, {"groups": people}


def outlying_covariate(kind, rng):
    """One person's motion is 20 standard deviations out, and the variable goes with motion."""
    motion = rng.normal(size=40)
    x = 0.5 * (motion + rng.normal(size=40)) / 2**0.5
    motion[0] = 20
    return noise(kind, 40, rng) + times(motion / 4, noise(kind, 1, rng)), x, {"covariates": motion}


def unequal_variances(kind, rng):
    """10 maps have twice the standard deviation of 30 others."""
    x = np.repeat([1.0, 0], [10, 30])
    return times((1 + x) / 1.5, noise(kind, 40, rng)), x, {}


def variances_and_covariates(kind, rng):
    maps, x, _ = unequal_variances(kind, rng)
    return maps, x, {"covariates": rng.normal(size=(40, 4))}


def variances_alone(kind, rng):
    maps, x, _ = nothing_amiss(kind, rng)
    return times((1 + x) / 1.5, maps), x, {}


def variances_within(kind, rng):
    """20 people's maps have twice the standard deviation after as in up to three visits before."""
    people = np.r_[np.arange(20), np.repeat(np.arange(20), rng.integers(1, 4, 20))]
    x = 1.0 * (np.arange(len(people)) < 20)
    maps = noise(kind, 20, rng)[people] + times((1 + x) / 1.5, noise(kind, len(people), rng))
    return maps, x, {"groups": people}


def nothing_amiss(kind, rng):
    return noise(kind, 40, rng), np.repeat([1.0, 0], 20), {}


SCENARIOS = {
    "Nothing amiss": nothing_amiss,
    "A confounder": confounder,
    "Unequal visits": unequal_visits,
    "People in both samples": in_both_samples,
    "An outlying covariate": outlying_covariate,
    "Unequal variances and sizes": unequal_variances,
    "Those, and 4 covariates": variances_and_covariates,
    "Unequal variances, equal sizes": variances_alone,
    "Unequal variances, same people": variances_within,
}


def ours(maps, x, options, rng, **more):
    return uq.regression_test(maps, x, n_permutations=PERMUTATIONS, rng=rng, **options, **more)


def ignoring(maps, x, options, rng):
    return ours(maps, x, {}, rng, equal_variance=True)


def nilearns_mask(maps, x, options, rng):
    """nilearn has no groups, so it gets each person's mean, or their mean after minus before."""
    rows, paired = maps.reshape(len(maps), -1), False
    if "groups" in options:
        member = options["groups"] == np.unique(options["groups"])[:, None]
        first, second = member * x, member * (1 - x)
        paired = (first.any(axis=1) & second.any(axis=1)).all()
        sides = (first, -second) if paired else (member,)
        weights = sum(side / np.abs(side).sum(axis=1, keepdims=True) for side in sides)
        rows, x = weights @ rows, (weights @ x).round(9)
    covariates = options.get("covariates")
    found = permuted_ols(
        x[:, None],
        rows,
        None if covariates is None else covariates.reshape(len(x), -1),
        model_intercept=not paired,
        n_perm=PERMUTATIONS,
        random_state=int(rng.integers(2**31)),
    )
    return (10 ** -found["logp_max_t"] <= ALPHA + 1e-9).reshape(maps.shape[1:])


def false_alarms(scenario: str, kind: str, rng):
    def rate(test, trials):
        alarms = refusals = 0
        for _ in range(trials):
            try:
                alarms += test(*SCENARIOS[scenario](kind, rng), rng).reject
            except ValueError as error:
                if "equal_variance=True" not in str(error):
                    raise
                refusals += 1
        return f"{alarms / trials:.1%}", f"{refusals / trials:.1%}"

    clusters, formula = partial(ours, inference="cluster"), partial(ours, method="rft")
    return rate(ours, 1000)[0], rate(clusters, 400)[0], *rate(formula, 200), rate(ignoring, 100)[0]


def study_alarms():
    header = [
        "Scenario and maps",
        "Peaks (default)",
        "Clusters",
        '`"rft"`',
        "Refused",
        "Ignoring it",
    ]
    cells = product(SCENARIOS, KINDS)
    rows = [kept(f"{s}: {kind}", partial(false_alarms, s, kind)) for s, kind in cells]
    tolerance = {"Peaks (default)": 2.5, "Clusters": 4, "*": 15}
    record("study_alarms", header, rows, part="study_alarms", tolerance=tolerance)
    rates = [[float(row[column][:-1]) for row in rows] for column in (1, 2)]
    summary = [
        (name, f"{np.mean(rate):.1f}%", f"{max(rate):.1f}%")
        for name, rate in zip(("Peaks", "Clusters"), rates, strict=True)
    ]
    header = ["Inference", "Mean false alarms", "Highest"]
    record("study_summary", header, summary, part="study_alarms", tolerance=2)


def beyond_reach(paired: bool, outliers: float, rng):
    """20 and 20 skewed maps with equal means, of which the first have twice the deviation."""
    alarms = []
    for _ in range(400):
        levels = rng.lognormal(-(outliers**2) / 2, outliers, 40)
        a, b = np.split(times(levels, noise("2D χ²", 40, rng) + 4) - 4, 2)
        alarms.append(uq.compare_models(2 * a, b, paired=paired, n_permutations=99, rng=rng).reject)
    return [f"{np.mean(alarms):.0%}"]


def study_limits():
    cases = {"Pairs": (True, 0), "Two groups, each map times a log-normal level": (False, 1)}
    rows = (kept(name, partial(beyond_reach, *case)) for name, case in cases.items())
    record(
        "study_limits", ["Maps", "A difference is found"], rows, part="study_alarms", tolerance=8
    )


def power(scenario: str, law: str, rng, effect: float = 1):
    """Half of the trials are in 2D, and half in 3D."""
    found = []
    for kind in [f"2D {law}", f"3D {law}"] * 100:
        maps, x, options = SCENARIOS[scenario](kind, rng)
        core = (np.indices(maps.shape[1:]) < (5 if kind[0] == "2" else 3)).all(axis=0)
        planted = maps + times(effect * x, core[None])
        masks = ours(planted, x, options, rng).mask, nilearns_mask(planted, x, options, rng)
        alarm = nilearns_mask(maps, x, options, rng).any()
        found.append([*(mask[core].any() for mask in masks), alarm])
    return [f"{rate:.0%}" for rate in np.mean(found, axis=0)]


def study_power():
    header = ["Scenario", "Power, uqlib", "Power, nilearn", "False alarms, nilearn"]
    rows = [kept(scenario, partial(power, scenario, "Gaussian")) for scenario in SCENARIOS]
    for scenario in ["Nothing amiss", *list(SCENARIOS)[-2:]]:
        rows.append(kept(f"{scenario}: χ²", partial(power, scenario, "χ²")))
    for scenario in list(SCENARIOS)[-2:]:
        rows.append(kept(f"{scenario}: χ², lowered", partial(power, scenario, "χ²", effect=-1)))
    record("study_power", header, rows, part="study_power", tolerance=12)


def bounds(scenario: str, kind: str, rng):
    """A third of the map differs. No region's bound is too high if that of the rest is 0."""
    found = []
    for _ in range(200):
        maps, x, options = SCENARIOS[scenario](kind, rng)
        true = np.indices(maps.shape[1:])[0] < maps.shape[1] // 3
        result = ours(maps + times(1.5 * x, true[None]), x, options, rng, inference="cluster")
        largest = result.cluster_labels == 1
        shares = (result.true_share(largest), true[largest].mean()) if result.reject else (0, 0)
        found.append((result.true_share(~true) > 0, result.reject, *shares))
    wrong, marked, bound, truth = np.mean(found, axis=0)
    return f"{wrong:.1%}", f"{bound / marked:.2f}", f"{truth / marked:.2f}"


def true_shares():
    header = ["Scenario and maps", "Some bound too high", "Largest cluster's bound", "Its truth"]
    cells = product(["Nothing amiss", "A confounder", "Unequal variances and sizes"], KINDS)
    rows = (kept(f"{s}: {kind}", partial(bounds, s, kind), "bounds") for s, kind in cells)
    tolerance = {"Some bound too high": 4, "*": 0.1}
    record("true_shares", header, rows, part="study_bounds", tolerance=tolerance)


def regions(paired: bool, rng):
    """Four classes in patches, of which each image lacks the last two with a chance of a third."""
    found = []
    for shift in [0] * 200 + [0.6] * 60:
        labels = rng.integers(0, np.where(rng.random((40, 1, 1)) < 1 / 3, 2, 4), (40, 4, 4))
        labels = labels.repeat(4, axis=1).repeat(4, axis=2)
        labels[20:] = labels[:20] if paired else labels[20:]
        a, b = np.split(noise("2D χ²", 40, rng) + labels, 2)
        options = {"paired": paired, "n_permutations": PERMUTATIONS, "rng": rng}
        a += shift * (labels[:20] == 1)
        table = uq.compare_models(a, b, regions=labels[:20] if paired else labels, **options)
        by_pixel = shift and uq.compare_models(a, b, **options).reject
        found.append((table["significant"].any(), table["significant"][1], by_pixel))
    return f"{np.mean(found[:200], 0)[0]:.1%}", *(f"{p:.0%}" for p in np.mean(found[200:], 0)[1:])


def region_alarms():
    header = ["Images", "False alarms", "Power, by class", "Power, by pixel"]
    cases = {"20 pairs": True, "20 against 20": False}
    rows = (kept(name, partial(regions, paired)) for name, paired in cases.items())
    tolerance = {"False alarms": 4, "*": 20}
    record("region_alarms", header, rows, part="study_bounds", tolerance=tolerance)


def coverage(n_groups: int, size: int, between: float, rng):
    """Maps are 16 independent pixels plus their group's level, so a group's true rate is known."""
    found = []
    for _ in range(100):
        groups = np.repeat(np.arange(n_groups), size)
        maps = rng.normal(size=(len(groups), 16)) + rng.normal(0, between, (n_groups, 1))[groups]
        low, high = uq.check_reference(maps, groups, aligned=False).interval
        threshold = np.sort(maps.max(axis=1))[-int(ALPHA * (len(maps) + 1))]
        rates = 1 - special.ndtr(threshold - rng.normal(0, between, 200)) ** 16
        found.append((np.mean((low <= rates) & (rates <= high)), high - low))
    held, width = np.mean(found, axis=0)
    return f"{held:.0%}", f"{width:.2f}"


def new_group():
    cases = [(4, 20, 0), (4, 20, 0.3), (4, 20, 1), (4, 20, 3), (10, 10, 1)]
    rows = (
        kept("{} groups of {}, levels' deviation {}".format(*case), partial(coverage, *case))
        for case in cases
    )
    header = ["References", "Holds a new group's rate", "Mean width"]
    record("new_group", header, rows, part="study_bounds", tolerance={"Mean width": 0.1, "*": 6})


def race(n_covariates: int, paired: bool, rng):
    a, b = rng.standard_normal((2, 40 if paired else 20, 160, 608), np.float32)
    covariates = rng.normal(size=(40, n_covariates)) if n_covariates else None
    data = (a - b if paired else np.concatenate([a, b])).reshape(40, -1)
    x = np.ones((40, 1)) if paired else np.repeat([[1.0], [0.0]], 20, axis=0)
    peer = partial(permuted_ols, x, data, covariates, model_intercept=not paired, n_jobs=2)
    peer(n_perm=10)  # starts its workers
    start = time.perf_counter()
    peer(n_perm=1000)
    slow = time.perf_counter() - start
    test = partial(uq.compare_models, a, b, paired=paired, covariates=covariates, rng=0)
    fast, memory = seconds(partial(test, n_permutations=1000), 3), peak_bytes(test)
    return f"{slow:.1f} s", f"{fast:.2f} s", f"{slow / fast:.0f}×", f"{memory / 2 / a.nbytes:.1f}×"


def study_speed():
    cases = {"40 pairs": (0, True), "Two groups of 20": (0, False), "With 5 covariates": (5, False)}
    rows = ((name, *race(*case, np.random.default_rng(0))) for name, case in cases.items())
    header = ["Maps", "nilearn", "uqlib", "Speed-up", "Memory"]
    record("study_speed", header, rows, part="study_speed", tolerance="x2")


def kept(label: str, measure, table: str = "") -> list[str]:
    """A row, measured with a seed of its own unless it is in build/studies."""
    seed = zlib.crc32((table + label).encode())
    file = Path("build/studies") / f"{seed}.json"
    if not file.exists():
        row = [label, *measure(np.random.default_rng(seed))]
        print(*row, flush=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(row))
    return json.loads(file.read_text())


if __name__ == "__main__":
    measures = study_alarms, study_power, true_shares, region_alarms, new_group, study_speed
    tables = {measure.__name__: measure for measure in (*measures, study_limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    for name in parser.parse_args().tables:
        tables[name]()
