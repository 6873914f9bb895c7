"""The warp on simulated fields with a known deformation, and where cluster false alarms fall."""

import time

import numpy as np

import uqlib as uq
from benchmarks.figures import record
from benchmarks.significance.error_rates import interval
from uqlib import rft

PARTS = {"warp": {"minutes": 5}}
TRIALS = 4000


def fits():
    truth = rft.example_deformation((64, 64))
    train, test = np.split(rft.simulate_deformed(1200, truth, fwhm=7, rng=1), [200])
    pixels = np.moveaxis(np.indices((64, 64)), 0, -1)
    yield "No warp", f"{rft.fwhm_variation(test):.3f}", "", "", ""
    for loss in ("isotropy", "wasserstein"):
        start = time.perf_counter()
        warp = uq.fit_warp(train, loss=loss, rng=0)
        duration = time.perf_counter() - start
        error = np.abs(warp.transform(warp.transform(pixels), t=-1) - pixels).max()
        variation, smallest = rft.fwhm_variation(warp.forward(test)), warp.jacobian().min()
        yield loss, f"{variation:.3f}", f"{duration:.0f} s", f"{error:.0e} px", f"{smallest:.2f}"
    isotropic = rft.simulate(1000, (64, 64), fwhm=7, rng=2)
    yield "Truly isotropic fields", f"{rft.fwhm_variation(isotropic):.3f}", "", "", ""


def false_alarms():
    """Two parts of the frame hold equally many resels, so a fair test splits its alarms evenly."""
    truth, rng = rft.example_deformation((40, 40)), np.random.default_rng(0)
    spare, pool = np.split(rft.simulate_deformed(4200, truth, fwhm=5, rng=rng), [200])
    smooth_part = truth.sum(axis=0) > 39
    for name, warp in (("Pixels", None), ("Warped space", uq.fit_warp(spare, rng=0))):
        smooth = []
        for _ in range(TRIALS):
            a, b = pool[rng.choice(len(pool), (2, 20), replace=False)]
            options = {"inference": "cluster", "n_permutations": 99, "warp": warp, "rng": rng}
            if (result := uq.compare_models(a, b, **options)).reject:
                smooth.append(smooth_part[result.cluster_labels == 1].mean() > 0.5)
        low, high = interval(sum(smooth), len(smooth), 0.95)
        yield name, f"{len(smooth) / TRIALS:.1%}", f"{np.mean(smooth):.0%} ({low:.0%}–{high:.0%})"
    yield "The smooth part's share of the pixels", "", f"{smooth_part.mean():.0%}"


if __name__ == "__main__":
    header = ["Loss", "Variation of FWHM", "Time", "Round trip", "Least Jacobian"]
    tolerance = {"Time": "x2", "Round trip": "x10", "Least Jacobian": 0.05, "*": 0.005}
    record("warp_fits", header, fits(), part="warp", tolerance=tolerance)
    header = ["Cluster sizes in", "False alarms", "Share in the smooth part"]
    tolerance = {"False alarms": 1, "*": 7}
    record("warp_false_alarms", header, false_alarms(), part="warp", tolerance=tolerance)
