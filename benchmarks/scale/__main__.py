"""Time and peak memory on simulated images and volumes, each at one size and at ten times it."""

import argparse
import time
from functools import partial

import numpy as np

import uqlib as uq
from benchmarks.common import peak_bytes, print_table, simulated_model

SIZES = [((256, 256), (810, 810)), ((60, 60, 60), (128, 128, 128))]


def tasks(shape):
    model = simulated_model(shape, 4)
    yield "Factors' flows", partial(uq.flow_probabilities, model)
    yield "Full flows", partial(uq.full_flow_probabilities, model)
    for name in ("fp-quartimax", "varimax"):
        yield f"`rotate`, {name}", partial(uq.rotate, model, name, progress=False)
    maps, quiet = uq.rft.simulate(40, shape, fwhm=3, rng=0).astype(np.float32), {"progress": False}
    for method in ("rank", "rft"):
        work = partial(uq.significant_regions, maps[0], maps[1:], method=method)
        yield f"`significant_regions`, {method}", work
    for inference in ("cluster", "scan"):
        work = partial(uq.significant_regions, maps[0], maps[1:], inference=inference)
        yield f"`significant_regions`, {inference}", work
    yield "`one_sample_test`", partial(uq.one_sample_test, maps, 0, check_skew=False, **quiet)
    compare = partial(uq.compare_models, maps[:20], maps[20:], **quiet)
    for method in ("permutation", "bootstrap", "rft"):
        yield f"`compare_models`, {method}", partial(compare, method=method)
    yield (
        "`compare_models`, 99 cluster permutations",
        partial(compare, inference="cluster", n_permutations=99),
    )


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rows(small, large, only=""):
    for (name, first), (_, second) in zip(tasks(small), tasks(large), strict=True):
        if only not in name:
            continue
        first()  # pays for compilation and imports
        memory = np.array([peak_bytes(first), peak_bytes(second)]) / 1e6
        # The sizes take turns, since a shared machine's speed drifts from minute to minute.
        times = np.array([(seconds(first), seconds(second)) for _ in range(5)])
        cells = map("{:.2g} s, {:,.0f} MB".format, np.median(times, axis=0), memory)
        growth = np.median(times[:, 1] / times[:, 0]), memory[1] / memory[0]
        yield name, *cells, "{:.1f}×, {:.1f}×".format(*growth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of the tasks' names")
    parser.add_argument("--axes", type=int, choices=(2, 3))
    arguments = parser.parse_args()
    for small, large in (pair for pair in SIZES if arguments.axes in (None, len(pair[0]))):
        sizes = ["×".join(map(str, shape)) for shape in (small, large)]
        growth = f"Growth for {np.prod(large) / np.prod(small):.1f}× the input"
        print_table(["Task", *sizes, growth], rows(small, large, arguments.only))
