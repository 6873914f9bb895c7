"""How close an audit comes with a simulated, truthful person, and how often its intervals hold."""

import argparse

import numpy as np

from benchmarks.figures import record
from benchmarks.ranges.predictions import TITLES, images
from uqlib.calibration._inputs import as_prediction
from uqlib.calibration.survey import POOL, balanced, draw, half_width, weight_met

PARTS = {"audit": {"minutes": 2, "needs": ["camvid_ssn", "hippocampus_ensemble", "lidc_ssn"]}}
LEVEL, ANSWERS = 0.9, (100, 400)
QUESTIONS, LONGEST = 4096, 512  # an audit's default, and the length of a simulated one
DRAWN, POOLS = POOL * QUESTIONS, 32  # each pool is cut into 64 audits
FIRST_LOOK = 10  # answers, from which on a person may stop


def simulate(models, truths, pools: int = POOLS):
    """Estimates and half-widths after each answer, (runs, LONGEST, C + 2), as shares of the area.

    One pass draws the questions of many audits, and each block of a pool of questions is as good
    as its first. The third array has the half-widths of the usual interval, z standard errors.
    """
    rng = np.random.default_rng(0)
    survey = draw(((as_prediction(model), 1) for model in models), pools * DRAWN, rng)
    starts = np.cumsum([0, *(truth.size for truth in truths)])
    truth = np.concatenate([labels.ravel() for labels in truths])
    n, results = np.arange(1, LONGEST + 1)[:, None], []
    for part in np.split(np.arange(pools * DRAWN), pools):
        pool = balanced(survey.take(part), rng)
        answers = truth[starts[pool.images] + pool.pixels]
        terms = pool.terms(answers).reshape(DRAWN // LONGEST, LONGEST, -1)
        mean = terms.cumsum(axis=1) / n
        variance = ((terms**2).cumsum(axis=1) - n * mean**2).clip(0) / (n - 1).clip(1)
        met = weight_met(pool.mistakes(answers).reshape(-1, LONGEST))[..., None]
        unseen = np.maximum(pool.take(np.arange(QUESTIONS)).unseen_weights(answers[:0]), met)
        halves = [half_width(variance, n, w, LEVEL) for w in (unseen, 0)]
        results.append(np.float32([pool.totals() + mean, *halves] / survey.mapped.sum()))
    return np.concatenate(results, axis=1)


def confusion(models, truths):
    """The share of the area with each mapped class (rows) and each answer, (C, C + 1)."""
    classes = models[0].shape[-1]
    pairs = ((classes + 1) * p.argmax(-1) + y for p, y in zip(models, truths, strict=True))
    counts = sum(np.bincount(pair.ravel(), minlength=classes * (classes + 1)) for pair in pairs)
    return counts.reshape(classes, -1) / counts.sum()


def stratified_error(shares, n: int) -> float:
    """The exact root mean square error when stratified by mapped class (Olofsson et al. 2014).

    The strata get answers by their area, equally, or halfway between: whichever does best.
    """
    shares = shares[shares.any(axis=1)]
    area = shares.sum(axis=1)
    variance, even = area**2 - (shares**2).sum(axis=1), np.full(len(area), 1 / len(area))
    plans = [np.maximum(n * plan, 1) for plan in (area, even, (area + even) / 2)]
    return min(np.sqrt((variance / (n * plan / plan.sum())).sum()) for plan in plans)


def measure(title: str, models, truths):
    """A row of each table for each number of answers."""
    shares, (estimate, half, usual) = confusion(models, truths), simulate(models, truths)
    true = np.append(shares.sum(axis=0), shares.trace())
    off = np.abs(estimate - true)
    width = (estimate + half).clip(0, 1) - (estimate - half).clip(0, 1)
    scored = np.append(true[:-1] > 0, False)
    for n in ANSWERS:
        error = np.sqrt((off[:, n - 1, :-1] ** 2).sum(axis=1).mean())
        at_random, stratified = (
            np.sqrt((1 - true[:-1] @ true[:-1]) / n),
            stratified_error(shares, n),
        )
        errors = [f"{one:.4f}" for one in (at_random, stratified, error)]

        is_narrow = width <= np.median(width[:, n - 1], axis=0)
        is_narrow[:, : FIRST_LOOK - 1], is_narrow[:, -1] = False, True
        stopped = np.take_along_axis(off <= half, is_narrow.argmax(axis=1)[:, None], 1)[:, 0]
        held, usually = (off[:, n - 1] <= one[:, n - 1] for one in (half, usual))
        worst = [one.mean(axis=0)[scored].min() for one in (held, stopped, usually)]
        coverage = [f"{one:.2f}" for one in (*worst, held[:, -1].mean())]
        yield (
            [f"{title}, {n}", *errors, f"{error / stratified:.2f}"],
            [f"{title}, {n}", *coverage, f"{width[:, n - 1, scored].mean():.3f}"],
        )


def cases(name: str):
    """Titles, probabilities and truths. The person cannot tell CamVid's void pixels."""
    found = images(name)
    groups = sorted({str(image.group) for image in found}) if name == "camvid" else [""]
    for group in groups:
        chosen = [image for image in found if group in ("", image.group)]
        models, truths = [one.probabilities for one in chosen], [one.labels[0] for one in chosen]
        title = f"{TITLES[name]} {group}".strip()
        yield f"{title} as trained", models, truths
        yield f"{title} p⁴", [p**4 / (p**4).sum(-1, keepdims=True) for p in models], truths
    if name == "hippocampus":
        blind = [np.zeros_like(p) + [1, 0, 0] if i % 5 == 0 else p for i, p in enumerate(models)]
        yield f"{title} blind in a fifth", blind, truths
        merged = [p @ np.float32([[1, 0, 0], [0, 1, 0], [1, 0, 0]]) for p in models]
        yield f"{title} without a class", merged, truths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["landsat", "camvid", "hippocampus", "lidc"])
    rows = []
    for name in parser.parse_args().data:
        for case in cases(name):
            rows += measure(*case)
            print(*rows[-len(ANSWERS) :], sep="\n", flush=True)
    errors, coverage = zip(*rows, strict=True)
    first = "Data, answers"
    header = [first, "Random points", "Stratified", "`uq.audit`", "Ratio to stratified"]
    tolerance = {"Ratio to stratified": 0.08, "*": "x1.25"}
    record("audit_error", header, errors, part="audit", tolerance=tolerance)
    header = [first, "Worst class", "Stopping early", "Usual interval", "Accuracy", "Mean width"]
    tolerance = {"Mean width": "x1.25", "Usual interval": 0.15, "*": 0.04}
    record("audit_coverage", header, coverage, part="audit", tolerance=tolerance)


if __name__ == "__main__":
    main()
