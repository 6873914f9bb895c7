"""Rotate the factors so that each moves its own part of the segmentation."""

from dataclasses import dataclass, field

import numpy as np

from .._checks import Array, Seed, check_count, choose
from .._progress import progress_bar
from ._fast.optimise import Minimum, minimise
from ._fast.parallel import in_parallel
from .criteria import (
    Objective,
    PixelSampler,
    from_sums,
    loading_rows,
    loadings_objective,
    power_sums,
)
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
    `pixels` contested pixels. A run ends when five steps gain less than the fraction
    `tolerance` (2e-3 for flows, 1e-12 for loadings). The default `rng` makes it repeatable.

    Where almost nothing can flip, FP criteria may instead spread the factors until none has flow.
    """
    check_model(model)
    name = choose(criterion, ROTATIONS + _ANY_KAPPA, "criterion")
    kappa, on_flows = _kappa(name, kappa, model), name.startswith("fp-")
    if restarts is None:
        restarts = 0 if on_flows and model.n_classes == 2 else 11
    check_count(max_iter, "max_iter")
    check_count(pixels, "pixels", 16)
    rng = np.random.default_rng(rng)
    check_count(restarts, "restarts", 0)

    with progress_bar(3, "rotating", progress) as advance:
        if name == "unrotated" or model.rank == 1:
            best = Minimum(0.0, np.eye(model.rank), 0, True)
        elif on_flows:
            best = _search_flows(model, kappa, restarts, pixels, max_iter, tolerance or 2e-3, rng)
        else:
            best = _search_loadings(model, kappa, restarts, max_iter, tolerance or 1e-12, rng)
        advance()
        sums, norms, drift = _measure(model, best.matrix)
        if not on_flows:
            sums = sum(power_sums(rows @ best.matrix) for rows in loading_rows(model))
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
    return times_n / model.mean.size


def _principal_axes(scatter: Array) -> Array:
    """Eigenvectors, strongest first, with fixed signs: each LAPACK build chooses its own."""
    axes = np.linalg.eigh(scatter)[1][:, ::-1]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(len(axes))])


def _turn(axes: Array, count: int, rng: np.random.Generator) -> Array:
    """`axes` with their first `count` columns turned at random among themselves."""
    count, turned = min(count, len(axes)), axes.copy()
    turned[:, :count] = axes[:, :count] @ np.linalg.qr(rng.standard_normal((count, count)))[0]
    return turned


def _search_loadings(
    model: FactorModel,
    kappa: float,
    restarts: int,
    max_iter: int,
    tolerance: float,
    rng: np.random.Generator,
) -> Minimum:
    """Descend a little from every start, and finish the best."""
    objective, scatter = loadings_objective(model, kappa)
    axes, identity = _principal_axes(scatter), np.eye(model.rank)
    if not scatter.any():
        return Minimum(0.0, identity, 0, True)
    starts = [identity, axes, *(_turn(axes, model.rank, rng) for _ in range(restarts))]
    runs = [minimise(objective, start, scatter, min(max_iter, 100), 1e-7, 2) for start in starts]
    best = min(runs, key=lambda run: run.value)
    end = minimise(objective, best.matrix, scatter, max_iter, tolerance, 2)
    return end._replace(n_iter=best.n_iter + end.n_iter)


def _search_flows(
    model: FactorModel,
    kappa: float,
    restarts: int,
    pixels: int,
    max_iter: int,
    tolerance: float,
    rng: np.random.Generator,
) -> Minimum:
    """Race the starts on a few pixels, the best four on more, and finish the winner on most."""
    sampler, identity = PixelSampler(model), np.eye(model.rank)
    if not len(sampler.contested):
        return Minimum(0.0, identity, 0, True)
    sample = sampler.draw(pixels, rng)
    scatter, judge = sample.scatter(), sample.objective(kappa, threads=False)
    # Minima differ in how the few strong directions are shared out, so restarts turn only those.
    axes = _principal_axes(scatter)
    starts = [axes, *(_turn(axes, 2 + index % 3, rng) for index in range(restarts))]
    runs = [Minimum(0.0, start, 0, False) for start in starts]
    for size, steps, survivors in ((pixels // 16, 30, 4), (pixels // 4, 35, 1)) if restarts else ():
        quick = sampler.draw(size, rng).objective(kappa, threads=False)

        def advance(run: Minimum, quick: Objective = quick, steps: int = steps) -> Minimum:
            end = minimise(quick, run.matrix, scatter, min(max_iter, steps), tolerance)
            return Minimum(judge(end.matrix)[0], end.matrix, run.n_iter + end.n_iter, False)

        runs = sorted(in_parallel(advance, runs), key=lambda run: run.value)[:survivors]

    objective = sample.objective(kappa)
    end = minimise(objective, runs[0].matrix, scatter, max_iter, tolerance)
    if objective(identity)[0] < end.value:  # never end worse than the model as it came
        return minimise(objective, identity, scatter, max_iter, tolerance)
    return end._replace(n_iter=runs[0].n_iter + end.n_iter)


def _measure(model: FactorModel, matrix: Array) -> list[Array]:
    """The flows' power sums, norms and drifts to higher classes, without holding them all."""

    def work(flows: SparseFlows) -> tuple[Array, Array, Array]:
        drift = np.einsum("i,ij", flows.targets - flows.sources, flows.values)
        return power_sums(flows.rows()[1]), 2 * np.einsum("ij->j", np.abs(flows.values)), drift

    return [np.sum(parts, axis=0) for parts in zip(*map_flows(work, model, matrix), strict=True)]
