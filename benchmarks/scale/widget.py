"""The explorer: `python -m benchmarks.widget [small] [large] [memory] [export]`."""

import statistics
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

import uqlib as uq
from benchmarks.common import print_table, street_model
from tests import lab as jupyter

MOVES = 40
START = "import time, uqlib as uq\nfrom benchmarks.common import simulated_model, street_model\n"
# The canvas draws inside an animation frame. An urgent task posted from there runs once the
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
# It computes, and also holds the explorer's lock, so that no request of the canvas is answered.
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


def slider_delay(lab, *, busy=False, keys=False) -> str:
    """From the input event that moves the first slider to the painted frame."""
    page, flag = lab.page, lab.folder / "busy"
    handle = page.locator(".uq-factor .noUi-handle").first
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
    return f"{statistics.median(delays):.0f} ms (9 in 10 within {slow:.0f}; {work:.0f} CPU ms)"


def in_jupyterlab(measure):
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyter.browser() as browser,
        jupyter.running(browser, Path(folder)) as lab,
    ):
        return list(measure(lab))


def small(lab):
    lab.show(START + "explorer = uq.explore(simulated_model((256, 256), 7))\nexplorer")
    yield "Slider input to painted frame, 256×256×7", slider_delay(lab)
    yield "The same while the kernel is busy", slider_delay(lab, busy=True)
    yield "The same by keyboard", slider_delay(lab, keys=True)


def large(lab):
    lab.show(START + "uq.explore(street_model((64, 128)))")  # pays for imports and compilation
    timed = """
from uqlib.explorer import state
model, rotating = street_model(), []
def timed_rotate(*arguments):
    start = time.time()
    found = uq.rotate(*arguments)
    rotating.append(time.time() - start)
    return found
state.rotate = timed_rotate
"""
    lab.evaluate("None", after=timed)
    lab.page.evaluate(
        "addEventListener('uq-painted', e => { if (e.detail.scene.shape[2] > 128) "
        "window.first ??= Date.now() / 1000 })"
    )
    lab.show("start = time.time()\nexplorer = uq.explore(model)\nexplorer")
    start, rotating = lab.evaluate("(start, rotating[0])")
    rest = lab.page.evaluate("first") - start - rotating
    yield (
        "`explore` to first picture, 1024×2048×19",
        f"the rotation's {rotating:.1f} s + {rest:.1f} s",
    )
    lab.page.wait_for_function("!document.querySelector('.uq-range').textContent.includes('…')")
    yield "Its ranges follow after", f"{time.time() - start - rotating - rest:.0f} s"
    yield "Slider input to painted frame, 1024×2048×19", slider_delay(lab)
    lab.page.get_by_role("button", name="Zoom in").dblclick()
    lab.page.wait_for_function("view.detail?.step === 1")
    yield "The same, zoomed in to single pixels", slider_delay(lab)


def memory():
    """The peak of the whole process, with Python, the libraries and the model."""
    model = street_model()
    size = model.mean.nbytes + model.loadings.nbytes
    Path("/proc/self/clear_refs").write_text("5")  # Linux: forget the peak of building the model
    explorer = uq.explore(model)
    for thread in threading.enumerate():
        if thread.name == "uqlib ranges":
            thread.join()
    explorer.state.move(0, 1)
    start = time.process_time()
    explorer.canvas.on_click((600, 900))
    click = time.process_time() - start
    explorer.state.add_region((slice(300, 600), slice(300, 700)))
    assert explorer.state.clicks and not explorer.message.value
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    peak = 1024 * int(status["VmHWM"].split()[0])
    yield "Peak memory of the process, 1024×2048×19", f"{peak / size:.2f} times the model"
    yield "A click there", f"{click:.1f} CPU s"


def export():
    tile = uq.datasets.landsat_predictions(3)
    with tempfile.TemporaryDirectory() as folder:
        sizes = []
        for model in tile:
            uq.explore(model).export(page := Path(folder) / "tile.html")
            sizes.append(page.stat().st_size / 1e6)
    yield "Exported Landsat tile, 128×128×7", f"{min(sizes):.2f} to {max(sizes):.2f} MB"


PARTS = {
    "small": lambda: in_jupyterlab(small),
    "large": lambda: in_jupyterlab(large),
    "memory": memory,
    "export": export,
}

if __name__ == "__main__":
    print_table(
        ["Task", "Result"], [row for name in sys.argv[1:] or PARTS for row in PARTS[name]()]
    )
