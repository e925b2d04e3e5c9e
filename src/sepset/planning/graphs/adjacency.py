"""A model's graph as lists of neighbours, and the tree that an elimination order makes of it."""

from typing import NamedTuple

import numpy as np

from sepset.model.tables import Tables
from sepset.planning.hypergraph import Hypergraph, hypergraph_of
from sepset.planning.trees import measure_buckets
from sepset.runtime.arrays import Flags, Ints, starts_of


class Adjacency(NamedTuple):
    """A graph. The neighbours of vertex v are `neighbours[starts[v]:starts[v + 1]]`, in ascending order."""

    starts: Ints
    neighbours: Ints

    @property
    def size(self) -> int:
        """The number of vertices."""
        return len(self.starts) - 1

    def around(self, vertex: int) -> list[int]:
        return list(self.neighbours[self.starts[vertex] : self.starts[vertex + 1]].tolist())

    def sources(self) -> Ints:
        """The vertex that each entry of `neighbours` belongs to."""
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    def edges(self) -> Ints:
        """A row for each edge, with its lesser end first."""
        sources = self.sources()
        rising = sources < self.neighbours
        return np.stack([sources[rising], self.neighbours[rising]], axis=1)

    def induced(self, vertices: Ints) -> "Adjacency":
        """The subgraph induced by `vertices`, which are renumbered in the order given."""
        return among(vertices, self.edges(), self.size)

    def hypergraph(self) -> Hypergraph:
        """What the planner would see of a model with two-state variables and a factor on each edge."""
        ends = self.edges().ravel()
        return clique_hypergraph(np.arange(0, len(ends) + 1, 2), ends, np.zeros(self.size, np.bool_))


class EliminationTree(NamedTuple):
    """When vertex v is eliminated it has `widths[v]` neighbours, and `parents[v]` is the first of
    them to be eliminated, or -1."""

    order: Ints
    parents: Ints
    widths: Ints

    @property
    def width(self) -> int:
        return int(self.widths.max(initial=0))

    @property
    def rank(self) -> tuple[int, int]:
        """The width, and how many vertices reach it."""
        return self.width, int(np.count_nonzero(self.widths == self.width))


def places_in(vertices: Ints, size: int) -> Ints:
    """For each of `size` vertices, its index in `vertices`, or -1."""
    places = np.full(size, -1)
    places[vertices] = np.arange(len(vertices))
    return places


def distinct(numbers: Ints) -> Ints:
    """The distinct numbers, sorted. On millions of numbers this is many times faster than `np.unique`."""
    rising = np.sort(numbers, axis=None)
    return np.concatenate([rising[:1], rising[1:][rising[1:] != rising[:-1]]])


def joining(size: int, ends: Ints) -> Adjacency:
    """The graph with an edge for each row of `ends`. Loops and repeats are dropped."""
    first, second = ends[ends[:, 0] != ends[:, 1]].T
    arcs = distinct(np.concatenate([first << 32 | second, second << 32 | first]))
    return Adjacency(starts_of(np.bincount(arcs >> 32, minlength=size)), arcs & 0xFFFFFFFF)


def among(vertices: Ints, edges: Ints, size: int) -> Adjacency:
    """The subgraph of `edges` induced by `vertices`, renumbered as listed. `size` counts all vertices."""
    ends = places_in(vertices, size)[edges]
    return joining(len(vertices), ends[(ends[:, 0] >= 0) & (ends[:, 1] >= 0)])


def graph_of(tables: Tables, size: int) -> Adjacency:
    """The graph that joins variables which share a factor. For a Bayesian network, its moral graph."""
    arities = np.diff(tables.scope_starts)
    scope_ends = np.repeat(tables.scope_starts[1:], arities)
    places, pairs = np.arange(len(tables.scopes)), [np.empty((0, 2), np.int64)]
    for gap in range(1, arities.max(initial=0)):
        places = places[places + gap < scope_ends[places]]
        pairs.append(np.stack([tables.scopes[places], tables.scopes[places + gap]], axis=1))
    return joining(size, np.concatenate(pairs))


def clique_hypergraph(starts: Ints, members: Ints, kept: Flags) -> Hypergraph:
    """The structure of a model with two-state variables and a factor on each of some cliques."""
    scopes_alone = Tables.pack([], [], [])._replace(scope_starts=starts, scopes=members)
    return hypergraph_of(scopes_alone, np.full(len(kept), 2), kept)


def elimination_tree(hypergraph: Hypergraph, order: Ints) -> EliminationTree:
    """The tree of an order, given the `hypergraph` of a graph."""
    buckets, measures = measure_buckets(hypergraph, order)
    leaves = len(hypergraph.sources)
    parents, widths = np.empty_like(order), np.empty_like(order)
    parents[order] = np.append(order, -1)[buckets[leaves:-1] - leaves]
    widths[order] = np.rint(measures.tables[leaves:-1])
    return EliminationTree(order, parents, widths)
