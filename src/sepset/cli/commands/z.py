"""The command `sepset z`."""

from sepset.cli.options import AsJson, Style, Styled
from sepset.cli.query import Query
from sepset.views import competition, json_documents, terminal


def z(query: Query, as_json: AsJson = False, style: Styled = Style.TEXT) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    views = {Style.TEXT: terminal.show_z, Style.JSON: json_documents.z_json, Style.UAI: competition.pr}
    print(views[Style.JSON if as_json else style](query.posterior().log_z))
