"""One image's edits: all that the explorer can do to it, without any widget."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import io
from .._checks import Array, Seed, as_finite, choose
from ..factors import (
    REACH,
    ROTATIONS,
    Edit,
    FactorModel,
    Fingerprint,
    LocalEdits,
    Region,
    Rivals,
    Setting,
    as_pixel,
    check_model,
    count_labels,
    read_clicks,
    rotate,
)
from . import saving
from .history import History, Moment, Pixel

if TYPE_CHECKING:
    from ..inference import TestResult

AS_GIVEN, AS_SAVED = "as given", "as saved"


class Session(NamedTuple):
    """All that can change. It is replaced in one assignment, so no change is ever half made."""

    history: History
    rotation: str
    matrices: dict[str, Array]  # from the given loadings to those of each rotation found so far


def first_rotation(model: FactorModel) -> str:
    return "fp-quartimax" if model.rank and model.rotation_name == "unrotated" else AS_GIVEN


def _check_index(value: Any, count: int, name: str) -> int:
    if np.asarray(value).dtype.kind not in "iu" or not -count <= value < count:
        raise ValueError(f"{name} must be the index of one of {count} {name}s, got {value!r}")
    return int(value)


class ExplorerState:
    """One image's rotated `model`, the current `z`, and the `regions` and `clicks` on top of it.

    A `setting`, or its file, is the place to start from. Masks are saved on the model's grid,
    which `spacing` in millimetres may complete. A method that fails or is interrupted changes
    nothing, and one that changes something is one step for `undo`.

    >>> model = uq.FactorModel(np.full((4, 4, 1), -0.5), np.ones((4, 4, 1, 1)))
    >>> state = uq.viz.ExplorerState(model)
    >>> state.move(0, 1)
    >>> state.areas.tolist()
    [0, 16]
    """

    def __init__(
        self,
        model: FactorModel,
        *,
        rotation: str | None = None,
        result: "TestResult | None" = None,
        rng: Seed = None,
        setting: Setting | io.PathLike | None = None,
        spacing: Any = None,
    ) -> None:
        self.given, self.result = check_model(model), result
        self.grid = io.common_grid({"the model": model, "result": result}).with_spacing(spacing)
        self.on_change: Callable[[], None] | None = None
        self.written: set[Path] = set()  # files that hold its own work
        self._rng = np.random.default_rng(rng)
        self._kept: dict[str, tuple[Any, Any]] = {}
        self._fingerprint: Any = None
        start = History((), Moment.at(model.rotation, np.zeros(model.rank)))
        self._session = Session(start, AS_GIVEN, {AS_GIVEN: np.eye(model.rank)})
        if setting is not None:
            self.load(setting)
            self._change(history=History((), self.moment))
        self.saved = self.moment
        self.set_rotation(rotation or (first_rotation(model) if setting is None else self.rotation))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_change": None}  # a copy does not drive the widget

    def _keep(self, name: str, key: Any, make: Callable[[], Any]) -> Any:
        """What `make` gave, for as long as `key` is the same object."""
        old_key, value = self._kept.get(name, (None, None))
        if old_key is not key:
            value = make()  # which may keep something too
            self._kept = self._kept | {name: (key, value)}
        return value

    def free(self) -> None:
        """Drop the large arrays that can be computed again."""
        self._kept = {}

    def without_model(self) -> "ExplorerState":
        """A small copy that keeps the edits and their history, for `reopened`."""
        kept = copy.copy(self)
        kept._fingerprint, kept._kept = Fingerprint.of(self.given), {}
        del kept.given
        return kept

    def reopened(self, model: FactorModel) -> "ExplorerState":
        if not self._fingerprint.matches(model):
            raise ValueError("this model's file has changed since it was first opened")
        state = copy.copy(self)
        state.given = model
        return state

    def _change(self, **changes: Any) -> None:
        self._session = self._session._replace(**changes)
        if self.on_change:
            self.on_change()

    def _step(self, moment: Moment) -> None:
        self._change(history=self._session.history.then(moment))

    @property
    def moment(self) -> Moment:
        """The edits as they were made. It is the same object until they change."""
        return self._session.history.now

    @property
    def _now(self) -> Moment:
        return self.moment.under(self.model.rotation)

    @property
    def rotation(self) -> str:
        return self._session.rotation

    @property
    def rotations(self) -> tuple[str, ...]:
        stored = (f"stored {name}" for name in self.given.stored_rotations)
        found = ROTATIONS if self.given.rank else ()
        return tuple(dict.fromkeys((AS_GIVEN, *found, *stored, *self._session.matrices)))

    @property
    def model(self) -> FactorModel:
        _, name, matrices = self._session
        if name == AS_GIVEN:
            return self.given
        matrix = matrices[name]
        return self._keep("model", matrix, lambda: self.given.rotated(matrix, name=name))

    @property
    def close_rivals(self) -> Rivals:
        """Those of `model` that the sliders can bring to the top, for ‖z‖ up to `REACH`."""
        return self._keep("close", self.model, lambda: self.model.varying_rivals.near(REACH))

    @property
    def segmentation(self) -> Array:
        return self._keep("labels", self.moment, lambda: self._predict(self._now))

    def _predict(self, moment: Moment) -> Array:
        return moment.local.predict(self.model, moment.z)

    @property
    def missing(self) -> Array:
        """The flat indices of the pixels where the image has no data. No area counts them."""
        return self._keep("missing", self.given, lambda: saving.missing_pixels(self.given))

    def count(self, labels: Array) -> Array:
        """The pixels of each class in a label map, (C,)."""
        classes, labels = self.given.n_classes, labels.ravel()
        return count_labels(labels, classes) - np.bincount(labels[self.missing], minlength=classes)

    @property
    def areas(self) -> Array:
        """The pixels of each class now, (C,)."""
        return self._keep("areas", self.moment, lambda: self.count(self.segmentation)).copy()

    @property
    def clicks(self) -> dict[Pixel, int]:
        return dict(self.moment.clicks)

    @property
    def broken_clicks(self) -> dict[Pixel, int]:
        """The clicks that later slider moves have overruled."""
        return {at: label for at, label in self.clicks.items() if self.segmentation[at] != label}

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.moment.local.regions

    @property
    def zones(self) -> list[tuple[int, ...]]:
        """Each combination of regions that covers some pixel."""
        along_axes = []
        for axis, length in enumerate(self.given.shape):
            sides = [region.box[axis] for region in self.regions]
            edges = {0, *(end for side in sides for end in (side.start, side.stop))} - {length}
            covering = [[n for n, s in enumerate(sides) if s.start <= at < s.stop] for at in edges]
            along_axes.append(set(map(frozenset, covering)))
        cells = itertools.product(*along_axes)
        return sorted({tuple(sorted(frozenset.intersection(*cell))) for cell in cells})

    @property
    def distance(self) -> float:
        """The largest ‖z‖ anywhere in the image: in a region, its sliders add to the others."""
        shifts = [region.turn(self.model) @ region.z for region in self.regions]
        totals = [sum((shifts[n] for n in zone), self.z) for zone in self.zones]
        return float(np.linalg.norm(totals, axis=1).max())

    @property
    def z(self) -> Array:
        return self._now.z.copy()

    @z.setter
    def z(self, value: Any) -> None:
        self._step(self._now.with_z(self.given.as_z(value)))

    def move(
        self, factor: int, value: float, *, region: int | None = None, rotation: str | None = None
    ) -> None:
        """Set one slider of the whole image, or of a region.

        `rotation` names an earlier one whose slider is meant.
        """
        now = self._now
        if rotation not in (None, self.rotation):
            now = self.moment.under(self.given.rotation @ self._session.matrices[rotation])
        if region is not None:
            _check_index(region, len(self.regions), "region")
        old = now.z if region is None else self.regions[region].z
        z = old.copy()
        z[_check_index(factor, len(z), "factor")] = as_finite(value, "value")
        if region is None:
            self._step(now.with_z(z))
        elif z[factor] != old[factor]:
            self._step(now._replace(local=now.local.with_z(region, z)))

    def add_region(self, box: Sequence[slice]) -> int:
        """Give a box, such as `np.s_[20:60, 10:50]`, sliders of its own; returns its index."""
        shape, now = self.given.shape, self.moment
        sides = list(box) if isinstance(box, Sequence) else [box]
        if len(sides) != len(shape) or not all(isinstance(side, slice) for side in sides):
            raise ValueError(f"box must have one slice for each axis of {shape}, got {box!r}")
        spans = [range(length)[side] for length, side in zip(shape, sides, strict=True)]
        if not all(span and span.step == 1 for span in spans):
            raise ValueError(f"box must hold pixels of {shape}, without steps, got {box!r}")
        box = tuple(slice(span.start, span.stop) for span in spans)
        region = Region(box, rotate(self.given.part(box)).model.rotation, np.zeros(len(now.z)))
        self._step(now._replace(local=replace(now.local, regions=(*self.regions, region))))
        return len(self.regions) - 1

    def _edit(self, pixel: Pixel, label: int | str) -> Edit:
        now = self._now
        start = now.z - now.pull  # or the earlier clicks would count twice
        clicks, spacing = self._with_click(pixel, label), self.grid.units().spacing
        return self.model.edit(clicks, start, spacing=spacing, regions=self.regions)

    def _with_click(self, pixel: Pixel, label: int | str) -> dict[Pixel, int]:
        return self.clicks | read_clicks(self.given, {as_pixel(pixel, self.given.shape): label})

    def edit(self, pixel: Pixel, label: int | str) -> None:
        """Add a click, and honour all clicks by `model.edit`, from where the sliders were put."""
        if self._with_click(pixel, label) != self.clicks or self.broken_clicks:
            now, edit = self._now, self._edit(pixel, label)
            pull = edit.z - (now.z - now.pull)
            self._step(now._replace(z=edit.z, pull=pull, clicks=edit.clicks, local=edit.local))

    def sketch(self, pixel: Pixel, label: int | str, pixels: Array) -> tuple[Array, Array, Array]:
        """What `edit` would give: z, which of the flat `pixels` its bumps reach, and their labels.

        It costs in proportion to `pixels`, where the edit itself pays for all that it touches.
        """
        edit, places = self._edit(pixel, label), np.array(np.unravel_index(pixels, self.grid.shape))
        bumps = [bump.at(places) for bump in edit.bumps]
        reached = np.unique(np.concatenate([near for near, _ in bumps]))
        logits = LocalEdits(self.regions).logits(self.model, edit.z, pixels[reached])
        for (near, heights), weights in zip(bumps, edit.weights, strict=True):
            logits[reached.searchsorted(near)] += heights @ weights
        return edit.z, reached, logits.argmax(axis=1)

    def click(self, pixel: Pixel, label: int | str) -> None:
        """Add a wish, and move to the most likely z that grants all with the factors alone.

        Local edits are dropped. A conflict changes nothing.
        """
        clicks = self._with_click(pixel, label)
        z = self.model.most_likely_factors(clicks)
        moment = Moment.at(self.model.rotation, z, self.temperature)
        self._step(moment._replace(pull=z, clicks=clicks))

    def reset(self) -> None:
        """Back to the mean prediction: no clicks or regions, z = 0 and a temperature of 1."""
        self._step(Moment.at(self.model.rotation, np.zeros(self.given.rank)))

    def sample(self) -> None:
        """Draw z ~ N(0, temperature² I), in place of all edits."""
        z = self.temperature * self._rng.standard_normal(self.given.rank)
        self._step(Moment.at(self.model.rotation, z, self.temperature))

    @property
    def temperature(self) -> float:
        return self.moment.temperature

    def set_temperature(self, temperature: float) -> None:
        """Scale the current z, and later samples."""
        if not 0 < temperature < np.inf:
            raise ValueError(f"temperature must be finite and above 0, got {temperature!r}")
        now, ratio = self._now, temperature / self.temperature
        scaled = now._replace(z=ratio * now.z, pull=ratio * now.pull)
        self._step(scaled._replace(temperature=float(temperature)))

    @property
    def can_undo(self) -> bool:
        return bool(self._session.history.past)

    @property
    def can_redo(self) -> bool:
        return bool(self._session.history.future)

    def undo(self) -> None:
        self._change(history=self._session.history.back())

    def redo(self) -> None:
        self._change(history=self._session.history.forth())

    def set_rotation(self, name: str) -> None:
        """Change the factors. z turns with them, so the segmentation stays."""
        name, matrices = choose(name, self.rotations, "rotation"), self._session.matrices
        if name not in matrices:
            matrices = matrices | {name: self._find(name)}
        self._change(rotation=name, matrices=matrices)

    def _find(self, name: str) -> Array:
        """The matrix from the given loadings to those of a rotation of the network's own."""
        undo = self.given.rotation.T
        if name.startswith("stored "):
            return undo @ self.given.stored_rotations[name.removeprefix("stored ")]
        is_own = np.array_equal(undo, np.eye(len(undo)))
        return undo @ rotate(self.given if is_own else self.given.rotated(undo), name).matrix

    @property
    def unsaved(self) -> bool:
        """Whether there are edits that no file has."""
        return self.moment is not self.saved and (self.moment.is_edited or self.saved.is_edited)

    @property
    def setting(self) -> Setting:
        """All edits, and a fingerprint of the model that they are for."""
        now, model = self._now, self.model
        return Setting(
            now.z.copy(),
            model.rotation,
            self.segmentation.copy(),
            model.class_names,
            self.clicks,
            now.local,
            now.pull,
            model.rotation_name,
            now.temperature,
            Fingerprint.of(self.given),
        )

    def save(self, path: io.PathLike) -> None:
        """To .npz, the whole `Setting`; to another format of `uq.io.write`, the segmentation."""
        moment, path = self.moment, saving.check_replaceable(path, self.given, self.written)
        if path.suffix.lower() == ".npz":
            self.setting.save(path)
        else:
            saving.write_mask(path, self.segmentation, self.given, self.grid)
        self.written.add(path.resolve())
        self.saved = moment
        self._change()

    def load(self, setting: Setting | io.PathLike) -> None:
        """Bring back a setting's rotation, sliders, regions and clicks."""
        saved, (history, _, matrices) = saving.setting_of(setting), self._session
        saved = saved.for_model(self.given)
        matrix = np.linalg.solve(self.given.rotation, saved.rotation)
        known = [name for name, old in matrices.items() if np.allclose(old, matrix, 0, 1e-12)]
        is_free = saved.rotation_name in set(ROTATIONS) - set(matrices)
        name = known[0] if known else str(saved.rotation_name) if is_free else AS_SAVED
        pull = np.zeros(len(matrix)) if saved.pull is None else saved.pull
        z, clicks = np.array(saved.z, float), dict(saved.clicks)
        moment = Moment(saved.rotation, z, pull, clicks, saved.local, saved.temperature)
        self._change(
            history=history.then(moment), rotation=name, matrices=matrices | {name: matrix}
        )
