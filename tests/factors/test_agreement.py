import math

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import jaccard_score

from uqlib import factors

SCORES = [factors.pairwise_iou, factors.generalized_energy_distance, factors.hungarian_iou]


@pytest.mark.parametrize("void, dtype", [(255, np.uint8), (-100, int), (3, float), (0, int)])
def test_void_pixels_are_left_out_of_each_pair(rng, void, dtype):
    a, b = np.where(rng.random((2, 3, 60)) < 0.2, void, rng.integers(3, size=(2, 3, 60)))
    iou = factors.pairwise_iou(a.astype(dtype), b.astype(dtype), ignore_index=void)
    for i, j in np.ndindex(3, 3):
        known = (a[i] != void) & (b[j] != void)
        expected = jaccard_score(a[i, known], b[j, known], labels=[1, 2], average="macro")
        assert iou[i, j] == pytest.approx(expected)


def test_maps_that_differ_only_under_the_void_agree(rng):
    samples = rng.integers(3, size=(4, 8, 8))
    labels = np.where(np.arange(8) < 3, 255, samples)
    assert factors.hungarian_iou(samples, labels, ignore_index=255) == 1
    assert factors.generalized_energy_distance(samples, labels, ignore_index=255) == 0
    diversity = factors.sample_diversity(labels, ignore_index=255)
    assert diversity == factors.sample_diversity(samples[..., 3:])


@pytest.mark.parametrize("score", SCORES)
def test_probabilities_and_wholly_void_maps_are_refused(rng, score):
    labels, soft = rng.integers(2, size=(3, 8, 8)), rng.random((3, 8, 8))
    for pair in ((soft, labels), (labels, soft)):
        with pytest.raises(ValueError, match="argmax"):
            score(*pair)
    with pytest.raises(ValueError, match="ignore_index=9"):
        score(labels, np.full((1, 8, 8), 9), ignore_index=9)


@pytest.mark.parametrize("n, m", [(101, 4), (4, 53), (13, 7), (100, 4), (6, 4), (5, 5)])
def test_the_matching_is_that_of_the_repeated_sets(rng, n, m):
    samples, labels = rng.integers(3, size=(n, 30)), rng.integers(3, size=(m, 30))
    size = math.lcm(n, m)
    iou = factors.pairwise_iou(samples.repeat(size // n, 0), labels.repeat(size // m, 0))
    expected = iou[linear_sum_assignment(iou, maximize=True)].mean()
    assert factors.hungarian_iou(samples, labels) == pytest.approx(expected, rel=1e-9)


def test_a_matching_whose_repeated_sets_would_fill_gigabytes():
    labels = np.eye(7, dtype=int)  # all samples agree with rater 0, who can take a seventh
    assert factors.hungarian_iou(labels[[0] * 1002], labels) == pytest.approx(1 / 7)
    samples = labels[np.arange(3001) % 7]
    assert factors.hungarian_iou(samples, labels) == pytest.approx(1 - 10 / 7 / 3001)


@pytest.mark.parametrize("score", SCORES)
def test_a_models_missing_labels_are_not_taken_for_background(score):
    model = factors.FactorModel(np.ones((4, 1)), np.zeros((4, 1, 1)), labels=[[1, 1, np.nan, 1]])
    with pytest.raises(ValueError, match="ignore_index=-1"):
        score([model.predict()], model.labels)
    perfect = score([model.predict()], [model.predict()])
    assert score([model.predict()], model.labels, ignore_index=-1) == perfect
