"""Which files of a folder are meant, and in which order."""

import re
import zipfile
from pathlib import Path
from typing import Any

from .archive import format_of
from .formats import FORMATS, format_named
from .storage import PathLike

PICKLES = (".pkl", ".pickle")
SUFFIXES = (*PICKLES, *(extension for one in FORMATS for extension in one.extensions))


def stem(path: PathLike) -> str:
    """A file's name without its folder and extension, which for .nii.gz has two parts."""
    name = Path(path).name
    return next((name[: -len(end)] for end in SUFFIXES if name.lower().endswith(end)), name)


def natural_order(file: Path) -> tuple[list[Any], str]:
    parts = re.split(r"(\d+)", file.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], file.name


def _visible(folder: PathLike) -> list[Path]:
    files = [file for file in Path(folder).expanduser().iterdir() if file.name[0] != "."]
    return sorted((file for file in files if not file.is_dir()), key=natural_order)


def files_in(folder: PathLike, *, jpegs: bool = False) -> list[Path]:
    """The folder's readable files by name, with 2 before 10, and without hidden ones.

    Beside other files JPEGs are usually previews, so they count there only with `jpegs`.
    """
    files = {file: kind for file in _visible(folder) if (kind := format_named(file))}
    return [file for file, kind in files.items() if kind.write or jpegs] or list(files)


def holds_model(path: PathLike) -> bool:
    """Whether a file is a saved `FactorModel`, or an .npz or .pkl that `uq.load` takes as one."""
    path = Path(path).expanduser()
    if not zipfile.is_zipfile(path):
        return path.suffix.lower() in PICKLES and not _is_nnunet_note(path)
    return zipfile.Path(path, "loadings.npy").exists() or format_of(path) == "factor-model"


def _is_nnunet_note(pickle: Path) -> bool:
    arrays = pickle.with_suffix(".npz")
    return zipfile.is_zipfile(arrays) and not holds_model(arrays)


def predictions_in(folder: PathLike) -> list[Path]:
    """The folder's models; without any, its .npz files; without those, all that is readable.

    So the masks that nnU-Net writes beside its probabilities are left out, and so are settings.
    A damaged .npz is listed, so that opening it says so.
    """
    files = _visible(folder)
    archives = [file for file in files if file.suffix.lower() == ".npz"]
    if any(map(holds_model, files)):
        damaged = [file for file in archives if not zipfile.is_zipfile(file)]
        return [*filter(holds_model, files), *damaged]
    arrays = [file for file in archives or files_in(folder) if format_of(file) is None]
    if not arrays:
        raise ValueError(f"{folder} holds no saved FactorModel, and no file of probabilities")
    return arrays
