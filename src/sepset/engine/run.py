"""The engine's questions. Each lays out a tape, checks that it fits, and runs it, in logs if it must."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sepset.engine import arena
from sepset.engine.board import STOP, new_board
from sepset.engine.offsets import Domain
from sepset.engine.operands import Leaves, Workspace
from sepset.engine.products import Semiring
from sepset.engine.scaled import Scaled
from sepset.engine.sweeps import sweep
from sepset.engine.tape import Tape, lay_out
from sepset.engine.traceback import trace_back
from sepset.engine.weights import Entries, Weights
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

_ADVICE = "Observe more variables, ask about fewer, or raise the budget with memory= (--memory)."


class Job(NamedTuple):
    """A plan, the numbers to run it on, and the limits to run it under."""

    plan: Plan
    weights: Weights
    domain: Domain
    memory: int | None
    threads: int


class _Run(NamedTuple):
    tape: Tape
    leaves: Leaves
    space: Workspace
    wide: bool
    exponent: int
    log_scale: float
    log_total: float
    drop: float


def log_total(job: Job, maximize: bool = False) -> float:
    """The log of the sum, or of the largest, of all joint states' weights."""
    run = _run(job, maximize, retain=False, backward=False)
    arena.give_back(run.space.memory)
    return run.log_total


def kept_table(job: Job, kept: list[int], maximize: bool = False) -> Scaled:
    """The table over the live states of the plan's kept variables, with its axes in the order given."""
    run = _run(job, maximize, retain=False, backward=False)
    root = run.tape.tables[-2]
    axes, extents = run.tape.axes[root["first_axis"] : root["last_axis"]].tolist(), job.domain.extents
    entries = run.space.memory[root["start"] :][: root["size"]].reshape(extents[axes])
    entries = entries.transpose([axes.index(variable) for variable in kept if extents[variable]]).copy()
    arena.give_back(run.space.memory)
    entries = entries.reshape(np.maximum(extents[kept], 1))
    if run.wide and kept and not maximize:
        _require_precision(run.drop, float(entries.max()))
    return Scaled(entries, run.wide, run.exponent, run.log_scale)


def marginals(job: Job) -> tuple[float, Floats]:
    """Log Z and, unless Z is zero, the probability of every state of every variable."""
    run = _run(job, False, retain=True, backward=True)
    arena.give_back(run.space.memory)
    if run.wide:
        _require_precision(run.drop, run.log_total - run.log_scale)
    return run.log_total, run.space.probabilities


def best_states(job: Job) -> tuple[float, Ints]:
    """The largest log weight of any assignment, and states that reach it."""
    run = _run(job, True, retain=True, backward=False)
    states = trace_back(run.tape, run.leaves, run.space, run.wide)
    arena.give_back(run.space.memory)
    if run.log_total == -math.inf:
        return run.log_total, states
    # Adding up the chosen logs keeps digits that multiplying weights near 1 loses.
    return job.weights.tables.log_score(job.domain.cardinalities, states), states


def bytes_needed(plan: Plan, threads: int) -> int:
    """The memory that all marginals take under a plan. Nothing as large as a table is allocated."""
    if _is_hopeless(plan):
        return 8 * whole_power_of_two(plan.log2_entries)
    return _bytes_of(lay_out(plan, plan.structure.extents, threads, retain=True, backward=True))


def _is_hopeless(plan: Plan) -> bool:
    """Whether a plan is so far beyond any machine that even its sizes might overflow."""
    return plan.log2_entries > 48


def _bytes_of(tape: Tape) -> int:
    return 8 * int(tape.memory_size + tape.offset_count)


def _run(job: Job, maximize: bool, retain: bool, backward: bool) -> _Run:
    if _is_hopeless(job.plan):
        _require(job, bytes_needed(job.plan, job.threads), job.memory and min(job.memory, 2**50))
    tape = lay_out(job.plan, job.domain.extents, job.threads, retain, backward)
    _require(job, _bytes_of(tape), job.memory)
    expect((tape.operations + 100 * len(tape.steps)) * (3 if backward else 1))
    memory = arena.borrow(tape.memory_size)
    if (linear := job.weights.linear) is not None:
        leaves, space = _prepare(job, tape, linear, memory, backward)
        in_range, total, exponent, _ = _sweep(tape, leaves, space, Semiring(maximize, False), job.threads)
        if in_range:
            mantissa, own_exponent = math.frexp(total)
            log = math.log(2 * mantissa) + (exponent + own_exponent - 1) * math.log(2) if total else -math.inf
            return _Run(
                tape, leaves, space, False, int(exponent), linear.log_scale, log + linear.log_scale, 0.0
            )
    leaves, space = _prepare(job, tape, job.weights.logs, memory, backward)
    _, total, log_scale, drop = _sweep(tape, leaves, space, Semiring(maximize, True), job.threads)
    return _Run(tape, leaves, space, True, 0, float(log_scale), float(total + log_scale), drop)


def _prepare(
    job: Job, tape: Tape, entries: Entries, memory: Floats, backward: bool
) -> tuple[Leaves, Workspace]:
    structure, domain = job.plan.structure, job.domain
    return Leaves(structure.scope_starts, structure.scopes, structure.sources, entries, domain), Workspace(
        memory,
        np.empty(tape.offset_count, np.int64),
        np.empty(len(domain.extents), np.int64),
        new_board(job.threads),
        np.zeros(len(domain.states) if backward else 0),
    )


def _sweep(
    tape: Tape, leaves: Leaves, space: Workspace, semiring: Semiring, threads: int
) -> tuple[bool, float, float, float]:
    call = partial(sweep, tape, leaves, space, semiring)
    slowdown = _WIDE_SLOWDOWN if semiring.wide else 1
    try:
        if tape.shareable_operations * slowdown > _WORTH_SHARING and compiling():
            enlist(call, threads)
        is_long = tape.operations * slowdown + _STEP_OVERHEAD * len(tape.steps) > _LONG_RUN
        return interruptibly(partial(call, 0)) if is_long else call(0)
    finally:
        space.board[STOP] = 1


def _require_precision(drop: float, root: float) -> None:
    """Refuse probabilities whose differences were added to logs so large that they were rounded away."""
    if root > -math.inf and max(drop, -root) > _LARGEST_PRECISE_LOG:
        raise ModelError(
            f"every state that the evidence allows pays a log weight of about {-max(drop, -root):.0e}, so "
            "doubles cannot tell their probabilities apart; write a forbidden state as -inf"
        )


def _require(job: Job, needed: int, memory: int | None) -> None:
    if needed > budget_for(needed, memory):
        plan = job.plan
        cost = (
            f"2^{plan.log2_operations:.0f} operations, a largest table of 2^{plan.log2_largest:.0f} entries"
        )
        require(needed, memory, f"The model is too wide: the best plan found ({cost})", _ADVICE)
