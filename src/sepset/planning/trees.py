"""Trees over a structure's leaves, given as each node's parent, and the sizes of the tables in them.

The leaves are the first nodes, and the root has the parent -1. Nothing here lists a table's variables, so
the time is nearly linear even for a tree whose tables could never be stored.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.planning.hypergraph import Hypergraph
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import helper, kernel


class Measures(NamedTuple):
    """For each node, the log2 size of the product that it forms and of the table that it passes up.

    `summed_at` is the node where each variable is summed out, or -1. `postorder` lists every subtree as one
    run that ends with its root.
    """

    clusters: Floats
    tables: Floats
    summed_at: Ints
    postorder: Ints


def measure(hypergraph: Hypergraph, parents: Ints) -> Measures:
    """Measure a tree in which each variable is summed out as soon as all its leaves have met."""
    return Measures(*_measure(hypergraph, parents, np.empty(0, np.int64)))


def measure_buckets(hypergraph: Hypergraph, order: Ints) -> tuple[Ints, Measures]:
    """The tree of variable elimination, and its measures.

    The i-th node after the leaves is the bucket of `order[i]`. One more, the root, collects what is left.
    """
    parents = _bucket_tree(hypergraph, order)
    return parents, Measures(*_measure(hypergraph, parents, order))


def binary_tree(hypergraph: Hypergraph, order: Ints) -> Ints:
    """The tree of an order, with the tables of each bucket multiplied two at a time, smallest first."""
    parents, measures = measure_buckets(hypergraph, order)
    return _pair_up(parents, measures.tables, len(hypergraph.sources))


def width_of(hypergraph: Hypergraph, order: Ints) -> int:
    """The most variables in any message of an order."""
    binary = hypergraph._replace(extents=np.where(hypergraph.extents > 0, 2, 0))
    _, measures = measure_buckets(binary, order)
    return round(float(measures.tables[len(hypergraph.sources) : -1].max(initial=0)))


@helper
def find_leader(leaders: Ints, node: int) -> int:
    """Union-find: the leader of a node's set, halving the path to it on the way."""
    while leaders[node] != node:
        leaders[node] = leaders[leaders[node]]
        node = leaders[node]
    return node


@kernel
def _bucket_tree(hypergraph: Hypergraph, order: Ints) -> Ints:
    leaves = len(hypergraph.sources)
    root = leaves + len(order)
    # For each variable, a linked list of the places where it occurs in a scope.
    last_place = np.empty(len(hypergraph.extents), np.int64)
    earlier_place = np.empty(len(hypergraph.scopes), np.int64)
    leaf_of_place = np.empty(len(hypergraph.scopes), np.int64)
    for variable in range(len(last_place)):
        last_place[variable] = -1
    for leaf in range(leaves):
        for place in range(hypergraph.scope_starts[leaf], hypergraph.scope_starts[leaf + 1]):
            earlier_place[place] = last_place[hypergraph.scopes[place]]
            last_place[hypergraph.scopes[place]] = place
            leaf_of_place[place] = leaf

    parents = np.empty(root + 1, np.int64)
    leaders = np.empty(root + 1, np.int64)
    for node in range(root + 1):
        parents[node], leaders[node] = root, node
    parents[root] = -1
    for turn in range(len(order)):
        place = last_place[order[turn]]
        while place >= 0:
            holder = find_leader(leaders, leaf_of_place[place])
            if holder != leaves + turn:
                parents[holder] = leaders[holder] = leaves + turn
            place = earlier_place[place]
    return parents


@kernel
def _measure(hypergraph: Hypergraph, parents: Ints, bucket_order: Ints) -> tuple[Floats, Floats, Ints, Ints]:
    """The fields of `Measures`. A variable counts at each of its leaves, less once wherever two meet."""
    nodes, leaves = len(parents), len(hypergraph.sources)
    postorder, leaders = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    ranks = np.empty(nodes, np.int64)
    _fill_postorder(parents, leaves, postorder, ranks, leaders)
    clusters, tables = np.empty(nodes, np.float64), np.empty(nodes, np.float64)
    for node in range(nodes):
        leaders[node], clusters[node], tables[node] = node, 0.0, 0.0
    variables = len(hypergraph.extents)
    summed_at, last_leaf = np.empty(variables, np.int64), np.empty(variables, np.int64)
    bits = np.empty(variables, np.float64)
    for variable in range(variables):
        summed_at[variable] = last_leaf[variable] = -1
        bits[variable] = math.log2(max(1, hypergraph.extents[variable]))

    for rank in range(nodes):
        node = postorder[rank]
        if node < leaves:
            for place in range(hypergraph.scope_starts[node], hypergraph.scope_starts[node + 1]):
                variable = hypergraph.scopes[place]
                clusters[node] += bits[variable]
                meeting = parents[node]
                if last_leaf[variable] >= 0:
                    meeting = find_leader(leaders, last_leaf[variable])
                    clusters[meeting] -= bits[variable]
                if last_leaf[variable] < 0 or ranks[meeting] > ranks[summed_at[variable]]:
                    summed_at[variable] = meeting
                last_leaf[variable] = node
        if parents[node] >= 0:
            leaders[node] = parents[node]

    for turn in range(len(bucket_order)):
        summed_at[bucket_order[turn]] = leaves + turn
    for variable in range(variables):
        if hypergraph.kept[variable]:
            summed_at[variable] = -1
        elif summed_at[variable] >= 0:
            tables[summed_at[variable]] -= bits[variable]
    for rank in range(nodes):
        node = postorder[rank]
        tables[node] += clusters[node]
        if parents[node] >= 0:
            clusters[parents[node]] += tables[node]
    return clusters, tables, summed_at, postorder


@helper
def _fill_postorder(parents: Ints, leaves: int, postorder: Ints, ranks: Ints, counts: Ints) -> None:
    # First any order with children before parents, counting the nodes of each subtree on the way.
    unfinished = ranks
    for node in range(len(parents)):
        unfinished[node], counts[node] = 0, 1
    for parent in parents:
        if parent >= 0:
            unfinished[parent] += 1
    listed = 0
    for leaf in range(leaves):
        node = leaf
        while unfinished[node] == 0:
            postorder[listed] = node
            listed += 1
            if parents[node] < 0:
                break
            counts[parents[node]] += counts[node]
            node = parents[node]
            unfinished[node] -= 1
    # Then, from the root down, each child takes the last run that is still free below its parent.
    for at in range(listed - 1, -1, -1):
        node = postorder[at]
        if parents[node] < 0:
            ranks[node] = listed - 1
        else:
            ranks[node] = counts[parents[node]]
            counts[parents[node]] -= counts[node]
        counts[node] = ranks[node] - 1
    for node in range(len(parents)):
        postorder[ranks[node]] = node


_SIZE_CLASSES = 128


@kernel
def _pair_up(buckets: Ints, table_bits: Floats, leaves: int) -> Ints:
    # A counting sort by size, into a linked list of children for each bucket.
    class_heads, in_class = np.empty(_SIZE_CLASSES, np.int64), np.empty(len(buckets), np.int64)
    first_child, sibling = np.empty(len(buckets), np.int64), np.empty(len(buckets), np.int64)
    for size_class in range(_SIZE_CLASSES):
        class_heads[size_class] = -1
    first_child[-1] = -1
    for node in range(len(buckets) - 1):
        size_class = min(_SIZE_CLASSES - 1, int(3 * table_bits[node] + 0.5))
        in_class[node], class_heads[size_class] = class_heads[size_class], node
        first_child[node] = -1
    for size_class in range(_SIZE_CLASSES - 1, -1, -1):
        node = class_heads[size_class]
        while node >= 0:
            sibling[node], first_child[buckets[node]] = first_child[buckets[node]], node
            node = in_class[node]

    parents = np.empty(2 * leaves - 1, np.int64)
    parents[-1] = -1
    results, fresh = in_class, leaves
    for node in range(len(buckets)):
        results[node] = node if node < leaves else -1
        child = first_child[node]
        while child >= 0:
            if results[node] < 0:
                results[node] = results[child]
            else:
                parents[results[node]] = parents[results[child]] = fresh
                results[node] = fresh
                fresh += 1
            child = sibling[child]
    return parents
