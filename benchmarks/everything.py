"""Every public function and every command, on generated inputs of three sizes."""

import compileall
import ctypes
import gc
import multiprocessing
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sepset
from benchmarks import models
from benchmarks.calls import SIZES, Inputs, commands, functions
from benchmarks.isolation import apart, peak_bytes, reset_peak, timed
from benchmarks.report import Section, duration, times
from sepset.engine.execution import arena
from sepset.runtime.memory import format_bytes

_LIMIT, _LONGEST_REPEATED = 200, 1.2
# Growth is judged from no less than these. A forked process reuses about that much of its parent's heap.
_LEAST_SECONDS, _LEAST_BYTES, _MOST_GROWTH = 0.02, 20e6, 15

Measured = tuple[float, int] | None


def _call(function: Callable[[], Any]) -> Measured:
    """In a forked copy of this warm process. None if the input is past a stated limit."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def measure() -> None:
        # What this process has freed would otherwise be reused unseen.
        arena._idle.clear()
        ctypes.CDLL(None).malloc_trim(0)
        gc.freeze()
        idle = reset_peak()
        try:
            sender.send((timed(function, _LIMIT)[0], peak_bytes() - idle))
        except sepset.ModelError:
            sender.send(None)

    process = multiprocessing.get_context("fork").Process(target=measure)
    process.start()
    sender.close()
    process.join()
    return receiver.recv()


def _best_of_a_few(function: Callable[[], Any]) -> Measured:
    first = _call(function)
    return min([first, _call(function), _call(function)]) if first and first[0] < _LONGEST_REPEATED else first


def _run(arguments: list[str], folder: Path) -> Measured:
    # A child's peak begins at its parent's, so a small process stands between.
    watcher = (
        "import resource, subprocess, sys, time; began = time.perf_counter(); "
        "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss; "
        "print(done.returncode, time.perf_counter() - began, peak)"
    )
    command = [sys.executable, "-S", "-c", watcher, Path(sys.executable).with_name("sepset"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=_LIMIT)
    status, seconds, kibibytes = done.stdout.split()
    assert status == "0" or "at most" in done.stderr, done.stderr
    return (float(seconds), 1024 * int(kibibytes)) if status == "0" else None


def _measure_all(size: int) -> dict[str, Measured]:
    _warm_up()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        given = Inputs(size, Path(folder))
        return {name: _best_of_a_few(call) for name, call in functions(given).items()} | {
            name: _run(arguments, given.folder) for name, arguments in commands(given)
        }


def _warm_up() -> None:
    """Load every kernel and library. Polars cannot be forked once it has run, so no function here uses it."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        models.warm_up()
        for call in functions(Inputs(1000, Path(folder))).values():
            call()


def everything() -> str:
    """Every function and command.

    The time and peak memory of one call, on generated inputs of size n:

    - a banded Bayesian network of n variables with three findings, also with gates or three decisions;
    - 10n rows on a network of 30 variables, with a tenth of the cells empty, and n/10 sets of its tables;
    - 10n steps of two coupled hidden chains, as one sequence or, for `fit` and `track`, as sequences of 50;
    - a fault tree of n events, a workbook of n/25 tables, and 10n steps of a Gaussian hidden Markov model;
    - for `strategy.tornado` and `acceptability`, a decision network of n/100 variables, and at least 30;
    - a picture of 40n pixels.

    `fit` runs three iterations. A function runs in a forked copy of a warm process, the quickest of three
    if it takes under 1.2 s, and its peak is the growth of that copy. A command is a whole process, which
    reads the model from JSON. Growth is judged from at least 20 ms and 20 MB, since a forked process reuses
    about that much of its parent's heap unseen.
    """
    compileall.compile_dir(Path(sepset.__file__).parent, quiet=1)  # As pip does.
    found = [apart(_measure_all, size) for size in SIZES]
    section, growth = Section("Call", *(f"n = {size:,}" for size in SIZES)), {}
    for name in found[0]:
        row = [by_name[name] for by_name in found]
        section.add(
            f"`{name}`", *(f"{duration(it[0])}, {format_bytes(it[1])}" if it else "refused" for it in row)
        )
        if row[1] and row[2]:
            floors = (_LEAST_SECONDS, _LEAST_BYTES)
            growth[name] = max(
                large / max(small, floor) for small, large, floor in zip(row[1], row[2], floors, strict=True)
            )
    steep = ", ".join(f"`{name}` {times(ratio)}" for name, ratio in growth.items() if ratio >= _MOST_GROWTH)
    goal = f"Ten times the input costs about ten times the time and memory (under {_MOST_GROWTH}x)"
    section.target(goal, steep or f"at most {times(max(growth.values()))}", not steep)
    return section.markdown()
