"""What each factor moves, in a few numbers: how much, in how many pieces, and from what to what."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .._checks import Array
from ._fast.parallel import in_parallel
from .flows import SparseFlows

HELD = 0.8  # the share of a factor's flow whose pieces are counted
FAINT = 0.05  # the weakest pixels, with this share of the flow, would join all pieces into one


@dataclass(frozen=True)
class FactorSummary:
    """One factor as a slider. Without flow it has no pieces, and no `pair` or `centre`."""

    norm: float  # ‖F(γⱼ)‖₁
    pieces: int  # the fewest connected pieces that hold 80% of it
    pair: tuple[int, int] | None  # the two classes that trade most: raising z turns a into b
    share: float  # of the flow, between these two in either direction
    centre: tuple[float, ...] | None  # the flow's centre of mass, in pixels along each axis


def summarise_factors(flows: SparseFlows) -> tuple[FactorSummary, ...]:
    """A `FactorSummary` for each factor, from `sparse_flows(model)`.

    Pieces are made of the strongest pixels that together hold 95% of the factor's flow, and
    pixels that touch at a corner are connected.
    """
    if not isinstance(flows, SparseFlows):
        raise ValueError(f"flows must come from sparse_flows(model), got {type(flows).__name__}")
    classes, first = flows.n_classes, np.diff(flows.pixels, prepend=-1) > 0
    places, owners = (
        np.array(np.unravel_index(flows.pixels[first], flows.shape)),
        first.cumsum() - 1,
    )
    forth, back = flows.sources * classes + flows.targets, flows.targets * classes + flows.sources

    def summarise(values: Array) -> FactorSummary:
        sizes = np.abs(values)
        if not (total := float(sizes.sum())):
            return FactorSummary(0.0, 0, None, 0.0, None)
        rising = np.bincount(np.where(values > 0, forth, back), sizes, classes**2)
        rising = rising.reshape(classes, classes)
        a, b = divmod(int((rising + rising.T).argmax()), classes)
        moved = np.bincount(owners, sizes)
        held = np.bincount(label_pieces(places, moved), moved)[1:]
        return FactorSummary(
            norm=2 * total,
            pieces=_needed(np.sort(held)[::-1], HELD * total),
            pair=(a, b) if rising[a, b] >= rising[b, a] else (b, a),
            share=min(float(rising[a, b] + rising[b, a]) / total, 1.0),
            centre=tuple(((places * moved).sum(axis=1) / total).tolist()),
        )

    return tuple(in_parallel(summarise, list(flows.values.T)))


def label_pieces(places: Array, moved: Array) -> Array:
    """Number the piece of each pixel at `places` (ndim, n) from 1; the faint ones get 0."""
    descending = np.sort(moved)[::-1]
    strong = moved >= descending[_needed(descending, (1 - FAINT) * moved.sum()) - 1]
    inside = places[:, strong] - places[:, strong].min(axis=1, keepdims=True)
    box = np.zeros(inside.max(axis=1) + 1, bool)
    box[tuple(inside)] = True
    pieces = np.zeros(len(moved), int)
    pieces[strong] = ndimage.label(box, np.ones((3,) * box.ndim))[0][tuple(inside)]
    return pieces


def _needed(descending: Array, amount: float) -> int:
    """How many of the first entries it takes to reach `amount`, give or take rounding."""
    return int(np.searchsorted(descending.cumsum(), amount * (1 - 1e-9))) + 1
