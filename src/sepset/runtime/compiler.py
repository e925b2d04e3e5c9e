"""Hand kernels to Numba, with one set of flags and a cache on disk. Importing this module loads Numba."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.runtime import rtsys

from sepset.runtime import instructions

# No fastmath: the log of zero is -inf here, and sums must round the same way every time.
_FLAGS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}

_dispatchers: list[Any] = []


@cache
def entry_point(function: Callable[..., Any]) -> Any:
    """The compiled twin of a kernel, which releases the GIL while it runs."""
    twin = _twin(function)
    # Numba checks only the kernel's own file for changes. Its helpers live in others, and its flags here.
    twin.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        dispatcher = numba.njit(**_FLAGS, nogil=True, cache="SEPSET_NO_CACHE" not in os.environ)(twin)
    except RuntimeError:  # No folder is writable.
        dispatcher = numba.njit(**_FLAGS, nogil=True)(twin)
    if dispatcher.stats.cache_path is not None:
        dispatcher._cache.load_overload = partial(_load_machine_code, dispatcher._cache)
    _dispatchers.append(dispatcher)
    return dispatcher


def _load_machine_code(saved: Any, signature: Any, context: Any) -> Any:
    """As Numba does, less its import of everything that compiling needs, which is half of a short command."""
    rtsys.initialize(context)
    with suppress(OSError):
        return saved._load_overload(signature, context)


def _twin(function: Callable[..., Any]) -> FunctionType:
    """A copy of a function in whose globals each helper is replaced by its compiled form."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if hasattr(scope.get(name), "compiled_as"):
            scope[name] = _callee(scope[name])
    return FunctionType(function.__code__, scope)


@cache
def _callee(function: Any) -> Any:
    if function.compiled_as == "native":
        return getattr(instructions, function.__name__)
    options = {"forceinline": function.compiled_as == "inlined", "no_cpython_wrapper": True, "_nrt": False}
    dispatcher = numba.njit(**_FLAGS, **options)(_twin(function))
    # Numba would compile a helper anew for each constant that is passed to it.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve([*map(numba.types.unliteral, given)], named)
    return dispatcher


@cache
def _digest(package: Path) -> str:
    sources = sorted([*package.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explain the one long wait after installing."""

    explained = False

    def on_start(self, started: Any) -> None:
        if self.explained or started.data["dispatcher"] not in _dispatchers:
            return
        self.explained = True
        if not any(dispatcher.stats.cache_hits for dispatcher in _dispatchers):
            is_saved = started.data["dispatcher"].stats.cache_path is not None
            when = (
                "this happens once"
                if is_saved
                else "to keep the result, set NUMBA_CACHE_DIR to a writable folder"
            )
            logging.getLogger("sepset").warning("sepset: compiling for this machine; %s.", when)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
