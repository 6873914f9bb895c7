"""Atomic writes, the size limit, and what is said when a file cannot be read."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

MAX_BYTES = 4 * 2**30


def check_size(n_bytes: int) -> None:
    """Refuse an input from its header, before any memory is set aside for it."""
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"it claims {n_bytes / 2**30:,.1f} GiB, over the limit of {MAX_BYTES / 2**30:g} GiB"
        )


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Report whatever a reader raises on a damaged file as one ValueError that names the file."""
    path = Path(path).expanduser()
    path.stat()  # a missing file stays a FileNotFoundError
    try:
        yield path
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    except Exception as error:
        raise ValueError(
            f"cannot read {path}: it is truncated, damaged or of another type ({error!r})"
        ) from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it has been written whole."""
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path.name}: there is no folder {path.parent}")
    scratch = path.with_name(f".{uuid.uuid4().hex}{''.join(path.suffixes[-2:]).lower()}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
