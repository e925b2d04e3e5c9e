"""The command `sepset max-marginals`."""

from sepset.cli.options import AsJson
from sepset.cli.query import Query
from sepset.views import json_documents, terminal


def max_marginals(query: Query, as_json: AsJson = False) -> None:
    """For each label of each variable, the log score of the best assignment that has it."""
    found = query.posterior().max_marginals()
    print(json_documents.max_marginals_json(found) if as_json else terminal.show_max_marginals(found))
