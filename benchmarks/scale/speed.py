"""Flows, rotations, clicks and tests against the clock, beside their baselines.

Run it on an idle machine, whole or in parts: `python -m benchmarks.speed landsat lidc`. The parts
in `RACES` time this tree and the release, which comes from git, in turn and with two threads.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

import uqlib as uq
from benchmarks.common import (
    SHARED,
    peak_bytes,
    print_table,
    seconds,
    simulated_model,
    street_model,
)
from uqlib.factors import crawford_ferguson, hoyer_sparsity, sparse_flows, summarise_factors
from uqlib.factors import plain as plain_numpy

ROOT, RELEASE = Path(__file__).resolve().parents[1], "b6e4b5e"
FIRST_CALLS = """
import numpy as np, uqlib as uq
rng = np.random.default_rng(0)
model = uq.FactorModel(rng.normal(size=(8, 8, 3)), rng.normal(size=(8, 8, 3, 4)))
uq.rotate(model), uq.flow_probabilities(model), uq.full_flow_probabilities(model), model.predict()
"""


def once(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def reference(name):
    return uq.load(SHARED / f"reference/{name}_prediction.npz")


street = cache(street_model)
RACES = {  # the work, its models, the function, and how often it is timed
    "landsat": ("Landsat tiles", lambda: uq.datasets.landsat_predictions(tile=64), "rotate", 3),
    "lidc": ("lidc", lambda: [reference("lidc")], "rotate", 21),
    "landcover": ("landcover", lambda: [reference("landcover")], "rotate", 21),
    "street": ("Simulated street", lambda: [street()], "rotate", 3),
    "rank": ("Simulated, rank 100", lambda: [simulated_model((128, 128), 4, 100)], "rotate", 1),
    "classes": ("Simulated, 150 classes", lambda: [simulated_model((128, 128), 150)], "rotate", 1),
    "flows": ("Simulated street, factors' flows", lambda: [street()], "flow_probabilities", 3),
    "full": ("Simulated street, full flows", lambda: [street()], "full_flow_probabilities", 1),
}  # fmt: skip


def released_tree() -> Path:
    """The release's package, kept under build/ so that its kernels compile once."""
    tree = ROOT / "build" / RELEASE
    if not (tree / "uqlib").exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "uqlib"], cwd=ROOT)
        tree.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    return tree


def timed_in(tree: Path, *arguments):
    settings = {"PYTHONPATH": str(tree), "NUMBA_NUM_THREADS": "2", "UQLIB_PROGRESS": "0"}
    command = [sys.executable, ROOT / "benchmarks/stopwatch.py", *map(str, arguments)]
    figures = json.loads(subprocess.check_output(command, env=os.environ | settings))
    if Path(figures["source"]).parents[1] != tree:
        raise RuntimeError(f"meant to time {tree}, but imported {figures['source']}")
    return figures


def race(part):
    work, models, function, repeats = RACES[part]
    with tempfile.TemporaryDirectory() as folder:
        for index, model in enumerate(models()):
            (one := Path(folder, f"{index:02}")).mkdir()
            np.save(one / "0.npy", model.mean)
            np.save(one / "1.npy", model.loadings)
        old = timed_in(released_tree(), folder, function, repeats, 0)
        new = timed_in(ROOT, folder, function, repeats, 1)
    return (
        work,
        f"{old['q']:.5g} → {new['q']:.5g}" if function == "rotate" else "",
        f"{old['wall']:.3g} → {new['wall']:.3g} s",
        *(f"{old[clock] / new[clock]:.1f}×" for clock in ("wall", "cpu")),
        f"{new['memory']:.2f}×",
    )


def proportion():
    """Flows as the classes and the doubt grow: one reading of the loadings, then the rivals."""
    for classes, doubt in ((19, 0.01), (19, 0.5), (19, 1), (19, 2), (76, 0.01), (76, 1)):
        model = street_model((256, 512), classes)
        model = uq.FactorModel(model.mean, np.float32(doubt) * model.loadings, class_axis=-1)
        rivals = len(sparse_flows(model).pixels)
        yield classes, f"{doubt:g}", f"{rivals:,}", f"{seconds(partial(sparse_flows, model)):.3f} s"


def regions():
    def sliders(mask):
        return summarise_factors(sparse_flows(uq.rotate(street().within(mask)).model))

    for side in (64, 256, 1024):
        mask = np.zeros(street().shape, bool)
        mask[512 - side // 2 : 512 + side // 2, 1024 - side // 2 : 1024 + side // 2] = True
        yield f"{side}×{side}", f"{seconds(partial(sliders, mask), 3):.2g} s"
    yield (
        "All, summaries alone",
        f"{once(lambda: summarise_factors(sparse_flows(street())))[1]:.2g} s",
    )


def papers_algorithm():
    def row(name, how, rotated, duration):
        flows = uq.flow_probabilities(rotated)
        q, hoyer = crawford_ferguson(flows), hoyer_sparsity(flows)
        return name, how, f"{q:.5g}", f"{hoyer:.3f}", f"{duration:.3g} s"

    for name, steps in (("lidc", 200), ("landcover", 30)):
        model = reference(name)
        work = partial(uq.rotate, model, progress=False)
        yield row(name, "uqlib", work().model, seconds(work))
        arrays = [array.astype(float) for array in model.flat()]
        (matrix, _), duration = once(partial(plain_numpy.gradient_projection, *arrays, steps=steps))
        yield row(name, f"NumPy, {steps} steps", model.rotated(matrix), duration)


def tolerances():
    tiles = uq.datasets.landsat_predictions(tile=64)
    uq.rotate(tiles[0], progress=False)  # compiles
    for tolerance in (2e-3, 1e-5):
        runs = [once(partial(uq.rotate, m, tolerance=tolerance, progress=False)) for m in tiles]
        q, hoyer, duration = np.mean(
            [(r.objective, hoyer_sparsity(uq.flow_probabilities(r.model)), s) for r, s in runs], 0
        )
        yield f"{tolerance:.0e}", f"{q:.1f}", f"{hoyer:.3f}", f"{duration:.2g} s"


def classic_rotations():
    from statsmodels.multivariate.factor_rotation import rotate_factors

    mean, loadings = reference("landcover").flat()
    model = uq.FactorModel(mean[::120].astype(float), loadings[::120])
    rows = model.loadings.reshape(-1, model.rank)
    for name, kappa in (("quartimax", 0), ("varimax", 1 / len(rows)), ("equamax", 5 / len(rows))):
        (theirs, _), duration = once(partial(rotate_factors, rows, "CF", kappa, "orthogonal"))
        ours = partial(uq.rotate, model, name)
        q = f"{ours().objective:.6g}", f"{crawford_ferguson(theirs, kappa=kappa):.6g}"
        yield (
            f"{name}, {len(rows):,} rows",
            q[0],
            f"{seconds(ours):.2g} s",
            q[1],
            f"{duration:.2g} s",
        )


def interactive():
    landcover = reference("landcover")
    model, rng = simulated_model((256, 256), 7), np.random.default_rng(0)
    target = model.predict(rng.standard_normal(10))
    clicks = {(r, c): target[r, c] for r, c in rng.integers(256, size=(5, 2))}
    maps = rng.standard_normal((100, 256, 256)) ** 2
    fitted = {method: uq.fit_reference(maps[1:], method=method) for method in ("rank", "rft")}
    for name, work in {
        "All factors' flows, landcover": partial(uq.flow_probabilities, landcover),
        "Full flows, landcover": partial(uq.full_flow_probabilities, landcover),
        "`most_likely_factors`, 5 clicks": partial(model.most_likely_factors, clicks),
        **{
            f"One more map, 99 references, {m}": partial(f.test, maps[0]) for m, f in fitted.items()
        },
    }.items():
        yield name, f"{1000 * seconds(work, 11):.3g} ms"
    with tempfile.TemporaryDirectory() as folder:
        for name, code in (
            ("Start Python and `import uqlib`", "import uqlib"),
            ("Start Python and compile every kernel", FIRST_CALLS),
            ("The same with the kernels cached", FIRST_CALLS),
        ):
            environment = os.environ | {"NUMBA_CACHE_DIR": folder, "UQLIB_PROGRESS": "0"}
            run = partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            yield name, f"{once(run)[1]:.2g} s"


def permutations():
    from nilearn.mass_univariate import permuted_ols

    a, b = np.random.default_rng(0).standard_normal((2, 40, 320, 1216), np.float32)
    for paired in (True, False):
        groups = (a, b) if paired else (a[:20], b[:20])
        data = (a - b if paired else np.concatenate(groups)).reshape(40, -1)
        design = np.ones((40, 1)) if paired else np.repeat([[1.0], [0.0]], 20, axis=0)
        peer = partial(
            permuted_ols, design, data, model_intercept=not paired, n_perm=1000, n_jobs=2
        )
        ours = partial(uq.compare_models, *groups, paired=paired, progress=False, rng=0)
        slow, fast = once(peer)[1], seconds(partial(ours, n_permutations=1000))
        size = sum(group.nbytes for group in groups)
        memory = [peak_bytes(partial(ours, n_permutations=n)) / size for n in (1000, 10_000)]
        yield (
            "40 pairs" if paired else "20 against 20",
            *(f"{slow:.0f} s", f"{fast:.2f} s", f"{slow / fast:.0f}×"),
            "{:.1f}×, {:.1f}×".format(*memory),
        )


TABLES = {
    "proportion": (["Classes", "Loadings times", "Rivals with flow", "`sparse_flows`"], proportion),
    "regions": (["Region of the simulated street", "`within`, `rotate` and summaries"], regions),
    "interactive": (["Task", "Time"], interactive),
    "tolerances": (["Tolerance", "q", "Hoyer", "Time"], tolerances),
    "classic": (["Rotation", "q", "Time", "q, statsmodels", "Its time"], classic_rotations),
    "permutations": (["Maps", "nilearn", "uqlib", "Speed-up", "Memory"], permutations),
    "numpy": (["FP-Quartimax on", "By", "q", "Hoyer", "Time"], papers_algorithm),
}

if __name__ == "__main__":
    parser, known = argparse.ArgumentParser(description=__doc__), [*RACES, *TABLES]
    parser.add_argument("parts", nargs="*", default=known, help=", ".join(known))
    parts = parser.parse_args().parts
    if unknown := [part for part in parts if part not in known]:
        parser.error(f"{unknown} is not among {known}")
    if races := [part for part in parts if part in RACES]:
        header = [
            "Work",
            "q, release → now",
            "Time",
            "Speed-up",
            "In CPU time",
            "Memory / loadings",
        ]
        print_table(header, map(race, races))
    for header, rows in (TABLES[part] for part in parts if part in TABLES):
        print_table(header, rows())
