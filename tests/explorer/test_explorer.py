"""The widget without a browser, which is played by `request` and `decode`."""

import gc
import threading
import weakref

import ipywidgets
import nibabel
import numpy as np
import pytest

import uqlib as uq
from tests.models import blocks_model, random_model
from uqlib.explorer import album, patches

TEXT = ["<img src=x onerror=alert(1)></script>", r"_$\broken{$"]


def request(explorer, kind, **content):
    """Send what explorer.js would, and return the reply."""
    replies = []
    explorer.canvas.send = lambda reply, buffers: replies.append(
        reply | {"arrays": dict(zip(reply["buffers"], buffers, strict=True))}
    )
    now = {"image": explorer.canvas.scene["image"], "label": explorer.brush.value}
    message = {"kind": kind, "ticket": "1"} | now | content
    explorer.canvas._handle_custom_msg(message, [])
    return replies[0]


def drag(explorer, factor, value, **stale):
    now = {
        "region": explorer.canvas.marks["region"],
        "revision": explorer.canvas.values["revision"],
    }
    request(explorer, "move", factor=factor, value=value, **(now | stale))


def decode(patch, z):
    """A patch's labels, in plain Python."""
    labels, counts, rivals = (
        np.frombuffer(patch["arrays"][name], "<u2").copy()
        for name in ("leaders", "counts", "rivals")
    )
    scores = np.r_[1, z] @ np.frombuffer(patch["arrays"]["lines"], "<i2").reshape(len(z) + 1, -1)
    for point, own in enumerate(np.split(np.arange(len(rivals)), counts.cumsum(dtype=int)[:-1])):
        if len(own) and scores[own].max() > 0:
            labels[point] = rivals[own[scores[own].argmax()]]
    return labels.reshape(patch["shape"]).squeeze()


def painted(explorer):
    return decode(explorer.canvas.scene["overview"], explorer.canvas.values["z"])


def test_sliders_temperature_and_rotation():
    explorer = uq.explore(random_model(), rng=0)
    explorer.factors.sliders[1].value = 2
    assert explorer.z.tolist() == [0, 2, 0, 0]
    assert np.array_equal(painted(explorer), explorer.model.predict([0, 2, 0, 0]))
    before = explorer.segmentation
    explorer.rotation.value = "varimax"
    assert explorer.model.rotation_name == "varimax" and np.array_equal(painted(explorer), before)
    explorer.temperature.value = 0.5
    assert np.linalg.norm(explorer.z) == pytest.approx(1)
    explorer.sample.click()
    assert np.allclose([slider.value for slider in explorer.factors.sliders], explorer.z)
    explorer.reset.click()
    assert not explorer.z.any() and "100.0%" in explorer.readout.value
    assert explorer.temperature.value == 1


@pytest.mark.parametrize("shape", [(30,), (9, 8), (4, 5, 6)])
def test_the_canvas_has_what_it_takes_to_follow_any_slider(shape, rng):
    model = random_model(shape, 5)
    explorer = uq.explore(uq.FactorModel(8 * model.mean, model.loadings / 2, class_axis=-1))
    request(explorer, "click", pixel=patches.padded([2] * len(shape), 0))
    request(explorer, "box", box=patches.padded([[1, 4]] * len(shape), [0, 1]))
    assert explorer.region.value == 0 and len(explorer.state.clicks) == 1
    for region in 0, -1:
        explorer.region.value = region
        scene = explorer.canvas.scene
        for factor in [0, 1, 2, 3] * 3:
            drag(explorer, factor, rng.choice([-4.0, 4.0]))  # the corners need the most rivals
            assert np.array_equal(painted(explorer), explorer.segmentation)
        assert explorer.canvas.scene is scene  # nothing was sent again
    explorer.z = [40, 0, -40, 0]  # beyond the sliders' ends
    assert np.array_equal(painted(explorer), explorer.segmentation)
    assert not explorer.message.value


def test_a_move_is_sent_back_only_if_python_moved_meanwhile():
    explorer = uq.explore(random_model())
    revision = explorer.canvas.values["revision"]
    drag(explorer, 0, 1.5)
    assert explorer.canvas.values == {"z": [1.5, 0, 0, 0], "revision": revision}
    assert explorer.factors.sliders[0].value == 1.5
    explorer.z = [0, 1, 0, 0]
    drag(explorer, 2, -1, revision=revision)
    assert explorer.canvas.values == {"z": [0, 1, -1, 0], "revision": revision + 2}


def test_thin_things_survive_a_coarse_patch(monkeypatch):
    monkeypatch.setattr("uqlib.explorer.canvas.OVERVIEW", patches.Budget(200, 10**6))
    mean = np.full((70, 101, 1), -3.0)
    mean[:, 45] = 3
    explorer = uq.explore(uq.FactorModel(mean, np.full((70, 101, 1, 1), 0.1)))
    step = explorer.canvas.scene["overview"]["step"]
    assert step == 7 and np.flatnonzero(painted(explorer).all(axis=0)).tolist() == [45 // step]
    close = request(explorer, "view", box=[[0, 1], [10, 20], [40, 50]], step=1)
    assert np.array_equal(decode(close, [0]), explorer.segmentation[10:20, 40:50])


def test_a_patch_gives_up_implausible_sliders_before_pixels(monkeypatch, rng):
    model = random_model((40, 40), 5, 12)
    explorer = uq.explore(uq.FactorModel(12 * model.mean, model.loadings), rotation="as given")
    size = len(explorer.canvas.scene["overview"]["arrays"]["lines"]) // 2
    monkeypatch.setattr("uqlib.explorer.canvas.DETAIL", patches.Budget(1600, 0.9 * size))
    patch = request(explorer, "view", box=[[0, 1], [0, 40], [0, 40]], step=1)
    assert (patch["step"], patch["radius"]) == (1, 6)
    for z in rng.normal(size=(5, 12)):
        z = (6 * z / np.linalg.norm(z)).clip(-4, 4)
        assert np.mean(decode(patch, z) != explorer.model.predict(z)) < 1e-3
    explorer.z = np.full(12, 3)
    wider = request(explorer, "view", box=[[0, 1], [0, 20], [0, 40]], step=1)
    assert np.array_equal(decode(wider, explorer.z), explorer.segmentation[:20])


def test_clicks_undo_and_names_that_stay_text(tmp_path):
    explorer = uq.explore(blocks_model(class_names=TEXT))
    explorer.brush.value = 1
    explorer.canvas.on_click((6, 1))
    assert explorer.state.clicks == {(6, 1): 1} and painted(explorer)[6, 1] == 1
    explorer.z = -40 * np.sign(explorer.z.round(3))
    assert "1 of 1 clicks no longer holds" in explorer.readout.value
    assert not explorer.canvas.marks["clicks"][0]["holds"]
    explorer.export(tmp_path / "page.html")
    shown = [explorer.readout.value, *(card.html for card in explorer.factors.cards)]
    assert all(
        "<img src=x" not in text for text in [*shown, (tmp_path / "page.html").read_text("utf-8")]
    )
    explorer.undo.click()
    explorer.undo.click()
    assert not painted(explorer).any() and explorer.undo.disabled
    explorer.redo.click()
    assert explorer.canvas.marks["clicks"] == [{"pixel": [0, 6, 1], "label": 1, "holds": True}]


@pytest.mark.parametrize("bands", [(), (1,), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_the_image_is_shown_as_in_figures(bands, dtype, rng):
    image = rng.integers(0, 200, (6, 5, *bands)).astype(dtype)
    sent = uq.explore(random_model(image=image), rotation="as given").canvas.scene["overview"]
    assert sent["arrays"]["image"] == uq.viz.image_picture(image, (6, 5)).tobytes()


def test_hovering_gives_the_expected_softmax():
    explorer = uq.explore(model := random_model())
    about, wanted = request(explorer, "pixel", pixel=[0, 2, 3]), model.probabilities()[2, 3]
    assert about["classes"] == np.argsort(-wanted).tolist()
    assert np.allclose(about["percents"], 100 * wanted[about["classes"]], atol=1)


def test_sliders_are_named_after_their_flows():
    mean, loadings = np.zeros((30, 30, 3)), np.zeros((30, 30, 3, 4))
    mean[..., 0] = 1
    loadings[:8, :8, 1, 0], loadings[22:, :, 2, 1], loadings[12:18, 12:18, 1, 2] = 2, -2, 2
    names = ["forest", "developed", "water"]
    model = uq.FactorModel(mean, loadings, class_names=names)
    assert [card.name for card in uq.explore(model, rotation="as given").factors.cards] == [
        "forest → developed, top left",
        "water → forest, bottom",
        "forest → developed, centre",
        "moves nothing",
    ]


def test_a_cluster_leads_to_its_slider_and_says_which_way(rng):
    model = uq.rotate(blocks_model(class_names=["sea", "land"])).model
    observed, *reference = rng.normal(size=(100, 12, 12))
    observed[9:11, 2:8] += 50
    result = uq.significant_regions(observed, reference)
    row = uq.explain_clusters(result, model).iloc[0]
    assert (row.cluster, row.from_class, row.to_class) == (1, "sea", "land")
    assert row.share > 0.99 and row.pixels_moved == pytest.approx(12 * 0.184, rel=0.03)  # Φ(−0.9)
    for sign, way in (1, "right"), (-1, "left"):
        explorer = uq.explore(model.rotated(sign * np.eye(model.rank)), result=result)
        explorer.cluster.value = 1
        assert explorer.factors.main.children == (explorer.factors.rows[row.factor],)
        assert f"z[{row.factor}] to the {way} for sea → land" in explorer.explanation.value
        assert explorer.canvas.target["box"] == [(0, 1), (9, 11), (2, 8)]
        explorer.factors.sliders[row.factor].value = 2 * sign
        assert explorer.segmentation[result.mask].all()


def test_volumes_keep_their_slices_and_use_their_spacing(tmp_path):
    volume = random_model((4, 5, 6), classes=2, rank=2)
    image = nibabel.Nifti1Image(np.zeros(volume.shape), np.diag([5000, 2000, 10000, 1]))
    image.header.set_xyzt_units("micron")
    nibabel.save(image, tmp_path / "scan.nii")
    explorer = uq.explore([volume, volume], image=[tmp_path / "scan.nii", None])
    assert explorer.canvas.scene["spacing"] == [5, 2, 10]
    assert "Volume in mL (whole volume)" in explorer.readout.value
    assert f">{volume.predict().sum() / 10:.3f}<" in explorer.readout.value
    explorer.slice.value, explorer.axis.value = 3, 2
    explorer.slice.value, explorer.rotation.value, explorer.chooser.value = 5, "varimax", 1
    assert [slider.value for slider in explorer.slices] == [3, 2, 5]
    assert "Volume in voxels (whole volume)" in explorer.readout.value
    assert "Area in mm²" in uq.explore(random_model(), spacing=0.5).readout.value


def test_ranges_say_what_they_are_and_follow_later_if_slow(monkeypatch, tmp_path):
    model = random_model()
    low, high = uq.viz.ExplorerState(model).area_intervals[0]
    own = uq.explore(model).readout.value
    assert f">{low}–{high}<" in own and "own 90% range, not calibrated" in own

    calibration = uq.calibrate([model] * 9, model.sample(9, rng=0), level=0.8)
    calibration.save(tmp_path / "calibration.npz")
    monkeypatch.setattr(album, "QUICK", 0)
    monkeypatch.setattr(album, "HEAD_START", 0)
    go, area_range = threading.Event(), type(calibration).area_range
    monkeypatch.setattr(type(calibration), "area_range", lambda *a: go.wait(60) and area_range(*a))
    explorer = uq.explore(model, calibration=tmp_path / "calibration.npz")
    assert ">…<" in explorer.readout.value
    worker = next(thread for thread in threading.enumerate() if thread.name == "uqlib ranges")
    go.set()
    worker.join()
    low, high = calibration.area_range(model)[0]
    assert f">{low:.0f}–{high:.0f}<" in explorer.readout.value
    assert "80% range, calibrated on 9 images" in explorer.readout.value
    with pytest.raises(ValueError, match="calibration is for 3 classes"):
        uq.explore(blocks_model(), calibration=calibration)


def test_saving_and_loading_from_the_widget(in_an_empty_folder):
    model = random_model()
    model.save("model.npz")
    explorer = uq.explore(model)
    explorer.z = [1, -2, 9, 0]
    request(explorer, "save", name="setting")  # Enter
    saved = uq.load("setting.npz")
    assert saved.z.tolist() == [1, -2, 9, 0]
    assert np.array_equal(model.rotated(saved.rotation).predict(saved.z), saved.segmentation)
    explorer.reset.click()
    explorer.save_button.click()
    assert "exists already" in explorer.message.value and uq.load("setting.npz").z.any()
    explorer.load_button.click()
    assert explorer.z.tolist() == [1, -2, 9, 0] and explorer.replace_button.layout.display == "none"
    explorer.undo.click()
    explorer.save_button.click()
    assert explorer.replace_button.layout.display is None
    explorer.replace_button.click()
    assert not uq.load("setting.npz").z.any()
    uq.io.write("other.png", np.zeros((2, 2)))
    explorer.save_button.click()
    explorer.filename.value = "other.png"
    explorer.replace_button.click()  # what was agreed to is another file
    assert uq.io.read_map("other.png").shape == (2, 2)
    for name, message in (" ", "type a file name"), ("model.npz", "never replaced"):
        explorer.filename.value = name
        explorer.save_button.click()
        assert (
            message in explorer.message.value and explorer.replace_button.layout.display == "none"
        )


def test_many_images_keep_their_edits_and_no_click_lands_on_another(tmp_path):
    random_model((30,), rank=6).save(tmp_path / "line.npz")
    (tmp_path / "bad.npz").write_bytes(b"PK")
    explorer = uq.explore([random_model((4, 5, 6)), tmp_path / "line.npz", tmp_path / "bad.npz"])
    request(explorer, "click", pixel=[3, 0, 5])
    explorer.chooser.value = 1
    assert explorer.z.shape == (6,) and not explorer.message.value
    request(explorer, "click", pixel=[0, 0, 1], image=0)
    assert not explorer.state.clicks and "previous image" in explorer.message.value
    request(explorer, "click", pixel=[0, 0, 7])
    line, loadings = explorer.segmentation, weakref.ref(explorer.state.given.loadings)
    explorer.chooser.value = 2
    assert "bad.npz" in explorer.message.value and explorer.chooser.value == 1
    explorer.chooser.value = 0
    gc.collect()
    assert list(explorer.state.clicks) == [(3, 0, 5)] and loadings() is None
    explorer.chooser.value = 1
    assert np.array_equal(explorer.segmentation, line) and explorer.state.can_undo


def test_a_folder_opens_by_name_or_by_expected_error(tmp_path):
    model = random_model()
    for name, sureness in ("2", 9), ("10", 0.1), ("1", 2):
        uq.FactorModel(sureness * model.mean, model.loadings).save(tmp_path / f"{name}.npz")
    explorer = uq.explore(tmp_path)
    assert [name for name, _ in explorer.chooser.options] == ["1.npz", "2.npz", "10.npz"]
    explorer.chooser.value = 2
    explorer.z = [1, 0, 0, 0]
    explorer.save(tmp_path / explorer.filename.value)
    again = uq.explore(tmp_path, setting=tmp_path, order="expected_error")
    assert [name.split()[0] for name, _ in again.chooser.options] == ["10.npz", "1.npz", "2.npz"]
    assert again.z.tolist() == [1, 0, 0, 0]
    again.chooser.value = 1
    assert not again.z.any() and not again.message.value


def test_files_are_paired_by_name_or_refused(in_an_empty_folder, tmp_path):
    model, folder = random_model(), tmp_path / "images"
    folder.mkdir()
    for shade, name in enumerate(["West_0000.png", "east.png", "east_2.png"]):
        uq.io.write(folder / name, np.full(model.shape, shade))
    for name in "west", "east", "north":
        model.save(f"{name}.npz")
    pair = ["west.npz", "east.npz"]
    for models in pair, dict.fromkeys(["west", "east"], model):
        for images in folder, uq.io.read_images(folder):
            explorer = uq.explore(models, image=images)
            assert (explorer.model.image == 0).all()
            explorer.chooser.value = 1
            assert (explorer.model.image == 1).all()
    assert (uq.explore("east.npz", image=folder).model.image == 1).all()
    with pytest.raises(ValueError, match=r"for north\.npz there is no file of its own"):
        uq.explore([*pair, "north.npz"], image=folder)
    uq.io.write(folder / "west_0001.png", np.zeros(model.shape))
    with pytest.raises(ValueError, match=r"West_0000\.png', 'west_0001\.png"):
        uq.explore(pair, image=folder)


def test_closing_frees_the_models_and_every_widget(tmp_path):
    random_model().save(tmp_path / "model.npz")
    registry = ipywidgets.widgets.widget._instances
    before = set(registry)
    explorer = uq.explore(tmp_path / "model.npz")
    explorer.canvas.on_click((1, 1))
    arrays = [weakref.ref(model.loadings) for model in (explorer.state.given, explorer.model)]
    explorer.close()
    gc.collect()
    assert all(array() is None for array in arrays) and set(registry) == before
    with pytest.raises(ValueError, match="closed"):
        explorer.save(tmp_path / "late.npz")


def test_a_static_display_is_the_exported_page(monkeypatch):
    explorer = uq.explore(random_model((6, 5)))
    plain = "Explorer(FactorModel(shape=(6, 5), classes=3, rank=4, rotation='fp-quartimax'))"
    assert explorer._repr_mimebundle_()["text/plain"] == plain
    monkeypatch.setenv("UQLIB_STATIC", "1")
    bundle = explorer._repr_mimebundle_()
    assert bundle.pop("text/html").startswith("<iframe") and bundle == {"text/plain": plain}


@pytest.mark.parametrize("shape", [(30,), (6, 5), (3, 6, 5)])
def test_figures_draw_and_keep_names_as_text(shape, rng):
    details = {
        "image": rng.normal(size=shape),
        "labels": np.zeros((4, *shape)),
        "class_names": TEXT,
    }
    model = random_model(shape, 2, 2, **details)
    for plot in (uq.viz.plot_overview, uq.viz.plot_factor_flows, uq.viz.plot_sweeps):
        axes = plot(model)
        figure = axes.flat[0].figure
        figure.canvas.draw()
        assert [text.get_text() for text in figure.legends[0].get_texts()] == TEXT
        assert plot(model, axes=axes).flat[0] is axes.flat[0]
    scores = uq.factors.score_factors(model)
    left, _ = uq.viz.plot_scores({"varimax": [scores]}, taus=[0, 99])
    assert left.lines[0].get_ydata().tolist() == [2, 0]


def test_flow_colours_mix_the_classes_that_gain():
    picture = uq.viz.flow_picture([[-0.3, 0.1, 0.2], [0, 0, 0]], ["white", "red", "blue"])
    assert picture.tolist() == [[51, 0, 102], [0, 0, 0]]


def test_a_live_figure_redraws_and_shows_errors():
    live = uq.viz.live_figure(lambda f, x: f.suptitle(1 / x), x=ipywidgets.IntSlider(1))
    first, live.controls["x"].value = live.picture.value, 2
    assert live.picture.value != first
    live.controls["x"].value = 0
    assert "ZeroDivisionError" in live.message.value
