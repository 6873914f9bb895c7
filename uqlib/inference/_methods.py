"""The table of methods: which tests offer each, and how it corrects for many pixels."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from .._checks import Array, Seed, check_count, check_level, choose
from ._corrections import BenjaminiHochberg, Bonferroni, Rule, TopFivePercent
from ._inferences import RankClusters, RankPeaks
from ._kinematic import Kinematic, Warped
from ._scan import Scan
from ._search import Search
from ._tfield import Permutations, Signs, TField

if TYPE_CHECKING:
    from ..warp import Warp

ALL = ONE_MAP, ONE_SAMPLE, TWO_SAMPLES = "one map", "one sample", "two samples"


class Method(NamedTuple):
    tests: tuple[str, ...]
    rules: dict[str, type[Rule]]  # for each `inference` that it supports
    field: type[TField] = TField  # how it resamples a sample of maps
    fits_warp: bool = False


RANKED: dict[str, type[Rule]] = {"peak": RankPeaks, "cluster": RankClusters}
METHODS = {
    "rank": Method((ONE_MAP,), {**RANKED, "scan": Scan}),
    "permutation": Method((ONE_SAMPLE, TWO_SAMPLES), RANKED, Permutations),
    "sign": Method((ONE_SAMPLE,), RANKED, Signs),
    "bootstrap": Method((ONE_SAMPLE, TWO_SAMPLES), RANKED),
    "rft": Method(ALL, {"peak": Kinematic}),
    "warp": Method((ONE_MAP, TWO_SAMPLES), {**RANKED, "peak": Warped}, fits_warp=True),
    "bonferroni": Method(ALL, {"peak": Bonferroni}),
    "benjamini-hochberg": Method(ALL, {"peak": BenjaminiHochberg}),
    "top-5%": Method(ALL, {"peak": TopFivePercent}),
}
SHORT_NAMES = {"bh": "benjamini-hochberg", "fdr": "benjamini-hochberg"}


@dataclass
class Options:
    """A user's choices for one kind of `test`, checked against the table."""

    test: str
    method: str
    inference: str
    cluster_p: float
    _: KW_ONLY
    progress: bool
    rng: Seed = None
    warp: "Warp | None" = None
    n_permutations: int = 0
    window: int = 5

    def __post_init__(self) -> None:
        rows = {name: row for name, row in METHODS.items() if self.test in row.tests}
        spelt = SHORT_NAMES.get(str(self.method).casefold(), self.method)
        self.method = choose(spelt, rows, "method")
        known = dict.fromkeys(name for row in rows.values() for name in row.rules)
        self.inference = choose(self.inference, known, "inference")
        able = [name for name, row in rows.items() if self.inference in row.rules]
        if self.method not in able:
            raise ValueError(
                f"inference={self.inference!r} needs a resampling method, "
                f"{' or '.join(map(repr, able))}, got {self.method!r}"
            )
        self.row, self.rule = rows[self.method], rows[self.method].rules[self.inference]
        self.cluster_p = check_level(self.cluster_p, "cluster_p")
        if check_count(self.window, "window", 3) % 2 == 0:
            raise ValueError(f"window must be odd, so that it has a centre, got {self.window}")
        if self.warp is not None and not self.rule.uses_warp:
            raise ValueError("warp is used only with method='warp' or inference='cluster'")

    def fit_warp(self, null_fields: Callable[[], Array], search: Search, rng: Seed) -> None:
        """Check the user's warp; or fit one, if the method asks for that."""
        shape, warp = search.mask.shape, self.warp
        if warp is not None and (warp.shape != shape or warp.conditional):
            raise ValueError(f"warp must be one warp for all maps of shape {shape}, got {warp!r}")
        if warp is None and self.row.fits_warp and search.region.any():
            from ..warp import fit_warp  # loads torch

            where: Any = {"mask": search.region, "spacing": search.grid.spacing}
            self.warp = fit_warp(null_fields(), progress=self.progress, rng=rng, **where)
