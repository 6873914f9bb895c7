"""The scale of `method="warp"`, fitting included, on the simulated maps of `benchmarks.scale`.

tracemalloc does not see torch's memory, so each run gets its own process, whose peak Linux reports.
Words as arguments choose the rows that have them all, as in `compare 2D`.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from timeit import timeit

import numpy as np

import uqlib as uq
from benchmarks.figures import record

PARTS = {"warp_scale": {"minutes": 8}}
SIZES = [((256, 256), (810, 810)), ((60, 60, 60), (128, 128, 128))]
OPTIONS = {"method": "warp", "progress": False, "rng": 0}
TESTS = {
    "significant_regions": lambda maps: uq.significant_regions(maps[0], maps[1:], **OPTIONS),
    "compare_models": lambda maps: uq.compare_models(maps[:20], maps[20:], **OPTIONS),
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(name, shape):
    uq.fit_warp(uq.rft.simulate(9, (9, 9), fwhm=3, rng=0), steps=1, progress=False)  # loads torch
    maps = np.empty((40, *shape), np.float32)
    for seed in range(len(maps)):  # one at a time, so that simulating sets no peak of its own
        maps[seed] = uq.rft.simulate(1, shape, fwhm=3, rng=seed)[0]
    before = peak_megabytes()
    return timeit(lambda: TESTS[name](maps), number=1), peak_megabytes() - before


def rows(*words):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for shapes in SIZES:
            for name in TESTS:
                title = f"`{name}`, {len(shapes[0])}D"
                if not all(word in title for word in words):
                    continue
                small, large = np.array(list(pool.map(measure, [name] * 2, shapes)))
                cells = ("{:.0f} s, {:,.0f} MB".format(*run) for run in (small, large))
                growth = "{:.1f}×, {:.1f}×".format(*large / small)
                yield title, *cells, growth


if __name__ == "__main__":
    header = ['`method="warp"`', "256² or 60³", "810² or 128³", "Growth"]
    record("warp_scale", header, rows(*sys.argv[1:]), part="warp_scale", tolerance=["x2", "x1.3"])
