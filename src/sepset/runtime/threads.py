"""Threads for kernels that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.errors import ModelError
from sepset.runtime.progress import Progress, within

if TYPE_CHECKING:  # It is slow to import, and a small job starts no thread.
    from concurrent.futures import Future, ThreadPoolExecutor

Result = TypeVar("Result")
Task = TypeVar("Task")

# The cores that this process may use.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Large steps are bound by memory bandwidth, which more threads than this do not add to.
_MOST_BY_DEFAULT = 8


def thread_count(threads: int | None) -> int:
    """How many threads a job may use."""
    if threads is None:
        return min(CORES, _MOST_BY_DEFAULT)
    if not isinstance(threads, Integral) or threads < 1:
        raise ModelError(f"threads must be a whole number of at least 1, not {threads!r}")
    return min(int(threads), CORES)


@cache
def _helpers() -> "ThreadPoolExecutor":
    """One pool for the process, so that jobs run side by side do not crowd the cores."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(1, CORES - 1), "sepset")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # Threads do not survive a fork.


def fork_safe_lock() -> "threading.RLock":
    """A lock that a fork waits for, so that the child finds it free and what it guards whole."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def enlist(work: Callable[[int], Result], threads: int) -> "list[Future[Result]]":
    """Offer work to helpers numbered from 1. They may start late or never, so the caller must work too."""
    with suppress(RuntimeError):  # Python is shutting down, and starts no more threads.
        return [_helpers().submit(work, thread) for thread in range(1, threads)]
    return []


def share_out(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], threads: int
) -> list[Result]:
    """The results of calling `function` on each tuple of arguments, on this thread and any free helpers."""
    waiting, results = iter(range(len(tasks))), {}  # Taking the next of a range is atomic.

    def work(_: int) -> None:
        for index in waiting:
            results[index] = function(*tasks[index])

    helping = enlist(work, min(threads, len(tasks)))
    try:
        work(0)
    finally:
        deque(waiting, maxlen=0)  # After an error or Ctrl-C, the helpers must find nothing left.
    for future in helping:
        if not future.cancel():
            future.result()
    return [results[index] for index in range(len(tasks))]


def in_waves(
    function: Callable[[Task, Progress | None], Result],
    tasks: Sequence[Task],
    threads: int,
    wave: int,
    progress: Progress | None,
) -> Iterator[Result]:
    """Each task's result, in order. Threads take a `wave` of tasks at a time, so that few results wait.

    Progress is reported from this thread, so a task is given a callback only if tasks run in turn.
    """
    wave = max(wave, threads) if threads > 1 else 1
    for start in range(0, len(tasks), wave):
        end = min(start + wave, len(tasks))
        report = within(progress, start / len(tasks), end / len(tasks))
        if threads == 1:
            yield function(tasks[start], report)
        else:
            yield from share_out(function, [(task, None) for task in tasks[start:end]], threads)
        if report:
            report(1.0)


def stoppable(call: Callable[[Ints], Result], is_long: bool) -> Result:
    """Return `call(stop)`. The call polls `stop[0]`, which is set on Ctrl-C if the call `is_long`."""
    stop = np.zeros(1, np.int64)
    try:
        return interruptibly(partial(call, stop)) if is_long else call(stop)
    finally:
        stop[0] = 1


def interruptibly(call: Callable[[], Result], watch: Callable[[], object] | None = None) -> Result:
    """Make a long compiled call on another thread, so that Ctrl-C still reaches this one.

    `watch` is called here every tenth of a second. After an interrupt, or an error in `watch`, the call runs
    on until its caller tells it to stop.
    """
    if watch is None and threading.current_thread() is not threading.main_thread():
        return call()
    from concurrent.futures import Future

    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # On Windows a wait with no limit cannot be interrupted.
        if watch:
            watch()
    return future.result()
