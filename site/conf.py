"""Sphinx's settings for the book, which `build.py` builds. No page may need a network."""

import re

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.util import logging

project = html_title = "uqlib"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]
exclude_patterns = ["_trees"]

nb_execution_mode = "off"
nb_merge_streams = True
myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 4

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_js_files = [("live.js", {"defer": "defer"})]
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = False

default_role = "code"
autodoc_member_order = "bysource"
autodoc_default_options = {"undoc-members": True}
autodoc_preserve_defaults = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"
add_module_names = False

TO_MATHML = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)


def write_formula(writer, node):
    """Browsers draw MathML by themselves, so formulas need neither scripts nor a server."""
    block = isinstance(node, nodes.math_block)
    try:
        formula = TO_MATHML.convert_with_local_state(node.astext(), displaystyle=block)
        writer.body.append(f'<div class="formula">{formula}</div>' if block else formula)
    except LatexError as error:
        logging.getLogger(__name__).warning("%s in %s", error, node.astext(), location=node)
    raise nodes.SkipNode


def as_plain_text(app, what, name, obj, options, lines):
    """The docstrings are plain text with `code` and indented formulas, so (*S,) is no markup."""
    paragraphs = []
    for paragraph in "\n".join(lines).strip("\n").split("\n\n"):
        if paragraph.startswith(" "):
            paragraphs += [".. code-block:: text", paragraph]
            continue
        parts = re.split(r"`+([^`]+)`+", paragraph)
        parts[::2] = [re.sub(r"([*|_\\])", r"\\\1", prose) for prose in parts[::2]]
        parts[1::2] = [rf"\ ``{code}``\ " for code in parts[1::2]]
        paragraphs.append("\n".join(line.strip() for line in "".join(parts).splitlines()))
    lines[:] = "\n\n".join(paragraphs).split("\n") + [""]


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("autodoc-process-docstring", as_plain_text)
