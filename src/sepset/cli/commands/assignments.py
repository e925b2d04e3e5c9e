"""The commands `sepset decode`, `top`, `max-marginals` and `marginal-map`."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from sepset.cli.messages import tell
from sepset.cli.options import SEVERAL_TARGETS, AsJson, Count, Style, Styled
from sepset.cli.query import Query
from sepset.cli.typed_names import names_of
from sepset.formats import load_query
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
    style: Styled = Style.TEXT,
) -> None:
    """A most probable assignment of all the variables."""
    style = Style.JSON if as_json else style
    try:
        best = query.posterior().decode(method, seconds=seconds)
    except SearchInterrupt as interrupt:
        _print_decoding(query, interrupt.best, style, competition.map_)
        sys.stdout.flush()
        tell(f"interrupted; {_UNPROVEN}")
        raise
    _print_decoding(query, best, style, competition.map_)
    if style == Style.UAI and not best.exact:  # That format has no place to say so.
        tell(f"note: {_UNPROVEN}")


def top(query: Query, count: Count = 5, as_json: AsJson = False) -> None:
    """The most probable assignments, in order."""
    found = query.posterior().top(count)
    print(dump(top=[*map(_fields, found)]) if as_json else terminal.show_top(found))


def max_marginals(query: Query, as_json: AsJson = False) -> None:
    """For each label of each variable, the log score of the best assignment that has it."""
    found = query.posterior().max_marginals()
    if as_json:
        logs = {name: zip(own.labels[0], own.log_values.tolist(), strict=True) for name, own in found.items()}
        print(dump(log_scores={name: dict(pairs) for name, pairs in logs.items()}))
    else:
        print(terminal.show_max_marginals(found))


def marginal_map(
    query: Query,
    targets: Annotated[list[str] | None, SEVERAL_TARGETS] = None,
    query_file: Annotated[
        Path | None, Option(metavar="FILE", help="A UAI query file that lists the variables.")
    ] = None,
    as_json: AsJson = False,
    style: Styled = Style.TEXT,
) -> None:
    """The most probable joint state of some variables, with the rest summed out."""
    if bool(targets) == bool(query_file):
        raise BadParameter("give the variables with either --target or --query-file")
    names = load_query(query_file, query.model) if query_file else names_of(query.model, targets or ())
    _print_decoding(
        query, query.posterior().marginal_map(names), Style.JSON if as_json else style, competition.mmap
    )


def _print_decoding(
    query: Query, decoding: Decoding, style: Style, as_uai: Callable[[Decoding, Model], str]
) -> None:
    if style == Style.JSON:
        print(dump(**_fields(decoding)))
    elif style == Style.UAI:
        print(as_uai(decoding, query.model))
    else:
        print(terminal.show_decoding(decoding, query.informed))


def _fields(decoding: Decoding) -> dict[str, object]:
    """The assignment and how it was found, for JSON."""
    names = ("assignment", "log_score", "method", "exact", "upper_bound", "probability")
    return {name: value for name in names if (value := getattr(decoding, name)) not in (None, math.inf)}
