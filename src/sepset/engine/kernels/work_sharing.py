"""The counters through which threads share the parts of a step, without returning to Python.

Thread 0 offers one step at a time, and works on it like any other thread. So the others may join late, or
never, and the result is the same.
"""

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import CACHE_LINE, atomic_add, atomic_read, atomic_write, yield_processor

# Counters that different threads write are a cache line apart. Once STOP is set, every thread leaves. Each
# thread has a count of its own unclaimed parts, so that it tends to meet the same data at every step.
STOP, VISIT, _SHARE, _UNFINISHED, _UNCLAIMED = 0, CACHE_LINE, CACHE_LINE + 1, 2 * CACHE_LINE, 3 * CACHE_LINE
# The visit that thread 0 has come to, for reports of progress.
REACHED = _UNFINISHED + 1
_SPINS_BEFORE_YIELD = 4096


def new_board(threads: int) -> Ints:
    """The shared counters for `threads` threads, with no step on offer."""
    return np.zeros(_UNCLAIMED + CACHE_LINE * threads, np.int64)


@inlined
def offer(board: Ints, visit: int, parts: int) -> None:
    """Publish a step's parts for the threads to claim. `parts` must be a multiple of the thread count."""
    share = parts // ((len(board) - _UNCLAIMED) // CACHE_LINE)
    board[VISIT], board[_SHARE], board[_UNFINISHED] = visit, share, parts
    for counter in range(_UNCLAIMED, len(board), CACHE_LINE):
        atomic_write(board, counter, share)


@inlined
def claim(board: Ints, thread: int) -> int:
    """Wait for a part: the thread's own, or else another's.

    Returns -1 on STOP, and to thread 0 also when the step on offer is finished.
    """
    threads, owner, spins = (len(board) - _UNCLAIMED) // CACHE_LINE, thread, 0
    while not atomic_read(board, STOP):
        counter = _UNCLAIMED + CACHE_LINE * owner
        left = atomic_add(board, counter, -1) if atomic_read(board, counter) > 0 else 0
        if left > 0:
            return int((owner + 1) * board[_SHARE] - left)
        if thread == 0 and atomic_read(board, _UNFINISHED) == 0:
            break
        spins += 1
        owner = owner + 1 if owner + 1 < threads else 0
        if spins > _SPINS_BEFORE_YIELD:
            yield_processor()
    return -1


@inlined
def finish(board: Ints) -> None:
    """Report a claimed part as done."""
    atomic_add(board, _UNFINISHED, -1)
