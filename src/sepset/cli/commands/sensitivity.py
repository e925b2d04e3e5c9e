"""The command `sepset sensitivity`."""

from typing import Annotated

from typer import Option

from sepset.cli.options import AsJson, Count
from sepset.cli.query import Query
from sepset.cli.typed_names import findings_of
from sepset.views import json_documents, terminal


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
    show = json_documents.sensitivity_json if as_json else terminal.show_sensitivity
    best = query.best_policy
    print(show(found.probability, best.top_of(found, count) if best else found.top(count)))
