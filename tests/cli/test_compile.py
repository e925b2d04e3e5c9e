"""`sepset compile` reaches every kernel, and a first run does not compile what it would not repay."""

import os
import subprocess
import sys
from importlib import import_module
from pkgutil import walk_packages

import pytest

import sepset
from sepset.runtime.kernels import Kernel

LISTING = """
from sepset.cli.rehearsal import signatures
print(*(f"{function.__module__}.{function.__name__}" for function in signatures()))
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "SEPSET_COMPILE"}
    environment = inherited | {"PYTHONPATH": os.pathsep.join(["tests", *sys.path])} | environment
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_rehearsal_calls_every_kernel():
    modules = [import_module(module.name) for module in walk_packages(sepset.__path__, prefix="sepset.")]
    found = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    names = {f"{kernel.function.__module__}.{kernel.function.__name__}" for kernel in found}
    assert set(python("-c", LISTING).stdout.split()) == names


@pytest.mark.slow
def test_compiling_with_nowhere_to_save_is_refused():
    done = python("-m", "sepset", "compile", SEPSET_NO_CACHE="1")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "NUMBA_CACHE_DIR" in done.stderr


@pytest.mark.slow
def test_a_short_first_job_compiles_nothing(tmp_path):
    code = "import sys, oracle, sepset; sepset.infer(oracle.grid(4, 60)).marginals()"
    code += "; print('numba' in sys.modules)"
    assert python("-c", code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "False\n"


@pytest.mark.slow
def test_a_long_loop_compiles_the_kernel_that_it_spends_its_time_in(tmp_path):
    code = """
import numpy as np, sepset
from sepset.model.tables import _log_score
model = sepset.Model.pairwise(np.ones((5000, 2)), [], np.ones((2, 2)))
states = dict.fromkeys(range(5000), 0)
calls = next(call for call in range(10_000) if model.log_score(states) or _log_score._compiled)
assert calls > 10
"""
    done = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert "`sepset compile`" in done.stderr
    assert len(list(tmp_path.rglob("*.nbi"))) == 1


@pytest.mark.slow
def test_machine_code_for_another_processor_is_not_taken_for_saved(tmp_path):
    code = """
import sepset
from sepset.model.tables import _log_score
from sepset.runtime.kernels import expect
expect(1.0)
sepset.Model({"a": 2}, [sepset.Factor(["a"], [1, 2])]).log_score({"a": 0})
print(bool(_log_score._compiled))
"""
    other = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    assert python("-c", code, SEPSET_COMPILE="always", **other).stdout == "True\n"
    assert python("-c", code, **other).stdout == "True\n"
    done = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    assert (done.stdout, done.stderr) == ("False\n", "")
