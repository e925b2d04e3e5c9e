"""The command `sepset sensitivity`."""

from typing import Annotated

from sepset.cli.options import AsJson, Count
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import findings_of
from sepset.views import terminal
from sepset.views.json_documents import dump


def sensitivity(
    query: Query,
    target: Annotated[
        str, Option("--target", "-t", metavar="VAR=LABEL", help="The probability of interest.")
    ],
    count: Count = 10,
    as_json: AsJson = False,
) -> None:
    """The table entries that a posterior probability depends on most."""
    ((name, label),) = findings_of(query.model, (), [target], ()).items()
    found = query.posterior().sensitivity(name, label)
    entries = query.best_policy.top_of(found, count) if query.best_policy else found.top(count)
    if as_json:
        print(dump(probability=found.probability, entries=[each._asdict() for each in entries]))
    else:
        print(terminal.show_sensitivity(found.probability, entries))
