"""The command `sepset plan`."""

from typing import Annotated

from typer import Option

from sepset.cli.commands.draw import plot_tree
from sepset.cli.options import AsJson, Plot
from sepset.cli.query import Query
from sepset.inference.comparison import compare_orders
from sepset.inference.orders import estimate
from sepset.views import json_documents, terminal, widths


def plan(
    query: Query,
    compare: Annotated[
        bool,
        Option("--compare", help="Set the ordering methods side by side, with their costliest clusters."),
    ] = False,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """The width, operations and memory that inference will take, without running it."""
    if compare:
        orderings = compare_orders(
            query.model, query.findings, likelihoods=query.likelihoods, **query.options
        )
        print(widths.comparison_json(orderings) if as_json else widths.show_comparison(orderings))
        plot_tree(query, orderings[0].cost.order, plot)
        return
    cost = estimate(query.model, query.findings, likelihoods=query.likelihoods, **query.options)
    print(json_documents.cost_json(cost) if as_json else terminal.show_cost(cost))
    plot_tree(query, cost.order, plot)
