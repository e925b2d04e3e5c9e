"""The command `sepset plan`."""

from typing import Annotated

import sepset
from sepset.cli.options import AsJson, Plot, save_plot
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.inference.comparison import compare_orders
from sepset.inference.orders import Cost, estimate
from sepset.model.conditioning import conditioned
from sepset.views import terminal
from sepset.views.json_documents import dump


def plan(
    query: Query,
    compare: Annotated[
        bool,
        Option(help="Set the ordering methods side by side, with their costliest clusters."),
    ] = False,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """The width, operations and memory that inference will take, without running it."""
    if compare:
        orderings = compare_orders(
            query.model, query.findings, likelihoods=query.likelihoods, **query.options
        )
        methods = [
            {"method": method, **_fields(cost), "cluster": cluster, "log2_states": log2_states}
            for method, cost, cluster, log2_states in orderings
        ]
        print(dump(methods=methods) if as_json else terminal.show_orderings(orderings))
        cost = orderings[0].cost
    else:
        cost = estimate(query.model, query.findings, likelihoods=query.likelihoods, **query.options)
        print(dump(**_fields(cost)) if as_json else terminal.show_cost(cost))
    if plot:
        rest = conditioned(query.model, query.findings, query.likelihoods)
        save_plot(plot, sepset.JunctionTree(rest, cost.order))


def _fields(cost: Cost) -> dict[str, object]:
    names = ("width", "log2_operations", "bytes", "order", "slices", "seconds")
    return {name: getattr(cost, name) for name in names} | {"feasible": cost.is_feasible}
