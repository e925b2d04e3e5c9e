"""The command `sepset max-marginals`."""

from sepset.cli.options import AsJson
from sepset.cli.query import Query
from sepset.views import terminal
from sepset.views.json_documents import dump


def max_marginals(query: Query, as_json: AsJson = False) -> None:
    """For each label of each variable, the log score of the best assignment that has it."""
    found = query.posterior().max_marginals()
    if as_json:
        logs = {name: zip(own.labels[0], own.log_values.tolist(), strict=True) for name, own in found.items()}
        print(dump(log_scores={name: dict(pairs) for name, pairs in logs.items()}))
    else:
        print(terminal.show_max_marginals(found))
