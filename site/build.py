"""Build the book in build/site from the lessons and the docs: `python site/build.py`.

The pages show the lessons' stored outputs. A lesson is executed only for its widgets, as far
as the last one, and only if build/live holds no current recording of them.
"""

import argparse
import html
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import reference
from nbclient import NotebookClient
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
sys.path[:0] = [str(ROOT)]

from notebooks import recorder  # noqa: E402
from notebooks.run import WIDGET  # noqa: E402

LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
SOURCE, DRAFT, SITE = (ROOT / "build" / name for name in ("site-source", "site-draft", "site"))
LINK = re.compile(r"\]\((?!\w+:|#)([^)#]+)")


def record(lesson: Path) -> None:
    notebook = nbformat.read(lesson, 4)
    last = max(recorder.widget_cells(notebook), default=0)
    if not last or recorder.is_recorded(lesson):
        return
    print(f"Recording the widgets of {lesson.name}", flush=True)
    start = nbformat.v4.new_code_cell(f"__import__('recorder').watch({lesson.name!r}, True)")
    notebook.cells = [start, *recorder.code_cells(notebook)[:last]]
    NotebookClient(notebook, resources={"metadata": {"path": lesson.parent}}).execute()
    for cell in notebook.cells:
        for output in cell.outputs:
            if output.output_type == "error":
                raise RuntimeError(f"{lesson.name}: {output.evalue}")


def widget_html(recording: Path, page_folder: str, alt: str) -> str:
    """What stands for a widget in a page: the exported explorer, or controls over frames."""
    url = f"{page_folder}live/{recording.parent.name}/{recording.name}"
    if (exported := recording.with_suffix(".html")).exists():
        page = html.escape(exported.read_text("utf-8")).replace("\n", "&#10;")
        return (  # as `srcdoc`, since only then may a local file set its frame's height
            f'<div><iframe class="explorer" title="{alt}" allow="fullscreen" srcdoc="{page}">'
            "</iframe></div>"
            f'<p class="beside"><a href="{url}.html">Open the explorer in the whole window</a></p>'
        )
    description = json.loads(recording.with_suffix(".json").read_text("utf-8"))
    data, (width, height) = html.escape(json.dumps(description["controls"])), description["size"]
    return (
        f'<div class="live" data-frames="{url}" data-controls="{data}">'
        f'<img width="{width}" height="{height}" alt="{alt}"></div>'
    )


def as_page(lesson: Path) -> nbformat.NotebookNode:
    """The lesson with its solutions and drawing code folded, and recordings for its widgets."""
    notebook = nbformat.read(lesson, 4)
    notebook.metadata.pop("widgets", None)  # a session's state, which would need a network
    for place, cell in recorder.widget_cells(notebook).items():
        alt = cell.metadata.get("mystnb", {}).get("image", {}).get("alt", "An interactive figure")
        recording = recorder.RECORDINGS / lesson.stem / str(place)
        cell.outputs[-1].data = {"text/html": widget_html(recording, "../", html.escape(alt))}
    for cell in recorder.code_cells(notebook):
        tags = cell.metadata.get("tags", [])
        for data in (output.data for output in cell.outputs if "data" in output):
            data.pop(WIDGET, None)
            if data.get("text/plain", "").startswith("VBox("):
                data["text/plain"] = "These controls need Python: run the lesson in JupyterLab."
            if "solution" in tags and "text/html" in data:
                data["text/html"] = data["text/html"].replace("<details>", "<details open>", 1)
        if "solution" in tags:
            prompts = {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide it"}
            cell.metadata = nbformat.from_dict({"tags": ["hide-cell"], "mystnb": prompts})
    return notebook


def check_outputs(lesson: Path) -> None:
    for cell in recorder.code_cells(nbformat.read(lesson, 4)):
        if cell.execution_count is None or any("evalue" in output for output in cell.outputs):
            raise SystemExit(
                f"{lesson.name} was saved with a cell that failed or never ran, and the book shows "
                f"the saved outputs. Renew them: python notebooks/run.py --update {lesson.stem[:2]}"
            )


def front_page() -> str:
    course = (ROOT / "README.md").read_text("utf-8").partition("## The course")[2]
    table = re.search(r"(^\|.*\n)+", course, re.MULTILINE)[0]
    explorers = [
        found for one in LESSONS for found in (recorder.RECORDINGS / one.stem).glob("*.html")
    ]
    first = min(explorers, key=lambda path: (path.parent.name, int(path.stem)))
    page = (HERE / "index.md").read_text("utf-8").replace("LESSONS", table)
    page = page.replace("MODULES", "\n".join(f"reference/{name}" for name in reference.MODULES))
    return page.replace("EXPLORER", widget_html(first.with_suffix(""), "", "The explorer"))


def write(name: str, text: str) -> None:
    (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
    (SOURCE / name).write_text(text, "utf-8")


def gather() -> None:
    """Lay out the book's sources as the repository is, so that relative links hold."""
    shutil.copytree(ROOT / "docs", SOURCE / "docs")
    write("index.md", front_page())
    for name, text in reference.pages().items():
        write(f"reference/{name}.rst", text)
    pages = {page: page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md")}
    write("docs/api.md", reference.linked(pages[ROOT / "docs/api.md"]))
    topics = "\n```{toctree}\n:glob:\n:hidden:\n\nmeasurements/*\n```\n"
    write("docs/measurements.md", pages[ROOT / "docs/measurements.md"] + topics)
    for name in ("README.md", "CHANGELOG.md", "data/README.md"):
        pages[ROOT / name] = (ROOT / name).read_text("utf-8")
        write(name, pages[ROOT / name])
    for lesson in LESSONS:
        notebook = as_page(lesson)
        write(f"notebooks/{lesson.name}", nbformat.writes(notebook))
        pages[lesson] = "\n".join(cell.source for cell in notebook.cells)
        if recorder.widget_cells(nbformat.read(lesson, 4)):
            shutil.copytree(recorder.RECORDINGS / lesson.stem, DRAFT / "live" / lesson.stem)
    for page, text in pages.items():  # other files that a page links to become downloads
        for file in ((page.parent / target).resolve() for target in LINK.findall(text)):
            if file.is_file() and not (copy := SOURCE / file.relative_to(ROOT)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ |= {"UQLIB_PROGRESS": "0", "OMP_NUM_THREADS": "1"}
    for lesson in LESSONS:
        check_outputs(lesson)
    with ThreadPoolExecutor(2) as pool:  # each lesson has a kernel of its own
        list(pool.map(record, LESSONS))
    for folder in (SOURCE, DRAFT):
        shutil.rmtree(folder, ignore_errors=True)
    gather()
    options = ["--conf-dir", HERE, "--doctree-dir", SOURCE / "_trees", "--fail-on-warning"]
    if not (status := build_main([str(word) for word in (*options, "--quiet", SOURCE, DRAFT)])):
        shutil.rmtree(SITE, ignore_errors=True)  # only now, so that a failure leaves the old book
        DRAFT.rename(SITE)
        print(f"The book is in {SITE / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
