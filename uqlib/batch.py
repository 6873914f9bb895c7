"""Run one analysis over many items: in parallel, resumably, and past the ones that fail."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from ._progress import progress_bar
from .io.storage import PathLike, atomic

VERSION = 1  # of the result files


@dataclass(frozen=True)
class Outcome:
    """Results, and error messages, by the name of their item and in the items' order."""

    results: dict[str, Any]
    errors: dict[str, str]


def _attempt(function: Callable[[Any], Any], name: str, item: Any) -> tuple[str, str, bool]:
    try:
        record = {"version": VERSION, "name": name, "result": function(item)}
        return name, json.dumps(record, default=lambda array: array.tolist()), True
    except Exception as error:
        return name, f"{type(error).__name__}: {error}", False


def run(
    function: Callable[[Any], Any],
    items: Mapping[str, Any],
    folder: PathLike,
    *,
    n_jobs: int = -1,
    progress: bool = True,
) -> Outcome:
    """Call `function(item)` for each of {name: item}, and keep each result as JSON in `folder`.

    Items whose result is already there are skipped, so the same call resumes after an
    interruption and retries failures; use a new folder when the function or the data change.
    Results must be numbers, text, arrays, or lists and dicts of them; arrays come back as lists.
    The work goes through joblib, so `with joblib.parallel_config(backend="dask")` moves it to a
    Dask cluster.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = {
        name: Path(folder) / f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:24]}.json"
        for name in items
    }
    tasks = [delayed(_attempt)(function, n, items[n]) for n in items if not files[n].exists()]
    errors = {}
    with progress_bar(len(tasks), "batch", progress) as advance:
        for name, text, succeeded in Parallel(n_jobs, return_as="generator_unordered")(tasks):
            if succeeded:
                with atomic(files[name]) as scratch:
                    scratch.write_text(text, "ascii")
            else:
                errors[name] = text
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
