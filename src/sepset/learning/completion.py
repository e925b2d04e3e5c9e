"""Fill the gaps in some cases at random, from a network that is fitted to them as it goes (stochastic EM).

A structure search needs complete cases. If each family is scored on the cases that happen to observe it, the
scores differ by more than noise, and the search adds edges to exploit that.
"""

import math

import numpy as np

from sepset.cases.observations import Observations
from sepset.learning.counting import count_entries
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, Ints, SmallInts, starts_of
from sepset.runtime.kernels import kernel_with

_SWEEPS = 8
_PSEUDO_COUNT = 0.1
# Cases that weigh more than this in all are treated as if they weighed this.
_MOST_CASES = 500_000


class Completion:
    """The copies of a case with gaps are filled apart, since filling them alike would invent dependence."""

    def __init__(self, cardinalities: Ints, cases: Observations, random: np.random.Generator) -> None:
        self._cardinalities, self._random = cardinalities, random
        weights = cases.weights * min(1, max(_MOST_CASES, len(cases.weights)) / cases.weights.sum())
        copies = np.where(cases.states.min(axis=1) < 0, np.ceil(weights), 1).astype(np.int64)
        self._cases = cases._replace(weights=weights / copies).take(np.repeat(np.arange(len(copies)), copies))
        self._gaps = np.flatnonzero(self._cases.states < 0)
        self._states = self._cases.states.astype(np.int32)

    def under(self, parents: list[tuple[int, ...]]) -> Observations:
        """The cases, with their gaps drawn again from a network of this structure."""
        cardinalities, states = self._cardinalities, self._states
        families = [[*own, child] for child, own in enumerate(parents)]
        ones = [np.ones(math.prod(cardinalities[family].tolist())) for family in families]
        tables = Tables.pack(families, ones)
        lengths = np.repeat(cardinalities, tables.sizes // cardinalities)
        holders = np.repeat(np.arange(len(parents)), np.diff(tables.scope_starts))[np.argsort(tables.scopes)]
        holder_starts = starts_of(np.bincount(tables.scopes))
        for _ in range(_SWEEPS):
            counts, _ = count_entries(tables, cardinalities, self._cases._replace(states=states))
            counts += _PSEUDO_COUNT
            logs = np.log(counts / np.repeat(np.add.reduceat(counts, starts_of(lengths)[:-1]), lengths))
            np.maximum(states, 0, out=states)
            uniforms = self._random.random(len(self._gaps))
            fitted = tables._replace(values=logs)
            _draw(fitted, cardinalities, holder_starts, holders, states.ravel(), self._gaps, uniforms)
        return self._cases._replace(states=states.astype(self._cases.states.dtype)).distinct()


@kernel_with(lambda *arguments: 20e-6 * len(arguments[-1]))
def _draw(
    logs: Tables,
    cardinalities: Ints,
    holder_starts: Ints,
    holders: Ints,
    states: SmallInts,
    gaps: Ints,
    uniforms: Floats,
) -> None:
    """A Gibbs sweep: draw each gap given the rest of its case, from the tables that hold its variable."""
    weights = np.empty(cardinalities.max(), np.float64)
    for at in range(len(gaps)):
        variable = gaps[at] % len(cardinalities)
        case, count = gaps[at] - variable, cardinalities[variable]
        for state in range(count):
            weights[state] = 0.0
        for factor in holders[holder_starts[variable] : holder_starts[variable + 1]]:
            entry, stride = 0, 0
            for member in logs.scopes[logs.scope_starts[factor] : logs.scope_starts[factor + 1]]:
                entry = entry * cardinalities[member] + (0 if member == variable else states[case + member])
                stride = 1 if member == variable else stride * cardinalities[member]
            for state in range(count):
                weights[state] += logs.values[logs.value_starts[factor] + entry + state * stride]
        largest, total, drawn = -math.inf, 0.0, 0
        for state in range(count):
            largest = max(largest, weights[state])
        for state in range(count):
            weights[state] = total = total + math.exp(weights[state] - largest)
        while weights[drawn] <= uniforms[at] * total:
            drawn += 1
        states[gaps[at]] = drawn
