"""Hand kernels to Numba, with one set of flags and a cache on disk. Importing this module loads Numba."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from sepset.runtime import instructions

# No fastmath: the log of zero is -inf here, and sums must round the same way every time.
_FLAGS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}

_dispatchers: list[Any] = []


def register(function: Callable[..., Any], kind: str) -> None:
    """Make a plain function callable from compiled code."""
    if kind == "native":
        instruction = getattr(instructions, function.__name__)
        options = {**_FLAGS, "_nrt": False, "forceinline": True}
        overload(function, jit_options=options, strict=False)(lambda *_: lambda *given: instruction(*given))
    else:
        register_jitable(**_FLAGS, _nrt=False, forceinline=kind == "inlined")(function)


def entry_point(function: Any) -> Any:
    """The compiled twin of `function`, which releases the GIL while it runs."""
    twin = FunctionType(function.__code__, function.__globals__)
    # Numba checks only the kernel's own file for changes. Its helpers live in others, and its flags here.
    twin.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    try:
        dispatcher = numba.njit(**_FLAGS, nogil=True, cache="SEPSET_NO_CACHE" not in os.environ)(twin)
    except RuntimeError:  # No folder is writable.
        dispatcher = numba.njit(**_FLAGS, nogil=True)(twin)
    _dispatchers.append(dispatcher)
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
            logging.getLogger("sepset").warning("sepset: compiling for this machine; this happens once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
