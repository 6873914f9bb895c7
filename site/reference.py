"""The book's API reference: a page for each public module, from the docstrings."""

import importlib
import inspect
import re
import textwrap

MODULES = ["uqlib"] + [
    f"uqlib.{name}"
    for name in (
        *("factors", "calibration", "inference", "rft", "warp"),
        *("nets", "viz", "io", "datasets", "batch"),
    )
]
ANY_ARRAY = "~numpy.ndarray[~typing.Any, ~typing.Any]"


def public(module) -> dict[str, object]:
    """A module's public functions and classes."""
    origins = {name: getattr(thing, "__module__", "") for name, thing in vars(module).items()}
    own = [name for name, origin in origins.items() if origin.startswith(module.__name__)]
    names = getattr(module, "__all__", [name for name in own if not name.startswith("_")])
    return {name: getattr(module, name) for name in names if callable(getattr(module, name))}


def homes() -> dict[object, str]:
    """Where each thing is described: in its package, even if `uqlib` offers it too.

    The source pages link back to one module each, so a file's names must stay together.
    """
    found = {}
    for module in [*MODULES[1:], MODULES[0]]:
        for name, thing in public(importlib.import_module(module)).items():
            found.setdefault(thing, f"{module}.{name}")
    return found


def pages() -> dict[str, str]:
    """Each module's page. A name that two modules offer is described once, and linked again."""
    described, texts = homes(), {}
    for module in MODULES:
        links, entries = [], []
        for name, thing in public(importlib.import_module(module)).items():
            if described[thing] != f"{module}.{name}":
                links.append(f":py:obj:`~{described[thing]}`")
            elif inspect.isclass(thing):
                entries.append(f".. autoclass:: {name}\n   :members:\n   :undoc-members:")
            else:
                entries.append(f".. autofunction:: {name}")
        elsewhere = [f"This module also holds {', '.join(links)}."] * bool(links)
        head = [f"{module}\n{'=' * len(module)}", f".. automodule:: {module}"]
        texts[module] = "\n\n".join(head + elsewhere + entries) + "\n"
    return texts


def linked(page: str) -> str:
    """The API page, with each name that its tables begin with leading to its description."""
    targets = {path.rpartition(".")[2]: path for path in homes().values()}

    def link(span: re.Match) -> str:
        names = [name for name in span[1].split(".") if name in targets]
        return f"[{span[0]}](#{targets[names[0]]})" if names else span[0]

    def link_cell(cell: re.Match) -> str:
        return re.sub(r"`([\w.]*)[^`]*`", lambda s: s[0] if s[1][:1] == "." else link(s), cell[0])

    return re.sub(r"^\| [^|]*", link_cell, page, flags=re.MULTILINE)


def short_arrays(app, what, name, obj, options, signature, returned):
    return tuple(text and text.replace(ANY_ARRAY, "ndarray") for text in (signature, returned))


def as_plain_text(app, what, name, obj, options, lines):
    """The docstrings are plain text with `code` and indented formulas, so (*S,) is no markup."""
    paragraphs = []
    for paragraph in re.split(r"\n\n|\n(?=- )", "\n".join(lines).strip("\n")):
        if paragraph.lstrip().startswith(">>> "):
            paragraphs.append(textwrap.dedent(paragraph))  # reST shows a doctest as code
            continue
        if paragraph.startswith(" "):
            paragraphs += [".. code-block:: text", paragraph]
            continue
        parts = re.split(r"`+([^`]+)`+", " ".join(paragraph.split()))
        parts[::2] = [re.sub(r"([*|_\\])", r"\\\1", prose) for prose in parts[::2]]
        parts[1::2] = [rf"\ ``{code}``\ " for code in parts[1::2]]
        paragraphs.append("".join(parts).removesuffix("\\ "))
    lines[:] = "\n\n".join(paragraphs).split("\n") + [""]
