"""A simulated user corrects a segmentation with edits, with the factors alone, or with a brush."""

from contextlib import suppress
from functools import partial
from timeit import timeit

import numpy as np
from scipy import ndimage

import uqlib as uq
from benchmarks.common import print_table, seconds, simulated_model, street_model

CLICKS = 10
BRUSH_RADII = {
    "nodules": (0, 1, 1.5, 2),
    "lidc": (0, 1, 1.5, 2),
    "landsat": (2, 3, 4, 5, 6, 8),
    "camvid": (7, 9, 12, 15),
}


def score(labels, truth, classes: int) -> float:
    """IoU if there are two classes, and otherwise the accuracy on labelled pixels."""
    if classes == 2:
        return uq.factors.pairwise_iou([labels], [truth]).item()
    return (labels == truth)[truth < classes].mean()


def simulate(model, truth, tool, *, careless=None) -> list[float]:
    """The score after 0 to CLICKS clicks, each in the middle of the thickest error; none undone.

    `tool(model, clicks)` gives the labels. A click that it refuses is spent, and is not tried
    again. With a generator as `careless`, each click goes to a random wrong pixel instead.
    """
    clicks, labels, untried = {}, model.predict(), np.ones(model.shape, bool)
    scores, depths = [score(labels, truth, model.n_classes)], {}

    def depth(error):  # most classes' errors are the same as one click ago
        if (key := error.tobytes()) not in depths:
            box = tuple(slice(max(a.min() - 1, 0), a.max() + 2) for a in error.nonzero())
            depths[key] = np.zeros(error.shape)
            depths[key][box] = ndimage.distance_transform_edt(error[box])
        return depths[key]

    for _ in range(CLICKS):
        wrong = (labels != truth) & (truth < model.n_classes)
        if (wrong & untried).any():
            if careless:
                appeal = wrong * careless.uniform(1, 2, model.shape)
            else:
                appeal = sum(depth(wrong & (truth == k)) for k in np.unique(truth[wrong]))
            pixel = np.unravel_index((appeal * untried).argmax(), model.shape)
            untried[pixel], wanted = False, {**clicks, pixel: int(truth[pixel])}
            with suppress(uq.ClickConflict):
                labels, clicks = tool(model, wanted), wanted
        scores.append(score(labels, truth, model.n_classes))
    return scores


def edit(model, clicks):
    return model.edit(clicks).labels


def factors_alone(model, clicks):
    return model.predict(model.most_likely_factors(clicks))


def brush(model, clicks, *, radius):
    labels, axes = model.predict(), np.indices(model.shape, sparse=True)
    for pixel, label in clicks.items():
        labels[sum((a - at) ** 2 for a, at in zip(axes, pixel, strict=True)) <= radius**2] = label
    return labels


def measure(name: str, model, truth, index: int, *, careless: bool = False) -> dict:
    """Of several raters, the user wants the outline of one who drew something, taken at random."""
    rng = np.random.default_rng(index)
    if truth.ndim > len(model.shape):
        drawn = np.flatnonzero(truth.any(axis=(1, 2)))
        truth = truth[rng.choice(drawn) if drawn.size else 0]
    tools = {"edit": edit, "most_likely_factors": factors_alone}
    tools |= {f"brush of radius {r}": partial(brush, radius=r) for r in BRUSH_RADII[name]}
    return {
        key: simulate(model, truth, tool, careless=rng if careless else None)
        for key, tool in tools.items()
    }


def report(name: str, records: list[dict]) -> None:
    scores = {key: np.array([record[key] for record in records]) for key in records[0]}
    brushes = [key for key in scores if key.startswith("brush")]
    best = max(brushes, key=lambda key: scores[key][:, -1].mean())  # chosen on these very images
    shown, rows = (0, 1, 2, 3, 5, CLICKS), []
    for key in ("edit", "most_likely_factors", best):
        mean, steps = scores[key].mean(axis=0), np.diff(scores[key])
        figures = [f"{mean[clicks]:.3f}" for clicks in shown]
        rows.append([key, *figures, f"{np.diff(mean).min():+.4f}", f"{(steps < 0).mean():.0%}"])
    header = [f"{name}, {len(records)} images", *shown, "Least step of the mean", "Harmful clicks"]
    print_table(header, rows)
    gains = [np.mean(scores[key][:, -1] - scores[key][:, 0]) for key in ("edit", best)]
    print(f"edits gain {gains[0] / gains[1]:.2f} times what the best brush does\n")


def report_speed() -> None:
    """Random clicks, each for a random class, on simulated models."""
    simulated_model((8, 8), 3).probabilities()  # pays for its imports
    rows, rng = [], np.random.default_rng(0)
    for model in (simulated_model((256, 256), 7), simulated_model((96,) * 3, 3), street_model()):
        clicks = {
            tuple(rng.integers(model.shape)): rng.integers(model.n_classes) for _ in range(20)
        }
        tasks = partial(model.edit, clicks), partial(edit, model, clicks)
        times = [*(seconds(task, 3) for task in tasks), timeit(model.probabilities, number=1)]
        rows.append(["×".join(map(str, model.mean.shape)), *(f"{1000 * t:.0f} ms" for t in times)])
    print_table(["Simulated model", "edit, 20 clicks", "with its labels", "probabilities"], rows)
