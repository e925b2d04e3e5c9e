"""Narrow a tree decomposition by annealing, with no regard for the cost of tables.

The tree is binary, with cliques that cover the graph for leaves. A move turns ((a, b), c) into ((a, c), b),
which changes one separator and two bags. Unlike the planner's annealing, which weighs operations and memory,
this pushes on the widest bags and keeps the narrowest tree that it passes through.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.planning.graphs.rng import RANDOM_RANGE, next_random, random_state
from sepset.planning.hypergraph import Hypergraph
from sepset.planning.trees import binary_tree, measure
from sepset.planning.treewidth.bitsets import add, count_bits, discard, next_member, size_of, unite
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import helper, inlined, kernel, kernel_with
from sepset.runtime.machine import atomic_read, unsigned

# A move that costs more than this, in nats, is refused without drawing a random number.
_NEVER = 14.0
# A bag's cost is multiplied by this for each vertex.
_BASE = 5.0


class Cooling(NamedTuple):
    """The inverse temperature rises from `hot` to `cold`.

    The target is bags smaller than the best tree's largest, and each vertex over it costs `pressure`.
    """

    hot: float
    cold: float
    pressure: float


class _Tree(NamedTuple):
    """Node x has the children `children[2 * x]` and `children[2 * x + 1]`, and `bags[x]` vertices."""

    children: Ints
    separators: Ints
    bags: Ints


def narrow(hypergraph: Hypergraph, order: Ints, sweeps: int, cooling: Cooling, seed: int, stop: Ints) -> Ints:
    """An order that is no wider than the one given, after `sweeps` moves at each node of its tree."""
    parents = binary_tree(hypergraph, order)
    measures, nodes = measure(hypergraph, parents), len(parents)
    words = (len(hypergraph.extents) + 63) // 64
    tree = _Tree(np.full(2 * nodes, -1), np.zeros((nodes, words), np.int64), np.zeros(nodes, np.int64))
    _plant(tree, hypergraph, parents, measures.postorder, measures.summed_at)
    children, leaves = tree.children.copy(), len(hypergraph.sources)
    _anneal(
        tree,
        children,
        len(hypergraph.extents),
        sweeps,
        Cooling(*map(float, cooling)),
        random_state(seed),
        stop,
    )
    parents[children[2 * leaves :]] = np.arange(2 * leaves, 2 * nodes) // 2
    measures = measure(hypergraph, parents)
    return order[np.argsort(np.argsort(measures.postorder)[measures.summed_at[order]], kind="stable")]


@kernel
def _plant(tree: _Tree, hypergraph: Hypergraph, parents: Ints, postorder: Ints, summed_at: Ints) -> None:
    for node in postorder:
        separator = tree.separators[node]
        if node < len(hypergraph.sources):
            for at in range(hypergraph.scope_starts[node], hypergraph.scope_starts[node + 1]):
                add(separator, hypergraph.scopes[at])
        else:
            tree.bags[node] = size_of(separator)
            vertex = next_member(separator, 0)
            while vertex >= 0:
                if summed_at[vertex] == node:
                    discard(separator, vertex)
                vertex = next_member(separator, vertex + 1)
        if parents[node] >= 0:
            tree.children[2 * parents[node] + (tree.children[2 * parents[node]] >= 0)] = node
            unite(tree.separators[parents[node]], separator)


@kernel_with(lambda tree, children, vertices, sweeps, *_: 3e-6 * sweeps * tree.separators.size)
def _anneal(
    tree: _Tree, best_children: Ints, vertices: int, sweeps: int, cooling: Cooling, random: int, stop: Ints
) -> None:
    blends = np.empty(vertices + 1, np.float64)
    for gap in range(len(blends)):
        blends[gap] = math.log1p(_BASE**-gap) / math.log(_BASE)
    best = vertices + 1
    for sweep in range(sweeps + 1):
        largest = 0
        for node in range(len(tree.bags) // 2, len(tree.bags)):
            largest = max(largest, tree.bags[unsigned(node)])
        if largest <= best:
            best = largest
            for at in range(len(tree.bags), len(best_children)):
                best_children[unsigned(at)] = tree.children[unsigned(at)]
        if sweep == sweeps or atomic_read(stop, 0):
            break
        coldness = cooling.hot * (cooling.cold / cooling.hot) ** (sweep / sweeps)
        random = _sweep(tree, blends, best - 1, coldness, cooling.pressure, random)


@inlined
def _energy(first: int, second: int, blends: Floats, target: int, pressure: float) -> float:
    """The log of the entries of two bags, and what they pay for being over the target."""
    excess = max(0, first - target) + max(0, second - target)
    return float(max(first, second) + blends[unsigned(abs(first - second))] + pressure * excess)


@helper
def _sweep(tree: _Tree, blends: Floats, target: int, coldness: float, pressure: float, random: int) -> int:
    children, separators, bags = tree
    leaves = (len(bags) + 1) // 2
    for node in range(leaves, len(bags)):
        random = next_random(random)
        upper, inner_at = unsigned(node), 2 * node + (random & 1)
        inner_at ^= children[unsigned(inner_at)] < leaves
        if children[unsigned(inner_at)] < leaves:
            continue
        inner = unsigned(children[unsigned(inner_at)])
        lifted_at = 2 * children[unsigned(inner_at)] + (random >> 1 & 1)
        lifted, stays = unsigned(children[unsigned(lifted_at)]), unsigned(children[unsigned(lifted_at ^ 1)])
        lowered = unsigned(children[unsigned(inner_at ^ 1)])
        below = above = 0
        for word in range(separators.shape[1]):
            below += count_bits(separators[stays, word] | separators[lowered, word])
            above += count_bits(separators[lifted, word] | separators[upper, word])
        rise = coldness * (
            _energy(below, above, blends, target, pressure)
            - _energy(bags[inner], bags[upper], blends, target, pressure)
        )
        if rise > 0 and (rise > _NEVER or random > RANDOM_RANGE * math.exp(-rise)):
            continue
        for word in range(separators.shape[1]):
            separators[inner, word] = (separators[stays, word] | separators[lowered, word]) & (
                separators[lifted, word] | separators[upper, word]
            )
        children[unsigned(lifted_at)], children[unsigned(inner_at ^ 1)] = lowered, lifted
        bags[inner], bags[upper] = below, above
    return random
