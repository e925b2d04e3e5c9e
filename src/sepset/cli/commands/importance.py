"""The command `sepset importance`."""

from sepset.cli.options import AsJson, Count, FailedLabel, TopEvent
from sepset.cli.query import Query
from sepset.cli.typed_names import failed_labels, top_event
from sepset.inference.settings import check_count
from sepset.views import terminal
from sepset.views.json_documents import dump


def importance(
    query: Query, target: TopEvent = None, count: Count = 20, on: FailedLabel = None, as_json: AsJson = False
) -> None:
    """How much each basic event of a fault tree matters, with the most critical first."""
    found = query.posterior().importance(top_event(query.model, target), on=failed_labels(query.model, on))
    shown = found[: check_count(count, "--count")]
    print(
        dump(events=[each._asdict() for each in shown]) if as_json else terminal.show_rows(shown, len(found))
    )
