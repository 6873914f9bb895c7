"""The images of one explorer: the edits of all, and the large arrays of only the open one."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import io
from .._checks import Seed
from .._progress import shown
from ..calibration import expected_error
from ..factors import FactorModel
from .entries import Entry, Ranges
from .state import AS_GIVEN, ExplorerState, first_rotation

SAMPLES, LEVEL = 200, 0.9  # of a model's own ranges
NEWS = 1  # seconds between reports of expected errors


@dataclass(eq=False)
class Album:
    entries: list[Entry]
    calibration: Any = None
    rotation: str | None = None
    rng: Seed = None
    spacing: Any = None
    class_names: Any = None
    colors: Any = None
    index: int = -1
    _stop: threading.Event = field(default_factory=threading.Event)

    @property
    def entry(self) -> Entry:
        return self.entries[self.index]

    @property
    def state(self) -> ExplorerState:
        assert self.entry.state is not None
        return self.entry.state

    @property
    def level(self) -> float:
        return LEVEL if self.calibration is None else self.calibration.level

    def find(self, name: Any) -> int:
        """The index of an image, by its key or its file's name."""
        for spellings in (
            [(entry.key,) for entry in self.entries],
            [(str(entry.key), getattr(entry.source, "name", None)) for entry in self.entries],
        ):
            if len(found := [n for n, own in enumerate(spellings) if name in own]) == 1:
                return found[0]
        keys = [entry.key for entry in self.entries]
        raise ValueError(f"name must be one of the images' {keys[:20]}, got {name!r}")

    def _read(self, entry: Entry) -> FactorModel:
        model = entry.read(self.class_names, self.colors)
        if self.calibration is not None and self.calibration.n_classes != model.n_classes:
            raise ValueError(
                f"calibration is for {self.calibration.n_classes} classes, but the model has "
                f"{model.n_classes}"
            )
        return model

    def _load(self, entry: Entry) -> ExplorerState:
        if entry.state is None:
            entry.state = ExplorerState(
                self._read(entry),
                rotation=AS_GIVEN if entry.setting is None else None,
                result=entry.result,
                rng=self.rng,
                setting=entry.setting,
                spacing=self.spacing,
            )
        elif not hasattr(entry.state, "given"):
            entry.state = entry.state.reopened(self._read(entry))
        return entry.state

    def _put_away(self, entry: Entry) -> None:
        if entry.state is not None and hasattr(entry.state, "given"):
            entry.state.on_change = None
            entry.state.free()
            if any(map(io.is_path, (entry.source, entry.image, entry.labels))):
                entry.state = entry.state.without_model()

    @contextmanager
    def borrowed(self, entry: Entry) -> Iterator[ExplorerState]:
        """Any image's state, which is in memory afterwards only if it is the open one."""
        try:
            yield self._load(entry)
        finally:
            if self.index < 0 or entry is not self.entry:
                self._put_away(entry)

    def open(self, index: int) -> None:
        """Make an image the current one. If that fails, the current one stays."""
        with self.borrowed(entry := self.entries[index]) as state:
            if not entry.shown:
                usual = first_rotation(state.given) if entry.setting is None else state.rotation
                state.set_rotation(self.rotation if self.rotation and state.given.rank else usual)
                entry.shown = True
            left, self.index = self.index, index
        if left not in (-1, index):
            self._put_away(self.entries[left])

    def find_ranges(
        self, entry: Entry, state: ExplorerState, stop: threading.Event | None = None
    ) -> Ranges:
        """The ranges of the unedited prediction's areas."""
        entry.ranges = entry.ranges or self._ranges(state, stop)
        return entry.ranges

    def _ranges(self, state: ExplorerState, stop: threading.Event | None) -> Ranges:
        model, calibration = state.given, self.calibration
        if calibration is not None:
            try:
                basis = f"is calibrated on {calibration.n_images} images"
                return Ranges(calibration.pixel_range(model), basis)
            except ValueError as error:  # an image unlike the calibrated ones can still be edited
                return Ranges(None, f"cannot be given: {error}")
        if not model.rank:
            return Ranges(None, "needs calibration=")
        if len(state.missing):
            model = model.part(np.delete(np.arange(math.prod(model.shape)), state.missing))
        areas = model.sample_areas(SAMPLES, rng=0, stop=stop)
        ends = np.quantile(areas, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        return Ranges(ends.round().T, "is the model's own, not calibrated")

    def find_error(self, entry: Entry) -> float:
        if entry.error is None:
            model = getattr(entry.state, "given", None) or self._read(entry)
            entry.error = expected_error(model)
        return entry.error

    def worst_first(self) -> None:
        """Order the images by falling expected error. One at a time is in memory."""
        for entry in shown(self.entries, "expected errors", True):
            self.find_error(entry)
        self.entries.sort(key=lambda entry: -self.find_error(entry))

    def start_chores(self, report: Callable[[], None]) -> None:
        """In a thread, find the open image's ranges, and then every image's expected error."""
        self._stop.set()
        self._stop = stop = threading.Event()
        entry, state, entries = self.entry, self.state, self.entries

        def work() -> None:
            try:
                self.find_ranges(entry, state, stop)
            except InterruptedError:
                return
            reported = -math.inf
            for other in entries if len(entries) > 1 else []:
                if stop.is_set():
                    return
                if time.monotonic() - reported > NEWS:
                    report()
                    reported = time.monotonic()
                try:
                    self.find_error(other)
                except (OSError, ValueError):  # choosing the image says what is wrong with it
                    other.error = math.nan
            report()

        threading.Thread(target=work, name="uqlib explorer", daemon=True).start()

    def close(self) -> None:
        self._stop.set()
        self.state.on_change = None
        self.entries = []
