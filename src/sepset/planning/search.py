"""The default planner: greedy orders, annealed, for about as long as the plan will then run.

Time is estimated from counts and never read from a clock, so a model always gets the same plan.
"""

from itertools import count

from sepset.planning.annealing import anneal
from sepset.planning.greedy import HEURISTICS, greedy_order
from sepset.planning.plan import Plan, plan_order
from sepset.planning.structure import Structure
from sepset.runtime.memory import budget_for

# Rough nanoseconds: running both passes, and searching.
_PER_OPERATION, _PER_ENTRY = 0.15, 2.0
_PER_MOVE, _PER_LOOKUP, _PER_LEAF, _PER_CALL = 30, 12, 400, 40_000

_LONGEST_SEARCH = 2e9
_MOST_MOVES_PER_STEP = 60_000
_FIRST_MOVES_PER_STEP = 30
# A run this short is all overhead, and one this long is beyond what annealing has ever rescued.
_NEGLIGIBLE_RUN = 5_000
_HOPELESS_LOG2_OPERATIONS = 100


def search(structure: Structure, runs: float, memory: int | None) -> Plan:
    """A good plan, for about `runs` runs. The search goes on longer while the plan would not fit."""
    best, spent = _greedy_plan(structure, "weighted-min-fill", 0)
    steps = len(best.operands) // 2
    longest = min(_LONGEST_SEARCH, _MOST_MOVES_PER_STEP * steps * _PER_MOVE)
    moves = _FIRST_MOVES_PER_STEP * steps
    for attempt in count():
        if best.log2_operations > _HOPELESS_LOG2_OPERATIONS:
            break
        needed = int(8 * 2**best.log2_entries)
        worth = runs * _run_time(best) if _run_time(best) > _NEGLIGIBLE_RUN else 0
        if spent + moves * _PER_MOVE > (
            longest if needed > budget_for(needed, memory) else min(worth, longest)
        ):
            break
        start = best
        if attempt % 2:
            start, taken = _greedy_plan(structure, HEURISTICS[attempt // 2 % 4], attempt)
            spent += taken
        best = min(best, anneal(start, moves, attempt, 3, 20), key=_run_time)
        spent += moves * _PER_MOVE + _PER_CALL
        moves = min(2 * moves, 4_000_000)
    return best


def _run_time(plan: Plan) -> float:
    return _PER_OPERATION * 2**plan.log2_operations + _PER_ENTRY * 2**plan.log2_entries


def _greedy_plan(structure: Structure, heuristic: str, seed: int) -> tuple[Plan, float]:
    order, lookups = greedy_order(structure, heuristic, seed)
    return plan_order(structure, order), _PER_CALL + _PER_LOOKUP * lookups + _PER_LEAF * len(
        structure.sources
    )
