"""The ordering methods side by side."""

from typing import Any, NamedTuple

import numpy as np

from sepset.inference.orders import Cost, estimate
from sepset.inference.settings import METHODS, Order
from sepset.model.evidence import Findings
from sepset.model.model import Model, outline_of
from sepset.model.results import ResultList, Row
from sepset.model.variables import Name
from sepset.planning.clusters import costliest_cluster
from sepset.planning.hypergraph import hypergraph_of

_COST_COLUMNS = ("width", "log2_operations", "bytes", "slices", "seconds", "is_feasible")


class Ordering(NamedTuple):
    """The `cost` of the elimination order that one `method` finds.

    `cluster` is its cluster with the most joint states, and `log2_states` is log2 of their number."""

    method: str
    cost: Cost
    cluster: tuple[Name, ...]
    log2_states: float

    def _row(self) -> Row:
        # The bytes and slices of a hopeless plan are beyond a column of integers.
        width, *numbers, is_feasible = (getattr(self.cost, name) for name in _COST_COLUMNS)
        cluster = ", ".join(map(str, self.cluster))
        return self.method, width, *map(float, numbers), is_feasible, cluster, self.log2_states


def compare_orders(
    model: Model, evidence: Findings | None = None, *, order: Order = None, **options: Any
) -> ResultList[Ordering]:
    """Plan by every method, and list the plans with the fewest operations first.

    The arguments are those of `estimate`. An `order` of your own is listed too, as the method "given".

    >>> import sepset
    >>> star = sepset.Model.pairwise([[1, 1]] * 4, [(0, 1), (0, 2), (0, 3)], [[2, 1], [1, 2]])
    >>> worst = compare_orders(star, order=[0, 1, 2, 3])[-1]
    >>> worst.method, worst.cost.width, worst.cluster
    ('given', 3, (0, 1, 2, 3))
    """
    orders: dict[str, Order] = {}
    if order is not None and not (isinstance(order, str) and order in METHODS):
        orders["given"] = order
    orders |= {method: method for method in METHODS}
    found = [
        _ordering(model, method, estimate(model, evidence, order=each, **options))
        for method, each in orders.items()
    ]
    found.sort(key=lambda ordering: round(ordering.cost.log2_operations, 9))
    return ResultList(found, ("method", *_COST_COLUMNS, "cluster", "log2_states"))


def _ordering(model: Model, method: str, cost: Cost) -> Ordering:
    variables, tables = outline_of(model)
    order = np.array(variables.positions(cost.order, "the order"), np.int64)
    extents = np.zeros(len(variables), np.int64)  # Observed variables are not in the order.
    extents[order] = variables.cardinalities[order]
    cluster = costliest_cluster(hypergraph_of(tables, extents), order)
    return Ordering(method, cost, variables.named(cluster.tolist()), float(np.log2(extents[cluster]).sum()))
