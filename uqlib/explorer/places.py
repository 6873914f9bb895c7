"""Places worth a visit: where the model is in most doubt, and a test's clusters."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from .._checks import Array
from ..explain import explain_clusters
from ..factors import FactorModel
from .patches import Box, corners, padded
from .state import ExplorerState

SAMPLED = 50_000  # contested pixels, from which a large image is described
CELLS = 24  # along the longest side, in which doubt is summed
MOST_PLACES, LEAST_DOUBT = 20, 0.05


class Sample(NamedTuple):
    box: Box
    pixels: Array  # flat indices, ascending
    places: Array  # (3, n): their centres, as shares of the box's sides
    weight: float  # the contested pixels that each stands for


def sample_contested(model: FactorModel, box: Box) -> Sample:
    """A box's contested pixels, or of many a random few. Without any, its first pixel."""
    shape, (starts, stops) = padded(model.shape, 1), np.transpose(box)
    contested = np.zeros(shape, bool)
    contested.reshape(-1)[model.rivals.pixels] = True
    found = np.flatnonzero(contested[tuple(map(slice, starts, stops))])
    count = min(len(found), SAMPLED)
    # One from each run of neighbours: more even than a free draw, and without a stride's patterns.
    runs = (np.arange(count) + np.random.default_rng(0).random(count)) * len(found) / max(count, 1)
    some = np.unique(found[runs.astype(int)]) if count else [0]
    at = np.array(np.unravel_index(some, stops - starts))
    pixels = np.asarray(np.ravel_multi_index(at + starts[:, None], shape))
    return Sample(box, pixels, (at + 0.5) / (stops - starts)[:, None], len(found) / len(some))


def doubts(state: ExplorerState) -> list[list[int]]:
    """The least sure pixel of each place where doubt gathers, the greatest first."""
    model, shape = state.given, padded(state.given.shape, 1)
    sample = sample_contested(model, [(0, side) for side in shape])
    doubt = 1 - model.part(sample.pixels).probabilities().max(axis=1)
    doubt[np.isin(sample.pixels, state.missing)] = 0
    lengths = np.multiply(shape, padded(state.grid.units().spacing, 0))
    grid = np.clip(np.ceil(CELLS * lengths / lengths.max()), 1, shape).astype(int)
    cells = np.ravel_multi_index((sample.places.T * grid).astype(int).T, grid)
    # Squared, so that a patch in real doubt outweighs a long border in slight doubt.
    sums = np.bincount(cells, doubt**2 * (doubt > LEAST_DOUBT), math.prod(grid)).reshape(grid)
    around = np.where(sums > 0, sums + ndimage.uniform_filter(sums, 3, mode="constant"), 0)
    places: list[list[int]] = []
    while around.any() and len(places) < MOST_PLACES:
        cell = int(around.argmax())
        pixel = sample.pixels[np.argmax(doubt * (cells == cell))]
        places.append([int(at) for at in np.unravel_index(pixel, shape)])
        around[tuple(slice(max(at - 2, 0), at + 3) for at in np.unravel_index(cell, grid))] = 0
    return places


def clusters(state: ExplorerState) -> list[dict[str, Any]] | None:
    """A `Cluster` for each significant one: where it is, and which sliders move it which way."""
    if (result := state.result) is None:
        return None
    boxes, made = ndimage.find_objects(result.cluster_labels), []
    movers = explain_clusters(result, state.model) if state.model.rank else None
    for cluster, own in result.clusters.iterrows():
        rows = [] if movers is None else list(movers[movers.cluster == cluster].itertuples())
        ways = [
            f"z[{row.factor}] to the {'right' if row.direction > 0 else 'left'} for "
            f"{row.from_class} → {row.to_class} ({row.share:.0%} of what moves there)"
            for row in rows[:2]
        ]
        made.append(
            {
                "id": int(cluster),
                "size": int(own["pixels"]),
                "box": corners(boxes[cluster - 1]),
                "peak": padded([int(at) for at in own["peak"]], 0),
                "factors": [int(row.factor) for row in rows[:5]],
                "advice": f"Move {', or '.join(ways)}." if ways else "No factor moves it.",
            }
        )
    return made
