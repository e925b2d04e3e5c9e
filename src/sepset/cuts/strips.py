"""Find a minimum cut strip by strip, and then across ever wider strips.

Each strip fits the cache and has a thread to itself, and most of the flow stays within one. The strips depend
on the network alone, so the cut does not depend on the number of threads.
"""

from collections.abc import Callable
from itertools import pairwise

from sepset.cuts.flow import saturate
from sepset.cuts.flow_network import FlowNetwork, Steps
from sepset.runtime.arrays import Ints
from sepset.runtime.threads import share_out, stoppable

STRIP_NODES = 1 << 15
# A grid's strip is at least this many rows or planes thick.
_LEAST_THICKNESS = 16
_LONG_CUT_ARCS = 50_000


def minimum_cut(
    network: FlowNetwork, steps: Steps, threads: int, fill: Callable[[int, int], None] | None = None
) -> bool:
    """Leave a minimum cut in `network.sides`. False if every cut is infinite.

    `fill(low, high)`, if given, writes the capacities of a strip just before it is solved.
    """
    count = len(network.terminals)
    unit = max(steps) if steps else 1
    strips = 1 << max(0, min(count // STRIP_NODES, count // unit // _LEAST_THICKNESS).bit_length() - 1)
    bounds = [count // unit * strip // strips * unit for strip in range(strips + 1)]

    def solve(stop: Ints) -> bool:
        def first_pass(low: int, high: int) -> int:
            if fill:
                fill(low, high)
            return saturate(network, steps, low, high, (low, high), 0, stop)

        def merge(low: int, high: int) -> int:
            middle = edges[edges.index(low) + 1]
            seam = (middle - unit, middle + unit) if steps else (low, high)
            return saturate(network, steps, low, high, seam, max(clocks), stop)

        edges, clocks = bounds, share_out(first_pass, list(pairwise(bounds)), threads)
        while len(clocks) > 1 and min(clocks) >= 0 and not stop[0]:
            # In a general graph any arc may cross, so a merge looks at every border. There are two rounds.
            wider = edges[:: 2 if steps else max(2, len(clocks) // 2)]
            edges, clocks = wider, share_out(merge, list(pairwise(wider)), threads)
        return min(clocks) >= 0

    return stoppable(solve, is_long=len(network.capacities) > _LONG_CUT_ARCS)
