"""What the figures share: a row of axes, a titled picture, and legends."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.patches import Patch

from .._checks import Array
from ..factors import FactorModel


def make_axes(axes: Any, rows: int, columns: int, size: tuple[float, float] = (2.3, 2.4)) -> Array:
    """The caller's axes as (rows, columns), or those of a new figure with panels of `size`."""
    if axes is None:
        figsize = (size[0] * columns, size[1] * rows + 0.3)
        return plt.subplots(rows, columns, figsize=figsize, layout="constrained", squeeze=False)[1]
    if np.size(axes) != rows * columns:
        raise ValueError(f"axes must hold {rows} × {columns} axes, got {np.size(axes)}")
    return np.reshape(axes, (rows, columns))


def show(ax: Any, picture: Array, title: str = "", **options: Any) -> Any:
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=10, parse_math=False)
    return ax.imshow(picture, interpolation="nearest", **options)


def legend(owner: Any, handles: Iterable[Any], names: Iterable[str], **placing: Any) -> None:
    """A legend on an axes or figure that shows `names` exactly as they are written."""
    handles = list(handles)
    # The names are set afterwards, as matplotlib drops a label that starts with "_".
    texts = owner.legend(handles, ["name"] * len(handles), **placing).get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set(text=name, parse_math=False)


def class_legend(figure: Any, model: FactorModel) -> None:
    """Name the model's class colours under `figure`, in as many columns as fit its width."""
    patches = [Patch(facecolor=color, edgecolor="black") for color in model.colors]
    place = "outside lower center" if figure.get_constrained_layout() else "lower center"
    look = {"loc": place, "frameon": False, "handlelength": 1, "columnspacing": 1}
    for columns in range(min(7, len(patches)), 0, -1):
        legend(figure, patches, model.class_names, ncols=columns, **look)
        if columns == 1 or figure.legends[-1].get_window_extent().width <= figure.bbox.width:
            return
        figure.legends[-1].remove()
