"""The table of methods: which tests offer each, and how it corrects for many pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import io
from .._checks import Array, Seed, check_count, check_level, choose
from . import corrections
from .corrections import Correction, rank_clusters, rank_peaks
from .formula import kinematic
from .scan import scan
from .search import Search

if TYPE_CHECKING:
    from ..warp import Warp

Rule = Callable[[Any, Array, Search, float], Correction]
ALL = ONE_MAP, ONE_SAMPLE, STUDY = "one map", "one sample", "study"
RANKED: dict[str, Rule] = {"peak": rank_peaks, "cluster": rank_clusters}
METHODS: dict[str, tuple[tuple[str, ...], dict[str, Rule]]] = {  # its tests, its rule by inference
    "rank": ((ONE_MAP,), {**RANKED, "scan": scan}),
    "permutation": ((ONE_SAMPLE, STUDY), RANKED),
    "sign": ((ONE_SAMPLE,), RANKED),
    "bootstrap": ((ONE_SAMPLE, STUDY), RANKED),
    "rft": (ALL, {"peak": kinematic}),
    "warp": ((ONE_MAP, STUDY), {**RANKED, "peak": kinematic}),
    "bonferroni": (ALL, {"peak": corrections.bonferroni}),
    "benjamini-hochberg": (ALL, {"peak": corrections.benjamini_hochberg}),
    "top-5%": (ALL, {"peak": corrections.top_five_percent}),
}
SHORT_NAMES = {"bh": "benjamini-hochberg", "fdr": "benjamini-hochberg"}


@dataclass
class Options:
    """A user's choices for one kind of `test`, checked against the table."""

    test: str
    method: str
    inference: str
    cluster_p: float
    progress: bool
    warp: "Warp | None" = None
    n_permutations: int = 0
    equal_variance: bool | None = None
    window: int = 5

    def __post_init__(self) -> None:
        rows = {name: rules for name, (tests, rules) in METHODS.items() if self.test in tests}
        spelt = SHORT_NAMES.get(str(self.method).casefold(), self.method)
        self.method = choose(spelt, rows, "method")
        known = dict.fromkeys(name for rules in rows.values() for name in rules)
        self.inference = choose(self.inference, known, "inference")
        able = [name for name, rules in rows.items() if self.inference in rules]
        if self.method not in able:
            raise ValueError(
                f"inference={self.inference!r} needs a resampling method, "
                f"{' or '.join(map(repr, able))}, got {self.method!r}"
            )
        self.rule = rows[self.method][self.inference]
        self.ranks = self.rule in (rank_peaks, rank_clusters, scan)
        self.is_test = self.method != "top-5%"
        self.cluster_p = check_level(self.cluster_p, "cluster_p")
        if check_count(self.window, "window", 3) % 2 == 0:
            raise ValueError(f"window must be odd, so that it has a centre, got {self.window}")
        if self.warp is not None and self.method != "warp" and self.inference != "cluster":
            raise ValueError("warp is used only with method='warp' or inference='cluster'")
        self.checks_variances = False
        if self.equal_variance is None:
            self.equal_variance = self.method != "permutation"
            self.checks_variances = self.equal_variance and self.is_test
        elif not self.equal_variance and self.method != "permutation":
            raise ValueError(f"only method='permutation' allows unequal variances, not {spelt!r}")

    def fit_warp(self, null_fields: Callable[[], Array], search: Search, rng: Seed) -> None:
        """Check the user's warp; or fit one, if the method asks for that."""
        if self.warp is not None:
            io.common_grid({"the maps": search.grid, "warp": self.warp})
            if self.warp.conditional:
                raise ValueError(f"warp must be one warp for all maps, got {self.warp!r}")
        elif self.method == "warp" and search.region.any():
            from ..warp import fit_warp  # loads torch

            spacing = search.grid.units().spacing
            self.warp = fit_warp(
                null_fields(), mask=search.region, spacing=spacing, progress=self.progress, rng=rng
            )
