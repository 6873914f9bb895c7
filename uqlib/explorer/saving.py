"""Saving an image's work. It replaces only a file of its own kind, and never one of its sources."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from .._checks import Array
from ..factors import FactorModel, Setting
from ..loading import load

MASKS = (".png", ".nii.gz", ".nii", ".tif", ".tiff", ".npy", ".pt", ".pth")
TEXTS = (".html", ".csv")


class NeedsConsent(FileExistsError):
    """The file could be replaced, if the user says so."""


def check_replaceable(path: io.PathLike, model: FactorModel, own: Collection[Path] = ()) -> Path:
    """`path`, if the work on `model` may be saved there. `own` files already hold that work."""
    path = Path(path).expanduser()
    name = path.name.lower()
    if not name.endswith((".npz", *MASKS, *TEXTS)):
        masks = [end for end in MASKS[:-1] if end != ".png" or len(model.shape) == 2]
        raise ValueError(
            f"{path} must end in .npz for the edits, .html for a page, .csv for the areas, or for "
            f"the mask in one of {', '.join(masks)}"
        )
    file = io.check_writable(path)
    is_new = file in own or not file.exists() or not file.stat().st_size
    if not is_new and (reason := _why_not(file, name, model)):
        raise FileExistsError(f"{path} {reason}, and is never replaced; choose another name")
    return path


def _why_not(file: Path, name: str, model: FactorModel) -> str:
    if name.endswith(".npz"):
        return "" if io.format_of(file) == "setting" else "holds other data than a setting"
    if name.endswith(TEXTS):
        return "holds saved data" if io.format_of(file) else ""
    case = file.name.removesuffix(".gz").rpartition(".")[0]
    if all(file.with_name(case + end).exists() for end in (".npz", ".pkl")):
        return "belongs to nnU-Net's prediction beside it"
    try:
        old = io.read_labels(file).array
    except ValueError:
        return "holds other data than a mask"
    known = np.delete(old, missing_pixels(model)) if old.shape == model.shape else old
    known = known[~np.isnan(known)]
    if old.ndim > len(model.shape) or not np.isin(known, np.arange(model.n_classes)).all():
        return "holds other data than a mask of these classes"
    for kind, own in (("labels", model.labels), ("image", model.image)):
        maps = () if own is None else own.reshape(-1, *model.shape)
        if any(np.array_equal(np.nan_to_num(old, nan=-1), one) for one in maps):
            return f"holds this model's {kind}"
    return ""


def missing_pixels(model: FactorModel) -> Array:
    """The flat indices of the pixels where the model's image has no data."""
    if model.image is None or model.image.dtype.kind != "f":
        return np.empty(0, int)
    return np.flatnonzero(np.isnan(model.image).reshape(*model.shape, -1).any(axis=-1))


def write_mask(path: Path, labels: Array, model: FactorModel, grid: io.Grid) -> None:
    """A pixel without data gets no class, but the highest value of the type: 255, as a rule."""
    labels, colors = labels.astype(np.min_scalar_type(model.n_classes)), model.colors
    if len(missing := missing_pixels(model)):
        labels.flat[missing] = void = np.iinfo(labels.dtype).max
        colors += ("black",) * (void + 1 - len(colors))
        if grid.crs is not None and path.suffix.lower() in (".tif", ".tiff"):
            labels = np.ma.masked_equal(labels, void)  # a GeoTIFF also says what it means
    io.write(path, labels, like=grid, colors=colors)


def setting_of(source: Any) -> Setting:
    setting = source if isinstance(source, Setting) else load(source)
    if not isinstance(setting, Setting):
        raise ValueError(f"{source} holds a {type(setting).__name__}, not an explorer's setting")
    return setting
