"""Draw a sequence from a dynamic model, each variable given its parents."""

from graphlib import TopologicalSorter

import numpy as np

from sepset.model.model import arrays_of
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, Ints, SmallInts, starts_of
from sepset.runtime.kernels import kernel_with
from sepset.temporal.template import Template

_STEPS_AT_ONCE = 1 << 16


def simulate(template: Template, steps: int, random: np.random.Generator) -> SmallInts:
    """A row of states for each step."""
    tables, extents = arrays_of(template.network).tables, template.variables.cardinalities
    ends, rows = starts_of(tables.sizes)[1:-1], [extents[family[-1].variable] for family in template.families]
    parts = zip(np.split(tables.plain_values(), ends), rows, strict=True)
    totals = np.concatenate([part.reshape(-1, length).cumsum(axis=1) for part, length in parts], axis=None)
    turns = np.array([_parents_first(template, step) for step in range(template.order + 1)])
    variables, times = np.array([node for family in template.families for node in family]).T.copy()
    tables = tables._replace(scopes=variables, values=totals)
    is_static = np.isin(np.arange(len(extents)), list(template.static)).astype(np.int64)
    states = np.empty((steps, len(extents)), np.int32)
    for first in range(0, steps, _STEPS_AT_ONCE):
        draws = random.random((min(_STEPS_AT_ONCE, steps - first), len(extents)))
        _draw(turns, tables, times, extents, is_static, draws, first, states)
    return states


def _parents_first(template: Template, step: int) -> list[int]:
    numbers = template.tables_at(step)
    parents = {
        child: [node.variable for node in template.families[number][:-1] if not node.time]
        for child, number in enumerate(numbers)
    }
    return [numbers[child] for child in TopologicalSorter(parents).static_order()]


@kernel_with(lambda *given: 6e-6 * given[5].size)
def _draw(
    turns: Ints,
    tables: Tables,
    times: Ints,
    extents: Ints,
    is_static: Ints,
    draws: Floats,
    first: int,
    states: SmallInts,
) -> None:
    """`turns` has each step's tables in order. They hold running sums, and their variables are at `times`."""
    scope_starts, variables, totals = tables.scope_starts, tables.scopes, tables.values
    for step in range(first, first + len(draws)):
        for turn in range(len(extents)):
            table, row = turns[min(step, len(turns) - 1), turn], 0
            child = variables[scope_starts[table + 1] - 1]
            if step and is_static[child]:
                states[step, child] = states[0, child]
                continue
            for at in range(scope_starts[table], scope_starts[table + 1] - 1):
                row = row * extents[variables[at]] + states[step + times[at], variables[at]]
            start, low, high = tables.value_starts[table] + row * extents[child], 0, extents[child] - 1
            limit = draws[step - first, child] * totals[start + high]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if totals[start + middle] <= limit else (low, middle)
            states[step, child] = low
