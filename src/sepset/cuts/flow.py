"""Maximum flow by the algorithm of Boykov and Kolmogorov, on a range of a network's nodes.

One tree grows from the source and one from the sink. Where they meet, flow is pushed along the path, and the
nodes that it cuts off from their root look for another parent. Capacities may be infinite.
"""

import math

from sepset.cuts.flow_network import FREE, SINK, SOURCE, FlowNetwork, Steps, degree, first_arc, head, sister
from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import inlined, kernel_with
from sepset.runtime.machine import atomic_read, unsigned, widened

# What a node may have in place of a parent.
_ROOT, _ORPHAN = -1, -2
_UNREACHABLE = 2**31 - 2


@kernel_with(lambda network, steps, low, high, *_: 100e-6 * (high - low))
def saturate(
    network: FlowNetwork, steps: Steps, low: int, high: int, seam: tuple[int, int], clock: int, stop: Ints
) -> int:
    """Push all the flow that can pass within the nodes from `low` to `high`.

    With a `clock` of 0 this starts afresh. Otherwise it goes on from the trees that it left in parts of this
    range, whose arcs to each other all start within `seam`. Returns the new clock, or -1 if the flow is
    unbounded, which means that every cut is infinite.
    """
    nodes, sides = network.nodes, network.sides
    if clock == 0:
        _push_between_neighbours(network, steps, low, high)
        if not _plant_roots(network, low, high):
            return -1
    # The queue of active nodes, like that of orphans, is a ring within the range.
    front = back = low
    waiting = 0
    for node in range(seam[0], seam[1]):
        may_grow = clock == 0 or steps is not None or nodes[unsigned(node)]["is_border"] != 0
        if may_grow and _can_grow(network, steps, node, low, high):
            back, waiting = _activate(network, node, back, waiting, low, high)

    node = -1
    while not atomic_read(stop, 0):
        if node < 0 or sides[unsigned(node)] == FREE:
            if waiting == 0:
                break
            node = widened(network.active[unsigned(front)])
            front, waiting = _next_in_ring(front, low, high), waiting - 1
            nodes[unsigned(node)]["is_active"] = 0
            continue
        side, grower, bridge, across = sides[unsigned(node)], nodes[unsigned(node)], -1, -1
        base = first_arc(network, steps, node)
        for slot in range(degree(network, steps, node)):
            other = head(network, steps, node, base + slot, slot)
            if not low <= other < high:
                continue
            reverse = sister(network, steps, node, base + slot, other)
            if network.capacities[unsigned(base + slot if side == SOURCE else reverse)] <= 0:
                continue
            reached = nodes[unsigned(other)]
            if sides[unsigned(other)] == -side:
                bridge, across = base + slot if side == SOURCE else reverse, other
                break
            if sides[unsigned(other)] == FREE:
                sides[unsigned(other)] = side
                back, waiting = _activate(network, other, back, waiting, low, high)
            elif reached["checked"] > grower["checked"] or reached["depth"] <= grower["depth"] + 1:
                continue
            reached["parent"], reached["arc"] = node, reverse
            reached["checked"], reached["depth"] = grower["checked"], grower["depth"] + 1
        if bridge < 0:
            node = -1
            continue
        clock += 1
        ends = (node, across) if side == SOURCE else (across, node)
        orphaned = _augment(network, steps, ends, bridge, low)
        if orphaned < 0:
            return -1
        back, waiting = _adopt_orphans(network, steps, orphaned, clock, back, waiting, low, high)
    return clock + 1


@inlined
def _push_between_neighbours(network: FlowNetwork, steps: Steps, low: int, high: int) -> None:
    """Use up the paths of a single arc in one pass, with no search. In a noisy image they are most paths."""
    terminals, capacities = network.terminals, network.capacities
    for node in range(low, high):
        own, base, is_border = terminals[unsigned(node)], first_arc(network, steps, node), False
        for slot in range(degree(network, steps, node)):
            other = head(network, steps, node, base + slot, slot)
            is_border |= (other < low) | (other >= high)
            if node < other < high:
                arc, reverse = (
                    unsigned(base + slot),
                    unsigned(sister(network, steps, node, base + slot, other)),
                )
                theirs, forth, back = terminals[unsigned(other)], capacities[arc], capacities[reverse]
                flow = max(0.0, min(own, -theirs, forth)) - max(0.0, min(-own, theirs, back))
                own, terminals[unsigned(other)] = own - flow, theirs + flow
                capacities[arc], capacities[reverse] = forth - flow, back + flow
        terminals[unsigned(node)] = own
        if steps is None:
            network.nodes[unsigned(node)]["is_border"] = is_border


@inlined
def _plant_roots(network: FlowNetwork, low: int, high: int) -> bool:
    """Make each node with terminal capacity a root. False if one is NaN: infinite to both terminals."""
    is_bounded = True
    for node in range(low, high):
        terminal, root = network.terminals[unsigned(node)], network.nodes[unsigned(node)]
        is_bounded &= terminal == terminal
        network.sides[unsigned(node)] = int(terminal > 0) - int(terminal < 0)
        root["parent"], root["arc"], root["depth"], root["is_active"], root["checked"] = _ROOT, 0, 1, 0, 0
    return is_bounded


@inlined
def _can_grow(network: FlowNetwork, steps: Steps, node: int, low: int, high: int) -> bool:
    side, base = network.sides[unsigned(node)], first_arc(network, steps, node)
    if side == FREE:
        return False
    for slot in range(degree(network, steps, node)):
        other = head(network, steps, node, base + slot, slot)
        if low <= other < high and network.sides[unsigned(other)] != side:
            arc = base + slot if side == SOURCE else sister(network, steps, node, base + slot, other)
            if network.capacities[unsigned(arc)] > 0:
                return True
    return False


@inlined
def _next_in_ring(place: int, low: int, high: int) -> int:
    return place + 1 if place + 1 < high else low


@inlined
def _activate(
    network: FlowNetwork, node: int, back: int, waiting: int, low: int, high: int
) -> tuple[int, int]:
    if network.nodes[unsigned(node)]["is_active"]:
        return back, waiting
    network.nodes[unsigned(node)]["is_active"] = 1
    network.active[unsigned(back)] = node
    return _next_in_ring(back, low, high), waiting + 1


@inlined
def _augment(network: FlowNetwork, steps: Steps, ends: tuple[int, int], bridge: int, low: int) -> int:
    """Push flow from the source's tree over a bridge to the sink's. Returns a count of orphans, or -1."""
    nodes, capacities, terminals = network.nodes, network.capacities, network.terminals
    flow = capacities[unsigned(bridge)]
    for side in (SOURCE, SINK):
        node = ends[0] if side == SOURCE else ends[1]
        while nodes[unsigned(node)]["parent"] != _ROOT:
            parent, arc = widened(nodes[unsigned(node)]["parent"]), widened(nodes[unsigned(node)]["arc"])
            flow = min(
                flow,
                capacities[unsigned(sister(network, steps, node, arc, parent) if side == SOURCE else arc)],
            )
            node = parent
        flow = min(flow, side * terminals[unsigned(node)])
    if flow == math.inf:
        return -1

    capacities[unsigned(bridge)] -= flow
    capacities[unsigned(sister(network, steps, ends[0], bridge, ends[1]))] += flow
    orphaned = 0
    for side in (SOURCE, SINK):
        node = ends[0] if side == SOURCE else ends[1]
        while node != _ROOT:
            parent, up = widened(nodes[unsigned(node)]["parent"]), widened(nodes[unsigned(node)]["arc"])
            if parent == _ROOT:
                left = terminals[unsigned(node)] = terminals[unsigned(node)] - side * flow
            else:
                down = sister(network, steps, node, up, parent)
                along, against = (
                    (unsigned(down), unsigned(up)) if side == SOURCE else (unsigned(up), unsigned(down))
                )
                left = capacities[along] = capacities[along] - flow
                capacities[against] += flow
            if left == 0:
                nodes[unsigned(node)]["parent"], network.orphans[unsigned(low + orphaned)] = _ORPHAN, node
                orphaned += 1
            node = parent
    return orphaned


@inlined
def _adopt_orphans(
    network: FlowNetwork,
    steps: Steps,
    orphaned: int,
    clock: int,
    back: int,
    waiting: int,
    low: int,
    high: int,
) -> tuple[int, int]:
    """Give each orphan the parent nearest to its root, or free it. Returns the active queue's state."""
    nodes, sides, capacities = network.nodes, network.sides, network.capacities
    front, end = low, low + orphaned if low + orphaned < high else low
    while orphaned > 0:
        node = widened(network.orphans[unsigned(front)])
        front, orphaned = _next_in_ring(front, low, high), orphaned - 1
        side, orphan, base = sides[unsigned(node)], nodes[unsigned(node)], first_arc(network, steps, node)
        best_depth, best_parent, best_arc = _UNREACHABLE, 0, 0
        for slot in range(degree(network, steps, node)):
            other = head(network, steps, node, base + slot, slot)
            if low <= other < high and sides[unsigned(other)] == side:
                arc = sister(network, steps, node, base + slot, other) if side == SOURCE else base + slot
                if capacities[unsigned(arc)] > 0:
                    depth = _depth_of(network, other, clock)
                    if depth < best_depth:
                        best_depth, best_parent, best_arc = depth, other, base + slot
        if best_depth < _UNREACHABLE:
            orphan["parent"], orphan["arc"] = best_parent, best_arc
            orphan["checked"], orphan["depth"] = clock, best_depth + 1
            continue
        sides[unsigned(node)] = FREE
        for slot in range(degree(network, steps, node)):
            other = head(network, steps, node, base + slot, slot)
            if low <= other < high and sides[unsigned(other)] == side:
                arc = sister(network, steps, node, base + slot, other) if side == SOURCE else base + slot
                if capacities[unsigned(arc)] > 0:
                    back, waiting = _activate(network, other, back, waiting, low, high)
                if nodes[unsigned(other)]["parent"] == node:
                    nodes[unsigned(other)]["parent"], network.orphans[unsigned(end)] = _ORPHAN, other
                    end, orphaned = _next_in_ring(end, low, high), orphaned + 1
    return back, waiting


@inlined
def _depth_of(network: FlowNetwork, start: int, clock: int) -> int:
    """A node's distance from its root, unless an orphan is in the way. The answer is noted along the path."""
    nodes, node, depth = network.nodes, start, 0
    while nodes[unsigned(node)]["checked"] != clock:
        parent = nodes[unsigned(node)]["parent"]
        if parent == _ORPHAN:
            return _UNREACHABLE
        if parent == _ROOT:
            nodes[unsigned(node)]["checked"], nodes[unsigned(node)]["depth"] = clock, 1
        else:
            node, depth = widened(parent), depth + 1
    depth += widened(nodes[unsigned(node)]["depth"])
    node, below = start, depth
    while nodes[unsigned(node)]["checked"] != clock:
        nodes[unsigned(node)]["checked"], nodes[unsigned(node)]["depth"] = clock, below
        node, below = widened(nodes[unsigned(node)]["parent"]), below - 1
    return depth
