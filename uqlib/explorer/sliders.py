"""The explorer's sliders, each under its name and between its two thumbnails."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
import traitlets

from .canvas import Canvas, linked
from .describe import Card
from .patches import REACH

STEP = 0.1


class FactorSlider(widgets.FloatSlider):
    def set_state(self, sync_data: dict[str, Any]) -> None:
        """Ignore the browser's values, which can be late: the canvas reports each gesture."""


class Sliders:
    """Setting `sliders[j].value` from Python calls `on_move(j, change)`."""

    def __init__(self, canvas: Canvas, on_move: Callable[[int, Any], None]) -> None:
        self.canvas, self.on_move = canvas, on_move
        self.sliders: list[FactorSlider] = []
        self.rows: list[widgets.HBox] = []
        self.links: list[widgets.Widget] = []
        self.cards: list[Card] = []
        self.main, self.minor = widgets.VBox(), widgets.VBox()
        self.fold = widgets.Accordion([self.minor])
        self.widget = widgets.VBox([self.main, self.fold]).add_class("uq-sliders")

    def show(self, cards: list[Card]) -> None:
        new = range(len(self.rows), len(cards))
        if new:
            self.canvas.add_traits(**{f"z{j}": linked(traitlets.Float()) for j in new})
        for j in new:
            slider = FactorSlider(0, min=-REACH, max=REACH, step=STEP, readout_format=".1f")
            slider.continuous_update = False  # the canvas follows a drag by itself
            slider.add_class("uq-factor").observe(partial(self.on_move, j), "value")
            self.sliders.append(slider)
            self.rows.append(widgets.HBox([widgets.HTML(), slider]).add_class("uq-row"))
            self.links.append(widgets.jsdlink((slider, "value"), (self.canvas, f"z{j}")))
        self.cards, self.rank = cards, len(cards)
        for row, card in zip(self.rows, cards, strict=False):
            row.children[0].value = card.html

    def unfold(self, factors: list[int]) -> None:
        """Show these factors, and fold the others away."""
        self.unfolded = factors
        self.main.children = [self.rows[j] for j in factors]
        self.minor.children = [self.rows[j] for j in range(self.rank) if j not in factors]
        self.fold.titles = [f"other factors ({len(self.minor.children)})"]
        self.fold.layout.display = None if self.minor.children else "none"

    def set(self, j: int, value: float, *, send: bool = True) -> None:
        """Without `send`, the browser has the value already."""
        slider = self.sliders[j]
        with slider._lock_property(value=min(max(value, -REACH), REACH)):
            slider.value = value
        if send:  # even if it is unchanged here, for the handle may have moved
            slider.send_state("value")
        slider.readout = abs(value) <= REACH
        slider.description = f"z[{j}]" if slider.readout else f"z[{j}] = {value:.1f}"
