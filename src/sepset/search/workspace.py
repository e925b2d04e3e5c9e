"""What all parts of one search share: scratch memory, the count of effort, and an exact solver to call on."""

from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.search.cost_network import FORBIDDEN, CostNetwork, CostTables
from sepset.search.dual_bound import Scratch, sweep
from sepset.search.incumbents import Incumbents, Solution
from sepset.search.reduction import SMALL_BUCKET, Reduction
from sepset.search.restriction import Statistics, restrict

Result = TypeVar("Result")
# Work that pauses often, so that its caller can look at the clock or turn to other work.
Steps: TypeAlias = Generator[None, None, Result]

# Rough seconds. Effort is counted in these and never read from a clock, so that a search repeats.
PER_STEP, PER_LINK, PER_ENTRY, _PER_STATE = 25e-6, 35e-9, 0.5e-9, 2e-9
PER_WRITTEN_LINK, PER_WRITTEN_ENTRY = 100e-9, 8e-9
# A greedy plan of a wide model takes up to this long for each factor.
PER_WIDE_FACTOR = 8e-6
LONGEST_STEP = 0.05
# Writing out more entries than this would hold up Ctrl-C.
MOST_WRITTEN = 2 * 10**7


class Attempt(NamedTuple):
    """The best assignments, or None if declined, the seconds spent, and those a full solution `needs`."""

    ranked: list[Ints] | None
    took: float
    needs: float


class ExactSolver(Protocol):
    """Finds the best `count` assignments, if a cut does or elimination fits `seconds` and `memory`."""

    def __call__(self, factors: CostTables, gap: int, count: int, seconds: float, memory: int) -> Attempt: ...


class SearchSpace:
    """The shared state of one search. `spent` is the effort so far, and `memory` the bytes still free.

    `beliefs` has what each state cost more than its variable's best, when a network was last tightened.
    """

    def __init__(self, states: int, largest_table: int, memory: int, solver: ExactSolver) -> None:
        rows = max(SMALL_BUCKET, largest_table)
        self._scratch = Scratch(*(np.empty(size, np.int64) for size in (rows, rows, rows, states)))
        self.beliefs = np.empty(states, np.int64)
        self._with_beliefs = self._scratch._replace(beliefs=self.beliefs)
        self.spent, self.memory, self._solver = 0.0, memory, solver

    def tighten(self, network: CostNetwork, reads: int, gap: int) -> Steps[int]:
        """Sweep forward and backward, and return the rise in the bound. `reads` is `Statistics.reads`."""
        free, gain = np.full(network.size, -1), 0
        for start, end in ((0, network.size), (network.size - 1, -1)):
            for first, last in self._stretches(network, reads, start, end):
                gain += int(sweep(network, self._with_beliefs, free, first, last, gap - gain, False))
                if gain >= gap:
                    return gain
                yield
        return gain

    def assign(self, network: CostNetwork, entries: int) -> Steps[Solution]:
        """A greedy assignment, which is good if the network has just been tightened."""
        states, cost = np.full(network.size, -1), 0
        for first, last in self._stretches(network, entries // 4, 0, network.size):
            cost += int(sweep(network, self._scratch, states, first, last, FORBIDDEN, True))
            yield
        return Solution(cost, states)

    def evaluate(self, network: CostNetwork, states: Ints) -> Steps[Solution]:
        """An assignment with its cost."""
        cost, _ = yield from self.assign(network.given(states), 0)
        return Solution(cost, states)

    def offer(self, found: Incumbents, solutions: list[Solution], reductions: tuple[Reduction, ...]) -> None:
        """Offer solutions to `found`, and add the effort of building runners-up to `spent`."""
        self.spent += found.offer(solutions, reductions) * (2 * PER_STEP + PER_LINK * len(self.beliefs))

    def solve(self, network: CostNetwork, stats: Statistics, gap: int, count: int, seconds: float) -> Attempt:
        """Run the exact solver on the live states. It may omit assignments that cost `gap` or more."""
        needed = 48 * (stats.entries + len(network.unary)) + 150 * (len(network.links) + network.size)
        needed += 1000 * int(stats.degrees[stats.counts > 1].sum())  # For planning.
        if needed > self.memory or stats.entries > MOST_WRITTEN:
            return Attempt(None, 0.0, float("inf"))
        factors, written, live = restrict(network, stats, gap)
        ranked, took, needs = self._solver(factors.first(written), gap, count, seconds, self.memory - needed)
        took += writing_seconds(network, stats)
        self.spent += took
        return Attempt(None if ranked is None else list(map(live.at, ranked)), took, needs)

    def _stretches(self, network: CostNetwork, reads: int, start: int, end: int) -> Iterator[tuple[int, int]]:
        seconds = PER_LINK * (len(network.links) + network.size) + PER_ENTRY * reads
        seconds += _PER_STATE * len(network.messages)
        parts = min(network.size, 1 + int(seconds / LONGEST_STEP))
        for part in range(parts):
            self.spent += PER_STEP + seconds / parts
            yield start + (end - start) * part // parts, start + (end - start) * (part + 1) // parts


def writing_seconds(network: CostNetwork, stats: Statistics) -> float:
    """Estimated seconds for `restrict` to copy out a network's tables over its live states."""
    return (
        8 * PER_STEP
        + PER_WRITTEN_LINK * (len(network.links) + network.size)
        + PER_WRITTEN_ENTRY * stats.entries
    )
