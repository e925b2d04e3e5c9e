"""Reduced ordered binary decision diagrams, with complemented edges (Brace, Rudell and Bryant, 1990).

A function is an *edge*: twice a node's number, plus 1 for its complement. Node 0 is true. Every node comes
after its children, and its high edge is never complemented, so that each function has just one edge.
"""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Ints, SmallInts
from sepset.runtime.kernels import helper, inlined, kernel
from sepset.runtime.machine import atomic_read

TRUE, FALSE = 0, 1
# In place of an edge, if there is no room for a node or the work was stopped.
FAILED = -1
# The fields of a node. `NEXT` links the nodes that have the same hash.
LEVEL, LOW, HIGH, NEXT, FIELDS = range(5)
# Each node comes with a place in `latest`, and three in `remembered`.
BYTES_PER_NODE = 4 * (FIELDS + 1 + 3)
PLAIN_SECONDS_PER_NODE = 10e-6


class Nodes(NamedTuple):
    """Room for a number of nodes that is a power of two."""

    fields: SmallInts
    # The latest node with each hash.
    latest: SmallInts
    # For each hash, the operands and the result of the latest operation.
    remembered: SmallInts
    # For each conjunction that is under way: its operands, its level, and its low half once that is known.
    stack: Ints
    used: Ints
    stop: Ints


def empty_nodes(room: int, levels: int, stop: Ints) -> Nodes:
    """The one terminal node, below all the levels."""
    fields, latest, remembered = (np.zeros(room * size, np.int32) for size in (FIELDS, 1, 3))
    fields[LEVEL] = levels
    return Nodes(fields, latest, remembered, np.empty(4 * (levels + 1), np.int64), np.ones(1, np.int64), stop)


@inlined
def hash_of(nodes: Nodes, first: int, second: int) -> int:
    """A slot for two numbers."""
    return int(((first * 1_640_531_513 + second * 1_013_904_223) >> 13) & (len(nodes.latest) - 1))


@inlined
def level_of(fields: SmallInts, edge: int) -> int:
    """The level of the variable that a function tests first."""
    return int(fields[FIELDS * (edge >> 1) + LEVEL])


@inlined
def branch(fields: SmallInts, edge: int, level: int, side: int) -> int:
    """A function with the variable at `level` set `LOW` or `HIGH`. It must test no earlier variable."""
    return int(fields[FIELDS * (edge >> 1) + side]) ^ (edge & 1) if level_of(fields, edge) == level else edge


@helper
def decision(nodes: Nodes, level: int, low: int, high: int) -> int:
    """The function that is `low` or `high`, by the variable at a level above both."""
    if low == high:
        return low
    fields, complement = nodes.fields, high & 1
    low, high = low ^ complement, high ^ complement
    slot = hash_of(nodes, low, high + 7919 * level)
    node = int(nodes.latest[slot])
    while node:
        at = FIELDS * node
        if fields[at + LOW] == low and fields[at + HIGH] == high and fields[at + LEVEL] == level:
            return 2 * node + complement
        node = int(fields[at + NEXT])
    node, at = int(nodes.used[0]), FIELDS * nodes.used[0]
    if node == len(nodes.latest) or atomic_read(nodes.stop, 0):
        return FAILED
    fields[at + LEVEL], fields[at + LOW], fields[at + HIGH] = level, low, high
    fields[at + NEXT], nodes.latest[slot], nodes.used[0] = nodes.latest[slot], node, node + 1
    return 2 * node + complement


@helper
def conjoin(nodes: Nodes, first: int, second: int) -> int:
    """The conjunction of two functions, by Shannon expansion."""
    fields, stack, remembered, top = nodes.fields, nodes.stack, nodes.remembered, 0
    if min(first, second) < 0:
        return FAILED
    while True:
        first, second = min(first, second), max(first, second)
        if first in (TRUE, second):
            result = second
        elif first in (FALSE, second ^ 1):
            result = FALSE
        else:
            slot = 3 * hash_of(nodes, first, second)
            result = int(remembered[slot + 2])
            if remembered[slot] != first or remembered[slot + 1] != second:
                level = min(level_of(fields, first), level_of(fields, second))
                stack[top], stack[top + 1], stack[top + 2], stack[top + 3] = first, second, level, FAILED
                first, second = branch(fields, first, level, LOW), branch(fields, second, level, LOW)
                top += 4
                continue
        while top > 0 and stack[top - 1] != FAILED:
            top -= 4
            result = decision(nodes, int(stack[top + 2]), int(stack[top + 3]), result)
            if result == FAILED:
                return FAILED
            slot = 3 * hash_of(nodes, int(stack[top]), int(stack[top + 1]))
            remembered[slot], remembered[slot + 1], remembered[slot + 2] = stack[top], stack[top + 1], result
        if top == 0:
            return result
        stack[top - 1], level = result, int(stack[top - 2])
        first = branch(fields, int(stack[top - 4]), level, HIGH)
        second = branch(fields, int(stack[top - 3]), level, HIGH)


@inlined
def disjoin(nodes: Nodes, first: int, second: int) -> int:
    """The disjunction of two functions. The result is negative if either is, or if it failed."""
    return conjoin(nodes, first ^ 1, second ^ 1) ^ 1


@kernel
def reachable(fields: SmallInts, count: int, edges: Ints) -> SmallInts:
    """The nodes below some edges, which are renumbered in place."""
    numbers, kept = np.zeros(count, np.int32), 1
    for edge in edges:
        numbers[edge >> 1] = 1
    for node in range(count - 1, 0, -1):
        if numbers[node]:
            numbers[fields[FIELDS * node + LOW] >> 1] = numbers[fields[FIELDS * node + HIGH] >> 1] = 1
            kept += 1
    found, numbers[0], kept = np.zeros(FIELDS * kept, np.int32), 0, 1
    found[LEVEL] = fields[LEVEL]
    for node in range(1, count):
        if numbers[node]:
            found[FIELDS * kept + LEVEL] = fields[FIELDS * node + LEVEL]
            for side in range(LOW, HIGH + 1):
                edge = fields[FIELDS * node + side]
                found[FIELDS * kept + side] = 2 * numbers[edge >> 1] + (edge & 1)
            numbers[node], kept = kept, kept + 1
    for at in range(len(edges)):
        edges[at] = 2 * numbers[edges[at] >> 1] + (edges[at] & 1)
    return found
