"""The command `sepset probability`."""

from typing import Annotated

from click import UsageError

from sepset.cli.options import AsJson
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import findings_of
from sepset.views.json_documents import dump


def probability(
    query: Query,
    event: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL", help="Part of the event. May be repeated.")
    ] = None,
    event_one_of: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL,...", help="Part of the event: any of these labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The posterior probability of an event."""
    if not (event or event_one_of):
        raise UsageError("give the event with --event or --event-one-of")
    found = query.posterior().probability(findings_of(query.model, (), event or (), event_one_of or ()))
    print(dump(probability=found) if as_json else f"{found:.10g}")
