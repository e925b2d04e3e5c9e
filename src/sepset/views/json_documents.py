"""Answers as JSON documents."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from types import NoneType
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
    return dump(log_z=log_z, log10_z=log_z / math.log(10))


def joint_json(joint: Factor) -> str:
    """Nested lists, with an axis for each variable."""
    return dump(variables=joint.scope, labels=joint.labels, probabilities=joint.values.tolist())


def max_marginals_json(tables: Mapping[Name, Factor]) -> str:
    """Log scores, with null for a label that no assignment can have."""
    scores = {
        name: dict(zip(table.labels[0], table.log_values.tolist(), strict=True))
        for name, table in tables.items()
    }
    return dump(log_scores=scores)


def impacts_json(impacts: Sequence[Impact]) -> str:
    """Each finding's distance and log-odds, and the target's posterior without it."""
    return dump(impacts=[each._asdict() | {"without": each.without.to_dict()} for each in impacts])


def sensitivity_json(probability: float, entries: Sequence[Influence]) -> str:
    """The most influential entries."""
    return dump(probability=probability, entries=[found._asdict() for found in entries])


def rows_json(key: str, items: Sequence[Any]) -> str:
    """A list of named tuples as objects, with null for a number that is not finite."""
    return dump(**{key: [item._asdict() for item in items]})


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


def as_json(value: Any, kept_keys: tuple[type, ...] = ()) -> Any:
    """Nested mappings and lists in the form that JSON can hold.

    A number that is not finite becomes None. A key becomes the text that Python prints for it, unless it
    is of one of the types `kept_keys`.
    """
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, kept_keys) else str(key): as_json(each, kept_keys)
            for key, each in value.items()
        }
    return [as_json(each, kept_keys) for each in value] if isinstance(value, list | tuple) else value


def dump(**fields: object) -> str:
    """One object, on one line, with null for a number that is not finite.

    A name or a label that JSON has no form for is given as Python prints it.
    """
    try:
        return json.dumps(fields, allow_nan=False, default=str)
    except (TypeError, ValueError):  # Few documents have such a key or number, and looking for one is slow.
        return json.dumps(as_json(fields, (int, float, NoneType)), allow_nan=False, default=str)
