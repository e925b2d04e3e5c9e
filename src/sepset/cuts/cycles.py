"""Cycles in a field: whether there are any, and whether flipping labels can make every edge attract."""

import numpy as np

from sepset.cuts.choices import NEUTRAL, REPULSIVE
from sepset.cuts.flow_network import Arcs
from sepset.runtime.arrays import Flags, Signs, SmallInts
from sepset.runtime.kernels import kernel
from sepset.runtime.machine import widened

_UNSEEN = -2


def is_forest(arcs: Arcs) -> bool:
    """Whether a graph has no cycle. Several edges between one pair of nodes do not make one."""
    return _search(arcs, np.empty(0, np.int8))[2] < 0


def find_flips(arcs: Arcs, arc_signs: Signs) -> tuple[Flags, list[int]]:
    """Which nodes to flip so that no edge repels, and an empty list; or else a cycle that prevents it."""
    parents, flips, node, other = _search(arcs, arc_signs)
    flips = arcs.in_original_order(flips)
    if node < 0:
        return flips, []
    paths = [node], [other]
    for path in paths:
        while parents[path[-1]] >= 0:
            path.append(int(parents[path[-1]]))
    shared = len(set(paths[0]) & set(paths[1]))
    cycle = paths[0][: len(paths[0]) - shared + 1] + paths[1][: len(paths[1]) - shared][::-1]
    return flips, arcs.originals[cycle].tolist() if len(arcs.originals) else cycle


@kernel
def _search(arcs: Arcs, signs: Signs) -> tuple[SmallInts, Flags, int, int]:
    """Search breadth first for a cycle: any, or with `signs`, one with an odd number of repulsive edges."""
    count = len(arcs.starts) - 1
    parents, queue, flips = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.bool_)
    for node in range(count):
        parents[node] = _UNSEEN
    front = back = 0
    for root in range(count):
        if parents[root] == _UNSEEN:
            parents[root], flips[root], queue[back] = -1, False, root
            back += 1
        while front < back:
            node, front = widened(queue[front]), front + 1
            for arc in range(arcs.starts[node], arcs.starts[node + 1]):
                if len(signs) and signs[arc] == NEUTRAL:
                    continue
                other, flip = (
                    widened(arcs.heads[arc]),
                    flips[node] != (len(signs) > 0 and signs[arc] == REPULSIVE),
                )
                if parents[other] == _UNSEEN:
                    parents[other], flips[other], queue[back] = node, flip, other
                    back += 1
                elif (
                    flips[other] != flip if len(signs) else other != parents[node] and node != parents[other]
                ):
                    return parents, flips, int(node), other
    return parents, flips, -1, -1
