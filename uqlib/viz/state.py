"""Everything that the explorer knows and can do, without any widget."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import io
from .._checks import Array, Seed, choose
from .._progress import progress_bar
from ..factors import ROTATIONS, FactorModel, flow_probabilities, rotate
from ..factors.setting import Setting
from ..io.storage import PathLike

if TYPE_CHECKING:
    from ..inference import TestResult

AS_GIVEN = "as given"


class ExplorerState:
    """One image's rotated `model`, the current `z`, and the `clicks` that led to it.

    A segmentation saved as NIfTI takes the affine of `space`.
    """

    def __init__(
        self,
        model: FactorModel,
        *,
        rotation: str | None = None,
        result: "TestResult | None" = None,
        space: io.Raster | None = None,
        rng: Seed = None,
    ) -> None:
        if result is not None and result.mask.shape != model.shape:
            raise ValueError(f"result must have the shape {model.shape}, got {result.mask.shape}")
        self.given = self.model = model
        self.result, self.space, self.temperature = result, space, 1.0
        self.clicks: dict[tuple[int, ...], int] = {}
        self.rotations = (AS_GIVEN, *ROTATIONS, *(f"stored {n}" for n in model.stored_rotations))
        self._rng, self._z = np.random.default_rng(rng), np.zeros(model.rank)
        self._history: list[tuple[Array, dict[tuple[int, ...], int]]] = []
        self._matrices = {AS_GIVEN: np.eye(model.rank)}
        default = "fp-quartimax" if model.rotation_name == "unrotated" else AS_GIVEN
        self.set_rotation(rotation or default)

    @property
    def z(self) -> Array:
        return self._z.copy()

    @z.setter
    def z(self, value: Any) -> None:
        self.segmentation = self.model.predict(value)
        self._z = np.array(value, float)

    def set_rotation(self, name: str) -> None:
        """Change the factors, and turn z with them so that the segmentation stays."""
        name = choose(name, self.rotations, "rotation")
        if name not in self._matrices:
            undo = self.given.rotation.T
            if name.startswith("stored "):
                matrix = self.given.stored_rotations[name.removeprefix("stored ")]
            else:
                matrix = rotate(self.given.rotated(undo), name).matrix
            self._matrices[name] = undo @ matrix
        original = self.model.rotation @ self._z
        label = self.given.rotation_name if name == AS_GIVEN else name
        self.model, self.rotation = self.given.rotated(self._matrices[name], name=label), name
        self.flow_norms = np.abs(flow_probabilities(self.model)).reshape(-1, len(original)).sum(0)
        self.z = np.linalg.solve(self.model.rotation, original)

    def main_factors(self, most: int = 5) -> list[int]:
        """The strongest factors, down to a tenth of the first one's flow."""
        order = np.argsort(-self.flow_norms, kind="stable")[:most].tolist()
        return [j for j in order if self.flow_norms[j] > 0.1 * self.flow_norms.max()] or order[:1]

    def _step_to(self, z: Array, clicks: dict[tuple[int, ...], int]) -> None:
        self._history.append((self.model.rotation @ self._z, self.clicks))
        self.z, self.clicks = z, clicks

    def reset(self) -> None:
        self._step_to(np.zeros(self.model.rank), {})

    def sample(self) -> None:
        """Draw z ~ N(0, temperature² I)."""
        self._step_to(self.temperature * self._rng.standard_normal(self.model.rank), {})

    def click(self, pixel: tuple[int, ...], label: int) -> None:
        """Add a wish, and move to the most likely z that grants all. A conflict changes nothing."""
        clicks = {**self.clicks, tuple(map(int, pixel)): int(label)}
        self._step_to(self.model.most_likely_factors(clicks), clicks)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def undo(self) -> None:
        """Go back to before the latest click, sample or reset."""
        if self._history:
            original, self.clicks = self._history.pop()
            self.z = np.linalg.solve(self.model.rotation, original)

    def set_temperature(self, temperature: float) -> None:
        """Scale the current z, and later samples."""
        if not temperature > 0:
            raise ValueError(f"temperature must be above 0, got {temperature!r}")
        self.z, self.temperature = self._z * temperature / self.temperature, temperature

    @property
    def plausibility(self) -> float:
        return self.model.plausibility(self._z)

    @property
    def areas(self) -> Array:
        """The pixels of each class now, (C,)."""
        return np.bincount(self.segmentation.ravel(), minlength=self.model.n_classes)

    @cached_property
    def area_intervals(self) -> Array:
        """The central 90% of each class's area over 200 samples, diagonal included, (C, 2)."""
        model, rng, areas = self.given, np.random.default_rng(0), []
        with progress_bar(200, "sampling areas", True) as advance:
            for _ in range(200):
                areas.append(np.bincount(model.sample(1, rng=rng).ravel(), None, model.n_classes))
                advance()
        return np.quantile(areas, [0.05, 0.95], axis=0).round().astype(int).T

    def save(self, path: PathLike) -> None:
        """To .npz, the whole `Setting`; to another format of `uq.io.write`, the segmentation."""
        model, labels = self.model, self.segmentation
        if Path(path).suffix.lower() == ".npz":
            Setting(self.z, model.rotation, labels, model.class_names, self.clicks).save(path)
        else:
            io.write(path, labels.astype(np.min_scalar_type(model.n_classes)), like=self.space)
