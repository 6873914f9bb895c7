"""Whole scans and whole streets: time and memory, beside reading the files and plain NumPy.

`python -m benchmarks.scale PART` runs one of `PARTS`. The scans' simulated folds are written to
build/folds on first use, which takes longer than the measurement.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

import uqlib as uq
from benchmarks.common import once, street_model
from benchmarks.figures import record
from benchmarks.parts import ROOT

PARTS = {
    "scan": {"minutes": 2, "needs": ["ct"], "arguments": "scan"},
    "full_scan": {"minutes": 10, "needs": ["ct"], "arguments": "full_scan"},
    "street": {"minutes": 1, "arguments": "street"},
}
SCANS = {"scan": ((183, 152, 168), 24), "full_scan": ((512, 512, 200), 14)}


def folds(shape, classes: int) -> list[Path]:
    """Written by another process, so that this one's peak memory is that of the measured work."""
    sizes = list(map(str, (*shape, classes)))
    folder = ROOT / "build/folds" / "x".join(sizes)
    if not (folder / "scan.nii.gz").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.scale.folds", folder, *sizes], check=True)
    return sorted(folder.glob("fold_*/case.npz"))


def fit(files):
    scan = files[0].parents[1] / "scan.nii.gz"
    return uq.FactorModel.from_samples(files, output="probabilities", image=scan, progress=False)


def review(model):
    """Open the explorer, rate the prediction, and give a contested voxel to its rival."""
    explorer, rivals = uq.explore(model), model.rivals
    uq.expected_error(model)
    middle = len(rivals.pixels) // 2
    pixel = np.unravel_index(rivals.pixels[middle], model.shape)
    explorer.state.edit(pixel, label := int(rivals.classes[rivals.starts[middle]]))
    assert explorer.segmentation[pixel] == label
    return explorer


def read(files) -> None:
    for file in files:
        np.load(file)["probabilities"]


def plain_mask(files):
    """The ensemble's mask, as nnU-Net makes it."""
    total = np.load(files[0])["probabilities"]
    for file in files[1:]:
        total += np.load(file)["probabilities"]
    return np.array([total[:, z].argmax(axis=0) for z in range(total.shape[1])]).T


def scan(part: str):
    files = folds(*SCANS[part])
    small = [np.load(file)["probabilities"].T for file in folds((30, 25, 28), 4)]
    review(uq.FactorModel.from_samples(small, output="probabilities")).close()  # compiles
    model, fitting = once(partial(fit, files))
    explorer, reviewing = once(partial(review, model))
    explorer.close()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    reading = once(partial(read, files))[1]
    logits = len(model.rivals.winners) * model.n_classes

    yield "The five folds in memory", f"{len(files) * logits * 4 / 1e9:.1f} GB"
    yield "Contested voxels", f"{len(model.rivals.pixels) / len(model.rivals.winners):.0%}"
    yield "Logits that are kept as rivals", f"{len(model.rivals.gaps) / logits:.1%}"
    yield "One reading: `np.load` of all five", f"{reading:.1f} s"
    yield "`from_samples`", f"{fitting / reading:.2f} readings"
    yield "`explore`, `expected_error` and a click", f"{reviewing / reading:.2f} readings"
    yield "Peak memory of the process", f"{peak / 1e9:.2f} GB"
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder, "model.npz"))
        yield "The saved model, with the scan", f"{file.stat().st_size / 1e6:.0f} MB"
    if part == "scan":  # at full size, plain NumPy needs 6 GB
        mask, averaging = once(partial(plain_mask, files))
        yield "Plain NumPy: the folds' mean and its argmax", f"{averaging / reading:.2f} readings"
        yield "Voxels where `predict()` differs from that", f"{(mask != model.predict()).sum()}"


def street():
    small, model = street_model((64, 128)), street_model()
    small.probabilities(), uq.rotate(small), uq.entropy(small)  # compiles
    probabilities, first = once(model.probabilities)
    yield "`probabilities()`, finding the rivals included", f"{first:.1f} s"
    yield "`sparse_probabilities()` after that", f"{once(model.sparse_probabilities)[1]:.1f} s"
    yield "`rotate`", f"{once(partial(uq.rotate, model, progress=False))[1]:.1f} s"
    yield "`entropy`", f"{once(partial(uq.entropy, model))[1]:.1f} s"

    def sampled(n: int):
        z = np.random.default_rng(0).standard_normal((model.rank, n), np.float32)
        pixels = zip(mean, loadings, strict=True)
        return np.array([special.softmax(m[:, None] + g @ z, 0).mean(axis=1) for m, g in pixels])

    mean, loadings, _ = model.rows(some := np.arange(0, probabilities[..., 0].size, 2053))
    z = np.random.default_rng(1).standard_normal((model.rank, 256), np.float32)
    plain, seconds = once(lambda: special.softmax(mean[..., None] + loadings @ z, 1).mean(axis=2))
    exact, ours = sampled(2**16), probabilities.reshape(-1, model.n_classes)[some]
    yield "Plain NumPy, 256 samples, scaled up from every 2,053rd pixel", f"{2053 * seconds:.0f} s"
    errors = (np.abs(result - exact).max() for result in (ours, plain))
    yield "Largest error there: uqlib, plain NumPy", "{:.3f}, {:.3f}".format(*errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="scan", choices=PARTS)
    part = parser.parse_args().part
    rows = street() if part == "street" else scan(part)
    record(part, ["Work", "Measured"], rows, part=part, tolerance="x2")
