"""The part of a tree decomposition around one of its widest bags, as a small problem of its own."""

import heapq
from typing import NamedTuple

import numpy as np

from sepset.planning.graphs.adjacency import (
    Adjacency,
    EliminationTree,
    clique_hypergraph,
    distinct,
    places_in,
)
from sepset.planning.hypergraph import Hypergraph
from sepset.planning.treewidth.bitsets import (
    add,
    assign,
    clear,
    has,
    intersects,
    neighbour_rows,
    next_member,
    subtract,
)
from sepset.runtime.arrays import Ints, starts_of
from sepset.runtime.kernels import kernel

_INSIDE, _ABOVE = -1, -2


class Window(NamedTuple):
    """A connected part of an elimination tree, whose `vertices` may be put in any order among themselves.

    In `hypergraph` they are the first variables, as now ordered. The separator above them is kept, and each
    separator below them is a clique.
    """

    vertices: Ints
    hypergraph: Hypergraph

    def spliced(self, order: Ints, inner_order: Ints) -> Ints:
        """The whole order, with the window in a new order at the turn of its last vertex."""
        is_outside = places_in(self.vertices, len(order))[order] < 0
        end = np.flatnonzero(~is_outside)[-1] + 1
        return np.concatenate([order[:end][is_outside[:end]], self.vertices[inner_order], order[end:]])


def window_around(graph: Adjacency, tree: EliminationTree, centre: int, size: int) -> Window:
    """A window of at most `size` vertices, grown from `centre` through the widest bags first."""
    turns = places_in(tree.order, graph.size)
    vertices = tree.order[np.sort(turns[_grow(tree, centre, size)])]
    heads = np.full(graph.size, _ABOVE)
    heads[vertices] = _INSIDE
    _find_heads(tree, heads)
    sources = graph.sources()
    is_below, targets = heads[sources] != _ABOVE, graph.neighbours
    boundary = distinct(targets[is_below & (heads[targets] == _ABOVE)])
    size = len(vertices) + len(boundary)
    places = places_in(np.concatenate([vertices, boundary]), graph.size)

    # Any vertex of the window is joined to its neighbours, and a subtree below it joins all of its own.
    arcs = np.flatnonzero(is_below & (places[targets] >= 0))
    senders, ends = sources[arcs], places[targets[arcs]]
    hangs = heads[senders] >= 0
    touches = distinct(heads[senders[hangs]] << 32 | ends[hangs])
    edges = np.stack([places[senders[~hangs]], ends[~hangs]], axis=1)
    lengths = np.concatenate([np.bincount(touches >> 32), np.full(len(edges), 2), [len(boundary)]])
    members = np.concatenate([touches & 0xFFFFFFFF, edges.ravel(), places[boundary]])
    rows = neighbour_rows(size, starts_of(lengths[lengths > 0]), members)
    lengths, members = _cover(
        rows, rows.copy(), len(vertices), int(np.bitwise_count(rows.view(np.uint64)).sum())
    )
    return Window(vertices, clique_hypergraph(starts_of(lengths), members, np.arange(size) >= len(vertices)))


def _grow(tree: EliminationTree, centre: int, size: int) -> list[int]:
    children = np.argsort(tree.parents, kind="stable")
    starts = starts_of(np.bincount(tree.parents + 1, minlength=len(children) + 1))[1:]
    chosen: list[int] = []
    frontier = [(0, 0, centre, -1)]
    while frontier and len(chosen) < size:
        *_, vertex, source = heapq.heappop(frontier)
        chosen.append(vertex)
        for other in [
            tree.parents.item(vertex),
            *children[starts[vertex] : starts[vertex + 1]][:size].tolist(),
        ]:
            if other not in (source, -1):
                heapq.heappush(frontier, (-tree.widths.item(other), len(chosen), other, vertex))
    return chosen


@kernel
def _find_heads(tree: EliminationTree, heads: Ints) -> None:
    """For each vertex below the window, set `heads` to the root of its subtree outside the window."""
    for turn in range(len(heads) - 1, -1, -1):
        vertex = tree.order[turn]
        parent = tree.parents[vertex]
        if parent >= 0 and heads[vertex] != _INSIDE:
            heads[vertex] = vertex if heads[parent] == _INSIDE else heads[parent]


@kernel
def _cover(rows: Ints, uncovered: Ints, free: int, arcs: int) -> tuple[Ints, Ints]:
    """Cliques that cover the edges of the first `free` vertices. Fewer leaves anneal faster."""
    lengths, members = np.empty(arcs, np.int64), np.empty(2 * arcs, np.int64)
    clique, common = np.empty(rows.shape[1], np.int64), np.empty(rows.shape[1], np.int64)
    cliques = total = 0
    for first in range(free):
        while next_member(uncovered[first], 0) >= 0:
            clear(clique)
            assign(common, rows[first])
            start, vertex, spare = total, first, 0
            while vertex >= 0:
                add(clique, vertex)
                members[total] = vertex
                total += 1
                for word in range(len(common)):
                    common[word] &= rows[vertex, word]
                vertex = next_member(common, 0)
                # To bound memory, a member that covers a new edge allows only two that cover none.
                if intersects(common, uncovered[first]):
                    while not has(uncovered[first], vertex):
                        vertex = next_member(common, vertex + 1)
                    spare += 2
                elif spare == 0:
                    break
                else:
                    spare -= 1
            for at in range(start, total):
                subtract(uncovered[members[at]], clique)
            lengths[cliques] = total - start
            cliques += 1
    return lengths[:cliques], members[:total]
