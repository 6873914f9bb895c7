"""Read the pickles of Nussbaum et al.'s demo tool without running anything that they name."""

import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Array
from .storage import check_size

ROTATION_NAMES = {
    1: "unrotated",
    2: "varimax",
    4: "equamax",
    6: "pca",
    7: "fp-varimax",
    8: "fp-equamax",
    9: "quartimax",
    10: "fp-quartimax",
}


class _Record:
    """Stands in for a NumPy array or dtype, and only notes what the file says about it.

    NumPy's own constructors are not safe to allow: an object dtype makes bytes into pointers.
    """

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _numbers(data: bytes, dtype: _Record, shape: Any = (), order: Any = "C") -> Array:
    real = np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1])
    if real.kind not in "biuf":
        raise ValueError(f"it holds an array of {real}, where numbers are expected")
    return np.frombuffer(data, real).reshape(shape, order=order)


def _array(value: Any) -> Array:
    if not isinstance(value, _Record):
        return np.asarray(value)
    _, shape, dtype, fortran, data = value.state
    return _numbers(data, dtype, shape, "F" if fortran else "C")


class _AllowList(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("factormodel", "Rotations"): int,
            ("numpy", "dtype"): _Record,
            ("numpy", "ndarray"): _Record,
            ("numpy.core.multiarray", "_reconstruct"): _Record,
            ("numpy.core.multiarray", "scalar"): lambda dtype, data: _numbers(data, dtype).item(),
            ("numpy.core.numeric", "_frombuffer"): lambda *parts: _numbers(*parts),
        }
        if (key := (module.replace("._core", ".core"), name)) not in allowed:
            raise ValueError(f"it asks for {module}.{name}, which is not allowed, as it is code")
        return allowed[key]


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The arguments of a `FactorModel`, and the stored rotations by name."""
    check_size(path.stat().st_size)
    with path.open("rb") as file:
        data = _AllowList(file).load()
    if not isinstance(data, dict) or not {"mean", "cov_factor", "dim"} <= data.keys():
        raise ValueError("it is not a prediction with 'mean', 'cov_factor' and 'dim'")
    shape = tuple(_array(data["dim"]).tolist())[-2:]
    mean = _array(data["mean"]).reshape(*shape, -1)

    def bands_last(key: str) -> Array | None:
        if data.get(key) is None:
            return None
        array = _array(data[key]).squeeze()
        if array.shape == (math.prod(shape),):
            return array.reshape(shape)
        return array if array.shape[:2] == shape else np.moveaxis(array, 0, -1)

    labels, diag = bands_last("labels"), data.get("cov_diag")
    parts = {
        "mean": mean,
        "loadings": _array(data["cov_factor"]).reshape(*mean.shape, -1),
        "diag": None if diag is None else _array(diag).reshape(mean.shape),
        "image": bands_last("sample"),
        "labels": labels if labels is None or labels.ndim == 2 else np.moveaxis(labels, -1, 0),
    }
    matrices = (data.get("rot_mats") or {}).items()
    return parts, {ROTATION_NAMES.get(k, f"rotation {k}"): _array(m) for k, m in matrices}
