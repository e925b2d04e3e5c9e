"""Sums, maxima and gradients over a finished diagram.

`logs` has a row for each level, with the log weights of its low and its high state. A path ignores the levels
that it skips, so each row must sum to 1 for a sum, and have a largest weight of 1 for a maximum.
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
        through, jumps = np.full(2 * levels, -np.inf), np.zeros((levels + 1, levels + 1))
        _pass_downward(self.fields, logs.ravel(), totals, int(edge), through, jumps.ravel())
        # Adding up the paths that skip each level avoids taking a small difference from the total.
        skipping = np.triu(jumps.cumsum(axis=0), 1).sum(axis=1)[:-1]
        with np.errstate(divide="ignore", under="ignore"):
            return np.asarray(np.logaddexp(through.reshape(-1, 2), totals[edge] + np.log(skipping)[:, None]))

    def best(self, logs: Floats, edge: int) -> Ints | None:
        """The state at each level in a heaviest assignment that satisfies a function, if it has one."""
        totals, states = self.log_totals(logs, maximize=True), logs.argmax(axis=1)
        if totals[edge] == -math.inf:
            return None
        while edge != TRUE:
            level = level_of(self.fields, edge)
            edges = [branch(self.fields, edge, level, side) for side in (LOW, HIGH)]
            states[level] = (logs[level] + totals[edges]).argmax()
            edge = edges[states[level]]
        return np.asarray(states)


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
    fields: SmallInts, logs: Floats, totals: Floats, top: int, through: Floats, jumps: Floats
) -> None:
    """Find the log weight `through` each state, less its own, and the share that `jumps` between two levels.

    A jump is listed by the first level that it might skip, and by the level where it lands.
    """
    reaching, width = np.full(len(totals), -math.inf), len(logs) // 2 + 1
    reaching[top], jumps[level_of(fields, top)] = 0.0, 1.0
    for edge in range(top, 1, -1):
        level = level_of(fields, edge)
        for state in range(2):
            child, at = branch(fields, edge, level, LOW + state), 2 * level + state
            through[at] = _log_sum(through[at], reaching[edge] + totals[child])
            reaching[child] = _log_sum(reaching[child], reaching[edge] + logs[at])
            if (reaching[edge] + logs[at] + totals[child]) > -math.inf:
                share = math.exp(reaching[edge] + logs[at] + totals[child] - totals[top])
                jumps[(level + 1) * width + level_of(fields, child)] += share
