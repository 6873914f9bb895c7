"""Lessons 10 and 13 at the ends of the ranges that they invite."""

import numpy as np
import pytest

from tests.lessons.running import run_changed


@pytest.mark.parametrize("level, name", [(0.95, "Forest"), (0.5, "sediment")])
def test_ranges_and_sets_by_hand_are_uqlibs_at_any_level(level, name):
    names = run_changed("10", "## Which images should", LEVEL=str(level), CLASS=repr(name))
    assert np.array_equal(names["ends"].clip(0, 1024).round(), names["calibrated"][names["first"]])
    assert names["cut"] == pytest.approx(names["nodule_calibration"].class_cuts[1], rel=0.02)
    assert 1 - names["missed"](np.s_[150:], names["cut"]).mean() > level - 0.03


@pytest.mark.parametrize("answers", [20, 2000])
def test_the_audits_run_with_few_answers_and_with_many(answers):
    names = run_changed("13", "## Remember", ANSWERS=str(answers))
    assert names["opening"].n_answers == names["again"].n_answers == answers
    assert names["forest"] == pytest.approx(names["audit"].areas().estimate["forest"])


@pytest.mark.parametrize(
    "lesson, change, limit",
    [
        ("10", {"LEVEL": "0.99"}, "from 0.5 to 0.95"),
        ("13", {"ANSWERS": "5000"}, "from 20 to 2,000"),
    ],
)
def test_a_value_out_of_range_is_told_the_limit(lesson, change, limit):
    with pytest.raises(ValueError, match=limit):
        run_changed(lesson, "## Remember", **change)
