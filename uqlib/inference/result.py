"""The one result type of every test."""

import textwrap
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import io
from .._checks import Array, choose
from ..io.storage import PathLike
from ._corrections import Correction
from ._inferences import Cluster, label
from ._search import Search

if TYPE_CHECKING:
    from pandas import DataFrame


class Question(NamedTuple):
    """What was asked, in words."""

    null: str
    above: str  # what a significantly positive pixel means
    below: str
    effect: str  # what `TestResult.effect` measures


class TestResult:
    """The outcome of a test. Print it for the verdict.

    `reject` and `p_value` answer for the whole map. `mask` (significant pixels), `p_values`
    (corrected), `statistic` and `effect` have the maps' shape; outside `search_region` the
    p-values are 1 and the other two NaN. `threshold` is on the statistic's scale: negative for
    "less", and for |statistic| if two-sided. With cluster inference it is the height that forms
    clusters, and a cluster is significant if it is larger than `size_threshold`.

    A scan's `mask` is the union of its significant windows, `window` pixels wide, and of the
    single pixels beyond `threshold`. `caveat` says in words what a cluster or window vouches for.
    """

    __test__ = False  # not a pytest class

    def __init__(
        self,
        question: Question,
        search: Search,
        correction: Correction,
        *,
        method: str,
        alpha: float,
        effect: Array,
        notes: list[str],
        statistic: Array | None = None,
        height: float | None = None,
        pixel_sizes: Array | None = None,
    ) -> None:
        self._marks: Any = correction.marks if height is None else Cluster(height, pixel_sizes)
        self.window, self.caveat = self._marks.window, self._marks.caveat
        statistic = correction.statistic if statistic is None else statistic
        self.question, self.null, self.notes = question, question.null, notes
        self.method, self.alpha, self.alternative = method, alpha, search.alternative
        self.bound, self.search_region = correction.bound, search.region
        self.search_mask = search.mask  # as given, with its constant pixels
        self.n_constant = int(search.mask.sum() - search.region.sum())
        self.statistic, self.effect = search.spread(statistic), search.spread(effect[search.kept])
        self.spacing = search.grid.spacing or (1.0,) * search.mask.ndim
        self.affine, self.inference = search.grid.affine, self._marks.name
        self._search, self._correction = search, correction
        limits = self._marks.thresholds(correction.threshold, search.signs[0])
        self.threshold, self.size_threshold, self._rule = limits
        self._evidence = self._marks.evidence(statistic, search)
        self.mask = search.spread(self._evidence > correction.threshold, False)
        self.reject = bool(self.mask.any())
        strongest = self._evidence.max(initial=-np.inf, keepdims=True)
        self.p_value = float(correction.p_values(strongest)[0])

    @cached_property
    def p_values(self) -> Array:
        return self._search.spread(self._correction.p_values(self._evidence), 1.0)

    @property
    def above(self) -> Array:
        """Significant pixels on the high side. In `compare_models`, b is surer there."""
        sides = self._marks.sides(self.statistic[self.search_region])
        return self.mask & self._search.spread(sides > 0, False)

    @property
    def below(self) -> Array:
        """The other significant pixels. In `compare_models`, a is surer there."""
        return self.mask & ~self.above

    @property
    def pixelwise(self) -> Array:
        """Pixels that are significant on their own: all of `mask` for peaks, none for clusters."""
        alone = np.broadcast_to(self._marks.alone, self._evidence.shape)
        return self.mask & self._search.spread(alone, False)

    @property
    def window_centres(self) -> Array:
        """The centres of a scan's significant windows, strongest first: (count, D) indices."""
        scores = self._marks.centres
        order = np.argsort(-scores, kind="stable")[: (scores > self._correction.threshold).sum()]
        return np.argwhere(self.search_region)[order]

    @cached_property
    def cluster_labels(self) -> Array:
        """The significant clusters numbered from 1, largest first; 0 elsewhere. (*S,)"""
        labels = label([self.above[None], self.below[None]])[0]
        order = np.argsort(-np.bincount(labels.ravel())[1:], kind="stable")
        return np.r_[0, np.argsort(order) + 1][labels]

    @cached_property
    def clusters(self) -> "DataFrame":
        """One row for each significant cluster. `size` is in the units of `spacing`."""
        import pandas as pd

        pixels = pd.DataFrame(
            {
                "cluster": self.cluster_labels[self.mask],
                "strength": self._search.oriented(self.statistic[self.mask]),
                "effect": self.effect[self.mask],
                "p_value": self.p_values[self.mask],
            }
        ).groupby("cluster")
        peaks = np.argwhere(self.mask)[pixels["strength"].idxmax().to_numpy(int)]
        at_peak = tuple(peaks.T)
        table = pixels.size().to_frame("pixels")
        table["size"] = table["pixels"] * np.prod(self.spacing)
        if self._marks.pixel_sizes is not None:
            weights = self._marks.pixel_sizes[self.mask]
            table["warped_size"] = np.bincount(self.cluster_labels[self.mask], weights)[1:]
        table["peak"] = [tuple(peak) for peak in peaks.tolist()]
        table["statistic"], table["p_value"] = self.statistic[at_peak], pixels["p_value"].min()
        table["mean_effect"] = pixels["effect"].mean()
        table["finding"] = np.where(self.above[at_peak], self.question.above, self.question.below)
        return table

    def plot(self, **options: Any) -> Any:
        """Draw the statistic with the significant region outlined; see `uq.viz.plot_result`."""
        from ..viz import plot_result

        return plot_result(self, **options)

    def save(self, path: PathLike, *, what: str = "mask") -> None:
        """Write one of the maps with `uq.io.write`. NIfTI gets the input's affine."""
        maps = ("mask", "p_values", "statistic", "effect", "cluster_labels")
        array = getattr(self, choose(what, maps, "what"))
        io.write(path, io.Raster(array, self.spacing, self.affine, frame=self._search.grid.frame))

    def __repr__(self) -> str:
        question, correction = self.question, self._correction
        word = "Significant" if self.reject else "Nothing significant"
        lines = [f"{word} at level {self.alpha:g} (p = {self.p_value:.2g})."]
        if correction.no_verdict:
            lines = [f"No verdict: {correction.no_verdict}."]
        for found, meaning in ((self.above, question.above), (self.below, question.below)):
            if found.any():
                size = f"{question.effect} averages {self.effect[found].mean():+.2g}"
                count = f"{found.sum():,} pixel{'s' * int(found.sum() > 1)}"
                lines.append(
                    f"Finding: {meaning} {'within' if self.caveat else 'at'} {count}, where {size}."
                )
        if self.reject and self.caveat:
            lines.append(f"Meaning: {self.caveat}.")
        lines += [
            f"Null: {self.null}.",
            f"Method: {self.method}, {self.alternative}, {self._rule}.",
            f"Bound: {self.bound}.",
            f"Searched: {self.search_region.sum():,} pixels; {self.n_constant:,} constant ones "
            "left out.",
            *(f"Note: {note}" for note in self.notes),
        ]
        return "\n".join(textwrap.fill(line, 96, subsequent_indent="  ") for line in lines)
