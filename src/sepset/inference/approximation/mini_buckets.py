"""Split each bucket of an elimination order into mini-buckets, so that no table is over a limit."""

from typing import NamedTuple

import numpy as np

from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import inlined, kernel


class MiniBuckets(NamedTuple):
    """The *functions* are the model's factors and then the message of each mini-bucket."""

    order: Ints
    extents: Ints
    # The variable `order[at]` has the mini-buckets `bucket_starts[at]:bucket_starts[at + 1]`.
    bucket_starts: Ints
    # Function f is over `scopes[scope_starts[f]:scope_starts[f + 1]]`, with entries from `value_starts[f]`.
    scope_starts: Ints
    scopes: Ints
    value_starts: Ints
    # Each mini-bucket's first function, and each function's next in its mini-bucket, or -1.
    firsts: Ints
    nexts: Ints
    # For each variable in order, whether its bucket or any that sends to it, however indirectly, was split.
    is_inexact: Flags
    # The number of variables, at the start of the order, whose tables sum to 1. They send no messages.
    barren: int
    factor_count: int

    def states(self) -> Ints:
        """The number of states of each mini-bucket's variable."""
        return np.repeat(self.extents[self.order], np.diff(self.bucket_starts))

    def product_sizes(self) -> Ints:
        """The entries of each mini-bucket's product: its message's, for each state of its variable."""
        sizes: Ints = np.diff(self.value_starts[self.factor_count :]) * self.states()
        return sizes


def split_buckets(tables: Tables, extents: Ints, order: Ints, barren: int, most_entries: int) -> MiniBuckets:
    """The mini-buckets of tables that lie end to end. A factor over the limit gets one of its own."""
    factors, most = len(tables.sizes), len(tables.scopes) + len(order)
    axes = max(most_entries.bit_length(), int(np.diff(tables.scope_starts).max(initial=0)))
    scope_starts, value_starts = np.empty((2, factors + most + 1), np.int64)
    scope_starts[: factors + 1], value_starts[:factors] = tables.scope_starts, tables.value_starts
    value_starts[factors] = len(tables.values)
    scopes = np.empty(len(tables.scopes) + most * axes, np.int64)
    scopes[: len(tables.scopes)] = tables.scopes
    found = MiniBuckets(
        order=order,
        extents=extents,
        bucket_starts=np.zeros(len(order) + 1, np.int64),
        scope_starts=scope_starts,
        scopes=scopes,
        value_starts=value_starts,
        firsts=np.empty(most, np.int64),
        nexts=np.empty(factors + most, np.int64),
        is_inexact=np.zeros(len(order), np.bool_),
        barren=barren,
        factor_count=factors,
    )
    count = _split(found, most_entries, axes)
    return found._replace(
        scope_starts=scope_starts[: factors + count + 1].copy(),
        scopes=scopes[: scope_starts[factors + count]].copy(),
        value_starts=value_starts[: factors + count + 1].copy(),
        firsts=found.firsts[:count].copy(),
        nexts=found.nexts[: factors + count].copy(),
    )


@kernel
def _split(buckets: MiniBuckets, most_entries: int, axes: int) -> int:
    """Fill in the mini-buckets, and count them. Each function, largest first, joins where it adds least."""
    order, extents, starts, scopes = buckets.order, buckets.extents, buckets.scope_starts, buckets.scopes
    factors = buckets.factor_count
    ranks, waiting = np.empty(len(extents), np.int64), np.empty(len(order), np.int64)
    for at in range(len(order)):
        ranks[order[at]], waiting[at] = at, -1
    for factor in range(factors):
        _send(buckets, factor, ranks, waiting)
    # The bucket in hand: its functions, and the variables, count of them and entries of each mini-bucket.
    members, held = np.empty(factors + len(order), np.int64), np.empty((factors + 1) * (axes + 1), np.int64)
    arities, entries = np.empty(factors + 1, np.int64), np.empty(factors + 1, np.int64)
    count = 0
    for at in range(len(order)):
        variable, parts = order[at], 0
        for member in range(_largest_first(buckets, waiting[at], members)):
            function, chosen, least = members[member], parts, most_entries + 1
            for part in range(parts):
                growth = _growth(buckets, function, held[part * (axes + 1) :], arities[part])
                if growth < least and (growth == 1 or entries[part] * growth <= most_entries):
                    chosen, least = part, growth
            if chosen == parts:
                held[parts * (axes + 1)], arities[parts], entries[parts] = variable, 1, extents[variable]
                buckets.firsts[count + parts] = -1
                parts += 1
            own = held[chosen * (axes + 1) :]
            for place in range(starts[function], starts[function + 1]):
                if not _has(own, arities[chosen], scopes[place]):
                    own[arities[chosen]] = scopes[place]
                    arities[chosen] += 1
                    entries[chosen] *= extents[scopes[place]]
            buckets.nexts[function], buckets.firsts[count + chosen] = buckets.firsts[count + chosen], function
        buckets.is_inexact[at] |= parts > 1
        for part in range(parts):
            message, is_sent = factors + count + part, at >= buckets.barren
            starts[message + 1] = starts[message] + (arities[part] - 1 if is_sent else 0)
            for axis in range(starts[message + 1] - starts[message]):
                scopes[starts[message] + axis] = held[part * (axes + 1) + 1 + axis]
            size = entries[part] // extents[variable] if is_sent else 1
            buckets.value_starts[message + 1] = buckets.value_starts[message] + size
            receiver = _send(buckets, message, ranks, waiting)
            if receiver < len(order):
                buckets.is_inexact[receiver] |= buckets.is_inexact[at]
        count += parts
        buckets.bucket_starts[at + 1] = count
    return count


@inlined
def _send(buckets: MiniBuckets, function: int, ranks: Ints, waiting: Ints) -> int:
    """Put a function in the bucket of its earliest variable, and return that. A constant goes in none."""
    receiver = len(waiting)
    for place in range(buckets.scope_starts[function], buckets.scope_starts[function + 1]):
        receiver = min(receiver, ranks[buckets.scopes[place]])
    if receiver < len(waiting):
        buckets.nexts[function], waiting[receiver] = waiting[receiver], function
    return receiver


@inlined
def _largest_first(buckets: MiniBuckets, function: int, members: Ints) -> int:
    """List the functions that are linked from one, by insertion sort. Returns their number."""
    count, starts = 0, buckets.value_starts
    while function >= 0:
        at, size = count, starts[function + 1] - starts[function]
        while at > 0 and starts[members[at - 1] + 1] - starts[members[at - 1]] < size:
            members[at] = members[at - 1]
            at -= 1
        members[at], function, count = function, buckets.nexts[function], count + 1
    return count


@inlined
def _growth(buckets: MiniBuckets, function: int, variables: Ints, count: int) -> int:
    """How many times larger a table over `count` variables would be with a function's too."""
    growth = 1
    for place in range(buckets.scope_starts[function], buckets.scope_starts[function + 1]):
        if not _has(variables, count, buckets.scopes[place]):
            growth *= buckets.extents[buckets.scopes[place]]
    return growth


@inlined
def _has(variables: Ints, count: int, variable: int) -> bool:
    found = False
    for at in range(count):
        found |= variables[at] == variable
    return found
