"""Write the lessons without their solutions: `python notebooks/handouts.py [folder]`.

The folder, build/handouts by default, also gets the pages that the lessons link to.
"""

import argparse
import re
import shutil
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
LINK_UPWARDS = re.compile(r"\]\(\.\./([^)#]+)")


def without_solutions(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """An empty cell for the student's answer takes the place of each solution."""
    for index, cell in enumerate(notebook.cells):
        if "solution" in cell.metadata.get("tags", []):
            notebook.cells[index] = nbformat.v4.new_code_cell("# Your answer", id=cell.id)
        elif cell.cell_type == "markdown":
            cell.source = LINK_UPWARDS.sub(r"](\1", cell.source)
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build" / "handouts")
    folder = parser.parse_args().folder
    if folder.resolve() in (ROOT, ROOT / "notebooks"):
        parser.error(f"{folder} holds the course itself; choose another folder")
    shutil.copytree(ROOT / "docs", folder / "docs", dirs_exist_ok=True)
    for lesson in sorted(ROOT.glob("notebooks/*.ipynb")):
        for linked in LINK_UPWARDS.findall(lesson.read_text("utf-8")):
            (folder / linked).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / linked, folder / linked)
        nbformat.write(without_solutions(nbformat.read(lesson, 4)), folder / lesson.name)
    print(f"The handouts are in {folder}")


if __name__ == "__main__":
    main()
