"""Each image's mean within each class or atlas region, for images that are not aligned."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import io
from .._checks import Array, as_mask
from .._progress import shown
from .result import TestResult
from .tables import lined_up


def _is_collection(value: Any) -> bool:
    return io.is_folder(value) or isinstance(value, Mapping | list | tuple)


def each_map(maps: Any, name: str) -> io.Items:
    """The maps one by one, unread, so that they may differ in shape."""
    return io.collect(maps if _is_collection(maps) else io.as_raster(maps, "maps", name), name)


def labels_for(regions: Any, samples: list[io.Items]) -> list[Any]:
    """The label map of each map, from one atlas or from one for each."""
    if not _is_collection(regions):
        atlas = io.as_raster(regions, "labels", "regions")
        first = io.as_raster(next(iter(samples[0].values())), "map", "a")
        if atlas.array.ndim <= first.array.ndim:
            return [atlas] * sum(map(len, samples))
        regions = atlas
    return lined_up(samples, io.collect(regions, "regions"), "regions")


def region_means(maps: dict[str, Any], labels: list[Any], mask: Any, progress: bool) -> Any:
    """A DataFrame with a row for each of {name: map} and a column for each label; NaN if absent."""
    import pandas as pd

    mask, rows = None if mask is None else io.as_raster(mask, "mask", "mask"), []
    for name, regions in shown(list(zip(maps, labels, strict=True)), "regions", progress):
        one = io.as_raster(maps[name], "map", name)
        regions = io.as_raster(regions, "labels", "regions")
        io.common_grid({name: one, "its regions": regions, "mask": mask})
        inside = as_mask(mask, one.shape) & ~np.isnan(one.array) & (regions.array >= 0)
        values, ids = one.array[inside].astype(float), regions.array[inside]
        if np.isinf(values).any() or (ids != ids.astype(int)).any():
            raise ValueError(f"{name} must have no infinite value, and its regions whole numbers")
        rows.append(pd.Series(values).groupby(ids.astype(int)).mean())
    return pd.DataFrame(rows).sort_index(axis=1)


def by_region(means: Any, test: Callable[[Array, Array, float], TestResult], alpha: float) -> Any:
    """Run `test(values, rows, alpha)` on the columns of `means`, corrected over all of them.

    Regions that the same images have are one small map, whose peak is ranked as usual. Such sets
    share α in proportion to their sizes.
    """
    import pandas as pd

    present, tables = means.notna().to_numpy(), []
    for rows in np.unique(present.T, axis=0):
        columns = means.loc[rows, (rows == present.T).all(axis=1)]
        share = columns.shape[1] / means.shape[1]
        table = pd.DataFrame({"maps": rows.sum(), "significant": False}, columns.columns)
        try:
            result = test(columns.to_numpy(), rows, alpha * share)
        except ValueError as error:  # too few images have these regions
            tables.append(table.assign(finding=f"not tested: {error}"))
            continue
        words = result.question.above, result.question.below, "not tested: it is constant"
        table = table.assign(
            units=result.n_units,
            effect=result.effect,
            statistic=result.statistic,
            p_value=np.minimum(result.p_values / share, 1),
            significant=result.mask,
            finding=np.select([result.above, result.below, ~result.search_region], words, ""),
        )
        tables.append(table)
    order = ["maps", "units", "effect", "statistic", "p_value", "significant", "finding"]
    return pd.concat(tables).reindex(means.columns, columns=order).rename_axis("region")
