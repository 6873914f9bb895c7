"""The book's API reference: a page for each public module, from the docstrings."""

import importlib
import inspect
import re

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
    homes = {name: getattr(thing, "__module__", "") for name, thing in vars(module).items()}
    own = [name for name, home in homes.items() if home.startswith(module.__name__)]
    names = getattr(module, "__all__", [name for name in own if not name.startswith("_")])
    return {name: getattr(module, name) for name in names if callable(getattr(module, name))}


def pages() -> dict[str, str]:
    """Each module's page. A name that two modules offer is described once, and linked again."""
    described, texts = {}, {}
    for module in MODULES:
        links, entries = [], []
        for name, thing in public(importlib.import_module(module)).items():
            if thing in described:
                links.append(f":py:obj:`~{described[thing]}`")
            elif inspect.isclass(thing):
                entries.append(f".. autoclass:: {name}\n   :members:\n   :undoc-members:")
            else:
                entries.append(f".. autofunction:: {name}")
            described.setdefault(thing, f"{module}.{name}")
        elsewhere = [f"This module also holds {', '.join(links)}."] * bool(links)
        head = [f"{module}\n{'=' * len(module)}", f".. automodule:: {module}"]
        texts[module] = "\n\n".join(head + elsewhere + entries) + "\n"
    return texts


def short_arrays(app, what, name, obj, options, signature, returned):
    return tuple(text and text.replace(ANY_ARRAY, "ndarray") for text in (signature, returned))


def as_plain_text(app, what, name, obj, options, lines):
    """The docstrings are plain text with `code` and indented formulas, so (*S,) is no markup."""
    paragraphs = []
    for paragraph in re.split(r"\n\n|\n(?=- )", "\n".join(lines).strip("\n")):
        if paragraph.startswith(" "):
            paragraphs += [".. code-block:: text", paragraph]
            continue
        parts = re.split(r"`+([^`]+)`+", " ".join(paragraph.split()))
        parts[::2] = [re.sub(r"([*|_\\])", r"\\\1", prose) for prose in parts[::2]]
        parts[1::2] = [rf"\ ``{code}``\ " for code in parts[1::2]]
        paragraphs.append("".join(parts).removesuffix("\\ "))
    lines[:] = "\n\n".join(paragraphs).split("\n") + [""]
