"""Answers as JSON documents."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sepset.inference.answers import Marginals
from sepset.inference.diagnosis import Impact
from sepset.inference.orders import Cost
from sepset.inference.posterior import Posterior
from sepset.inference.sensitivity import Influence
from sepset.model.factor import Factor
from sepset.model.model import scopes_of
from sepset.model.variables import Label, Name


def means_fields(posterior: Posterior, names: Iterable[Name]) -> dict[Name, dict[str, float]]:
    """The mean and the sd of each real variable among some."""
    real = (name for name in names if scopes_of(posterior.model).variables[name] is float)
    return {name: {"mean": posterior.mean(name), "sd": posterior.sd(name)} for name in real}


def marginals_fields(marginals: Marginals) -> dict[Name, dict[Label, float]]:
    """The probabilities by variable and label."""
    labels, probabilities = marginals.columns()
    remaining = iter(probabilities)
    tables = (dict(zip(own, remaining, strict=False)) for own in labels)
    return dict(zip(marginals, tables, strict=True))


def z_json(log_z: float) -> str:
    """JSON has no -inf, so the logs of zero are null."""
    return dump(log_z=finite(log_z), log10_z=finite(log_z / math.log(10)))


def joint_json(joint: Factor) -> str:
    """Nested lists, with an axis for each variable."""
    return dump(variables=joint.scope, labels=joint.labels, probabilities=joint.values.tolist())


def max_marginals_json(tables: Mapping[Name, Factor]) -> str:
    """Log scores, with null for a label that no assignment can have."""
    scores = {
        name: zip(table.labels[0], table.log_values.tolist(), strict=True) for name, table in tables.items()
    }
    return dump(
        log_scores={name: {label: finite(log) for label, log in pairs} for name, pairs in scores.items()}
    )


def impacts_json(impacts: Sequence[Impact]) -> str:
    """Each finding's distance and log-odds, and the target's posterior without it."""
    return dump(impacts=[*map(impact_fields, impacts)])


def impact_fields(impact: Impact) -> dict[str, Any]:
    """An impact with the target's probabilities by label, and with null for infinite log-odds."""
    return impact._asdict() | {"without": impact.without.to_dict(), "log_odds": finite(impact.log_odds)}


def sensitivity_json(probability: float, entries: Sequence[Influence]) -> str:
    """The most influential entries."""
    return dump(
        probability=probability,
        entries=[found._asdict() | {"derivative": finite(found.derivative)} for found in entries],
    )


def rows_json(key: str, items: Sequence[Any]) -> str:
    """A list of named tuples as objects, with null for a number that is not finite."""
    rows = [
        {name: finite(cell) if isinstance(cell, float) else cell for name, cell in item._asdict().items()}
        for item in items
    ]
    return dump(**{key: rows})


def finite(value: float) -> float | None:
    """JSON has only finite numbers, so any other is null."""
    return value if math.isfinite(value) else None


def cost_json(cost: Cost) -> str:
    """The figures of a plan, and its whole order."""
    return dump(**cost_fields(cost))


def cost_fields(cost: Cost) -> dict[str, object]:
    """What `cost_json` holds."""
    return {
        "width": cost.width,
        "log2_operations": cost.log2_operations,
        "bytes": cost.bytes,
        "order": cost.order,
        "slices": cost.slices,
        "seconds": cost.seconds,
        "feasible": cost.is_feasible,
    }


def with_text_keys(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """Nested mappings with names and labels as Python prints them, which JSON would spell otherwise."""
    return {
        str(key): with_text_keys(value) if isinstance(value, Mapping) else value
        for key, value in fields.items()
    }


def dump(**fields: object) -> str:
    """One object, on one line. A name or a label that JSON has no form for is given as Python prints it."""
    try:
        return json.dumps(fields, allow_nan=False, default=str)
    except TypeError:  # Few documents have such a key, and looking for one is slow.
        return json.dumps(_with_legal_keys(fields), allow_nan=False, default=str)


def _with_legal_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key if isinstance(key, int | float) else str(key): _with_legal_keys(each)
            for key, each in value.items()
        }
    return [*map(_with_legal_keys, value)] if isinstance(value, list | tuple) else value
