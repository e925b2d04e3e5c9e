"""A hash table that numbers sets of vertices in the order that they arrive."""

from typing import NamedTuple

import numpy as np

from sepset.planning.treewidth.bitsets import assign
from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import helper, inlined


class SetTable(NamedTuple):
    """`sets[:entered[0]]` are the sets. A slot holds a set's number plus one, with open addressing."""

    sets: Ints
    slots: Ints
    entered: Ints


def empty_table(capacity: int, words: int) -> SetTable:
    """A table for `capacity` sets, which must be a power of two."""
    return SetTable(
        np.empty((capacity, words), np.int64), np.zeros(2 * capacity, np.int64), np.zeros(1, np.int64)
    )


@helper
def _slot_of(table: SetTable, members: Ints) -> int:
    mixed = 0
    for word in range(len(members)):
        mixed = (members[word] ^ (members[word] >> 31) ^ mixed) * 0x2545F4914F6CDD1D
        mixed ^= mixed >> 29
    slot = (mixed >> 8) & (len(table.slots) - 1)
    while table.slots[slot] != 0:
        difference = 0
        for word in range(len(members)):
            difference |= table.sets[table.slots[slot] - 1, word] ^ members[word]
        if difference == 0:
            break
        slot = (slot + 1) & (len(table.slots) - 1)
    return slot


@inlined
def find(table: SetTable, members: Ints) -> int:
    """A set's number, or -1."""
    return int(table.slots[_slot_of(table, members)] - 1)


@helper
def enter(table: SetTable, members: Ints) -> int:
    """A set's number, after adding the set if it is new. A full table records the overflow and returns 0."""
    slot = _slot_of(table, members)
    if table.slots[slot] == 0:
        table.entered[0] += 1
        if has_overflowed(table):
            return 0
        assign(table.sets[table.entered[0] - 1], members)
        table.slots[slot] = table.entered[0]
    return int(table.slots[slot] - 1)


@inlined
def has_overflowed(table: SetTable) -> bool:
    """Whether a set was dropped because the table was full."""
    return bool(table.entered[0] > len(table.sets))
