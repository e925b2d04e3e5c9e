"""The command `sepset decode`."""

import math
import sys
from collections.abc import Callable
from typing import Annotated

from sepset.cli.messages import tell
from sepset.cli.options import AsJson, Style, Styled
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.inference.decoding.assignments import Decoding, SearchInterrupt
from sepset.inference.decoding.methods import METHODS
from sepset.model.model import Model
from sepset.views import competition, terminal
from sepset.views.json_documents import dump

Method = Annotated[
    str | None,
    Option(
        "--method",
        metavar="METHOD",
        help=f"One of: {', '.join(METHODS)}. The last two are not exact, and never the default.",
    ),
]


Seconds = Annotated[
    float | None,
    Option("--seconds", metavar="SECONDS", help="Print the best found in this time, proven or not."),
]


_UNPROVEN = "this is the best assignment found, and it is not proven best"


def decode(
    query: Query,
    method: Method = None,
    seconds: Seconds = None,
    as_json: AsJson = False,
    style: Styled = "text",
) -> None:
    """A most probable assignment of all the variables."""
    style = "json" if as_json else style
    try:
        best = query.posterior().decode(method, seconds=seconds)
    except SearchInterrupt as interrupt:
        print_decoding(query, interrupt.best, style, competition.map_)
        sys.stdout.flush()
        tell(f"interrupted; {_UNPROVEN}")
        raise
    print_decoding(query, best, style, competition.map_)
    if style == "uai" and not best.exact:  # That format has no place to say so.
        tell(f"note: {_UNPROVEN}")


def print_decoding(
    query: Query, decoding: Decoding, style: Style, as_uai: Callable[[Decoding, Model], str]
) -> None:
    if style == "json":
        print(dump(**decoding_fields(decoding)))
    elif style == "uai":
        print(as_uai(decoding, query.model))
    else:
        print(terminal.show_decoding(decoding, query.informed))


def decoding_fields(decoding: Decoding) -> dict[str, object]:
    """The assignment and how it was found, for JSON."""
    names = ("assignment", "log_score", "method", "exact", "upper_bound", "probability")
    return {name: value for name in names if (value := getattr(decoding, name)) not in (None, math.inf)}
