"""The command `sepset marginal-map`."""

from pathlib import Path
from typing import Annotated

from click import UsageError

from sepset.cli.commands.decode import print_decoding
from sepset.cli.options import SEVERAL_TARGETS, AsJson, Styled
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import names_of
from sepset.formats import load_query
from sepset.views import competition


def marginal_map(
    query: Query,
    targets: Annotated[list[str] | None, SEVERAL_TARGETS] = None,
    query_file: Annotated[
        Path | None, Option(metavar="FILE", help="A UAI query file that lists the variables.")
    ] = None,
    as_json: AsJson = False,
    style: Styled = "text",
) -> None:
    """The most probable joint state of some variables, with the rest summed out."""
    if bool(targets) == bool(query_file):
        raise UsageError("give the variables with either --target or --query-file")
    names = load_query(query_file, query.model) if query_file else names_of(query.model, targets or ())
    print_decoding(
        query, query.posterior().marginal_map(names), "json" if as_json else style, competition.mmap
    )
