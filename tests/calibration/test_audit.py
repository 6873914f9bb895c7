import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, special, stats

import uqlib as uq
from tests.models import random_model
from uqlib.calibration._inputs import as_prediction
from uqlib.calibration.survey import balanced, draw

SHAPES = {"west": (12, 10), "east": (7, 21), "north": (5, 5)}


def simulate(seed=0):
    """Simulated probabilities of three sizes, and a truth with a class that they never predict."""
    rng, models, truth = np.random.default_rng(seed), {}, {}
    for name, shape in SHAPES.items():
        logits = 8 * ndimage.gaussian_filter(rng.normal(size=(*shape, 3)), (2, 2, 0))
        models[name] = special.softmax(3 * logits - [0, 0, np.inf], axis=-1)
        truth[name] = (logits + rng.gumbel(size=logits.shape) - [0, 0, 1]).argmax(-1)
    return models, truth


def answer(audit, truth, count):
    for _ in range(count):
        image, pixel = audit.ask()
        audit.answer(truth[image][pixel])
    return audit


def test_each_question_is_drawn_with_the_chance_that_it_states():
    rng, models = np.random.default_rng(0), simulate()[0].values()
    survey = draw(((as_prediction(p), 1) for p in models), 2**15, rng)
    _, first = np.unique(1000 * survey.images + survey.pixels, return_index=True)
    places, chances = (1000 * survey.images + survey.pixels)[first], survey.chances[first]
    assert len(first) == 292 and chances.sum() == pytest.approx(1)
    assert chances.min() > 1 / 3 / 292 and chances.max() > 2 * chances.min()
    pools = [balanced(survey.take(part), rng) for part in np.arange(2**15).reshape(-1, 8)]
    for number in (0, 1, 6):
        asked = np.array([1000 * pool.images[number] + pool.pixels[number] for pool in pools])
        counts = (asked[:, None] == places).sum(axis=0)
        assert stats.chisquare(counts, chances / chances.sum() * len(pools)).pvalue > 0.001


def test_the_first_questions_lie_evenly_over_the_predicted_classes():
    labels = uq.audit(simulate()[0]).survey.labels
    assert np.abs(labels.cumsum() - labels.mean() * np.arange(1, 4097))[:100].max() < 3


def test_the_benchmarks_person_gets_what_a_real_audit_gives():
    from benchmarks.ranges import audit as benchmark

    models, truth = (list(named.values()) for named in simulate())
    estimate, half, _ = 292 * benchmark.simulate(models, truth, pools=1)[:, 0, 99]
    audit = answer(uq.audit(models), truth, 100)
    ends = (estimate + np.outer([0, -1, 1], half)).T.clip(0)
    assert audit.areas().to_numpy()[:, 1:] == pytest.approx(ends[:3], rel=1e-5)
    assert audit.accuracy() == pytest.approx(ends[-1] / 292, rel=1e-5)

    estimate, half, usual = 292 * benchmark.simulate(models, truth, pools=5)[:, :, 99, :3]
    off = np.abs(estimate - np.bincount(np.concatenate(truth, axis=None)))
    assert (off <= half).mean(axis=0).min() >= 0.87 and (usual < half).all()


def test_totals_are_exactly_unbiased_with_missing_pixels_and_pixels_of_different_sizes():
    models, truth = simulate()
    models["west"][:4], sides = np.nan, {"west": 1, "east": 0.5, "north": 3}
    rasters = {k: uq.io.Raster(p, (sides[k],) * 2, bands=True) for k, p in models.items()}
    audit = uq.audit(rasters, questions=20_000)
    survey, names = audit.survey, list(SHAPES)
    _, first = np.unique(1000 * survey.images + survey.pixels, return_index=True)
    assert len(first) == 292 - 40 and audit.unit == "mm²"
    answers = [truth[names[i]].flat[j] for i, j in zip(survey.images, survey.pixels, strict=True)]
    mean = survey.totals() + survey.chances[first] @ survey.terms(np.array(answers))[first]

    true = np.zeros(5)
    for name, p in models.items():
        y, mapped = (labels[~np.isnan(p[..., 0])] for labels in (truth[name], p.argmax(-1)))
        true += sides[name] ** 2 * np.append(np.bincount(y, minlength=4), (y == mapped).sum())
    assert mean == pytest.approx(true, abs=1e-3)


def test_with_equal_chances_and_no_mistake_met_the_interval_is_nearly_wilsons():
    audit = answer(uq.audit(np.tile([1.0, 0], (50, 50, 1))), {0: np.zeros((50, 50), int)}, 200)
    wilson = stats.binomtest(0, 200).proportion_ci(0.9, "wilson").high
    assert audit.areas().high.iloc[1] / 2500 == pytest.approx(wilson, rel=0.02)
    assert audit.accuracy() == pytest.approx((1, 1 - wilson, 1), abs=1e-3)


def test_a_sure_mistake_that_is_met_widens_the_intervals_of_the_other_classes():
    p = np.tile([1.0, 0, 0], (60, 60, 1))
    p[:6] = [0.1, 0.4, 0.5]
    p[:3] = [0.1, 0.5, 0.4]
    audit = answer(uq.audit(p), {0: p.argmax(-1)}, 50)
    while audit.ask().pixel[0] < 20:
        answer(audit, {0: p.argmax(-1)}, 1)
    before = audit.table()["unseen: class 2"].iloc[0]
    audit.answer(1)
    last = audit.table().iloc[-1]
    assert last["unseen: class 2"] == pytest.approx(1 / last.chance) and before < 3600 / 2
    assert last.chance == pytest.approx(1 / 3 / 3600, rel=0.01)


def test_a_class_that_is_never_predicted_could_be_missing_from_the_background():
    p = np.tile([1.0, 0, 0], (60, 60, 1))
    p[:3] = [0.1, 0.9, 0]
    audit = answer(uq.audit(p), {0: p.argmax(-1)}, 100)
    background, drawn, hidden = audit.areas().itertuples()
    assert background.estimate - background.low > 0.9 * hidden.high > 3 * (drawn.high - drawn.low)
    assert 3600 * (audit.accuracy().estimate - audit.accuracy().low) > 0.9 * hidden.high


def test_a_reviewer_recomputes_the_result_from_the_table(tmp_path):
    models, truth = simulate()
    audit = answer(uq.audit(models, spacing=2, class_names=["a", "b", "c"]), truth, 60)
    audit.table().to_csv(tmp_path / "audit.csv")
    table, z = pd.read_csv(tmp_path / "audit.csv"), stats.norm.ppf(0.9)
    wanted = {name: row[1:] for name, row in audit.areas(level=0.8).iterrows()}
    for name, ends in (wanted | {"map is right": 1168 * np.array(audit.accuracy(0.8))}).items():
        is_it = table.answer == (table.mapped if name == "map is right" else name)
        terms = table[f"total: {name}"] + (is_it - table[f"p: {name}"]) * table.area / table.chance
        shift = z**2 * table[f"unseen: {name}"][0] / (2 * 60)
        half = shift + np.hypot(z * terms.sem(), shift)
        assert list(ends) == pytest.approx((terms.mean() + half * np.array([0, -1, 1])).clip(0))
    assert audit.areas().estimate.sum() == pytest.approx(1168) == audit.areas().mapped.sum()


def test_the_advised_answers_about_halve_the_widths():
    models, truth = simulate()
    audit = answer(uq.audit(models), truth, 200)
    before, more, text = audit.areas().eval("high - estimate"), audit.answers_to_halve(), str(audit)
    assert "200 answers" in text and f"About {more} more" in text and "Assumed" in text
    after = answer(audit, truth, more).areas().eval("high - estimate")
    assert (after / before).max() == pytest.approx(0.5, abs=0.06)


def test_cannot_tell_is_a_class_of_its_own():
    models, truth = simulate()
    hidden = {name: np.where(labels == 2, None, labels) for name, labels in truth.items()}
    told, untold = (answer(uq.audit(models), one, 100) for one in (truth, hidden))
    assert "cannot tell" not in told.areas().index and "cannot tell" in str(untold)
    assert untold.areas().loc["cannot tell"].tolist() == pytest.approx(
        told.areas().iloc[2].tolist()
    )
    assert untold.areas().iloc[:2].equals(told.areas().iloc[:2])
    assert (
        untold.accuracy()[:2] == told.accuracy()[:2]
        and untold.accuracy().high > told.accuracy().high
    )


def test_answers_are_checked_and_can_be_taken_back():
    audit = uq.audit(random_model(class_names=["sea", "land", "ice"]), questions=3)
    assert audit.areas()[["low", "high"]].to_numpy().tolist() == [[0, 30]] * 3
    assert audit.table().empty and "0 answers" in str(audit)
    first = audit.ask()
    for wrong in (3, -1, 0.5, "rock", np.nan, [1]):
        with pytest.raises(ValueError, match="label must be"):
            audit.answer(wrong)
    audit.answer("Land")
    audit.undo()
    assert audit.ask() == first and audit.n_answers == 0
    with pytest.raises(ValueError, match="no answer to take back"):
        audit.undo()
    for label in ("ice", np.uint8(0), None):
        audit.answer(label)
    assert audit.table().answer.tolist() == ["ice", "sea", "cannot tell"]
    with pytest.raises(ValueError, match="all 3 are answered"):
        audit.ask()


def test_an_audit_resumes_where_it_stopped(tmp_path):
    (models, truth), path = simulate(), tmp_path / "answers.npz"
    answer(uq.audit(models, answers=path, questions=50), truth, 21).undo()
    resumed = answer(uq.audit(dict(reversed(models.items())), answers=path, rng=7), truth, 10)
    whole = answer(uq.audit(models, questions=50), truth, 30)
    for audit in (resumed, uq.load(path)):
        assert audit.table().equals(whole.table()) and audit.ask() == whole.ask()


def test_a_file_of_version_1_opens():
    audit = uq.load(Path(__file__).parents[1] / "files/audit-1.npz")
    audit.check(simulate()[0])
    assert (audit.n_answers, audit.ask()) == (30, ("east", (5, 9)))
    assert audit.areas().high.tolist() == pytest.approx([110.92, 236.04, 77.14], abs=0.01)


def test_another_data_sets_answers_are_refused_and_no_answer_is_overwritten(tmp_path):
    (models, truth), path = simulate(), tmp_path / "answers.npz"
    audit = answer(uq.audit(models, answers=path, spacing=1), truth, 3)
    for other in (
        simulate(1)[0],
        models | {"west": models["west"][::-1]},
        models | {"south": models["north"]},
        {"west": models["west"]},
        list(models.values()),
    ):
        with pytest.raises(ValueError, match="another data set"):
            uq.audit(other, answers=path)
    with pytest.raises(ValueError, match="pixels of 1 mm²"):
        uq.audit(models, answers=path, spacing=2)
    with pytest.raises(FileExistsError, match="holds 3 answers"):
        uq.audit(models, spacing=1).save(path)
    answer(uq.audit(models, answers=path), truth, 2)  # in another notebook
    with pytest.raises(FileExistsError, match="holds 5 answers"):
        audit.answer(0)
    assert (audit.n_answers, uq.load(path).n_answers) == (3, 5)
    random_model().save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="not audit"):
        audit.save(tmp_path / "model.npz")


def test_models_are_read_once_and_one_at_a_time_from_a_stream_or_a_folder(tmp_path):
    alive = weakref.WeakSet()

    def stream():
        for seed in range(6):
            assert len(alive) <= 2
            alive.add(model := random_model(seed=seed))
            model.save(tmp_path / f"case{seed}.npz")
            yield model

    streamed = uq.audit(stream())
    uq.audit(tmp_path, answers=tmp_path / "answers.npz").answer(0)
    read = uq.audit(tmp_path, answers=tmp_path / "answers.npz")  # which is no image
    streamed.answer(0)
    assert read.ask() == (f"case{streamed.ask().image}", streamed.ask().pixel) and not alive


def test_pixels_that_the_image_lacks_are_never_asked():
    image = np.where(np.indices((6, 5))[0] < 2, np.nan, 1)
    audit = uq.audit(random_model(image=image))
    assert audit.survey.pixels.min() == 10 and audit.survey.totals()[:3].sum() == pytest.approx(20)


def test_what_cannot_be_added_up_is_refused():
    p = simulate()[0]["west"]
    for message, models in {
        "measured in mm², but the first in pixels": [p, uq.io.Raster(p, (1, 1), bands=True)],
        "no pixel to ask about": [],
        "there is no pixel": p * np.nan,
        "give that class another name": random_model(class_names=["sea", "Cannot tell", "ice"]),
        "has the classes": [random_model(class_names=list(names)) for names in ("abc", "bac")],
    }.items():
        with pytest.raises(ValueError, match=message):
            uq.audit(models)
    with pytest.raises(ValueError, match="'cannot tell' is an answer of every audit"):
        uq.audit(p, class_names=["sea", "land", "cannot tell"])
