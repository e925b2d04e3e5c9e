"""The commands that print probabilities and diagnoses."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import BadParameter, Option

from sepset.cli.query import Query
from sepset.cli.showing import Plot
from sepset.cli.spelling import findings_of, name_of, names_of
from sepset.cli.streams import has_unicode
from sepset.model.printing import printable
from sepset.views import competition, documents, terminal
from sepset.views.pictures import draw


class Style(StrEnum):
    """How an answer is printed."""

    TEXT = "text"
    JSON = "json"
    UAI = "uai"


Styled = Annotated[Style, Option("--format", help="uai prints a result as the UAI competitions do.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Target = Annotated[str, Option("--target", "-t", metavar="VAR", help="The variable of interest.")]
SEVERAL_TARGETS = Option("--target", "-t", metavar="VAR", help="A variable to ask about. May be repeated.")
Count = Annotated[int, Option("--count", "-k", help="How many to list.")]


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
        print(documents.marginals_json(found, posterior.log_z))
    elif style == Style.UAI:
        print(competition.mar(found))
    else:
        print(terminal.show_marginals(found, query.informed, posterior.log_z, has_unicode()))


def joint(query: Query, targets: Annotated[list[str], SEVERAL_TARGETS], as_json: AsJson = False) -> None:
    """The joint posterior of some variables."""
    table = query.posterior().joint(names_of(query.model, targets))
    print(documents.joint_json(table) if as_json else terminal.show_joint(table, has_unicode()))


def probability(
    query: Query,
    event: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL", help="Part of the event. May be repeated.")
    ] = None,
    event_one_of: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL,...", help="The same, for any of some labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The posterior probability of an event."""
    if not (event or event_one_of):
        raise BadParameter("give the event with --event or --event-one-of")
    found = query.posterior().probability(findings_of(query.model, (), event or (), event_one_of or ()))
    print(documents.dump(probability=found) if as_json else f"{found:.10g}")


def z(query: Query, as_json: AsJson = False, style: Styled = Style.TEXT) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    views = {Style.TEXT: terminal.show_z, Style.JSON: documents.z_json, Style.UAI: competition.pr}
    print(views[Style.JSON if as_json else style](query.posterior().log_z))


def information(
    query: Query,
    target: Target,
    candidates: Annotated[
        list[str] | None, Option("--candidate", metavar="VAR", help="Rank only these. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What to observe next: the unobserved variables, by their mutual information with a target."""
    chosen = [name_of(query.model, name) for name in candidates] if candidates else None
    found = (query.best_policy or query.posterior()).information(name_of(query.model, target), chosen)
    print(documents.dump(information=found) if as_json else terminal.show_information(found, has_unicode()))


def impacts(
    query: Query,
    target: Annotated[
        str,
        Option(
            "--target", "-t", metavar="VAR[=LABEL]", help="The variable, and a label to give log-odds for."
        ),
    ],
    as_json: AsJson = False,
) -> None:
    """How far each finding moves a target, and which way."""
    if "=" in target and target not in query.model.variables:
        ((name, label),) = findings_of(query.model, (), [target], ()).items()
    else:
        name, label = name_of(query.model, target), None
    posterior, best = query.posterior(), query.best_policy
    found, essential = best.impacts(name, label) if best else (posterior.impacts(name, label), [])
    for each in essential:
        reason = "without it, the best policy never leads to the other findings"
        print(f"sepset: no impact is given for {printable(each)}: {reason}", file=sys.stderr)
    print(documents.impacts_json(found) if as_json else terminal.show_impacts(found, posterior[name]))


def sensitivity(
    query: Query,
    target: Annotated[
        str, Option("--target", "-t", metavar="VAR=LABEL", help="The probability of interest.")
    ],
    count: Count = 10,
    as_json: AsJson = False,
) -> None:
    """The table entries that a posterior probability depends on most."""
    ((name, label),) = findings_of(query.model, (), [target], ()).items()
    found = query.posterior().sensitivity(name, label)
    show = documents.sensitivity_json if as_json else terminal.show_sensitivity
    best = query.best_policy
    print(show(found.probability, best.top_of(found, count) if best else found.top(count)))
