"""The command `sepset information`."""

from typing import Annotated

from sepset.cli.options import AsJson, Target
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import name_of
from sepset.views import terminal
from sepset.views.json_documents import dump


def information(
    query: Query,
    target: Target,
    candidates: Annotated[
        list[str] | None, Option("--candidate", metavar="VAR", help="Rank only these. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What to observe next: the unobserved variables, by their mutual information with a target."""
    chosen = [name_of(query.model, name) for name in candidates] if candidates else None
    found = (query.best_policy or query.posterior()).information(name_of(query.model, target), chosen)
    print(dump(information=found) if as_json else terminal.show_information(found, has_unicode()))
