"""The command `sepset joint`."""

from typing import Annotated

from sepset.cli.options import SEVERAL_TARGETS, AsJson
from sepset.cli.query import Query
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import names_of
from sepset.views import terminal
from sepset.views.json_documents import dump


def joint(query: Query, targets: Annotated[list[str], SEVERAL_TARGETS], as_json: AsJson = False) -> None:
    """The joint posterior of some variables."""
    table = query.posterior().joint(names_of(query.model, targets))
    if as_json:
        print(dump(variables=table.scope, labels=table.labels, probabilities=table.values.tolist()))
    else:
        print(terminal.show_joint(table, has_unicode()))
