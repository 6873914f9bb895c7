import numpy as np
import pytest

import uqlib as uq
from benchmarks.data import networks as paper_data
from benchmarks.ranges import coverage as paper_calibration
from benchmarks.sliders import clicks as paper_clicks
from benchmarks.sliders import paper
from tests.models import blocks_model, random_model


def test_a_camvid_folder_gives_the_packed_frames(shared):
    images, labels = paper_data.read_camvid_folder(shared / "data/camvid_full", "test")
    packed = np.load(shared / "data/camvid_120x160.npz")
    names = [name.removesuffix(".png") for name in packed["name"]]
    at = [names.index(file.stem) for file in sorted((shared / "data/camvid_full/test").iterdir())]
    assert np.abs(images - packed["images"][at].astype(float)).mean() < 3
    assert (labels == packed["labels"][at]).mean() > 0.95


@pytest.mark.parametrize("tool", [paper_clicks.edit, paper_clicks.factors_alone])
def test_simulated_clicks_fix_one_band_each(tool):
    outline = np.zeros((12, 12), int)
    outline[:4] = outline[8:] = 1
    assert paper_clicks.simulate(blocks_model(), outline, tool) == [0, 0.5] + [1] * 9


def test_the_simulated_user_clicks_the_middle_of_the_thickest_error():
    outline, seen = np.zeros((12, 12), int), []
    outline[1:4, 1:11] = outline[6:11, 3:8] = 1

    def tool(model, clicks):
        seen.append(list(clicks)[-1])
        return paper_clicks.brush(model, clicks, radius=3)

    assert paper_clicks.simulate(blocks_model(), outline, tool)[1] == 25 / 59
    assert seen[0] == (8, 5)


def test_the_benchmarks_shortcut_measures_what_a_calibration_gives(rng):
    models = [random_model(seed=seed, labels=rng.integers(3, size=(6, 5))) for seed in range(25)]
    images = [paper_calibration.summarise(model, model.labels, 0) for model in models]
    calibration, new = uq.calibrate(models[:15]), models[15:]
    low, high = np.array([calibration.area_range(model) for model in new]).T
    true = np.transpose([np.bincount(model.labels.ravel(), minlength=3) for model in new])
    sets = np.array([calibration.label_sets(model) for model in new])
    held = np.take_along_axis(sets, np.array([model.labels for model in new])[..., None], -1)
    ranges, *_, label_sets = paper_calibration.one_split(images[:15], images[15:])
    assert ranges == pytest.approx([((low <= true) & (true <= high)).mean(), (high - low).mean()])
    assert label_sets == pytest.approx([held.mean(), sets.sum(axis=-1).mean()])


@pytest.mark.parametrize("part, row", [("clicks", "| edit | 0."), ("rotations", "| sparsity | ")])
def test_a_part_runs_alone_and_resumes(part, row, tmp_path, capsys, monkeypatch):
    argv = ["--parts", part, "--data", "landsat", "--every", "12", "--jobs", "1"]
    paper.main([*argv, "--output", str(tmp_path)])
    first = capsys.readouterr().out
    monkeypatch.setitem(paper.BY_IMAGE, part, None)
    paper.main([*argv, "--output", str(tmp_path)])
    assert row in first and capsys.readouterr().out == first
