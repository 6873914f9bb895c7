"""Flow probabilities: how often, and to which class, a pixel leaves the mean prediction."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from .._checks import Array, Seed, check_count, check_level, choose
from .._chunks import chunks
from ._fast.envelope import FAR, rival_flows, with_winners
from ._fast.lanes import LANES, aligned_zeros
from ._fast.parallel import Result, in_parallel
from ._fast.pixels import full_flows
from .model import FactorModel, check_model

SIDES = ("both", "positive", "negative")


@dataclass(frozen=True)
class SparseFlows:
    """Each factor's flows, with one row for each pixel and each rival that can take it.

    Along one factor a rival wins on one side of z = 0 only, so a sign can say which.
    """

    shape: tuple[int, ...]  # S
    n_classes: int
    pixels: Array = field(repr=False)  # (n,) flat indices, ascending
    sources: Array = field(repr=False)  # (n,) the class of the mean prediction
    targets: Array = field(repr=False)  # (n,) the rival
    values: Array = field(repr=False)  # (n, R) the rival's flow: + as zⱼ rises, − as it falls

    def moved(self, factor: int) -> Array:
        """The chance that one factor changes each pixel's label, (*S,)."""
        chances = np.abs(self.values[:, factor])
        return np.bincount(self.pixels, chances, np.prod(self.shape)).reshape(self.shape)

    def rows(self, side: str = "both") -> tuple[Array, Array]:
        """The rows of F, read as (P·C, R), that are not zero: their indices and their values."""
        if side == "both":
            gains = np.abs(self.values)
        else:
            gains = np.maximum({"positive": 1, "negative": -1}[side] * self.values, 0)
        first = np.flatnonzero(np.diff(self.pixels, prepend=-1))
        base = self.pixels * self.n_classes
        indices = np.concatenate([base + self.targets, base[first] + self.sources[first]])
        return indices, with_winners(self.pixels, gains)


def map_flows(
    work: Callable[[SparseFlows], Result],
    model: FactorModel,
    matrix: Array | None = None,
    reach: float = FAR,
    label: str = "flows",
) -> list[Result]:
    """`work` on the flows of each chunk of pixels, with the loadings turned by `matrix`."""
    (mean, loadings), pixels = model.flat(), model.varying_pixels()
    matrix = np.empty((0, 0)) if matrix is None else np.array(matrix, order="C")

    def one_chunk(part: slice) -> Result:
        fields = rival_flows(mean, loadings, pixels[part], matrix, reach)
        return work(SparseFlows(model.shape, model.n_classes, *fields))

    size = max(64, 2**19 // (model.n_classes * model.rank))
    return in_parallel(one_chunk, chunks(len(pixels), min(size, 2048)), label)


def sparse_flows(model: FactorModel, *, cutoff: float = 1e-4) -> SparseFlows:
    """`flow_probabilities` for the contested pixels and their rivals alone.

    A tail of z that holds less than `cutoff` is ignored, so no rival's flow is off by more.
    """
    reach = float(np.clip(-special.ndtri(check_level(cutoff, "cutoff")), 0, FAR))
    parts = map_flows(
        lambda part: [a.copy() for a in (part.pixels, part.sources, part.targets, part.values)],
        check_model(model),
        reach=reach,
    )
    return SparseFlows(model.shape, model.n_classes, *map(np.concatenate, zip(*parts, strict=True)))


def flow_probabilities(model: FactorModel, *, side: str = "both") -> Array:
    """Each factor's flows F(γ) = E[onehot(μ + γz)] − onehot(μ), z ~ N(0, 1), as (*S, C, R).

    Analytic (Nussbaum et al. 2022, proposition 1). `side` "positive" or "negative" integrates
    over half of the line and subtracts half of onehot(μ), so that the two add up to "both".

    Ties go to the lowest class, as in `predict`: of equal means it is the mean prediction, and
    of identical lines it takes all the flow. Parallel lines never cross.
    """
    side, flows = choose(side, SIDES, "side"), np.zeros(check_model(model).loadings.shape)

    def fill(part: SparseFlows) -> None:
        indices, rows = part.rows(side)
        flows.reshape(-1, model.rank)[indices] = rows

    map_flows(fill, model)
    return flows


def full_flow_probabilities(
    model: FactorModel,
    *,
    diagonal: bool = True,
    method: str = "quasi-monte-carlo",
    n: int = 1024,
    rng: Seed = 0,
) -> Array:
    """The flows of all factors and the diagonal together, E[onehot(η)] − onehot(μ), as (*S, C).

    Where two classes contend, the flow is Φ(−Δμ/σ) exactly. Pixels with more use `n` Sobol
    points, rounded up to a power of two. `method="monte-carlo"` is the paper's estimator from
    `n` whole samples (Nussbaum et al. 2022, eq. 4).
    """
    check_model(model)
    check_count(n, "n")
    rng = np.random.default_rng(rng)
    mean, loadings = model.flat()
    flows = np.zeros(mean.shape)
    if choose(method, ("quasi-monte-carlo", "monte-carlo"), "method") == "monte-carlo":
        pixels = np.arange(len(mean))
        for _ in range(n):
            flows[pixels, model.sample(1, diagonal=diagonal, rng=rng).ravel()] += 1
        flows[pixels, mean.argmax(axis=1)] -= n
        return flows.reshape(model.mean.shape) / n

    diag = model.diag if diagonal and model.diag is not None else np.zeros(mean.shape, mean.dtype)
    diag, pixels = diag.reshape(mean.shape), model.varying_pixels()
    diag.flags.writeable = False  # as the model's own is, so that Numba compiles one version
    points = _normal_points(model.n_classes - 1, n, int(rng.integers(2**32)))
    in_parallel(
        lambda part: full_flows(mean, loadings, diag, pixels[part], points, flows),
        chunks(len(pixels), 1024),
        "full flows",
    )
    return flows.reshape(model.mean.shape)


def _normal_points(dimensions: int, n: int, seed: int) -> Array:
    """Sobol points, (dimensions, blocks, LANES). Fewer than one block are repeated to fill it."""
    if dimensions == 1:
        return aligned_zeros(1, 0)  # two classes need none
    from scipy.stats import qmc  # slow to import

    uniform = qmc.Sobol(dimensions, rng=seed).random_base2((int(n) - 1).bit_length())
    normal = np.tile(special.ndtri(uniform.clip(1e-10)).T, max(1, LANES // len(uniform)))
    points = aligned_zeros(dimensions, normal.shape[1] // LANES)
    points[:] = normal.reshape(points.shape)
    return points


def entropy(model: FactorModel, *, diagonal: bool = True, rng: Seed = 0) -> Array:
    """The entropy in nats of each pixel's predicted label, (*S,): how unsure, but not of what."""
    probabilities = full_flow_probabilities(model, diagonal=diagonal, rng=rng)
    probabilities += model.predict()[..., None] == np.arange(model.n_classes)
    return special.entr(probabilities.clip(0, 1)).sum(axis=-1)
