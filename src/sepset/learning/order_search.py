"""Search for a network's structure by simulated annealing over the orders of its variables.

An order stands for the network in which each variable has its best known set of earlier parents. A move draws
one variable's new place, from all places at once. The sets that get used have their neighbours scored.
"""

import heapq
import math
from graphlib import TopologicalSorter

import numpy as np

from sepset.learning.parent_sets import Parents, ParentSets, Ranking, Rules, parents_in
from sepset.learning.scores import Gains
from sepset.learning.width_limit import WidthLimit
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import helper, inlined, kernel_with

# Each round starts from the best order so far, and cools from a temperature of this many nats for each case.
_HEATS = (0.3, 0.05, 0.01, 0.05)
_COLDEST = 1.0
_SWEEPS = 5
# The temperatures in a round: more for each variable, but fewer again once each stage is slow.
_FEWEST_STAGES = 6
_MOST_STAGES = 50
_STAGES_TIMES_VARIABLES = 6000


def search(
    gains: Gains, rules: Rules, limit: WidthLimit, random: np.random.Generator
) -> tuple[Parents, bool]:
    """The parents, and whether the `limit` kept out any edge. Required edges must be within it."""
    sets, count = ParentSets(gains, rules), len(rules.required)
    required = parents_in(rules.required)
    best_order = np.array([*TopologicalSorter(dict(enumerate(required))).static_order()])
    stages = max(_FEWEST_STAGES, min(count, _MOST_STAGES, _STAGES_TIMES_VARIABLES // count))
    chosen = np.empty(count, np.int64)

    def anneal(order: Ints, temperature: float) -> tuple[float, Parents]:
        """Move every variable several times. Returns the score and the network where that ends."""
        ranking, listed = sets.ranking()
        _sweep(ranking, order, temperature, random.random(_SWEEPS * count), chosen)
        return math.fsum(ranking.scores[chosen]), [listed[at] for at in chosen.tolist()]

    def explore(parents: Parents) -> bool:
        return sum(sets.explore(child, own) for child, own in enumerate(parents)) > 0

    best_score, best = -math.inf, required
    explore(required)
    for heat in _HEATS:
        order = best_order.copy()
        for temperature in np.geomspace(max(heat * gains.total, 2 * _COLDEST), _COLDEST, stages).tolist():
            explore(anneal(order, temperature)[1])
        while explore((found := anneal(order, sets.unit))[1]):
            pass
        if found[0] > best_score + count * sets.unit:
            (best_score, best), best_order = found, order
    if limit.allows(best):
        return best, False
    return _within_limit(sets, required, best_order, limit), True


def _within_limit(sets: ParentSets, required: Parents, order: Ints, limit: WidthLimit) -> Parents:
    """Add the best edge that follows the order and keeps within the limit, for as long as one gains."""
    parents, ranks = required.copy(), np.argsort(order)
    is_allowed = ranks[:, None] > ranks

    def offer(child: int) -> tuple[float, int, int]:
        gains = np.where(is_allowed[child], np.rint(sets.gains(child, parents[child]) / sets.unit), -np.inf)
        return -gains.max(), child, int(gains.argmax())

    offers = sorted(map(offer, range(len(order))))
    while offers[0][0] < 0:
        _, child, parent = offers[0]
        trial = [*parents[:child], tuple(sorted((*parents[child], parent))), *parents[child + 1 :]]
        parents, is_allowed[child, parent] = trial if limit.allows(trial) else parents, False
        heapq.heapreplace(offers, offer(child))
    return parents


@kernel_with(lambda ranking, order, _, uniforms, *__: 4e-6 * len(uniforms) * len(order))
def _sweep(ranking: Ranking, order: Ints, temperature: float, uniforms: Floats, chosen: Ints) -> None:
    """Draw a place for each variable in turn, once for each uniform. Then note each one's `chosen` set."""
    count = len(order)
    ranks, scores = np.empty(count, np.int64), np.empty(count, np.float64)
    for place in range(count):
        ranks[order[place]] = place
    for move in range(len(uniforms)):
        variable = move % count
        for place in range(ranks[variable], count - 1):
            order[place] = order[place + 1]
            ranks[order[place]] = place
        _score_places(ranking, order, ranks, variable, scores)
        largest, total, drawn = -math.inf, 0.0, 0
        for place in range(count):
            largest = max(largest, scores[place])
        for place in range(count):
            scores[place] = total = total + math.exp((scores[place] - largest) / temperature)
        while scores[drawn] <= uniforms[move] * total:
            drawn += 1
        for place in range(count - 1, drawn, -1):
            order[place] = order[place - 1]
            ranks[order[place]] = place
        order[drawn], ranks[variable] = variable, drawn
    for child in range(count):
        chosen[child] = _first_within(ranking, ranks, child, ranking.starts[child])


@helper
def _score_places(ranking: Ranking, order: Ints, ranks: Ints, variable: int, scores: Floats) -> None:
    """The score, up to a constant, with a variable at each place in an order that lacks it."""
    count = unscored = len(order)
    for each in range(ranking.starts[variable], ranking.starts[variable + 1]):
        earliest = _earliest_place(ranking, ranks, each)
        for place in range(earliest, unscored):
            scores[place] = ranking.scores[each]
        unscored = min(unscored, earliest)
        if unscored == 0:
            break
    for place in range(unscored):
        scores[place] = -math.inf
    # Each variable that it moves behind may lose it as a parent.
    lost = 0.0
    for place in range(1, count):
        child = order[place - 1]
        if ranking.is_candidate[variable * count + child]:
            ranks[variable] = -1
            with_it = _first_within(ranking, ranks, child, ranking.starts[child])
            ranks[variable] = count
            without = _first_within(ranking, ranks, child, with_it)
            lost += ranking.scores[with_it] - ranking.scores[without] if without >= 0 else math.inf
        scores[place] -= lost


@inlined
def _earliest_place(ranking: Ranking, ranks: Ints, each: int) -> int:
    place = 0
    for at in range(ranking.member_starts[each], ranking.member_starts[each + 1]):
        place = max(place, ranks[ranking.members[at]] + 1)
    return place


@inlined
def _first_within(ranking: Ranking, ranks: Ints, child: int, start: int) -> int:
    """A child's best set from `start` on whose members all come before it, or -1."""
    found = start
    while found < ranking.starts[child + 1] and _earliest_place(ranking, ranks, found) > ranks[child]:
        found += 1
    return found if found < ranking.starts[child + 1] else -1
