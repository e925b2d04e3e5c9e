"""Hand kernels to Numba, with one set of flags and a cache on disk. Importing this module loads Numba.

Numba's private names only save time or mend its cache here. Without any of them, the public route is taken.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.compiler import Compiler

from sepset.runtime import instructions
from sepset.runtime.cache import ADVISED
from sepset.runtime.fingerprints import cached_name

_dispatchers: list[Any] = []


def machine_code(
    function: Callable[..., Any], arguments: tuple[Any, ...], is_steady: bool, may_compile: bool = True
) -> Any:
    """A kernel loaded or compiled for `arguments`. With `is_steady`, later calls must have the same types.

    Without `may_compile`, None unless it could be loaded.
    """
    dispatcher, signature = entry_point(function), signature_of(arguments)
    ANNOUNCER.only_to_load = None if may_compile else dispatcher
    try:
        dispatcher.compile(signature)
    except _NotSavedError:
        return None
    finally:
        ANNOUNCER.only_to_load = None

    def checked(*given: Any) -> Any:
        known, result = len(dispatcher.signatures), dispatcher(*given)
        if len(dispatcher.signatures) > known:
            raise TypeError(f"{function.__name__} was given {signature}, then {signature_of(given)}")
        return result

    if is_steady and "SEPSET_CHECK_TYPES" in os.environ:
        return checked
    return (
        dispatcher.get_overload(signature)
        if is_steady and hasattr(dispatcher, "get_overload")
        else dispatcher
    )


def signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numba's types for some arguments."""
    return tuple(map(numba.typeof, arguments))


def entry_point(function: Callable[..., Any]) -> Any:
    """The twin of a kernel that Numba compiles, which releases the GIL while it runs."""
    # A kernel that makes no array needs no reference counting.
    makes_arrays = "np" in function.__code__.co_names
    twin, options = _twin(function), _options(_nrt=makes_arrays) | {"nogil": True}
    twin.__qualname__ = cached_name(function)
    try:
        dispatcher = numba.njit(**options, cache="SEPSET_NO_CACHE" not in os.environ)(twin)
    except RuntimeError:  # No folder is writable.
        dispatcher = numba.njit(**options)(twin)
    if dispatcher.stats.cache_path is not None:
        with suppress(AttributeError):
            _guard_cache(dispatcher._cache, Path(dispatcher.stats.cache_path), twin.__qualname__)
    _dispatchers.append(dispatcher)
    return dispatcher


def _private(name: str) -> Any:
    """The object with a private dotted name, or None if this version of Numba lacks it."""
    with suppress(ImportError, AttributeError):
        return resolve_name(name)


def _options(**private: bool) -> dict[str, object]:
    known = _private("numba.core.cpu:CPUTargetOptions")
    wanted = {"no_cfunc_wrapper": True, **private}
    # No fastmath: the log of zero is -inf here, and sums must round the same way every time.
    public = {"error_model": "numpy", "fastmath": False}
    return public | {name: value for name, value in wanted.items() if hasattr(known, name)}


def _guard_cache(saved: Any, folder: Path, name: str) -> None:
    """Make a damaged file or a full disk cost a compilation, and nothing more."""

    def guarded(action: Callable[..., Any]) -> Callable[..., Any]:
        def attempt(*arguments: Any) -> Any:
            try:
                return action(*arguments)
            except Exception:  # Unpickling a damaged file can raise anything.
                # An index that was saved without its data could point to older machine code.
                with suppress(OSError):
                    for file in folder.glob(f"*.{name}-*"):
                        file.unlink(missing_ok=True)
                return None

        return attempt

    saved.load_overload = guarded(_loader(saved))
    saved.save_overload = guarded(saved.save_overload)


def _loader(saved: Any) -> Any:
    """A cache loader that skips Numba's import of its compiler, which takes half of a short command."""
    initialize = _private("numba.core.runtime:rtsys.initialize")
    if initialize is None or not hasattr(saved, "_load_overload"):
        return saved.load_overload

    def load(signature: Any, context: Any) -> Any:
        initialize(context)
        return saved._load_overload(signature, context)

    return load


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
    options = _options(no_cpython_wrapper=True, _nrt=False) | {"pipeline_class": _HelperCompiler}
    dispatcher = numba.njit(**options, forceinline=function.compiled_as == "inlined")(
        _twin(getattr(function, "function", function))
    )
    # Numba would compile a helper anew for each constant that is passed to it.
    with suppress(AttributeError):
        resolve, unliteral = dispatcher.get_call_template, numba.types.unliteral
        dispatcher.get_call_template = lambda given, named: resolve([*map(unliteral, given)], named)
    return dispatcher


class _HelperCompiler(Compiler):  # type: ignore[misc]
    """Leaves a helper to be optimised in the kernels that call it, and not also alone and in each caller."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        with suppress(AttributeError):
            library = self.state.targetctx.codegen().create_library("helper")
            module, _ = library._final_module, library._shared_module

            def share_without_optimising() -> None:
                library._shared_module = module.clone()
                for copy, linkage in (
                    (library._shared_module, "linkonce_odr"),
                    (module, "available_externally"),
                ):
                    for function in copy.functions:
                        if not function.is_declaration and function.linkage.name in (
                            "external",
                            "linkonce_odr",
                        ):
                            function.linkage = linkage

            self.state.library, library._optimize_final_module = library, share_without_optimising


class _NotSavedError(Exception):
    """Numba is about to compile a kernel that was only to be loaded."""


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explain the wait, or stop a compilation that is not wanted."""

    has_explained = False
    only_to_load: Any = None

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self.only_to_load:
            raise _NotSavedError
        if not self.has_explained and (dispatcher := started.data["dispatcher"]) in _dispatchers:
            self.has_explained = True
            ADVISED.acquire(blocking=False)
            advice = (
                "this is kept for later runs, and `sepset compile` does all of it at once"
                if dispatcher.stats.cache_path is not None
                else "to keep the result, set NUMBA_CACHE_DIR to a writable folder"
            )
            logging.getLogger("sepset").warning("sepset: compiling for this machine; %s.", advice)

    def on_end(self, ended: Any) -> None:
        pass


ANNOUNCER = _FirstCompilation()
event.register("numba:compile", ANNOUNCER)
