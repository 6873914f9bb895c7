"""Answers to exercises that stay out of sight until the reader asks."""

import html
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from IPython.display import display
from IPython.utils.capture import capture_output


class Folded:
    """Printed text and displayed objects, behind one line that a click opens."""

    def __init__(self, printed: str, displayed: list[Mapping[str, Any]]) -> None:
        self.parts = [{"text/plain": printed.rstrip("\n")}] * bool(printed) + displayed

    def __repr__(self) -> str:
        # JupyterLab shows the first line of an output that the reader has collapsed.
        return "\n".join(["Output of the solution", *(part["text/plain"] for part in self.parts)])

    def _repr_html_(self) -> str:
        summary = '<summary style="cursor: pointer">Output of the solution</summary>'
        return f"<details>{summary}{''.join(map(_as_html, self.parts))}</details>"


def _as_html(data: Mapping[str, Any]) -> str:
    if "image/png" in data:
        return f'<img alt="Figure" src="data:image/png;base64,{data["image/png"].strip()}">'
    return data.get("text/html") or f"<pre>{html.escape(data['text/plain'])}</pre>"


@contextmanager
def solution() -> Iterator[None]:
    """Fold what the block prints, then what it shows with `plt.show()` or `display`.

    Unlike a collapsed output in JupyterLab, the fold gives away no first line, and it is
    closed again after each run. Errors and warnings are not folded.
    """
    with capture_output(stderr=False) as captured:
        yield
    display(Folded(captured.stdout, [output.data for output in captured.outputs]))
