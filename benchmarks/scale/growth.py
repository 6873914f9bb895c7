"""Time and peak memory on simulated images and volumes, each at one size and at ten times it."""

import argparse
from functools import partial

import numpy as np

import uqlib as uq
from benchmarks.common import once, peak_bytes, simulated_model
from benchmarks.figures import record

PARTS = {
    "growth_factors": {"minutes": 2, "arguments": "factors"},
    "growth_tests": {"minutes": 10, "arguments": "tests"},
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


def rows(tasks, repeats: int, small, large):
    for (name, first), (_, second) in zip(tasks(small), tasks(large), strict=True):
        first()  # pays for compilation and imports
        memory = np.array([peak_bytes(first), peak_bytes(second)]) / 1e6
        # The sizes take turns, since a shared machine's speed drifts from minute to minute.
        times = np.array([(once(first)[1], once(second)[1]) for _ in range(repeats)])
        cells = map("{:.2g} s, {:,.0f} MB".format, np.median(times, axis=0), memory)
        growth = np.median(times[:, 1] / times[:, 0]), memory[1] / memory[0]
        yield name, *cells, "{:.1f}×, {:.1f}×".format(*growth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("factors", "tests"))
    kind = parser.parse_args().kind
    tasks, repeats = (factors, 1) if kind == "factors" else (tests, 5)
    for small, large in SIZES:
        sizes = ["×".join(map(str, shape)) for shape in (small, large)]
        growth = f"Growth for {np.prod(large) / np.prod(small):.1f}× the input"
        record(
            f"growth_{kind}_{len(small)}d",
            ["Task", *sizes, growth],
            rows(tasks, repeats, small, large),
            part=f"growth_{kind}",
            tolerance="x2",
        )
