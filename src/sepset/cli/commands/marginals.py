"""The command `sepset marginals`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter

from sepset.cli.approximating import Approximate, print_approximation
from sepset.cli.options import SEVERAL_TARGETS, AsJson, Plot, Style, Styled
from sepset.cli.query import Query
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import names_of
from sepset.model.variables import Name
from sepset.views import competition, json_documents, terminal
from sepset.views.pictures import draw

if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation


def marginals(
    query: Query,
    targets: Annotated[list[str] | None, SEVERAL_TARGETS] = None,
    as_json: AsJson = False,
    style: Styled = Style.TEXT,
    plot: Plot = None,
    approximate: Approximate = None,
) -> None:
    """The posterior probability of each label of each variable."""
    if targets and style == Style.UAI:
        raise BadParameter("a UAI result lists every variable, so it takes no --target")
    names, style = names_of(query.model, targets or ()), Style.JSON if as_json else style
    if approximate is not None:
        if plot:
            raise BadParameter("a picture has no place for errors, so --plot cannot go with --approximate")
        print_approximation(query, approximate, style, partial(_show_estimates, query, names, style))
        return
    posterior = query.posterior()
    found = posterior.marginals(names or None)
    if plot:
        draw(posterior, around=names).save(plot)
    if style == Style.JSON:
        print(json_documents.marginals_json(found, posterior.log_z))
    elif style == Style.UAI:
        print(competition.mar(found))
    else:
        print(terminal.show_marginals(found, query.informed, posterior.log_z, has_unicode()))


def _show_estimates(query: Query, names: list[Name], style: Style, found: "Approximation") -> str:
    from sepset.views import approximations

    chosen = found.marginals(names or None)
    if style == Style.JSON:
        return approximations.marginals_json(found, chosen)
    if style == Style.UAI:
        return competition.mar(chosen)
    return approximations.show_marginals(found, chosen, query.informed, has_unicode())
