"""The decisions and utilities in sepset's own JSON."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sepset.decisions.network import DecisionNetwork, from_arcs, has_open_order, values_with_gaps, with_gaps
from sepset.decisions.utility import Utility
from sepset.formats.models.json_values import dump, value_of
from sepset.formats.source import Source
from sepset.inference.possible import with_undefined_rows
from sepset.model.model import Model
from sepset.runtime.arrays import Flags
from sepset.runtime.errors import ModelError, listing

KEYS = ("decisions", "utilities")
_NEEDED, _OPTIONAL = {"scope", "values"}, {"name", "weight", "comment"}


def read_decisions(
    source: Source, model: Model, document: dict[str, Any], normalize: bool
) -> DecisionNetwork:
    """The network whose variables and chance tables are those of a model."""
    key, entries = "utilities", document.get("utilities", [])
    try:
        if not isinstance(entries, list):
            raise ModelError('"utilities" must be a list')
        read = [_utility(number, entry) for number, entry in enumerate(entries)]
        key, given = "decisions", document.get("decisions", {})
        pairs = given.items() if isinstance(given, dict) else value_of(given)
        decisions = {name: value_of(known) for name, known in pairs}
        if len(decisions) < len(pairs):
            raise ModelError("a decision is listed twice")
        # Tools reorder the keys of an object, so only a list can give the order.
        make = from_arcs if isinstance(given, dict) else DecisionNetwork
        factors, utilities = map(with_undefined_rows, model.factors), [utility for utility, _ in read]
        network = make(model.variables, factors, decisions, utilities, normalize)
        named = zip(network.utilities, read, strict=True)
        return with_gaps(network, {utility.name: gaps for utility, (_, gaps) in named if gaps.any()})
    except (TypeError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, ModelError) else '"decisions" must list [name, observations] pairs'
        raise source.error(max(0, source.text.rfind(f'"{key}"')), str(cause)) from None


def _utility(number: int, entry: Any) -> tuple[Utility, Flags]:
    """With the flags of its values that are null, for states that cannot occur."""
    if not isinstance(entry, dict) or not _NEEDED <= entry.keys() <= _NEEDED | _OPTIONAL:
        has = listing(entry) if isinstance(entry, dict) else "none"
        if isinstance(entry, dict) and (unknown := sorted(entry.keys() - _NEEDED - _OPTIONAL)):
            has = f"the unknown key {unknown[0][:40]!r}"
        raise ModelError(f"utility {number} needs the keys {listing(sorted(_NEEDED))}, and has {has}")
    values = np.array(entry["values"], object)
    gaps = np.asarray(values == None)  # noqa: E711
    values[gaps] = 0
    scope, name = value_of(entry["scope"]), value_of(entry.get("name"))
    return Utility(scope, values.tolist(), name, entry.get("weight", 1)), gaps


def write_decisions(network: DecisionNetwork) -> Iterator[str]:
    """A line for each decision, in order, and for each utility."""
    if has_open_order(network):
        lines, brackets = [f"{dump(name)}: {dump(known)}" for name, known in network.decisions.items()], "{}"
    else:
        lines, brackets = list(map(dump, network.decisions.items())), "[]"
    yield (
        f',\n  "decisions": {brackets[0]}'
        + ",".join(f"\n    {line}" for line in lines)
        + f"\n  {brackets[1]}"
    )
    yield ',\n  "utilities": ['
    for number, each in enumerate(network.utilities):
        weight = {} if each.weight == 1 else {"weight": each.weight}
        values = each.values.astype(object)
        values[np.isnan(values_with_gaps(network, each))] = None
        entry = {"name": each.name, "scope": each.scope, "values": values.tolist(), **weight}
        yield f"{',' * (number > 0)}\n    {dump(entry)}"
    yield "\n  ]"
