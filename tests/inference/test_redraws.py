"""Skewed maps whose variances differ, on which shuffles and flips both fail."""

import numpy as np
import pytest
from scipy import stats

import uqlib as uq
from uqlib.inference.design import Design, Study
from uqlib.inference.methods import STUDY, Options
from uqlib.inference.redraws import Redraws, UnitRedraws

IS_A = np.repeat([1.0, 0], 20)


def design():
    options = Options(STUDY, "permutation", "peak", 0.01, False, None, 99)
    return Design(Study(IS_A, {}, np.arange(40)), options)


def skewed(rng, ratio, pixels=150):
    return (rng.exponential(size=(40, pixels)) - 1) * np.where(IS_A, ratio, 1)[:, None]


def test_a_draw_gives_students_t_of_the_redrawn_maps():
    rng = np.random.default_rng(0)
    values, sources = skewed(rng, 3), rng.integers(40, size=(5, 40))
    redraws = Redraws.if_needed(design(), values)
    assert redraws.scales[0] / redraws.scales[-1] == pytest.approx(3, rel=0.1)
    r, squares = redraws.ratio(redraws.weights(sources), values)
    scales = redraws.scales[:, None]
    standard = (values - (values / scales).sum(axis=0) / (1 / scales).sum()) / scales
    maps = standard[sources] * scales
    expected = stats.ttest_ind(maps[:, :20], maps[:, 20:], axis=1).statistic
    assert r * np.sqrt(38 / (squares - r**2)) == pytest.approx(expected, abs=1e-4)


def test_skew_alone_or_unequal_variances_alone_need_no_redraws():
    rng = np.random.default_rng(1)
    assert Redraws.if_needed(design(), skewed(rng, 1)) is None
    assert Redraws.if_needed(design(), rng.normal(size=(40, 150)) * (1 + IS_A[:, None])) is None


def test_the_default_holds_its_level_where_it_would_not_without_them(monkeypatch):
    def alarms():
        rng = np.random.default_rng(2)
        studies = (np.split(skewed(rng, 3), 2) for _ in range(200))
        options = {"paired": False, "n_permutations": 99, "rng": rng}
        return sum(uq.compare_models(a, b, **options).reject for a, b in studies)

    most = stats.binom.isf(0.005, 200, 0.05)
    assert alarms() <= most
    monkeypatch.setattr(Redraws, "if_needed", lambda *_: None)
    assert alarms() > 2 * most


@pytest.mark.parametrize("method", ["rft", "bootstrap"])
def test_other_methods_refuse_them(method):
    a, b = np.split(skewed(np.random.default_rng(3), 3), 2)
    with pytest.raises(ValueError, match="skewed and their variances differ"):
        uq.compare_models(a, b, paired=False, method=method)


def test_covariates_do_not_blur_the_ratio_of_deviations():
    rng = np.random.default_rng(4)
    study = Study(IS_A, {"noise": rng.normal(size=(40, 4))}, np.arange(40))
    options = Options(STUDY, "permutation", "peak", 0.01, False, None, 99)
    scales = Redraws.if_needed(Design(study, options), skewed(rng, 3)).scales
    assert scales[:20] / scales[20:] == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("inference", ["peak", "cluster"])
def test_they_cost_nothing_where_the_noisier_maps_are_the_higher(inference):
    rng = np.random.default_rng(5)
    a, b = np.split(skewed(rng, 2) + 1.5 * IS_A[:, None], 2)
    guarded, plain = (
        uq.compare_models(a, b, paired=False, inference=inference, equal_variance=equal, rng=0)
        for equal in (None, True)
    )
    assert "redraws" in guarded.bound
    assert guarded.mask.sum() >= 0.8 * plain.mask.sum() > 10
    assert np.array_equal(guarded.mask, guarded.p_values <= 0.05)
    assert guarded.p_value == guarded.p_values.min()


def visits(rng, ratio, most):
    """20 people are seen once in a, and up to `most` times in b."""
    people = np.r_[np.arange(20), np.repeat(np.arange(20), rng.integers(1, most + 1, 20))]
    maps = rng.exponential(size=(len(people), 150)) - 1
    return (ratio * maps[:20], maps[20:]), {"paired": False, "groups": people, "rng": rng}


@pytest.mark.parametrize("most", [1, 3])
def test_comparisons_within_units_hold_their_level_too(most, monkeypatch):
    def alarms():
        rng = np.random.default_rng(6)
        studies = (visits(rng, 3, most) for _ in range(200))
        return sum(uq.compare_models(*ab, **more, n_permutations=99).reject for ab, more in studies)

    allowed = stats.binom.isf(0.005, 200, 0.05)
    assert alarms() <= allowed
    monkeypatch.setattr(UnitRedraws, "if_needed", lambda *_: None)
    assert alarms() > 2 * allowed


def test_a_clear_effect_is_found_on_the_guarded_side():
    (a, b), options = visits(np.random.default_rng(7), 3, 1)
    a[:, :5] -= 12
    result = uq.compare_models(a, b, **options)
    assert "redraws" in result.bound
    assert np.flatnonzero(result.below).tolist() == [0, 1, 2, 3, 4]


def test_exchangeable_visits_need_none_though_one_less_the_mean_of_three_is_skewed():
    maps, options = visits(np.random.default_rng(8), 1, 3)
    assert "redraws" not in uq.compare_models(*maps, **options).bound


def test_a_draw_of_units_gives_students_t_of_their_centred_changes():
    rng = np.random.default_rng(9)
    changes, sources = skewed(rng, 1)[:20], rng.integers(20, size=(5, 20))
    study = Study(IS_A, {}, np.arange(40) % 20)
    within = Design(study, Options(STUDY, "permutation", "peak", 0.01, False, None, 99))
    redraws = UnitRedraws.if_needed(within, changes, (1, -1))
    r, squares = redraws.ratio(redraws.weights(sources), changes)
    expected = stats.ttest_1samp(changes[sources], changes.mean(axis=0)[None, None], axis=1)
    assert r * np.sqrt(19 / (squares - r**2)) == pytest.approx(expected.statistic, abs=1e-4)
    assert redraws.sides == (-1,)


@pytest.mark.parametrize("method", ["rft", "bootstrap"])
def test_other_methods_refuse_skewed_changes(method):
    maps, options = visits(np.random.default_rng(10), 3, 1)
    with pytest.raises(ValueError, match="changes within units are skewed"):
        uq.compare_models(*maps, **options, method=method)
