"""The command `sepset marginals`."""

from typing import Annotated

from typer import BadParameter

from sepset.cli.options import SEVERAL_TARGETS, AsJson, Plot, Style, Styled
from sepset.cli.query import Query
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import names_of
from sepset.views import competition, json_documents, terminal
from sepset.views.pictures import draw


def marginals(
    query: Query,
    targets: Annotated[list[str] | None, SEVERAL_TARGETS] = None,
    as_json: AsJson = False,
    style: Styled = Style.TEXT,
    plot: Plot = None,
) -> None:
    """The posterior probability of each label of each variable."""
    if targets and style == Style.UAI:
        raise BadParameter("a UAI result lists every variable, so it takes no --target")
    posterior, names = query.posterior(), names_of(query.model, targets or ())
    found = posterior.marginals(names or None)
    if plot:
        draw(posterior, around=names).save(plot)
    if as_json or style == Style.JSON:
        print(json_documents.marginals_json(found, posterior.log_z))
    elif style == Style.UAI:
        print(competition.mar(found))
    else:
        print(terminal.show_marginals(found, query.informed, posterior.log_z, has_unicode()))
