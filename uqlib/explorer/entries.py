"""Sort out what `explore` is given: one model or several, as objects or as files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import io
from .._checks import Array
from ..factors import FactorModel, Rotation
from ..loading import load
from .state import ExplorerState

SETTING = "-setting"  # ends the name of an image's setting


class Ranges(NamedTuple):
    pixels: Array | None  # (C, 2)
    basis: str  # ends the sentence "The range …"


@dataclass(eq=False)
class Entry:
    """One image of an explorer, and what is known of it so far. Files stay unread until needed."""

    key: Any
    source: Any
    image: Any = None
    labels: Any = None
    result: Any = None
    setting: Any = None
    state: ExplorerState | None = None
    has_image: bool = False  # known once it is read
    shown: bool = False  # it has been given its first rotation
    error: float | None = None  # expected
    ranges: Ranges | None = None
    done: bool = False
    saved_done: bool = False

    @property
    def edited(self) -> bool:
        return self.setting is not None if self.state is None else self.state.moment.is_edited

    @property
    def unsaved(self) -> bool:
        return self.done != self.saved_done or (self.state is not None and self.state.unsaved)

    @property
    def files(self) -> list[Path]:
        """Those that it is made of."""
        given = [self.source, self.image, self.labels]
        flat = [one for some in given for one in (some if isinstance(some, list) else [some])]
        return [Path(one).expanduser().resolve() for one in flat if io.is_path(one)]

    def read(self, class_names: Any = None, colors: Any = None) -> FactorModel:
        """The model with its image and labels."""
        source = self.source.model if isinstance(self.source, Rotation) else self.source
        if io.is_path(source) and (io.holds_model(source) or io.format_of(source)):
            source = load(source)
        details = dict(image=self.image, labels=self.labels, class_names=class_names, colors=colors)
        self.has_image = self.image is not None or getattr(source, "image", None) is not None
        if isinstance(source, FactorModel):
            return source.with_details(**details)
        if io.is_path(source) and Path(source).suffix.lower() == ".npz":  # whole scans: streamed
            return FactorModel.from_probabilities(source, **details)
        if io.is_path(source) or hasattr(source, "shape"):
            return _with_holes(io.read_probabilities(source), details)
        raise ValueError(
            "model must be a FactorModel, probabilities, or a file of either, got "
            f"{type(source).__name__}"
        )


def _with_holes(softmax: io.Raster, details: dict[str, Any]) -> FactorModel:
    """A model knows its missing pixels by its image, so a softmax's NaN are moved there."""
    holes = np.isnan(softmax.array).any(axis=-1)
    softmax.array[holes] = np.arange(softmax.shape[-1]) == 0
    model = FactorModel.from_probabilities(softmax, class_axis=-1, **details)
    if not holes.any():
        return model
    image = np.full(model.shape, 0.5) if model.image is None else model.image.astype(np.float32)
    image[holes] = np.nan
    return model.with_details(image=image)


def entries_of(model: Any, companions: dict[str, Any]) -> list[Entry]:
    """An entry for each model, with its own of the `companions`: image, labels and so on."""
    is_one = not (isinstance(model, Mapping | list | tuple) or io.is_folder(model))
    models = io.collect([model] if is_one else model, "model", io.predictions_in)
    if not models:
        raise ValueError("model must hold at least one FactorModel")
    entries = {key: Entry(key, _anchored(source)) for key, source in models.items()}
    for role, given in companions.items():
        if given is None:
            continue
        if is_one and not io.is_folder(given):
            partners = dict.fromkeys(models, given)
        else:
            others = _settings(given) if role == "setting" else io.collect(given, role)
            # An image may lack a setting or a result, and a dict may leave any image out.
            partial = role in ("setting", "result") or isinstance(given, Mapping)
            partners = io.pair(models, others, role, partial=partial)
            if others and not partners:
                raise ValueError(
                    f"{role} has the names {list(others)[:8]}, but the models have "
                    f"{list(models)[:8]}"
                )
        for key, partner in partners.items():
            setattr(entries[key], role, _anchored(partner))
    return list(entries.values())


def _anchored(value: Any) -> Any:
    """A file is read later, when the working folder may be another."""
    return Path(value).expanduser().absolute() if io.is_path(value) else value


def _settings(given: Any) -> io.Items:
    if not io.is_folder(given):
        return io.collect(given, "setting")
    files: dict[str, Path] = {}
    for file in (file for file in io.files_in(given) if io.format_of(file) == "setting"):
        name = file.stem.removesuffix(SETTING)
        if files.setdefault(name, file) != file:
            raise ValueError(
                f"{given} holds two settings of {name!r}, {files[name].name} and {file.name}; "
                "move the older one away"
            )
    return io.Items(files, True)
