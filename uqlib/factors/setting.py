"""A choice of factor values, as the explorer saves it."""

from dataclasses import dataclass, field
from typing import Any

from .._checks import Array
from ..io.archive import save_archive
from ..io.storage import PathLike


@dataclass(frozen=True)
class Setting:
    """`segmentation` is the prediction at `z` of the network's factors turned by `rotation`."""

    z: Array
    rotation: Array = field(repr=False)
    segmentation: Array = field(repr=False)
    class_names: tuple[str, ...]
    clicks: dict[tuple[int, ...], int]

    def save(self, path: PathLike) -> None:
        """Write a versioned .npz file, atomically; `uq.load` reads it."""
        arrays = {"z": self.z, "rotation": self.rotation, "segmentation": self.segmentation}
        clicks = list(self.clicks.items())
        save_archive(path, "setting", arrays, class_names=self.class_names, clicks=clicks)


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> Setting:
    clicks = {tuple(pixel): label for pixel, label in header["clicks"]}
    return Setting(**arrays, class_names=tuple(header["class_names"]), clicks=clicks)
