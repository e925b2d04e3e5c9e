"""The commands `sepset information`, `impacts` and `sensitivity`."""

from typing import Annotated

from typer import Option

from sepset.cli.messages import tell
from sepset.cli.options import AsJson, Count, Target
from sepset.cli.query import Query
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import findings_of, name_of
from sepset.views import terminal
from sepset.views.json_documents import dump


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
    print(dump(information=found) if as_json else terminal.show_information(found, has_unicode()))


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
        tell(f"no impact is given for {each}: {reason}")
    if as_json:
        print(dump(impacts=[each._asdict() | {"without": each.without.to_dict()} for each in found]))
    else:
        print(terminal.show_impacts(found, posterior[name]))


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
    entries = query.best_policy.top_of(found, count) if query.best_policy else found.top(count)
    if as_json:
        print(dump(probability=found.probability, entries=[each._asdict() for each in entries]))
    else:
        print(terminal.show_sensitivity(found.probability, entries))
