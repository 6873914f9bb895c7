"""Sphinx's settings for the book, which `build.py` builds. No page may need a network."""

import reference
from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.util import logging

project = html_title = "uqlib"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]
exclude_patterns = ["_trees"]

nb_execution_mode = "off"
nb_merge_streams = True
nb_code_prompt_show, nb_code_prompt_hide = "Show the code", "Hide the code"
myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 4

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_js_files = [(name, {"defer": "defer"}) for name in ("live.js", "enlarge.js")]
html_math_renderer = "mathml"
html_show_search_summary = False  # a browser will not fetch excerpts from local files
html_copy_source = html_show_copyright = False

default_role = "code"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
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


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("autodoc-process-docstring", reference.as_plain_text)
    app.connect("autodoc-process-signature", reference.short_arrays)
