"""Is the model right? Each figure draws on `axes`, or makes them, and returns them."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from .._checks import Array
from ..calibration import Reliability, reliability, review_curve
from ..factors import PALETTE
from .panels import legend, make_axes

LOOKS = list(zip(PALETTE, "os^vDPX", strict=False))


def plot_reliability(models: Any, labels: Any = None, *, axes: Any = None, **options: Any) -> Array:
    """Accuracy against confidence with the ECE, and beside it the share of pixels in each bin.

    It takes what `calibration.reliability` takes, or its result, or {name: result} to compare.
    """
    curves = models if isinstance(models, Mapping) else {"model": models}
    if not all(isinstance(curve, Reliability) for curve in curves.values()):
        curves = {"model": reliability(models, labels, **options)}
    left, right = make_axes(axes, 1, 2, (4.2, 3.4))[0]
    names = [f"{name}: ECE {curve.ece:.3f}" for name, curve in curves.items()]
    for curve, (color, marker) in zip(curves.values(), cycle(LOOKS)):
        left.plot(curve.confidence, curve.accuracy, color=color, marker=marker, markersize=4)
        right.plot(curve.confidence, curve.share, color=color, marker=marker, markersize=4)
    left.plot([0, 1], [0, 1], color="grey", ls="--", zorder=0)
    left.set(xlabel="confidence", ylabel="share of pixels that are right")
    right.set(xlabel="confidence", ylabel="share of all pixels", xlim=left.get_xlim(), yscale="log")
    legend(left, left.lines[-len(names) - 1 :], [*names, "calibrated"], fontsize=8)
    return np.array([left, right])


def plot_review(expected: Any, errors: Any, *, axes: Any = None) -> Any:
    """The mean error left against the share of images reviewed, highest `expected` first.

    `expected` holds one number an image, or is {name: numbers} to compare orders, and `errors`
    holds the true errors. A random order and the best possible one are drawn too.
    """
    orders = expected if isinstance(expected, Mapping) else {"by expected error": expected}
    curves = [review_curve(order, errors) for order in orders.values()]
    ax = make_axes(axes, 1, 1, (5, 3.4))[0, 0]
    for curve, (color, marker) in zip(curves, cycle(LOOKS)):
        ax.plot(*curve, color=color, marker=marker, markevery=0.1, markersize=4)
    share, least = review_curve(errors, errors)
    ax.plot([0, 1], [least[0], 0], color="grey", ls="--")
    ax.plot(share, least, color="black", ls=":")
    ax.set(xlabel="share of images reviewed", ylabel="mean error left", xlim=(0, 1), ylim=(0, None))
    names = [*map(str, orders), "at random", "best possible"]
    legend(ax, ax.lines[-len(names) :], names, fontsize=8)
    return ax
