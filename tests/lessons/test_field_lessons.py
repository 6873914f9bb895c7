"""What a reader is invited to change in lessons 05, 07 and 08."""

import pytest
from scipy.stats import norm

from tests.lessons.running import run_changed

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def test_shape_smoothness_and_level():
    names = run_changed("5", "## Remember", **{"(shape, fwhm, alpha)": "(24, 40), 6, 0.1"})
    assert names["bonferroni"] == pytest.approx(norm.isf(0.1 / 960))
    assert names["by_hand"] == pytest.approx(names["corrected"])
    expected = names["three_terms"](names["heights"]).sum(axis=0)
    assert names["counts"].sum(axis=1) == pytest.approx(expected, abs=0.5)
