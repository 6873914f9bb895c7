"""The first paper's figures, and the pictures and legends under them."""

import numpy as np
import pytest
from matplotlib import pyplot as plt

import uqlib as uq
from tests.models import random_model
from uqlib.viz.pictures import display_range

NAMES = ["_hidden <b>", "$x^$"]
PLOTS = uq.viz.plot_overview, uq.viz.plot_factor_flows, uq.viz.plot_sweeps


@pytest.mark.parametrize("shape", [(30,), (6, 5), (3, 6, 5)])
def test_figures_draw_and_keep_names_as_text(shape, rng):
    image, labels = rng.normal(size=shape), np.zeros((4, *shape))
    model = random_model(shape, 2, 2, image=image, labels=labels, class_names=NAMES)
    for plot in PLOTS:
        axes = plot(model)
        figure = axes.flat[0].figure
        figure.canvas.draw()
        assert [text.get_text() for text in figure.legends[0].get_texts()] == NAMES
        assert plot(model, axes=axes).flat[0] is axes.flat[0]
    left, _ = uq.viz.plot_scores({"varimax": [uq.factors.score_factors(model)]}, taus=[0, 99])
    assert left.lines[0].get_ydata().tolist() == [2, 0]


def test_a_large_volume_shows_a_thinned_slice_in_place_and_the_norms_of_the_whole():
    model = random_model((3, 4, 600), 3, 2)
    (mean,) = uq.viz.plot_overview(model)[0].images
    expected = uq.viz.label_picture(model.predict()[1, ::2, ::2], model.colors)
    assert (mean.get_array() == expected).all()
    assert tuple(mean.get_extent()) == (-0.5, 599.5, 3.5, -0.5)
    titles = [float(ax.get_title().split()[1]) for ax in uq.viz.plot_factor_flows(model)]
    norms = np.abs(uq.flow_probabilities(model)).sum(axis=(0, 1, 2, 3))
    assert titles == pytest.approx(norms, abs=1)


@pytest.mark.parametrize("inches", [3, 8.5])
def test_the_class_legend_fits_its_figure(inches):
    figure = plt.figure(figsize=(inches, 4), layout="constrained")
    uq.viz.class_legend(figure, random_model(classes=7, class_names=uq.datasets.LAND_CLASSES))
    figure.canvas.draw()
    (legend,) = figure.legends
    assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= figure.bbox.width


def test_flow_colours_mix_the_classes_that_gain():
    picture = uq.viz.flow_picture([[-0.3, 0.1, 0.2], [0, 0, 0]], ["white", "red", "blue"])
    assert picture.tolist() == [[51, 0, 102], [0, 0, 0]]


def test_a_piece_of_an_image_is_coloured_as_in_the_whole_and_missing_pixels_are_black(rng):
    image = rng.normal(100, 30, (20, 30))
    image[0, 0] = np.nan
    whole, limits = uq.viz.image_picture(image, (20, 30)), display_range(image, (20, 30))
    assert limits == pytest.approx(np.nanpercentile(image, [0.2, 99.8]))
    assert (uq.viz.image_picture(image[:2, :4], (2, 4), limits=limits) == whole[:2, :4]).all()
    assert not whole[0, 0].any()
