"""One map against reference maps: where is the model less sure than it usually is?"""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import rft
from .._checks import Array, Seed, check_level, choose, scale_warnings
from . import _clusters, _corrections, _warped
from ._search import Search, as_raster, choose_method
from ._standardise import NormalScores, PooledScores
from .result import Question, TestResult

if TYPE_CHECKING:
    from ..warp import Warp

QUESTION = Question(
    null="the map is one more draw from the source of the reference maps",
    above="the map is above its references",
    below="the map is below its references",
    effect="map − reference mean",
)


class Reference:
    """Reference maps made ready to `test` many maps against; see `significant_regions`."""

    def __init__(
        self,
        reference: Any,
        *,
        aligned: bool = True,
        mask: Any = None,
        method: str = "rank",
        alternative: str = "greater",
        inference: str = "peak",
        cluster_p: float = 0.01,
        warp: "Warp | None" = None,
        spacing: Any = None,
        progress: bool = True,
        rng: Seed = None,
    ) -> None:
        maps = as_raster(reference, "reference", stack=True)
        search = Search.over(maps, mask, alternative, spacing)
        self.method = choose_method(method, ("rank", "rft", "warp"))
        self.inference = choose(inference, ("peak", "cluster"), "inference")
        if self.inference == "cluster" and self.method not in ("rank", "warp"):
            raise ValueError(f"inference='cluster' needs method 'rank' or 'warp', got {method!r}")
        _warped.check_warp(warp, search, self.method, self.inference)
        self.aligned, self.cluster_p = aligned, check_level(cluster_p, "cluster_p")
        self._values = _columns(search.check(maps, "reference"), search.mask.ravel())
        if len(self._values) < 4:
            raise ValueError(
                f"too few reference maps: got {len(self._values)}, need 4, or 19 for α = 0.05"
            )
        self._varies = self._values.min(axis=0) < self._values.max(axis=0)
        if not self._varies.any():
            raise ValueError("reference is constant at every pixel inside the mask")
        self.warp, self._search = warp, search.keeping(self._varies)
        self._mean = self._values.mean(axis=0, dtype=float)
        if not aligned:
            self._mean[:] = self._mean[self._varies].mean()
        self._ranks = self.method == "rank" or self.inference == "cluster"
        if self._ranks:
            self._pooled = PooledScores(self._values, self._varies, aligned, search)
        if self.method not in ("rank", "top-5%"):
            self._fit_gaussian(progress, rng)

    def _fit_gaussian(self, progress: bool, rng: Seed) -> None:
        search, values = self._search, self._values
        if not self._varies.all():
            values = values.compress(self._varies, axis=1)
        self._normal = NormalScores(values, self.aligned)
        self._pixels = _corrections.Pixels(values.shape[1], len(search.signs))
        self._by_alpha: dict[float, _corrections.Correction] = {}
        if self.method not in ("rft", "warp"):
            return
        scores = self._normal.of_references(values, search.region)
        if self.method == "rft":
            self._lkc = rft.lkc_from_residuals(scores, mask=search.region)
        else:
            self.warp = self.warp or _warped.fit_to(scores, search, progress, rng)
            self._lkc, count = _warped.warped_curvatures(self.warp, scores, search)
            self._pixels = self._pixels._replace(size=count)

    def test(self, observed: Any, *, alpha: float = 0.05) -> TestResult:
        """Test one map (*S,). Testing many needs a correction over maps as well."""
        search, n = self._search, len(self._values)
        if n < (needed := _corrections.needed_for(check_level(alpha))) and self.method != "top-5%":
            raise ValueError(
                f"too few reference maps for α = {alpha:g}: got {n}, need at least {needed}"
            )
        raster = as_raster(observed, "observed", stack=False)
        values = search.check(raster, "observed", stack=False)[0][search.mask.ravel()]
        notes = scale_warnings({"observed": values, "reference": self._values})
        values, kept = values.astype(float), self._varies
        search = search.placed(raster, "observed")
        departs = ~kept & (values != self._values[0])
        if departs.any() and self._ranks:
            kept = kept | departs
            search = search.keeping(kept)
        elif departs.any():
            notes.append(
                f"the map differs at {departs.sum():,} pixels where all references are equal. "
                "This method cannot test them; method='rank' can."
            )

        height = sizes = None
        if self.inference == "cluster":
            statistic, fields = self._pooled.fields(values, kept)
            pool = search.oriented(np.vstack([statistic, fields]))
            below_top = pool.max(where=pool < pool.max(), initial=pool.min())  # for saturated maps
            height = float(min(np.quantile(pool, 1 - self.cluster_p), below_top))
            sizes = None if self.warp is None else self.warp.pixel_sizes
            largest = _clusters.largest_cluster(fields, search, height, sizes)
            bound = f"the largest cluster in each of {n} references"
            correction = _corrections.by_rank(largest, alpha, bound)
        elif self.method == "rank":
            statistic, peaks = self._pooled.peaks(values, kept)
            correction = _corrections.by_rank(peaks, alpha, f"the peak of each of {n} references")
        elif self.method == "top-5%":
            statistic = values[kept]
            correction = _corrections.top_five_percent(search.oriented(statistic))
        else:
            statistic = self._normal(values[kept])
            if self.warp is not None:
                statistic = _warped.there_and_back(self.warp, statistic, search)
            correction = self._gaussian_correction(statistic, alpha)
            highest = search.oriented(self._normal.scores).max()
            if highest <= correction.threshold and self.method != "benjamini-hochberg":
                raise ValueError(
                    f"too few reference maps, or too many tied values, for {self.method!r} to "
                    f"reach α = {alpha:g}: got {n} maps; give more, or use method='rank'"
                )
        return TestResult(
            QUESTION,
            search,
            correction,
            method=self.method,
            alpha=alpha,
            statistic=statistic,
            effect=(values - self._mean)[kept],
            notes=notes,
            height=height,
            pixel_sizes=sizes,
        )

    def _gaussian_correction(self, scores: Array, alpha: float) -> _corrections.Correction:
        if self.method == "bonferroni":
            return _corrections.bonferroni(self._pixels, alpha)
        if self.method == "benjamini-hochberg":
            oriented = self._search.oriented(scores)
            return _corrections.benjamini_hochberg(oriented, self._pixels, alpha)
        if alpha not in self._by_alpha:
            self._by_alpha[alpha] = _corrections.kinematic(
                self._lkc, self._pixels, alpha, len(self._values)
            )
        return self._by_alpha[alpha]


def _columns(rows: Array, chosen: Array) -> Array:
    """A copy, so that a fitted reference outlives changes to the user's array."""
    return rows.copy() if chosen.all() else rows.compress(chosen, axis=1)


def fit_reference(reference: Any, **options: Any) -> Reference:
    """Do the work on `reference` (N, *S) once; then `.test(observed, alpha=0.05)` is quick.

    The options are those of `significant_regions`, except `alpha`.
    """
    return Reference(reference, **options)


def significant_regions(
    observed: Any,
    reference: Any,
    *,
    aligned: bool = True,
    alpha: float = 0.05,
    mask: Any = None,
    method: str = "rank",
    alternative: str = "greater",
    inference: str = "peak",
    cluster_p: float = 0.01,
    warp: "Warp | None" = None,
    spacing: Any = None,
    progress: bool = True,
    rng: Seed = None,
) -> TestResult:
    """Where does `observed` (*S,) stand out from `reference` (N, *S), maps of trusted inputs?

    Null: the map and the references are exchangeable. N must be at least 1/α − 1. With
    `aligned` a pixel is compared with the same pixel of the references (faces, brains);
    without, with all their pixels (streets, land). Maps and mask may be arrays or paths.

    "rank" ranks the map's largest z-score among the references' own, and is exact for any N.
    "rft" makes the values Gaussian and applies the kinematic formula; "warp" does so after a
    `warp`, fitted to the references if none is given (Nazarovs et al. 2022, algorithm 2).
    "bonferroni", "benjamini-hochberg" and "top-5%" are baselines.

    `inference="cluster"` ranks the size of connected regions among the most extreme
    `cluster_p` of all pixels; with a warp, sizes are measured in the warped space.
    """
    return Reference(
        reference,
        aligned=aligned,
        mask=mask,
        method=method,
        alternative=alternative,
        inference=inference,
        cluster_p=cluster_p,
        warp=warp,
        spacing=spacing,
        progress=progress,
        rng=rng,
    ).test(observed, alpha=alpha)
