"""Figures 1 to 4 of Nussbaum et al. (2022). Each draws on `axes`, or makes them, and returns them.

Flows are drawn over the model's image in grey. Volumes show their middle slice, and large images
every second pixel or fewer. With your own axes, add `class_legend` yourself.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._checks import Array
from ..factors import (
    FactorModel,
    FactorScores,
    entropy,
    flow_probabilities,
    full_flow_probabilities,
    sparse_flows,
)
from .panels import class_legend, legend, make_axes, show
from .pictures import ONE_SIDED_FULL_AT, flow_picture, image_picture, label_picture, plane

LONGEST_SIDE = 512  # more than a panel shows


def _on_show(model: FactorModel) -> tuple[FactorModel, Callable[..., Any]]:
    """The 2D model of the pixels that are drawn, and a `show` that puts them in their places."""
    pixels = plane(np.arange(np.prod(model.shape)).reshape(model.shape), len(model.shape))
    (rows, columns), step = pixels.shape, -(-max(pixels.shape) // LONGEST_SIDE)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    return model.part(pixels[::step, ::step]), partial(show, extent=extent)


def _finish(grid: Array, given: Any, model: FactorModel) -> Array:
    if given is None:
        class_legend(grid.flat[0].figure, model)
    return grid[0] if len(grid) == 1 else grid


def _over_image(flows: Array, model: FactorModel, full_at: float = 0.5) -> Array:
    return flow_picture(flows, model.colors, image=model.image, full_at=full_at)


def plot_overview(model: FactorModel, *, axes: Any = None) -> Array:
    """Figures 1 (top) and 2: any image and labels, the mean, full flows, and label entropy."""
    model, draw = _on_show(model)
    pictures = {}
    if model.image is not None:
        pictures["image"] = image_picture(model.image, model.shape)
    if model.labels is not None:
        title = "labels" if model.labels.ndim == 2 else f"labels, {len(model.labels)} raters"
        each = label_picture(model.labels.reshape(-1, *model.shape), model.colors)
        pictures[title] = each.mean(axis=0).astype(np.uint8)
    pictures["mean prediction"] = label_picture(model.predict(), model.colors)
    pictures["full flows"] = _over_image(full_flow_probabilities(model), model)
    grid = make_axes(axes, 1, len(pictures) + 1)
    for ax, (title, picture) in zip(grid[0], pictures.items(), strict=False):
        draw(ax, picture, title)
    last = grid[0, -1]
    shown = draw(last, entropy(model), "label entropy", cmap="magma", vmin=0)
    last.figure.colorbar(shown, cax=last.inset_axes((1.04, 0, 0.05, 1)), label="nats")
    return _finish(grid, axes, model)


def plot_factor_flows(*models: FactorModel, axes: Any = None) -> Array:
    """Figure 1 (bottom): a row of each factor's flows, with its ℓ1 norm, for each model."""
    grid = make_axes(axes, len(models), max(model.rank for model in models), (1.2, 1.4))
    for row, model in zip(grid, models, strict=True):
        part, draw = _on_show(model)
        norms = 2 * np.abs(sparse_flows(model).values).sum(axis=0)  # the winner loses as much
        for j, flows in enumerate(np.moveaxis(flow_probabilities(part), -1, 0)):
            draw(row[j], _over_image(flows, part), f"z[{j}]: {norms[j]:.0f}")
        row[0].set_ylabel(model.rotation_name, parse_math=False)
    return _finish(grid, axes, models[0])


def plot_scores(
    scores: Mapping[str, Sequence[FactorScores]], *, taus: Any = None, axes: Any = None
) -> Array:
    """Figure 3: n_τ and AUC(s_τ) against τ, averaged over the images of each {rotation: scores}."""
    taus = np.linspace(0.01, 0.5, 25) if taus is None else taus
    left, right = make_axes(axes, 1, 2, (5, 3.2))[0]
    for index, (name, images) in enumerate(scores.items()):
        color = "black" if name == "unrotated" else ("#d55e00", "#0072b2")[name.startswith("fp-")]
        dashes = {"varimax": "--", "equamax": ":"}.get(name.removeprefix("fp-"), "-")
        style = "os^vDPX"[index % 7] + dashes
        for ax, score in ((left, FactorScores.relevance), (right, FactorScores.separation_auc)):
            means = [np.mean([score(s, tau) for s in images]) for tau in taus]
            ax.plot(taus, means, style, color=color, markevery=(index % 6, 6), markersize=4)
    left.set(xlabel="relevance threshold τ", ylabel="relevant factors $n_τ$")
    right.set(xlabel="relevance threshold τ", ylabel="separation AUC($s_τ$)", ylim=(0, 1.05))
    legend(left, left.lines[-len(scores) :], scores, fontsize=8)
    return np.array([left, right])


def plot_sweeps(
    model: FactorModel,
    *,
    factors: Sequence[int] | None = None,
    values: Sequence[float] = (-1, -0.5, 0, 0.5, 1),
    axes: Any = None,
) -> Array:
    """Figure 4: each of `factors` (the first four) alone at `values`, between its two flows."""
    factors = range(min(4, model.rank)) if factors is None else factors
    grid = make_axes(axes, len(factors), len(values) + 2, (1.6, 1.75))
    model, draw = _on_show(model)
    for column, side, sign in ((0, "negative", "<"), (-1, "positive", ">")):
        flows = flow_probabilities(model, side=side)
        for ax, j in zip(grid[:, column], factors, strict=True):
            picture = _over_image(flows[..., j], model, full_at=ONE_SIDED_FULL_AT)
            draw(ax, picture, f"gains for z {sign} 0")
    for row, j in zip(grid, factors, strict=True):
        for ax, value in zip(row[1:-1], values, strict=True):
            labels = model.predict(value * np.eye(model.rank)[j])
            draw(ax, label_picture(labels, model.colors), f"z[{j}] = {value:g}")
    return _finish(grid, axes, model)
