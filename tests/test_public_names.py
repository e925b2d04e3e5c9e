"""The package imports its names on first use, and they look as if it had not."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import sepset


def test_type_checkers_and_import_star_see_the_same_names():
    block = next(
        node for node in ast.parse(Path(sepset.__file__).read_text()).body if isinstance(node, ast.If)
    )
    declared = {
        alias.asname: getattr(import_module(node.module), alias.name)
        for node in block.body
        for alias in node.names
    }
    imported = {}
    exec("from sepset import *", {}, imported)
    assert imported == declared


def test_nothing_loads_until_it_is_used():
    code = """
import sys, sepset, sepset.cli
assert set(sepset.__all__) <= set(dir(sepset)) and not hasattr(sepset, "lode")
assert not {"numpy", "click"} & set(sys.modules)
assert sepset.formats.load is sepset.load
import sepset.cli.running
assert not {"numba", "polars", "PIL", "pygraphviz", "jinja2", "scipy", "distributed"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_error_of_the_library_can_be_imported_from_the_package():
    bases = r"\w*(?:Error|Interrupt)"
    sources = (path.read_text() for path in Path(sepset.__file__).parent.rglob("*.py"))
    errors = {
        name for source in sources for name in re.findall(rf"^class (\w+)\({bases}", source, re.MULTILINE)
    }
    assert {"UnknownNameError", "SearchInterrupt"} <= errors <= set(sepset.__all__)
