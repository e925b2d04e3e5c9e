"""Run a job whole: lay out its tape, check that it fits, and sweep it, in logs if it must be."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.engine import arena
from sepset.engine.board import new_board
from sepset.engine.checkpoints import Segment
from sepset.engine.footprint import HOPELESS_LOG2_ENTRIES, bytes_of, fitted, is_worth_shrinking
from sepset.engine.gradients import want_only
from sepset.engine.job import Demand, Job
from sepset.engine.layout import lay_out
from sepset.engine.operands import Leaves, Workspace
from sepset.engine.passes import Sweeper
from sepset.engine.tape import Tape
from sepset.planning.plan import with_extents
from sepset.planning.timing import PER_FRESH_BYTE, WIDE_SLOWDOWN, run_seconds
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError, TooWideError
from sepset.runtime.kernels import expect
from sepset.runtime.memory import fits

# In seconds: the least work that is worth sending to an executor.
WORTH_SPREADING = 0.25
# A tape with fewer multiply-adds than this is over before its time could be estimated.
_INSTANT = 1e6
# A log this large is rounded by more than a millionth.
_LARGEST_PRECISE_LOG = 1e10

_NO_OUTPUT, _NO_PLACES, _LOG_2 = np.empty(0), np.empty(0, np.int64), math.log(2)


class NotWholeError(Exception):
    """A job is too large or too long to be simply run here, and must be arranged for its `demand`."""

    def __init__(self, demand: Demand) -> None:
        self.demand = demand


class Run(NamedTuple):
    """A finished sweep, whose memory goes back to the arena at the end of a `with` block.

    The root's first entry was `total` and its scale `scale`. `drop` is as `sweep` returns it.
    """

    job: Job
    tape: Tape
    leaves: Leaves
    space: Workspace
    wide: bool
    sweeper: Sweeper
    total: float
    scale: float
    drop: float

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:  # After an interrupt, threads may still be writing.
            arena.give_back(self.space.memory)
            if progress := self.job.settings.progress:
                progress(1.0)

    def descent(self) -> Iterator[tuple[int, int]]:
        """Ranges of steps from the root down, each with its tables in memory until the next is asked for."""
        return self.sweeper.descent()

    def log_total(self) -> float:
        """The log of the root's first entry, with every scale put back."""
        if self.wide:
            return float(self.total + self.scale)
        if self.total == 0:
            return -math.inf
        mantissa, exponent = math.frexp(self.total)
        return float(
            math.log(2 * mantissa) + (self.scale + exponent - 1) * _LOG_2 + self.leaves.entries.log_scale
        )

    def require_precision(self, root: float) -> None:
        """Refuse probabilities that were rounded away. A slice that has such is judged by its weight."""
        if self.wide and root > -math.inf and not self.job.is_slice:
            require_precision(max(self.drop, -root))


def require_precision(largest_log: float) -> None:
    """Refuse probabilities whose differences were added to logs so large that they were rounded away."""
    if largest_log > _LARGEST_PRECISE_LOG:
        raise ModelError(
            f"every state that the evidence allows pays a log weight near {-largest_log:.0e}, "
            "so doubles cannot tell their probabilities apart; write a forbidden state as -inf"
        )


def run(
    job: Job,
    maximize: bool,
    demand: Demand,
    output: Floats = _NO_OUTPUT,
    places: Ints = _NO_PLACES,
    targets: Ints | None = None,
) -> Run:
    """Sweep forward and, if the demand is for that, backward to fill `output`. See `Workspace`.

    Without `maximize`, only the plan's late variables are maximised. With `targets`, only their marginals
    are sure to be written.
    """
    plan, weights, domain, settings, _ = job
    tape, segments = _tape_for(job, maximize, demand)
    expect((tape.operations + 100 * len(tape.steps)) * (3 if len(output) else 1))
    structure = plan.structure
    if len(structure.late):
        tape.steps["maximizes"][plan.summed_at[structure.late & (domain.extents > 0)]] = 1
    if len(places) or targets is not None:
        summing = _NO_PLACES if targets is None else plan.summed_at[targets[domain.extents[targets] > 0]]
        want_only(tape.steps, places, summing)
    memory, offsets = arena.borrow(tape.memory_size, job.is_slice), np.empty(tape.offset_count, np.int64)
    for wide in (False, True):
        if (entries := weights.logs if wide else weights.linear) is None:
            continue
        if wide and _seconds(job, tape, demand, wide) > settings.work_limit:
            raise TooWideError(
                "The weights span so wide a range that they must be summed as logs, which is about "
                f"{WIDE_SLOWDOWN} times slower and so over the work limit. Raise work_limit= (--work-limit)."
            )
        leaves = Leaves(structure.scope_starts, structure.scopes, structure.sources, entries, domain)
        strides = np.empty(len(domain.extents), np.int64)
        space = Workspace(memory, offsets, strides, new_board(settings.threads), output, places)
        sweeper = Sweeper(tape, leaves, space, wide, segments, settings, demand)
        in_range, total, scale, drop = sweeper.run()
        if in_range:
            break
    return Run(job, tape, leaves, space, wide, sweeper, total, scale, drop)


def _tape_for(job: Job, maximize: bool, demand: Demand) -> tuple[Tape, list[Segment]]:
    plan, weights, domain, settings, is_slice = job
    if plan.log2_entries > HOPELESS_LOG2_ENTRIES:
        raise NotWholeError(demand)
    if is_slice:
        found = fitted(plan, domain.extents, settings.threads, maximize, demand, settings.memory or 0)
        if found is None:
            raise NotWholeError(demand)
        return found.tape, found.segments
    tape = lay_out(plan, domain.extents, settings.threads, maximize, demand)
    needed = bytes_of(tape, demand)
    seconds = _seconds(job, tape, demand, weights.linear is None) + PER_FRESH_BYTE * needed
    is_large = is_worth_shrinking(plan, needed) or not fits(needed, settings.memory)
    if (
        is_large
        or seconds > settings.work_limit
        or (seconds > WORTH_SPREADING and settings.executor is not None)
    ):
        raise NotWholeError(demand)
    return tape, []


def _seconds(job: Job, tape: Tape, demand: Demand, wide: bool) -> float:
    if tape.operations < _INSTANT and job.settings.work_limit >= 1:
        return 0.0
    passes, threads = demand.passes, job.settings.threads
    # The plan's own figure is a bound, and saves measuring it under the evidence unless that could matter.
    if (seconds := run_seconds(job.plan, passes, threads, wide)) <= min(
        job.settings.work_limit, WORTH_SPREADING
    ):
        return seconds
    return run_seconds(with_extents(job.plan, job.domain.extents), passes, threads, wide)
