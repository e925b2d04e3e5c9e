"""Greedy elimination orders: always take the variable that looks cheapest now."""

import sys
from typing import Any, NamedTuple

import numpy as np

from sepset.planning.graphs.elimination_graph import (
    CHANGES,
    WORK,
    EliminationGraph,
    empty_graph,
    fill_in,
    join_all,
    list_neighbours,
    remove,
)
from sepset.planning.graphs.queue import Queue, settle
from sepset.planning.graphs.rng import RANDOM_RANGE, next_random, random_state
from sepset.planning.hypergraph import Hypergraph
from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import inlined, kernel_with

HEURISTICS = ("min-fill", "weighted-min-fill", "min-degree", "min-weight")

# No table over this many variables can be stored. Once an order is past it and has taken a good part of a
# second, the rest is taken as it is then ranked, so that a hopeless model is refused quickly.
_HOPELESS_DEGREE = 64
_PATIENCE = 40_000_000
# The work cannot be predicted, so plain Python stops after this many look-ups to reconsider compiling.
_BRIEF_WORK, _PER_PLAIN_LOOKUP = 25_000, 8e-6


class Greedy(NamedTuple):
    """An order of the variables that are to be summed out, and the edge look-ups that finding it took."""

    order: Ints
    work: int


def greedy_order(hypergraph: Hypergraph, heuristic: str, seed: int = 0) -> Greedy:
    """A greedy elimination order. Seed 0 breaks ties by degree and then position, other seeds at random."""
    extents = hypergraph.extents
    if heuristic == "weighted-min-fill":
        weights = extents.astype(float)
    elif heuristic == "min-weight":
        weights = np.round(np.log2(np.maximum(extents, 1)) * 2**20)  # Whole numbers add up exactly.
    else:
        weights = np.ones(len(extents))
    incidences = len(hypergraph.scopes)
    room = min(len(extents) ** 2 // 2, 2 * incidences + min(6 * incidences, 100_000)) + 2
    most_work = _BRIEF_WORK
    while True:
        graph = empty_graph(len(extents), room)
        arguments = hypergraph, graph, weights, heuristic.endswith("fill"), random_state(seed)
        limit = sys.maxsize if _eliminate.compiled_for(*arguments, most_work) else most_work
        order, finished = _eliminate(*arguments, limit)
        if finished:
            return Greedy(order, int(graph.counts[WORK]))
        room, most_work = (room, 8 * most_work) if graph.counts[WORK] > limit else (4 * room, most_work)


def _plain_seconds(hypergraph: Hypergraph, *arguments: Any) -> float:
    return _PER_PLAIN_LOOKUP * max(5 * len(hypergraph.scopes), (arguments[-1] - _BRIEF_WORK) / 2)


@kernel_with(seconds=_plain_seconds)
def _eliminate(
    hypergraph: Hypergraph,
    graph: EliminationGraph,
    weights: Floats,
    by_fill: bool,
    random: int,
    most_work: int,
) -> tuple[Ints, bool]:
    extents, vertices = hypergraph.extents, graph.vertices
    members = np.empty(len(extents) + 1, np.int64)
    waiting = 0
    for variable in range(len(extents)):
        vertices[variable]["weight"] = weights[variable]
        waiting += extents[variable] > 0 and not hypergraph.kept[variable]
    order = np.empty(waiting, np.int64)

    for leaf in range(len(hypergraph.sources)):
        count, least_degree = 0, len(extents)
        for at in range(hypergraph.scope_starts[leaf], hypergraph.scope_starts[leaf + 1]):
            if extents[hypergraph.scopes[at]] > 0:
                members[count] = hypergraph.scopes[at]
                least_degree = min(least_degree, vertices[members[count]]["degree"])
                count += 1
        if count > 1 and least_degree > _HOPELESS_DEGREE and graph.counts[WORK] > _PATIENCE:
            by_fill = False
        if graph.counts[WORK] > most_work or not join_all(graph, members, count, by_fill):
            return order, False

    queue = Queue(
        np.empty(waiting, np.int64), np.empty(len(extents), np.int64), np.empty(len(extents), np.float64)
    )
    jitter = np.empty(len(extents), np.float64)
    waiting = 0
    for variable in range(len(extents)):
        random = next_random(random)
        jitter[variable] = random / (2 * RANDOM_RANGE)
        if extents[variable] > 0 and not hypergraph.kept[variable]:
            queue.keys[variable] = _key(hypergraph, vertices[variable], variable, by_fill, jitter)
            waiting += 1
            settle(queue, waiting, variable, waiting - 1)

    hopeless = False
    for turn in range(len(order)):
        if graph.counts[WORK] > most_work:
            return order, False
        chosen = order[turn] = queue.heap[0]
        waiting -= 1
        settle(queue, waiting, queue.heap[waiting], queue.places[chosen])
        hopeless |= vertices[chosen]["degree"] > _HOPELESS_DEGREE and graph.counts[WORK] > _PATIENCE
        if hopeless:
            continue
        count = list_neighbours(graph, chosen, members)
        if not (by_fill and fill_in(vertices[chosen]) == 0) and not join_all(graph, members, count, by_fill):
            return order, False
        remove(graph, chosen, members, count)
        for at in range(graph.counts[CHANGES]):
            variable = graph.changes[at]
            vertices[variable]["changed"] = 0
            if variable != chosen and not hypergraph.kept[variable]:
                queue.keys[variable] = _key(hypergraph, vertices[variable], variable, by_fill, jitter)
                settle(queue, waiting, variable, queue.places[variable])
        graph.counts[CHANGES] = 0
    return order, True


@inlined
def _key(hypergraph: Hypergraph, vertex: Record, variable: int, by_fill: bool, jitter: Floats) -> float:
    """A vertex's priority: an integer score, plus a fraction that prefers small clusters and breaks ties."""
    around: float = vertex["neighbour_weight"]
    key: float = (fill_in(vertex) + around / (2 * around + 64) if by_fill else around) + jitter[variable]
    # This keeps the order of the keys, and puts them all below those of MAP variables.
    return -1 / (1 + key) if hypergraph.is_marginal_map and not hypergraph.map_variables[variable] else key
