"""The commands that look at a model's structure, and run no inference."""

from sepset.cli.query import Query
from sepset.cli.questions import AsJson
from sepset.inference.orders import estimate
from sepset.views import documents, terminal


def plan(query: Query, as_json: AsJson = False) -> None:
    """The width, operations and memory that inference will take, without running it."""
    cost = estimate(query.model, query.findings, likelihoods=query.likelihoods, **query.options)
    print(documents.cost_json(cost) if as_json else terminal.show_cost(cost))
