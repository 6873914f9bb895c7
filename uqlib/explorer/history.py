"""The moments that undo and redo move between. None is ever changed in place."""

from typing import NamedTuple

import numpy as np

from .._checks import Array
from ..factors import LocalEdits

HISTORY_BYTES = 2**28  # of residuals; beyond it the oldest steps are forgotten
Pixel = tuple[int, ...]


class Moment(NamedTuple):
    """All edits. `z` and `pull` are for the network's factors turned by `rotation`."""

    rotation: Array
    z: Array
    pull: Array  # what clicks have added to z
    clicks: dict[Pixel, int]
    local: LocalEdits
    temperature: float

    @classmethod
    def at(cls, rotation: Array, z: Array, temperature: float = 1.0) -> "Moment":
        """Sliders alone."""
        return cls(rotation, z, np.zeros(len(z)), {}, LocalEdits(), temperature)

    @property
    def is_edited(self) -> bool:
        return bool(self.clicks or self.z.any() or any(one.z.any() for one in self.local.regions))

    def under(self, rotation: Array) -> "Moment":
        """The same edits, for the factors of another rotation."""
        if np.allclose(rotation, self.rotation, rtol=0, atol=1e-12):
            return self
        turn = np.linalg.solve(rotation, self.rotation)
        return self._replace(rotation=rotation, z=turn @ self.z, pull=turn @ self.pull)

    def with_z(self, z: Array) -> "Moment":
        """A slider that is moved by hand no longer counts as pulled."""
        return self._replace(z=z, pull=np.where(z == self.z, self.pull, 0))

    def same_as(self, other: "Moment") -> bool:
        plain = (self.clicks, self.local, self.temperature)
        same_z = np.array_equal(self.z, other.under(self.rotation).z)
        return same_z and plain == (other.clicks, other.local, other.temperature)


class History(NamedTuple):
    past: tuple[Moment, ...]
    now: Moment
    future: tuple[Moment, ...] = ()

    def then(self, moment: Moment) -> "History":
        """One more step, unless it changes nothing."""
        if moment.same_as(self.now):
            return self
        past = [*self.past, self.now]
        while _residual_bytes(past[:-1]) > HISTORY_BYTES:
            past.pop(0)
        return History(tuple(past), moment)

    def back(self) -> "History":
        if not self.past:
            return self
        return History(self.past[:-1], self.past[-1], (*self.future, self.now))

    def forth(self) -> "History":
        if not self.future:
            return self
        return History((*self.past, self.now), self.future[-1], self.future[:-1])


def _residual_bytes(moments: list[Moment]) -> int:
    residuals = {moment.local.residual for moment in moments}
    return sum(residual.nbytes for residual in residuals if residual is not None)
