"""The command `sepset top`."""

from sepset.cli.commands.decode import decoding_fields
from sepset.cli.options import AsJson, Count
from sepset.cli.query import Query
from sepset.views import terminal
from sepset.views.json_documents import dump


def top(query: Query, count: Count = 5, as_json: AsJson = False) -> None:
    """The most probable assignments, in order."""
    found = query.posterior().top(count)
    print(dump(top=[*map(decoding_fields, found)]) if as_json else terminal.show_top(found))
