"""Figures of uncertainty maps, test results and warps. Each returns its axes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke

from .. import io
from .._checks import Array, as_array
from .panels import legend, make_axes, show
from .pictures import image_picture, plane

if TYPE_CHECKING:
    from ..inference import TestResult
    from ..warp import Warp

ABOVE, BELOW, TOP = "#e69f00", "#56b4e9", "#cc79a7"
SIGNED = colormaps["PuOr_r"].with_extremes(bad="0.6")  # grey where the test did not look


def _colorbar(ax: Any, shown: Any, label: str) -> None:
    bar = ax.figure.colorbar(shown, cax=ax.inset_axes((1.03, 0, 0.05, 1)))
    bar.set_label(label, parse_math=False)


def plot_maps(
    maps: Mapping[str, Any], *, label: str = "", shared: bool = True, axes: Any = None, **style: Any
) -> Array:
    """A row of 2D maps {title: map}, on one colour scale named `label` or each on its own."""
    arrays = [as_array(array, title) for title, array in maps.items()]
    row = make_axes(axes, 1, len(maps), (2.6 if shared else 3.1, 2.4))[0]
    if shared:
        style = {"vmin": min(map(np.nanmin, arrays)), "vmax": max(map(np.nanmax, arrays)), **style}
    for ax, title, array in zip(row, maps, arrays, strict=True):
        shown = show(ax, array, title, **style)
        if not shared or ax is row[-1]:
            _colorbar(ax, shown, label)
    return row


def _outline(ax: Any, region: Array, color: str, tinted: Array | None = None) -> Any:
    """Trace the edges of the region's pixels, and tint them or else the `tinted` ones."""
    tint = (region if tinted is None else tinted)[..., None] * np.array(to_rgba(color, 0.3))
    ax.imshow(tint, interpolation="nearest")
    padded, edges = np.pad(region, 1), []
    for row, col in np.argwhere(padded[1:] != padded[:-1]):
        edges.append([(col - 1.5, row - 0.5), (col - 0.5, row - 0.5)])
    for row, col in np.argwhere(padded[:, 1:] != padded[:, :-1]):
        edges.append([(col - 0.5, row - 1.5), (col - 0.5, row - 0.5)])
    for shade, width in (("black", 2.8), (color, 1.5)):
        lines = LineCollection(edges, colors=shade, linewidths=width, capstyle="round")
        ax.add_collection(lines, autolim=False)
    return lines


def _window(ax: Any, result: "TestResult", view: Callable[[Array], Array]) -> dict[str, Any]:
    """Draw the strongest window whose centre is on show, and name what a scan's marks mean."""
    keys, width = {}, result.window or 0
    order = np.full(result.mask.shape, np.inf)
    order[tuple(result.window_centres.T)] = np.arange(len(result.window_centres))
    if np.isfinite(order := view(order)).any():
        row, col = np.unravel_index(order.argmin(), order.shape)
        box = Rectangle(
            (col - width / 2, row - width / 2), width, width, fill=False, ls="--", zorder=3
        )
        box.set(edgecolor="black", path_effects=[withStroke(linewidth=3, foreground="white")])
        keys["one window: the signal may be anywhere in it"] = ax.add_patch(box)
    if view(result.pixelwise).any():
        color = ABOVE if result.above.any() else BELOW
        keys["tinted: significant as single pixels"] = Patch(color=color, alpha=0.3)
    return keys


def _slicer(result: "TestResult", index: int | None) -> tuple[Callable[[Array], Array], str]:
    """A function from arrays on the result's grid to the plane on show, and that plane in words."""
    shape = result.mask.shape
    if len(shape) == 3 and shape[2] == 1 and index is None:  # 2D maps with a channel axis
        return lambda array: array[:, :, 0], ""
    if len(shape) == 3 and index is None:
        index = int(result.mask.sum(axis=(1, 2)).argmax()) if result.reject else shape[0] // 2
    words = f"\nin all; slice {index} shown" if len(shape) == 3 else ""
    return partial(plane, ndim=len(shape), index=index), words


def _under(result: "TestResult", value: Any, kind: str, name: str) -> Array:
    """What is drawn under a result. If it has a place, that must be the result's."""
    raster = io.as_raster(value, kind, name, result.mask.ndim)
    if raster.affine is not None:
        io.common_grid({"the result": result, name: raster})
    return raster.array


def _plot_line(ax: Any, result: "TestResult") -> None:
    ax.plot(result.statistic, color="black", label="statistic")
    for sign in (1, -1) if result.alternative == "two-sided" else (1,):
        ax.axhline(sign * result.threshold, color=BELOW, ls="--", label="threshold" * (sign > 0))
    marked = result.pixelwise if result.window else result.mask
    ax.plot(np.where(marked, result.statistic, np.nan), "o", color=ABOVE, label="significant")
    if len(result.window_centres):
        band = {"color": ABOVE, "alpha": 0.2, "transform": ax.get_xaxis_transform()}
        pixels = np.arange(len(result.mask))
        ax.fill_between(pixels, 0, 1, result.mask, label="windows that hold signal", **band)
    ax.set(xlabel="pixel", ylabel="statistic")
    ax.legend(fontsize=8)


def plot_result(
    result: "TestResult", *, image: Any = None, index: int | None = None, ax: Any = None
) -> Any:
    """The statistic, or `image`, with the significant region outlined.

    A scan vouches for windows, so one is drawn, and only pixels that pass alone are tinted.
    A volume shows slice `index` of its first axis: by default the one with most of the region.
    """
    ax, (view, where) = make_axes(ax, 1, 1, (4, 3.2))[0, 0], _slicer(result, index)
    found, is_top = f"{result.mask.sum():,} pixels", result.method == "top-5%"
    title = f"{result.method}{' test' * (not is_top)}: {found if result.reject else 'nothing'}"
    if result.window:
        title = f"scan: {f'signal within {found}' if result.reject else 'nothing'}"
    if result.mask.ndim == 1:
        _plot_line(ax, result)
        ax.set_title(title)
        return ax
    if image is None:
        top = np.abs(result.statistic[result.search_region]).max(initial=0) or 1
        shown = show(ax, view(result.statistic), title + where, cmap=SIGNED, vmin=-top, vmax=top)
        _colorbar(
            ax, shown, "statistic" + " (grey: not searched)" * (not result.search_region.all())
        )
    else:
        picture = image_picture(_under(result, image, "image", "image"), result.mask.shape)
        show(ax, view(picture), title + where)
    sides = (
        (result.above, ABOVE, result.question.above),
        (result.below, BELOW, result.question.below),
    )
    keys = {}
    for region, color, meaning in [(result.mask, TOP, "top 5%")] if is_top else sides:
        if region.any():
            tinted = view(region & result.pixelwise) if result.window else None
            keys[meaning] = _outline(ax, view(region), color, tinted)
    keys |= _window(ax, result, view) if result.window else {}
    if keys:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        legend(ax, keys.values(), keys, fontsize=8, frameon=False, **place)
    return ax


def plot_regions(
    uncertainty: Any,
    result: "TestResult",
    *,
    image: Any = None,
    label: str = "uncertainty",
    index: int | None = None,
    vmax: float | None = None,
    axes: Any = None,
) -> Array:
    """The raw map, its significant region and its top 5%, as in Nazarovs et al. (2022).

    `vmax` ends the raw map's colour scale, so that several rows can share one.
    """
    raw = _under(result, uncertainty, "map", "uncertainty")
    if raw.ndim == 1 or raw.shape != result.mask.shape:
        raise ValueError(f"uncertainty must be the tested 2D or 3D map, got shape {raw.shape}")
    row, view = make_axes(axes, 1, 3, (3.2, 2.8))[0], _slicer(result, index)[0]
    raw = np.where(result.search_mask, raw, np.nan)
    image = raw / np.nanmax(np.abs(raw)) if image is None else image
    background = image_picture(_under(result, image, "image", "image"), raw.shape)
    _colorbar(row[0], show(row[0], view(raw), "raw map", cmap="magma", vmax=vmax), label)
    plot_result(result, image=background, index=index, ax=row[1])
    show(row[2], view(background), "top 5% of the raw map")
    _outline(row[2], view(raw > np.nanquantile(raw, 0.95)), TOP)
    return row


def plot_grid(
    warp: "Warp", *, t: float = 1.0, lines: int = 13, image: Any = None, ax: Any = None
) -> Any:
    """A square grid moved by Φ_t of a 2D warp: each cell becomes one square of the warped map."""
    ax = make_axes(ax, 1, 1, (3.2, 3.2))[0, 0]
    across, along = np.meshgrid(np.linspace(0, 1, lines), np.linspace(0, 1, 64))
    unit = np.stack([np.hstack([across, along]), np.hstack([along, across])], axis=-1)
    moved = warp.transform(unit * (np.array(warp.shape) - 1), t=t, image=image)
    ax.plot(moved[..., 1], moved[..., 0], color="#0072b2", linewidth=1)
    height, width = warp.shape
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), xticks=[], yticks=[], aspect=1)
    ax.set_title(f"grid at t = {t:g}", fontsize=10)
    return ax
