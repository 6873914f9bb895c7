"""What is known about each map: its name, its covariates and its group."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import io
from .._checks import Array


def as_stack(maps: Any, name: str) -> tuple[io.Raster, io.Items]:
    """The maps (N, *S), and {a map's name: its index}."""
    stack = io.as_raster(list(maps.values()) if isinstance(maps, Mapping) else maps, "maps", name)
    if not (stack.names or isinstance(maps, Mapping)):
        return stack, io.Items(enumerate(range(len(np.atleast_1d(stack.array)))), False)
    keys = io.collect(maps if isinstance(maps, Mapping | list | tuple) else stack, name)
    return stack, io.Items(zip(keys, range(len(keys)), strict=True), True)


def lined_up(samples: list[io.Items], others: io.Items, name: str) -> list[Any]:
    """One of `others` for each map of the samples: by name if all have names, else in order."""
    if others.has_names and all(sample.has_names for sample in samples):
        return [one for sample in samples for one in io.pair(sample, others, name).values()]
    if len(others) != (n := sum(map(len, samples))):
        both = "a's and then b's" if len(samples) == 2 else "a pair counts as one"
        raise ValueError(
            f"{name} must have one entry for each of the {n} maps ({both}), got {len(others)}"
            + "; pass paired=False for separate groups" * (len(samples) == 1 and len(others) > n)
        )
    return list(others.values())


def as_table(given: Any, samples: list[io.Items], name: str) -> Any:
    """A DataFrame with a row for each map, and no value missing.

    An index of text names the maps. So does one of numbers, if those are the maps' names.
    """
    import pandas as pd

    table = pd.DataFrame(given).infer_objects()
    rows = io.Items(enumerate(range(len(table))), False)
    if all(sample.has_names for sample in samples) and not isinstance(table.index, pd.RangeIndex):
        named = io.Items(zip(table.index, rows, strict=True), True)
        numbered = table.index.dtype.kind in "iu"
        matched = all(len(io.pair(s, named, name, partial=True)) == len(s) for s in samples)
        if not numbered and len(named) < len(rows):
            raise ValueError(f"the index of {name} repeats a name; give each map its own row")
        rows = named if len(named) == len(rows) and (matched or not numbered) else rows
    order = lined_up(samples, rows, name)
    if len(set(order)) < len(order):
        raise ValueError(f"a and b share names, so {name} must be a plain list: a's and then b's")
    table = table.iloc[order]
    for column, values in table.items():
        is_bare = table.shape[1] == 1 and column == 0
        _check_values(values, name if is_bare else f"{name} {column!r}")
    return table


def _check_values(column: Any, name: str) -> None:
    """Refuse gaps, and one value in two spellings, which would make one person count as two."""
    text = column.astype(str).str.normalize("NFKC").str.strip()
    if (missing := column.isna() | column.isin([np.inf, -np.inf]) | (text == "")).any():
        raise ValueError(
            f"{name} is missing in row {column.index[missing].tolist()[0]!r}; fill it in, "
            "or leave that map out"
        )
    spelt: dict[str, Any] = {}
    keys = text if column.dtype == "category" else text.str.casefold()
    for key, value in zip(keys, column, strict=True):
        if spelt.setdefault(key, value) != value:
            raise ValueError(
                f"{name} holds both {spelt[key]!r} and {value!r}. Spell them alike or, if case "
                "tells them apart, pass a pandas column with .astype('category')"
            )


def as_column(given: Any, samples: list[io.Items], name: str) -> Any:
    """A Series with a value for each map, from a list, an array, a Series or a dict by name."""
    import pandas as pd

    listed = given if isinstance(given, Mapping | pd.Series) else list(given)
    if isinstance(given, str) or getattr(given, "ndim", 1) != 1:
        raise ValueError(f"{name} must hold one value for each map, as a list or a column does")
    if isinstance(given, Mapping) and not all(sample.has_names for sample in samples):
        raise ValueError(f"{name} is a dict, but the maps have no names; give a list")
    return as_table(pd.Series(listed), samples, name).iloc[:, 0]


def check_one_order(*tables: Any) -> None:
    """Refuse pandas objects that list the same rows in different orders."""
    first, *others = [list(one.index) for one in tables if hasattr(one, "iloc")] or [[]]
    if any(index != first and set(index) == set(first) for index in others):
        raise ValueError("variable, covariates and groups must list their rows in the maps' order")


def as_groups(groups: Any, samples: list[io.Items]) -> tuple[Array, Any]:
    """Each map's group as a number from 0, and the groups' names."""
    return as_column(groups, samples, "groups").factorize()


def as_numbers(column: Any, name: str) -> Array:
    """(N, 1) of a column of numbers; of categories, an indicator for each but the first."""
    import pandas as pd

    if column.dtype.kind in "biuf":
        return column.to_numpy(float)[:, None]
    if column.dtype != "category" and pd.to_numeric(column, errors="coerce").notna().mean() > 0.5:
        raise ValueError(
            f"{name} holds dates, or numbers as text. Convert it with pandas.to_numeric, or with "
            ".astype('category') if its values are categories"
        )
    codes = column.factorize()[0]
    return np.eye(max(codes.max(), 1) + 1)[codes, 1:]
