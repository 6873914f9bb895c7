"""The explorer's sliders, each between its two one-sided flow pictures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from ..factors import FactorModel, flow_probabilities
from ._canvas import put
from .pictures import ONE_SIDED_FULL_AT, flow_picture, plane

REACH, STEP, THUMBNAIL = 4, 0.1, 72


class Sliders:
    def __init__(self, on_move: Callable[[int, Any], None]) -> None:
        self.on_move = on_move
        self.sliders: list[widgets.FloatSlider] = []
        self.rows: list[widgets.HBox] = []
        self.main, self.minor = widgets.VBox(), widgets.VBox()
        self.fold = widgets.Accordion([self.minor], titles=["minor factors"])
        layout = {"flex": "1 1 300px", "max_width": "440px", "max_height": "430px"}
        self.widget = widgets.Box([widgets.VBox([self.main, self.fold])], layout=layout)
        self.widget.layout.display = "block"

    def _add_row(self) -> None:
        j = len(self.rows)
        slider = widgets.FloatSlider(0, min=-REACH, max=REACH, step=STEP, description=f"z[{j}]")
        slider.layout.width, slider.layout.flex, slider.readout_format = "120px", "1 1 auto", ".1f"
        slider.add_class("uq-factor").observe(partial(self.on_move, j), "value")
        row = [widgets.Image(format="png"), slider, widgets.Image(format="png")]
        self.sliders.append(slider)
        self.rows.append(widgets.HBox(row, layout={"align_items": "center", "margin": "1px 0"}))

    def show(self, model: FactorModel, index: int) -> None:
        """Draw the flow pictures, for slice `index` if the model is of a volume."""
        while len(self.rows) < model.rank:
            self._add_row()
        self.rank, ndim = model.rank, len(model.shape)
        arrays = (plane(array, ndim, index) for array in (model.mean, model.loadings))
        visible = FactorModel(*arrays, class_axis=-1)
        for place, side in ((0, "negative"), (2, "positive")):
            flows = flow_probabilities(visible, side=side)
            for j, row in enumerate(self.rows[: model.rank]):
                picture = flow_picture(flows[..., j], model.colors, full_at=ONE_SIDED_FULL_AT)
                put(row.children[place], picture, THUMBNAIL)

    def unfold(self, factors: list[int]) -> None:
        """Show these factors, and fold the others away."""
        self.main.children = [self.rows[j] for j in factors]
        self.minor.children = [self.rows[j] for j in range(self.rank) if j not in factors]
        self.fold.titles = [f"other factors ({len(self.minor.children)})"]
        self.fold.layout.display = None if self.minor.children else "none"

    def set(self, j: int, value: float) -> None:
        # The range stays fixed: when it changes, the browser sends back the handle's old value.
        slider = self.sliders[j]
        slider.value, slider.readout = value, abs(value) <= REACH
        slider.description = f"z[{j}]" if slider.readout else f"z[{j}] = {value:.1f}"


def is_a_move(shown: float, value: float) -> bool:
    """Whether a slider at `shown` was moved, or merely is `value` as the browser rounds it."""
    return abs(shown - min(max(value, -REACH), REACH)) > STEP / 2 + 1e-9
