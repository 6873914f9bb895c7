"""The legend, which is also the table of areas. explorer.js keeps its numbers live."""

import html
from typing import Any

from .._checks import Array
from .ranges import LEVEL
from .state import ExplorerState


def readout(
    state: ExplorerState, region: int | None, ranges: Array | None, calibration: Any
) -> str:
    """`ranges` (C, 2) are in pixels, and None while they are being computed."""
    model, units = state.given, state.units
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
        count = f"{broken} of {len(state.clicks)} clicks"
        notes += f' <b class="uq-broken">{count} no longer {verb} (✕).</b>'
    span = max(map(len, spans))  # widths in characters, of which letters and commas are narrow
    row = 0.85 * (min(max(map(len, model.class_names)), 20) + 1.5 * span)
    table = f'<table style="--uq-range: {0.9 * span:.1f}ch; --uq-row: {row:.1f}ch">{rows}</table>'
    return f"<p><b>{what}</b>, and {kind}.</p>{table}<p>{notes}</p>"
