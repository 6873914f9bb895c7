"""The images of one explorer: the edits of all, and the large arrays of only the open one."""

import copy
import threading
from collections.abc import Callable
from typing import Any

from .._checks import Array
from .items import Item, is_path, open_item
from .patches import Patches
from .ranges import own_ranges
from .state import ExplorerState

QUICK = 2_000_000  # loadings; the ranges of a larger model follow its first picture
HEAD_START = 2  # seconds for which that picture has the processor to itself


class Album:
    """`start` holds the options with which each image's `ExplorerState` is made."""

    def __init__(self, items: list[Item], calibration: Any, **start: Any) -> None:
        self.items, self.calibration, self._start, self.index = items, calibration, start, -1
        self._states: dict[int, ExplorerState] = {}
        self._ranges: dict[int, Array] = {}
        self._stop = threading.Event()

    @property
    def state(self) -> ExplorerState:
        return self._states[self.index]

    @property
    def ranges(self) -> Array | None:
        return self._ranges.get(self.index)

    def open(self, index: int) -> None:
        """Make an image the current one. If that fails, the current one stays."""
        item, state = self.items[index], self._states.get(index)
        if state is None:
            model, space = open_item(item)
            options = {"result": item.result, "space": space, "setting": item.setting}
            state = ExplorerState(model, **options, **self._start)
        elif not hasattr(state, "given"):
            state = state.reopened(open_item(item)[0])
        if self.calibration is not None and self.calibration.n_classes != state.given.n_classes:
            raise ValueError(
                f"calibration is for {self.calibration.n_classes} classes, but the model has "
                f"{state.given.n_classes}"
            )
        self._leave()
        self._states[index], self.index = state, index
        self.patches = Patches(state)

    def _leave(self) -> None:
        self._stop.set()
        if self.index in self._states:
            self.state.on_change = None
            self.state.free()
            if is_path(self.items[self.index].model):
                self._states[self.index] = self.state.without_model()

    def find_ranges(self, stop: threading.Event | None = None) -> None:
        """Compute `ranges` (C, 2), in pixels, unless they are known."""
        index, model = self.index, self.state.given
        if index not in self._ranges and self.calibration is not None:
            self._ranges[index] = self.calibration.area_range(model)
        elif index not in self._ranges:
            self._ranges[index] = own_ranges(model, stop)

    def start_ranges(self, done: Callable[[Exception | None], None]) -> None:
        """Find them now if that is quick, and else in a thread that then calls `done(error)`."""
        if self.ranges is not None or self.state.given.loadings.size <= QUICK:
            return self.find_ranges()
        self._stop = stop = threading.Event()
        snapshot = copy.copy(self)  # stays at this image, and shares the table of ranges
        snapshot._states = {self.index: self.state}

        def work() -> None:
            if stop.wait(HEAD_START):
                return
            try:
                snapshot.find_ranges(stop)
                error = None
            except Exception as raised:
                error = raised
            if not stop.is_set():
                done(error)

        threading.Thread(target=work, name="uqlib ranges", daemon=True).start()

    def close(self) -> None:
        self._stop.set()
        self.state.on_change = None
        self.items, self._states = [], {}
        vars(self).pop("patches", None)
