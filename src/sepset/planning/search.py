"""The default planner: greedy orders, annealed, for about as long as the plan will then run.

Time is estimated from counts and never read from a clock, so a model always gets the same plan.
"""

from itertools import cycle

from sepset.planning.annealing import Schedule, anneal
from sepset.planning.contraction_tree import ContractionTree, plan_order
from sepset.planning.cost import (
    LONGEST_SEARCH,
    PER_CALL,
    arithmetic_seconds,
    greedy_seconds,
    seconds_per_move,
)
from sepset.planning.greedy import greedy_order
from sepset.planning.hypergraph import Hypergraph

# A run this short is all overhead, and a plan this costly is beyond what annealing can rescue.
_NEGLIGIBLE_RUN = 4e-6
_HOPELESS_LOG2_OPERATIONS = 100

# Annealing moves per step of the plan: in the first attempt, in the longest, and in all together.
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


def search(hypergraph: Hypergraph, runs: float, start: ContractionTree | None = None) -> ContractionTree:
    """A good plan, found in about the time of `runs` runs, and no worse than any `start`.

    Starting from the plan for no runs gives the same result as starting afresh.
    """
    best = start or _greedy_plan(hypergraph, "weighted-min-fill", 0)
    spent, steps = best.planning_seconds, best.step_count
    per_move = seconds_per_move(steps)
    longest = min(LONGEST_SEARCH, _ALL_ATTEMPTS * steps * per_move)
    moves = _FIRST_ATTEMPT * steps
    for seed, (heuristic, schedule) in enumerate(cycle(_ATTEMPTS)):
        if best.log2_operations > _HOPELESS_LOG2_OPERATIONS:
            break
        seconds = arithmetic_seconds(best.work)
        worth = runs * seconds if seconds > _NEGLIGIBLE_RUN else 0
        if spent + moves * per_move > min(worth, longest):
            break
        start = _greedy_plan(hypergraph, heuristic, seed) if heuristic else best
        taken = start.planning_seconds if heuristic else 0.0
        if start.log2_operations <= _HOPELESS_LOG2_OPERATIONS:
            best = min(best, anneal(start, moves, seed, schedule), key=_rank)
        spent += taken + moves * per_move + PER_CALL
        moves = min(2 * moves, _LONGEST_ATTEMPT * steps, int(longest / per_move / 2 / len(_ATTEMPTS)))
    return best


def _rank(plan: ContractionTree) -> float:
    # An entry really costs more than half an operation, but larger weights gave plans that ran no faster.
    return 2**plan.log2_operations + 2**plan.log2_entries / 2


def _greedy_plan(hypergraph: Hypergraph, heuristic: str, seed: int) -> ContractionTree:
    order, lookups = greedy_order(hypergraph, heuristic, seed)
    seconds = greedy_seconds(len(hypergraph.sources), lookups)
    return plan_order(hypergraph, order)._replace(planning_seconds=seconds)
