"""Sort out what `explore` is given: one model or several, as objects or as files."""

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import io
from .._checks import warn
from ..factors import FactorModel, Rotation, _inputs


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def items_of(model: Any, image: Any, labels: Any, result: Any) -> list[tuple[Any, ...]]:
    """(name, model, image, labels, result) for each entry of the explorer's menu."""
    if not isinstance(model, Mapping | list | tuple):
        return [("", model, image, labels, result)]
    if not model:
        raise ValueError("model must hold at least one FactorModel")
    keys = list(model) if isinstance(model, Mapping) else list(range(len(model)))
    given = {"model": model, "image": image, "labels": labels, "result": result}
    columns = [_one_for_each(keys, values, name) for name, values in given.items()]
    names = [
        Path(source).name if isinstance(key, int) and is_path(source) else key
        for key, source in zip(keys, columns[0], strict=True)
    ]
    return list(zip(names, *columns, strict=True))


def _one_for_each(keys: list[Any], values: Any, name: str) -> list[Any]:
    if values is None or isinstance(values, Mapping):
        if values and not any(key in values for key in keys):
            warn(f"{name} has the names {list(values)}, but the models have {keys}")
        return [(values or {}).get(key) for key in keys]
    if is_path(values):
        values = io.files_in(values) if Path(values).expanduser().is_dir() else [values]
    elif isinstance(values, io.Raster):
        values = [replace(values, array=array, stacked=False) for array in values.array]
    if not hasattr(values, "__len__") or len(values) != len(keys):
        raise ValueError(f"{name} must hold one entry for each of the {len(keys)} models")
    return list(values)


def open_item(
    source: Any, image: Any, labels: Any, result: Any
) -> tuple[FactorModel, io.Raster | None]:
    """The model with its image and labels, and the first of the inputs that has an affine."""
    model = io.load(source) if is_path(source) else source
    model = copy.copy(model.model if isinstance(model, Rotation) else model)
    if not isinstance(model, FactorModel):
        raise ValueError(f"model must be a FactorModel or its file, got {type(model).__name__}")
    if image is not None:
        image = io.as_raster(image, "image", "image")
        model.image = _inputs.image(image, model.shape)
    if labels is not None:
        labels = io.as_raster(labels, "labels", "labels")
        model.labels = _inputs.labels(labels, model.shape)
    tested = None if result is None else io.Raster(result.mask, result.spacing, result.affine)
    spaces = (one for one in (image, labels, tested) if getattr(one, "affine", None) is not None)
    return model, next(spaces, None)
