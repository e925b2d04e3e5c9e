"""Keep the best assignments, and turn those of a reduced network into those of the whole."""

import heapq
from bisect import insort
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import kernel
from sepset.search.cost_network import CostTables
from sepset.search.reduction import Reduction


class Solution(NamedTuple):
    """An assignment and its total cost."""

    cost: int
    states: Ints


class Incumbents:
    """The best `count` assignments so far. One is worth finding only if it costs less than `cutoff`.

    A gain of no more than `slack` is a tie, and is not looked for.
    """

    def __init__(self, count: int, cutoff: int, slack: int) -> None:
        self.count, self.cutoff, self.slack = count, cutoff, slack
        self.solutions: list[Solution] = []
        self._known: set[bytes] = set()

    def offer(self, solutions: list[Solution], reductions: tuple[Reduction, ...] = ()) -> int:
        """Add assignments of the network that `reductions` lead to. Returns how many runners-up it built."""
        if not (solutions := [found for found in solutions if found.cost < self.cutoff]):
            return 0
        runners_up = 0
        for reduction in reversed(reductions):
            solutions = _lift(reduction, solutions, self.count, self.cutoff)
            runners_up += len(solutions) - 1
        for solution in solutions:
            if (key := solution.states.tobytes()) not in self._known:
                self._known.add(key)
                insort(self.solutions, solution, key=lambda found: found.cost)
            if len(self.solutions) > self.count:
                self._known.discard(self.solutions.pop().states.tobytes())
        if len(self.solutions) == self.count:
            self.cutoff = self.solutions[-1].cost - self.slack
        return runners_up


def _lift(reduction: Reduction, solutions: list[Solution], count: int, cutoff: int) -> list[Solution]:
    """The best `count` extensions of `solutions` to the eliminated variables, each cheaper than `cutoff`.

    Every runner-up differs from an earlier extension at one bucket, and is optimal from there on.
    """
    factors, buckets, kept, live = reduction
    live_starts = live.starts
    # A cost, a tie-break, the buckets still to complete, the states so far, and one to change.
    waiting: list[tuple[int, int, int, Ints, int, int]] = []
    for cost, reduced in solutions:
        states = np.zeros(len(kept), np.int64)
        states[kept] = reduced
        waiting.append((cost, len(waiting), len(buckets), states, 0, int(states[0])))
    heapq.heapify(waiting)
    lifted: list[Solution] = []
    made, steps = len(waiting), np.zeros(len(kept), np.int64)
    steps[factors.scopes[factors.scope_starts[buckets + 1] - 1]] = np.arange(len(buckets))
    while waiting and len(lifted) < count:
        cost, _, step, states, variable, state = heapq.heappop(waiting)
        states, regrets = states.copy(), np.full(len(live.states), cutoff)
        states[variable] = state
        _complete(factors, buckets[:step], live_starts, states, regrets)
        lifted.append(Solution(cost, live.at(states)))
        if not (wanted := count - len(lifted)):
            break
        regrets[live_starts[:-1] + states] = cutoff
        places = np.flatnonzero(regrets < cutoff - cost)
        places = places[np.argsort(regrets[places], kind="stable")[:wanted]]
        for place, variable in zip(places, np.searchsorted(live_starts, places, "right") - 1, strict=True):
            made, state = made + 1, place - live_starts[variable]
            heapq.heappush(
                waiting, (cost + int(regrets[place]), made, steps[variable], states, variable, state)
            )
        if len(waiting) > 2 * wanted:
            waiting = heapq.nsmallest(wanted, waiting)
            cutoff = waiting[-1][0]
    return lifted


@kernel
def _complete(factors: CostTables, buckets: Ints, live_starts: Ints, states: Ints, regrets: Ints) -> None:
    """Give each bucket's variable its best state, last first, and note how much more each state costs."""
    for step in range(len(buckets) - 1, -1, -1):
        first, last = factors.scope_starts[buckets[step]], factors.scope_starts[buckets[step] + 1] - 1
        variable, row = factors.scopes[last], 0
        for at in range(first, last):
            row = (row + states[factors.scopes[at]]) * factors.cardinalities[factors.scopes[at + 1]]
        row, best = row + factors.table_starts[buckets[step]], 0
        for state in range(factors.cardinalities[variable]):
            best = state if factors.costs[row + state] < factors.costs[row + best] else best
        states[variable] = best
        for state in range(factors.cardinalities[variable]):
            regrets[live_starts[variable] + state] = factors.costs[row + state] - factors.costs[row + best]
