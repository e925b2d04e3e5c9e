"""The minimal sets of high states that satisfy a function, as a zero-suppressed diagram (Rauzy, 1993).

There an edge is a family of sets: `FALSE` has none, and `TRUE` has just the empty set. A path's set is the
levels at which it goes high.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import count as counting

import numpy as np

from sepset.bdd.diagram import Diagram
from sepset.bdd.nodes import (
    FAILED,
    FALSE,
    FIELDS,
    HIGH,
    LOW,
    PLAIN_SECONDS_PER_NODE,
    TRUE,
    Nodes,
    branch,
    decision,
    empty_nodes,
    hash_of,
    level_of,
    reachable,
)
from sepset.runtime.arrays import Floats, Ints, SmallInts
from sepset.runtime.kernels import helper, inlined, kernel_with
from sepset.runtime.threads import stoppable


def minimal_sets(diagram: Diagram, edge: int, room: int) -> Diagram | None:
    """A diagram whose one wanted edge is the family, or None if it needs more than `room` nodes."""

    def run(stop: Ints) -> Diagram | None:
        nodes = empty_nodes(room, len(diagram.roots), stop)
        edges = np.array([_minimal(diagram.fields, int(edge), nodes)])
        if edges[0] < 0:
            return None
        return Diagram(reachable(nodes.fields, int(nodes.used[0]), edges), diagram.roots, TRUE, edges)

    return stoppable(run, is_long=True)


def heaviest_sets(family: Diagram, logs: Floats, count: int) -> Iterator[tuple[int, ...]]:
    """Up to `count` sets, best first, given each level's log weight. Each branch leads to a best path."""
    best = family.log_totals(np.column_stack([np.zeros(len(logs)), logs]), maximize=True)
    fields, numbers, top = family.fields, counting(), family.wanted.item(0)
    waiting: list[tuple[float, int, int, tuple[int, ...]]] = (
        [] if top == FALSE else [(-best[top], 0, top, ())]
    )
    while waiting and count:
        _, _, edge, levels = heapq.heappop(waiting)
        while edge != TRUE:
            level, low, high = fields[FIELDS * (edge >> 1) :][: HIGH + 1].tolist()
            options = [(best[high] + logs[level], high, (*levels, level)), (best[low], low, levels)]
            so_far = math.fsum(logs[at] for at in levels)
            (weight, other, others), (_, edge, levels) = sorted(options)
            if other != FALSE:
                heapq.heappush(waiting, (-so_far - weight, -next(numbers), other, others))
        yield levels
        if len(waiting) > 4 * (count := count - 1):
            waiting = heapq.nsmallest(count, waiting)


@kernel_with(lambda fields, *_: PLAIN_SECONDS_PER_NODE * len(fields))
def _minimal(fields: SmallInts, top: int, nodes: Nodes) -> int:
    """A function's sets are those of its low branch, and its high branch's that contain none of those."""
    is_needed, families = np.zeros(top + 2, np.bool_), np.empty(top + 2, np.int64)
    is_needed[top], families[TRUE], families[FALSE] = True, TRUE, FALSE
    for edge in range(top, 1, -1):
        if is_needed[edge]:
            level = level_of(fields, edge)
            is_needed[branch(fields, edge, level, LOW)] = is_needed[branch(fields, edge, level, HIGH)] = True
    for edge in range(2, top + 1):
        if is_needed[edge]:
            level = level_of(fields, edge)
            low = families[branch(fields, edge, level, LOW)]
            high = _without_supersets(nodes, families[branch(fields, edge, level, HIGH)], low)
            families[edge] = _family(nodes, level, low, high)
            if families[edge] == FAILED:
                return FAILED
    return int(families[top])


@inlined
def _family(nodes: Nodes, level: int, low: int, high: int) -> int:
    """No set contains another, so `low` and `high` differ, and the rules of ordinary nodes change nothing."""
    if high == FAILED:
        return FAILED
    return low if high == FALSE else decision(nodes, level, low, high)


@helper
def _without_supersets(nodes: Nodes, family: int, others: int) -> int:
    """The sets of a family that contain none of the `others`.

    A frame of the stack has the two operands, the number of its three inner calls that have ended, and the
    result of the first.
    """
    fields, stack, remembered, top = nodes.fields, nodes.stack, nodes.remembered, 0
    while True:
        level = level_of(fields, family)
        while level_of(fields, others) < level:
            others = int(fields[FIELDS * (others >> 1) + LOW])
        if family in (FALSE, others) or others == TRUE:
            result = int(FALSE)
        elif others == FALSE:
            result = family
        else:
            slot = 3 * hash_of(nodes, family, others)
            result = int(remembered[slot + 2])
            if remembered[slot] != family or remembered[slot + 1] != others:
                stack[top], stack[top + 1], stack[top + 2] = family, others, 0
                family, others = branch(fields, family, level, LOW), branch(fields, others, level, LOW)
                top += 4
                continue
        while top > 0 and stack[top - 2] == 2:
            top -= 4
            result = _family(nodes, level_of(fields, int(stack[top])), int(stack[top + 3]), result)
            if result == FAILED:
                return FAILED
            slot = 3 * hash_of(nodes, int(stack[top]), int(stack[top + 1]))
            remembered[slot], remembered[slot + 1], remembered[slot + 2] = stack[top], stack[top + 1], result
        if top == 0:
            return result
        family, others = int(stack[top - 4]), int(stack[top - 3])
        level = level_of(fields, family)
        stack[top - 2] += 1
        if stack[top - 2] == 1:
            stack[top - 1], family = result, branch(fields, family, level, HIGH)
            others = branch(fields, others, level, HIGH) if level_of(fields, others) == level else FALSE
        else:
            family, others = result, branch(fields, others, level, LOW)
