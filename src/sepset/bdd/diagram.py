"""Sums, maxima and gradients over a finished diagram.

`logs` has a row for each level, with the log weights of its low and its high state. A path ignores the levels
that it skips, so for a probability each row must sum to 1.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.bdd.nodes import FALSE, FIELDS, HIGH, LOW, TRUE, branch, level_of
from sepset.runtime.arrays import Floats, Ints, SmallInts
from sepset.runtime.kernels import inlined, kernel


class Diagram(NamedTuple):
    """The nodes, the root variable at each level, and the edges of the evidence and of each wanted state."""

    fields: SmallInts
    roots: Ints
    evidence: int
    wanted: Ints

    def log_totals(self, logs: Floats, maximize: bool = False) -> Floats:
        """For every edge, the log of the total or the largest weight of the assignments that satisfy it."""
        return _pass_upward(self.fields, logs.ravel(), maximize)

    def log_gradients(self, logs: Floats, edge: int) -> Floats:
        """For each level and state, the log probability of a function given that state."""
        totals, levels = self.log_totals(logs), len(self.roots)
        through, skipping = np.full(2 * levels, -np.inf), np.zeros(2 * levels)
        _pass_downward(self.fields, logs.ravel(), totals, int(edge), through, skipping)
        with np.errstate(divide="ignore", under="ignore"):
            return np.asarray(
                np.logaddexp(through.reshape(-1, 2), totals[edge] + np.log(skipping[levels:, None]))
            )


@inlined
def _log_sum(first: float, second: float) -> float:
    larger, smaller = max(first, second), min(first, second)
    return larger if smaller == -math.inf else larger + math.log1p(math.exp(smaller - larger))


@kernel
def _pass_upward(fields: SmallInts, logs: Floats, maximize: bool) -> Floats:
    totals = np.empty(2 * len(fields) // FIELDS, np.float64)
    totals[TRUE], totals[FALSE] = 0.0, -math.inf
    for edge in range(2, len(totals)):
        level = level_of(fields, edge)
        low = logs[2 * level] + totals[branch(fields, edge, level, LOW)]
        high = logs[2 * level + 1] + totals[branch(fields, edge, level, HIGH)]
        totals[edge] = max(low, high) if maximize else _log_sum(low, high)
    return totals


@kernel
def _pass_downward(
    fields: SmallInts, logs: Floats, totals: Floats, top: int, through: Floats, skipping: Floats
) -> None:
    """Find the log weight `through` each state, less its own, and the share that skips each level.

    The shares end in the second half of `skipping`, a segment tree. Taking the weight through a level
    from the total would be simpler, but would lose the digits of a small share.
    """
    reaching = np.full(len(totals), -math.inf)
    reaching[top] = 0.0
    _add_to_range(skipping, 0, level_of(fields, top), 1.0)
    for edge in range(top, 1, -1):
        level = level_of(fields, edge)
        for state in range(2):
            child, at = branch(fields, edge, level, LOW + state), 2 * level + state
            through[at] = _log_sum(through[at], reaching[edge] + totals[child])
            reaching[child] = _log_sum(reaching[child], reaching[edge] + logs[at])
            weight = reaching[edge] + logs[at] + totals[child]
            if weight > -math.inf:
                _add_to_range(skipping, level + 1, level_of(fields, child), math.exp(weight - totals[top]))
    for node in range(2, len(skipping)):
        skipping[node] += skipping[node // 2]


@inlined
def _add_to_range(tree: Floats, start: int, end: int, amount: float) -> None:
    start, end = start + len(tree) // 2, end + len(tree) // 2
    while start < end:
        if start % 2:
            tree[start] += amount
        if end % 2:
            tree[end - 1] += amount
        start, end = (start + 1) // 2, end // 2
