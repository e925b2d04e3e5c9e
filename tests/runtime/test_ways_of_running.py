"""The same answers uncompiled, bounds-checked, on threads, after a fork and after pickling."""

import functools
import itertools
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from oracle import assert_answers, clique_case, grid

import sepset
from sepset.engine.execution import runs
from sepset.runtime import cache, kernels, machine, threads

PROPERTY_TESTS = [
    "tests/inference/test_against_enumeration.py",
    "tests/inference/test_marginal_routes.py",
    "tests/inference/test_look_ups.py",
    "tests/inference/test_questions.py",
    "tests/engine/circuit",
    "tests/engine/kernels",
    "tests/planning/test_orders.py",
    "tests/cuts",
    "tests/temporal/test_against_unrolling.py",
]


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "SEPSET_COMPILE"}
    done = subprocess.run(
        [sys.executable, *arguments],
        env=inherited | {"PYTHONPATH": "tests"} | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.slow
@pytest.mark.thorough
def test_properties_hold_uncompiled():
    slow = "not terrible and not annealing"
    python("-m", "pytest", "-qx", "-k", slow, *PROPERTY_TESTS, SEPSET_COMPILE="never", SEPSET_EXAMPLES="50")


@pytest.mark.slow
@pytest.mark.thorough
def test_properties_hold_with_bounds_checked_and_vectors_of_the_other_length(tmp_path):
    # A folder of its own, or unchecked machine code would be loaded from the cache.
    more = ["tests/engine/execution/test_slices.py", "tests/planning/test_treewidth.py"]
    more += ["tests/learning/test_fitting.py", "tests/inference/batch", "tests/search/test_proofs.py"]
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "SEPSET_EXAMPLES": "40"}
    checked["SEPSET_TEST_OTHER_VECTORS"] = "1"
    python("-m", "pytest", "-qx", "-k", "not example and not estimator", *PROPERTY_TESTS, *more, **checked)


def test_numpy_still_says_which_vectors_the_processor_has():
    assert "AVX512F" in machine._FEATURES


@pytest.mark.parametrize("interpreted", range(0, 24, 3))
def test_a_query_may_switch_to_compiled_code_after_any_kernel(interpreted, monkeypatch):
    case, calls, call = clique_case(), itertools.count(), kernels.Kernel.__call__

    def switching(kernel, *arguments):
        with np.errstate(all="ignore"):
            return kernel.function(*arguments) if next(calls) < interpreted else call(kernel, *arguments)

    monkeypatch.setattr(kernels.Kernel, "__call__", switching)
    assert_answers(sepset.infer(case.model, order="min-fill"), case)
    assert next(calls) > interpreted / 3


@pytest.mark.parametrize("pair", [[[2, 1], [1, 2]], [[1, 1e-200], [1e-200, 1]]], ids=["plain", "in logs"])
def test_eight_threads_share_steps_whatever_the_cores(pair, monkeypatch):
    monkeypatch.setattr(threads, "CORES", 8)
    monkeypatch.setattr(threads, "_helpers", functools.cache(threads._helpers.__wrapped__))
    joined, call = set(), kernels.Kernel.__call__

    def noting(kernel, *arguments):
        if kernel is runs.sweep:
            joined.add(arguments[-1])
        return call(kernel, *arguments)

    monkeypatch.setattr(kernels.Kernel, "__call__", noting)
    model = grid(19, 2 + 17 * (pair[0][0] == 2), np.random.default_rng(1).uniform(0.2, 1, 2), pair)
    order = sorted(model.variables, key=lambda at: at % (len(model.variables) // 19))
    alone, shared = (sepset.JunctionTree(model, order, threads=count) for count in (1, 8))
    first = table_of(shared.infer())
    assert joined == set(range(8))
    np.testing.assert_allclose(first, table_of(alone.infer()), rtol=1e-11)
    assert np.array_equal(table_of(shared.infer()), first)
    assert shared.infer().decode().log_score == pytest.approx(alone.infer().decode().log_score, rel=1e-13)


def test_a_small_job_never_loads_numba():
    code = "import sys, student; student.main(); assert 'numba' not in sys.modules"
    assert python("-c", code, PYTHONPATH="examples").stderr == ""


@pytest.mark.slow
def test_compiling_is_announced_once(tmp_path):
    code = "import sepset; print(sepset.width(sepset.Model({0: 2}, []), [0]))"
    first, second = (
        python("-c", code, SEPSET_COMPILE="always", NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)
    )
    assert first.stdout == second.stdout == "0\n"
    assert (first.stderr.count("\n"), second.stderr) == (1, "")
    assert "compiling" in first.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "environment",
    [{"SEPSET_NO_CACHE": "1"}, {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}],
    ids=["switched off", "no usable folder"],
)
def test_kernels_run_without_a_cache(tmp_path, environment):
    code = "import sepset; print(sepset.width(sepset.Model({0: 2}, []), [0]))"
    assert (
        python("-c", code, SEPSET_COMPILE="always", NUMBA_CACHE_DIR=str(tmp_path), **environment).stdout
        == "0\n"
    )
    assert not list(tmp_path.rglob("*.nbi"))


def table_of(posterior):
    return np.array([marginal.values for marginal in posterior.marginals().values()])


@pytest.mark.slow
def test_threads_share_one_tree_and_earlier_posteriors_stay_valid():
    model = grid(15, 15)
    tree = sepset.JunctionTree(model, order="min-fill")
    posteriors = [tree.infer({at: 1}) for at in range(24)]
    totals = [posterior.log_z for posterior in posteriors]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(table_of, posteriors))
    for at, (total, table) in enumerate(zip(totals, found, strict=True)):
        alone = sepset.infer(model, {at: 1}, threads=1)
        np.testing.assert_allclose(table, table_of(alone), rtol=1e-11)
        assert total == pytest.approx(alone.log_z, rel=1e-13)


def test_everything_pickles():
    tree = sepset.JunctionTree(grid(4, 4).merge({"top": range(4)}))
    asked, unasked = tree.infer({5: 1}), tree.infer({5: 1})
    expected, decoding, run = asked[6].values, asked.decode(), sepset.eliminate(tree.model)
    copies = pickle.loads(pickle.dumps([tree, asked, unasked, decoding, run]))
    for posterior in (copies[0].infer({5: 1}), copies[1], copies[2]):
        assert np.array_equal(posterior[6].values, expected)
    assert (copies[3].assignment, copies[4].log_z) == (decoding.assignment, run.log_z)


def test_a_model_that_arrives_in_read_only_memory():
    model, buffers = grid(4, 4), []
    sent = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    received = pickle.loads(sent, buffers=[bytes(buffer) for buffer in buffers])
    assert sepset.infer(received).log_z == sepset.infer(model).log_z


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one():
    code = """
import threading, oracle, sepset
tree = sepset.JunctionTree(oracle.grid(16, 16), order="min-fill")
expected = tree.infer().log_z
def late():
    threading.main_thread().join()
    print(tree.infer().log_z == expected)
threading.Thread(target=late).start()
"""
    assert python("-c", code).stdout == "True\n"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_the_same_answer():
    code = """
import os, oracle, sepset
tree = sepset.JunctionTree(oracle.grid(16, 16), order="min-fill")
expected = tree.infer()[7][0]
if os.fork() == 0:
    os._exit(int(tree.infer()[7][0] != expected))
assert os.wait()[1] == 0
"""
    python("-c", code)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_interrupt_reaches_a_long_run_and_leaves_the_tree_usable():
    # These tables span too much for doubles, so the run is in logs and takes seconds.
    model = sepset.Model.pairwise(
        np.tile([0, 0.1], (19 * 19, 1)),
        [factor.scope for factor in grid(19, 19).factors[361:]],
        [[0, -1], [-2000, 0]],
        log=True,
    )
    tree = sepset.JunctionTree(model, order=range(361))
    evidence = dict.fromkeys(range(0, 361, 2), 0)
    expected = tree.infer(evidence)[1][0]
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            tree.infer().marginals()
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert "interruptibly" in [entry.name for entry in caught.traceback]
    assert tree.infer(evidence)[1][0] == expected


def test_a_long_answer_holds_up_no_other(monkeypatch):
    hmm, has_started, may_end = sepset.load("examples/umbrella.json"), Event(), Event()
    slow, quick = (hmm.infer({"umbrella": ["yes"]}) for _ in range(2))
    run = type(slow._programs).run

    def waiting(programs, query, sequences, *rest):
        if sequences is slow._sequences:
            has_started.set()
            assert may_end.wait(20)
        return run(programs, query, sequences, *rest)

    monkeypatch.setattr(type(slow._programs), "run", waiting)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(lambda: slow.log_evidence)
        has_started.wait()
        assert quick.log_evidence == pytest.approx(np.log(0.55))
        may_end.set()
        assert pending.result() == quick.log_evidence


def test_a_quick_call_loads_saved_code_unless_another_thread_is_compiling(monkeypatch):
    @kernels.kernel_with(lambda: np.float64(0.5))
    def kernel():
        return "plain"

    monkeypatch.setattr(kernels.process, "mode", None)
    monkeypatch.setattr(kernels.process, "is_command", False)
    monkeypatch.setattr(cache, "is_saved", lambda _: True)
    monkeypatch.setattr(kernel, "_install", lambda *_: setattr(kernel, "_compiled", lambda: "loaded"))
    with cache.COMPILER_LOCK, ThreadPoolExecutor(1) as pool:
        assert pool.submit(kernel).result(timeout=30) == "plain"
    assert kernel() == "loaded"
