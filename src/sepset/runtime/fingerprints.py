"""A digest of all that a kernel's machine code is made from, which is its key in the cache on disk.

Numba watches only the kernel's own file, though it compiles in the helpers, constants and record layouts
of other files too.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_args, get_type_hints

import numpy as np

from sepset.runtime import machine


def cached_name(kernel: Callable[..., Any]) -> str:
    """A name that changes with the compiler, with bounds checks, and with all that the kernel reaches."""
    # A kernel need not name the class of a NamedTuple argument, yet it reads each field by position.
    records = [_of_class(record) for record in _records_in(kernel)]
    compiler = _of_file(Path(__file__).with_name("compiler.py"))
    digest = _digest(_of_function(kernel), records, os.environ.get("NUMBA_BOUNDSCHECK"), compiler)
    return f"{kernel.__name__}_{digest}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _of_file(path: Path) -> str:
    # Numba caches nothing for a program that is shipped without its source.
    return _digest(path.read_bytes() if path.is_file() else None)


@cache
def _of_function(function: Any) -> str:
    kind = getattr(function, "compiled_as", None)
    if kind == "native":
        constants = [value for value in vars(machine).values() if isinstance(value, int | float)]
        return _digest(function.__name__, _of_file(Path(__file__).with_name("instructions.py")), constants)
    names = tuple(_names_in(function.__code__))
    return _digest(kind, _described(function.__code__), _reached(function.__globals__, names))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _reached(scope: dict[str, Any], names: tuple[str, ...]) -> list[object]:
    """What the names stand for in a scope, and as attributes of the modules that they name there."""
    reached: list[object] = []
    for value in (scope[name] for name in names if name in scope):
        reached.append(_described(value))
        if isinstance(value, ModuleType) and value.__name__ != "numpy":  # Its attributes load on demand.
            reached += [_described(vars(value)[name]) for name in names if name in vars(value)]
    return reached


def _described(value: Any) -> object:
    """A stand-in for `value` whose repr is complete, and the same in every process."""
    match value:
        case FunctionType() if hasattr(value, "compiled_as"):
            return _of_function(value)
        case _ if hasattr(value, "compiled_as"):  # A kernel that another calls.
            return _of_function(value.function)
        case CodeType():
            return value.co_code, value.co_names, value.co_varnames, _described(value.co_consts)
        case type():
            return _of_class(value)
        case tuple():
            return getattr(value, "_fields", None), [_described(item) for item in value]
        case frozenset():
            return sorted(map(repr, value))
        case np.ndarray():
            return value.dtype, value.shape, value.tobytes()
    return getattr(value, "__name__", value)


@cache
def _of_class(kind: type) -> str:
    members: object = dict(kind.__members__) if isinstance(kind, EnumType) else None
    fields, defaults = getattr(kind, "_fields", None), getattr(kind, "_field_defaults", {})
    return _digest(kind.__module__, kind.__name__, members, fields, _described(tuple(defaults.values())))


@cache
def _records_in(owner: Any) -> list[type]:
    """The NamedTuple classes in the annotations of a function or of such a class, at any depth."""
    records, hints = [], list(get_type_hints(owner).values())
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        if isinstance(hint, type) and hasattr(hint, "_fields"):
            records += [hint, *_records_in(hint)]
    return records
