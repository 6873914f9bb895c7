"""Tell models from settings on disk, so that neither is taken for the other or saved over it."""

import zipfile
from pathlib import Path
from typing import Any

from .. import io
from ..factors.edit.setting import Setting
from ..io.archive import format_of
from ..io.storage import PathLike


def holds_model(path: Path) -> bool:
    """Whether a file is a saved `FactorModel`, or an .npz or .pkl that `uq.load` takes as one."""
    if not zipfile.is_zipfile(path):
        return path.suffix.lower() in (".pkl", ".pickle")
    return zipfile.Path(path, "loadings.npy").exists()


def check_replaceable(path: PathLike) -> None:
    """Refuse to save over a model, a network's weights, or any other archive but a setting."""
    path = Path(path).expanduser()
    if not path.is_file() or not path.stat().st_size:
        return
    if holds_model(path) or format_of(path) not in (None, "setting") or _holds_weights(path):
        raise FileExistsError(f"{path} holds a model, which is never replaced; choose another name")


def _holds_weights(path: Path) -> bool:
    if path.suffix.lower() in (".pt", ".pth"):
        try:
            io.read_labels(path)
        except ValueError:
            return True
    return False


def setting_of(source: Any) -> Setting:
    setting = source if isinstance(source, Setting) else io.load(source)
    if not isinstance(setting, Setting):
        raise ValueError(f"{source} holds a {type(setting).__name__}, not an explorer's setting")
    return setting
