"""What the JSON of the commands and of the server share."""

import json
import math
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import Any

from sepset.inference.answers import Marginals
from sepset.inference.posterior import Posterior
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
