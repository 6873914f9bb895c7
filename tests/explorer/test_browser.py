"""The explorer in Chromium: in one JupyterLab that all tests share, and as an exported page."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import uqlib as uq
from tests import lab as jupyter
from tests.conftest import unavailable
from tests.explorer.test_explorer import TEXT
from tests.lab import settle
from tests.models import random_model
from uqlib.explorer.patches import LEVELS, Budget
from uqlib.viz.pictures import label_picture

expect.set_options(timeout=1000 * jupyter.PATIENCE)
START = "import numpy as np, uqlib as uq\nfrom tests.models import *\n"


@pytest.fixture(scope="module")
def browser():
    if not jupyter.CHROMIUM:
        unavailable("no Chromium on PATH or in UQLIB_CHROMIUM, so the browser tests cannot run")
    with jupyter.browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def tile():
    return uq.rotate(uq.datasets.landsat_predictions(1)[0]).model


@pytest.fixture(scope="module")
def server(browser, tile, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    tile.save(folder / "tile.npz")
    with jupyter.running(browser, folder) as lab:
        yield lab


@pytest.fixture
def lab(server):
    yield server
    server.evaluate("None", after="explorer.close()")
    assert not [error for error in server.page.errors if "blob:" in error]  # the module's own


@pytest.fixture
def offline(browser, tmp_path):
    """Opens an explorer's exported page with the network off."""
    page, requests = jupyter.new_page(browser, offline=True), []
    page.on("request", lambda request: requests.append(request.url))

    def show(explorer):
        explorer.export(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        settle(page)
        return page

    yield show
    page.close()
    assert not page.errors and all(url.startswith(("file:", "data:")) for url in requests)


def labels(page):
    """The labels that the browser has computed for a small image."""
    flat, shape = page.evaluate("[[...view.overview.labels], view.overview.shape]")
    return np.reshape(flat, shape).squeeze()


def canvas(page, layer=".uq-segmentation"):
    """What is painted, as RGBA."""
    url = page.locator(layer).evaluate("canvas => canvas.toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))


def on_stage(page, pixel):
    """The x and y of a pixel's centre, from the stage's corner."""
    middle = [[at + 0.5] * 2 for at in (0, *pixel)[-3:]]
    return np.array(page.evaluate("box => view.camera.rectangle(box).slice(0, 2)", middle))


def on_screen(page, pixel):
    box = page.locator(".uq-stage").bounding_box()
    return (on_stage(page, pixel) + [box["x"], box["y"]]).tolist()


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def drag_slider(page, row, distance):
    box = page.locator(".uq-factor .noUi-handle").nth(row).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    drag(page, (x, y), (x + distance, y))
    settle(page)


def changing(page, action):
    """Do something after which Python sends z, and wait for the picture."""
    before = page.evaluate("view.model.get('values').revision")
    action()
    page.wait_for_function("before => view.model.get('values').revision > before", arg=before)
    settle(page)


def button(page, name):
    return page.locator(".uq-explorer").get_by_role("button", name=name, exact=True)


def agreed(lab):
    """Python's z and segmentation, having checked that the browser shows them."""
    z, segmentation = lab.evaluate("[explorer.z.tolist(), explorer.segmentation.tolist()]")
    assert np.mean(labels(lab.page) != segmentation) < 1e-3
    shown = lab.page.locator(".uq-area").all_inner_texts()
    counts = np.bincount(np.ravel(segmentation), minlength=len(shown))
    assert np.allclose([int(text.replace(",", "")) for text in shown], counts, atol=16)
    return z, segmentation


def test_sliders_clicks_and_regions_are_undone_one_gesture_at_a_time(lab):
    lab.show(START + "explorer = uq.explore('tile.npz')\nexplorer")
    page, trail = lab.page, [agreed(lab)]
    page.get_by_label("click to set").select_option(label="water")
    box = [on_screen(page, corner) for corner in ((60, 10), (120, 70))]

    def draw_region():
        button(page, "Region").click()
        drag(page, *box)

    for gesture in (
        lambda: drag_slider(page, 0, 30),
        lambda: drag_slider(page, 0, -12),
        lambda: changing(page, lambda: page.mouse.click(*on_screen(page, (80, 40)))),
        lambda: drag_slider(page, 1, 25),
        lambda: changing(page, draw_region),
        lambda: drag_slider(page, 0, 45),
    ):
        gesture()
        trail.append(agreed(lab))
    z = np.array([z for z, _ in trail])
    assert z[1, 0] > z[2, 0] > 0 and z[4, 1] > z[3, 1] and trail[3][1][80][40] == 5
    assert lab.evaluate("explorer.state.clicks") == {(80, 40): 5}
    rows, columns = np.nonzero(np.not_equal(trail[5][1], trail[6][1]))
    assert rows.min() >= 60 and rows.max() <= 120 and columns.min() >= 10 and columns.max() <= 70

    for expected in trail[-2::-1]:
        changing(page, button(page, "Undo").click)
        assert agreed(lab) == expected
        value = page.locator(".uq-factor .noUi-handle").first.get_attribute("aria-valuenow")
        assert abs(float(value) - lab.evaluate("explorer.factors.sliders[0].value")) < 0.051
    expect(button(page, "Undo")).to_be_disabled()
    changing(page, button(page, "Redo").click)
    assert agreed(lab) == trail[1]


def test_sliders_work_while_the_kernel_does_not_answer(lab):
    lab.show(START + "explorer = uq.explore('tile.npz')\nexplorer")
    page, before = lab.page, canvas(lab.page)
    hold = """
import threading
held, done = threading.Event(), threading.Event()
def hold():
    with explorer._lock:
        held.set()
        while not __import__('os').path.exists('go'):
            done.wait(0.05)
threading.Thread(target=hold).start()
held.wait()
"""
    lab.evaluate("None", after=hold)
    handle = page.locator(".uq-factor .noUi-handle").first
    for _ in range(3):
        handle.press("PageUp")
    page.wait_for_function("view.z[0] > 1 && !view.frame")
    assert (canvas(page) != before).any()
    expect(page.locator(".uq-status")).to_have_text("Waiting for Python…")
    (lab.folder / "go").touch()
    settle(page)
    assert agreed(lab)[0][0] == page.evaluate("view.z[0]")


def test_the_keyboard_alone_can_edit_and_save(lab):
    lab.show(START + "explorer = uq.explore(random_model((20, 20)), rng=0)\nexplorer")
    page, keys = lab.page, lab.page.keyboard

    def tab_to(selector):
        for _ in range(30):
            keys.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    page.get_by_label("click to set").focus()
    keys.press("End")
    jupyter.until(lambda: lab.evaluate("explorer.brush.value") == 2)
    tab_to(".uq-stage")
    for key in "ArrowUp", "ArrowUp", "ArrowRight":
        keys.press(key)
    expect(page.locator(".uq-tip")).to_contain_text("probabilities")
    expect(page.locator(".uq-tip")).to_contain_text("(8, 11)")
    changing(page, lambda: keys.press("Enter"))
    assert lab.evaluate("explorer.state.clicks") == {(8, 11): 2}
    changing(page, lambda: [keys.press(key) for key in ("b", *["Shift+ArrowLeft"] * 2, "b")])
    keys.press("+")
    page.wait_for_function("view.camera.zoom > 1")

    tab_to(".uq-factor .noUi-handle")
    assert "→" in page.evaluate("document.activeElement.ariaLabel")
    for _ in range(2):
        keys.press("ArrowRight")
        settle(page)
    assert lab.evaluate("float(explorer.state.regions[0].z[0])") == 0.2
    changing(page, lambda: keys.press("Control+z"))
    assert lab.evaluate("float(explorer.state.regions[0].z[0])") == 0.1
    tab_to("input[type=text]")
    keys.press("Control+a")
    keys.type("keys.npz")
    keys.press("Enter")
    expect(page.locator(".uq-message")).to_have_text("Saved keys.npz.")
    assert uq.load(lab.folder / "keys.npz").clicks == {(8, 11): 2}


POLE = """
mean = np.full((1000, 2000, 1), -3, 'f')
mean[300:420, 1201:1205], mean[600:900, 401] = 0.5, 3
model = uq.FactorModel(mean, np.ones((1000, 2000, 1, 1), 'f') / 2, colors=['#0000ff', '#ff0000'])
pole = np.zeros((1000, 2000), int)
pole[300:420, 1201:1205] = 1
from types import SimpleNamespace
import pandas
clusters = pandas.DataFrame({'pixels': [480], 'peak': [(300, 1201)]}, index=[1])
result = SimpleNamespace(
    mask=pole > 0, cluster_labels=pole, clusters=clusters, spacing=None, affine=None)
explorer = uq.explore(model, result=result, rotation='as given')
explorer
"""


def test_a_thin_pole_and_its_outline_can_be_found_in_a_large_image(lab):
    lab.show(START + POLE)
    page, middle = lab.page, (360, 1203)
    body, side = (page.locator(part).bounding_box() for part in (".uq-body", ".uq-side"))
    painted = canvas(page)[..., 3].any(axis=0).sum()
    assert painted > body["width"] - side["width"] - 20  # all that the sliders leave
    for pixel in middle, (700, 401):  # the second is one pixel wide
        x, y = on_stage(page, pixel).astype(int)
        assert (canvas(page)[y, x - 2 : x + 3, 0] == 255).any()
    x, y = on_stage(page, middle).astype(int)
    assert canvas(page, ".uq-outlines")[y, x - 3 : x + 4, 3].any()

    page.mouse.move(*on_screen(page, middle))
    page.mouse.wheel(0, -1100)
    page.wait_for_function("view.camera.zoom > 10 && view.detail?.step === 1")
    settle(page)
    (left, y), (right, _) = (on_stage(page, (360, edge - 0.5)) for edge in (1201, 1205))
    red = np.flatnonzero(canvas(page)[int(y), :, 0] == 255)
    assert right - left > 12 and np.allclose([red[0], red[-1] + 1], [left, right], atol=1)
    ring = np.flatnonzero(canvas(page, ".uq-outlines")[int(y), :, 3])
    assert np.allclose([ring[0], ring[-1] + 1], [left, right], atol=3)

    x, y = on_screen(page, middle)
    drag(page, (x, y), (x - 100, y))
    settle(page)
    assert np.allclose(on_screen(page, middle), (x - 100, y), atol=1)
    assert lab.evaluate("explorer.state.clicks") == {}
    drag_slider(page, 0, -40)
    assert not canvas(page)[..., 0].any()
    button(page, "Fit").click()
    page.wait_for_function("view.camera.zoom === 1")
    page.get_by_label("cluster").select_option(index=1)
    page.wait_for_function("view.camera.zoom > 2")
    expect(page.locator(".uq-advice")).to_contain_text("z[0] to the left for class 1 → class 0")


def test_a_volume_is_sliced_three_ways_in_its_true_proportions(lab):
    volume = "random_model((6, 20, 30), rank=2)"
    lab.show(START + f"explorer = uq.explore([{volume}] * 2, spacing=(5, 1, 1))\nexplorer")
    page, model = lab.page, random_model((6, 20, 30), rank=2)
    page.get_by_label("axis").select_option("1")
    page.wait_for_function("view.camera.axis === 1")
    page.locator(".uq-stage").press("PageDown")
    jupyter.until(lambda: lab.evaluate("explorer.slice.value") == 11)
    page.locator(".uq-stage").blur()
    settle(page)
    picture = canvas(page)
    rows, columns = np.nonzero(picture[..., 3])
    assert abs(np.ptp(rows) - np.ptp(columns)) <= 2  # 6 × 5 mm by 30 × 1 mm
    y, x = (
        (at.min() + (np.arange(n) + 0.5) * np.ptp(at) / n).astype(int)
        for at, n in ((rows, 6), (columns, 30))
    )
    wanted = label_picture(model.predict()[:, 11], model.colors)
    assert np.array_equal(picture[np.ix_(y, x)][..., :3], wanted)

    page.get_by_label("image", exact=True).select_option(index=1)
    page.wait_for_function("view.scene.image === 1")
    settle(page)
    changing(page, lambda: page.mouse.click(*on_screen(page, (4, 11, 7))))
    assert list(lab.evaluate("explorer.state.clicks")) == [(4, 11, 7)]


CONTRASTS = """root => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const luminance = (...colors) => {
        for (const color of ['#fff', ...colors]) { pen.fillStyle = color; pen.fillRect(0, 0, 1, 1) }
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => (v / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = node =>
        node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
    return [...root.querySelectorAll('.uq-name, th, td, p, .uq-tools > *')].map(node => {
        const paper = behind(node);
        const ratio = luminance(...paper, getComputedStyle(node).color) / luminance(...paper);
        return Math.max(ratio, 1 / ratio);
    });
}"""


@pytest.mark.parametrize(("theme", "shape"), [("Dark", (32, 64)), ("Light", (32, 32))])
def test_19_classes_fit_and_can_be_read_in_both_themes(lab, theme, shape):
    page = lab.page
    lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
    page.wait_for_function(f"document.body.dataset.jpThemeName === 'JupyterLab {theme}'")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    model = f"random_model({shape}, 19, 10, class_axis=-1)"
    lab.show(START + f"explorer = uq.explore({model}, rotation='as given')\nexplorer")
    root = page.locator(".uq-explorer")
    assert root.bounding_box()["height"] <= 630  # what JupyterLab leaves of 768
    assert root.evaluate("root => root.scrollWidth <= root.clientWidth")
    rows = root.locator("tr")
    expect(rows).to_have_count(19)
    for part in *rows.all(), button(page, "Save"), button(page, "Undo"):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert min(root.evaluate(CONTRASTS)) >= 4.5


def test_a_setting_survives_a_restart_of_the_kernel(lab):
    cell = START + "explorer = uq.explore(random_model((20, 20)))\nexplorer"
    lab.show(cell)
    page = lab.page
    changing(page, lambda: page.get_by_label("rotation").select_option("varimax"))
    drag_slider(page, 1, 35)
    changing(page, lambda: page.mouse.click(*on_screen(page, (4, 15))))
    button(page, "Save").click()
    expect(page.locator(".uq-message")).to_have_text("Saved setting.npz.")
    drag_slider(page, 0, -20)
    button(page, "Save").click()
    expect(page.locator(".uq-message")).to_contain_text("exists already")
    button(page, "Replace").click()
    expect(page.locator(".uq-message")).to_have_text("Saved setting.npz.")
    saved, picture = agreed(lab), canvas(page)
    handles = page.locator(".uq-factor .noUi-handle")
    values = handles.evaluate_all("all => all.map(one => one.ariaValueNow)")

    lab.restart()
    assert not lab.evaluate("'explorer' in dir()")
    lab.show(cell)
    changing(page, button(page, "Load").click)
    assert agreed(lab) == saved and np.array_equal(canvas(page), picture)
    assert handles.evaluate_all("all => all.map(one => one.ariaValueNow)") == values
    expect(page.get_by_label("rotation")).to_have_value("varimax")
    assert list(lab.evaluate("explorer.state.clicks")) == [(4, 15)]


def test_the_exported_tile_gives_pythons_labels_except_at_ties(offline, tile, tmp_path, rng):
    page = offline(uq.explore(tile))
    assert (tmp_path / "page.html").stat().st_size < 2_000_000
    page.locator("summary").click()
    mean, loadings = tile.flat()
    top = np.arange(len(mean)), mean.argmax(axis=1)
    lines = np.dstack([mean - mean[top][:, None], loadings - loadings[top][:, None]])
    for z in np.round(rng.normal(size=10), 1), rng.choice([-4.0, 4.0], 10), np.zeros(10):
        for j, value in enumerate(z):
            page.locator(f"[data-trait=z{j}]").fill(f"{value + 0:g}")
        settle(page)
        found, logits = labels(page).ravel(), tile.logits(z).reshape(mean.shape)
        # Two lines are compared, and each of their numbers is off by half a level at most.
        precision = np.abs(lines).max(axis=(1, 2)) / LEVELS * (1 + np.abs(z).sum())
        assert (logits.max(axis=1) - logits[top[0], found] <= precision).all()
        assert np.mean(found != tile.predict(z).ravel()) < 1e-3
        areas = [f"{area:,}" for area in np.bincount(found, minlength=7)]
        assert page.locator(".uq-area").all_inner_texts() == areas
        assert page.locator(".uq-plausibility").inner_text() == f"{tile.plausibility(z):.1%}"

    page.mouse.move(*on_screen(page, (80, 40)))
    chances = tile.probabilities()[80, 40]
    line = f"{tile.class_names[chances.argmax()]}{100 * chances.max():.0f}%"
    expect(page.locator(".uq-tip")).to_contain_text(line)
    page.mouse.wheel(0, -400)
    page.wait_for_function("view.camera.zoom > 2")


def test_hovering_a_slider_lights_up_what_it_moves(offline):
    loadings = np.zeros((12, 12, 1, 3))
    loadings[:4, :, 0, 0] = loadings[4:8, :, 0, 1] = loadings[8:, :, 0, 2] = 1
    details = {"class_names": TEXT, "colors": ["black", "red"], "image": np.full((12, 12), 0.5)}
    model = uq.FactorModel(np.full((12, 12, 1), -0.5), loadings, **details)
    page = offline(uq.explore(model, rotation="as given"))
    assert page.locator("th").all_inner_texts() == TEXT
    page.locator("[data-factor='1']").hover()
    page.wait_for_function("view.lit === 1 && settled()")
    picture = canvas(page)
    reds = [picture[tuple(on_stage(page, (row, 6)).astype(int)[::-1])][0] for row in (2, 6, 10)]
    assert reds[1] > 250 and max(reds[0], reds[2]) < 70
    page.locator("[data-trait=z2]").fill("1.5")
    expect(page.locator(".uq-plausibility")).to_have_text(f"{model.plausibility([0, 0, 1.5]):.1%}")


def test_a_thinned_page_marks_its_areas_as_estimates(offline, tile, monkeypatch):
    monkeypatch.setattr("uqlib.explorer.export.EXPORT", Budget(64 * 64, 10**7))
    with pytest.warns(UserWarning, match="keeps 1 pixel in 2"):
        page = offline(uq.explore(tile))
    forest = page.locator(".uq-area").nth(4)
    expect(forest).to_have_text(f"{np.sum(tile.predict() == 4):,}")
    page.locator("[data-trait=z1]").fill("2")
    expect(forest).to_contain_text("≈")
    exact = np.sum(tile.predict(2 * np.eye(10)[1]) == 4)
    assert int(forest.inner_text()[1:].replace(",", "")) == pytest.approx(exact, rel=0.02)


def test_a_static_display_fits_its_frame_and_takes_the_sites_theme(browser, monkeypatch):
    monkeypatch.setenv("UQLIB_STATIC", "1")
    frame = uq.explore(random_model((4, 5, 6)))._repr_mimebundle_()["text/html"]
    page = jupyter.new_page(browser, offline=True)
    page.set_content(f'<body style="width: 740px; color: #ddd; background: #111">{frame}</body>')
    inner = page.frames[1]
    inner.wait_for_function("document.documentElement.style.colorScheme === 'dark'")
    inner.wait_for_function("Math.abs(document.body.offsetHeight - innerHeight) < 4")
    assert inner.evaluate("document.body.scrollWidth <= innerWidth")
    assert min(inner.locator(".uq-explorer").evaluate(CONTRASTS)) >= 4.5
    page.close()
