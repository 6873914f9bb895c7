"""Run one analysis over many items: in parallel, resumably, and past the ones that fail."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs

from ._progress import progress_bar
from .io.storage import PathLike, atomic

VERSION = 1  # of the result files
Attempt = tuple[int, str, bool]  # the task, its result as JSON or its error, and whether it worked


@dataclass(frozen=True)
class Outcome:
    """Results, and error messages, by the name of their item and in the items' order."""

    results: dict[Any, Any]
    errors: dict[Any, str]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"a result must be numbers, text or arrays, got {type(value).__name__}")
    return value.tolist()


def _attempt(function: Callable[[Any], Any], index: int, name: str, item: Any) -> Attempt:
    try:
        record = {"version": VERSION, "name": name, "result": function(item)}
        return index, json.dumps(record, default=_plain), True
    except (Exception, SystemExit) as error:
        return index, f"{type(error).__name__}: {error}", False


def _attempts(tasks: dict[int, Any], n_jobs: int) -> Iterator[Attempt]:
    """One attempt for each task, also where a task kills its worker.

    That takes down the whole pool, and does not tell which task it was. So the tasks that may
    have been running are tried again one at a time.
    """
    suspects, workers = 0, effective_n_jobs(n_jobs)
    while tasks:
        chosen = list(tasks)[: 1 if suspects else None]
        suspects = max(suspects - 1, 0)
        try:
            parallel = Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
            for attempt in parallel([tasks[index] for index in chosen]):
                del tasks[attempt[0]]
                yield attempt
        except Exception as error:
            suspects = 0 if len(chosen) == 1 else 2 * workers
            if len(chosen) == 1:
                del tasks[chosen[0]]
                yield chosen[0], f"its worker failed: {type(error).__name__}: {error}", False


def run(
    function: Callable[[Any], Any],
    items: Mapping[Any, Any],
    folder: PathLike,
    *,
    n_jobs: int = -1,
    progress: bool = True,
) -> Outcome:
    """Call `function(item)` for each of {name: item}, and keep each result as JSON in `folder`.

    Items whose result is already there are skipped, so the same call resumes after an
    interruption and retries failures; use a new folder when the function or the data change.
    Results must be numbers, text, arrays, or lists and dicts of them; arrays come back as lists.
    An item that kills its worker is an error like any other; with `n_jobs=1` there is no worker.
    The work goes through joblib, so `with joblib.parallel_config(backend="dask")` moves it to a
    Dask cluster.
    """
    (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
    files = {
        name: folder / f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:24]}.json"
        for name in items
    }
    due = [name for name in items if not files[name].exists()]
    tasks = {i: delayed(_attempt)(function, i, str(n), items[n]) for i, n in enumerate(due)}
    errors = {}
    with progress_bar(len(tasks), "batch", progress) as advance:
        for index, text, succeeded in _attempts(tasks, n_jobs):
            if succeeded:
                with atomic(files[due[index]]) as scratch:
                    scratch.write_text(text, "ascii")
            else:
                errors[due[index]] = text
            advance()

    results = {}
    for name in (name for name in items if name not in errors):
        try:
            record = json.loads(files[name].read_bytes())
            if record["version"] > VERSION:
                raise ValueError("it was written by a newer uqlib")
            results[name] = record["result"]
        except (ValueError, KeyError, TypeError) as error:
            errors[name] = f"cannot read {files[name]} ({error}); delete it to compute it again"
    return Outcome(results, {name: errors[name] for name in items if name in errors})
