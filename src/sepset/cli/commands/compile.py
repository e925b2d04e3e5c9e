"""The command `sepset compile`."""

from importlib import import_module
from typing import Any

from sepset.cli.messages import tell
from sepset.runtime.collector import collector_paused
from sepset.runtime.errors import SepsetError
from sepset.runtime.threads import CORES

# The largest kernel takes about a fifth of the time, so more would not finish sooner.
_MOST_PROCESSES = 6


def compile() -> None:
    """Compile all machine code now and save it, as for a container image or a server."""
    from concurrent.futures import ProcessPoolExecutor

    from sepset.cli import rehearsal
    from sepset.runtime import cache, compiler

    signatures = rehearsal.signatures()
    functions = sorted(signatures, key=cache.seconds_to_compile, reverse=True)
    if compiler.entry_point(functions[0]).stats.cache_path is None:
        raise SepsetError(
            "nothing can be saved: set NUMBA_CACHE_DIR to a writable folder, and unset SEPSET_NO_CACHE"
        )
    tell(f"compiling {len(functions)} kernels for this machine")
    # Numba compiles one function at a time in a process.
    with ProcessPoolExecutor(min(CORES, _MOST_PROCESSES)) as pool:
        tasks = [(function.__module__, function.__name__, signatures[function]) for function in functions]
        compiled = sum(pool.map(_compile, *zip(*tasks, strict=True)))
    if lost := sum(not cache.is_saved(function) for function in functions):
        raise SepsetError(f"the machine code of {lost} kernels could not be saved; is the disk full?")
    print(f"{len(functions)} kernels are ready, of which {len(functions) - compiled} were already.")


def _compile(module: str, name: str, signatures: list[Any]) -> bool:
    """Compile a kernel for each signature. True if any signature was not already in the cache."""
    from sepset.runtime import compiler

    compiler.ANNOUNCER.has_explained = True
    dispatcher = compiler.entry_point(getattr(import_module(module), name).function)
    with collector_paused():
        for signature in signatures:
            dispatcher.compile(signature)
    return bool(dispatcher.stats.cache_misses)
