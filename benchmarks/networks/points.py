"""Factor models from a few points and from ensembles, beside the simplest alternatives.

`python -m benchmarks.any_model [points] [ensembles] [volume]`. "points" needs `transformers`.
"""

import sys

import numpy as np
import torch
from scipy import special

import uqlib as uq
from benchmarks.common import SHARED, peak_bytes, print_table, seconds
from benchmarks.networks.add_factors import best_factors
from uqlib.factors.fit.features import enlarge, unit_features

PATCHES, VOID = (18, 24), 11


def dino_features(pictures):
    from transformers import AutoModel

    network = AutoModel.from_pretrained("facebook/dinov2-small")
    for picture in pictures:
        pixels = torch.tensor((picture - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()
        size = [14 * side for side in PATCHES]
        batch = torch.nn.functional.interpolate(pixels.permute(2, 0, 1)[None], size, mode="bicubic")
        with torch.no_grad():
            yield network(batch).last_hidden_state[0, 1:].reshape(*PATCHES, -1).numpy()


def from_points(features, labels, count, rng):
    """Accuracy of the nearest point, of the model, and at its best z; each over labelled pixels."""
    known = labels != VOID
    pixels = tuple(rng.choice(np.argwhere(known), count, replace=False).T)
    points = dict(zip(zip(*pixels, strict=True), map(str, labels[pixels]), strict=True))
    model = uq.FactorModel.from_features(features, points, shape=labels.shape)
    classes = np.array(model.class_names, int)
    unit = enlarge(unit_features(features), labels.shape)
    seen = unit[pixels] / np.linalg.norm(unit[pixels], axis=1, keepdims=True)
    nearest = labels[pixels][(unit @ seen.T).argmax(axis=-1)]
    matches = labels[..., None] == classes
    z = best_factors(model, np.where(matches.any(axis=-1), matches.argmax(axis=-1), VOID))
    guesses = nearest, classes[model.predict()], classes[model.predict(z)]
    return [np.mean((guess == labels)[known]) for guess in guesses]


def points():
    """Random points in every tenth CamVid test frame. The defaults come from training frames."""
    data, rng = np.load(SHARED / "data/camvid_120x160.npz"), np.random.default_rng(0)
    pictures, labels = (data[key][data["split"] == "test"][::10] for key in ("images", "labels"))
    pairs = list(zip(dino_features(pictures / 255), labels, strict=True))
    scores = {n: np.mean([from_points(*pair, n, rng) for pair in pairs], 0) for n in (12, 40)}
    header = [
        f"Points, in {len(pairs)} frames",
        "Nearest point",
        "`from_features`",
        "At the best z",
    ]
    print_table(header, [[n, *(f"{score:.3f}" for score in row)] for n, row in scores.items()])


def ensembles():
    """Five dropout draws of the shipped U-Net stand in for an ensemble, on held-out tiles."""
    network = uq.nets.add_dropout(uq.nets.pretrained("landsat_unet"), 0.1)
    draws = uq.nets.sample_outputs(network, uq.datasets.landsat(tile=64).inputs, n=5, rng=0)
    fits = {
        "Logarithms as logits": lambda p: uq.FactorModel.from_samples(np.log(p)),
        '`output="probabilities"`': lambda p: uq.FactorModel.from_samples(
            p, output="probabilities"
        ),
    }
    rows = []
    for name, fit in fits.items():
        errors = []
        for p in special.softmax(draws.astype(float), axis=-1):
            model, mean = fit(p), p.mean(axis=0)
            distance = np.abs(model.probabilities() - mean).sum(axis=-1).mean() / 2
            errors.append([np.mean(model.predict() != mean.argmax(axis=-1)), distance])
        rows.append([name, *(f"{error:.1%}" for error in np.mean(errors, axis=0))])
    print_table(["Fit", "Pixels off the ensemble's mask", "Probability misplaced"], rows)


def volume():
    """Five simulated folds of 100×256×256 voxels and three classes, in nnU-Net's layout."""
    folds = np.random.default_rng(0).random((5, 3, 100, 256, 256), np.float32)
    folds /= folds.sum(axis=1, keepdims=True)

    def fit():
        return uq.FactorModel.from_samples(folds, output="probabilities", progress=False)

    row = [f"{folds.nbytes / 1e6:.0f} MB", f"{seconds(fit, 1):.1f} s"]
    print_table(["Input", "Time", "Memory"], [[*row, f"{peak_bytes(fit) / 1e6:.0f} MB"]])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("points", "ensembles", "volume"):
        {"points": points, "ensembles": ensembles, "volume": volume}[part]()
