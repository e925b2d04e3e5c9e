"""The default planner: greedy orders, annealed, for about as long as the plan will then run.

Time is estimated from counts and never read from a clock, so a model always gets the same plan.
"""

from itertools import cycle

from sepset.planning.annealing import Schedule, anneal
from sepset.planning.greedy import greedy_order
from sepset.planning.plan import Plan, plan_order
from sepset.planning.structure import Structure
from sepset.runtime.memory import budget_for

# Rough nanoseconds: of running both passes, and of searching.
_PER_OPERATION, _PER_ENTRY = 0.13, 2.5
_PER_MOVE, _PER_LOOKUP, _PER_LEAF, _PER_CALL = 35, 12, 400, 40_000
_LONGEST_SEARCH = 2e9
# A run this short is all overhead, and a plan this costly is beyond what annealing can rescue.
_NEGLIGIBLE_RUN = 4_000
_HOPELESS_LOG2_OPERATIONS = 100

# In moves for each step of the plan.
_FIRST_ATTEMPT, _LONGEST_ATTEMPT, _ALL_ATTEMPTS = 30, 5_000, 100_000
# Where each attempt starts, None being the best plan so far. Sparse models gain from running hot, while on
# dense ones heat only ruins a good greedy order. Weighing entries finds plans that move less memory.
_ATTEMPTS = (
    (None, Schedule(3, 12, 1)),
    ("min-weight", Schedule(3, 12, 4)),
    ("min-fill", Schedule(8, 30, 0.1)),
    ("weighted-min-fill", Schedule(2.5, 10, 0.1)),
    (None, Schedule(8, 40, 0.1)),
    ("min-degree", Schedule(5, 20, 1)),
)


def search(structure: Structure, runs: float, memory: int | None) -> Plan:
    """A good plan, found in about the time of `runs` runs. It searches on while the plan would not fit."""
    best, spent = _greedy_plan(structure, "weighted-min-fill", 0)
    steps = len(best.operands) // 2
    longest = min(_LONGEST_SEARCH, _ALL_ATTEMPTS * steps * _PER_MOVE)
    moves = _FIRST_ATTEMPT * steps
    for seed, (heuristic, schedule) in enumerate(cycle(_ATTEMPTS)):
        if best.log2_operations > _HOPELESS_LOG2_OPERATIONS:
            break
        worth = runs * _run_time(best) if _run_time(best) > _NEGLIGIBLE_RUN else 0
        if spent + moves * _PER_MOVE > (min(worth, longest) if _fits(best, memory) else longest):
            break
        start, taken = _greedy_plan(structure, heuristic, seed) if heuristic else (best, 0.0)
        if start.log2_operations <= _HOPELESS_LOG2_OPERATIONS:
            best = min(best, anneal(start, moves, seed, schedule), key=lambda plan: _rank(plan, memory))
        spent += taken + moves * _PER_MOVE + _PER_CALL
        moves = min(2 * moves, _LONGEST_ATTEMPT * steps, int(longest / _PER_MOVE / 2 / len(_ATTEMPTS)))
    return best


def _rank(plan: Plan, memory: int | None) -> tuple[bool, float]:
    """Plans that fit come first, by operations, and the others by size."""
    if not _fits(plan, memory):
        return True, _entries(plan)
    # An entry costs more than this, but plans chosen with larger weights ran no faster.
    return False, 2**plan.log2_operations + _entries(plan) / 2


def _entries(plan: Plan) -> float:
    return 2**plan.log2_entries


def _run_time(plan: Plan) -> float:
    return _PER_OPERATION * 2**plan.log2_operations + _PER_ENTRY * _entries(plan)


def _fits(plan: Plan, memory: int | None) -> bool:
    needed = int(8 * (_entries(plan) + 2**plan.log2_largest))
    return needed <= budget_for(needed, memory)


def _greedy_plan(structure: Structure, heuristic: str, seed: int) -> tuple[Plan, float]:
    order, lookups = greedy_order(structure, heuristic, seed)
    return plan_order(structure, order), _PER_CALL + _PER_LOOKUP * lookups + _PER_LEAF * len(
        structure.sources
    )
