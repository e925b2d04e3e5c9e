"""A flow network, whose arcs are either listed or implied by a grid.

Kernels take `steps` beside the network. For a grid it is the distance to each neighbour, with opposite
directions side by side, and a node has one arc for each. Arcs that leave the grid have no capacity.
For a general graph it is None. Numba compiles each case apart, so the choice costs nothing.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.runtime.arrays import Flags, Floats, Ints, Records, Signs, SmallInts
from sepset.runtime.errors import TooWideError
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import unsigned, widened

Steps: TypeAlias = tuple[int, ...] | None

SOURCE, FREE, SINK = 1, 0, -1
MOST_ARCS = 2**31 - 1

# A node's place in its search tree. `arc` leads to `parent`, and `depth` was right at the time `checked`.
# In a general graph, a node `is_border` if it has an arc out of the range in which it was first solved.
_NODE = np.dtype(
    [
        *((name, np.int32) for name in ("parent", "arc", "depth")),
        *((name, np.int16) for name in ("is_active", "is_border")),
        ("checked", np.int64),
    ]
)


class Arcs(NamedTuple):
    """Node i's arcs are those from `starts[i]` to `starts[i + 1]`. Each has a sister that runs back.

    If the nodes were renumbered, node i is the field's `originals[i]`. Otherwise `originals` is empty.
    """

    starts: Ints
    heads: SmallInts
    sisters: SmallInts
    originals: SmallInts = np.empty(0, np.int32)

    def in_original_order(self, flags: Flags) -> Flags:
        """A flag for each node, as the field numbers them."""
        if not len(self.originals):
            return flags
        restored = np.empty_like(flags)
        restored[self.originals] = flags
        return restored


NO_ARCS = Arcs(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int32))


class FlowNetwork(NamedTuple):
    """Residual capacities, and the state of the search.

    A node's terminal is its capacity from the source or, if negative, to the sink. Once the flow is at its
    maximum, the nodes whose side is `SOURCE` are the smallest source side of a minimum cut.
    """

    arcs: Arcs
    capacities: Floats
    terminals: Floats
    sides: Signs
    nodes: Records
    active: SmallInts
    orphans: SmallInts


def new_network(node_count: int, arc_count: int, arcs: Arcs = NO_ARCS) -> FlowNetwork:
    """A network whose capacities and terminals are yet to be written."""
    require_size(node_count, arc_count)
    return FlowNetwork(
        arcs,
        np.empty(arc_count),
        np.empty(node_count),
        np.empty(node_count, np.int8),
        np.empty(node_count, _NODE),
        np.empty(node_count, np.int32),
        np.empty(node_count, np.int32),
    )


def require_size(node_count: int, arc_count: int) -> None:
    """Refuse a network that cannot be indexed or stored."""
    if max(node_count, arc_count) > MOST_ARCS:
        raise TooWideError(f"a cut can have at most {MOST_ARCS:,} arcs, and this one has {arc_count:,}")


@inlined
def first_arc(network: FlowNetwork, steps: Steps, node: int) -> int:
    """The index of a node's first arc. Its `degree` arcs are consecutive."""
    if steps is None:
        return int(network.arcs.starts[unsigned(node)])
    return node * len(steps)


@inlined
def degree(network: FlowNetwork, steps: Steps, node: int) -> int:
    if steps is None:
        return int(network.arcs.starts[unsigned(node + 1)] - network.arcs.starts[unsigned(node)])
    return len(steps)


@inlined
def head(network: FlowNetwork, steps: Steps, node: int, arc: int, slot: int) -> int:
    """Where a node's arc leads. `slot` counts the node's arcs from 0."""
    if steps is None:
        return widened(network.arcs.heads[unsigned(arc)])
    return node + steps[slot]


@inlined
def sister(network: FlowNetwork, steps: Steps, node: int, arc: int, other: int) -> int:
    """The reverse of `arc`, which runs from `node` to `other`."""
    if steps is None:
        return widened(network.arcs.sisters[unsigned(arc)])
    return other * len(steps) + ((arc - node * len(steps)) ^ 1)
