"""`uq.load`, which knows every saved class and so sits above all the packages."""

from importlib import import_module
from typing import Any

from .factors import FactorModel, as_orthogonal
from .io.archive import format_of
from .io.formats import authors_pickle, format_named
from .io.formats.npy import read_npz
from .io.storage import PathLike, reading

# The module whose `restore(header, arrays)` rebuilds each format
HOMES = {
    "factor-model": ".factors.model",
    "setting": ".factors.edit.setting",
    "warp": ".warp.transform",
    "calibration": ".calibration.conformal",
    "audit": ".calibration.auditing",
}


def load(path: PathLike) -> Any:
    """Open what a `save` method wrote: a model, `Warp`, `Calibration`, `Audit` or `Setting`.

    It also opens, as a `FactorModel`, an .npz with the arrays `mean` and `loadings` (and perhaps
    `diag`, `image` and `labels`), and a .pkl of Nussbaum et al.'s demo tool.

    >>> uq.FactorModel(np.zeros((6, 7, 2)), np.ones((6, 7, 2, 3))).save("model.npz")
    >>> uq.load("model.npz").rank
    3
    """
    with reading(path) as file:
        ours, suffix = format_of(file), file.suffix.lower()
        if not ours and suffix in (".pkl", ".pickle"):
            parts, rotations = authors_pickle.read(file)
            model = FactorModel(**parts, class_axis=-1)
            for name, matrix in rotations.items():
                model.stored_rotations[name] = as_orthogonal(matrix, model.rank, name)
            return model
        if not ours and suffix != ".npz" and format_named(file):
            raise ValueError("it holds an array, not a model; use uq.io.read_map or read_image")
        if ours in HOMES:
            home = import_module(HOMES[ours], __package__)
            return home.restore(*home.FORMAT.read(file))
        if ours == "weights":
            raise ValueError("it holds a network's weights; use uq.nets.load_weights")
        if ours:
            raise ValueError(f"its format {ours!r} is newer than this uqlib; upgrade uqlib")
        arrays = read_npz(file)
        if not {"mean", "loadings"} <= arrays.keys():
            raise ValueError(f"it holds {list(arrays)}, but a model needs 'mean' and 'loadings'")
        extras: Any = {name: arrays.get(name) for name in ("diag", "image", "labels")}
        return FactorModel(arrays["mean"], arrays["loadings"], **extras)
