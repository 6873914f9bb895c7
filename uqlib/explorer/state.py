"""Everything that the explorer knows and can do, without any widget."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import io
from .._checks import Array, Seed, as_finite, choose, warn
from ..factors import ROTATIONS, FactorModel, rotate, sparse_flows, summarise_factors
from ..factors.edit.regions import LocalEdits, Region, Residual
from ..factors.edit.setting import ROTATION_OF_Z, Setting, fingerprint, same_fingerprint
from ..io.storage import PathLike
from . import files
from .ranges import own_ranges
from .units import units_of

if TYPE_CHECKING:
    from ..inference import TestResult

AS_GIVEN, AS_SAVED = "as given", "as saved"
HISTORY_BYTES = 2**28  # of residuals; beyond it the oldest steps are forgotten
Pixel = tuple[int, ...]


class Moment(NamedTuple):
    """What undo brings back. `z` and `pull` are for the network's factors turned by `rotation`."""

    rotation: Array
    z: Array
    pull: Array
    clicks: dict[Pixel, int]
    local: LocalEdits
    temperature: float


class ExplorerState:
    """One image's rotated `model`, the current `z`, and the `regions` and `clicks` on top of it.

    A `setting`, or its file, is the place to start from. A segmentation saved as NIfTI takes the
    affine of `space`, which also gives the `spacing` in millimetres unless that is passed.
    A method that fails or is interrupted changes nothing.
    """

    def __init__(
        self,
        model: FactorModel,
        *,
        rotation: str | None = None,
        result: "TestResult | None" = None,
        space: io.Raster | None = None,
        rng: Seed = None,
        setting: Setting | PathLike | None = None,
        spacing: Any = None,
    ) -> None:
        if result is not None and result.mask.shape != model.shape:
            raise ValueError(f"result must have the shape {model.shape}, got {result.mask.shape}")
        self.given, self.result, self.space, self.temperature = model, result, space, 1.0
        self.units = units_of(model.shape, space, spacing)
        self.clicks: dict[Pixel, int] = {}
        self.local, self.rotation = LocalEdits(), AS_GIVEN
        self.rotations = (AS_GIVEN, *ROTATIONS, *(f"stored {n}" for n in model.stored_rotations))
        self.on_change: Callable[[], None] | None = None
        self._rng, self._matrices = np.random.default_rng(rng), {AS_GIVEN: np.eye(model.rank)}
        self._z = self._pull = np.zeros(model.rank)  # the pull is what clicks have added to z
        self._past: tuple[Moment, ...] = ()
        self._future: tuple[Moment, ...] = ()
        self._changing, self._fingerprint = False, np.empty(0)
        if setting is not None:
            self.load(setting)
            self._past = ()
        elif model.rotation_name == "unrotated":
            rotation = rotation or "fp-quartimax"
        self.set_rotation(rotation or self.rotation)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_change": None}  # a copy does not drive the widget

    @cached_property
    def model(self) -> FactorModel:
        if self.rotation == AS_GIVEN:
            return self.given
        return self.given.rotated(self._matrices[self.rotation], name=self.rotation)

    @cached_property
    def segmentation(self) -> Array:
        return self.local.predict(self.model, self._z)

    @cached_property
    def flow_norms(self) -> Array:
        return np.array([factor.norm for factor in summarise_factors(sparse_flows(self.model))])

    @cached_property
    def area_intervals(self) -> Array:
        """The central 90% of each class's area over 200 samples, diagonal included, (C, 2)."""
        return own_ranges(self.given)

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    def free(self) -> None:
        """Drop the large arrays that can be computed again."""
        self._forget("model", "segmentation")

    def without_model(self) -> "ExplorerState":
        """A small copy that keeps the edits and their history, for `reopened`."""
        kept = copy.copy(self)
        kept._fingerprint = fingerprint(self.given)
        kept._forget("given", "model", "segmentation")
        return kept

    def reopened(self, model: FactorModel) -> "ExplorerState":
        if not same_fingerprint(self._fingerprint, fingerprint(model)):
            raise ValueError("this model's file has changed since its edits were made")
        state = copy.copy(self)
        state.given = model
        return state

    @contextmanager
    def _change(self) -> Iterator[None]:
        """All of the block's changes or none. Nothing is changed in place, so a copy undoes it."""
        before = vars(self).copy()
        try:
            self._changing = True
            yield
            self._changing = before["_changing"]
        except BaseException:
            self.__dict__ = before
            raise
        if self.on_change and not self._changing:
            self.on_change()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Make all that the block does one step for `undo`."""
        with self._change():
            past = [*self._past, self._moment()]
            yield
            while sum(map(_bytes, {moment.local.residual for moment in past[:-1]})) > HISTORY_BYTES:
                past.pop(0)
            self._past, self._future = tuple(past), ()

    def _moment(self) -> Moment:
        rotation = self.model.rotation
        return Moment(rotation, self._z, self._pull, self.clicks, self.local, self.temperature)

    def _go_to(self, moment: Moment) -> None:
        rotation, self._z, self._pull, self.clicks, self.local, self.temperature = moment
        if not np.allclose(rotation, self.model.rotation, rtol=0, atol=1e-12):
            turn = np.linalg.solve(self.model.rotation, rotation)
            self._z, self._pull = turn @ self._z, turn @ self._pull
        self.segmentation = self.local.predict(self.model, self._z)

    def _set(self, **changes: Any) -> None:
        with self._change():
            self._go_to(self._moment()._replace(**changes))

    @property
    def z(self) -> Array:
        return self._z.copy()

    @z.setter
    def z(self, value: Any) -> None:
        z = as_finite(value, "z").astype(float)
        if z.shape != self._z.shape:
            raise ValueError(f"z must have shape {self._z.shape}, one value a factor: {z.shape}")
        meant_for = ROTATION_OF_Z.get(id(value), self.model.rotation)
        if not np.allclose(meant_for, self.model.rotation, atol=1e-6):
            warn("this z was saved under another rotation; load(setting) brings back the whole")
        self._set(z=z, pull=np.where(z == self._z, self._pull, 0))

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.local.regions

    def values(self, region: int | None = None) -> Array:
        """The sliders of a region, or else z."""
        return self.z if region is None else self.regions[region].z.copy()

    def move(self, factor: int, value: float, *, region: int | None = None) -> None:
        """Set one slider of the whole image or of a region, as a step for `undo`."""
        z = self.values(region)
        z[factor] = as_finite(value, "value")
        with self.step():
            if region is None:
                self.z = z
            else:
                self._set(local=self.local.with_z(region, z))

    def add_region(self, box: Sequence[slice]) -> int:
        """Give a box, such as `np.s_[20:60, 10:50]`, sliders of its own; returns its index."""
        shape = self.given.shape
        sides = list(box) if isinstance(box, Sequence) else [box]
        if len(sides) != len(shape) or not all(isinstance(side, slice) for side in sides):
            raise ValueError(f"box must have one slice for each axis of {shape}, got {box!r}")
        spans = [range(length)[side] for length, side in zip(shape, sides, strict=True)]
        if not all(span and span.step == 1 for span in spans):
            raise ValueError(f"box must hold pixels of {shape}, without steps, got {box!r}")
        box, given = tuple(slice(span.start, span.stop) for span in spans), self.given
        # This is `given.within(box)` without the zeros around it, which would take memory.
        inside = FactorModel(given.mean[box], given.loadings[box], class_axis=-1)
        rotation = given.rotation @ rotate(inside).matrix
        region = Region(box, rotation, np.zeros(self.given.rank))
        with self.step():
            self.local = replace(self.local, regions=(*self.regions, region))
        return len(self.regions) - 1

    def edit(self, pixel: Pixel, label: int | str) -> None:
        """Add a click, and honour all clicks by `model.edit`, from where the sliders were put."""
        start = self._z - self._pull  # or the earlier clicks would count twice
        clicks = {**self.clicks, tuple(map(int, pixel)): label}
        edit = self.local.shifted(self.model).edit(clicks, z=start, spacing=self.units.spacing)
        local = replace(self.local, residual=Residual.of(edit, self.given.shape))
        with self.step():
            self._set(z=edit.z, pull=edit.z - start, clicks=dict(edit.clicks), local=local)

    def click(self, pixel: Pixel, label: int) -> None:
        """Add a wish, and move to the most likely z that grants all with the factors alone.

        Local edits are dropped. A conflict changes nothing.
        """
        clicks = {**self.clicks, tuple(map(int, pixel)): int(label)}
        z = self.model.most_likely_factors(clicks)
        with self.step():
            self._set(z=z, pull=z, clicks=clicks, local=LocalEdits())

    @property
    def broken_clicks(self) -> dict[Pixel, int]:
        """The clicks that later slider moves have overruled."""
        return {at: label for at, label in self.clicks.items() if self.segmentation[at] != label}

    def _start_over(self, z: Array, temperature: float) -> None:
        with self.step():
            self._set(z=z, pull=np.zeros(len(z)), clicks={}, local=LocalEdits())
            self.temperature = temperature

    def reset(self) -> None:
        """Back to the mean prediction: no clicks or regions, z = 0 and a temperature of 1."""
        self._start_over(np.zeros(self.given.rank), 1.0)

    def sample(self) -> None:
        """Draw z ~ N(0, temperature² I), in place of all edits."""
        z = self.temperature * self._rng.standard_normal(self.given.rank)
        self._start_over(z, self.temperature)

    def set_temperature(self, temperature: float) -> None:
        """Scale the current z, and later samples."""
        if not 0 < temperature < np.inf:
            raise ValueError(f"temperature must be finite and above 0, got {temperature!r}")
        ratio = temperature / self.temperature
        self._set(z=ratio * self._z, pull=ratio * self._pull, temperature=temperature)

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

    def undo(self) -> None:
        """Go back to before the latest slider move, click, region, sample, load or reset."""
        if self._past:
            with self._change():
                now = self._moment()
                self._go_to(self._past[-1])
                self._past, self._future = self._past[:-1], (*self._future, now)

    def redo(self) -> None:
        if self._future:
            with self._change():
                now = self._moment()
                self._go_to(self._future[-1])
                self._past, self._future = (*self._past, now), self._future[:-1]

    def set_rotation(self, name: str) -> None:
        """Change the factors, and turn z with them so that the segmentation stays."""
        name, now = choose(name, self.rotations, "rotation"), self._moment()
        if name != self.rotation:
            self._forget("model", "flow_norms")  # first, so that two rotated copies never coexist
        with self._change():
            self.rotation = name
            if name not in self._matrices:
                self._matrices = self._matrices | {name: self._find(name)}
            self._go_to(now)

    def _find(self, name: str) -> Array:
        """The matrix from the given loadings to those of a rotation of the network's own."""
        undo = self.given.rotation.T
        if name.startswith("stored "):
            return undo @ self.given.stored_rotations[name.removeprefix("stored ")]
        if not np.array_equal(undo, np.eye(len(undo))):
            return undo @ rotate(self.given.rotated(undo), name).matrix
        found = rotate(self.given, name)
        self.model, self.flow_norms = found.model, found.flow_norms  # spares computing them again
        return found.matrix

    def main_factors(self, most: int = 5) -> list[int]:
        """The strongest factors, down to a tenth of the first one's flow."""
        order = np.argsort(-self.flow_norms, kind="stable")[:most].tolist()
        return [j for j in order if self.flow_norms[j] > 0.1 * self.flow_norms.max()] or order[:1]

    @property
    def plausibility(self) -> float:
        return self.given.plausibility(self._z)

    @property
    def areas(self) -> Array:
        """The pixels of each class now, (C,)."""
        return np.bincount(self.segmentation.ravel(), minlength=self.given.n_classes)

    @property
    def setting(self) -> Setting:
        """All edits, and a fingerprint of the model that they are for."""
        model = self.model
        return Setting(
            self.z,
            model.rotation,
            self.segmentation.copy(),
            model.class_names,
            dict(self.clicks),
            self.local,
            self._pull,
            model.rotation_name,
            float(self.temperature),
            fingerprint(self.given),
        )

    def save(self, path: PathLike) -> None:
        """To .npz, the whole `Setting`; to another format of `uq.io.write`, the segmentation."""
        files.check_replaceable(path)
        if Path(path).suffix.lower() == ".npz":
            self.setting.save(path)
        else:
            labels = self.segmentation.astype(np.min_scalar_type(self.given.n_classes))
            io.write(path, labels, like=self.space, colors=self.given.colors)

    def load(self, setting: Setting | PathLike) -> None:
        """Bring back a setting's rotation, sliders, regions and clicks, as a step for `undo`."""
        saved = files.setting_of(setting)
        saved.predict(self.given)  # refuses that of another image
        matrix = np.linalg.solve(self.given.rotation, saved.rotation)
        known = [name for name, old in self._matrices.items() if np.allclose(old, matrix, 0, 1e-12)]
        unused = [name for name in ROTATIONS if name not in self._matrices]
        name = (known or [saved.rotation_name if saved.rotation_name in unused else AS_SAVED])[0]
        pull = np.zeros(len(matrix)) if saved.pull is None else saved.pull
        with self.step():
            self._forget("model", "flow_norms")
            self.rotation, self._matrices = str(name), self._matrices | {str(name): matrix}
            self.rotations = tuple(dict.fromkeys((*self.rotations, self.rotation)))
            z, clicks = np.array(saved.z, float), dict(saved.clicks)
            self._go_to(Moment(saved.rotation, z, pull, clicks, saved.local, saved.temperature))


def _bytes(residual: Residual | None) -> int:
    return 0 if residual is None else residual.values.nbytes
