"""The command `sepset importance`."""

from typing import Annotated

from sepset.cli.options import AsJson, Count
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import name_of
from sepset.inference.settings import check_count
from sepset.model.cells import reader_of
from sepset.model.model import Model, outline_of
from sepset.model.variables import Label, Name
from sepset.runtime.errors import EvidenceError, listing
from sepset.views import terminal
from sepset.views.json_documents import dump

TopEvent = Annotated[
    str | None,
    Option(
        "--target", "-t", metavar="VAR", help="The top event. By default, the one gate that feeds no other."
    ),
]


FailedLabel = Annotated[
    str | None, Option("--on", metavar="LABEL", help="The label that means failed, if it is not True or 1.")
]


def importance(
    query: Query, target: TopEvent = None, count: Count = 20, on: FailedLabel = None, as_json: AsJson = False
) -> None:
    """How much each basic event of a fault tree matters, with the most critical first."""
    found = query.posterior().importance(top_event(query.model, target), on=failed_labels(query.model, on))
    shown = found[: check_count(count, "--count")]
    print(
        dump(events=[each._asdict() for each in shown]) if as_json else terminal.show_rows(shown, len(found))
    )


def top_event(model: Model, text: str | None) -> Name:
    """The variable that `text` spells, or else the only one that has parents and no children."""
    if text is not None:
        return name_of(model, text)
    tops = [
        name
        for name in model.variables
        if model.is_bayesian and model.parents(name) and not model.children(name)
    ]
    if len(tops) != 1:
        raise EvidenceError(
            f"name the top event with --target; it may be one of {listing(tops or model.variables)}"
        )
    return tops[0]


def failed_labels(model: Model, text: str | None) -> dict[Name, Label] | None:
    """For each variable that has the label `text`, that label."""
    if text is None:
        return None
    variables = outline_of(model).variables
    fits = {name: reader_of(variables, at).fits(text) for at, name in enumerate(variables)}
    if not any(fits.values()):
        raise EvidenceError(f"no variable has the label {text!r}")
    return {name: variables[name][states[0]] for name, states in fits.items() if states}
