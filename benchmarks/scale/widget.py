"""The explorer in JupyterLab and Chromium: `python -m benchmarks.scale.widget small|street`."""

import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from benchmarks.figures import record
from tests import lab as jupyter

PARTS = {
    "explorer": {"minutes": 1, "needs": ["chromium"], "arguments": "small"},
    "explorer-street": {"minutes": 2, "needs": ["chromium"], "arguments": "street"},
}
CLICKS = (600, 900), (300, 400), (800, 1500), (520, 1200), (150, 1700)
MOVES = 40
START = "import time, uqlib as uq\nfrom benchmarks.common import simulated_model, street_model\n"
# Linux keeps a process's peak memory, and can forget that of building the model.
STREET = """
model = street_model()
open('/proc/self/clear_refs', 'w').write('5')
def peak():
    status = dict(line.split(':', 1) for line in open('/proc/self/status'))
    return 1024 * int(status['VmHWM'].split()[0]) / (model.mean.nbytes + model.loadings.nbytes)
"""
# Notes when a click's first frame is sent, and waits there while the page's share is read.
PAUSE = """
import os
sent, send = [], explorer.send
def paused(content, buffers):
    send(content, buffers)
    if 'z' in content:
        sent.append(time.process_time())
        while os.path.exists('pause'):
            time.sleep(0.05)
explorer.send = paused
"""
# The explorer draws inside an animation frame. An urgent task posted from there runs once the
# browser has laid out and painted that frame.
WATCH = """() => {
    window.delays = [];
    if (window.watching) return;
    window.watching = true;
    let pressed;
    for (const type of ['keydown', 'pointermove']) {
        addEventListener(type, event => { pressed = event.timeStamp }, true);
    }
    addEventListener('uq-painted', () => {
        const start = pressed;
        const note = () => delays.push(performance.now() - start);
        if (start) scheduler.postTask(note, {priority: 'user-blocking'});
        pressed = undefined;
    });
}"""
# It computes, and also holds the explorer's lock, so that no request of the browser is answered.
BUSY = """() => void KERNEL.requestExecute({silent: true, code: `
import os
with explorer._lock:
    open('busy', 'w').close()
    while os.path.exists('busy'):
        sum(range(100_000))
`})""".replace("KERNEL", jupyter.KERNEL)


@cache
def profiler(page):
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    return session


def page_seconds(page) -> float:
    """The CPU time of the page's main thread: scripts, layout and painting."""
    metrics = profiler(page).send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def slider_delay(lab, *, busy=False, keys=False) -> tuple[str, str, str]:
    """From the input event that moves the first slider to the painted frame, in ms."""
    page, flag = lab.page, lab.folder / "busy"
    handle = page.locator(".uq-sliders input").first
    handle.fill("0")
    handle.focus() if keys else handle.hover()
    box = handle.bounding_box()
    jupyter.settle(page)
    if busy:
        page.evaluate(BUSY)
        jupyter.until(flag.exists)
    page.evaluate(WATCH)
    start = page_seconds(page)
    if not keys:
        page.mouse.down()
    for move in range(MOVES):  # one gesture, to and fro
        if keys:
            page.keyboard.down("ArrowRight" if move // 10 % 2 else "ArrowLeft")
        else:
            offset = 3 * (abs(move % 20 - 10) - 5)
            page.mouse.move(box["x"] + box["width"] / 2 + offset, box["y"] + box["height"] / 2)
        page.wait_for_timeout(70)
    page.keyboard.up("ArrowRight") if keys else page.mouse.up()
    delays = page.evaluate("delays")
    work = 1000 * (page_seconds(page) - start) / MOVES
    flag.unlink(missing_ok=True)
    jupyter.settle(page)
    slow = statistics.quantiles(delays, n=10)[-1]
    return f"{statistics.median(delays):.0f}", f"{slow:.0f}", f"{work:.0f}"


def record_delays(name, rows):
    header = ["Slider input to painted frame", "Median, ms", "9 in 10 within", "CPU ms a move"]
    record(f"{name}-sliders", header, rows, part=name, tolerance="x2")


def wait_for_ranges(lab):
    lab.page.wait_for_function("view.facts.ranges && settled()")


def small(lab):
    lab.show(START + "explorer = uq.explore(simulated_model((256, 256), 7))\nexplorer")
    wait_for_ranges(lab)
    rows = [
        ("256×256×7, by mouse", *slider_delay(lab)),
        ("while the kernel is busy", *slider_delay(lab, busy=True)),
        ("by keyboard", *slider_delay(lab, keys=True)),
    ]
    record_delays("explorer", rows)


def click_seconds(lab, pixel) -> list[float]:
    """The CPU time of kernel and page together, until a click is painted and until all is done."""
    page, where = lab.page, [0, *pixel]
    page.evaluate("pixel => { view.brush = (view.overview.about(pixel).label + 1) % 19 }", where)
    x, y = page.evaluate("pixel => view.camera.place(pixel)", where)
    stage = page.locator(".uq-stage").bounding_box()
    page.mouse.move(stage["x"] + x, stage["y"] + y)
    lab.evaluate("None", after="explorer.state.reset(); sent.clear()")
    page.wait_for_function("!view.edits.clicks.length && settled()")
    kernel, browser = lab.evaluate("time.process_time()"), page_seconds(page)
    (lab.folder / "pause").touch()
    page.mouse.down()
    page.mouse.up()
    page.wait_for_function("!view.link.asking('sketch') && !view.frame", polling=50)
    assert page.evaluate("view.patchAt(view.cursor).about(view.cursor).label === view.brush")
    painted = page_seconds(page) - browser
    (lab.folder / "pause").unlink()
    page.wait_for_function("settled()", polling=100)  # polling at each frame would count too
    sketched, finished = lab.evaluate("(sent[0], time.process_time())")
    return [sketched - kernel + painted, finished - kernel + page_seconds(page) - browser]


def street(lab):
    warm = "explorer = uq.explore(street_model((64, 128)))\nexplorer.state.edit((9, 9), 1)"
    lab.show(f"{START}{warm}\nexplorer")  # pays for imports and compilation
    lab.evaluate("None", after=STREET)
    lab.page.evaluate(
        "addEventListener('uq-painted', e => { if (e.detail.scene.shape[2] > 128) "
        "window.first ??= Date.now() / 1000 })"
    )
    lab.show("start = time.time()\nexplorer = uq.explore(model)\nexplorer")
    start = lab.evaluate("start")
    first = lab.page.evaluate("first") - start
    wait_for_ranges(lab)
    rows = [
        ("`explore` to first picture, rotation included", f"{first:.1f} s"),
        ("Its ranges follow after", f"{time.time() - start - first:.1f} s"),
    ]
    lab.evaluate("None", after=PAUSE)
    times = zip(*(click_seconds(lab, pixel) for pixel in CLICKS), strict=True)
    for name, some in zip(("to the painted frame", "until the areas follow"), times, strict=True):
        rows.append((f"A click, {name}", f"{statistics.median(some):.2f} CPU s"))
    rows.append(("Peak memory of the kernel", f"{lab.evaluate('peak()'):.1f} times the model"))

    lab.evaluate("None", after="explorer.state.reset()")
    delays = [("1024×2048×19", *slider_delay(lab))]
    for _ in range(8):  # how many steps it takes depends on the picture's width
        if lab.page.evaluate("view.detail?.step !== 1"):
            lab.page.get_by_role("button", name="Zoom in").click()
            jupyter.settle(lab.page)
    lab.page.wait_for_function("view.detail?.step === 1")
    delays.append(("zoomed in to single pixels", *slider_delay(lab)))

    lab.evaluate("None", after="explorer.state.reset(); explorer.export('street.html')")
    lab.evaluate("None", after="uq.explore(uq.datasets.landsat_predictions(1)[0]).export('t.html')")
    lab.page.goto((lab.folder / "street.html").as_uri())
    jupyter.settle(lab.page)
    assert lab.page.evaluate("view.overview.step") == 1
    delays.append(("in its exported page", *slider_delay(lab)))
    for name, file in ("Its exported page, whole", "street"), ("A Landsat tile's, 128×128×7", "t"):
        rows.append((name, f"{(lab.folder / f'{file}.html').stat().st_size / 1e6:.1f} MB"))
    record_delays("explorer-street", delays)
    tolerance = {"*": "x2", "Its exported page, whole": 1, "A Landsat tile's, 128×128×7": 0.1}
    header = ["The street", "Result"]
    record("explorer-street", header, rows, part="explorer-street", tolerance=tolerance)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyter.browser() as browser,
        jupyter.running(browser, Path(folder)) as lab,
    ):
        {"small": small, "street": street}[sys.argv[1]](lab)
