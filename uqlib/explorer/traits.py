"""What the front end draws from, as plain values. js/types.d.ts names their shapes."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import io
from ..factors import count_labels
from . import places
from .album import Album
from .cards import cards
from .entries import SETTING, Ranges
from .patches import OVERVIEW, Patches, corners, likeliest, padded
from .state import ExplorerState

Plain = dict[str, Any]


class Traits:
    """Those of one image. The costly ones are made again only when they would differ."""

    def __init__(self, state: ExplorerState, image: int, *, blind: bool = False) -> None:
        self.state, self.image, self.blind = state, image, blind
        self.patches = Patches(state, blind=blind)
        self._kept: dict[Any, tuple[Any, Any]] = {}
        model, units = state.given, state.grid.units()
        sides = units.spacing if len(model.shape) > 1 else [model.shape[0] / 6, 1]  # as a strip
        self.spacing = padded(sides, 1)

    def _keep(self, name: Any, key: Any, make: Callable[[], Any]) -> Any:
        if name not in self._kept or self._kept[name][0] != key:
            self._kept[name] = key, make()
        return self._kept[name][1]

    def scene(self, patch: Plain) -> Plain:
        state, model, units = self.state, self.state.model, self.state.grid.units()
        whole = units.scale * math.prod(model.shape)
        decimals = 0 if units.length == "pixels" else max(0, 4 - math.floor(math.log10(whole)))
        return {
            "image": self.image,
            "shape": self.patches.shape,
            "ndim": len(model.shape),
            "spacing": self.spacing,
            "names": model.class_names,
            "colors": model.colors,
            "unit": {"name": units.name, "scale": units.scale, "decimals": decimals},
            "regions": [
                {"box": corners(region.box), "turn": region.turn(model).tolist()}
                for region in state.regions
            ],
            "zones": state.zones,
            "overview": patch,
        }

    def overview(self, old: Plain, look: Plain) -> Plain:
        """The `old` scene while it still serves. Of a large volume, one slice is sent."""
        state, patches = self.state, self.patches
        key = self._factors(), state.moment.local.residual
        is_current = self._kept.get("scene") == (key, old.get("id"))
        if is_current and state.distance <= old["overview"]["radius"]:
            return old
        plan = patches.plan(patches.whole, OVERVIEW)
        if plan.step > 1 and len(state.given.shape) == 3:
            box, axis = list(patches.whole), look["axis"]
            index = look["slices"][axis] if look["image"] == self.image else box[axis][1] // 2
            box[axis] = index, index + 1
            plan = patches.plan(box, OVERVIEW)
        scene = self.scene(patches.cut(plan)) | {"id": old.get("id", 0) + 1}
        self._kept["scene"] = key, scene["id"]
        return scene

    def _factors(self) -> list[Any]:
        """Equal for as long as the sliders mean the same."""
        regions = [(region.box, region.rotation.tobytes()) for region in self.state.regions]
        return [self.state.model.rotation.tobytes(), *regions]

    def edits(self) -> Plain:
        state, broken = self.state, self.state.broken_clicks
        clicks = [
            {"pixel": padded(pixel, 0), "label": label, "holds": pixel not in broken}
            for pixel, label in state.clicks.items()
        ]
        return {
            "z": [state.z.tolist(), *(region.z.tolist() for region in state.regions)],
            "clicks": [] if self.blind else clicks,
            "areas": [] if self.blind else state.areas.tolist(),
            "rotation": state.rotation,
            "rotations": state.rotations,
            "temperature": state.temperature,
            "undo": state.can_undo,
            "redo": state.can_redo,
        }

    def guide(self) -> Plain:
        if self.blind:
            return {"sets": [], "clusters": None}
        state, patches, keys = self.state, self.patches, self._factors()
        sets = [(patches.whole, np.eye(state.model.rank))]
        sets += [(corners(region.box), region.turn(state.model)) for region in state.regions]
        made = [
            self._keep(n, key, partial(cards, patches, *one, self.spacing))
            for n, (key, one) in enumerate(zip(keys, sets, strict=True))
        ]
        clusters = self._keep("clusters", keys[0], lambda: places.clusters(state))
        return {"sets": made, "clusters": clusters}

    @cached_property
    def doubts(self) -> list[list[int]]:
        return places.doubts(self.state)

    @cached_property
    def _areas(self) -> Plain:
        state, classes = self.state, self.state.given.n_classes
        labelled = None
        if state.given.labels is not None:
            raters = self.patches.truth(slice(None))
            raters[:, state.missing] = classes
            labelled = (count_labels(raters, classes + 1)[:classes] / len(raters)).tolist()
        return {"predicted": state.count(state.given.rivals.winners).tolist(), "labelled": labelled}

    def facts(self, ranges: Ranges | None, level: float) -> Plain:
        if self.blind:
            return {}
        pixels, basis = ranges or Ranges(None, "is on its way")
        return self._areas | {
            "ranges": None if pixels is None else pixels.tolist(),
            "level": f"{100 * level:g}%",
            "basis": basis,
            "doubts": vars(self).get("doubts"),
        }

    def about(self, pixel: list[int]) -> Plain:
        """An `About`: all that the tip may say of a pixel."""
        model, flat = self.state.given, np.array([np.ravel_multi_index(pixel, self.patches.shape)])
        if flat[0] in self.state.missing:
            return {}
        classes, percents = likeliest(model.part(flat).probabilities())
        return {
            "label": int(self.state.segmentation.flat[flat[0]]),
            "mean": int(model.rivals.winners[flat[0]]),
            "truth": self.patches.truth(flat).ravel().tolist(),
            "classes": classes.ravel().tolist(),
            "percents": percents.ravel().tolist(),
        }


def album_of(album: Album, folder: io.PathLike) -> Plain:
    entries = [
        {
            "name": str(entry.key),
            "error": None if entry.error is None or math.isnan(entry.error) else entry.error,
            "edited": entry.edited,
            "done": entry.done,
            "unsaved": entry.unsaved,
        }
        for entry in album.entries
    ]
    file = "setting.npz" if len(entries) == 1 else f"{io.file_stem(album.entry.key)}{SETTING}.npz"
    unsaved = any(entry["unsaved"] for entry in entries)
    return {"entries": entries, "file": file, "folder": str(folder), "unsaved": unsaved}


def quiz_of(audit: Any) -> Plain:
    """An `Audit`: its question, and from two answers on its totals."""
    table, count = audit.areas(), audit.n_answers
    areas = table.rename_axis("name").reset_index().to_dict("records")
    caption = f"Totals of all images in {audit.unit}, with 90% intervals."
    if count >= 2:
        caption += f" About {audit.answers_to_halve():,} more answers would halve them."
    return {
        "answered": count,
        "pixel": padded(audit.ask().pixel, 0),
        "caption": caption,
        "areas": areas if count >= 2 else [row | {"estimate": None} for row in areas],
        "accuracy": list(audit.accuracy()) if count >= 2 else None,
    }
