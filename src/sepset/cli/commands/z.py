"""The command `sepset z`."""

import math
from functools import partial
from typing import TYPE_CHECKING

from sepset.cli.approximating import Approximate, print_approximation, z_fields
from sepset.cli.options import AsJson, Style, Styled
from sepset.cli.query import Query
from sepset.views import competition, terminal
from sepset.views.json_documents import dump

if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation


def z(query: Query, as_json: AsJson = False, style: Styled = "text", approximate: Approximate = None) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    style = "json" if as_json else style
    if approximate is not None:
        print_approximation(query, approximate, style, partial(_show_estimated_z, style))
        return
    log_z = query.posterior().log_z
    if style == "json":
        print(dump(log_z=log_z, log10_z=log_z / math.log(10)))
    else:
        print(competition.pr(log_z) if style == "uai" else terminal.show_z(log_z))


def _show_estimated_z(style: Style, found: "Approximation") -> str:
    if style == "json":
        return dump(**z_fields(found), log10_z=found.log_z / math.log(10))
    return competition.pr(found.log_z) if style == "uai" else terminal.show_estimated_z(found)
