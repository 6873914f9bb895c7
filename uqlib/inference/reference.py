"""One map against reference maps: where is the model less sure than it usually is?"""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import io
from .._checks import Seed, check_level, scale_warnings
from ._inferences import needed_for
from ._methods import ONE_MAP, Options
from ._search import Search
from ._standardise import NormalScores, PooledScores
from .result import Question, TestResult

if TYPE_CHECKING:
    from ..warp import Warp

FEWEST = 4  # references that a variance and a smoothness can be taken from
QUESTION = Question(
    null="the map is one more draw from the source of the reference maps",
    above="the map is above its references",
    below="the map is below its references",
    effect="map minus reference mean",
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
        window: int = 5,
        warp: "Warp | None" = None,
        spacing: Any = None,
        progress: bool = True,
        rng: Seed = None,
    ) -> None:
        options = Options(
            ONE_MAP, method, inference, cluster_p, warp=warp, window=window, progress=progress
        )
        maps = io.as_raster(reference, "maps", "reference")
        search = Search.over(maps, mask, alternative, spacing)
        rows, inside = search.check(maps, "reference"), search.mask.ravel()
        # A copy, so that a fitted reference outlives changes to the user's array.
        self._values = rows.copy() if inside.all() else rows.compress(inside, axis=1)
        if len(rows) < FEWEST:
            raise ValueError(f"too few reference maps: got {len(rows)}, need 4, or 19 for α = 0.05")
        varies = self._values.min(axis=0) < self._values.max(axis=0)
        if not varies.any():
            raise ValueError("reference is constant at every pixel inside the mask")
        self._search, self._mean = search.keeping(varies), self._values.mean(axis=0, dtype=float)
        if not aligned:
            self._mean[:] = self._mean[varies].mean()
        given = self._values, aligned, self._search, options
        options.fit_warp(lambda: NormalScores(*given).fields(), self._search, rng)
        self._rule = options.rule((PooledScores if options.rule.ranks else NormalScores)(*given))
        self.aligned, self.method, self.inference = aligned, options.method, options.inference
        self.cluster_p, self.window, self.warp = options.cluster_p, window, options.warp

    def test(self, observed: Any, *, alpha: float = 0.05) -> TestResult:
        """Test one map (*S,). Testing many needs a correction over maps as well."""
        search, n = self._search, len(self._values)
        if n < (needed := needed_for(check_level(alpha))) and self._rule.is_test:
            raise ValueError(
                f"too few reference maps for α = {alpha:g}: got {n}, need at least {needed}"
            )
        raster = io.as_raster(observed, "map", "observed")
        values = search.check(raster, "observed", stack=False)[0][search.mask.ravel()]
        notes = scale_warnings({"observed": values, "reference": self._values})
        values, kept = values.astype(float), search.kept
        search = search.placed(raster, "observed")
        departs = ~kept & (values != self._values[0])
        if departs.any() and self._rule.ranks:
            search = search.keeping(kept | departs)
        elif departs.any():
            notes.append(
                f"the map differs at {departs.sum():,} pixels where all references are equal. "
                "This method cannot test them; method='rank' can."
            )
        found = self._rule.correct(values, search, alpha)
        if self._rule.is_test and self._rule.null.highest <= found.threshold < np.inf:
            raise ValueError(
                f"too few reference maps, or too many tied values, for {self.method!r} to "
                f"reach α = {alpha:g}: got {n} maps; give more, or use method='rank'"
            )
        about: Any = {"method": self.method, "alpha": alpha, "notes": notes}
        return TestResult(QUESTION, search, found, effect=values - self._mean, **about)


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
    window: int = 5,
    warp: "Warp | None" = None,
    spacing: Any = None,
    progress: bool = True,
    rng: Seed = None,
) -> TestResult:
    """Where does `observed` (*S,) stand out from `reference` (N, *S), maps of trusted inputs?

    Null: the map and the references are exchangeable. N must be at least 1/α − 1. With
    `aligned` a pixel is compared with the same pixel of the references (faces, a car's camera);
    without, with all their pixels (tiles of land). Maps and mask may be arrays or paths.

    "rank" ranks the map's largest z-score among the references' own, and is exact for any N.
    "rft" makes the values Gaussian and applies the kinematic formula; "warp" does so after a
    `warp`, fitted to the references if none is given (Nazarovs et al. 2022, algorithm 2).
    "bonferroni", "benjamini-hochberg" and "top-5%" are baselines.

    `inference="cluster"` ranks the size of connected regions among the most extreme
    `cluster_p` of all pixels; with a warp, sizes are measured in the warped space.
    `inference="scan"` ranks single pixels and windows `window` pixels wide together, and is
    exact too. It finds wide signals in heavy-tailed maps, such as entropy. A marked cluster or
    window holds some signal; its single pixels need not. `check_reference` says whether the
    references can be trusted.
    """
    where: Any = {"aligned": aligned, "mask": mask, "alternative": alternative, "spacing": spacing}
    how: Any = {"method": method, "inference": inference, "cluster_p": cluster_p, "warp": warp}
    fitted = Reference(reference, **where, **how, window=window, progress=progress, rng=rng)
    return fitted.test(observed, alpha=alpha)
