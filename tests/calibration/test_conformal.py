import weakref
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import uqlib as uq
from tests.models import random_model


def simulate(count, *, raters=1, seed=0, shape=(12, 10)):
    """Simulated overconfident probabilities, whose errors are shared across each image."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(count, *shape, 3)) + rng.normal([1, 0, -1], 1, (count, 1, 1, 3))
    noisy = logits[:, None] + rng.normal(size=(count, raters, 1, 1, 3))
    return special.softmax(2 * logits, axis=-1), (noisy + rng.gumbel(size=noisy.shape)).argmax(-1)


def areas(truth):
    return np.bincount(truth.ravel(), minlength=3)


@pytest.mark.parametrize("raters", [1, 3])
def test_leaving_each_image_out_in_turn_gives_the_level(raters):
    """The guarantee holds exactly over the choice of the new image, so there is no noise here."""
    models, labels = simulate(30, raters=raters)
    ranges, pixels, by_class = [], [], [[], [], []]
    for new in range(30):
        calibration = uq.calibrate(np.delete(models, new, 0), np.delete(labels, new, 0), level=0.8)
        low, high = calibration.area_range(models[new]).T
        ranges += [(low <= areas(truth)) & (areas(truth) <= high) for truth in labels[new]]
        sets, wide = (calibration.label_sets(models[new], per_class=x) for x in (False, True))
        pixels += [np.take_along_axis(sets, truth[..., None], -1).mean() for truth in labels[new]]
        for k in np.unique(labels[new]):
            by_class[k].append(np.mean([wide[t == k, k].mean() for t in labels[new] if k in t]))
    for coverage in (*np.mean(ranges, axis=0), np.mean(pixels), *map(np.mean, by_class)):
        assert 0.8 - 1e-9 <= coverage < 0.87


def test_ranges_match_mapie():
    from mapie.regression import SplitConformalRegressor
    from sklearn.dummy import DummyRegressor

    models, labels = simulate(44)
    spread = np.sqrt(1 + (models * (1 - models)).sum((1, 2)))
    expected = np.array([areas(model.argmax(-1)) for model in models])
    residuals = (np.array([areas(truth) for truth in labels]) - expected) / spread
    ours, nothing = uq.calibrate(models, labels).area_range(models[0]), np.zeros((44, 1))
    for k in range(3):
        peer = SplitConformalRegressor(DummyRegressor().fit([[0]], [0]), confidence_level=0.9)
        ends = peer.conformalize(nothing, residuals[:, k]).predict_interval([[0]])[1].ravel()
        assert ours[k] == pytest.approx(
            (expected[0, k] + ends * spread[0, k]).clip(0, 120), abs=0.5
        )


def test_the_cut_is_the_highest_that_conformal_risk_control_allows():
    models, labels = simulate(25)
    chance = np.take_along_axis(models, labels[:, 0, ..., None], -1)[..., 0]

    def bound(cut):
        missed = (chance < cut) & (models.argmax(-1) != labels[:, 0])
        return (missed.mean(axis=(1, 2)).sum() + 1) / 26

    cut = uq.calibrate(models, labels).cut
    assert bound(cut) <= 0.1 < bound(1.02 * cut)


@pytest.mark.parametrize("level, least", [(0.5, 1), (0.8, 4), (0.9, 9), (0.95, 19), (0.93, 14)])
def test_too_few_images_are_told_how_many(level, least):
    models, labels = simulate(least)
    assert uq.calibrate(models, labels, level=level).n_images == least
    with pytest.raises(ValueError, match=f"at least {least} labelled images, got {least - 1}"):
        uq.calibrate(models[1:], labels[1:], level=level)


def test_void_pixels_and_absent_raters_count_for_nothing():
    models, labels = simulate(12)
    cropped = uq.calibrate(models[:, :8], labels[:, :, :8])
    for void, options in ((255, {}), (-100, {}), (3, {"ignore_index": 3}), (np.nan, {})):
        partial = np.full((12, 2, 12, 10), void)
        partial[:, :1, :8] = labels[:, :, :8]
        calibration = uq.calibrate([*models, models[0]], [*partial, partial[0, 1]], **options)
        assert (calibration.n_images, calibration.cut) == (12, cropped.cut)
        inside = calibration.area_range(models[0], mask=np.indices((12, 10))[0] < 8)
        assert (inside == cropped.area_range(models[0, :8])).all()


def test_labels_that_count_otherwise_are_noticed():
    models, labels = simulate(12)
    for odd in (labels + 1, 255 * (labels > 0)):
        with pytest.warns(UserWarning, match="count from 1, or mark a mask with 255"):
            uq.calibrate(models, odd)


def test_models_are_read_one_at_a_time_with_their_own_labels_or_files(tmp_path):
    labels, alive = simulate(10, raters=2, shape=(6, 5))[1], weakref.WeakSet()

    def stream():
        for seed in range(10):
            assert len(alive) <= 2
            alive.add(model := random_model(seed=seed, labels=labels[seed]))
            yield model

    files = [[tmp_path / f"{image}-{rater}.png" for rater in range(2)] for image in range(10)]
    for file, truth in zip(np.ravel(files), labels.reshape(20, 6, 5), strict=True):
        uq.io.write(file, truth.astype(np.uint8))
    own, read = uq.calibrate(stream()), uq.calibrate(stream(), iter(files))
    assert (own.margins == read.margins).all() and own.cut == read.cut


def test_spacing_gives_square_millimetres_and_millilitres():
    models, labels = simulate(10)
    calibration, volume = uq.calibrate(models, labels), models[0].reshape(4, 3, 10, 3)
    pixels = calibration.area_range(models[0])
    assert calibration.area_range(models[0], spacing=0.5) == pytest.approx(pixels / 4)
    assert calibration.area_range(volume, spacing=(5, 1, 2)) == pytest.approx(pixels / 100)


def test_a_saved_calibration_gives_the_same_answers(tmp_path):
    models, labels = simulate(30)
    calibration, model = uq.calibrate(models, labels, level=0.8), random_model()
    calibration.save(tmp_path / "c.npz")
    for file in (tmp_path / "c.npz", Path(__file__).parents[1] / "files/calibration-1.npz"):
        opened = uq.load(file)
        assert (opened.level, opened.n_images) == (0.8, 30)
        assert (opened.area_range(model) == calibration.area_range(model)).all()
        for per_class in (False, True):
            sets = (c.label_sets(model, per_class=per_class) for c in (opened, calibration))
            assert np.array_equal(*sets)


def test_bad_input_names_its_cause():
    models, labels = simulate(10)
    for message, arguments in {
        "labels end after 9": (models, labels[:9]),
        "carries no labels": ([random_model()],),
        "logits, or channel-first": (np.moveaxis(models, -1, 1), labels),
        "with uq.load": (["a.npz"], labels),
        "whole numbers of the model's shape": (models, labels[..., :5]),
        "has 4 classes, but the first has 3": ([models[0], random_model(classes=4)], labels),
    }.items():
        with pytest.raises(ValueError, match=message):
            uq.calibrate(*arguments)
    with pytest.raises(ValueError, match="has 4 classes, but the calibration 3"):
        uq.calibrate(models, labels).area_range(random_model(classes=4))
    with pytest.raises(ValueError, match="level must lie"):
        uq.calibrate(models, labels, level=90)
