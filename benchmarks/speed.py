"""Flows, rotations, clicks and tests against the clock, beside their baselines.

Run it on an idle machine. It takes five to fifteen minutes, nearly all of it in the baselines.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
from nilearn.mass_univariate import permuted_ols
from statsmodels.multivariate.factor_rotation import rotate_factors

import uqlib as uq
from benchmarks import plain_numpy
from benchmarks.common import SHARED, peak_bytes, print_table, seconds, simulated_model
from uqlib.factors import crawford_ferguson, hoyer_sparsity

FIRST_CALLS = """
import numpy as np, uqlib as uq
rng = np.random.default_rng(0)
model = uq.FactorModel(rng.normal(size=(8, 8, 3)), rng.normal(size=(8, 8, 3, 4)))
uq.rotate(model), uq.flow_probabilities(model), uq.full_flow_probabilities(model), model.predict()
"""


def once(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def rotations():
    def row(name, how, rotated, duration):
        flows = uq.flow_probabilities(rotated)
        q, hoyer = crawford_ferguson(flows), hoyer_sparsity(flows)
        return name, how, f"{q:.5g}", f"{hoyer:.3f}", f"{duration:.3g} s"

    models = {n: uq.load(SHARED / f"reference/{n}_prediction.npz") for n in ("lidc", "landcover")}
    models["simulated 480×360×11"] = simulated_model((360, 480), 11)
    for name, model in models.items():
        work = partial(uq.rotate, model, progress=False)
        yield row(name, "uqlib", work().model, seconds(work))
        if steps := {"lidc": 200, "landcover": 30}.get(name):
            arrays = [array.astype(float) for array in model.flat()]
            (matrix, _), duration = once(
                partial(plain_numpy.gradient_projection, *arrays, steps=steps)
            )
            yield row(name, f"NumPy, {steps} steps", model.rotated(matrix), duration)
    print(f"extra memory of the last: {peak_bytes(work) / model.loadings.nbytes:.1f}× its loadings")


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
    mean, loadings = uq.load(SHARED / "reference/landcover_prediction.npz").flat()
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
    landcover = uq.load(SHARED / "reference/landcover_prediction.npz")
    model, rng = simulated_model((256, 256), 7), np.random.default_rng(0)
    explorer, target = uq.explore(model), model.predict(rng.standard_normal(10))
    clicks = {(r, c): target[r, c] for r, c in rng.integers(256, size=(5, 2))}

    def move():
        explorer.factors.sliders[0].value = 1 if explorer.z[0] < 0 else -1

    def click():
        explorer.brush.value = int(target[128, 128])
        explorer.canvas.on_click((128, 128))

    maps = rng.standard_normal((100, 256, 256)) ** 2
    fitted = {method: uq.fit_reference(maps[1:], method=method) for method in ("rank", "rft")}
    for name, work in {
        "All factors' flows, landcover": partial(uq.flow_probabilities, landcover),
        "Full flows, landcover": partial(uq.full_flow_probabilities, landcover),
        "A slider move in the kernel": move,
        "A click in the kernel": click,
        "`most_likely_factors`, 5 clicks": partial(model.most_likely_factors, clicks),
        **{
            f"One more map, 99 references, {m}": partial(f.test, maps[0]) for m, f in fitted.items()
        },
    }.items():
        yield (
            name,
            f"{1000 * seconds(work, 21):.2g} ms"
            if "Full" not in name
            else f"{seconds(work):.2g} s",
        )
    with tempfile.TemporaryDirectory() as cache:
        for name, code in (
            ("Start Python and `import uqlib`", "import uqlib"),
            ("Start Python and compile every kernel", FIRST_CALLS),
            ("The same with the kernels cached", FIRST_CALLS),
        ):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "UQLIB_PROGRESS": "0"}
            run = partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            yield name, f"{once(run)[1]:.2g} s"


def permutations():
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


if __name__ == "__main__":
    print_table(["Task", "Time"], interactive())
    print_table(["Maps", "nilearn", "uqlib", "Speed-up", "Memory"], permutations())
    print_table(["Rotation", "q", "Time", "q, statsmodels", "Its time"], classic_rotations())
    print_table(["FP-Quartimax on", "By", "q", "Hoyer", "Time"], rotations())
    print_table(["Tolerance", "q", "Hoyer", "Time"], tolerances())
