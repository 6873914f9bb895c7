"""Skewed maps whose variances differ, on which shuffles and flips both fail."""

import numpy as np
import pytest
from scipy import stats

import uqlib as uq
from uqlib.inference.design import Design, Study
from uqlib.inference.methods import STUDY, Options
from uqlib.inference.redraws import Redraws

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


def test_the_formula_refuses_them():
    a, b = np.split(skewed(np.random.default_rng(3), 3), 2)
    with pytest.raises(ValueError, match="skewed and their variances differ"):
        uq.compare_models(a, b, paired=False, method="rft")


def test_covariates_do_not_blur_the_ratio_of_deviations():
    rng = np.random.default_rng(4)
    study = Study(IS_A, {"noise": rng.normal(size=(40, 4))}, np.arange(40))
    options = Options(STUDY, "permutation", "peak", 0.01, False, None, 99)
    scales = Redraws.if_needed(Design(study, options), skewed(rng, 3)).scales
    assert scales[:20] / scales[20:] == pytest.approx(3, rel=0.1)
