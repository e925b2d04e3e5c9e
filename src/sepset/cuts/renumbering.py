"""Number a graph's nodes so that neighbours are close, as strips and the cache both need."""

import numpy as np

from sepset.cuts.flow_network import Arcs
from sepset.cuts.strips import STRIP_NODES
from sepset.runtime.arrays import Records, SmallInts
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import unsigned, widened

_SAMPLED_EDGES = 1000


def with_near_neighbours(arcs: Arcs, edges: Records) -> Arcs:
    """Renumber the nodes breadth first if most edges reach beyond a strip. Updates `edges["arc"]`."""
    sample = edges[:: 1 + len(edges) // _SAMPLED_EDGES]
    if 2 * np.count_nonzero(sample["second"] - sample["first"] > STRIP_NODES) <= len(sample):
        return arcs
    return breadth_first(arcs, edges)


def breadth_first(arcs: Arcs, edges: Records) -> Arcs:
    """The arcs with their nodes renumbered breadth first. Updates `edges["arc"]` to match."""
    count = len(arcs.starts) - 1
    starts, heads, sisters, _ = map(np.empty_like, arcs)
    renumbered = Arcs(starts, heads, sisters, np.empty(count, np.int32))
    _breadth_first(arcs, renumbered, edges, np.full(2 * count, -1, np.int32))
    return renumbered


@kernel
def _breadth_first(old: Arcs, new: Arcs, edges: Records, moved: SmallInts) -> None:
    """Fill `new`. `moved` interleaves each node's new number and its arcs' shift, to share a cache line."""
    found = root = new.starts[0] = 0
    for node in range(len(new.originals)):
        if node == found:
            while moved[unsigned(2 * root)] >= 0:
                root += 1
            found = _number(old, new, moved, root, found)
        original = widened(new.originals[node])
        shift = widened(moved[unsigned(2 * original + 1)])
        for arc in range(new.starts[node], new.starts[node + 1]):
            other = widened(old.heads[unsigned(arc - shift)])
            if moved[unsigned(2 * other)] < 0:
                found = _number(old, new, moved, other, found)
            new.heads[unsigned(arc)] = moved[unsigned(2 * other)]
            new.sisters[unsigned(arc)] = old.sisters[unsigned(arc - shift)] + moved[unsigned(2 * other + 1)]
    for index in range(len(edges)):
        edges[index]["arc"] += moved[unsigned(2 * widened(edges[index]["first"]) + 1)]


@inlined
def _number(old: Arcs, new: Arcs, moved: SmallInts, original: int, number: int) -> int:
    """Give a node the next number and the next arcs, and return the number after."""
    shift = new.starts[unsigned(number)] - old.starts[unsigned(original)]
    moved[unsigned(2 * original)], moved[unsigned(2 * original + 1)] = number, shift
    new.originals[unsigned(number)] = original
    new.starts[unsigned(number + 1)] = old.starts[unsigned(original + 1)] + shift
    return number + 1
