"""The command `sepset decode`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

from typer import Option

from sepset.cli.options import (
    AsJson,
    Style,
    Styled,
)
from sepset.cli.query import Query
from sepset.inference.decoding.assignments import Decoding, SearchInterrupt
from sepset.inference.decoding.methods import METHODS
from sepset.model.model import scopes_of
from sepset.views import competition, decodings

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
    style: Styled = Style.TEXT,
) -> None:
    """A most probable assignment of all the variables."""
    style = Style.JSON if as_json else style
    try:
        best = query.posterior().decode(method, seconds=seconds)
    except SearchInterrupt as interrupt:
        print_decoding(query, interrupt.best, style, competition.map_)
        sys.stdout.flush()
        print(f"sepset: interrupted; {_UNPROVEN}", file=sys.stderr)
        raise
    print_decoding(query, best, style, competition.map_)
    if style == Style.UAI and not best.exact:  # That format has no place to say so.
        print(f"sepset: note: {_UNPROVEN}", file=sys.stderr)


def print_decoding(query: Query, decoding: Decoding, style: Style, as_uai: Callable[[Decoding], str]) -> None:
    as_text = partial(decodings.show_decoding, observed=query.informed)
    if style == Style.UAI and as_uai is competition.map_:
        scopes_of(query.model).variables.refuse_real("a UAI result")
    views: dict[Style, Callable[[Decoding], str]] = {
        Style.TEXT: as_text,
        Style.JSON: decodings.decoding_json,
        Style.UAI: as_uai,
    }
    print(views[style](decoding))
