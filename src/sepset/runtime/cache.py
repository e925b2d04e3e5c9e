"""What is known of a kernel's machine code without importing Numba: whether it is saved, and its cost."""

import logging
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from sepset.runtime.fingerprints import cached_name
from sepset.runtime.threads import fork_safe_lock

# Compiling takes about this long for each byte of the bytecode of a kernel and its helpers.
_PER_BYTE = 0.25e-3
# Where Numba saves machine code for an install that it may not write to, on Linux, macOS and Windows.
_USER_CACHES = (
    "$XDG_CACHE_HOME/numba",
    "~/.cache/numba",
    "~/Library/Caches/numba",
    "$LOCALAPPDATA/numba/Cache",
)
# Acquired by the first message that suggests `sepset compile`, and never released, so it is said once.
ADVISED = threading.Lock()
# Held while Numba is imported or used. Numba logs, so this is made after `logging` is imported: a fork
# takes the newest lock first.
COMPILER_LOCK = fork_safe_lock()


@cache
def is_saved(kernel: Callable[..., Any]) -> bool:
    """Whether Numba's cache seems to hold a kernel. A wrong guess costs only time."""
    if "SEPSET_NO_CACHE" in os.environ:
        return False
    source = Path(kernel.__code__.co_filename)
    name = f"{source.stem}.{cached_name(kernel)}-{kernel.__code__.co_firstlineno}.*.nbi"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return any(Path(chosen).glob(f"{source.parent.name}_*/{name}"))
    caches = (Path(os.path.expanduser(os.path.expandvars(folder))) for folder in _USER_CACHES)  # noqa: PTH111
    return any(source.parent.glob(f"__pycache__/{name}")) or any(
        any(folder.glob(f"{source.parent.name}_*/{name}")) for folder in caches
    )


@cache
def seconds_to_compile(kernel: Callable[..., Any]) -> float:
    """Estimated seconds to compile a kernel, from the bytecode size of it and its helpers."""
    reached: list[Any] = [kernel]
    for function in reached:
        for name in function.__code__.co_names:
            if getattr(callee := function.__globals__.get(name), "compiled_as", "native") != "native":
                body = getattr(callee, "function", callee)  # It may be a kernel.
                reached += [] if body in reached else [body]
    return _PER_BYTE * sum(len(function.__code__.co_code) for function in reached)


def suggest_compiling() -> None:
    """Warn, once per process, that kernels are running as plain Python."""
    if "SEPSET_NO_CACHE" not in os.environ and ADVISED.acquire(blocking=False):
        logging.getLogger("sepset").warning(
            "sepset: running as plain Python; run `sepset compile` once to make later runs quicker."
        )
