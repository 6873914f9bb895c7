"""Flow probabilities: how often, and to which class, a pixel leaves the mean prediction."""

import numpy as np
from scipy import special

from .._checks import Array, Seed, check_count, choose
from .._chunks import chunks
from ._fast.envelope import factor_flows
from ._fast.parallel import in_parallel
from ._fast.pixels import full_flows
from .model import FactorModel

SIDES = {"both": np.array([1.0, -1.0]), "positive": np.array([1.0]), "negative": np.array([-1.0])}


def flow_probabilities(model: FactorModel, *, side: str = "both") -> Array:
    """Each factor's flows F(γ) = E[onehot(μ + γz)] − onehot(μ), z ~ N(0, 1), as (*S, C, R).

    Analytic (Nussbaum et al. 2022, proposition 1). `side` "positive" or "negative" integrates
    over half of the line and subtracts half of onehot(μ), so that the two add up to "both".

    Ties go to the lowest class, as in `predict`: of equal means it is the mean prediction, and
    of identical lines it takes all the flow. Parallel lines never cross.
    """
    sides = SIDES[choose(side, SIDES, "side")]
    mean, loadings = model.flat()
    flows = np.empty(loadings.shape)
    in_parallel(
        lambda part: factor_flows(mean[part], loadings[part], sides, flows[part]), chunks(len(mean))
    )
    return flows.reshape(model.loadings.shape)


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

    diag = model.diag if diagonal and model.diag is not None else np.zeros_like(mean)
    diag = diag.reshape(mean.shape)
    diag.flags.writeable = False  # as the model's own is, so that Numba compiles one version
    points = _normal_points(model.n_classes - 1, n, int(rng.integers(2**32)))
    in_parallel(
        lambda part: full_flows(mean[part], loadings[part], diag[part], points, flows[part]),
        chunks(len(mean), 1024),
        "full flows",
    )
    return flows.reshape(model.mean.shape)


def _normal_points(dimensions: int, n: int, seed: int) -> Array:
    if dimensions == 1:
        return np.zeros((1, 0))  # two classes need none
    from scipy.stats import qmc  # slow to import

    uniform = qmc.Sobol(dimensions, rng=seed).random_base2((int(n) - 1).bit_length())
    return np.ascontiguousarray(special.ndtri(uniform.clip(1e-10)).T)


def entropy(model: FactorModel, *, diagonal: bool = True, rng: Seed = 0) -> Array:
    """The entropy in nats of each pixel's predicted label, (*S,): how unsure, but not of what."""
    probabilities = full_flow_probabilities(model, diagonal=diagonal, rng=rng)
    probabilities += model.predict()[..., None] == np.arange(model.n_classes)
    return special.entr(probabilities.clip(0, 1)).sum(axis=-1)
