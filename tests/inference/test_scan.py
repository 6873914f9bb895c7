import pickle

import numpy as np
import pytest
from scipy import ndimage, special, stats

import uqlib as uq
from uqlib import rft


def heavy_tailed(n, shape, rng=0):
    fields = rft.simulate(4 * n, shape, fwhm=5, rng=rng).reshape(4, n, *shape)
    return fields[0] / np.sqrt(np.square(fields[1:]).mean(axis=0))


@pytest.mark.parametrize("signs", [(1,), (-1,), (1, -1)])
@pytest.mark.parametrize("shape", [(40,), (9, 11), (6, 5, 7)])
def test_scan_matches_brute_force(shape, signs):
    maps = heavy_tailed(20, shape).round(1)  # with ties
    maps[0] += 2 * signs[-1] * (np.indices(shape) < 4).all(axis=0)
    box = np.full((1,) + (5,) * len(shape), 5.0 ** -len(shape))
    z = (maps - maps.mean(axis=0)) / np.sqrt(maps.var(axis=0) + 0.05 * maps.var(axis=0).mean())
    ranks = special.ndtri((stats.rankdata(maps, axis=0) - 0.5) / 20)
    scores = []
    for view in (z, *(ndimage.convolve(v, box, mode="constant") for v in (z, ranks))):
        view = np.max([sign * view for sign in signs], axis=0).round(10)
        peaks = view.reshape(20, -1).max(axis=1)
        tie = (view - peaks.mean()) / (2 * 20**0.5 * peaks.std())
        scores.append(tie - (peaks >= view[..., None]).sum(axis=-1))
    covering = ndimage.maximum_filter(np.maximum(*scores[1:]), box.shape)
    evidence = np.maximum(scores[0], covering)
    best = evidence.reshape(20, -1).max(axis=1)
    side = {(1,): "greater", (-1,): "less", (1, -1): "two-sided"}[signs]
    for i in range(3):
        result = uq.significant_regions(
            maps[i], np.delete(maps, i, 0), inference="scan", alternative=side, alpha=0.3
        )
        expected = (1 + (np.delete(best, i) >= evidence[i][..., None]).sum(axis=-1)) / 20
        assert np.allclose(result.p_values, expected)
        assert np.array_equal(result.mask, expected <= 0.3)
        oriented = np.max([sign * z[i] for sign in signs], axis=0)
        assert np.array_equal(result.pixelwise, oriented > signs[0] * result.threshold + 1e-9)


@pytest.mark.parametrize("aligned", [True, False])
def test_each_map_takes_a_rank_of_its_own(aligned):
    maps, mask = heavy_tailed(20, (12, 12)).astype(np.float32), np.tri(12, dtype=bool)
    maps[:, 5] = 0
    maps[3, 5, 2] = 4  # a pixel where one map alone differs
    options = {"aligned": aligned, "inference": "scan", "mask": mask}
    p = [
        uq.significant_regions(m, np.delete(maps, i, 0), **options).p_value
        for i, m in enumerate(maps)
    ]
    assert np.allclose(np.sort(p), np.arange(1, 21) / 20)


def test_scan_finds_what_wild_pixels_hide_from_peaks():
    maps = heavy_tailed(119, (24, 24))
    maps[99:, 8:16, 8:16] += 8
    found = {}
    for inference in ("peak", "scan"):
        fitted = pickle.loads(pickle.dumps(uq.fit_reference(maps[:99], inference=inference)))
        found[inference] = sum(fitted.test(m).mask[8:16, 8:16].any() for m in maps[99:])
    assert found["peak"] <= 3 and found["scan"] >= 15


@pytest.mark.parametrize("window", [3, 7])
def test_result_and_figure_say_that_a_window_vouches_only_for_itself(window):
    maps = rft.simulate(60, (24, 24), fwhm=2, rng=0)
    maps[0, 8:16, 8:16] -= 4
    options = {"inference": "scan", "window": window, "alternative": "two-sided"}
    result = uq.significant_regions(maps[0], maps[1:], **options)
    centres = np.zeros((24, 24), bool)
    centres[tuple(result.window_centres.T)] = True
    windows = ndimage.binary_dilation(centres, np.ones((window, window)))
    assert centres.any() and np.array_equal(result.mask, windows | result.pixelwise)
    assert result.below[windows].all() and (result.statistic[windows] > 0).any()
    assert result.clusters["p_value"].min() == result.p_value
    assert f"window of {window}×{window} pixels holds some signal" in str(result)
    ax = result.plot()
    assert "anywhere in it" in ax.get_legend().get_texts()[1].get_text()
    assert np.allclose(ax.patches[0].get_center()[::-1], result.window_centres[0])
    assert ax.patches[0].get_width() == window


def test_clear_errors():
    maps = heavy_tailed(20, (8, 8))
    with pytest.raises(ValueError, match="needs a resampling method, 'rank'"):
        uq.fit_reference(maps, method="rft", inference="scan")
    with pytest.raises(ValueError, match="window must be odd"):
        uq.fit_reference(maps, inference="scan", window=4)
    with pytest.raises(ValueError, match="inference must be one of 'peak', 'cluster', got"):
        uq.compare_models(maps[:10], maps[10:], inference="scan")
