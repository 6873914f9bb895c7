"""Can these references be trusted? Count the alarms on maps that are known to be clean."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from .. import io
from .._checks import Array, check_level
from .._progress import progress_bar
from ._inferences import needed_for
from .reference import FEWEST, Reference

if TYPE_CHECKING:
    from pandas import DataFrame

MISSES = 0.05  # how often an interval may miss the true rate
LISTED = 8  # groups in the printed verdict


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceCheck:
    """The outcome of `check_reference`. Print it for the verdict.

    `rate` is the share of held-out maps that raised an alarm, with its 95% `interval`. `holds`
    is False if that, or one group's rate, is above `alpha` beyond chance. `by_group` has a row
    for each group, and `p_values` (N,) a value for each map. Whatever was not measured is NaN,
    and `holds` is then None.
    """

    alpha: float
    rate: float
    interval: tuple[float, float]
    holds: bool | None
    by_group: "DataFrame"
    p_values: Array
    _words: list[str]

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(line, 96, subsequent_indent="  ") for line in self._words)


def check_reference(
    reference: Any, groups: Any = None, *, alpha: float = 0.05, **options: Any
) -> ReferenceCheck:
    """How often does `significant_regions` fire on the clean maps `reference` (N, *S) themselves?

    `groups` (N,) names each map's drive, site or patient. One group at a time is left out, and
    its maps are tested against the rest, with the `options` of `significant_regions`. A rate
    above `alpha` means that the references do not stand for a new group.

    Without groups, single maps are left out. Ranks then hold by construction, so nothing is
    measured; for the other methods it checks the formula, and not the references.
    """
    import pandas as pd

    maps, alpha = io.as_raster(reference, "maps", "reference"), check_level(alpha)
    whole = Reference(maps, **options)  # checks the options, and names a bad map by its own index
    n, needed = len(maps.array), max(needed_for(alpha), FEWEST)
    labels = pd.Series(range(n) if groups is None else list(groups))
    if len(labels) != n or labels.isna().any() or isinstance(groups, str | Mapping):
        raise ValueError(f"groups must list one name for each of the {n} maps, none missing")
    codes, names = pd.factorize(labels)
    table = pd.DataFrame(
        {"maps": np.bincount(codes)}, pd.Index(list(names), name="group", tupleize_cols=False)
    )
    table["references"] = n - table["maps"]
    p_values, singly = np.full(n, np.nan), len(names) == n
    if singly and whole._rule.ranks:
        words = [
            "Not checked: without groups of maps, this test holds its level by construction.",
            "Each map would be ranked among all the others, and only the top "
            f"{100 * alpha:g}% of a list can be in its top {100 * alpha:g}%. Pass groups= (drive, "
            "site, patient) to learn how the test treats maps from a new one.",
        ]
        return ReferenceCheck(alpha, np.nan, (np.nan, np.nan), None, table[:0], p_values, words)

    usable = (table["references"] >= needed).to_numpy()
    if not usable.any():
        raise ValueError(
            f"too few maps or groups: leaving one group out keeps at most "
            f"{table['references'].max()} references, and α = {alpha:g} needs {needed}"
        )
    alarms, show = np.zeros(n), options.get("progress", True)
    with progress_bar(int(usable[codes].sum()), "checking the references", show) as advance:
        for code in np.flatnonzero(usable):
            others = replace(maps, array=maps.array[codes != code], names=())
            fitted = Reference(others, **{**options, "progress": False})
            for index in np.flatnonzero(codes == code):
                result = fitted.test(maps.array[index], alpha=alpha)
                alarms[index], p_values[index] = result.reject, result.p_value
                advance()
    table["alarms"] = np.where(usable, np.bincount(codes, alarms), np.nan)
    return _judge(table, alpha, p_values, singly)


def _interval(rate: Any, count: Any, misses: float = MISSES) -> tuple[Any, Any]:
    """The Clopper–Pearson interval of a rate among `count` independent maps."""
    alarms, quiet = rate * count, (1 - rate) * count
    low = np.where(rate == 0, 0, special.betaincinv(alarms, quiet + 1, misses / 2))
    return low, np.where(rate == 1, 1, special.betaincinv(alarms + 1, quiet, 1 - misses / 2))


def _judge(table: "DataFrame", alpha: float, p_values: Array, singly: bool) -> ReferenceCheck:
    # A group's maps all meet one threshold, drawn from n references. That correlates their
    # alarms by 1/(n + 2), so they are worth fewer independent maps.
    worth = table["maps"] / (1 + (table["maps"] - 1) / (table["references"] + 2))
    table["rate"] = table["alarms"] / table["maps"]
    table["low"], table["high"] = _interval(table["rate"], worth)
    checked = table.dropna()
    table["too_many"] = _interval(table["rate"], worth, MISSES / len(checked))[0] > alpha
    count, alarms = checked["maps"].sum(), int(checked["alarms"].sum())
    rate = alarms / count
    low, high = map(float, _interval(rate, count**2 / (checked["maps"] ** 2 / worth).sum()))
    holds = bool(low <= alpha and not table["too_many"].any())

    words = [
        f"{'No clear excess of' if holds else 'Too many'} false alarms at level {alpha:g}: "
        f"{alarms:,} of {count:,} clean maps were marked, {rate:.0%} "
        f"(95% interval {low:.0%} to {high:.0%})."
    ]
    if singly:
        words.append("Single maps were left out, which checks the method and not the references.")
    else:
        for name, row in table.dropna().nlargest(LISTED, "low").iterrows():
            words.append(
                f"Group {name}: {row['alarms']:.0f} of {row['maps']}, {row['rate']:.0%} "
                f"({row['low']:.0%} to {row['high']:.0%}){', too many' * row['too_many']}."
            )
        if len(checked) > LISTED:
            words.append(f"The other {len(checked) - LISTED:,} groups are in by_group.")
        words.append(
            "The intervals are too narrow if a group's maps are near copies, as in a video."
        )
    if len(checked) < len(table):
        skipped = ", ".join(map(str, table.index[table["alarms"].isna()]))
        words.append(f"Not checked, as too few references remain without them: {skipped}.")
    if not holds:
        advice = (
            "Use method='rank'."
            if singly
            else (
                "An alarm may only mean that a map is from another group. Take references from the "
                "tested map's own group, or from many more groups."
            )
        )
        words.append(advice)
    return ReferenceCheck(alpha, rate, (low, high), holds, table, p_values, words)
