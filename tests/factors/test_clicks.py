import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import uqlib as uq
from tests.models import blocks_model, random_model


@given(st.integers(0, 1000), st.integers(1, 8))
def test_clicks_are_granted_by_the_shortest_z(seed, count):
    model, rng = random_model((12,), 4, 5, seed), np.random.default_rng(seed)
    possible = 2 * rng.normal(size=5)
    wanted = {int(p): model.predict(possible)[p] for p in rng.choice(12, count, replace=False)}
    z = model.most_likely_factors(wanted)
    assert all(model.predict(z)[pixel] == label for pixel, label in wanted.items())

    def leads(z):
        logits = model.logits(z)
        return np.concatenate([np.delete(logits[p, k] - logits[p], k) for p, k in wanted.items()])

    peer = minimize(
        lambda z: z @ z, possible, constraints={"type": "ineq", "fun": leads}, tol=1e-10
    )
    assert np.linalg.norm(z) == pytest.approx(np.linalg.norm(peer.x), abs=0.01)


def test_one_click_moves_its_whole_region_and_no_other():
    model = blocks_model(class_names=["sea", "land"])
    z = model.most_likely_factors({(5, 3): "land"})
    assert model.predict(z).mean(axis=1).tolist() == [0] * 4 + [1] * 4 + [0] * 4
    assert np.linalg.norm(z) == pytest.approx(0.5, abs=1e-3)
    assert not model.most_likely_factors({}).any()


def test_a_conflict_names_only_the_clicks_at_fault():
    with pytest.raises(uq.ClickConflict, match=r"\(4, 0\).*\(7, 7\)") as caught:
        blocks_model().most_likely_factors({(0, 0): 1, (4, 0): 1, (9, 9): 1, (7, 7): 0})
    assert caught.value.clicks == {(4, 0): 1, (7, 7): 0}
    with pytest.raises(uq.ClickConflict, match="out of their reach"):
        uq.FactorModel([[0.0, 0.0]], np.zeros((1, 2, 2))).most_likely_factors({0: 1})


@pytest.mark.parametrize(
    "wanted", [{(12, 0): 1}, {(-1, 0): 1}, {(1,): 1}, {(1, 1): 2}, {(1, 1): "x"}]
)
def test_bad_clicks(wanted):
    with pytest.raises(ValueError, match="a (pixel|label) must be"):
        blocks_model().most_likely_factors(wanted)


@pytest.mark.parametrize("seed", [453, 929, 3236, 3475])
def test_clicks_that_the_nnls_of_scipy_1_15_gets_wrong(seed):
    rng = np.random.default_rng(seed)
    classes, rank, count = rng.integers(2, 6), rng.integers(1, 11), rng.integers(1, 8)
    mean, loadings = rng.normal(size=(count, classes)), rng.normal(size=(count, classes, rank))
    model = uq.FactorModel(mean, 0.5 * loadings, class_axis=-1)
    wanted = model.predict(possible := 2 * rng.normal(size=rank))
    z = model.most_likely_factors(dict(enumerate(wanted)))
    assert (model.predict(z) == wanted).all() and z @ z <= possible @ possible
