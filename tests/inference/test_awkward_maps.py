import tracemalloc

import numpy as np
import pytest

import uqlib as uq
from uqlib import rft

MAPS = rft.simulate(40, (16, 16), fwhm=4, rng=0)
MAPS[0, 4:10, 4:10] += 5
TESTS = {
    "rank": lambda maps: uq.significant_regions(maps[0], maps[1:]),
    "clusters": lambda maps: uq.significant_regions(maps[0], maps[1:], inference="cluster"),
    "scan": lambda maps: uq.significant_regions(maps[0], maps[1:], inference="scan"),
    "scan, unaligned": lambda maps: uq.significant_regions(
        maps[0], maps[1:], inference="scan", aligned=False
    ),
    "rft": lambda maps: uq.significant_regions(maps[0], maps[1:], method="rft"),
    "benjamini-hochberg": lambda maps: uq.significant_regions(maps[0], maps[1:], method="bh"),
    "one sample": lambda maps: uq.one_sample_test(maps[1:] + maps[0], 0, check_skew=False, rng=0),
    "two samples": lambda maps: uq.compare_models(maps[1:20] + maps[0], maps[21:], rng=0),
}


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_any_scale_gives_the_usual_answer_or_a_refusal(test):
    usual = test(MAPS)
    assert usual.reject
    for maps in (MAPS * 1e-90, MAPS * 1e90, np.float32(MAPS * 1e-30), np.float32(MAPS * 1e30)):
        assert np.array_equal(test(maps).mask, usual.mask)
    for scale in (1e-200, 1e200):
        with pytest.raises(ValueError, match="rescale all maps alike"):
            test(MAPS * scale)


@pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
def test_verdicts_print_on_a_windows_console(test):
    assert repr(test(MAPS)).encode("cp1252").startswith(b"Significant at level 0.05")


@pytest.mark.parametrize("name", ["clusters", "scan", "scan, unaligned"])
def test_memory_stays_within_the_documented_multiple(name, rng):
    maps = rng.standard_normal((40, 400, 400), np.float32)
    TESTS[name](MAPS)  # imports
    tracemalloc.start()
    TESTS[name](maps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 3.3 * maps.nbytes


@pytest.mark.parametrize("cluster_p", [1e-6, 0.01, 0.6])
def test_the_height_of_clusters_does_not_depend_on_the_batches(cluster_p, monkeypatch):
    monkeypatch.setattr("uqlib.inference._standardise.BATCH_VALUES", 700)
    options = {"aligned": False, "inference": "cluster", "cluster_p": cluster_p}
    z = np.sort((MAPS - MAPS.mean()) / MAPS.std(), axis=None)
    height = uq.significant_regions(MAPS[0], MAPS[1:], **options).threshold
    assert height == pytest.approx(min(np.quantile(z, 1 - cluster_p), z[-2]))
