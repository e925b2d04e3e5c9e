"""Get kernels their machine code while their calls go on as plain Python.

Another process compiles and saves the code, and a thread here loads it. A thread that compiled would fight
the calls for the GIL, and a fork or an exit would have to wait for it.
"""

import atexit
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock, Thread
from typing import Any

import numpy as np

from sepset.runtime.cache import COMPILER_LOCK

# The seconds that a call gives up to the thread while that is loading.
_PAUSE = 0.002
# Where Python is embedded or frozen, the executable is the application itself.
_IS_PLAIN_PYTHON = Path(sys.executable or "").name.lower().startswith("python")


class Backlog:
    """The kernels that this process has asked for."""

    def __init__(self) -> None:
        self._asked: set[Callable[..., Any]] = set()
        self._waiting: list[tuple[Callable[..., Any], tuple[Any, ...], Callable[..., None]]] = []
        # Held by the one thread that works through the kernels.
        self._turn = Lock()
        # Whether that thread is idle while the child compiles, and so needs no share of the GIL.
        self._awaits_child = False

    def ask(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], load: Callable[..., None]
    ) -> None:
        """Have a kernel compiled, and then `load` called with the arguments on another thread.

        While that thread is loading, the caller pauses briefly.
        """
        if function not in self._asked:
            self._asked.add(function)
            self._waiting.append((function, _as_now(arguments), load))
            with suppress(RuntimeError):  # Python is shutting down, and starts no more threads.
                Thread(target=self._work, daemon=True).start()
        if self._turn.locked() and not self._awaits_child:
            time.sleep(_PAUSE)  # A busy loop would starve the thread of the GIL.

    def _work(self) -> None:
        with self._turn, ExitStack() as ending:
            child = None
            while self._waiting:
                function, arguments, load = self._waiting.pop(0)
                with COMPILER_LOCK:
                    from sepset.runtime import compiler

                    task = f"{function.__module__}:{function.__name__}", compiler.signature_of(arguments)
                    is_kept = compiler.entry_point(function).stats.cache_path is not None
                # If the child cannot save the code, `load` compiles it on this thread.
                with suppress(OSError):
                    if is_kept and _IS_PLAIN_PYTHON:
                        child = child or _start_child(ending)
                        self._awaits_child = True
                        child.stdin.write(pickle.dumps(task))
                        child.stdout.read(1)
                self._awaits_child = False
                load(arguments)


def _as_now(value: Any) -> Any:
    """Views of the arrays, since one that is made read-only after the call has another type to Numba."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_now, value))
    return value.view() if isinstance(value, np.ndarray) else value


def _start_child(ending: ExitStack) -> Any:
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with COMPILER_LOCK:  # A fork in the midst of this would keep it waiting.
        child = Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
    ending.enter_context(child)
    ending.callback(child.kill)  # A fork may be holding its input open.
    return child


def _compile_on_request() -> None:
    """The child's work. It ends with the error that it gets from a pipe once its parent has gone."""
    from sepset.runtime.compiler import entry_point

    while True:
        name, signature = pickle.load(sys.stdin.buffer)
        entry_point(resolve_name(name).function).compile(signature)
        os.write(1, b".")


backlog = Backlog()
# Python must not unload LLVM while the thread is inside it.
atexit.register(COMPILER_LOCK.acquire)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: Backlog.__init__(backlog))  # Threads do not survive a fork.

if __name__ == "__main__":
    _compile_on_request()
