"""How the Numba kernels are compiled and spread over threads.

Kernels release the GIL and run on plain Python threads. Numba's own `parallel=True` would
share an OpenMP runtime with torch, and each would then change the other's thread count.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

from ..._progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


def kernel(function: Callable[..., Any], *, inline: str = "never") -> Any:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "inline": inline}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    return kernel(function, inline="always")


@cache
def _pool(process: int) -> ThreadPoolExecutor:  # by process, as threads do not survive a fork
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "uqlib")  # type: ignore[attr-defined]


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], label: str = ""
) -> list[Result]:
    """`[work(item) for item in items]` on NUMBA_NUM_THREADS threads. Calls must not nest.

    With a `label`, long work shows a progress bar.
    """
    if len(items) == 1:
        return [work(items[0])]
    results = []
    with progress_bar(len(items), label, bool(label)) as advance:
        for result in _pool(os.getpid()).map(work, items):
            results.append(result)
            advance()
    return results
