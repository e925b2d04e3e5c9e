"""The command `sepset treewidth`."""

import sys
from pathlib import Path
from typing import Annotated

from sepset.cli.interrupts import INTERRUPTED
from sepset.cli.options import AsJson
from sepset.cli.query import ModelFile
from sepset.cli.signatures import Option
from sepset.formats import check_decomposition_name, save_decomposition
from sepset.inference.treewidth import DEFAULT_SECONDS, TreewidthSearch
from sepset.views import terminal
from sepset.views.json_documents import dump


def treewidth(
    source: ModelFile,
    seconds: Annotated[
        float,
        Option(
            metavar="SECONDS",
            help="How long to search. With inf, until there is a proof or you press Ctrl-C.",
        ),
    ] = DEFAULT_SECONDS,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="A PACE .td file for the decomposition.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The least width of any elimination order: proven, or between two bounds."""
    if output:
        check_decomposition_name(output)
    search, status = TreewidthSearch(source.model, seconds), 0
    try:
        search.run()
    except KeyboardInterrupt:
        status = INTERRUPTED
    found = search.best()
    fields = {"lower": found.lower, "upper": found.upper, "exact": found.exact, "order": found.order}
    print(dump(**fields) if as_json else terminal.show_treewidth(found))
    if output:
        save_decomposition(source.model, found.order, output)
    sys.exit(status)
