"""Turn a model's tables into whole-number costs: how far each entry's log is below its table's largest."""

import math
from typing import NamedTuple

import numpy as np

from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import kernel
from sepset.runtime.machine import unsigned
from sepset.search.cost_network import FORBIDDEN, TOP, CostNetwork, CostTables, network_of


class Costs(NamedTuple):
    """An assignment's log score is `highest` less its loss, and it costs `constant` more than in `network`.

    Each entry's loss is rounded down to a whole number of `unit`. `magnitude` is what `highest` would be
    if none of its terms cancelled.
    """

    network: CostNetwork
    constant: int
    highest: float
    unit: float
    magnitude: float


def costs_of(tables: Tables, cardinalities: Ints, allowed: Flags, ceiling: float) -> Costs:
    """The costs of the `allowed` states, in the finest unit that can count a loss of `ceiling`."""
    if tables.is_log.any():
        logs = np.array(tables.log_values())
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(tables.values)
    starts, firsts, shared = np.unique(tables.value_starts, return_index=True, return_inverse=True)
    sizes = tables.sizes[firsts]
    highest, lowest = np.empty((2, len(starts)))
    _find_ranges(logs, starts, sizes, highest, lowest)
    ceiling = min(ceiling, float((highest - lowest)[shared].sum()))
    unit = 2.0 ** math.frexp(max(1.0, 1.001 * ceiling))[1] / TOP
    costs = logs.view(np.int64)
    _round_down(logs, starts, sizes, highest, 1 / unit, costs)
    factors = CostTables(cardinalities.copy(), tables.scope_starts, tables.scopes, tables.value_starts, costs)
    network, constant = network_of(
        factors, np.ones(len(shared), np.bool_), np.ones(len(cardinalities), np.bool_)
    )
    network.unary[~allowed] = FORBIDDEN
    return Costs(
        network, constant, math.fsum(highest[shared].tolist()), unit, float(abs(highest)[shared].sum())
    )


@kernel
def _find_ranges(logs: Floats, starts: Ints, sizes: Ints, highest: Floats, lowest: Floats) -> None:
    """The largest and the smallest finite log of each table, or zeros if it has none."""
    for table in range(len(starts)):
        most, least = -math.inf, math.inf
        for at in range(starts[table], starts[table] + sizes[table]):
            log = logs[unsigned(at)]
            most, least = max(most, log), min(least, log if log > -math.inf else math.inf)
        highest[table], lowest[table] = (most, least) if most > -math.inf else (0.0, 0.0)


@kernel
def _round_down(logs: Floats, starts: Ints, sizes: Ints, highest: Floats, scale: float, costs: Ints) -> None:
    for table in range(len(starts)):
        start, most = starts[table], highest[table]
        for at in range(sizes[table]):
            cost = (most - logs[unsigned(start + at)]) * scale
            costs[unsigned(start + at)] = int(cost) if cost < TOP else FORBIDDEN
