"""The command `sepset cut-sets`."""

from sepset.cli.commands.importance import FailedLabel, TopEvent, failed_labels, top_event
from sepset.cli.options import AsJson, Count
from sepset.cli.query import Query
from sepset.views import terminal
from sepset.views.json_documents import dump


def cut_sets(
    query: Query, target: TopEvent = None, count: Count = 20, on: FailedLabel = None, as_json: AsJson = False
) -> None:
    """The most probable minimal cut sets of a fault tree."""
    top = top_event(query.model, target)
    found = query.posterior().cut_sets(top, count, on=failed_labels(query.model, on))
    if as_json:
        print(dump(cut_sets=[each._asdict() for each in found]))
    elif found or not count:
        print(terminal.show_rows(found))
    else:
        print("There are none: the top event cannot happen.")
