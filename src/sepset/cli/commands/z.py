"""The command `sepset z`."""

from collections.abc import Callable

from sepset.cli.approximating import Approximate, print_approximation
from sepset.cli.options import AsJson, Style, Styled
from sepset.cli.query import Query
from sepset.views import competition, json_documents, terminal


def z(
    query: Query, as_json: AsJson = False, style: Styled = Style.TEXT, approximate: Approximate = None
) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    style = Style.JSON if as_json else style
    if approximate is not None:
        from sepset.inference.approximation.result import Approximation
        from sepset.views import approximations

        shows: dict[Style, Callable[[Approximation], str]] = {
            Style.TEXT: approximations.show_z,
            Style.JSON: approximations.z_json,
            Style.UAI: lambda found: competition.pr(found.log_z),
        }
        print_approximation(query, approximate, style, shows[style])
        return
    views = {Style.TEXT: terminal.show_z, Style.JSON: json_documents.z_json, Style.UAI: competition.pr}
    print(views[style](query.posterior().log_z))
