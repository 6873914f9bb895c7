"""The explorer widget: ipywidgets controls and a canvas, wired to an `ExplorerState`."""

import html
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np

from .. import io
from .._checks import Array, Seed, choose
from ..factors import FactorModel
from ..factors.edit.setting import Setting
from ..io.storage import PathLike, atomic
from ..viz.live import error_html
from . import describe, export, files
from .album import Album
from .canvas import Canvas, about_pixel, detail, marks_of, scene_of
from .items import Item, is_path, items_of, stem, worst_first
from .patches import corners, padded
from .readout import readout
from .sliders import Sliders
from .state import ExplorerState, Pixel

OPACITY = 0.7
UNFOLDED = 5  # sliders
WHOLE = -1  # in the menu of regions


def _box(children: list[Any], css: str) -> widgets.Box:
    return widgets.Box(children).add_class(css)


def _show(widget: widgets.DOMWidget, shown: Any) -> None:
    widget.layout.display = None if shown else "none"


class Explorer(widgets.VBox):
    """The widget of `explore`. `state` is the `ExplorerState` of the image on show."""

    _album: Album | None = None

    def __init__(
        self,
        items: list[tuple[Any, ...]],
        rotation: str | None,
        rng: Seed,
        *,
        calibration: Any = None,
        spacing: Any = None,
    ) -> None:
        entries = [Item(*item) for item in items]
        album = Album(entries, calibration, rotation=rotation, rng=rng, spacing=spacing)
        album.open(0)  # before any widget is made, as it may fail
        self._album, self._lock = album, threading.RLock()  # Jupyter may call from another thread
        self._acting = False  # while true, changes to the controls are our own
        self._slices: dict[int, list[int]] = {}
        self._cards_key: tuple[Any, ...] = ()
        self._asked: Path | None = None  # the file that Replace would replace
        self._revision = 0  # of the values that the sliders were last sent
        self._make_controls(entries)
        super().__init__(self._arrange())
        self.add_class("uq-explorer")
        with self._action():
            self._enter()

    def _make_controls(self, items: list[Item]) -> None:
        def control(kind: Any, name: str, action: Any, busy: str = "", **options: Any) -> Any:
            widget = kind(description=name, **options)
            if kind is widgets.Button:
                widget.on_click(self._guard(lambda _: action(), busy))
            elif action:
                widget.observe(self._guard(lambda change: action(change["new"]), busy), "value")
            return widget

        menu, slider, button = widgets.Dropdown, widgets.FloatSlider, widgets.Button
        names = [(_menu_name(item), index) for index, item in enumerate(items)]
        self.chooser = control(menu, "image", self._choose, "Opening…", options=names)
        self.brush = control(menu, "click to set", None)
        self.undo = control(button, "Undo", lambda: self.state.undo(), tooltip="Ctrl+Z")
        self.redo = control(button, "Redo", lambda: self.state.redo(), tooltip="Ctrl+Shift+Z")
        self.reset = control(button, "Reset", self._reset)
        self.sample = control(button, "Random sample", lambda: self.state.sample())
        heat: dict[str, Any] = {"value": 1, "min": 0.1, "max": 3, "continuous_update": False}
        self.temperature = control(slider, "temperature", self._heat, readout_format=".1f", **heat)
        self.opacity = control(slider, "opacity", None, value=OPACITY, max=1, step=0.05)
        self.axis = control(menu, "axis", lambda _: None, options=range(3))
        self.slices = [control(widgets.IntSlider, "slice", None) for _ in range(3)]
        self.rotation = control(menu, "rotation", lambda n: self.state.set_rotation(n), "Rotating…")
        self.region = control(menu, "sliders for", lambda _: None)
        self.cluster = control(menu, "cluster", self._visit)
        self.filename = control(widgets.Text, "file", None, value="setting.npz")
        self.filename.continuous_update = False  # or a click could overtake the last letters
        self.save_button = control(button, "Save", self._save_named, "Saving…")
        self.load_button = control(button, "Load", lambda: self.load(self._path()), "Loading…")
        self.replace_button = control(button, "Replace", self._replace, "Saving…")
        self.explanation, self.readout, self.message = (widgets.HTML() for _ in range(3))
        self.canvas = Canvas(self._guard(self._click, "Editing…"))
        self.factors = Sliders(self.canvas, self._guard(lambda j, to: self._move(j, to["new"])))
        self.canvas.on_msg(self._serve)
        self.filename.observe(lambda _: _show(self.replace_button, False), "value")
        self._links = [
            widgets.jsdlink((self.opacity, "value"), (self.canvas, "opacity")),
            widgets.jsdlink((self.chooser, "index"), (self.canvas, "wanted")),
            widgets.jsdlink((self.brush, "index"), (self.canvas, "brush")),
            widgets.jsdlink((self.axis, "index"), (self.canvas, "axis")),
            *(
                widgets.jslink((self.slices[n], "value"), (self.canvas, f"slice{n}"))
                for n in range(3)
            ),
        ]
        _show(self.chooser, len(items) > 1)

    def _arrange(self) -> list[widgets.Widget]:
        top = [self.chooser, self.brush, self.undo, self.redo, self.reset, self.sample]
        view = [self.canvas, _box([self.opacity, self.axis, *self.slices], "uq-bar")]
        menus = _box([self.rotation, self.region, self.cluster], "uq-bar")
        side = [menus, self.explanation.add_class("uq-advice"), self.factors.widget]
        body = [_box(view, "uq-view"), _box(side, "uq-side"), self.readout.add_class("uq-readout")]
        keep = [self.filename, self.save_button, self.load_button, self.replace_button]
        return [
            _box([*top, self.temperature], "uq-bar"),
            _box(body, "uq-body"),
            _box([*keep, self.message.add_class("uq-message")], "uq-bar"),
        ]

    def __repr__(self) -> str:
        return f"Explorer({self.state.model!r})" if self._album else "Explorer(closed)"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if os.environ.get("UQLIB_STATIC") == "1":
            return {"text/plain": repr(self), "text/html": export.framed(self._page())}
        return super()._repr_mimebundle_(**options)

    @property
    def _open(self) -> Album:
        if self._album is None:
            raise ValueError("this explorer is closed")
        return self._album

    @property
    def state(self) -> ExplorerState:
        return self._open.state

    @property
    def z(self) -> Array:
        """The current factor values, for the rotated `model`. It can be assigned to."""
        return self.state.z

    @z.setter
    def z(self, value: Any) -> None:
        with self._lock, self.state.step():
            self.state.z = value

    @property
    def model(self) -> FactorModel:
        return self.state.model

    @property
    def segmentation(self) -> Array:
        return self.state.segmentation.copy()

    @property
    def slice(self) -> widgets.IntSlider:
        """The slider through a volume along `axis`."""
        return self.slices[self.axis.value]

    def save(self, path: PathLike) -> None:
        """To .npz, the setting with all edits; to .html, the page; else the segmentation."""
        with self._lock:
            (self.export if Path(path).suffix.lower() == ".html" else self.state.save)(path)

    def load(self, setting: Setting | PathLike) -> None:
        """Bring back a saved setting of this image."""
        with self._lock:
            self.state.load(setting)
            self.region.value, self.message.value = WHOLE, "Loaded."

    def export(self, path: PathLike) -> None:
        """Write one HTML file with working sliders, zoom and areas, which needs nothing else."""
        files.check_replaceable(path)
        with atomic(path) as scratch:
            scratch.write_text(self._page(), "utf-8")

    def close(self) -> None:
        """Close every control, and let go of the models."""
        if self._album is not None:
            with self._lock:
                self._album.close()
                self._album, self._cards_key = None, ()
                for part in (*self._links, *self.factors.links, *self.factors.rows, *self.children):
                    _close(part)
                self.canvas.forget()
                self.layout.close()
        super().close()

    def _page(self) -> str:
        with self._lock:
            album, region = self._open, self._region
            album.find_ranges()
            patch = export.whole_patch(album.patches, region)
            traits = {
                "scene": scene_of(self.state, patch) | {"id": 0, "image": 0},
                "marks": marks_of(self.state, region),
                **{name: getattr(self.canvas, name) for name in ("values", "target", "cluster")},
                **{name: getattr(self, name).value for name in ("opacity", "axis")},
                **{f"slice{axis}": slider.value for axis, slider in enumerate(self.slices)},
            }
            title = str(album.items[album.index].name) or "uqlib explorer"
            cards, main = self.factors.cards, self.factors.unfolded
            return export.page(traits, cards, main, self._readout(), title)

    @contextmanager
    def _action(self, busy: str = "") -> Iterator[None]:
        """Say that the kernel is at work, and afterwards make every control show the state."""
        self._acting, self.canvas.busy = True, busy
        try:
            yield
        finally:
            try:
                self._sync()
            finally:
                self._acting, self.canvas.busy = False, ""

    def _guard(self, action: Callable[..., Any], busy: str = "") -> Callable[..., None]:
        """A callback that shows its errors, which Jupyter would otherwise hide in its log."""

        def guarded(*arguments: Any) -> None:
            with self._lock:
                if self._acting or self._album is None:
                    return
                self.message.value = ""
                _show(self.replace_button, False)
                try:
                    with self._action(busy or "Working…"):
                        action(*arguments)
                except Exception as error:
                    self.message.value = error_html(error)

        return guarded

    def _serve(self, _: Any, request: dict[str, Any], buffers: Any) -> None:
        """Answer the canvas. What was meant for another image than the open one is dropped."""
        with self._lock:
            reply: dict[str, Any] = {}
            try:
                if request["image"] == self._open.index:
                    reply = self._reply(request) or {}
                elif request["kind"] in ("click", "box", "move", "save"):
                    self.message.value = "That was for the previous image, and was left out."
            except Exception as error:
                self.message.value = error_html(error)
            self.canvas.answer(request, reply)

    def _reply(self, request: dict[str, Any]) -> dict[str, Any] | None:
        kind, ndim = request["kind"], len(self.state.given.shape)
        if kind == "view":
            patch = detail(self._open.patches, self._region, request)
            return patch | {"scene": self.canvas.scene["id"]}
        if kind == "pixel":
            return about_pixel(self.state, tuple(request["pixel"][-ndim:]))
        if kind == "click":
            self.brush.value = request["label"]  # as it was then; the menu's own news may be late
            self.canvas.on_click(tuple(request["pixel"][-ndim:]))
        elif kind == "box":
            self._guard(self._add_region, "Finding this region's sliders…")(request["box"][-ndim:])
        elif kind == "move":
            self._guard(self._dragged)(request)
        elif kind == "save":
            self.filename.value = request["name"]
            self.save_button.click()
        elif kind == "brush":
            self.brush.value = request["label"]
        else:
            {"undo": self.undo, "redo": self.redo}[kind].click()
        return None

    @property
    def _region(self) -> int | None:
        chosen = self.region.value
        return chosen if chosen in range(len(self.state.regions)) else None

    def _choose(self, index: int) -> None:
        self._slices[self._open.index] = [slider.value for slider in self.slices]
        self._open.open(index)
        self._enter()

    def _enter(self) -> None:
        """Fit the controls to the image that has just been opened."""
        album, state, model, result = self._open, self.state, self.state.given, self.state.result
        state.on_change = self._guard(lambda: None)
        if (
            classes := tuple((n, k) for k, n in enumerate(model.class_names))
        ) != self.brush.options:
            self.brush.options = classes
            self.brush.value = int(np.argsort(state.areas, kind="stable")[-2])  # likely wanted
        for axis, (slider, side) in enumerate(
            zip(self.slices, padded(model.shape, 1), strict=True)
        ):
            start = slider.value if slider.max == side - 1 and self._slices else side // 2
            slider.max, slider.value = side - 1, self._slices.get(album.index, [start] * 3)[axis]
        if len(model.shape) < 3:
            self.axis.value = 0
        _show(self.axis, len(model.shape) == 3)
        sizes = {} if result is None else result.clusters["pixels"].to_dict()
        cells = "voxels" if len(model.shape) == 3 else "pixels"
        choices = [(f"{cluster}: {size} {cells}", cluster) for cluster, size in sizes.items()]
        self.cluster.options = [(f"all {len(sizes)}" if sizes else "none significant", 0), *choices]
        self.cluster.value, self.region.value = 0, WHOLE if self.region.options else None
        _show(self.cluster, result is not None)
        _show(self.replace_button, False)
        if len(album.items) > 1:
            self.filename.value = str(
                self._folder() / f"{stem(album.items[album.index].name)}-setting.npz"
            )
        self.canvas.zoom_to(None)
        album.start_ranges(self._ranges_found)

    def _ranges_found(self, error: Exception | None) -> None:
        with self._lock:
            if self._album is not None:
                self.readout.value = self._readout()
                self.message.value = error_html(error) if error else self.message.value

    def _move(self, factor: int, value: float) -> None:
        self.state.move(factor, value, region=self._region)

    def _dragged(self, move: dict[str, Any]) -> None:
        if (
            move["region"] == self._region
            and self.state.values(self._region)[move["factor"]] != move["value"]
        ):
            self._move(move["factor"], move["value"])
        if move["revision"] == self.canvas.values["revision"]:
            self.canvas.follow(move["factor"], move["value"])
        else:  # Python moved the sliders meanwhile, so the browser must be told where they are
            self.canvas.push(self.state.values(self._region).tolist())

    def _click(self, pixel: Pixel) -> None:
        self.state.edit(pixel, self.brush.value)

    def _add_region(self, box: list[list[int]]) -> None:
        self._list_regions(self.state.add_region([np.s_[start:stop] for start, stop in box]))

    def _heat(self, temperature: float) -> None:
        shown = np.clip(self.state.temperature, self.temperature.min, self.temperature.max)
        if abs(temperature - shown) > self.temperature.step / 2:  # else the browser's rounding
            with self.state.step():
                self.state.set_temperature(temperature)

    def _reset(self) -> None:
        self.state.reset()
        self.opacity.value, self.cluster.value = OPACITY, 0
        self.canvas.zoom_to(None)

    def _visit(self, cluster: int) -> None:
        """Zoom onto a cluster, or out again."""
        result, box = self.state.result, None
        if result is not None and cluster:
            places = np.nonzero(result.cluster_labels == cluster)
            box = corners([np.s_[at.min() : at.max() + 1] for at in places])
            peak = padded(result.clusters["peak"][cluster], 0)
            for slider, index in zip(self.slices, peak, strict=True):
                slider.value = index
            self.region.value = WHOLE
        self.canvas.zoom_to(box)

    def _folder(self) -> Path:
        return Path(self.filename.value.strip()).parent

    def _path(self) -> Path:
        if not (name := self.filename.value.strip()):
            raise ValueError("type a file name first, such as setting.npz, mask.png or scene.html")
        path = Path(name).expanduser()
        return path if path.suffix else path.with_suffix(".npz")

    def _save_named(self, agreed: Path | None = None) -> None:
        path = self._path()
        files.check_replaceable(path)
        if path.exists() and path != agreed:
            self._asked, self.message.value = (
                path,
                html.escape(f"{path} exists already. Replace it?"),
            )
            _show(self.replace_button, True)
        else:
            self.save(path)
            self.message.value = html.escape(f"Saved {path}.")

    def _replace(self) -> None:
        self._save_named(self._asked)

    def _readout(self) -> str:
        album = self._open
        return readout(self.state, self._region, album.ranges, album.calibration)

    def _list_regions(self, chosen: int | None) -> None:
        regions = [(f"region {n + 1}", n) for n in range(len(self.state.regions))]
        self.region.options = (("whole image", WHOLE), *regions)
        self.region.value = WHOLE if chosen is None else chosen
        _show(self.region, regions)

    def _sync(self) -> None:
        album, state, region, axis = self._open, self.state, self._region, self.axis.value
        self.canvas.show(album.patches, album.index, region, (axis, self.slice.value))
        self.canvas.cluster = cluster = self.cluster.value
        own = None if region is None else state.regions[region].box
        key = (album.index, state.model.rotation.tolist(), own, axis, cluster)
        if key != self._cards_key:
            cards = describe.cards(album.patches, region, axis, self.canvas.scene["spacing"])
            factors, words = describe.advice(state, cluster) if cluster and not own else ([], "")
            self.factors.show(cards)
            by_flow = sorted(range(len(cards)), key=lambda j: -cards[j].norm)
            self.factors.unfold(factors or by_flow[:UNFOLDED])
            self.explanation.value, self._cards_key = html.escape(words), key
        revision = self.canvas.values["revision"]
        for factor, value in enumerate(state.values(region).tolist()):
            self.factors.set(factor, value, send=revision != self._revision)
        self._revision = revision
        self._list_regions(region)
        for n, slider in enumerate(self.slices):
            _show(slider, n == axis and len(state.given.shape) == 3)
        self.rotation.options = state.rotations
        self.chooser.value, self.rotation.value = album.index, state.rotation
        self.undo.disabled, self.redo.disabled = not state.can_undo, not state.can_redo
        self.temperature.value, self.readout.value = state.temperature, self._readout()


def _menu_name(item: Item) -> str:
    error = item.expected_error
    return str(item.name) if error is None else f"{item.name} (expected error {error:.2f})"


def _close(widget: widgets.Widget) -> None:
    """ipywidgets keeps each widget, layout and style alive until it is closed itself."""
    for name in ("layout", "style"):
        if part := getattr(widget, name, None):
            part.close()
    for child in getattr(widget, "children", ()):
        _close(child)
    widget.close()


def explore(
    model: Any,
    *,
    image: Any = None,
    labels: Any = None,
    result: Any = None,
    rotation: str | None = None,
    rng: Seed = None,
    setting: Any = None,
    calibration: Any = None,
    spacing: Any = None,
    order: str = "given",
) -> Explorer:
    """Sliders and clicks for a `FactorModel` or its file, or a list, dict or folder of them.

    `image` and `labels` default to the model's own. A test `result` for the same image outlines
    its clusters and leads to their sliders. A saved `setting` is the place to start from. With
    several models these four are lists, dicts with the same names, or folders, whose files are
    paired with the models by name; `order="expected_error"` puts the most doubtful first.

    An unrotated model starts as FP-Quartimax unless `rotation` says otherwise. A `calibration`
    from `uq.calibrate`, or its file, gives the areas' ranges. `spacing` is in millimetres; a NIfTI
    image brings its own. Read `.z`, `.model` and `.segmentation` from the widget, `.save(path)`
    them, or `.export(path)` a page that works without Python.
    """
    items = items_of(model, image=image, labels=labels, result=result, setting=setting)
    if choose(order, ("given", "expected_error"), "order") == "expected_error":
        items = worst_first(items)
    calibration = io.load(calibration) if is_path(calibration) else calibration
    return Explorer(list(items), rotation, rng, calibration=calibration, spacing=spacing)
