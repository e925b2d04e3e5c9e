"""Memory for tables, kept between runs because touching fresh pages costs more than computing in them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from sepset.runtime.arrays import Floats
from sepset.runtime.machine import CACHE_LINE

MOST_KEPT_BYTES = 512 * 2**20
_LEAST_SIZE = 1 << 14

# Appending to a list and popping from it are atomic, so threads need no lock.
_idle: list[Floats] = []
_holders: list[None] = []


def borrow(size: int, is_tight: bool) -> Floats:
    """At least `size` doubles, beginning on a cache line. If memory is tight, a new arena has no slack."""
    try:
        arena = _idle.pop()
        if len(arena) >= size:
            return arena
        del arena
    except IndexError:
        pass
    # Some slack, so that slightly larger runs do not each allocate again. Untouched pages cost nothing.
    return aligned(max(_LEAST_SIZE, size + min(size // 4, 0 if is_tight else 1 << 22)))


def aligned(size: int, make: Callable[[int], Floats] = np.empty) -> Floats:
    """At least `size` new doubles, beginning on a cache line."""
    block = make(size + CACHE_LINE)
    return block[-block.ctypes.data // 8 % CACHE_LINE :]


def give_back(arena: Floats) -> None:
    """Offer an arena for reuse, once no thread can still write to it."""
    if _holders or arena.nbytes * (len(_idle) + 1) <= MOST_KEPT_BYTES:
        _idle.append(arena)


@contextmanager
def holding() -> Iterator[None]:
    """Within this context, keep idle arenas of any size, so that many slices can reuse them."""
    _holders.append(None)
    try:
        yield
    finally:
        _holders.pop()
        with suppress(IndexError):
            for arena in [_idle.pop() for _ in range(len(_idle))]:
                give_back(arena)
