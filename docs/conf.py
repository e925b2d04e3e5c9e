"""Settings for Sphinx, which builds this folder into a site."""

import inspect
import re
from pathlib import Path

import sepset

project = "sepset"
release = sepset.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"sepset {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = html_css_files = ["manual.css"]

myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only, since the quotes in docstrings are Python's.

default_role = "py:obj"
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
strip_signature_backslash = True  # Without it, an attribute such as `model_` loses its underscore.
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "special-members": "__getitem__",
    # These serve sepset's other modules, not its users.
    "exclude-members": "advice, buckets, columns, only",
}

# Users get these from a method, and never call their constructors.
RESULTS = re.findall(r"autoclass:: (\S+)", (Path(__file__).parent / "api/results.md").read_text("utf-8"))


def short_signature(app, kind, name, subject, options, arguments, result):
    """Leave out the types of arguments, which fill a screen once NumPy's `ArrayLike` is expanded."""
    if arguments is None or kind not in ("class", "exception", "function", "method"):
        return None
    if kind == "exception" or name in RESULTS:
        return "", None
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(subject).parameters.values()
        if parameter.name != "self"
    ]
    result = result and re.sub(r"ndarray\[.*?dtype\[.*?\]\]", "ndarray", result)
    return str(inspect.Signature(parameters)), result


def without_filler(app, kind, name, subject, options, lines):
    """Drop the docstring that Python gives each field of a named tuple."""
    if lines and lines[0].startswith("Alias for field number"):
        lines.clear()


def setup(app):
    app.connect("autodoc-process-docstring", without_filler)
    app.connect("autodoc-process-signature", short_signature)
