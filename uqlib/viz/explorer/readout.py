"""The legend, which is also the table of areas. explorer.js keeps its numbers live."""

import html
import math
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Array
from ...io import Raster
from .ranges import LEVEL
from .state import ExplorerState


class Units(NamedTuple):
    spacing: list[float]  # along each axis of the image
    name: str
    scale: float  # of these units in a pixel
    decimals: int

    def format(self, pixels: float) -> str:
        return f"{pixels * self.scale:,.{self.decimals}f}"


def units_of(shape: tuple[int, ...], space: Raster | None, spacing: Array | None) -> Units:
    """Millimetres where `spacing` or a NIfTI file gives them, and else a count of pixels."""
    ndim, in_mm = len(shape), spacing is not None
    if spacing is None and space is not None and space.spacing is not None:
        spacing, in_mm = np.array(space.spacing[:ndim]), space.affine is not None
    sides = [1.0] * ndim if spacing is None else spacing.tolist()
    if not in_mm:
        return Units(sides, "voxels" if ndim == 3 else "pixels", 1, 0)
    scale = math.prod(sides) / (1000 if ndim == 3 else 1)
    decimals = max(0, 4 - math.floor(math.log10(scale * math.prod(shape))))
    return Units(sides, ("mm", "mm²", "mL")[ndim - 1], scale, decimals)


def readout(
    state: ExplorerState, region: int | None, units: Units, ranges: Array | None, calibration: Any
) -> str:
    """`ranges` (C, 2) are in pixels, and None while they are being computed."""
    model = state.given
    spans = ["…"] * model.n_classes
    if ranges is not None:
        spans = [f"{units.format(low)}–{units.format(high)}" for low, high in ranges]
    columns = zip(
        map(html.escape, model.class_names), model.colors, state.areas, spans, strict=True
    )
    rows = "".join(
        f'<tr data-class="{k}"><th scope="row" title="{name}"><span class="uq-swatch" '
        f'style="background:{color}"></span>{name}</th>'
        f'<td class="uq-area">{units.format(area)}</td><td class="uq-range">{span}</td></tr>'
        for k, (name, color, area, span) in enumerate(columns)
    )
    what = ("Length", "Area", "Volume")[len(model.shape) - 1] + f" in {units.name}"
    what += " (whole volume)" * (len(model.shape) == 3)
    kind = f"the model's own {LEVEL:.0%} range, not calibrated"
    if calibration is not None:
        kind = (
            f"its {100 * calibration.level:g}% range, calibrated on {calibration.n_images} images"
        )
    notes = (
        f'<b>Plausibility:</b> <span class="uq-plausibility">'
        f"{model.plausibility(state.values(region)):.1%}</span> of random samples lie farther from "
        f"the mean than these sliders."
    )
    if broken := len(state.broken_clicks):
        verb = "holds" if broken == 1 else "hold"
        notes += f' <b class="uq-broken">{broken} of {len(state.clicks)} clicks no longer {verb} (✕).</b>'
    table = f'<table style="--uq-range: {max(map(len, spans)) - 0.5}ch">{rows}</table>'
    return f"<p><b>{what}</b>, and {kind}.</p>{table}<p>{notes}</p>"
