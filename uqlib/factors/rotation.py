"""Rotate the factors so that each moves its own part of the segmentation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .._checks import Array, Seed, check_count, check_level, choose
from .._progress import progress_bar
from ._fast.optimise import DENSE_RANK, Descent, principal_axes, shuffled, tidied
from ._fast.parallel import in_parallel
from ._fast.sample import TASK, PixelSampler
from .compact.rivals import REACH
from .criteria import Objective, from_sums, loading_rows, loadings_objective, power_sums
from .flows import SparseFlows, map_flows
from .model import FactorModel, check_model

ROTATIONS = (
    "unrotated",
    "varimax",
    "equamax",
    "quartimax",
    "fp-varimax",
    "fp-equamax",
    "fp-quartimax",
)
_ANY_KAPPA = ("crawford-ferguson", "fp-crawford-ferguson")
HEATS = ((16, 20), (4, 30))  # restarts race on 1/16 of the pixels for 20 steps, then on 1/4 for 30


@dataclass(frozen=True)
class Rotation:
    """The outcome of `rotate`: `model.loadings` are the given model's @ `matrix`."""

    model: FactorModel
    matrix: Array = field(repr=False)
    objective: float  # q over every pixel, of the flows for FP criteria and else of the loadings
    n_iter: int  # steps along the winning path
    converged: bool  # False if `max_iter` ended the search before the objective settled
    flow_norms: Array = field(repr=False)  # ‖F(γⱼ)‖₁, descending


def rotate(
    model: FactorModel,
    criterion: str = "fp-quartimax",
    *,
    kappa: float | None = None,
    restarts: int | None = None,
    pixels: int = 8192,
    max_iter: int = 2000,
    tolerance: float | None = None,
    progress: bool = True,
    rng: Seed = 0,
) -> Rotation:
    """Minimise q_κ(ΓO), or q_κ(F(ΓO)) for "fp-" criteria, over orthogonal O.

    With n = pixels × classes, κ is 0 for "quartimax", 1/n for "varimax", R/(2n) for "equamax",
    and `kappa` for "crawford-ferguson" (Nussbaum et al. 2022, section 4). "unrotated" only
    sorts. The distribution is unchanged. Factors come back by falling flow norm, signed so
    that raising one moves pixels towards higher classes on balance.

    The search finds a local minimum, the best of `restarts` random starts (11; none for
    two-class flows) and the principal axes. FP criteria search on a weighted sample of at most
    `pixels` contested pixels. A run ends when ten steps gain less than the fraction `tolerance`
    (2e-3 for flows, 1e-12 for loadings). Above rank 25 steps cost more and gain less, and FP
    criteria default to 5 restarts and 6e-3. The default `rng` makes it repeatable.

    Where almost nothing can flip, FP criteria may instead spread the factors until none has flow.

    >>> mixed = np.array([[[1, 1]], [[1, 1]], [[1, -1]]])  # both factors move all three pixels
    >>> model = uq.rotate(uq.FactorModel(mean=-np.ones((3, 1)), loadings=mixed)).model
    >>> model.predict([2, 0]).tolist(), model.predict([0, 2]).tolist()
    ([1, 1, 0], [0, 0, 1])
    """
    if not check_model(model).rank:
        raise ValueError("model has no factors to rotate: it was made from plain probabilities")
    name = choose(criterion, ROTATIONS + _ANY_KAPPA, "criterion")
    kappa, on_flows = _kappa(name, kappa, model), name.startswith("fp-")
    usual_restarts, usual_tolerance = _defaults(model, on_flows)
    search = _Search(
        kappa,
        check_count(usual_restarts if restarts is None else restarts, "restarts", 0),
        check_count(max_iter, "max_iter"),
        check_level(usual_tolerance if tolerance is None else tolerance, "tolerance"),
        np.random.default_rng(rng),
    )
    check_count(pixels, "pixels", 16)

    with progress_bar(3, "rotating", progress) as advance:
        best = None
        if name != "unrotated" and model.rank > 1:
            best = (
                search.on_flows(model, pixels, advance) if on_flows else search.on_loadings(model)
            )
        best = best or Descent(np.eye(model.rank), np.eye(model.rank))
        advance()
        sums, norms, drift = _measure(model, best.matrix)
        if not on_flows:
            sums = np.sum([power_sums(rows @ best.matrix) for rows in loading_rows(model)], axis=0)
        advance()
        order = np.argsort(-norms, kind="stable")
        matrix = (best.matrix * np.where(drift < 0, -1, 1))[:, order]
        rotated = model.rotated(matrix, name=model.rotation_name if name == "unrotated" else name)
        advance()
    return Rotation(
        rotated, matrix, from_sums(sums, kappa), best.n_iter, best.converged, norms[order]
    )


def _kappa(name: str, kappa: float | None, model: FactorModel) -> float:
    if name in _ANY_KAPPA:
        if kappa is None or not 0 <= kappa <= 1:
            raise ValueError(f"kappa must be between 0 and 1 for {name!r}, got {kappa!r}")
        return float(kappa)
    if kappa is not None:
        raise ValueError(f"kappa is fixed for {name!r}; to choose it, use one of {_ANY_KAPPA}")
    times_n = {"varimax": 1, "equamax": model.rank / 2}.get(name.removeprefix("fp-"), 0)
    return times_n / (math.prod(model.shape) * model.n_classes)


def _defaults(model: FactorModel, on_flows: bool) -> tuple[int, float]:
    """Restarts and tolerance."""
    if not on_flows:
        return 11, 1e-12
    restarts, tolerance = (11, 2e-3) if model.rank <= DENSE_RANK else (5, 6e-3)
    return restarts if model.n_classes > 2 else 0, tolerance


@dataclass(frozen=True)
class _Search:
    """The two searches. Each gives None where there is nothing to rotate."""

    kappa: float
    restarts: int
    max_iter: int
    tolerance: float
    rng: np.random.Generator

    def on_loadings(self, model: FactorModel) -> Descent | None:
        """Descend a little from every start, and finish the best."""
        objective, scatter = loadings_objective(model, self.kappa)
        if not scatter.any():
            return None
        axes = principal_axes(scatter := tidied(scatter))
        turned = [shuffled(axes, model.rank, self.rng) for _ in range(self.restarts)]
        paths = [
            Descent(start, scatter, quartic=True).run(objective, min(self.max_iter, 100), 1e-7)
            for start in (np.eye(model.rank), axes, *turned)
        ]
        return min(paths, key=lambda path: path.value).run(objective, self.max_iter, self.tolerance)

    def on_flows(
        self, model: FactorModel, pixels: int, advance: Callable[..., None]
    ) -> Descent | None:
        """Race the starts on a few pixels, the best third on more, and the winner on most."""
        sampler = PixelSampler(model.varying_rivals)
        if not len(sampler.contested):
            return None
        sample = sampler.draw(pixels, self.rng)
        scatter, judge = sample.scatter(), sample.objective(self.kappa, threads=False)
        # Minima differ in how the few strong directions are shared out, so restarts turn those.
        axes = principal_axes(scatter)
        turned = [shuffled(axes, 2 + index % 3, self.rng) for index in range(self.restarts)]
        paths = [Descent(start, scatter) for start in (axes, *turned)]

        def race(quick: Objective, steps: int, path: Descent) -> float:
            return judge(path.run(quick, min(self.max_iter, steps), self.tolerance).matrix)[0]

        for share, steps in HEATS if self.restarts else ():
            few = sampler.draw(pixels // share, self.rng)
            heat = partial(race, few.objective(self.kappa, threads=False), steps)
            values = in_parallel(heat, paths) if few.work > TASK / 4 else list(map(heat, paths))
            paths = [paths[i] for i in np.argsort(values, kind="stable")[: -(-len(paths) // 3)]]

        evaluate, identity = sample.objective(self.kappa), np.eye(model.rank)

        def objective(matrix: Array) -> tuple[float, Array]:
            advance(0)  # lets the bar appear during a long search
            return evaluate(matrix)

        best = paths[0].run(objective, self.max_iter, self.tolerance)
        if objective(identity)[0] < best.value:  # never end worse than the model as it came
            return Descent(identity, scatter).run(objective, self.max_iter, self.tolerance)
        return best


def _measure(model: FactorModel, matrix: Array) -> list[Array]:
    """The flows' power sums, norms and drifts to higher classes, without holding them all."""

    def work(flows: SparseFlows) -> tuple[Array, Array, Array]:
        drift = np.einsum("i,ij", flows.targets - flows.sources, flows.values)
        return power_sums(flows.rows()[1]), 2 * np.einsum("ij->j", np.abs(flows.values)), drift

    parts = map_flows(work, model, matrix, REACH, label="")
    return [np.sum(part, axis=0) for part in zip(*parts, strict=True)]
