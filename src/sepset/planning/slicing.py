"""Choose the variables to slice on: those whose fixing saves most memory for the least repeated work."""

import numpy as np

from sepset.planning.annealing import Schedule, anneal
from sepset.planning.contraction_tree import ContractionTree, with_extents
from sepset.planning.cost import PER_ENTRY, PER_OPERATION, run_seconds, seconds_per_move
from sepset.planning.trees import Measures, measure
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import kernel

# Added to the log growth in work, so that of two variables that add no work, the one that saves more wins.
_LEAST_GROWTH = 0.02
# Warm enough to move the tree around a variable that has gone, and heavy on entries, since memory is short.
_SCHEDULES = (Schedule(4, 16, 4), Schedule(8, 30, 8))
_MOST_MOVES_PER_STEP = 5_000


def best_to_fix(plan: ContractionTree, candidates: Flags) -> int:
    """The candidate to slice on next. There must be one, and each must have an axis."""
    hypergraph, parents = plan.hypergraph, plan.parents()
    measures, extents = measure(hypergraph, parents), hypergraph.extents[candidates].astype(float)
    work = PER_OPERATION * np.exp2(measures.clusters) + PER_ENTRY * np.exp2(measures.tables)
    # With checkpoints, n equal tables take the room of about the root of n, so sizes add as squares.
    bulk = np.exp2(2 * (measures.tables - plan.log2_largest))
    leaves = np.repeat(np.arange(len(hypergraph.sources)), np.diff(hypergraph.scope_starts))
    places = np.flatnonzero(candidates[hypergraph.scopes])
    places = places[np.argsort(hypergraph.scopes[places], kind="stable")]
    work_with, bulk_with = np.zeros((2, len(candidates)))
    _add_up(hypergraph.scopes[places], leaves[places], parents, measures, work, bulk, work_with, bulk_with)

    # The work of steps that have the variable is divided among the slices. The rest is repeated in each.
    divided = work_with[candidates] / run_seconds(plan.work)
    growth = np.log(divided + extents * (1 - divided))
    saving = -np.log1p(-np.minimum(1, bulk_with[candidates] / bulk.sum()) * (1 - extents**-2))
    return int(np.flatnonzero(candidates)[np.argmax(saving / (growth + _LEAST_GROWTH))])


def without(plan: ContractionTree, variable: int, seconds: float) -> ContractionTree:
    """The plan with `variable` fixed, annealed for about `seconds`."""
    extents = plan.hypergraph.extents.copy()
    extents[variable] = 0
    plan, steps = with_extents(plan, extents), plan.step_count
    moves = min(int(seconds / seconds_per_move(steps) / len(_SCHEDULES)), _MOST_MOVES_PER_STEP * steps)
    for schedule in _SCHEDULES if moves >= 10 * steps else ():
        plan = anneal(plan, moves, variable, schedule)
    return plan


@kernel
def _add_up(
    variables: Ints,
    leaves: Ints,
    parents: Ints,
    measures: Measures,
    work: Floats,
    bulk: Floats,
    work_with: Floats,
    bulk_with: Floats,
) -> None:
    """For each variable, sum `work` and `bulk` over the nodes that have it, climbing from its leaves."""
    counted_for = np.empty(len(parents), np.int64)
    for node in range(len(parents)):
        counted_for[node] = -1
    for at in range(len(variables)):
        variable, node = variables[at], leaves[at]
        while node >= 0 and counted_for[node] != variable:
            counted_for[node] = variable
            work_with[variable] += work[node]
            if node == measures.summed_at[variable]:
                break
            bulk_with[variable] += bulk[node]
            node = parents[node]
