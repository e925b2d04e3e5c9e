"""The cache of machine code is never stale, and neither damage to it nor a change in Numba stops a kernel."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any, TypeVar, get_type_hints

import pytest

import sepset
from sepset.runtime import kernels

SOURCES = {
    "near/entry.py": """
import numpy as np
from far import settings
from far.helpers import outer
from far.records import Pair, Parcel
from sepset.runtime.kernels import kernel_with

@kernel_with(steady=True)
def total(parcel: Parcel | None) -> float:
    return outer(parcel.pair.first) + settings.OFFSET

def main():
    from sepset.runtime import compiler
    answers = {total(Parcel(Pair(first=1.0, second=2.0))) for _ in range(2)}
    print(*answers, "loaded" if compiler._dispatchers[0].stats.cache_hits else "compiled")
""",
    "far/helpers.py": """
from far.deep.inner import inner
from sepset.runtime.kernels import helper

@helper
def outer(value):
    return inner(value) + 100

@helper
def unused(value):
    return value + 7
""",
    "far/deep/inner.py": """
import numpy as np
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import repeat, sum_lanes

SCALE, TABLE = 2.0, np.zeros(2000)
TABLE[1000] = 0.5

@inlined
def inner(value):
    return sum_lanes(repeat(value)) * SCALE + TABLE[1000]
""",
    "far/records.py": """
from typing import NamedTuple

class Pair(NamedTuple):
    first: float
    second: float

class Parcel(NamedTuple):
    pair: Pair
""",
    "far/settings.py": "OFFSET = 1000\n",
}


@pytest.fixture
def project(tmp_path):
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    for file in Path(kernels.__file__).parent.glob("*.py"):
        (tmp_path / "sepset/runtime").mkdir(parents=True, exist_ok=True)
        (tmp_path / "sepset/runtime" / file.name).write_bytes(file.read_bytes())
    machine = tmp_path / "sepset/runtime/machine.py"  # The sums count the lanes, so those are fixed.
    machine.write_text(machine.read_text().replace("16 if HAS_AVX_512 else 8", "16"))
    (tmp_path / "sepset/__init__.py").touch()
    return tmp_path


def run(project, prelude=""):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SEPSET_")}
    environment |= {"SEPSET_COMPILE": "always", "NUMBA_CACHE_DIR": str(project / "cache")}
    command = [sys.executable, "-Bc", f"{prelude}\nfrom near.entry import main; main()"]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.slow
def test_an_edit_recompiles_a_kernel_only_if_the_kernel_reaches_it(project):
    assert run(project) == "1132.5 compiled"
    for name, old, new, expected in [
        ("far/helpers.py", "+ 7", "+ 8", "1132.5 loaded"),
        ("far/helpers.py", "+ 100", "+ 200", "1232.5 compiled"),
        ("far/deep/inner.py", "+ TABLE", "- TABLE", "1231.5 compiled"),
        ("far/deep/inner.py", "2.0", "3.0", "1247.5 compiled"),
        ("far/deep/inner.py", "0.5", "1.0", "1247.0 compiled"),
        ("far/settings.py", "1000", "0", "247.0 compiled"),
        ("far/records.py", "first: float\n    second", "second: float\n    first", "247.0 compiled"),
        ("sepset/runtime/machine.py", "= 16, 8", "= 8, 8", "223.0 compiled"),
        ("sepset/runtime/instructions.py", "builder.fadd", "builder.fmul", "202.0 compiled"),
    ]:
        (project / name).write_text((project / name).read_text().replace(old, new))
        assert run(project) == expected, name


@pytest.mark.slow
@pytest.mark.parametrize(("extension", "share"), [("nbi", 0), ("nbi", 0.5), ("nbc", 0), ("nbc", 0.5)])
def test_a_cut_cache_file_is_made_again(project, extension, share):
    run(project)
    (file,) = project.rglob(f"*.{extension}")
    os.truncate(file, int(file.stat().st_size * share))
    assert [run(project), run(project)] == ["1132.5 compiled", "1132.5 loaded"]


@pytest.mark.slow
def test_a_full_disk_leaves_no_part_of_a_cache(project):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))"  # Room for the index.
    assert run(project, limit) == "1132.5 compiled"
    assert not list(project.rglob("*.nb*"))


# Numba itself needs these names, so they are hidden only from sepset.
HIDING = """
import numba, pkgutil

class Hiding:
    def __init__(self, real):
        vars(self)["real"] = real
    def __getattr__(self, name):
        if name in HIDDEN:
            raise AttributeError(name)
        found = getattr(self.real, name)
        return Hiding(found) if name == "_cache" else found
    def __setattr__(self, name, value):
        setattr(self.real, name, value)
    def __call__(self, *arguments):
        return self.real(*arguments)

def njit(real=numba.njit, **options):
    assert not HIDDEN & set(options)
    return lambda function: Hiding(real(**options)(function))

def resolve_name(name, real=pkgutil.resolve_name):
    if HIDDEN & set(name.replace(":", ".").split(".")):
        raise ImportError(name)
    return Hiding(real(name))

from sepset.runtime import compiler
compiler.numba, compiler.resolve_name = Hiding(numba), resolve_name
vars(compiler.numba)["njit"] = njit
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "hidden",
    [
        {"_cache", "get_overload", "get_call_template", "CPUTargetOptions"},
        {"_load_overload", "_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"},
        {"rtsys", "save_overload"},
    ],
    ids=lambda names: " ".join(sorted(names)),
)
def test_kernels_compile_and_load_without_private_names(project, hidden):
    prelude = f"HIDDEN = {hidden}\n{HIDING}"
    assert [run(project, prelude), run(project, prelude)] == ["1132.5 compiled", "1132.5 loaded"]


@pytest.mark.slow
def test_the_tests_refuse_a_change_of_argument_types(monkeypatch):
    monkeypatch.setattr(kernels.process, "mode", "always")
    monkeypatch.setenv("SEPSET_NO_CACHE", "1")
    double = kernels.Kernel(lambda value: 2 * value, steady=True)
    assert double(1.5) == 3
    with pytest.raises(TypeError, match=r"float64.*then.*int64"):
        double(1)
    assert double(2.5) == 5


def test_every_kernel_names_the_types_of_its_arguments():
    """The key finds the layout of a NamedTuple argument by its annotation."""
    modules = [import_module(module.name) for module in walk_packages(sepset.__path__, prefix="sepset.")]
    found = {
        value for module in modules for value in vars(module).values() if isinstance(value, kernels.Kernel)
    }
    assert found
    for kernel in found:
        for name, hint in get_type_hints(kernel.function).items():
            assert hint not in (Any, object, tuple), (kernel.function, name)
            assert not isinstance(hint, TypeVar), (kernel.function, name)
