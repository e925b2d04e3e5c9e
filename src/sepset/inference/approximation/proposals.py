"""Choose an elimination order and a table size for the time in hand, and tighten their bound."""

from itertools import cycle
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sepset.inference.approximation.live_model import LiveModel
from sepset.inference.approximation.mini_buckets import MiniBuckets, split_buckets
from sepset.inference.approximation.upper_bound import bytes_to_tighten, tighten
from sepset.planning.annealing import Schedule, anneal
from sepset.planning.contraction_tree import plan_order
from sepset.planning.cost import LONGEST_SEARCH, seconds_per_move
from sepset.planning.greedy import greedy_order
from sepset.planning.hypergraph import Hypergraph, hypergraph_of
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import clock
from sepset.runtime.memory import require_for_answer

# The share of the time for trying greedy orders. If one takes over the second share, none is tried.
_GREEDY_SHARE = 0.06
_MOST_GREEDY_SHARE = 0.2
_GREEDY_TRIALS = 30
# The shares for each annealing, for the trial of each order that is left, and for the chosen order's bound.
_ANNEALING_SHARE = 0.05
_FINALIST_SHARE = 0.025
_TIGHTENING_SHARE = 0.36
_TRIAL_PASSES = 5
_PASSES = 12
_SECONDS_PER_ENTRY = 7e-9
_LARGEST_TABLE = 2**24
_MOST_MOVES_PER_STEP = 20_000
# Annealing is slow on a plan that is wider than this, and its width then says little about its bound.
_MOST_ANNEALED_AXES = 100


class Proposal(NamedTuple):
    """Mini-buckets, the logs of all their functions, and their upper bound on the live model's log Z."""

    buckets: MiniBuckets
    logs: Floats
    log_bound: float


def propose(
    model: LiveModel, seconds: float, memory: int, random: np.random.Generator, stop: Ints
) -> Proposal:
    """A proposal, made in about 60% of `seconds`. It means nothing once `stop[0]` is set.

    The narrowest order does not always give the lowest bound, so orders are compared on small tables.
    """

    def tightened(order: Ints, share: float, passes: int = _TRIAL_PASSES) -> Proposal:
        deadline, entries = clock() + share * seconds, share * seconds / (passes * _SECONDS_PER_ENTRY)
        buckets = _sized(model, np.concatenate([model.barren, order]), entries, memory)
        return Proposal(buckets, *tighten(buckets, model.tables.values, passes, deadline, stop))

    hypergraph, deadline = hypergraph_of(*model.without_barren()), clock() + _GREEDY_SHARE * seconds
    if model.ordering_seconds > _MOST_GREEDY_SHARE * seconds:
        return tightened(model.order, _TIGHTENING_SHARE, _PASSES)
    trials = []
    for heuristic in cycle(["min-fill", "min-degree"]):
        order = greedy_order(hypergraph, heuristic, int(random.integers(1, 2**31))).order
        trial = tightened(order, _GREEDY_SHARE / _GREEDY_TRIALS)
        if not trial.buckets.is_inexact.any() or stop[0]:
            return trial
        trials.append((trial.log_bound, order))
        if clock() > deadline:
            break
    first, best = trials[0][1], min(trials, key=itemgetter(0))[1]
    annealed = [_annealed(hypergraph, order, _ANNEALING_SHARE * seconds, random) for order in (first, best)]
    if finalists := [order for order in annealed if order is not None]:
        best = min([best, *finalists], key=lambda order: tightened(order, _FINALIST_SHARE).log_bound)
    return tightened(best, _TIGHTENING_SHARE, _PASSES)


def _annealed(
    hypergraph: Hypergraph, order: Ints, seconds: float, random: np.random.Generator
) -> Ints | None:
    """An order with a cheaper exact plan, or None if the plan is too wide to anneal."""
    plan = plan_order(hypergraph, order)
    if plan.most_axes > _MOST_ANNEALED_AXES:
        return None
    moves = min(seconds, LONGEST_SEARCH) / seconds_per_move(plan.step_count)
    moves = min(moves, _MOST_MOVES_PER_STEP * plan.step_count)
    plan = anneal(plan, int(moves), int(random.integers(2**31)), Schedule(3, 12, 1))
    return order[np.argsort(plan.summed_at[order], kind="stable")]


def _sized(model: LiveModel, order: Ints, total_entries: float, memory: int) -> MiniBuckets:
    """The largest mini-buckets within a total size and the memory budget, or else the smallest of all."""
    most_entries = min(_LARGEST_TABLE, total_entries)
    while True:
        limit = max(4, int(most_entries))
        buckets = split_buckets(model.tables, model.extents, order, len(model.barren), limit)
        excess = max(buckets.product_sizes().sum() / total_entries, bytes_to_tighten(buckets) / memory)
        if excess <= 1 or limit == 4:
            require_for_answer(bytes_to_tighten(buckets), memory, "Sampling this model", "Raise memory=.")
            return buckets
        most_entries /= max(2, excess)
