"""One map against reference maps: where is the model less sure than it usually is?"""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import io
from .._checks import Array, Seed, check_level, check_one_scale
from .corrections import needed_for
from .methods import ONE_MAP, Options
from .result import Question, TestResult
from .scores import NormalScores, PooledScores
from .search import Search
from .tables import as_stack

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
    """Do the work on `reference` (N, *S) once; then `.test(observed, alpha=0.05)` is quick.

    `uq.fit_reference` is this class. The options are those of `significant_regions`.

    >>> maps = uq.rft.simulate(42, (16, 16), fwhm=4, rng=0)  # simulated
    >>> fitted = uq.fit_reference(maps[:39])
    >>> [fitted.test(one).reject for one in maps[39:] + 6]
    [True, True, True]
    """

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
        options = Options(ONE_MAP, method, inference, cluster_p, progress, warp, window=window)
        maps = as_stack(reference, "reference")[0]
        self._search = search = Search.over({"reference": maps}, mask, alternative, spacing)
        n = len(maps.array)
        if n < FEWEST:
            raise ValueError(f"too few reference maps: got {n}, need 4, or 19 for α = 0.05")
        # A copy, so that a fitted reference outlives changes to the user's array.
        self._values = maps.array.reshape(n, -1).compress(search.mask.ravel(), axis=1)
        self.aligned, self._options = aligned, options
        self._null, self._mean = self._fit(self._values, search, rng)
        self.method, self.inference = options.method, options.inference
        self.cluster_p, self.window, self.warp = options.cluster_p, window, options.warp

    def _fit(self, values: Array, search: Search, rng: Seed = None) -> tuple[Any, Array]:
        """The null of references (N, pixels of the mask), and what a map is expected to be."""
        varies = values.min(axis=0) < values.max(axis=0)
        if not varies.any():
            raise ValueError("reference is constant at every pixel inside the mask")
        search, options = search.keeping(varies), self._options
        given = values, self.aligned, search, options
        options.fit_warp(lambda: NormalScores(*given).fields(), search, rng)
        mean = values.mean(axis=0, dtype=float)
        if not self.aligned:
            mean[:] = mean[varies].mean()
        return (PooledScores if options.ranks else NormalScores)(*given), mean

    def test(self, observed: Any, *, alpha: float = 0.05) -> TestResult:
        """Test one map (*S,). Testing many needs a correction over maps as well."""
        options, references, n = self._options, self._values, len(self._values)
        if n < (needed := needed_for(check_level(alpha))) and options.is_test:
            raise ValueError(
                f"too few reference maps for α = {alpha:g}: got {n}, need at least {needed}"
            )
        raster = io.as_raster(observed, "map", "observed")
        search, null, mean = self._search.joined(raster, "observed"), self._null, self._mean
        if search.n_missing > self._search.n_missing:  # the references must lose those pixels too
            references = references.compress(search.mask[self._search.mask], axis=1)
            null, mean = self._fit(references, search)
        values, kept = raster.array[search.mask], null.search.kept
        check_one_scale({"observed": values, "reference": references})
        values, notes = values.astype(float), []
        departs = ~kept & (values != references[0])
        search = search.keeping(kept | departs if options.ranks else kept)
        if departs.any() and not options.ranks:
            notes.append(
                f"the map differs at {departs.sum():,} pixels where all references are equal. "
                "This method cannot test them; method='rank' can."
            )
        found = options.rule(null, values, search, alpha)
        if options.is_test and null.highest <= found.limit < np.inf:
            raise ValueError(
                f"too few reference maps, or too many tied values, for {self.method!r} to "
                f"reach α = {alpha:g}: got {n} maps; give more, or use method='rank'"
            )
        question = QUESTION._replace(assumed=f"{n:,} independent references", n_units=n)
        return TestResult(question, search, found, options, alpha, values - mean, notes)


fit_reference = Reference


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
    without, with all their pixels (tiles of land). Maps and mask may be arrays or paths. A
    pixel that is NaN in any map is left out, and counted.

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

    >>> maps = uq.rft.simulate(40, (16, 16), fwhm=4, rng=0)  # simulated
    >>> maps[0, 4:8, 4:8] += 8
    >>> uq.significant_regions(maps[0], maps[1:]).p_value
    0.025
    """
    fitted = Reference(
        reference,
        aligned=aligned,
        mask=mask,
        method=method,
        alternative=alternative,
        inference=inference,
        cluster_p=cluster_p,
        window=window,
        warp=warp,
        spacing=spacing,
        progress=progress,
        rng=rng,
    )
    return fitted.test(observed, alpha=alpha)
