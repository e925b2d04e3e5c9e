"""The memory that a tape takes, and a tape that keeps within a budget."""

from typing import NamedTuple

from sepset.engine.arena import MOST_KEPT_BYTES
from sepset.engine.checkpoints import Segment, with_checkpoints
from sepset.engine.job import BOTH_WAYS, Demand
from sepset.engine.layout import lay_out
from sepset.engine.tape import STEP, TABLE, Tape
from sepset.planning.plan import Plan
from sepset.runtime.arrays import Ints, whole_power_of_two
from sepset.runtime.memory import LEAST_BUDGET

# Past this, even the sizes of a plan's tables might overflow.
HOPELESS_LOG2_ENTRIES = 56
# A tape's own records and its answer count once they outweigh what any call into Python allocates.
_STEP_BYTES, _UNCOUNTED_BYTES = STEP.itemsize + 2 * TABLE.itemsize, 2**20
# Pages are large, and a run allocates a little beside its tables.
_MARGIN_SHARE, _LARGEST_MARGIN = 8, 2**24
# With smaller steps than this, arranging a run takes more time and memory than it could save.
_LARGE_STEP_BYTES = 8192


class Fitted(NamedTuple):
    """A tape within a budget. It has segments if it recomputes tables."""

    tape: Tape
    segments: list[Segment]
    bytes: int


def bytes_of(tape: Tape, demand: Demand) -> int:
    """The peak memory of a run."""
    tables = 8 * int(tape.memory_size + tape.offset_count)
    rest = _STEP_BYTES * len(tape.steps) + tape.axes.nbytes + demand.answer_bytes
    return tables + max(0, rest - _UNCOUNTED_BYTES) + min(tables // _MARGIN_SHARE, _LARGEST_MARGIN)


def is_worth_shrinking(plan: Plan, needed: int) -> bool:
    """Whether a run takes so much memory, and in such large tables, that it may be quicker in less."""
    return needed > max(MOST_KEPT_BYTES, _LARGE_STEP_BYTES * (len(plan.operands) // 2))


def least_bytes(plan: Plan, demand: Demand) -> int:
    """The memory that neither slices nor checkpoints can save."""
    return max(LEAST_BUDGET, _STEP_BYTES * (len(plan.operands) // 2) + demand.answer_bytes - _UNCOUNTED_BYTES)


def bytes_needed(plan: Plan, threads: int, demand: Demand = BOTH_WAYS) -> int:
    """The memory that a plan takes whole. Nothing as large as a table is allocated."""
    if plan.log2_entries > HOPELESS_LOG2_ENTRIES:
        return 8 * whole_power_of_two(plan.log2_entries)
    return bytes_of(lay_out(plan, plan.structure.extents, threads, False, demand), demand)


def fitted(
    plan: Plan, extents: Ints, threads: int, maximize: bool, demand: Demand, budget: int
) -> Fitted | None:
    """A tape that keeps within the budget, by recomputing if it must. None if there is none."""
    tape = lay_out(plan, extents, threads, maximize, demand)
    if (needed := bytes_of(tape, demand)) <= budget:
        return Fitted(tape, [], needed)
    spare = budget - bytes_of(tape._replace(memory_size=0), demand) - 8
    room = (spare - min(spare // (_MARGIN_SHARE + 1) + 1, _LARGEST_MARGIN)) // 8
    if not demand.retains or (found := with_checkpoints(tape, room)) is None:
        return None
    return Fitted(*found, bytes_of(found[0], demand))
