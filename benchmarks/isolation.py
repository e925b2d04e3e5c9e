"""Run one contestant in a process of its own, under limits on time and memory."""

import multiprocessing
import os
import resource
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

SECONDS = 20
BYTES = 9 * 10**9


class Failure(str):
    """Why a contestant gave no answer."""


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """What `function` returns in a new process, or a `Failure`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        return Failure("time" if process.exitcode == -signal.SIGALRM else "crash")
    finally:
        process.kill()
        process.join()


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """The same with no limits, where only fresh memory is wanted."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _serve(sender: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        sender.send(function(*arguments))
    except Exception as error:
        out_of_memory = isinstance(error, MemoryError) or "bad_alloc" in str(error)
        sender.send(Failure("memory" if out_of_memory else type(error).__name__))


@contextmanager
def time_limit(seconds: float = SECONDS) -> Iterator[None]:
    """End the process if the block takes too long, even inside native code."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


def timed(call: Callable[[], Any], limit: float = SECONDS) -> tuple[float, Any]:
    """One call's seconds, and its result."""
    with time_limit(limit):
        start = time.perf_counter()
        result = call()
        return time.perf_counter() - start, result


def typical(call: Callable[[], Any], limit: float = SECONDS, at_least: int = 1) -> tuple[float, Any]:
    """The median seconds of up to 25 calls in about a second, and the result."""
    times: list[float] = []
    while len(times) < at_least or (len(times) < 25 and sum(times) < 1):
        seconds, result = timed(call, limit)
        times.append(seconds)
    return statistics.median(times), result


def peak_bytes() -> int:
    """The most memory that this process has held. Unlike `ru_maxrss`, it leaves out what its parent held."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def reset_peak() -> int:
    """Start measuring the peak from what the process holds now, and return that."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()
