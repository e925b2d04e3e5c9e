"""Shrink a graph to a minor: safely, keeping its treewidth, or further, for a lower bound.

No minor has a greater treewidth than its graph, and no graph has a treewidth below its least degree.
"""

from typing import NamedTuple

import numpy as np

from sepset.planning.graphs.adjacency import Adjacency, among
from sepset.planning.graphs.elimination_graph import (
    ARCS,
    CHANGES,
    EliminationGraph,
    are_joined,
    empty_graph,
    fill_in,
    join_all,
    list_neighbours,
    remove,
)
from sepset.planning.graphs.queue import Queue, settle
from sepset.planning.graphs.rng import RANDOM_RANGE, next_random, random_state
from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import helper, kernel
from sepset.runtime.machine import atomic_read

# Comparing all pairs of a vertex's neighbours is quadratic, so past this degree only some are tried.
_MOST_CANDIDATES = 32


class Core(NamedTuple):
    """The graph left after eliminating `removed` in order. Its vertex i was `vertices[i]`.

    `lower` is the given lower bound on treewidth, raised by any degrees met during the reduction.
    """

    graph: Adjacency
    vertices: Ints
    removed: Ints
    lower: int


def reduce_safely(graph: Adjacency, lower: int, stop: Ints) -> Core:
    """Eliminate vertices that an order of width max(treewidth, `lower`) can begin with.

    Those are the simplicial vertices, whose neighbours are all joined, and the almost simplicial ones of
    degree at most `lower`, whose neighbours are all joined but for one.
    """
    working = _load(graph, True, stop)
    removed, lower = _reduce(working, lower, stop)
    if not len(removed):  # The working graph may be incomplete, if it was stopped.
        return Core(graph, np.arange(graph.size), removed, int(lower))
    return Core(*_remainder(working), removed, int(lower))


def contract(graph: Adjacency, size: int, seed: int, stop: Ints) -> tuple[Adjacency, int]:
    """A minor of `size` vertices, unless stopped, and the largest minimum degree met: a lower bound.

    Each step merges a vertex of least degree into the neighbour that has fewest neighbours in common with it.
    """
    lower = 0
    while graph.size > size and not stop[0]:  # A working graph may run out of room.
        working = _load(graph, False, stop)
        lower = max(lower, int(_contract(working, size, random_state(seed), stop)))
        graph = graph if stop[0] else _remainder(working)[0]
    return graph, lower


def _load(graph: Adjacency, track_fill: bool, stop: Ints) -> EliminationGraph:
    working = empty_graph(graph.size, len(graph.neighbours) + 2)
    working.vertices["weight"] = 1
    _join_edges(working, graph.edges(), track_fill, stop)
    return working


def _remainder(working: EliminationGraph) -> tuple[Adjacency, Ints]:
    vertices = np.flatnonzero(working.vertices["eliminated"] == 0)
    # The two arcs of an edge are side by side.
    edges = working.arc_targets[1 : working.counts[ARCS] + 1].reshape(-1, 2)
    return among(vertices, edges, len(working.vertices)), vertices


@kernel
def _join_edges(graph: EliminationGraph, edges: Ints, track_fill: bool, stop: Ints) -> None:
    for edge in range(len(edges)):
        if atomic_read(stop, 0):
            return
        join_all(graph, edges[edge], 2, track_fill)


@kernel
def _reduce(graph: EliminationGraph, lower: int, stop: Ints) -> tuple[Ints, int]:
    vertices = graph.vertices
    removed, members = np.empty(len(vertices), np.int64), np.empty(len(vertices) + 1, np.int64)
    count, tried = 0, -1
    while lower > tried:
        tried = lower
        for vertex in range(len(vertices)):
            graph.changes[vertex] = len(vertices) - 1 - vertex
            vertices[vertex]["changed"] = 1
        graph.counts[CHANGES] = len(vertices)
        while graph.counts[CHANGES] > 0:
            graph.counts[CHANGES] -= 1
            vertex = graph.changes[graph.counts[CHANGES]]
            vertices[vertex]["changed"] = 0
            degree, missing = vertices[vertex]["degree"], fill_in(vertices[vertex])
            if vertices[vertex]["eliminated"] or (missing > 0 and (degree > lower or missing >= degree)):
                continue
            if atomic_read(stop, 0) or graph.counts[ARCS] + 2 * degree + 2 >= len(graph.next_arcs):
                return removed[:count], lower
            list_neighbours(graph, vertex, members)
            if missing > 0:
                if degree - 1 - _least_shared(graph, members, degree, 0)[1] < missing:
                    continue
                join_all(graph, members, degree, True)
            remove(graph, vertex, members, degree)
            removed[count] = vertex
            count += 1
            lower = max(lower, degree)
        least = len(vertices)
        for vertex in range(len(vertices)):
            least = least if vertices[vertex]["eliminated"] else min(least, vertices[vertex]["degree"])
        lower = max(lower, least) if count < len(vertices) else lower
    return removed[:count], lower


@helper
def _least_shared(graph: EliminationGraph, members: Ints, count: int, random: int) -> tuple[int, int]:
    """The member adjacent to the fewest other members, and that count. Ties go to the lower degree."""
    best, fewest, least_key = members[0], count, np.inf
    for at in range(min(count, _MOST_CANDIDATES)):
        shared = 0
        for other in range(count):
            shared += other != at and are_joined(graph, members[at], members[other])
        random = next_random(random)
        key = shared - 1 / (1 + graph.vertices[members[at]]["degree"] + 2 * random / RANDOM_RANGE)
        if key < least_key:
            best, fewest, least_key = members[at], shared, key
    return best, fewest


@kernel
def _contract(graph: EliminationGraph, size: int, random: int, stop: Ints) -> int:
    vertices, waiting = graph.vertices, len(graph.vertices)
    members, pair = np.empty(waiting + 1, np.int64), np.empty(2, np.int64)
    queue = Queue(np.empty(waiting, np.int64), np.empty(waiting, np.int64), np.empty(waiting, np.float64))
    for vertex in range(waiting):
        random = next_random(random)
        queue.keys[vertex] = vertices[vertex]["degree"] + random / RANDOM_RANGE
        settle(queue, vertex + 1, vertex, vertex)
    lower = 0
    while waiting > size and not atomic_read(stop, 0):
        vertex = queue.heap[0]
        degree = list_neighbours(graph, vertex, members)
        lower = max(lower, degree)
        if graph.counts[ARCS] + 2 * degree + 2 >= len(graph.next_arcs):
            break
        waiting -= 1
        settle(queue, waiting, queue.heap[waiting], 0)
        random = next_random(random)
        pair[0] = _least_shared(graph, members, degree, random)[0]
        remove(graph, vertex, members, degree)
        for at in range(degree):
            pair[1] = members[at]
            if pair[0] != pair[1]:
                join_all(graph, pair, 2, False)
        for at in range(degree):
            member = members[at]
            queue.keys[member] = vertices[member]["degree"] + queue.keys[member] % 1
            settle(queue, waiting, member, queue.places[member])
    return lower
