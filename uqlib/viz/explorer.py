"""The explorer widget: controls wired to an `ExplorerState`."""

import html
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np

from .._checks import Array, Seed
from ..factors import FactorModel
from ..io.storage import PathLike
from ._canvas import LARGE, Canvas
from ._items import items_of, open_item
from ._sliders import Sliders, is_a_move
from .live import error_html
from .state import ExplorerState


def _readout(state: ExplorerState) -> str:
    model = state.model
    columns = zip(model.class_names, model.colors, state.areas, state.area_intervals, strict=True)
    rows = "".join(
        f'<tr><td title="{html.escape(name)}"><span class="uq-swatch" style="background:{color}">'
        f"</span> {html.escape(name)}</td><td>{area}</td><td>{low}–{high}</td></tr>"
        for name, color, area, (low, high) in columns
    )
    return (
        f"<p><b>Plausibility:</b> {state.plausibility:.1%} of random samples lie farther from the "
        f"mean.</p><table><tr><th>class</th><th>pixels</th><th>90% range</th></tr>{rows}</table>"
    )


class Explorer(widgets.VBox):
    """The widget of `explore`. `state` is the `ExplorerState` of the image on show."""

    def __init__(self, items: list[tuple[Any, ...]], rotation: str | None, rng: Seed) -> None:
        self._items = items
        self._start: dict[str, Any] = {"rotation": rotation, "rng": rng}
        self._states: dict[int, ExplorerState] = {}
        self._busy = False  # while true, changes to the controls are our own
        self.message = widgets.HTML()
        self.canvas = Canvas(self._guard(self._click))
        self.factors = Sliders(self._guard(self._move, sync=False))
        self.readout = widgets.HTML(layout={"max_height": "320px"})
        self.readout.layout.overflow = "auto"

        def control(kind: Any, name: str, action: Any, width: int, **options: Any) -> Any:
            widget = kind(description=name, layout={"width": f"{width}px"}, **options)
            if kind is widgets.Button:
                widget.on_click(self._guard(lambda _: action()))
            elif action:
                widget.observe(self._guard(lambda change: action(change["new"])), "value")
            return widget

        menu, slider, button = widgets.Dropdown, widgets.FloatSlider, widgets.Button
        names = [(str(item[0]), index) for index, item in enumerate(items)]
        self.chooser = control(menu, "image", self._choose, 190, options=names)
        self.rotation = control(menu, "rotation", self._rotate, 200)
        self.temperature = control(
            slider, "temperature", lambda t: self.state.set_temperature(t), 240, min=0.1, max=3
        )
        self.reset = control(button, "Reset", lambda: self.state.reset(), 70)
        self.sample = control(button, "Random sample", lambda: self.state.sample(), 135)
        self.undo = control(button, "Undo", lambda: self.state.undo(), 70)
        self.brush = control(menu, "click to set", None, LARGE - 80)
        self.opacity = control(slider, "opacity", None, LARGE - 4, value=0.7, max=1, step=0.05)
        self.slice = control(widgets.IntSlider, "slice", lambda _: self._redraw(), LARGE - 4)
        self.cluster = control(menu, "cluster", lambda _: self._focus(), 220)
        self.explanation = widgets.HTML()
        self.filename = control(widgets.Text, "", None, 130, value="setting.npz")
        self.save_button = control(button, "Save", self._save_new, 70)

        self._busy = True
        self._choose(0)
        self._sync()
        self._busy = False
        self.chooser.layout.display = None if len(items) > 1 else "none"
        css = resources.files(__package__).joinpath("explorer.css").read_text("utf-8")
        wrap = {"flex_flow": "row wrap"}
        top = [self.chooser, self.rotation, self.temperature, self.sample, self.reset]
        centre = [
            self.canvas.widget,
            widgets.HBox([self.brush, self.undo]),
            self.opacity,
            self.slice,
        ]
        body = [
            widgets.VBox(centre, layout={"flex": f"0 0 {LARGE + 10}px"}),
            self.factors.widget,
            widgets.VBox(
                [self.canvas.small_row, self.readout],
                layout={"flex": "0 0 260px", "padding": "0 0 0 8px"},
            ),
        ]
        bottom = [self.filename, self.save_button, self.cluster, self.explanation]
        style = widgets.HTML(f"<style>{css}</style>", layout={"display": "none"})
        rows = [
            widgets.HBox(top, layout=wrap),
            widgets.HBox(body),
            widgets.HBox(bottom, layout=wrap),
        ]
        super().__init__([style, *rows, self.message])
        self.add_class("uq-explorer")
        self.opacity.observe(lambda change: self.canvas.set_opacity(change["new"]), "value")
        self.canvas.set_opacity(self.opacity.value)

    def __repr__(self) -> str:
        return f"Explorer({self.state.model!r})"

    @property
    def z(self) -> Array:
        """The current factor values, for the rotated `model`. It can be assigned to."""
        return self.state.z

    @z.setter
    def z(self, value: Any) -> None:
        self.state.z = value
        self._guard(lambda: None)()

    @property
    def model(self) -> FactorModel:
        return self.state.model

    @property
    def segmentation(self) -> Array:
        return self.state.segmentation.copy()

    def save(self, path: PathLike) -> None:
        """To .npz, z with its rotation, the clicks and the segmentation; else the segmentation."""
        self.state.save(path)

    def _guard(self, action: Callable[..., Any], *, sync: bool = True) -> Callable[..., None]:
        """A callback that shows its errors, which Jupyter would otherwise hide in its log."""

        def guarded(*arguments: Any) -> None:
            if self._busy:
                return
            self._busy, self.message.value = True, ""
            try:
                try:
                    action(*arguments)
                finally:
                    if sync:
                        self._sync()
            except Exception as error:
                self.message.value = error_html(error)
            finally:
                self._busy = False

        return guarded

    def _choose(self, index: int) -> None:
        if index not in self._states:
            _, source, image, labels, result = self._items[index]
            model, space = open_item(source, image, labels, result)
            self._states[index] = ExplorerState(model, result=result, space=space, **self._start)
        self.state, self._index = self._states[index], index
        model, result = self.state.model, self.state.result
        self.rotation.options = self.state.rotations
        self.brush.options = [(name, k) for k, name in enumerate(model.class_names)]
        self.brush.value = int(np.argsort(self.state.areas, kind="stable")[-2])  # likely wanted
        self.slice.max, self.slice.value = model.shape[0] - 1, model.shape[0] // 2
        self.slice.layout.display = None if len(model.shape) == 3 else "none"
        sizes = {} if result is None else result.clusters["pixels"].to_dict()
        choices = [(f"{cluster}: {size} pixels", cluster) for cluster, size in sizes.items()]
        self.cluster.options = [(f"all {len(sizes)}" if sizes else "none significant", 0), *choices]
        self.cluster.value, self.cluster.layout.display = 0, "none" if result is None else None
        self._focus()

    def _rotate(self, name: str) -> None:
        self.message.value = "Rotating…"
        self.state.set_rotation(name)
        self._focus()
        self.message.value = ""

    def _focus(self) -> None:
        """Bring forward the factors of the chosen cluster, or else the strongest."""
        state, factors, words = self.state, self.state.main_factors(), ""
        if state.result is not None and self.cluster.value:
            from ..explain import explain_clusters

            table = explain_clusters(state.result, state.model)
            rows = table[table["cluster"] == self.cluster.value].to_dict("records")
            factors = [row["factor"] for row in rows[:5]] or factors
            line = "z[{factor}] {share:.0%}: {from_class} → {to_class}"
            words = "; ".join(line.format(**row) for row in rows[:3]) or "No factor moves it."
            if len(state.model.shape) == 3:
                self.slice.value = state.result.clusters["peak"][self.cluster.value][0]
        self._redraw()
        self.factors.unfold(factors)
        self.explanation.value = html.escape(words)

    def _redraw(self) -> None:
        self.canvas.show(self.state, self.slice.value)
        self.factors.show(self.state.model, self.slice.value)

    def _move(self, factor: int, change: Any) -> None:
        z = self.state.z
        if is_a_move(change["new"], z[factor]):
            z[factor] = change["new"]
            self.state.z = z
            self._paint()
            self.factors.set(factor, change["new"])

    def _click(self, pixel: tuple[int, ...]) -> None:
        self.state.click(pixel, self.brush.value)

    def _save_new(self) -> None:
        path = Path(self.filename.value).expanduser()
        if path.exists():
            raise FileExistsError(f"{path} exists already; choose another name")
        self.save(path)
        self.message.value = html.escape(f"Saved {path}.")

    def _paint(self) -> None:
        self.canvas.paint()
        self.readout.value = _readout(self.state)

    def _sync(self) -> None:
        """Make every control show the state."""
        self._paint()
        self.canvas.mark(self.cluster.value)
        for factor, value in enumerate(self.state.z.tolist()):
            self.factors.set(factor, value)
        self.chooser.value, self.rotation.value = self._index, self.state.rotation
        self.temperature.value, self.undo.disabled = self.state.temperature, not self.state.can_undo


def explore(
    model: Any,
    *,
    image: Any = None,
    labels: Any = None,
    result: Any = None,
    rotation: str | None = None,
    rng: Seed = None,
) -> Explorer:
    """Sliders and clicks for a `FactorModel`, its file, or a list or {name: model} of them.

    `image` and `labels` default to the model's own. A test `result` for the same image outlines
    its clusters and leads to their sliders. With several models these three are lists, or dicts
    with the same names; images and labels may be folders. An unrotated model starts as
    FP-Quartimax unless `rotation` says otherwise. Read `.z`, `.model` and `.segmentation` from
    the widget, or `.save(path)` them.
    """
    return Explorer(items_of(model, image, labels, result), rotation, rng)
