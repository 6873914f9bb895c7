"""False alarms of the default tests alone, by the trials of `error_rates` but in minutes."""

import warnings
import zlib
from collections import Counter

import numpy as np
from scipy import stats

import uqlib as uq
from benchmarks.figures import record
from benchmarks.parts import ROOT
from benchmarks.significance.error_rates import CELLS, DEFAULTS, draw_maps, interval, trial_results

PARTS = {"false_alarms": {"minutes": 4}}
TRIALS, POOL, ALPHA = 500, 1000, 0.05


def alarms(cell: str) -> dict[str, int]:
    """How many null trials of each test mark a pixel, on one kind of map."""
    warnings.filterwarnings("ignore", "the maps are skewed")
    rng, counts = np.random.default_rng(zlib.crc32(cell.encode())), Counter()
    options = {"planted": False, "aligned": cell != "Landsat SSN", "tests": DEFAULTS}
    for test, _, result in trial_results(draw_maps(cell, POOL, rng), TRIALS, rng, **options):
        counts[test] += result.reject
    return counts


def row(label: str, counts: list[int]) -> list[str]:
    level = 1 - 0.05 / len(counts)  # so that a true level passes all its cells 95 times in 100
    too_high = sum(interval(count, TRIALS, level)[0] > ALPHA for count in counts)
    by_chance = stats.binom.ppf(0.5 ** (1 / len(counts)), TRIALS, ALPHA)  # the median maximum
    rates = (f"{n / TRIALS:.1%}" for n in (np.mean(counts), min(counts), max(counts), by_chance))
    return [label, *rates, f"{too_high} of {len(counts)}"]


def main() -> None:
    outcome = uq.batch.run(alarms, {cell: cell for cell in CELLS}, ROOT / "build/false_alarms")
    if outcome.errors:
        raise SystemExit(outcome.errors)
    counts = {test: [cell[test] for cell in outcome.results.values()] for test in DEFAULTS}
    rows = [row(*pair) for pair in (counts | {"All": sum(counts.values(), [])}).items()]
    header = ["Default test", "Mean", "Lowest", "Highest", "An exact test's highest", "Above α"]
    tolerance = {"Mean": 0.8, "Lowest": 2, "Highest": 2, "*": 0}
    record("false_alarms", header, rows, part="false_alarms", tolerance=tolerance)


if __name__ == "__main__":
    main()
