"""What a reader is invited to change in lessons 05 and 07."""

import numpy as np
import pytest
from scipy.stats import norm

import uqlib as uq
from tests.lessons.running import run_changed

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
SETTINGS = "(shape, fwhm, alpha)"


@pytest.mark.parametrize(("shape", "fwhm", "alpha"), [((24, 96), 4, 0.1), ((96, 24), 12, 0.01)])
def test_shape_smoothness_and_level(shape, fwhm, alpha):
    names = run_changed("5", "## References", **{SETTINGS: repr((shape, fwhm, alpha))})
    assert names["bonferroni"] == pytest.approx(norm.isf(alpha / 2304))
    assert names["by_hand"] == pytest.approx(names["corrected"])
    assert names["corrected"] < names["bonferroni"]
    error = np.sqrt(alpha * (1 - alpha) / len(names["maxima"]))
    assert np.mean(names["maxima"] > names["corrected"]) < alpha + 3 * error


def test_a_setting_beyond_its_range_gets_the_range():
    with pytest.raises(ValueError, match="fwhm 4 to 12"):
        run_changed("5", "## Any false alarm", **{SETTINGS: "(64, 64), 40, 0.05"})


@pytest.mark.parametrize("strength", [0.3, 0.9])
def test_how_uneven_the_curves_are(strength, monkeypatch):
    fit = uq.fit_warp  # the opening picture's warp has no part in this
    monkeypatch.setattr(uq, "fit_warp", lambda maps, rng: fit(maps[:8], steps=1, rng=rng))
    names = run_changed("7", "### JD prevents folds", strength=str(strength))
    assert np.interp(0, names["line"], names["inverse"]) > 0.1
    steepness = np.diff(names["evened"]).std(axis=0)
    assert steepness[:20].mean() == pytest.approx(steepness[-20:].mean(), rel=0.1)
    assert names["distances"][-1] < names["distances"][0] / 3
