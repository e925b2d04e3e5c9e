"""The decisions and utilities in sepset's own JSON."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sepset.decisions.information import has_open_order, known_without_recall
from sepset.decisions.network import DecisionNetwork, from_arcs
from sepset.decisions.utility import Utility, with_undefined_values
from sepset.formats.models.json_values import check_keys, dump, value_of
from sepset.inference.possible import with_undefined_rows
from sepset.model.model import Model
from sepset.runtime.errors import ModelError

KEYS = ("decisions", "utilities", "recall")


def read_decisions(
    model: Model, utilities: list[Utility], document: dict[str, Any], normalize: bool
) -> DecisionNetwork:
    """The network whose variables and chance tables are those of a model."""
    given = document.get("decisions", {})
    pairs = given.items() if isinstance(given, dict) else value_of(given)
    decisions = {name: value_of(known) for name, known in pairs}
    if len(decisions) < len(pairs):
        raise ModelError("a decision is listed twice")
    if not isinstance(recall := document.get("recall", True), bool):
        raise ModelError('"recall" must be true or false')
    # Tools reorder the keys of an object, so only a list can give the order.
    make = partial(from_arcs, recall=recall) if isinstance(given, dict) or not recall else DecisionNetwork
    return make(model.variables, map(with_undefined_rows, model.factors), decisions, utilities, normalize)


def read_utilities(entries: Any) -> list[Utility]:
    """The utilities of a parsed file. A value of null is undefined."""
    if not isinstance(entries, list):
        raise ModelError('"utilities" must be a list')
    return [_utility(number, entry) for number, entry in enumerate(entries)]


def _utility(number: int, entry: Any) -> Utility:
    check_keys(entry, f"utility {number}", {"scope", "values"}, {"name", "weight", "comment"})
    values = np.array(entry["values"], object)
    is_null = np.asarray(values == None)  # noqa: E711
    values[is_null] = 0
    scope, name = value_of(entry["scope"]), value_of(entry.get("name"))
    return with_undefined_values(Utility(scope, values.tolist(), name, entry.get("weight", 1)), is_null)


def write_decisions(network: DecisionNetwork) -> Iterator[str]:
    """A line for each decision, in order, and for each utility."""
    if (decisions := known_without_recall(network)) is not None:
        yield ',\n  "recall": false'
    decisions = decisions or {name: list(known) for name, known in network.decisions.items()}
    if has_open_order(network):
        lines, brackets = [f"{dump(name)}: {dump(known)}" for name, known in decisions.items()], "{}"
    else:
        lines, brackets = list(map(dump, decisions.items())), "[]"
    yield (
        f',\n  "decisions": {brackets[0]}'
        + ",".join(f"\n    {line}" for line in lines)
        + f"\n  {brackets[1]}"
    )
    yield ',\n  "utilities": ['
    for number, each in enumerate(network.utilities):
        weight = {} if each.weight == 1 else {"weight": each.weight}
        values = each.values.astype(object)
        values[np.isnan(each.values)] = None
        entry = {"name": each.name, "scope": each.scope, "values": values.tolist(), **weight}
        yield f"{',' if number else ''}\n    {dump(entry)}"
    yield "\n  ]"
