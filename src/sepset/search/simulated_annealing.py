"""Simulated annealing: draw each variable's state given all the others, as the temperature falls."""

import math

import numpy as np

from sepset.planning.graphs.rng import RANDOM_RANGE, next_random
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import kernel_with
from sepset.runtime.machine import unsigned
from sepset.search.cost_network import FORBIDDEN, TOP, CostNetwork, plain_seconds
from sepset.search.workspace import LONGEST_STEP, PER_STEP, SearchSpace, Steps

# A state that costs this many temperatures more than the best is never drawn.
_NEGLIGIBLE = 16
_PER_LINK, _PER_LINKED_STATE, _PER_VARIABLE = 8e-9, 1.5e-9, 30e-9


class Annealer:
    """An annealer whose temperatures follow the regrets: the extra cost of each variable's second choice."""

    def __init__(self, network: CostNetwork, space: SearchSpace, random: np.random.Generator) -> None:
        self._network, self._space, self._random = network, space, random
        self._regrets = np.zeros(network.size)
        self._local = np.empty(np.diff(network.state_starts).max())
        self.sweep_seconds = _PER_LINK * len(network.links) + _PER_LINKED_STATE * len(network.messages)
        self.sweep_seconds += _PER_VARIABLE * network.size

    def descend(self, states: Ints) -> Steps[Ints]:
        """A copy of an assignment, after a few sweeps that give each variable its best state."""
        return (yield from self._run(states, np.zeros(3)))

    def anneal(self, states: Ints, sweeps: int) -> Steps[Ints]:
        """A new assignment, from one that is reheated to a random degree. `descend` must have been run."""
        regrets = self._regrets[(self._regrets > 0) & (self._regrets < TOP)]
        low, high = np.quantile(regrets, [0.1, 0.9]) if len(regrets) else (1.0, 1.0)
        hot = high * 2 ** self._random.uniform(-4, 0.5)
        return (
            yield from self._run(states, np.append(np.geomspace(hot, min(hot, low) / 10, sweeps), [0, 0]))
        )

    def _run(self, states: Ints, temperatures: Floats) -> Steps[Ints]:
        states, size = states.copy(), len(states)
        sweeps, parts = (
            1 + int(LONGEST_STEP / 5 / self.sweep_seconds),
            1 + int(self.sweep_seconds / LONGEST_STEP),
        )
        for start in range(0, len(temperatures), sweeps):
            some = temperatures[start : start + sweeps]
            for part in range(parts):
                first, last = size * part // parts, size * (part + 1) // parts
                seed = int(self._random.integers(1, RANDOM_RANGE))
                _draw(self._network, states, first, last, some, seed, self._local, self._regrets)
                self._space.spent += PER_STEP + len(some) * self.sweep_seconds / parts
                yield
        return states


@kernel_with(plain_seconds, steady=True)
def _draw(
    network: CostNetwork,
    states: Ints,
    first: int,
    last: int,
    temperatures: Floats,
    random: int,
    local: Floats,
    regrets: Floats,
) -> None:
    """A Gibbs sweep at each temperature. Forbidden entries are only costly, so any start will do."""
    for temperature in temperatures:
        for variable in range(first, last):
            start = network.state_starts[variable]
            count = network.state_starts[variable + 1] - start
            for state in range(count):
                unary = network.unary[unsigned(start + state)]
                local[unsigned(state)] = unary if unary < FORBIDDEN else math.inf
            for at in range(network.adjacent_starts[variable], network.adjacent_starts[variable + 1]):
                link = network.links[unsigned(network.adjacent[unsigned(at)])]
                entry, place, state = link["table"] - states[variable] * link["stride"], link["first"], 0
                while place < link["last"]:
                    other = network.links[unsigned(place)]
                    entry, place = entry + states[unsigned(other["variable"])] * other["stride"], place + 1
                while state < count:
                    cost = network.costs[unsigned(entry + state * link["stride"])]
                    local[unsigned(state)] += cost - network.messages[unsigned(link["message"] + state)]
                    state += 1
            chosen, lowest, second = 0, math.inf, math.inf
            for state in range(count):
                cost = local[unsigned(state)]
                chosen = state if cost < lowest else chosen
                lowest, second = min(lowest, cost), min(second, max(lowest, cost))
            regrets[variable], total = second - lowest, 0.0
            if second - lowest < _NEGLIGIBLE * temperature:
                for state in range(count):
                    excess = (local[unsigned(state)] - lowest) / temperature
                    if excess < _NEGLIGIBLE:
                        weight, random = math.exp(-excess), next_random(random)
                        total += weight
                        chosen = state if random * total < weight * RANDOM_RANGE else chosen
            states[variable] = chosen
