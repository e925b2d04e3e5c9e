"""Decide whether a connected graph has an order of some width, by Tamaki's positive-instance driven search.

A block is a connected set of vertices, and its border is the set of those that touch it. It is feasible if it
can be eliminated within the width. That is so if some bag holds its border and leaves only feasible blocks of
it, and the only bags that need trying are the potential maximal cliques. They are built from the borders of
blocks already known to be feasible, so the search never visits the far greater number that are not.

Of the blocks that share a border, the one with the least vertex faces the root, and is never solved.
"""

from typing import NamedTuple

import numpy as np

from sepset.planning.graphs.adjacency import Adjacency
from sepset.planning.graphs.queue import Queue, settle
from sepset.planning.treewidth.bitsets import (
    add,
    assign,
    clear,
    discard,
    has,
    intersects,
    is_subset,
    lowest_bit,
    neighbour_rows,
    next_member,
    size_of,
    subtract,
    unite,
)
from sepset.planning.treewidth.set_table import SetTable, empty_table, enter, find, has_overflowed
from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import helper, inlined, kernel, kernel_with
from sepset.runtime.machine import atomic_read

RUNNING, FEASIBLE, INFEASIBLE, OUT_OF_ROOM = range(4)

_MOST_BYTES = 400_000_000
# The entries of `_State.counts`: the width to decide, the vertices whose neighbourhoods have been tried as
# bags, the blocks in the queue, the openings made and those grown by a vertex's neighbours, the bag that
# completes a decomposition, and the nanoseconds spent.
_WIDTH, _SEEDED, _QUEUED, _OPENINGS, _GROWN, _ROOT, _WORK = range(7)
# The nanoseconds of trying an opening, of looking a set up, and of visiting a vertex.
_PER_OPENING, _PER_LOOKUP, _PER_VERTEX = 10, 40, 4
# The rows of `_State.sieve`: the two digits of each opening's count, and the openings that still have room.
_LOW_DIGIT, _HIGH_DIGIT, _SURVIVORS = range(3)
# The rows of `_State.scratch`.
_EVERYTHING, _TRIAL, _BORDER, _UNSEEN, _OUTLET, _GATHERED = range(6)


class _Openings(NamedTuple):
    """Separators made of feasible blocks' borders, each with the side on which it can grow into a bag.

    `holders[v]` is the set of openings whose side has vertex v, so that 64 are sifted at once. The rows of
    `crowding` are the two binary digits of 3 minus an opening's room, so that a count overflows when the room
    is used up. The `roomy` ones have room for more than 3 vertices.
    """

    separators: Ints
    sides: Ints
    holders: Ints
    crowding: Ints
    roomy: Ints


class _State(NamedTuple):
    """`bags` has the bags and the separators tried. `caps` is the bag that makes each block feasible.

    A bag that leaves a block which is not yet feasible waits in that block's linked list. `caps`,
    `first_waiting`, `next_waiting` and the root hold a bag's number plus one.
    """

    rows: Ints
    bags: SetTable
    next_waiting: Ints
    blocks: SetTable
    caps: Ints
    first_waiting: Ints
    queue: Queue
    openings: _Openings
    parts: Ints
    borders: Ints
    sieve: Ints
    scratch: Ints
    counts: Ints


class Decision:
    """A resumable search for an elimination order of at most `width`."""

    def __init__(self, graph: Adjacency, width: int) -> None:
        # The root is near vertex 0, and with it in the thick of the graph fewer blocks are feasible.
        self._vertices = np.argsort(-np.diff(graph.starts), kind="stable")
        edges = graph.induced(self._vertices).edges()
        rows = neighbour_rows(graph.size, np.arange(0, edges.size + 1, 2), edges.ravel())
        words = rows.shape[1]
        capacity = 1 << max(6, min(graph.size, (_MOST_BYTES // (32 * words + 88)).bit_length() - 1))

        def zeros(*shape: int) -> Ints:
            return np.zeros(shape, np.int64)

        groups = capacity // 64
        self._state = _State(
            rows=rows,
            bags=empty_table(capacity, words),
            next_waiting=zeros(capacity),
            blocks=empty_table(capacity, words),
            caps=zeros(capacity),
            first_waiting=zeros(capacity),
            queue=Queue(heap=zeros(capacity), places=zeros(capacity), keys=np.zeros(capacity)),
            openings=_Openings(
                separators=zeros(capacity),
                sides=zeros(capacity, words),
                holders=zeros(graph.size, groups),
                crowding=zeros(2, groups),
                roomy=zeros(groups),
            ),
            parts=zeros(graph.size, words),
            borders=zeros(graph.size, words),
            sieve=zeros(_SURVIVORS + 1, groups),
            scratch=zeros(_GATHERED + 1, words),
            counts=zeros(_WORK + 1),
        )
        self._state.counts[_WIDTH] = width

    def advance(self, work: int, stop: Ints) -> tuple[int, int]:
        """Search for about `work` nanoseconds. Returns the verdict so far, and the estimated time taken."""
        return _advance(self._state, work, stop), int(self._state.counts[_WORK])

    def order(self) -> Ints:
        """An order within the width, once the verdict is `FEASIBLE`."""
        return self._vertices.take(_read_order(self._state))


@kernel_with(lambda state, nanoseconds, stop: 200e-9 * nanoseconds)
def _advance(state: _State, work: int, stop: Ints) -> int:
    counts, rows, openings = state.counts, state.rows, state.openings
    trial, border = state.scratch[_TRIAL], state.scratch[_BORDER]
    for vertex in range(len(rows)):
        add(state.scratch[_EVERYTHING], vertex)
    counts[_WORK] = 0
    while not (has_overflowed(state.bags) or has_overflowed(state.blocks)):
        if counts[_ROOT]:
            return FEASIBLE
        if counts[_WORK] > work or atomic_read(stop, 0):
            return RUNNING
        if counts[_SEEDED] < len(rows):
            assign(trial, rows[counts[_SEEDED]])
            add(trial, counts[_SEEDED])
            counts[_SEEDED] += 1
            _consider(state, False)
        elif counts[_GROWN] < counts[_OPENINGS]:
            # A separator may also become a bag by taking in the neighbours of one of its vertices.
            separator = state.bags.sets[openings.separators[counts[_GROWN]]]
            vertex = next_member(separator, 0)
            while vertex >= 0:
                for word in range(len(trial)):
                    trial[word] = separator[word] | rows[vertex, word] & openings.sides[counts[_GROWN], word]
                _consider(state, False)
                vertex = next_member(separator, vertex + 1)
            counts[_GROWN] += 1
        elif counts[_QUEUED]:
            block = state.queue.heap[0]
            counts[_QUEUED] -= 1
            settle(state.queue, counts[_QUEUED], state.queue.heap[counts[_QUEUED]], 0)
            members = state.blocks.sets[block]
            assign(border, state.bags.sets[state.caps[block] - 1])
            subtract(border, members)
            for group in range(_sift(state, next_member(members, 0))):
                survivors = state.sieve[_SURVIVORS, group]
                while survivors != 0:
                    separator = state.bags.sets[openings.separators[64 * group + lowest_bit(survivors)]]
                    survivors &= survivors - 1
                    counts[_WORK] += _PER_OPENING
                    if not intersects(separator, members):
                        assign(trial, separator)
                        unite(trial, border)
                        _consider(state, True)
            assign(trial, border)
            _consider(state, True)
            waiting = state.first_waiting[block]
            while waiting and not has_overflowed(state.blocks):
                bag, waiting = waiting - 1, state.next_waiting[waiting - 1]
                _cap(state, bag, _split(state, state.bags.sets[bag]))
        else:
            return INFEASIBLE
    return OUT_OF_ROOM


@helper
def _sift(state: _State, inner: int) -> int:
    """Mark the openings whose side has the vertex `inner`, and that may have room for the border in hand.

    Returns how many words of the sieve the marks take.
    """
    openings, border = state.openings, state.scratch[_BORDER]
    low, high, alive = state.sieve[_LOW_DIGIT], state.sieve[_HIGH_DIGIT], state.sieve[_SURVIVORS]
    groups = (state.counts[_OPENINGS] + 63) >> 6
    for group in range(groups):
        low[group], high[group] = openings.crowding[0, group], openings.crowding[1, group]
        alive[group] = openings.holders[inner, group]
    vertex = next_member(border, 0)
    while vertex >= 0:
        holders = openings.holders[vertex]
        for group in range(groups):
            carry = low[group] & holders[group]
            alive[group] &= ~(high[group] & carry) | openings.roomy[group]
            low[group] ^= holders[group]
            high[group] ^= carry
        state.counts[_WORK] += groups // 2
        vertex = next_member(border, vertex + 1)
    return int(groups)


@helper
def _split(state: _State, bag: Ints) -> int:
    """List the blocks that a bag leaves, by their least vertices, and their borders. Returns how many."""
    unseen = state.scratch[_UNSEEN]
    assign(unseen, state.scratch[_EVERYTHING])
    subtract(unseen, bag)
    state.counts[_WORK] += len(state.rows) * (_PER_VERTEX + len(bag))
    count, vertex = 0, next_member(unseen, 0)
    while vertex >= 0:
        part, reach = state.parts[count], state.borders[count]
        clear(reach)
        add(reach, vertex)
        pending = -1
        while pending != 0:
            pending = 0
            for word in range(len(bag)):
                fresh = reach[word] & unseen[word]
                unseen[word] &= ~fresh
                pending |= fresh
                while fresh != 0:
                    unite(reach, state.rows[64 * word + lowest_bit(fresh)])
                    fresh &= fresh - 1
        assign(part, reach)
        subtract(part, bag)
        subtract(reach, part)
        count += 1
        vertex = next_member(unseen, vertex)
    return count


@helper
def _consider(state: _State, may_open: bool) -> None:
    """Record the trial set as a bag if it is a potential maximal clique, or else as an opening."""
    trial, gathered = state.scratch[_TRIAL], state.scratch[_GATHERED]
    room = state.counts[_WIDTH] + 1 - size_of(trial)
    if room < 0 or has_overflowed(state.bags):
        return
    state.counts[_WORK] += _PER_LOOKUP
    if find(state.bags, trial) >= 0:
        return
    count = _split(state, trial)
    for part in range(count):
        if is_subset(trial, state.borders[part]):
            if may_open and room > 0:
                _open(state, enter(state.bags, trial), state.parts[part], room)
            return
    vertex = next_member(trial, 0)
    while vertex >= 0:
        assign(gathered, state.rows[vertex])
        add(gathered, vertex)
        for part in range(count):
            if has(state.borders[part], vertex):
                unite(gathered, state.borders[part])
        if not is_subset(trial, gathered):
            return
        vertex = next_member(trial, vertex + 1)
    _cap(state, enter(state.bags, trial), count)


@inlined
def _open(state: _State, separator: int, side: Ints, room: int) -> None:
    if has_overflowed(state.bags):
        return
    openings, number = state.openings, state.counts[_OPENINGS]
    state.counts[_OPENINGS] += 1
    openings.separators[number] = separator
    assign(openings.sides[number], side)
    if room > 3:
        add(openings.roomy, number)
    for digit in range(2):
        if (3 - room) >> digit & 1:
            add(openings.crowding[digit], number)
    state.counts[_WORK] += _PER_VERTEX * len(state.rows)
    vertex = next_member(side, 0)
    while vertex >= 0:
        add(openings.holders[vertex], number)
        vertex = next_member(side, vertex + 1)


@helper
def _cap(state: _State, bag: int, count: int) -> None:
    """Mark the block under a bag feasible if all its sub-blocks are. Call `_split` on the bag first."""
    members, outlet, block = state.bags.sets[bag], state.scratch[_OUTLET], state.scratch[_GATHERED]
    # The outlet is the largest border of a part that faces the root. The others lie within it.
    clear(outlet)
    clear(block)
    for part in range(count):
        border = state.borders[part]
        if is_subset(block, border) and not is_subset(border, block):
            assign(block, members)
            subtract(block, border)
            if next_member(state.parts[part], 0) < next_member(block, 0):
                assign(outlet, border)
            assign(block, border)
        unite(block, border)

    assign(block, members)
    subtract(block, outlet)
    for part in range(count):
        if not is_subset(state.borders[part], outlet):
            below = enter(state.blocks, state.parts[part])
            if not state.caps[below]:
                state.next_waiting[bag] = state.first_waiting[below]
                state.first_waiting[below] = bag + 1
                return
            unite(block, state.parts[part])
    if next_member(outlet, 0) < 0:
        state.counts[_ROOT] = bag + 1
        return
    number = enter(state.blocks, block)
    if not state.caps[number]:
        state.caps[number] = bag + 1
        # Taking the largest block first finds an order soonest, if there is one.
        state.queue.keys[number] = -size_of(block)
        state.counts[_QUEUED] += 1
        settle(state.queue, state.counts[_QUEUED], number, state.counts[_QUEUED] - 1)


@kernel
def _read_order(state: _State) -> Ints:
    """Walk down from the root, and give each bag's new vertices the latest turns that are free."""
    order, stack = np.empty(len(state.rows), np.int64), np.empty(len(state.rows), np.int64)
    unplaced, turn = state.scratch[_TRIAL], len(order)
    assign(unplaced, state.scratch[_EVERYTHING])
    stack[0], depth = state.counts[_ROOT] - 1, 1
    while depth:
        depth -= 1
        bag = state.bags.sets[stack[depth]]
        for part in range(_split(state, bag)):
            if intersects(state.borders[part], unplaced):
                stack[depth] = state.caps[find(state.blocks, state.parts[part])] - 1
                depth += 1
        for vertex in range(len(order)):
            if has(bag, vertex) and has(unplaced, vertex):
                discard(unplaced, vertex)
                turn -= 1
                order[turn] = vertex
    return order
