"""Local search for good assignments: anneal, decode narrow blocks exactly, and fuse pairs of results."""

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.search.branching import SearchNode
from sepset.search.components import blocks_of
from sepset.search.cost_network import FORBIDDEN, CostNetwork
from sepset.search.incumbents import Incumbents, Solution
from sepset.search.restriction import statistics_of
from sepset.search.simulated_annealing import Annealer
from sepset.search.workspace import LONGEST_STEP, PER_LINK, PER_STEP, SearchSpace, Steps, writing_seconds

_FIRST_SWEEPS, _MOST_SWEEPS, _FIRST_BLOCK = 16, 4000, 16
# Time allowed to solve blocks, and to fuse two assignments, in multiples of `writing_seconds`.
_BLOCK_EFFORT, _FUSION_EFFORT = 6, 24
# Blocks are given up after this many rounds in a row with no gain.
_IDLE_ROUNDS = 4
# The most links, and the most table entries, that one round may leave free.
_MOST_LINKS, _MOST_ENTRIES = 100_000, 4_000_000


class LocalSearch:
    """Improves assignments of a node that no longer changes, and offers each one to `found`."""

    def __init__(self, node: SearchNode, found: Incumbents, space: SearchSpace) -> None:
        self._node, self._network, self._found, self._space = node, node.network, found, space
        self._random, self._block = np.random.default_rng(0), float(_FIRST_BLOCK)
        self._stats = statistics_of(node.network)

    def run(self) -> Steps[None]:
        """Reheat the best assignment, improve the result, and take the best parts of both, for ever."""
        network, space, sweeps = self._network, self._space, float(_FIRST_SWEEPS)
        annealer = Annealer(network, space, self._random)
        _, states = yield from space.assign(network, self._stats.entries)
        best = yield from self._offered((yield from annealer.descend(states)))
        if annealer.sweep_seconds * _FIRST_SWEEPS < LONGEST_STEP:
            yield from self._offered((yield from annealer.anneal(best.states, 4 * _FIRST_SWEEPS)))
        best = yield from self._improve(best)
        while True:
            # A deep valley may hold an assignment at any useful temperature, so some trials start at random.
            is_fresh, share = self._random.random() < 0.5, self._random.random() ** 0.5
            start = self._random.integers(np.diff(network.state_starts)) if is_fresh else best.states
            length = int(_FIRST_SWEEPS * (sweeps / _FIRST_SWEEPS) ** share)
            trial = yield from self._offered((yield from annealer.anneal(start, length)))
            trial = yield from self._improve(trial)
            fused = yield from self._best_in(network.given(best.states, False, trial.states), _FUSION_EFFORT)
            best = min(fused or trial, trial, best, key=lambda solution: solution.cost)
            sweeps = min(1.3 * sweeps, _MOST_SWEEPS)

    def _improve(self, current: Solution) -> Steps[Solution]:
        """Hold the variables between blocks fixed, and decode all the blocks at once."""
        network, idle = self._network, 0
        share = min(_MOST_LINKS / (1 + len(network.links)), _MOST_ENTRIES / (1 + self._stats.entries))
        while idle < _IDLE_ROUNDS:
            blocks = blocks_of(network, self._random.permutation(network.size), int(self._block))
            free = (blocks >= 0) & (blocks <= share * blocks.max())
            moved = yield from self._best_in(network.given(current.states, free), _BLOCK_EFFORT)
            self._block = min(network.size, max(2.0, self._block * (1.1 if moved else 0.8)))
            idle = 0 if moved and moved.cost < current.cost - self._found.slack else idle + 1
            current = moved if moved and moved.cost <= current.cost else current
        return current

    def _best_in(self, part: CostNetwork, effort: int) -> Steps[Solution | None]:
        """The best assignment of the live states, unless they are too wide or have none."""
        stats = statistics_of(part)
        self._space.spent += PER_STEP + PER_LINK * len(part.links)
        seconds = effort * writing_seconds(part, stats)
        ranked = self._space.solve(part, stats, self._gap, 1, seconds).ranked
        yield
        return (yield from self._offered(ranked[0])) if ranked else None

    @property
    def _gap(self) -> int:
        """Twice what an improvement may cost, so that a trial can be worse than the best."""
        return min(2 * max(1, self._found.cutoff - self._node.bound), FORBIDDEN)

    def _offered(self, states: Ints) -> Steps[Solution]:
        solution = yield from self._space.evaluate(self._network, states)
        whole = Solution(self._node.bound + solution.cost, states)
        self._space.offer(self._found, [whole], self._node.reductions)
        return solution
