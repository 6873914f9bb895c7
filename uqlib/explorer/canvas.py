"""The kernel's end of explorer.js: the traits that it draws from, and the requests it sends."""

from collections.abc import Callable
from importlib import resources
from typing import Any

import anywidget
import numpy as np
import traitlets

from .patches import DETAIL, OVERVIEW, Patches, corners, likeliest, padded
from .state import ExplorerState, Pixel


def asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def linked(trait: Any) -> Any:
    """A trait that a control drives in the browser. An echo would bring back stale values."""
    return trait.tag(sync=True, echo_update=False)


def scene_of(state: ExplorerState, patch: dict[str, Any]) -> dict[str, Any]:
    """A `Scene` of explorer.js, short of its `id` and `image`."""
    model, units = state.given, state.units
    spacing = units.spacing if len(model.shape) > 1 else [model.shape[0] / 6, 1]  # as a strip
    return {
        "shape": padded(model.shape, 1),
        "ndim": len(model.shape),
        "spacing": padded(spacing, 1),
        "names": list(model.class_names),
        "colors": list(model.colors),
        "unit": {"scale": units.scale, "decimals": units.decimals},
        "overview": patch,
    }


def marks_of(state: ExplorerState, region: int | None) -> dict[str, Any]:
    """The `Marks` of explorer.js."""
    broken = state.broken_clicks
    clicks = [
        {"pixel": padded(pixel, 0), "label": label, "holds": pixel not in broken}
        for pixel, label in state.clicks.items()
    ]
    boxes = [corners(one.box) for one in state.regions]
    return {"clicks": clicks, "regions": boxes, "region": region, "areas": state.areas.tolist()}


class Canvas(anywidget.AnyWidget):
    """Draws in the browser. `on_click(pixel)` is what a click on a pixel calls."""

    _esm, _css = asset("explorer.js"), asset("explorer.css")

    scene = traitlets.Dict().tag(sync=True)
    marks = traitlets.Dict().tag(sync=True)
    values = traitlets.Dict().tag(sync=True)  # {z, revision}; the revision counts Python's changes
    target = traitlets.Dict().tag(sync=True)  # {box, serial}: where to zoom
    busy = traitlets.Unicode().tag(sync=True)
    cluster = traitlets.Int().tag(sync=True)
    opacity = linked(traitlets.Float(0.7))
    wanted, brush, axis = (linked(traitlets.Int(allow_none=True)) for _ in range(3))  # menus
    slice0, slice1, slice2 = (linked(traitlets.Int()) for _ in range(3))

    def __init__(self, on_click: Callable[[Pixel], None]) -> None:
        super().__init__()
        self.on_click = on_click
        self._key: tuple[Any, ...] = ()

    @property
    def widget(self) -> "Canvas":
        return self

    def show(
        self, patches: Patches, image: int, region: int | None, plane: tuple[int, int]
    ) -> None:
        """Send what has changed. A large volume's overview is the slice `plane`: (axis, index)."""
        state, z = patches.state, patches.state.values(region).tolist()
        with self.hold_sync():
            if (key := (patches, *patches.key(region))) != self._key:
                plan = patches.plan(patches.whole, OVERVIEW, region)
                if plan.step > 1 and len(state.given.shape) == 3:
                    box = list(patches.whole)
                    box[plane[0]] = plane[1], plane[1] + 1
                    plan = patches.plan(box, OVERVIEW, region)
                patch = patches.cut(plan)
                identity = {"id": self.scene.get("id", 0) + 1, "image": image}
                self.scene, self._key = scene_of(state, patch) | identity, key
                self.push(z)
            elif z != self.values["z"]:
                self.push(z)
            self.marks = marks_of(state, region)

    def push(self, z: list[float]) -> None:
        self.values = {"z": z, "revision": self.values.get("revision", 0) + 1}

    def follow(self, factor: int, value: float) -> None:
        """Note a move that the browser made, without sending it back to a hand that has gone on."""
        z = [value if j == factor else old for j, old in enumerate(self.values["z"])]
        with self._lock_property(values=self.values | {"z": z}):
            self.values = self.values | {"z": z}

    def forget(self) -> None:
        self.scene, self._key = {}, ()

    def zoom_to(self, box: Any) -> None:
        self.target = {"box": box, "serial": self.target.get("serial", 0) + 1}

    def answer(self, request: dict[str, Any], reply: dict[str, Any]) -> None:
        arrays = reply.pop("arrays", {})
        content = {"ticket": request["ticket"], "buffers": list(arrays), **reply}
        self.send(content, list(arrays.values()))


def detail(patches: Patches, region: int | None, request: dict[str, Any]) -> dict[str, Any]:
    return patches.cut(patches.plan(request["box"], DETAIL, region, request["step"]))


def about_pixel(state: ExplorerState, pixel: Pixel) -> dict[str, Any]:
    classes, percents = likeliest(state.given, [np.ravel_multi_index(pixel, state.given.shape)])
    label = int(state.segmentation[pixel])
    return {"label": label, "classes": classes[0].tolist(), "percents": percents[0].tolist()}
