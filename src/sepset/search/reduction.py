"""Make a network smaller by eliminating the variables that have few neighbours."""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import helper, kernel
from sepset.runtime.machine import unsigned
from sepset.search.cost_network import FORBIDDEN, CostNetwork, CostTables, network_of
from sepset.search.restriction import Live, Statistics, restrict

# A variable is eliminated if the result has at most SMALL_TABLE entries, or no more than the tables that it
# replaces, and its bucket has at most SMALL_BUCKET entries, or twice as many as those tables.
SMALL_TABLE, SMALL_BUCKET = 16, 4096
# How many of a variable's factors are tried as a superset of another's scope.
_MOST_TRIES = 200
# Elimination stops when its tables take this many times the memory of the original tables.
_ROOM = 4


class Reduction(NamedTuple):
    """How to turn an assignment of a reduced network into one of the network that it came from.

    `buckets` are factors, in order of elimination, each over the variable eliminated, last, and its
    neighbours. They number only the states that were `live`.
    """

    factors: CostTables
    buckets: Ints
    kept: Flags
    live: Live


class _Lists(NamedTuple):
    """Each variable's places in scopes, as a linked list, and room to work on one table."""

    heads: Ints
    following: Ints
    owners: Ints
    strides: Ints
    offsets: Ints


def reduce(network: CostNetwork, stats: Statistics, gap: int) -> tuple[CostNetwork, int, Reduction]:
    """A smaller network with the same costs below `gap`, and the constant that has been taken out of them."""
    size = network.size
    factors, count, live = restrict(network, stats, gap, _ROOM)
    places, offsets = len(factors.scopes), np.empty(max(SMALL_BUCKET, stats.largest), np.int64)
    lists = _Lists(
        np.full(size, -1),
        np.empty(places, np.int64),
        np.empty(places, np.int64),
        np.zeros(size, np.int64),
        offsets,
    )
    used, kept = np.ones(len(factors.table_starts), np.bool_), np.ones(size, np.bool_)
    buckets, sizes = np.empty(size, np.int64), np.zeros(size, np.int64)
    count, eliminated = _eliminate(factors, count, lists, used, kept, buckets, sizes)
    factors = factors.first(count)
    return *network_of(factors, used[:count], kept), Reduction(factors, buckets[:eliminated], kept, live)


def bytes_to_reduce(network: CostNetwork, stats: Statistics) -> int:
    """The most memory that `reduce` takes."""
    return 16 * _ROOM * (stats.entries + len(network.unary) + SMALL_BUCKET) + 400 * (
        len(network.links) + network.size
    )


@helper
def _add(factors: CostTables, lists: _Lists, source: int, target: int) -> None:
    """Add a factor's table to that of another, which is over all of its variables."""
    counts, scope_starts, scopes, table_starts, costs = factors
    strides, offsets, stride, size = lists.strides, lists.offsets, 1, 1
    for at in range(scope_starts[target], scope_starts[target + 1]):
        strides[scopes[at]] = 0
    for at in range(scope_starts[source + 1] - 1, scope_starts[source] - 1, -1):
        strides[scopes[at]], stride = stride, stride * counts[scopes[at]]
    offsets[0] = table_starts[source]
    for at in range(scope_starts[target + 1] - 1, scope_starts[target] - 1, -1):
        stride, end, entry = strides[scopes[at]], size * counts[scopes[at]], size
        while entry < end:
            offsets[unsigned(entry)] = offsets[unsigned(entry - size)] + stride
            entry += 1
        size = end
    table = table_starts[target]
    for at in range(size):
        total = costs[unsigned(table + at)] + costs[unsigned(offsets[unsigned(at)])]
        costs[unsigned(table + at)] = min(total, FORBIDDEN)


@helper
def _enlist(factors: CostTables, lists: _Lists, factor: int) -> None:
    for at in range(factors.scope_starts[factor], factors.scope_starts[factor + 1]):
        variable = factors.scopes[at]
        lists.following[at], lists.owners[at], lists.heads[variable] = lists.heads[variable], factor, at


@helper
def _bucket_scope(
    factors: CostTables, lists: _Lists, used: Flags, variable: int, bucket: int
) -> tuple[int, int]:
    """Write the scope of a variable's bucket. Returns its neighbours' joint states, and its factors' entries.

    It stops short once the bucket is too large to be made.
    """
    counts, scope_starts, scopes, table_starts, _ = factors
    start, place, size, replaced = scope_starts[bucket], lists.heads[variable], 1, 0
    end, most = start, len(lists.offsets) // counts[variable]
    while place >= 0 and size <= most:
        factor, place = lists.owners[place], lists.following[place]
        if not used[factor]:
            continue
        replaced += table_starts[factor + 1] - table_starts[factor]
        for at in range(scope_starts[factor], scope_starts[factor + 1]):
            known = start
            while known < end and scopes[known] != scopes[at]:
                known += 1
            if known == end and scopes[at] != variable and size <= most:
                scopes[end], end, size = scopes[at], end + 1, size * counts[scopes[at]]
    scopes[end], scope_starts[bucket + 1] = variable, end + 1
    return size, replaced if size <= most else 0


@helper
def _find_superset(factors: CostTables, lists: _Lists, used: Flags, factor: int) -> int:
    """Another factor that is over all of a factor's variables, or -1."""
    scope_starts, scopes = factors.scope_starts, factors.scopes
    first, last = scope_starts[factor], scope_starts[factor + 1]
    for at in range(first, last):
        lists.strides[scopes[at]] = -1 - factor
    place, tries = lists.heads[scopes[first]], 0
    while place >= 0 and tries < _MOST_TRIES:
        other, place, tries = lists.owners[place], lists.following[place], tries + 1
        if other != factor and used[other]:
            shared, at = 0, scope_starts[other]
            while at < scope_starts[other + 1]:
                shared, at = shared + (lists.strides[unsigned(scopes[unsigned(at)])] == -1 - factor), at + 1
            if shared == last - first:
                return int(other)
    return -1


@kernel
def _eliminate(
    factors: CostTables, count: int, lists: _Lists, used: Flags, kept: Flags, buckets: Ints, sizes: Ints
) -> tuple[int, int]:
    """Take the variables with the smallest tables first, and then merge nested factors.

    `sizes` remembers the table that each variable would leave. Returns the numbers of factors and buckets.
    """
    counts, scope_starts, scopes, table_starts, costs = factors
    for factor in range(count):
        _enlist(factors, lists, factor)
    eliminated, limit = 0, 1
    while limit <= len(lists.offsets):
        before = eliminated
        for variable in range(len(counts)):
            if not kept[variable] or sizes[variable] > limit or scope_starts[count] + 128 > len(scopes):
                continue
            size, replaced = _bucket_scope(factors, lists, used, variable, count)
            table, states = table_starts[count], counts[variable]
            is_worthwhile = (
                replaced > 0
                and size <= max(SMALL_TABLE, replaced)
                and size * states <= max(SMALL_BUCKET, 2 * replaced)
            )
            sizes[variable] = (
                size if is_worthwhile and table + size * (states + 1) <= len(costs) else FORBIDDEN
            )
            if sizes[variable] > limit:
                continue
            result = table_starts[count + 1] = table + size * states
            for at in range(table, result):
                costs[unsigned(at)] = 0
            place = lists.heads[variable]
            while place >= 0:
                factor, place = lists.owners[place], lists.following[place]
                if used[factor]:
                    _add(factors, lists, factor, count)
                    used[factor] = False
            for row in range(size):
                best, state = FORBIDDEN, 0
                while state < states:
                    best, state = min(best, costs[unsigned(table + row * states + state)]), state + 1
                costs[unsigned(result + row)] = best
            first, end = scope_starts[count], scope_starts[count + 1]
            for at in range(first, end - 1):
                scopes[end + at - first], sizes[scopes[at]] = scopes[at], 0
            scope_starts[count + 2], table_starts[count + 2] = 2 * end - first - 1, result + size
            _enlist(factors, lists, count + 1)
            buckets[eliminated], used[count], kept[variable] = count, False, False
            count, eliminated = count + 2, eliminated + 1
        # A pass that takes few variables is not repeated, or a long chain could take a pass for each.
        if 50 * (eliminated - before) <= len(counts) - eliminated:
            limit *= 2
    for factor in range(count):
        if used[factor] and scope_starts[factor + 1] - scope_starts[factor] > 1:
            superset = _find_superset(factors, lists, used, factor)
            if superset >= 0:
                _add(factors, lists, factor, superset)
                used[factor] = False
    return count, eliminated
