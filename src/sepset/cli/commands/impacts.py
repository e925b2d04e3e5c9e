"""The command `sepset impacts`."""

from typing import Annotated

from sepset.cli.messages import tell
from sepset.cli.options import AsJson
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import findings_of, name_of
from sepset.views import terminal
from sepset.views.json_documents import dump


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
