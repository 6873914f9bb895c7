"""One HTML file in which explorer.js runs without Python or a network."""

import base64
import html
import json
import string
import zlib
from typing import Any

from .._checks import warn
from .canvas import asset
from .describe import Card
from .patches import EXPORT, REACH, Patches, likeliest
from .sliders import STEP


def whole_patch(patches: Patches, region: int | None) -> dict[str, Any]:
    """The whole image with its probabilities, each array compressed and in base 64."""
    plan = patches.plan(patches.whole, EXPORT, region)
    if (step := plan.step) > 1:
        warn(
            f"this model is too large for one page, which keeps 1 pixel in {step} along each "
            "axis; areas are estimated there once a slider moves"
        )
    patch = patches.cut(plan, thin=False)  # thin picks would bias areas
    classes, percents = likeliest(patches.state.given, patches.picks(patches.whole, step).ravel())
    arrays = patch["arrays"] | {
        "likeliest": classes.astype("<u2"),
        "percents": percents.astype("u1"),
    }
    return patch | {"arrays": {name: _packed(bytes(array)) for name, array in arrays.items()}}


def _packed(data: bytes) -> str:
    """Even bytes, then odd ones: the high bytes of 16-bit numbers compress well together."""
    return base64.b64encode(zlib.compress(data[::2] + data[1::2], 4)).decode()


def _range(label: str, trait: str, low: float, high: float, step: float, name: str = "") -> str:
    return (
        f'<label class="uq-native">{label}<input type="range" data-trait="{trait}" min="{low}" '
        f'max="{high}" step="{step}" aria-label="{html.escape(name or label)}">'
        "<output></output></label>"
    )


def page(
    traits: dict[str, Any], cards: list[Card], main: list[int], readout: str, title: str
) -> str:
    """`traits` are those of a `Canvas`. Native inputs stand in for the notebook's controls."""
    rows = {
        j: f'<div class="uq-row">{card.html}'
        + _range(f"z[{j}]", f"z{j}", -REACH, REACH, STEP, f"z[{j}], {card.name}")
        + "</div>"
        for j, card in enumerate(cards)
    }
    sliders = "".join(rows.pop(j) for j in main)
    if rows:
        folded = "".join(rows.values())
        sliders += f"<details><summary>other factors ({len(rows)})</summary>{folded}</details>"
    controls = _range("opacity", "opacity", 0, 1, 0.05)
    if traits["scene"]["ndim"] == 3:
        options = "".join(f"<option>{axis}</option>" for axis in range(3))
        menu = f'<select data-trait="axis">{options}</select>'
        controls += f'<label class="uq-native uq-menu">axis{menu}</label>'
        for axis, side in enumerate(traits["scene"]["shape"]):
            controls += _range("slice", f"slice{axis}", 0, side - 1, 1)
    return string.Template(asset("page.html")).substitute(
        title=html.escape(title),
        css=asset("explorer.css"),
        module=asset("explorer.js"),
        traits=json.dumps(traits).replace("<", "\\u003c"),  # so that no name can end the script
        controls=controls,
        sliders=sliders,
        readout=readout,
    )


def framed(page: str) -> str:
    """A page as the output of a cell. It sets the frame's height itself."""
    return (
        f'<iframe title="uqlib explorer" srcdoc="{html.escape(page)}" allow="fullscreen" '
        'style="width: 100%; height: 620px; border: 0"></iframe>'
    )
