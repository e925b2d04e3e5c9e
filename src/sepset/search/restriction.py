"""Restrict a network to its live states: count what remains, and copy out the smaller tables."""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Ints, starts_of
from sepset.runtime.kernels import kernel_with
from sepset.runtime.machine import unsigned
from sepset.search.cost_network import FORBIDDEN, CostNetwork, CostTables, plain_seconds


class Statistics(NamedTuple):
    """Each variable's live states, and its factors that have another free variable.

    `entries` counts the entries between live states in all factors, and `largest` in any one table. A sweep
    passes over a table for each of its variables, and `reads` is that work, in entries of pairwise tables.
    """

    counts: Ints
    degrees: Ints
    entries: int
    largest: int
    reads: int


class Live(NamedTuple):
    """Variable v's live states are `states[starts[v]:starts[v + 1]]`."""

    starts: Ints
    states: Ints

    def at(self, ranks: Ints) -> Ints:
        """For each variable v, its live state number `ranks[v]`."""
        return self.states.take(self.starts[:-1] + ranks)


def statistics_of(network: CostNetwork) -> Statistics:
    """Count a network's live states, and the table entries between them."""
    counts, degrees = np.empty(network.size, np.int64), np.zeros(network.size, np.int64)
    return Statistics(counts, degrees, *map(int, _count_live(network, counts, degrees)))


def restrict(
    network: CostNetwork, stats: Statistics, gap: int, room: int = 1
) -> tuple[CostTables, int, Live]:
    """The factors over live states, their count, and the states. Costs of `gap` or more are forbidden.

    The arrays are about `room` times as large as needed. Fixed variables are only in their unary factors.
    """
    states = np.flatnonzero(network.unary < FORBIDDEN) - np.repeat(network.state_starts[:-1], stats.counts)
    live, links = Live(starts_of(stats.counts), states), len(network.links)
    most = links // 2 + room * network.size + 2
    factors = CostTables(
        stats.counts,
        np.zeros(most, np.int64),
        np.empty(room * (links + 2 * network.size + 64), np.int64),
        np.zeros(most, np.int64),
        np.empty(room * (stats.entries + len(states) + 1024), np.int64),
    )
    return factors, _restrict(network, *live, gap, factors, np.empty(stats.largest, np.int64)), live


@kernel_with(plain_seconds, steady=True)
def _count_live(network: CostNetwork, counts: Ints, degrees: Ints) -> tuple[int, int, int]:
    entries = largest = reads = first = 0
    for variable in range(len(counts)):
        count, state = 0, network.state_starts[variable]
        while state < network.state_starts[variable + 1]:
            count, state = count + (network.unary[unsigned(state)] < FORBIDDEN), state + 1
        counts[variable], largest = count, max(largest, count)
    while first < len(network.links):
        last, size, free = network.links[first]["last"], 1, 0
        for place in range(first, last):
            count = counts[unsigned(network.links[unsigned(place)]["variable"])]
            size, free = size * count, free + (count > 1)
        for place in range(first, last):
            degrees[unsigned(network.links[unsigned(place)]["variable"])] += free > 1
        reads += size * max(1, 2 * (last - first - 2))
        entries, largest, first = entries + size, max(largest, size), last
    return entries, largest, reads


@kernel_with(plain_seconds)
def _restrict(
    network: CostNetwork, live_starts: Ints, live: Ints, gap: int, factors: CostTables, offsets: Ints
) -> int:
    """Write out the costs of live states, with the messages taken off. Returns the number of factors."""
    counts, scope_starts, scopes, table_starts, costs = factors
    for variable in range(len(counts)):
        scopes[variable], scope_starts[variable + 1] = variable, variable + 1
        table_starts[variable + 1] = live_starts[variable + 1]
        for at in range(live_starts[variable], live_starts[variable + 1]):
            costs[at] = network.unary[network.state_starts[variable] + live[at]]
    factor, first = len(counts), 0
    while first < len(network.links):
        last, table, end, size = network.links[first]["last"], table_starts[factor], scope_starts[factor], 1
        offsets[0], costs[table] = network.links[first]["table"], 0
        for place in range(first, last):
            link = network.links[place]
            count, start = counts[link["variable"]], live_starts[link["variable"]]
            scopes[end] = link["variable"]
            end += count > 1
            at = size = size * count
            for row in range(size // count - 1, -1, -1):
                offset, sent, rank = offsets[unsigned(row)], costs[unsigned(table + row)], count
                while rank > 0:
                    at, rank = at - 1, rank - 1
                    state = live[unsigned(start + rank)]
                    offsets[unsigned(at)] = offset + state * link["stride"]
                    costs[unsigned(table + at)] = sent + network.messages[unsigned(link["message"] + state)]
        highest = 0
        for at in range(size):
            entry = network.costs[unsigned(offsets[unsigned(at)])]
            cost = entry - costs[unsigned(table + at)]
            costs[unsigned(table + at)] = cost if cost < gap and entry < FORBIDDEN else FORBIDDEN
            highest = max(highest, costs[unsigned(table + at)])
        first = last
        if highest > 0:
            factor += 1
            scope_starts[factor], table_starts[factor] = end, table + size
    return factor
