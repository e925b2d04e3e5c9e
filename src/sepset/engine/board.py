"""The counters through which threads share the parts of a step, without returning to Python.

Thread 0 offers one step at a time, and works on it like any other thread. So the others may join late, or
never, and the result is the same.
"""

from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import atomic_add, atomic_read, atomic_write, yield_processor

# Counters that different threads write are a cache line apart. Once STOP is set, every thread leaves.
STOP, VISIT, _UNCLAIMED, _UNFINISHED = 0, 8, 9, 16
BOARD_SIZE = 24
_SPINS_BEFORE_YIELD = 4096


@inlined
def offer(board: Ints, visit: int, parts: int) -> None:
    """Put up the parts of a step."""
    board[VISIT], board[_UNFINISHED] = visit, parts
    atomic_write(board, _UNCLAIMED, parts)


@inlined
def claim(board: Ints, thread: int) -> int:
    """Wait for a part, and return how many were unclaimed before it.

    Returns 0 on STOP, and to thread 0 also when the step on offer is finished.
    """
    spins = 0
    while not atomic_read(board, STOP):
        left = atomic_add(board, _UNCLAIMED, -1) if atomic_read(board, _UNCLAIMED) > 0 else 0
        if left > 0:
            return left
        if thread == 0 and atomic_read(board, _UNFINISHED) == 0:
            break
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            yield_processor()
    return 0


@inlined
def finish(board: Ints) -> None:
    """Report a claimed part as done."""
    atomic_add(board, _UNFINISHED, -1)
