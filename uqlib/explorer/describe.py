"""Say what sliders do: a name and two thumbnails for each, and which one moves a cluster."""

import base64
import html
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from .._checks import Array
from ..factors import FactorModel, sparse_flows, summarise_factors
from ..factors.flows import SparseFlows
from ..viz.pictures import ONE_SIDED_FULL_AT, flow_picture, png
from .patches import Patches, corners, step_for
from .state import ExplorerState

MOST_LOADINGS = 12_000_000  # a larger model is described from every n-th pixel
THUMBNAIL = 68, 52  # its greatest width and height, in screen pixels
GROUND = 0.4, 0.9  # the image's darkest and lightest, so that dark colours show on it too
COMPACT = 0.7  # the share of a flow that must lie in one half of the picture to be placed there


class Card(NamedTuple):
    name: str
    html: str  # the name between the pictures of what lowering and raising do
    norm: float


def cards(patches: Patches, region: int | None, axis: int, spacing: list[float]) -> list[Card]:
    """A card for each slider. A volume's shows the slice across `axis` where most moves."""
    model = patches.state.model
    own = None if region is None else patches.state.regions[region]
    box = patches.whole if own is None else corners(own.box)
    step = step_for(box, MOST_LOADINGS / (model.n_classes * model.rank))
    grid = patches.picks(box, step)
    mean, loadings = (array[grid] for array in model.flat())
    if own is not None:
        loadings = loadings @ own.turn(model).astype(loadings.dtype)
    flows = sparse_flows(FactorModel(mean, loadings, class_axis=-1))

    places = list(np.unravel_index(flows.pixels, grid.shape))
    depths, planes = places.pop(axis), np.moveaxis(grid, axis, 0)
    height, width = np.delete(np.multiply(grid.shape, spacing), axis)
    scale = min(THUMBNAIL[0] / width, THUMBNAIL[1] / height)
    screen = max(round(scale * width), 12), max(round(scale * height), 12)
    made = []
    for j, summary in enumerate(summarise_factors(flows)):
        values, name = flows.values[:, j], "moves nothing"
        depth = int(np.bincount(depths, np.abs(values), len(planes)).argmax())
        index = box[axis][0] + depth * step
        if summary.pair is not None:
            where = _where(places, np.abs(values), planes.shape[1:])
            name = " → ".join(model.class_names[k] for k in summary.pair) + f", {where}"
            name += f", slice {index}" * (len(model.shape) == 3)
        image = None if patches.image is None else patches.image[planes[depth]]
        pictures = []
        for sign, verb in ((-1, "lowering"), (1, "raising")):
            gains = (sign * values).clip(0) * (depths == depth)
            data = _thumbnail(flows, gains, places, planes.shape[1:], image, model.colors, screen)
            pictures.append(
                f'<img class="uq-{verb}" alt="what {verb} it brings in" data-slice="{index}" '
                f'width="{screen[0]}" height="{screen[1]}" src="data:image/png;base64,{data}">'
            )
        text = html.escape(name)
        label = f'<span class="uq-name" data-factor="{j}" title="{text}">{text}</span>'
        made.append(Card(name, label.join(pictures), summary.norm))
    return made


def _where(places: list[Array], weights: Array, shape: tuple[int, ...]) -> str:
    """Such as "top left", "centre" or "all over"."""
    words, central = [], 0
    for at, side, (low, high) in zip(
        places, shape, (("top", "bottom"), ("left", "right")), strict=True
    ):
        position = (at + 0.5) / side
        halves = {low: position < 0.5, "": abs(position - 0.5) < 0.2, high: position > 0.5}
        shares = {word: np.average(half, weights=weights) for word, half in halves.items()}
        word = max(shares, key=lambda word: (round(shares[word], 2), not word))
        if shares[word] >= COMPACT:
            words.append(word)
            central += 1
    return " ".join(filter(None, words)) or ("all over", "middle", "centre")[central]


def _thumbnail(
    flows: SparseFlows,
    gains: Array,
    places: list[Array],
    shape: tuple[int, ...],
    image: Array | None,
    colors: tuple[str, ...],
    screen: tuple[int, int],
) -> str:
    """The classes that gain, over the grey image, as a PNG in base 64."""
    cells = np.minimum(shape, screen[::-1])
    rows, columns = (at * n // side for at, n, side in zip(places, cells, shape, strict=True))
    size = (*cells, flows.n_classes)
    where = np.ravel_multi_index((rows, columns, flows.targets), size)
    sums = np.bincount(where, gains, math.prod(size)).reshape(size)
    means = sums * cells.prod() / math.prod(shape)
    if image is not None:
        grey = Image.fromarray(image).convert("L").resize(cells[::-1].tolist())
        image = np.interp(np.array(ImageOps.autocontrast(grey, cutoff=2)), (0, 255), GROUND)
    # Thin borders fill little of a cell, so the cells that hold most of the flow get full colour.
    totals = np.sort(means.sum(axis=-1), axis=None)
    typical = totals[np.searchsorted(totals.cumsum(), totals.sum() / 4)]
    full_at = float(np.clip(typical, 0.005, ONE_SIDED_FULL_AT))
    return base64.b64encode(png(flow_picture(means, colors, image=image, full_at=full_at))).decode()


def advice(state: ExplorerState, cluster: int) -> tuple[list[int], str]:
    """The factors that move a significant cluster, strongest first, and which way to move them."""
    assert state.result is not None
    model, inside = state.model, state.result.cluster_labels == cluster
    flows = sparse_flows(FactorModel(model.mean[inside], model.loadings[inside], class_axis=-1))
    moved, classes = np.abs(flows.values).sum(axis=0), model.n_classes
    factors = [j for j in np.argsort(-moved, kind="stable")[:5] if moved[j] > 0.05 * moved.sum()]
    sentences = []
    for j in factors[:2]:
        values = flows.values[:, j]
        kinds = np.ravel_multi_index(
            (values > 0, flows.sources, flows.targets), (2, classes, classes)
        )
        up, a, b = np.unravel_index(
            np.bincount(kinds, np.abs(values)).argmax(), (2, classes, classes)
        )
        sentences.append(
            f"z[{j}] to the {'right' if up else 'left'} for {model.class_names[a]} → "
            f"{model.class_names[b]} ({moved[j] / moved.sum():.0%} of what moves there)"
        )
    words = f"Move {', or '.join(sentences)}." if sentences else "No factor moves it."
    return [int(j) for j in factors], words
