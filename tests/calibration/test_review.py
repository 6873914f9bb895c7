import numpy as np
import pytest
from scipy import special

import uqlib as uq
from tests.models import random_model
from uqlib.calibration import reliability, review_curve


def test_reliability_matches_scikit_learn(rng):
    from sklearn.calibration import calibration_curve

    models = special.softmax(2 * rng.normal(size=(4, 9, 8, 3)), axis=-1)
    labels = rng.integers(4, size=(4, 2, 9, 8))  # two raters; 3 is void
    known = labels < 3
    right = (labels == models.argmax(-1)[:, None])[known]
    confidence = np.broadcast_to(models.max(-1)[:, None], labels.shape)[known]
    accuracy, mean = calibration_curve(right, confidence, n_bins=10)
    counts = np.histogram(confidence, 10, (0, 1))[0]
    ours = reliability(models, labels, bins=10)
    assert ours.accuracy == pytest.approx(accuracy) and ours.confidence == pytest.approx(mean)
    assert ours.ece == pytest.approx(np.average(abs(accuracy - mean), weights=counts[counts > 0]))


def test_labels_drawn_from_the_model_find_it_calibrated(rng):
    model = random_model((60, 60))
    logits = np.array([model.logits(z) for z in rng.normal(size=(60, model.rank))])
    logits += np.sqrt(model.diag) * rng.normal(size=logits.shape) + rng.gumbel(size=logits.shape)
    wins = uq.full_flow_probabilities(model) + np.eye(3)[model.predict()]
    assert reliability(model, logits.argmax(-1)).ece < 0.01
    assert reliability([wins.clip(0)], [logits.argmax(-1)]).ece > 0.08


def test_expected_error_by_hand():
    foreground = np.array([0.9, 0.6, 0.3, 0.0])
    assert uq.expected_error(np.c_[1 - foreground, foreground]) == pytest.approx(1 - 1.5 / 2.3)
    three = [[0.8, 0.2, 0], [0.4, 0.6, 0]]
    assert uq.expected_error(three) == pytest.approx(1 - (0.8 / 1.4 + 0.6 / 1.2) / 2)
    assert uq.expected_error(np.eye(3)) == 0


def test_an_empty_mask_is_doubted_only_if_something_may_be_there():
    def error(logit):
        return uq.expected_error(uq.FactorModel(np.full((9, 9, 1), logit), np.zeros((9, 9, 1, 1))))

    assert error(-20.0) < 0.001 and error(-1.0) > 0.95


def test_the_review_curve_by_hand():
    share, left = review_curve([0.1, 0.9, 0.5, 0.5], [0.0, 0.8, 0.4, 0.0])
    assert share.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert left == pytest.approx([0.3, 0.1, 0.05, 0, 0])
    with pytest.raises(ValueError, match="one number an image"):
        review_curve([1, 2], [1])


def test_the_figures_draw_those_numbers(rng):
    model = random_model(labels=rng.integers(3, size=(6, 5)))
    curve = reliability([model])
    for given, name in (([model], "model"), (curve, "model"), ({"_$a$": curve}, "_$a$")):
        left, right = uq.viz.plot_reliability(given)
        assert left.lines[0].get_ydata() == pytest.approx(curve.accuracy)
        assert right.lines[0].get_ydata() == pytest.approx(curve.share)
        assert left.get_legend().get_texts()[0].get_text() == f"{name}: ECE {curve.ece:.3f}"
    ours, chance, best = uq.viz.plot_review([1, 0], [0.2, 0.6]).lines
    assert ours.get_ydata() == pytest.approx([0.4, 0.3, 0])
    assert best.get_ydata() == pytest.approx([0.4, 0.1, 0])
    assert chance.get_ydata() == pytest.approx([0.4, 0])
