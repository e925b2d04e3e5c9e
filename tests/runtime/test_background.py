"""A quick call never waits for the compiler, and neither a fork nor an exit is held up by it."""

import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import sepset
from sepset.runtime import background, cache, kernels
from sepset.temporal.forward_step import ForwardStep
from sepset.views import graphviz

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# A program that has run for long, with a kernel whose array is made read-only after each call.
PROGRAM = """
import os, sys, threading, numpy as np
from sepset.engine.kernels.backward import normalize_factors as kernel
from sepset.runtime import background, kernels
kernels.process.interpreted = 100.0

def call():
    weights = np.array([1.0, 3.0])
    kernel(weights, np.array([0, 2]), False)
    weights.flags.writeable = False
    assert weights.tolist() == [0.25, 0.75]

def call_until(is_done):
    while not is_done():
        call()
    call()
"""


def run(code, folder, **more):
    environment = {name: value for name, value in os.environ.items() if name != "SEPSET_COMPILE"}
    environment |= {"NUMBA_CACHE_DIR": str(folder)} | more
    command = [sys.executable, "-c", PROGRAM + code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("seconds", "is_command", "expected"),
    [(0.01, False, "later"), (30, False, "now"), (0.9, True, "now")],
)
def test_only_a_slow_call_or_a_command_waits_for_the_compiler(monkeypatch, seconds, is_command, expected):
    asked, process = [], kernels._Process()
    process.mode, process.interpreted, process.compiling, process.is_command = None, 100, 1, is_command
    monkeypatch.setattr(kernels, "process", process)
    monkeypatch.setattr(cache, "is_saved", lambda _: False)
    monkeypatch.setattr(cache, "suggest_compiling", lambda: None)
    monkeypatch.setattr(background.backlog, "ask", lambda *_: asked.append("later"))
    monkeypatch.setattr(kernels.Kernel, "_get", lambda *_: asked.append("now"))
    assert kernels.Kernel(lambda values: values.sum(), lambda _: seconds)(np.ones(3)) == 3
    assert asked == [expected]


@pytest.mark.slow
@pytest.mark.parametrize(("environment", "compiled_here"), [({}, "0"), ({"SEPSET_NO_CACHE": "1"}, "1")])
def test_a_loop_gets_machine_code_without_waiting(tmp_path, environment, compiled_here):
    code = """
call_until(lambda: kernel._compiled)
from sepset.runtime import compiler
print(kernels.process.compiling, sum(len(each.stats.cache_misses) for each in compiler._dispatchers))
"""
    assert run(code, tmp_path, **environment) == ["0.0", compiled_here]


@pytest.mark.slow
def test_a_program_ends_without_waiting_for_the_compiler(tmp_path):
    code = """
import atexit
atexit.register(lambda: print(kernel._compiled))
call_until(lambda: background.backlog._awaits_child)
"""
    assert run(code, tmp_path) == ["None"]


@needs_fork
@pytest.mark.slow
@pytest.mark.parametrize("moment", ["'numba' in sys.modules", "background.backlog._awaits_child"])
def test_a_child_that_is_forked_while_compiling_gets_machine_code_too(tmp_path, moment):
    code = f"""
call_until(lambda: {moment})
child = os.fork()
call_until(lambda: kernel._compiled)
if not child:
    os._exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run(code, tmp_path) == ["7"]


def succeeds_in_a_fork(action):
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("lock", [cache.COMPILER_LOCK, graphviz._LOCK], ids=["compiler", "graphviz"])
def test_a_fork_does_not_copy_a_held_lock(lock):
    is_held, is_forking = threading.Event(), threading.Event()

    def hold():
        with lock:
            is_held.set()
            is_forking.wait()

    threading.Thread(target=hold).start()
    is_held.wait()
    threading.Timer(0.1, is_forking.set).start()
    assert succeeds_in_a_fork(lock.acquire)


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_an_update_can_update(monkeypatch):
    live, advance, results = sepset.load("examples/umbrella.json").filter(), ForwardStep._advance, []

    def fork_then_advance(*arguments):
        monkeypatch.setattr(ForwardStep, "_advance", advance)
        results.append(succeeds_in_a_fork(live.update))
        return advance(*arguments)

    monkeypatch.setattr(ForwardStep, "_advance", fork_then_advance)
    live.update()
    assert results == [True]
