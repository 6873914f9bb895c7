"""Do sliders move one thing, and would splitting them help? On held-out Landsat and CamVid.

`python -m benchmarks.sliders [pieces] [moves]`. The CamVid network is that of `benchmarks.paper`,
and is trained first unless `--weights` holds it.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

import uqlib as uq
from benchmarks.common import print_table
from benchmarks.data import networks as paper_data
from uqlib.factors import sparse_flows, summarise_factors
from uqlib.factors.scores import label_pieces

VALUES = np.linspace(-3, 3, 13)  # where the simulated user can put a slider
MOVES, PARTS, SIDE = 5, 3, 40
RELEVANT = 0.1  # a slider counts if it has this share of the strongest one's flow


def scenes(weights: Path, step: int):
    network = paper_data.trained("camvid", weights).double()
    inputs, labels = (array[::step] for array in paper_data.camvid("test"))
    return {
        "Landsat": uq.datasets.landsat_predictions(tile=64),
        "CamVid": [network.predict(x, labels=y) for x, y in zip(inputs, labels, strict=True)],
    }


def box(shape, centre, side):
    mask = np.zeros(shape, bool)
    row, col = np.clip(np.subtract(centre, side // 2), 0, np.subtract(shape, side))
    mask[row : row + side, col : col + side] = True
    return mask


def pieces(data):
    for name, models in data.items():
        rng, found = np.random.default_rng(0), {}
        for model in models:
            rotated = uq.rotate(model).model
            variants = [("whole image, unrotated", model), ("whole image, rotated", rotated)]
            for side in (SIDE, SIDE // 2):
                region = box(model.shape, rng.integers(model.shape), side)
                variants += [
                    (f"{side}×{side}, global sliders", rotated.within(region)),
                    (f"{side}×{side}, rotated there", uq.rotate(model.within(region)).model),
                ]
            for label, variant in variants:
                summaries = summarise_factors(sparse_flows(variant))
                least = RELEVANT * max(summary.norm for summary in summaries)
                rows = [(s.pieces, s.share) for s in summaries if s.norm > least]
                found.setdefault(label, []).extend(rows)
        for label, rows in found.items():
            low, median, high = np.percentile([count for count, _ in rows], [25, 50, 75])
            share = np.median([share for _, share in rows])
            count = len(rows) / len(models)
            yield name, label, f"{count:.1f}", f"{median:g} ({low:g}–{high:g})", f"{share:.0%}"


def sliders_of(model, masks=lambda factor: [slice(None)]):
    """(pixels, their loadings) for each of each factor's `masks`, which index the flat pixels."""
    loadings, pixels = model.flat()[1], np.arange(np.prod(model.shape))
    return [(pixels[m], loadings[m, :, j]) for j in range(model.rank) for m in masks(j)]


def split_into_pieces(model):
    """A slider for each of a factor's `PARTS` largest pieces, and one for all the rest."""
    flows, places = sparse_flows(model), np.indices(model.shape).reshape(2, -1)

    def masks(factor):
        if not (moved := flows.moved(factor).ravel()).any():
            return []
        piece = label_pieces(places, moved)
        largest = 1 + np.argsort(-np.bincount(piece, moved)[1:])[:PARTS]
        return [*(piece == number for number in largest), ~np.isin(piece, largest)]

    return sliders_of(model, masks)


def split_into_quarters(model):
    """The control: as many sliders, cut with no regard to the flows."""
    rows, cols = np.indices(model.shape).reshape(2, -1)
    quarter = 2 * (2 * rows // model.shape[0]) + 2 * cols // model.shape[1]
    return sliders_of(model, lambda factor: [quarter == number for number in range(4)])


class User:
    """Knows the labels, and drags one slider at a time to where most pixels are right."""

    def __init__(self, model):
        self.shape, self.logits = model.shape, model.flat()[0].copy()
        self.truth = model.labels.ravel()
        self.known, self.z = self.truth < model.n_classes, {}

    def accuracy(self):
        return np.mean((self.logits.argmax(axis=1) == self.truth)[self.known])

    def errors(self):
        """The connected regions that should all be one other class, largest first."""
        wrong, regions = self.known & (self.logits.argmax(axis=1) != self.truth), []
        for k in np.unique(self.truth[wrong]):
            numbers = ndimage.label((wrong & (self.truth == k)).reshape(self.shape))[0].ravel()
            regions += [
                where[0] for where in ndimage.value_indices(numbers, ignore_value=0).values()
            ]
        return sorted(regions, key=len, reverse=True)

    def gains(self, slider, among=None):
        """How many more pixels are right at each of `VALUES`."""
        pixels, loadings = slider
        if among is not None:
            keep = np.isin(pixels, among)
            pixels, loadings = pixels[keep], loadings[keep]
        logits, truth, now = self.logits[pixels], self.truth[pixels], self.z.get(id(slider), 0)
        right = [((logits + (z - now) * loadings).argmax(axis=1) == truth).sum() for z in VALUES]
        return np.array(right) - right[np.searchsorted(VALUES, now)]

    def drag(self, slider):
        if (gains := self.gains(slider)).max() > 0:
            value = VALUES[gains.argmax()]
            self.logits[slider[0]] += (value - self.z.get(id(slider), 0)) * slider[1]
            self.z[id(slider)] = value


def best_move(user, sliders, tried):
    """Takes the best of all sliders: a ceiling, which rises with their number whatever they are."""
    user.drag(max(sliders, key=lambda slider: user.gains(slider).max()))


def next_error(user, tried):
    """The largest error that is mostly new to the user."""
    error = next((e for e in user.errors() if tried[e].mean() < 0.5), np.array([0]))
    tried[error] = True
    return error


def aimed_move(user, sliders, tried):
    """Looks at the largest error not yet tried, and takes the slider that mends most of it."""
    error = next_error(user, tried)
    user.drag(max(sliders, key=lambda slider: user.gains(slider, error).max()))


def gained(model, sliders, move):
    """Points of accuracy gained after each move."""
    user, curve = User(model), []
    start, tried = user.accuracy(), np.zeros(len(user.truth), bool)
    for _ in range(MOVES):
        move(user, sliders, tried)
        curve.append(100 * (user.accuracy() - start))
    return curve


def gained_in_regions(model):
    """The aimed user, who first draws a box around each error and gets its rotated sliders."""
    offered = []  # holds on to the sliders, which the user tells apart by identity

    def move(user, _, tried):
        error = next_error(user, tried)
        places = np.unravel_index(error, model.shape)
        region = np.zeros(model.shape, bool)
        region[tuple(slice(axis.min(), axis.max() + 1) for axis in places)] = True
        local = uq.rotate(model.within(region)).model
        offered.append(sliders_of(local, lambda factor: [local.varying_pixels()]))
        user.drag(max(offered[-1], key=lambda slider: user.gains(slider, error).max()))

    return gained(model, None, move)


def moves(data):
    for name, models in data.items():
        curves = {}
        for model in models:
            rotated = uq.rotate(model).model
            kinds = {
                "rotated": sliders_of(rotated),
                "unrotated": sliders_of(model),
                "split into pieces": split_into_pieces(rotated),
                "split into quarters": split_into_quarters(rotated),
            }
            for user, move in (("best", best_move), ("aimed", aimed_move)):
                for kind, sliders in kinds.items():
                    curves.setdefault((user, kind), []).append(gained(model, sliders, move))
            curves.setdefault(("aimed", "`within` a box"), []).append(gained_in_regions(model))
        for (user, kind), gains in curves.items():
            first, *_, last = np.mean(gains, axis=0)
            lead = np.subtract(gains, curves[user, "rotated"])[:, -1]
            error = lead.std(ddof=1) / len(lead) ** 0.5
            versus = f"{lead.mean():+.2f} ± {error:.2f}" if kind != "rotated" else ""
            yield f"{name}, {len(models)}", user, kind, f"{first:.2f}", f"{last:.2f}", versus


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pieces", "moves"])
    parser.add_argument("--weights", type=Path, default=Path("build/paper"))
    parser.add_argument("--step", type=int, default=12, help="take every step-th CamVid test frame")
    arguments = parser.parse_args()
    tables = {
        "pieces": (["Data", "Sliders", "Per image", "Pieces (quartiles)", "Leading pair"], pieces),
        "moves": (["Images", "User", "Sliders", "1 move", "5 moves", "Over rotated"], moves),
    }
    chosen = [tables[part] for part in arguments.parts]
    data = scenes(arguments.weights, arguments.step)
    for header, rows in chosen:
        print_table(header, rows(data))
