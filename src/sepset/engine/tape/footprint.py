"""The memory that a tape takes, and a tape that keeps within a budget."""

from typing import NamedTuple

from sepset.engine.job import Demand
from sepset.engine.tape.checkpoints import Segment, with_checkpoints
from sepset.engine.tape.layout import tape_of
from sepset.engine.tape.records import STEP, TABLE, TILING, Tape
from sepset.planning.contraction_tree import ContractionTree
from sepset.runtime.arrays import Ints
from sepset.runtime.memory import LEAST_BUDGET

# Past these, the sizes of a plan's tables, or the places of their axes, might overflow.
_HOPELESS_LOG2_ENTRIES, _HOPELESS_AXES = 56, 2**31 - 1
# A step's records in bytes. Records and answer are counted only beyond the 1 MB that any call may allocate.
_STEP_BYTES, _UNCOUNTED_BYTES = STEP.itemsize + 2 * TABLE.itemsize, 2**20
# Pages are large, and a run allocates a little beside its tables.
_MARGIN_SHARE, _LARGEST_MARGIN = 8, 2**24


class BudgetedTape(NamedTuple):
    """A tape within a budget. It has segments if it recomputes tables."""

    tape: Tape
    segments: list[Segment]
    bytes: int


def is_hopeless(plan: ContractionTree) -> bool:
    """Whether a plan is too large even to be laid out."""
    return plan.log2_entries > _HOPELESS_LOG2_ENTRIES or plan.total_axes >= _HOPELESS_AXES


def bytes_of(tape: Tape, demand: Demand) -> int:
    """The peak memory of a run."""
    tables = 8 * int(tape.sizes.memory + tape.sizes.offsets)
    records = _STEP_BYTES * len(tape.steps) + TILING.itemsize * tape.sizes.tilings
    rest = records + tape.axes.nbytes + demand.answer_bytes
    return tables + max(0, rest - _UNCOUNTED_BYTES) + min(tables // _MARGIN_SHARE, _LARGEST_MARGIN)


def least_bytes(plan: ContractionTree, demand: Demand) -> int:
    """The memory that neither slices nor checkpoints can save."""
    return max(LEAST_BUDGET, _STEP_BYTES * plan.step_count + demand.answer_bytes - _UNCOUNTED_BYTES)


def within_budget(
    plan: ContractionTree, extents: Ints, threads: int, demand: Demand, budget: int
) -> BudgetedTape | None:
    """A tape that keeps within the budget, by recomputing if it must. None if there is none."""
    if is_hopeless(plan):
        return None
    tape = tape_of(plan, extents, threads, demand)
    if (needed := bytes_of(tape, demand)) <= budget:
        return BudgetedTape(tape, [], needed)
    spare = budget - bytes_of(tape._replace(sizes=tape.sizes._replace(memory=0)), demand) - 8
    room = (spare - min(spare // (_MARGIN_SHARE + 1) + 1, _LARGEST_MARGIN)) // 8
    if not demand.retains or (found := with_checkpoints(tape, room)) is None:
        return None
    return BudgetedTape(*found, bytes_of(found[0], demand))
