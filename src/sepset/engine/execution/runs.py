"""Drive the sweep kernel: on threads, open to Ctrl-C, reporting progress, and a segment at a time."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from sepset.engine.job import Demand, Job
from sepset.engine.kernels.operands import MARGINALS, Leaves, Workspace
from sepset.engine.kernels.products import zero_weight
from sepset.engine.kernels.sweeps import EVERY_LEVEL, LEADER, Outcome, sweep
from sepset.engine.kernels.work_sharing import REACHED, STOP, new_board
from sepset.engine.tape.checkpoints import depth_of
from sepset.engine.tape.footprint import BudgetedTape
from sepset.engine.tape.records import root_of
from sepset.engine.weights import Entries
from sepset.planning.cost import BRIEF, LOG_SLOWDOWN, PER_OPERATION, WORTH_A_THREAD, run_seconds
from sepset.runtime.arrays import Floats
from sepset.runtime.properties import cached_property
from sepset.runtime.threads import enlist, interruptibly

# For reports of progress, a step costs about this many multiply-adds to start.
_STEP_OVERHEAD = 1000
_LOG_2 = math.log(2)


def leaves_of(job: Job, entries: Entries) -> Leaves:
    """What the kernels load for a job."""
    hypergraph = job.plan.hypergraph
    return Leaves(hypergraph.scope_starts, hypergraph.scopes, hypergraph.sources, entries, job.domain)


def log_of(weight: float, exponent: float) -> float:
    """The log of `weight * 2**exponent`."""
    mantissa, more = math.frexp(weight)
    return float(math.log(2 * mantissa) + (exponent + more - 1) * _LOG_2) if weight else -math.inf


class Run:
    """The passes over one tape: forward and, if the demand is for that, backward to fill the output."""

    _reached = 0
    _holds_last_segment = True

    def __init__(
        self, job: Job, laid_out: BudgetedTape, demand: Demand, entries: Entries, space: Workspace
    ) -> None:
        self.job, self.space, self._demand = job, space, demand
        self.tape, self._segments, self.leaves = laid_out.tape, laid_out.segments, leaves_of(job, entries)
        self.outcome = self._sweep()

    def log_total(self) -> float:
        """The log of the root's first entry, with the scales of the run put back."""
        total, scale = self.outcome.total, self.outcome.scale
        return float(total + scale) if self.space.in_logs else log_of(total, scale)

    def root(self) -> Floats:
        """The entries of the last step's result, until a backward pass overwrites them."""
        root = root_of(self.tape)
        return self.space.memory[root["start"] :][: root["size"]]

    def largest_at_root(self) -> float:
        return self.outcome.total if self._demand.backward else float(self.root().max())

    def traceback(self) -> Iterator[tuple[int, int]]:
        """Ranges of steps from the root down, each with its tables in memory until the next is asked for."""
        count = len(self.tape.steps)
        if not self._segments:
            yield 0, count
        for segment in self._segments:
            if not self._holds_last_segment:
                self._visit(segment.origin, segment.last, segment.level)
            self._holds_last_segment = False
            yield segment.first, segment.last
            self._report(2 * count - segment.first)

    def _sweep(self) -> Outcome:
        steps, backward = self.tape.steps, self._demand.backward
        count = len(steps)
        if not self._segments:
            return self._visit(0, 2 * count if backward else count)
        outcome = self._visit(0, count)
        is_void = self.space.output.kind == MARGINALS and outcome.total == zero_weight(self.space.in_logs)
        for segment in self._segments if backward and outcome.in_range and not is_void else ():
            below = steps[segment.origin : segment.last]
            if segment.last < count and (below["wants_big"] | below["wants_small"]).any():
                self._visit(segment.origin, segment.last, segment.level)  # It was in range the first time.
            if not self._visit(2 * count - segment.last, 2 * count - segment.first).in_range:
                return outcome._replace(in_range=False)
        return outcome

    def _visit(self, first: int, last: int, level: int = EVERY_LEVEL) -> Outcome:
        tape, space, settings = self.tape, self.space, self.job.settings
        shareable = PER_OPERATION * tape.sizes.shareable_operations * (LOG_SLOWDOWN if space.in_logs else 1)
        arguments = tape, self.leaves, space, first, last, level, LEADER
        is_shared = shareable > WORTH_A_THREAD and sweep.compiled_for(*arguments)
        is_long = run_seconds(tape.work, in_logs=space.in_logs) > BRIEF / 2
        if not (is_shared or is_long):
            return sweep(*arguments)

        # A helper that comes late must find the board of its own call, and so be told to stop.
        board = new_board(settings.threads)
        call = partial(sweep, tape, self.leaves, space._replace(board=board), first, last, level)
        try:
            enlist(call, settings.threads if is_shared else 1)
            if not is_long:
                return call(LEADER)
            watch = (lambda: self._report(int(board[REACHED]))) if settings.progress else None
            outcome = interruptibly(partial(call, LEADER), watch)
        finally:
            board[STOP] = 1
        self._report(last)
        return outcome

    def _report(self, visit: int) -> None:
        if progress := self.job.settings.progress:
            self._reached = max(self._reached, visit)  # Recomputing goes back, and the report does not.
            if (share := float(self._shares[self._reached])) < 1:
                progress(share)

    @cached_property
    def _shares(self) -> Floats:
        """The share of the work that is done before each visit."""
        steps, depth = self.tape.steps, depth_of(self._segments)
        columns = self.tape.tilings["columns"][steps["tiling"]].astype(float)
        work = self.tape.tables["size"][steps["big"]] * columns + _STEP_OVERHEAD
        done = np.cumsum(np.concatenate([[0], work, (self._demand.passes - 1 + depth) * work[::-1]]))
        return np.asarray(done / done[-1])
