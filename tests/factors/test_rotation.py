import numpy as np
import pytest
from statsmodels.multivariate.factor_rotation import rotate_factors

import uqlib as uq
from benchmarks import plain_numpy
from tests.models import blocks_model, random_model
from uqlib.factors import ROTATIONS, crawford_ferguson, criteria, hoyer_sparsity


def test_the_criterion_is_the_papers_double_sum(rng):
    x = rng.normal(size=(5, 3))
    cells = list(np.ndindex(x.shape))
    terms = [(a, b, x[a] ** 2 * x[b] ** 2) for a in cells for b in cells if a != b]
    rows, columns = (sum(t for a, b, t in terms if a[axis] == b[axis]) for axis in (0, 1))
    assert crawford_ferguson(x, kappa=0.3) == pytest.approx(0.7 * rows + 0.3 * columns)


@pytest.mark.parametrize("kappa", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("on_flows", [False, True])
@pytest.mark.parametrize("classes", [2, 6])
def test_values_and_gradients(kappa, on_flows, classes, rng, monkeypatch):
    monkeypatch.setattr(criteria, "REACH", 9.0)  # keep every class, to compare exactly
    model, matrix = random_model(classes=classes), np.linalg.qr(rng.normal(size=(4, 4)))[0]
    if on_flows:
        objective = criteria.PixelSampler(model).draw(100, rng).objective(kappa)
        values = uq.flow_probabilities(model.rotated(matrix))
    else:
        objective, values = criteria.loadings_objective(model, kappa)[0], model.loadings @ matrix
    value, gradient = objective(matrix)
    assert value == pytest.approx(crawford_ferguson(values, kappa=kappa))
    nudges = 1e-6 * np.eye(16).reshape(16, 4, 4)
    numeric = [(objective(matrix + d)[0] - objective(matrix - d)[0]) / 2e-6 for d in nudges]
    assert np.allclose(gradient.ravel(), numeric, rtol=1e-5, atol=1e-6)
    if on_flows:
        plain = plain_numpy.flow_criterion(*model.flat(), matrix, kappa)
        assert plain[0] == pytest.approx(value) and np.allclose(plain[1], gradient, atol=1e-6)


def test_the_pixel_sample_is_unbiased(rng):
    model = random_model((40, 50))
    sampler = criteria.PixelSampler(model)
    values = [sampler.draw(300, rng).objective(0.0)(np.eye(4))[0] for _ in range(200)]
    assert (
        abs(np.mean(values) - crawford_ferguson(uq.flow_probabilities(model)))
        < 4 * np.std(values) / 200**0.5
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "kappa"), [("quartimax", 0), ("varimax", 1 / 90), ("equamax", 1 / 45)]
)
def test_classic_rotations_are_no_worse_than_statsmodels(name, kappa, seed):
    model = random_model(seed=seed)
    theirs = rotate_factors(model.loadings.reshape(90, 4), "CF", kappa, "orthogonal")[0]
    ours = uq.rotate(model, name)
    assert ours.objective == pytest.approx(crawford_ferguson(ours.model.loadings, kappa=kappa))
    assert ours.objective <= crawford_ferguson(theirs, kappa=kappa) * (1 + 1e-9)


@pytest.mark.parametrize("name", [*ROTATIONS, "crawford-ferguson", "FP_Crawford_Ferguson"])
def test_rotation_keeps_the_distribution_and_sorts(name):
    model = random_model()
    rotation = uq.rotate(model, name, kappa=0.5 if "erguson" in name else None)
    before, after = (m.loadings.reshape(-1, 4) for m in (model, rotation.model))
    assert rotation.converged
    assert np.allclose(after, before @ rotation.matrix)
    assert np.allclose(after @ after.T, before @ before.T)
    norms = np.abs(uq.flow_probabilities(rotation.model)).sum(axis=(0, 1, 2))
    assert np.allclose(norms, rotation.flow_norms) and (np.diff(norms) <= 0).all()


def test_planted_factors_are_recovered_in_order_with_their_signs():
    loadings = uq.rotate(blocks_model()).model.loadings[::4, 0, 1]
    assert np.array_equal(loadings.argmax(axis=1), [0, 1, 2]) and loadings.diagonal().min() > 0.97


@pytest.mark.parametrize("name", ROTATIONS)
def test_no_uncertainty_and_rank_one_just_work(name, rng):
    certain = uq.FactorModel(rng.normal(size=(4, 4, 3)), np.zeros((4, 4, 3, 3)))
    for model in (certain, random_model(rank=1)):
        rotation = uq.rotate(model, name)
        assert np.allclose(rotation.matrix.T @ rotation.matrix, np.eye(model.rank))
        assert uq.factors.score_factors(rotation.model).sparsity == 1


def test_running_out_of_steps_is_reported():
    assert not uq.rotate(random_model(), "varimax", max_iter=2).converged


@pytest.mark.parametrize(
    ("name", "most", "least"), [("lidc", 7.5, 0.93), ("landcover", 2300, 0.75)]
)
def test_quality_on_the_reference_predictions(shared, name, most, least):
    rotation = uq.rotate(uq.load(shared / f"reference/{name}_prediction.npz"))
    flows = uq.flow_probabilities(rotation.model)
    assert rotation.objective == pytest.approx(crawford_ferguson(flows), rel=1e-5)
    assert rotation.objective <= most and hoyer_sparsity(flows) >= least


@pytest.mark.parametrize("tile", [0, 4, 8])
def test_rounding_errors_do_not_change_the_rotation(tile, rng):
    # Another processor computes the same loadings, and each step, but for the last digit.
    model = uq.datasets.landsat_predictions(tile=64)[tile]
    nudges = 1 + 1e-15 * rng.standard_normal((2, *model.loadings.shape))
    first, second = (uq.rotate(uq.FactorModel(model.mean, model.loadings * n)) for n in nudges)
    assert np.allclose(first.matrix, second.matrix, rtol=0, atol=1e-8)
