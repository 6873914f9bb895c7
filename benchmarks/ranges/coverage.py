"""Is the model right? Its reliability, its review order, and the coverage of ranges and sets."""

import numpy as np
from scipy import special, stats

import uqlib as uq
from benchmarks.common import print_table
from uqlib.calibration import conformal, reliability
from uqlib.calibration._inputs import VOID, as_prediction, as_raters

LEVEL, SPLITS, SAMPLES = 0.9, 200, 40


def iou_errors(labels, raters, classes: int) -> dict[str, float]:
    """The true 1 − IoU on labelled pixels, in each of the ways that one might mean it."""

    def error(truths, scored):
        pairs = [([labels[truth != VOID]], [truth[truth != VOID]]) for truth in truths]
        return 1 - np.mean([uq.factors.pairwise_iou(*pair, classes=scored) for pair in pairs])

    if classes > 2:
        return {
            "the predicted classes": error(raters, np.unique(labels)),
            "the predicted and the true classes": error(raters, range(classes)),
        }
    drew = [truth for truth in raters if truth.any()] or raters
    return {"the raters who drew": error(drew, [1]), "all raters": error(raters, [1])}


def summarise(model, labels, index: int) -> dict:
    """What the tables need of one image, so that the splits cost almost nothing."""
    prediction, classes = as_prediction(model), model.n_classes
    raters = as_raters(labels, prediction, None)
    known = (raters != VOID).all(axis=0)
    wins = (uq.full_flow_probabilities(model, n=256) + np.eye(classes)[prediction.labels]).clip(0)
    samples = model.sample(SAMPLES, diagonal=False, rng=index)[:, known]
    area, spread = conformal.area_and_spread(prediction, known)
    errors = conformal.measure(prediction, raters)
    wrong = prediction.labels[..., None] != np.arange(classes)

    def areas(maps):
        return np.array([np.bincount(one, minlength=classes) for one in maps])

    return {
        "softmax": prediction.probabilities.astype(np.float32),
        "wins": wins.astype(np.float32),
        "raters": raters.astype(np.int8),
        "expected error": uq.expected_error(model),
        "mean entropy": special.entr(wins).sum(axis=-1).mean(),
        "iou": iou_errors(prediction.labels, raters, classes),
        "true": areas(raters[:, known]),
        "sampled": np.quantile(areas(samples), [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0).T,
        "area": area,
        "spread": spread,
        "pixels": known.sum(),
        "errors": errors,
        "sizes": 1 + _above_cuts(prediction.probabilities[wrong]) / known.size,
    }


def _above_cuts(values):
    return len(values) - np.searchsorted(np.sort(values), conformal.CUTS)


def one_split(known: list[dict], new: list[dict]) -> list:
    """[coverage, width] of three kinds of range, and [coverage, size] of the label sets."""
    calibration = conformal.fit((image["errors"] for image in known), LEVEL, 0)
    plain = (i["errors"]._replace(scores=np.abs(i["true"] - i["area"])) for i in known)
    constant = conformal.fit(plain, LEVEL, 0).margins
    keys = ("true", "area", "spread", "sampled", "pixels")
    true, area, spread, sampled, pixels = (np.array([i[k] for i in new]) for k in keys)
    scored, figures = slice(1 if area.shape[1] == 2 else 0, None), []
    for ends in (
        area[..., None] + (calibration.margins * spread)[..., None] * [-1, 1],
        area[..., None] + constant[:, None] * [-1, 1],
        sampled,
    ):
        low, high = np.moveaxis(ends.round().clip(0, pixels[:, None, None]), -1, 0)[:, :, None]
        inside = (low <= true) & (true <= high)
        figures.append([inside[..., scored].mean(), (high - low)[..., scored].mean()])
    cut = np.searchsorted(conformal.CUTS, calibration.cut)
    sets = np.mean([[1 - i["errors"].missed[-1, cut], i["sizes"][cut]] for i in new], axis=0)
    return [*figures, sets]


def measure(pairs, groups=None) -> dict:
    """From (model, labels) pairs. `groups` are patients or drives, which splits keep whole."""
    images = [summarise(model, labels, index) for index, (model, labels) in enumerate(pairs)]
    rng, column = np.random.default_rng(0), lambda key: [image[key] for image in images]
    record = {
        "images": len(images),
        "ece": [reliability(column(key), column("raters")).ece for key in ("softmax", "wins")],
        "spearman": {
            truth: [
                stats.spearmanr(column(key), [iou[truth] for iou in column("iou")])[0]
                for key in ("expected error", "mean entropy")
            ]
            for truth in images[0]["iou"]
        },
        "splits": {},
    }
    for unit, names in (("images", range(len(images))), ("groups", groups)):
        if names is not None:
            members, results = np.unique(names, return_inverse=True)[1], []
            for _ in range(SPLITS):
                chosen = (rng.permutation(members.max() + 1) % 2 == 1)[members]
                halves = ([images[i] for i in np.flatnonzero(c)] for c in (chosen, ~chosen))
                results.append(one_split(*halves))
            record["splits"][unit] = np.mean(results, axis=0)
    return record


def report(name: str, record: dict) -> None:
    rows = [["ECE", *(f"{ece:.3f}" for ece in record["ece"])]]
    for truth, values in record["spearman"].items():
        rows.append([f"Spearman with 1 - IoU over {truth}", *(f"{rho:.2f}" for rho in values)])
    title = f"{name}, {record['images']} images"
    print_table([title, "Expected softmax", "Argmax frequencies"], rows)
    rows = [
        [
            unit,
            *(f"{share:.3f}, {size:.0f} px" for share, size in ranges),
            "{:.3f}, {:.2f}".format(*sets),
        ]
        for unit, (*ranges, sets) in record["splits"].items()
    ]
    kinds = ["area_range", "Constant width", "Range of samples", "label_sets"]
    print_table([f"Coverage and size at {LEVEL}, halving the", *kinds], rows)
