"""The command `sepset joint`."""

from typing import Annotated

from sepset.cli.options import SEVERAL_TARGETS, AsJson
from sepset.cli.query import Query
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import names_of
from sepset.views import json_documents, terminal


def joint(query: Query, targets: Annotated[list[str], SEVERAL_TARGETS], as_json: AsJson = False) -> None:
    """The joint posterior of some variables."""
    table = query.posterior().joint(names_of(query.model, targets))
    print(json_documents.joint_json(table) if as_json else terminal.show_joint(table, has_unicode()))
