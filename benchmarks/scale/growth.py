"""CPU time and peak memory on simulated images and volumes, at one size and at ten times it."""

import argparse
import time
from functools import partial

import numpy as np

import uqlib as uq
from benchmarks.common import peak_bytes, simulated_model
from benchmarks.figures import record

PARTS = {
    "growth_factors": {"minutes": 1, "arguments": "factors"},
    "growth_tests": {"minutes": 4, "arguments": "tests"},
}
SIZES = [((256, 256), (810, 810)), ((60, 60, 60), (128, 128, 128))]


def factors(shape):
    given = simulated_model(shape, 4)

    def anew(work, *arguments):
        return lambda: work(uq.FactorModel(given.mean, given.loadings), *arguments)

    yield "Factors' flows", anew(uq.flow_probabilities)
    yield "Full flows", anew(uq.full_flow_probabilities)
    for name in ("fp-quartimax", "varimax"):
        yield f"`rotate`, {name}", anew(partial(uq.rotate, progress=False), name)


def tests(shape):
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


def cost(work):
    """CPU seconds and megabytes of one run."""
    start = time.process_time()
    megabytes = peak_bytes(work) / 1e6
    return np.array([time.process_time() - start, megabytes])


def rows(tasks, small, large):
    for (name, first), (_, second) in zip(tasks(small), tasks(large), strict=True):
        first()  # pays for compilation and imports
        costs = cost(first), cost(second)
        cells = ("{:.2g} s, {:,.0f} MB".format(*one) for one in costs)
        yield name, *cells, "{:.1f}×, {:.1f}×".format(*costs[1] / costs[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("factors", "tests"))
    kind = parser.parse_args().kind
    tasks = factors if kind == "factors" else tests
    for small, large in SIZES:
        sizes = ["×".join(map(str, shape)) for shape in (small, large)]
        growth = f"Growth for {np.prod(large) / np.prod(small):.1f}× the input"
        record(
            f"growth_{kind}_{len(small)}d",
            ["Task", *sizes, growth],
            rows(tasks, small, large),
            part=f"growth_{kind}",
            tolerance=["x3", "x1.5"],
        )
