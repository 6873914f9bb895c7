"""Table 1 and figure 3 of Nussbaum et al. (2022): how sparse and separate each rotation is."""

import numpy as np

import uqlib as uq
from benchmarks.common import print_table
from uqlib.factors import ROTATIONS, FactorScores, generalized_energy_distance

TAUS = np.linspace(0.01, 0.5, 50)
KEPT = ("norms", "total", "sparsity", "cosines")


def measure(name: str, model, truth, index: int) -> dict:
    total = np.abs(uq.full_flow_probabilities(model)).sum()
    record = {}
    for rotation in ROTATIONS:
        rotated = uq.rotate(model, rotation, progress=False).model
        scores = uq.factors.score_factors(rotated, total=total)
        record[rotation] = {key: getattr(scores, key) for key in KEPT}
    if model.n_classes > 2:
        known = truth < model.n_classes
        return record | {"correct": (model.predict() == truth)[known].sum(), "known": known.sum()}
    return record | {
        "ged": generalized_energy_distance(model.sample(100, rng=index), truth),
        "ged_of_mean": generalized_energy_distance([model.predict()], truth),
    }


def report(name: str, records: list[dict], axes) -> None:
    def restored(saved):
        return FactorScores(**{key: np.asarray(value) for key, value in saved.items()})

    def mean(key):
        return np.mean([record[key] for record in records], axis=0)

    scores = {r: [restored(record[r]) for record in records] for r in ROTATIONS}
    sparsity = [100 * np.array([s.sparsity for s in scores[r]]) for r in ROTATIONS]
    auc = [[np.mean([s.separation_auc(t) for s in scores[r]]) for t in TAUS] for r in ROTATIONS]
    rows = [
        ["sparsity", *(f"{values.mean():.1f} ± {values.std():.0f}" for values in sparsity)],
        ["separation AUC at τ = 0.02", *(f"{curve[1]:.2f}" for curve in auc)],
        ["separation AUC, mean over τ", *(f"{np.mean(curve):.2f}" for curve in auc)],
    ]
    print_table([f"{name}, {len(records)} images", *ROTATIONS], rows)
    if "ged" in records[0]:
        print(f"GED² {mean('ged'):.3f}; of the mean prediction alone {mean('ged_of_mean'):.3f}\n")
    else:
        print(f"pixel accuracy {mean('correct') / mean('known'):.3f}\n")
    uq.viz.plot_scores(scores, taus=TAUS, axes=axes)[0].set_title(name)
