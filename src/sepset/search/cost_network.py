"""A cost function network: a model as whole-number costs, whose sum is to be minimised.

Whole numbers move between tables without rounding, so a bound holds however long it has been worked on.
"""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Flags, Ints, Records, starts_of
from sepset.runtime.kernels import kernel

# Every total that matters is below `TOP`, and messages are held within twice that, so no sum overflows.
TOP, LARGEST_MESSAGE, FORBIDDEN = 2**55, 2**56, 2**60

# A variable's place in a factor. The factor's links are `first` to `last`, and its entries begin at `table`.
# The variable's `count` states begin at `states` in `unary`, and at `message` in `messages`. `earlier` and
# `later` say whether the factor has a variable with a lower number, and with a higher one.
LINK = np.dtype(
    [
        *((name, np.int64) for name in ("table", "message", "stride", "states")),
        *((name, np.int32) for name in ("variable", "count", "first", "last")),
        *((name, np.bool_) for name in ("earlier", "later")),
    ],
    align=True,
)


class CostTables(NamedTuple):
    """Tables of costs, laid out as `Tables` are. Factors may share entries."""

    cardinalities: Ints
    scope_starts: Ints
    scopes: Ints
    table_starts: Ints
    costs: Ints

    def first(self, count: int) -> "CostTables":
        """A copy of the first `count` factors. Their tables must lie end to end."""
        starts, tables = self.scope_starts[: count + 1].copy(), self.table_starts[: count + 1].copy()
        scopes, costs = self.scopes[: starts[-1]].copy(), self.costs[: tables[-1]].copy()
        return CostTables(self.cardinalities, starts, scopes, tables, costs)


class CostNetwork(NamedTuple):
    """A factor's cost is its entry less the messages to its variables, and is never negative.

    A state is live unless its `unary` cost is `FORBIDDEN`. Variable v's links are listed in
    `adjacent[adjacent_starts[v]:adjacent_starts[v + 1]]`. Only `unary` and `messages` ever change.
    """

    state_starts: Ints
    unary: Ints
    messages: Ints
    links: Records
    adjacent_starts: Ints
    adjacent: Ints
    costs: Ints

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.state_starts) - 1

    def copy(self) -> "CostNetwork":
        """A copy with its own unary costs and messages."""
        return CostNetwork(self.state_starts, self.unary.copy(), self.messages.copy(), *self[3:])

    def given(self, states: Ints, free: Flags | bool = False, others: Ints | None = None) -> "CostNetwork":
        """A copy in which each variable that is not `free` keeps only its state in `states` or `others`.

        The two networks share their messages.
        """
        starts = self.state_starts[:-1]
        is_live = np.repeat(np.broadcast_to(free, self.size), np.diff(self.state_starts))
        is_live[starts + states] = is_live[starts + (states if others is None else others)] = True
        return self._replace(unary=np.where(is_live, self.unary, FORBIDDEN))


def plain_seconds(network: CostNetwork, *_: object) -> float:
    """Estimated seconds that an uncompiled kernel would spend on a network during one whole search."""
    return 2e-3 * len(network.links) + 1e-4 * len(network.costs)


def network_of(factors: CostTables, used: Flags, kept: Flags) -> tuple[CostNetwork, int]:
    """The network of the `used` factors over the `kept` variables, and the total of the constant factors."""
    state_starts = starts_of(factors.cardinalities[kept])
    arities = factors.scope_starts[1:] - factors.scope_starts[:-1]
    linked = factors.scopes[np.repeat(used & (arities > 1), arities)]
    network = CostNetwork(
        state_starts,
        np.zeros(state_starts[-1], np.int64),
        np.zeros(factors.cardinalities[linked].sum(), np.int64),
        np.empty(len(linked), LINK),
        starts_of(np.bincount(linked, minlength=len(kept))[kept]),
        np.empty(len(linked), np.int64),
        factors.costs,
    )
    return network, int(_link(network, factors, used, kept.cumsum() - 1, network.adjacent_starts.copy()))


@kernel
def _link(network: CostNetwork, factors: CostTables, used: Flags, numbers: Ints, ends: Ints) -> int:
    constant = linked = message = 0
    for factor in range(len(used)):
        if not used[factor]:
            continue
        first, table = factors.scope_starts[factor], factors.table_starts[factor]
        arity = factors.scope_starts[factor + 1] - first
        if arity == 0:
            constant = min(constant + factors.costs[table], FORBIDDEN)
            continue
        lowest, highest, stride = len(numbers), 0, 1
        for at in range(first, first + arity):
            lowest, highest = min(lowest, factors.scopes[at]), max(highest, factors.scopes[at])
        for axis in range(arity - 1, -1, -1):
            member = factors.scopes[first + axis]
            variable, count = numbers[member], factors.cardinalities[member]
            start = network.state_starts[variable]
            if arity == 1:
                for state in range(count):
                    total = network.unary[start + state] + factors.costs[table + state]
                    network.unary[start + state] = min(total, FORBIDDEN)
                continue
            link = network.links[linked + axis]
            link["table"], link["message"], link["stride"], link["states"] = table, message, stride, start
            link["variable"], link["count"], link["first"] = variable, count, linked
            link["last"], link["earlier"], link["later"] = linked + arity, member > lowest, member < highest
            network.adjacent[ends[variable]] = linked + axis
            ends[variable] += 1
            stride, message = stride * count, message + count
        linked += arity if arity > 1 else 0
    return constant
