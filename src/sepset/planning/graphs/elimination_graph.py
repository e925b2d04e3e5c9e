"""A graph that is being eliminated, which knows at all times the fill-in that each vertex would cause."""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Ints, Record, Records
from sepset.runtime.kernels import helper, inlined

VERTEX = np.dtype(
    [
        ("weight", np.float64),
        # Sums over the neighbours: of weights, of their squares, and of the products of adjacent pairs.
        ("neighbour_weight", np.float64),
        ("squared_weight", np.float64),
        ("joined_weight", np.float64),
        ("degree", np.int64),
        ("first_arc", np.int64),
        ("eliminated", np.int64),
        ("changed", np.int64),
    ]
)

# The entries of `EliminationGraph.counts`.
ARCS, CHANGES, WORK = range(3)


class EliminationGraph(NamedTuple):
    """Each vertex has a linked list of arcs; arc 0 ends a list. `edges` is a hash set with open addressing.

    `changes` lists the vertices whose sums have changed since the caller last emptied it.
    """

    vertices: Records
    arc_targets: Ints
    next_arcs: Ints
    edges: Ints
    changes: Ints
    counts: Ints


def empty_graph(vertices: int, room: int) -> EliminationGraph:
    """A graph with no edges, and room for at least `room` of them."""
    slots = 1 << (2 * room).bit_length()
    return EliminationGraph(
        np.zeros(vertices, VERTEX),
        np.empty(slots, np.int64),
        np.empty(slots, np.int64),
        np.zeros(slots, np.int64),
        np.empty(vertices, np.int64),
        np.zeros(3, np.int64),
    )


@inlined
def fill_in(vertex: Record) -> float:
    """The total weight of the edges that eliminating a vertex would add."""
    pairs: float = (vertex["neighbour_weight"] * vertex["neighbour_weight"] - vertex["squared_weight"]) / 2
    return pairs - float(vertex["joined_weight"])


@inlined
def _edge_key(first: int, second: int) -> int:
    return (min(first, second) << 30) + max(first, second)


@inlined
def _edge_slot(edges: Ints, first: int, second: int) -> int:
    """Where an edge is, or the empty slot where it would go."""
    key, mask = _edge_key(first, second), len(edges) - 1
    slot = ((min(first, second) * 2654435761 + max(first, second) * 2246822519) >> 7) & mask
    while edges[slot] != 0 and edges[slot] != key:
        slot = (slot + 1) & mask
    return slot


@inlined
def are_joined(graph: EliminationGraph, first: int, second: int) -> bool:
    """Whether there is an edge between two vertices that are not eliminated."""
    return bool(graph.edges[_edge_slot(graph.edges, first, second)] != 0)


@inlined
def _note_change(graph: EliminationGraph, vertex: int) -> None:
    if not graph.vertices[vertex]["changed"]:
        graph.vertices[vertex]["changed"] = 1
        graph.changes[graph.counts[CHANGES]] = vertex
        graph.counts[CHANGES] += 1


@helper
def join_all(graph: EliminationGraph, members: Ints, count: int, track_fill: bool) -> bool:
    """Join each pair of the first `count` members. Returns False if the graph ran out of room."""
    graph.counts[WORK] += count * count // 2
    for at in range(count):
        for other in range(at):
            first, second = members[at], members[other]
            slot = _edge_slot(graph.edges, first, second)
            if graph.edges[slot] != 0:
                continue
            if graph.counts[ARCS] + 2 >= len(graph.next_arcs):
                return False
            if track_fill:
                _close_triangles(graph, first, second)
            graph.edges[slot] = _edge_key(first, second)
            for source, target in ((first, second), (second, first)):
                graph.counts[ARCS] += 1
                arc, vertex, weight = (
                    graph.counts[ARCS],
                    graph.vertices[source],
                    graph.vertices[target]["weight"],
                )
                graph.arc_targets[arc] = target
                graph.next_arcs[arc] = vertex["first_arc"]
                vertex["first_arc"] = arc
                vertex["degree"] += 1
                vertex["neighbour_weight"] += weight
                vertex["squared_weight"] += weight * weight
    return True


@inlined
def _close_triangles(graph: EliminationGraph, first: int, second: int) -> None:
    vertices = graph.vertices
    # Walking the shorter list keeps a hub cheap.
    if vertices[first]["degree"] > vertices[second]["degree"]:
        first, second = second, first
    graph.counts[WORK] += vertices[first]["degree"]
    shared_weight = 0.0
    previous, arc = 0, vertices[first]["first_arc"]
    while arc != 0:
        third, following = graph.arc_targets[arc], graph.next_arcs[arc]
        if not vertices[third]["eliminated"]:
            previous = arc
            if are_joined(graph, second, third):
                shared_weight += vertices[third]["weight"]
                vertices[third]["joined_weight"] += vertices[first]["weight"] * vertices[second]["weight"]
                _note_change(graph, third)
        elif previous == 0:
            vertices[first]["first_arc"] = following
        else:
            graph.next_arcs[previous] = following
        arc = following
    vertices[first]["joined_weight"] += shared_weight * vertices[second]["weight"]
    vertices[second]["joined_weight"] += shared_weight * vertices[first]["weight"]


@inlined
def list_neighbours(graph: EliminationGraph, vertex: int, neighbours: Ints) -> int:
    """Write a vertex's neighbours, and return their count."""
    count, arc = 0, graph.vertices[vertex]["first_arc"]
    while arc != 0:
        neighbours[count] = graph.arc_targets[arc]
        count += 1 - graph.vertices[graph.arc_targets[arc]]["eliminated"]
        arc = graph.next_arcs[arc]
    return count


@inlined
def remove(graph: EliminationGraph, vertex: int, neighbours: Ints, count: int) -> None:
    """Take out a vertex whose neighbours are all joined."""
    removed = graph.vertices[vertex]
    removed["eliminated"] = 1
    for at in range(count):
        neighbour = graph.vertices[neighbours[at]]
        neighbour["degree"] -= 1
        neighbour["neighbour_weight"] -= removed["weight"]
        neighbour["squared_weight"] -= removed["weight"] * removed["weight"]
        neighbour["joined_weight"] -= removed["weight"] * (removed["neighbour_weight"] - neighbour["weight"])
        _note_change(graph, neighbours[at])
