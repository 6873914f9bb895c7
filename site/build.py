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

LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
SOURCE, SITE = ROOT / "build" / "site-source", ROOT / "build" / "site"
LINK = re.compile(r"\]\((?!\w+:|#)([^)#]+)")


def record(lesson: Path) -> None:
    notebook = nbformat.read(lesson, 4)
    last = max(recorder.widget_cells(notebook), default=0)
    if not last or recorder.is_recorded(lesson):
        return
    print(f"Recording the widgets of {lesson.name}", flush=True)
    start = nbformat.v4.new_code_cell(f"__import__('recorder').watch({lesson.name!r}, True)")
    notebook.cells = [start, *[cell for cell in notebook.cells if cell.cell_type == "code"][:last]]
    NotebookClient(notebook, resources={"metadata": {"path": lesson.parent}}).execute()
    for cell in notebook.cells:
        for output in cell.outputs:
            if output.output_type == "error":
                raise RuntimeError(f"{lesson.name}: {output.evalue}")


def widget_html(recording: Path, page_folder: str) -> str:
    """What stands for a widget in a page: the exported explorer, or controls over frames."""
    url = f"{page_folder}live/{recording.parent.name}/{recording.name}"
    if (exported := recording.with_suffix(".html")).exists():
        page = html.escape(exported.read_text("utf-8")).replace("\n", "&#10;")
        return (  # as `srcdoc`, since only then may a local file set its frame's height
            f'<div><iframe class="explorer" title="Explorer" allow="fullscreen" srcdoc="{page}">'
            "</iframe></div>"
            f'<p class="beside"><a href="{url}.html">Open the explorer in the whole window</a></p>'
        )
    description = json.loads(recording.with_suffix(".json").read_text("utf-8"))
    data, (width, height) = html.escape(json.dumps(description["controls"])), description["size"]
    return (
        f'<div class="live" data-frames="{url}" data-controls="{data}">'
        f'<img width="{width}" height="{height}" alt="The figure for the settings above"></div>'
    )


def as_page(lesson: Path) -> nbformat.NotebookNode:
    """The lesson with its solutions folded, and its recordings in place of its widgets."""
    notebook = nbformat.read(lesson, 4)
    widgets = recorder.widget_cells(notebook)
    for cell in notebook.cells:
        if "solution" in cell.metadata.get("tags", []):
            prompts = {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide it"}
            cell.metadata = nbformat.from_dict({"tags": ["hide-cell"], "mystnb": prompts})
            for data in (output.data for output in cell.outputs if "data" in output):
                data["text/html"] = data["text/html"].replace("<details>", "<details open>", 1)
        elif cell.get("execution_count") in widgets:
            recording = recorder.RECORDINGS / lesson.stem / str(cell.execution_count)
            cell.outputs[-1].data = {"text/html": widget_html(recording, "../")}
    return notebook


def front_page() -> str:
    rows = []
    for lesson in LESSONS:
        opening = nbformat.read(lesson, 4).cells[0].source
        number, title = re.match(r"# (\d+) · (.*)", opening).groups()
        question = re.search(r"^\*\*(.+?)\*\*|\Z", opening, re.MULTILINE)[1] or ""
        rows.append(f"| {number} | [{title}](notebooks/{lesson.name}) | {question} |")
    explorers = [
        found for one in LESSONS for found in (recorder.RECORDINGS / one.stem).glob("*.html")
    ]
    first = min(explorers, key=lambda path: (path.parent.name, int(path.stem)))
    page = (HERE / "index.md").read_text("utf-8").replace("LESSONS", "\n".join(rows))
    page = page.replace("MODULES", "\n".join(f"reference/{name}" for name in reference.MODULES))
    return page.replace("EXPLORER", widget_html(first.with_suffix(""), ""))


def write(name: str, text: str) -> None:
    (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
    (SOURCE / name).write_text(text, "utf-8")


def gather() -> None:
    """Lay out the book's sources as the repository is, so that relative links hold."""
    shutil.copytree(ROOT / "docs", SOURCE / "docs")
    write("index.md", front_page())
    for name, text in reference.pages().items():
        write(f"reference/{name}.rst", text)
    pages = {page: page.read_text("utf-8") for page in ROOT.glob("docs/*.md")}
    for name in ("README.md", "data/README.md"):
        pages[ROOT / name] = (ROOT / name).read_text("utf-8")
        write(name, pages[ROOT / name])
    for lesson in LESSONS:
        notebook = as_page(lesson)
        write(f"notebooks/{lesson.name}", nbformat.writes(notebook))
        pages[lesson] = "\n".join(cell.source for cell in notebook.cells)
        if recorder.widget_cells(nbformat.read(lesson, 4)):
            shutil.copytree(recorder.RECORDINGS / lesson.stem, SITE / "live" / lesson.stem)
    for page, text in pages.items():  # other files that a page links to become downloads
        for file in ((page.parent / target).resolve() for target in LINK.findall(text)):
            if file.is_file() and not (copy := SOURCE / file.relative_to(ROOT)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ |= {"UQLIB_PROGRESS": "0", "OMP_NUM_THREADS": "1"}
    with ThreadPoolExecutor(2) as pool:  # each lesson has a kernel of its own
        list(pool.map(record, LESSONS))
    for folder in (SOURCE, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    gather()
    options = ["--conf-dir", HERE, "--doctree-dir", SOURCE / "_trees", "--fail-on-warning"]
    if not (status := build_main([str(word) for word in (*options, "--quiet", SOURCE, SITE)])):
        print(f"The book is in {SITE / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
