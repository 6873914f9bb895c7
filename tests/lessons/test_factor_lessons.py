"""What a reader is invited to change in lessons 00 to 04 and 11."""

import numpy as np
import pytest
from scipy.stats import norm

from tests.lessons.running import run_changed

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def test_rank_and_block():
    names = run_changed("1", "## A real network", rank="1", block="4")
    assert names["learnt"].loadings.shape == (12, 2, 1)
    assert names["share_like_a_rater"](names["learnt"].sample(1000, rng=0)) > 0.9


def test_another_leader_parallel_lines_and_a_class_that_never_wins():
    lines = {"mean": "np.array([0.0, 1, -1, 1, -9])", "slope": "np.array([1.0, 0, 1, 0, 0.5])"}
    names = run_changed("2", "## A whole image", **lines)
    expected = [norm.sf(1), -norm.sf(1), 0, 0, 0]
    assert names["pixel_flow"](names["mean"], names["slope"]) == pytest.approx(expected)
    assert names["won"] == pytest.approx(np.add(expected, [0, 1, 0, 0, 0]), abs=0.01)
