"""Run a job: lay out its tape, check that it fits, and sweep it, in logs if it must be."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sepset.engine import arena
from sepset.engine.board import STOP, new_board
from sepset.engine.gradients import want_only
from sepset.engine.layout import lay_out
from sepset.engine.offsets import Domain
from sepset.engine.operands import Leaves, Workspace
from sepset.engine.sweeps import sweep
from sepset.engine.tape import Tape
from sepset.engine.weights import Weights
from sepset.planning.plan import Plan
from sepset.runtime.arrays import Floats, Ints, whole_power_of_two
from sepset.runtime.errors import ModelError
from sepset.runtime.kernels import compiling, expect
from sepset.runtime.memory import budget_for, require
from sepset.runtime.threads import enlist, interruptibly

# In multiply-adds: the least work that is worth waking a thread for, and the most that Ctrl-C may wait for.
_WORTH_SHARING = 2_000_000
_LONG_RUN = 200_000_000
# A step costs about this many multiply-adds to start, and in logs each multiply-add costs about this many.
_STEP_OVERHEAD, _WIDE_SLOWDOWN = 1000, 50
# A log this large is rounded by more than a millionth.
_LARGEST_PRECISE_LOG = 1e10
# Past this, even the sizes of a plan's tables might overflow.
_HOPELESS_LOG2_ENTRIES = 48

_ADVICE = "Observe more variables, ask about fewer, or raise the budget with memory= (--memory)."
_NO_OUTPUT, _NO_PLACES, _LOG_2 = np.empty(0), np.empty(0, np.int64), math.log(2)


class Job(NamedTuple):
    """A plan, the numbers to run it on, and the limits to run it under."""

    plan: Plan
    weights: Weights
    domain: Domain
    memory: int | None
    threads: int


class Run(NamedTuple):
    """A finished sweep, whose memory goes back to the arena at the end of a `with` block.

    The root's first entry was `total` and its scale `scale`. `drop` is as `sweep` returns it.
    """

    tape: Tape
    leaves: Leaves
    space: Workspace
    wide: bool
    total: float
    scale: float
    drop: float

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        arena.give_back(self.space.memory)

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
        """Refuse probabilities whose differences were added to logs so large that they were rounded away."""
        if self.wide and root > -math.inf and max(self.drop, -root) > _LARGEST_PRECISE_LOG:
            raise ModelError(
                f"every state that the evidence allows pays a log weight near {-max(self.drop, -root):.0e}, "
                "so doubles cannot tell their probabilities apart; write a forbidden state as -inf"
            )


def run(
    job: Job,
    maximize: bool,
    retain: bool,
    output: Floats = _NO_OUTPUT,
    places: Ints = _NO_PLACES,
    targets: Ints | None = None,
) -> Run:
    """Sweep forward and, if there is an `output` to fill, backward. See `Workspace`.

    Without `maximize`, only the plan's late variables are maximised. `retain` keeps every table. With
    `targets`, only their marginals are sure to be written.
    """
    plan, weights, domain, _, threads = job
    if plan.log2_entries > _HOPELESS_LOG2_ENTRIES:
        _require(job, bytes_needed(plan, threads), job.memory and min(job.memory, 2**50))
    tape = lay_out(plan, domain.extents, threads, maximize, retain, len(output) > 0)
    _require(job, _bytes_of(tape), job.memory)
    expect((tape.operations + 100 * len(tape.steps)) * (3 if len(output) else 1))
    structure = plan.structure
    if len(structure.late):
        tape.steps["maximizes"][plan.summed_at[structure.late & (domain.extents > 0)]] = 1
    if len(places) or targets is not None:
        summing = _NO_PLACES if targets is None else plan.summed_at[targets[domain.extents[targets] > 0]]
        want_only(tape.steps, places, summing)
    memory, offsets = arena.borrow(tape.memory_size), np.empty(tape.offset_count, np.int64)
    for wide in (False, True):
        if (entries := weights.logs if wide else weights.linear) is None:
            continue
        leaves = Leaves(structure.scope_starts, structure.scopes, structure.sources, entries, domain)
        space = Workspace(
            memory, offsets, np.empty(len(domain.extents), np.int64), new_board(threads), output, places
        )
        in_range, total, scale, drop = _sweep(tape, leaves, space, wide, threads)
        if in_range:
            break
    return Run(tape, leaves, space, wide, total, scale, drop)


def bytes_needed(plan: Plan, threads: int) -> int:
    """The memory that all marginals take under a plan. Nothing as large as a table is allocated."""
    if plan.log2_entries > _HOPELESS_LOG2_ENTRIES:
        return 8 * whole_power_of_two(plan.log2_entries)
    return _bytes_of(
        lay_out(plan, plan.structure.extents, threads, maximize=False, retain=True, backward=True)
    )


def _bytes_of(tape: Tape) -> int:
    return 8 * int(tape.memory_size + tape.offset_count)


def _sweep(
    tape: Tape, leaves: Leaves, space: Workspace, wide: bool, threads: int
) -> tuple[bool, float, float, float]:
    slowdown = _WIDE_SLOWDOWN if wide else 1
    is_shared = tape.shareable_operations * slowdown > _WORTH_SHARING and compiling()
    is_long = tape.operations * slowdown + _STEP_OVERHEAD * len(tape.steps) > _LONG_RUN
    if not (is_shared or is_long):
        return sweep(tape, leaves, space, wide, 0)
    call = partial(sweep, tape, leaves, space, wide)
    try:
        enlist(call, threads if is_shared else 1)
        return interruptibly(partial(call, 0)) if is_long else call(0)
    finally:
        space.board[STOP] = 1


def _require(job: Job, needed: int, memory: int | None) -> None:
    if needed > budget_for(needed, memory):
        plan = job.plan
        cost = (
            f"2^{plan.log2_operations:.0f} operations, a largest table of 2^{plan.log2_largest:.0f} entries"
        )
        require(needed, memory, f"The model is too wide: the best plan found ({cost})", _ADVICE)
