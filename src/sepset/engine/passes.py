"""Drive the sweep kernel: on threads, open to Ctrl-C, reporting progress, and a segment at a time."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from sepset.engine.board import REACHED, STOP, new_board
from sepset.engine.checkpoints import Segment, depth_of
from sepset.engine.job import Demand, Settings
from sepset.engine.operands import Leaves, Workspace
from sepset.engine.sweeps import sweep
from sepset.engine.tape import Tape
from sepset.planning.timing import WIDE_SLOWDOWN
from sepset.runtime.arrays import Floats
from sepset.runtime.kernels import compiling
from sepset.runtime.threads import enlist, interruptibly

# In multiply-adds: the least work that is worth waking a thread for, and the most that Ctrl-C may wait for.
_WORTH_SHARING = 2_000_000
_LONG_RUN = 200_000_000
# A step costs about this many multiply-adds to start.
_STEP_OVERHEAD = 1000
_EVERY_LEVEL = 127

Outcome = tuple[bool, float, float, float]


class Sweeper:
    """The passes of one run. With n steps, visits 0:n are the forward pass and n:2n the backward."""

    _reached = 0
    _holds_last_segment = True

    def __init__(
        self,
        tape: Tape,
        leaves: Leaves,
        space: Workspace,
        wide: bool,
        segments: list[Segment],
        settings: Settings,
        demand: Demand,
    ) -> None:
        self._tape, self._leaves, self._space, self._wide = tape, leaves, space, wide
        self._segments, self._settings, self._demand = segments, settings, demand

    def run(self) -> Outcome:
        """Forward and, if there is output to fill, backward. Returns what `sweep` does."""
        space, steps = self._space, self._tape.steps
        count = len(steps)
        if not self._segments:
            return self._visit(0, 2 * count if len(space.output) else count)
        outcome = in_range, total, _, _ = self._visit(0, count)
        has_weight = total > (-math.inf if self._wide else 0.0)
        if in_range and len(space.output) and (has_weight or len(space.places)):
            for segment in self._segments:
                below = steps[segment.origin : segment.last]
                if segment.last < count and (below["wants_big"] | below["wants_small"]).any():
                    self._restore(segment)
                if not self._visit(2 * count - segment.last, 2 * count - segment.first)[0]:
                    return False, 0.0, 0.0, 0.0
        return outcome

    def descent(self) -> Iterator[tuple[int, int]]:
        """See `Run.descent`."""
        count = len(self._tape.steps)
        if not self._segments:
            yield 0, count
        for segment in self._segments:
            if not self._holds_last_segment:
                self._restore(segment)
            self._holds_last_segment = False
            yield segment.first, segment.last
            self._report(2 * count - segment.first)

    def _restore(self, segment: Segment) -> None:
        in_range, *_ = self._visit(segment.origin, segment.last, segment.level)
        assert in_range, "the same products were in range the first time"

    def _visit(self, first: int, last: int, level: int = _EVERY_LEVEL) -> Outcome:
        tape, space, wide, settings = self._tape, self._space, self._wide, self._settings
        slowdown = WIDE_SLOWDOWN if wide else 1
        is_shared = tape.shareable_operations * slowdown > _WORTH_SHARING and compiling()
        is_long = tape.operations * slowdown + _STEP_OVERHEAD * len(tape.steps) > _LONG_RUN
        if not (is_shared or is_long):
            return sweep(tape, self._leaves, space, wide, first, last, level, 0)
        # A helper that comes late must find the board of its own call, and so be told to stop.
        board = new_board(settings.threads)
        call = partial(sweep, tape, self._leaves, space._replace(board=board), wide, first, last, level)
        try:
            enlist(call, settings.threads if is_shared else 1)
            if not is_long:
                return call(0)
            watch = (lambda: self._report(int(board[REACHED]))) if settings.progress else None
            outcome = interruptibly(partial(call, 0), watch)
        finally:
            board[STOP] = 1
        self._report(last)
        return outcome

    def _report(self, visit: int) -> None:
        if progress := self._settings.progress:
            self._reached = max(self._reached, visit)  # Recomputing goes back, and the report does not.
            if (share := float(self._shares[self._reached])) < 1:
                progress(share)

    @cached_property
    def _shares(self) -> Floats:
        """The share of the work that is done before each visit."""
        steps, depth = self._tape.steps, depth_of(self._segments)
        work = self._tape.tables["size"][steps["big"]] * steps["columns"].astype(float) + _STEP_OVERHEAD
        done = np.cumsum(np.concatenate([[0], work, (self._demand.passes - 1 + depth) * work[::-1]]))
        return np.asarray(done / done[-1])
