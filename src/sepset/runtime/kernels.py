"""Run each numeric loop as plain Python until machine code would repay loading or compiling it.

A `@kernel` is called from Python. A `@helper`, and each operation of `runtime.machine`, is called from
kernels and helpers.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from sepset.runtime.collector import collector_paused

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Rough seconds: of the interpreter for each number in a kernel's arrays, of importing Numba to load saved
# machine code and unloading it at exit, and of readying it to compile.
_PER_NUMBER, _LOADING, _FIRST_COMPILATION = 0.7e-6, 0.35, 0.7
# A short job compiles a kernel only to save twice what that takes, so it is never half as slow again as it
# would be uncompiled. Past this many seconds, a program is likely to go on.
_SHORT_JOB, _SAFE_GAIN = 5.0, 2
_WORTH_A_HINT = 1.0
# A program's call that takes under this many seconds as plain Python does not wait for the compiler.
_QUICK_CALL = 1.0


class _Process:
    """What kernels have cost this process, in seconds. `paused_at` is when a compilation in hand began."""

    mode = "never" if os.environ.get("NUMBA_DISABLE_JIT") == "1" else os.environ.get("SEPSET_COMPILE")
    interpreted = expected = compiling = 0.0
    paused_at: float | None = None
    # A command ends with its one job, so however long that is, it compiles only what the job repays.
    is_command = False
    # Is told of each call that is interpreted.
    observer: Callable[[Callable[..., Any], tuple[Any, ...]], None] | None = None


process = _Process()
_always_compiles = ContextVar("always_compiles", default=False)


@contextmanager
def always_compiled() -> Iterator[None]:
    """Make this thread's kernels wait for the compiler, for a job that does what it can by a deadline."""
    token = _always_compiles.set(True)
    try:
        yield
    finally:
        _always_compiles.reset(token)


def expect(seconds: float) -> None:
    """Announce many kernels' time as plain Python, so that the first of them is not interpreted in vain."""
    process.expected = process.interpreted + seconds


def clock() -> float:
    """Seconds on a clock that stands still while machine code is compiled or loaded."""
    return (process.paused_at or time.monotonic()) - process.compiling


class Kernel(Generic[Arguments, Result]):
    """A function over arrays and numbers.

    `seconds` guesses its time as plain Python from its arguments, if their sizes are a poor guide. One that
    is `steady` always gets the same types, so only its first call checks them, which takes microseconds.
    Another type would then be misread, so the tests set SEPSET_CHECK_TYPES, which makes that an error.
    One that allocates no array may be called from another kernel, which then compiles it as a helper.
    """

    compiled_as = "helper"

    def __init__(
        self,
        function: Callable[Arguments, Result],
        seconds: Callable[..., float] | None = None,
        steady: bool = False,
    ) -> None:
        self.function, self.__doc__ = function, function.__doc__
        self._seconds, self._is_steady, self._spent = seconds, steady, 0.0
        self._compiled: Callable[..., Result] | None = None
        self._may_be_saved = True

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if compiled := self._compiled or self.compiled_for(*arguments):
            return compiled(*arguments)
        if process.observer:
            process.observer(self.function, arguments)
        started = time.thread_time()
        with np.errstate(all="ignore"):  # As in compiled code.
            result = self.function(*arguments, **named)
        self._spent += (seconds := time.thread_time() - started)
        process.interpreted += seconds
        return result

    def compiled_for(self, *arguments: Any) -> Callable[..., Result] | None:
        """The machine code, if there is some already or a call with these arguments is worth getting it."""
        if self._compiled or process.mode == "never":
            return self._compiled
        if process.mode == "always" or _always_compiles.get():
            return self._get(arguments)
        seconds = self._seconds(*arguments) if self._seconds else _PER_NUMBER * _numbers_in(arguments)
        in_all = process.interpreted + seconds
        if not process.compiling and max(in_all, process.expected) < _LOADING:
            return None
        from sepset.runtime import cache

        # What is saved may be for another processor, install or version of Numba.
        self._may_be_saved = self._may_be_saved and cache.is_saved(self.function)
        may_wait = bool(process.is_command or seconds > _QUICK_CALL)
        if self._may_be_saved:
            # Another thread may be compiling, and a quick call does not wait for that either.
            if not cache.COMPILER_LOCK.acquire(blocking=may_wait):
                return None
            try:
                if self._get(arguments, may_compile=False):
                    return self._compiled
            finally:
                cache.COMPILER_LOCK.release()
        self._may_be_saved = False
        if self._spent + seconds > self._seconds_to_repay(cache.seconds_to_compile(self.function)):
            if may_wait:
                return self._get(arguments)
            from sepset.runtime.background import backlog

            backlog.ask(self.function, arguments, self._install)
        if in_all > _WORTH_A_HINT:
            cache.suggest_compiling()
        return None

    def _seconds_to_repay(self, compiling: float) -> float:
        cost = compiling + _FIRST_COMPILATION * (process.compiling < _FIRST_COMPILATION)
        if process.interpreted <= _SHORT_JOB:
            return _SAFE_GAIN * cost
        return cost if process.is_command else 0.0

    def _get(self, arguments: tuple[Any, ...], may_compile: bool = True) -> Callable[..., Result] | None:
        """Wait for the machine code, with the clock stopped."""
        from sepset.runtime.cache import COMPILER_LOCK

        with COMPILER_LOCK, collector_paused():
            process.paused_at = started = time.monotonic()
            try:
                self._install(arguments, may_compile)
            finally:
                process.compiling, process.paused_at = process.compiling + time.monotonic() - started, None
        return self._compiled

    def _install(self, arguments: tuple[Any, ...], may_compile: bool = True) -> None:
        from sepset.runtime.cache import COMPILER_LOCK

        with COMPILER_LOCK:
            from sepset.runtime import compiler

            self._compiled = self._compiled or compiler.machine_code(
                self.function, arguments, self._is_steady, may_compile
            )


def _numbers_in(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.size * len(value.dtype.names or [None])
    return sum(map(_numbers_in, value)) if isinstance(value, tuple) else 0


kernel = Kernel


def kernel_with(
    seconds: Callable[..., float] | None = None, steady: bool = False
) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]:
    """A decorator that makes a `Kernel` with these options."""
    return lambda function: Kernel(function, seconds, steady)


def helper(function: Function) -> Function:
    """Let kernels call `function`. It may not allocate arrays, and so pays for no reference counting."""
    vars(function)["compiled_as"] = "helper"
    return function


def inlined(function: Function) -> Function:
    """A `helper` so short that calling it would cost more than running it."""
    vars(function)["compiled_as"] = "inlined"
    return function
