"""The part of sepset's JSON that only a dynamic model has: lags in scopes, and the static variables."""

from typing import Any

from sepset.formats.models.json_values import value_of
from sepset.model.annotations import Annotations
from sepset.model.factor import Factor
from sepset.model.variables import Name, Variables
from sepset.runtime.errors import ModelError
from sepset.temporal.dynamic_model import DynamicModel
from sepset.temporal.template import Lag

KIND = "dynamic"


def with_lags(entry: Any) -> Any:
    """A factor's entry, with each `{"lag": name, "steps": 2}` of its scope as a `Lag`."""
    if not (isinstance(entry, dict) and isinstance(entry.get("scope"), list)):
        return entry
    return entry | {"scope": list(map(_member_of, entry["scope"]))}


def has_lags(entry: Any) -> bool:
    """Whether a factor's entry, after `with_lags`, has a `Lag` in its scope."""
    scope = entry.get("scope") if isinstance(entry, dict) else None
    return isinstance(scope, list) and Lag in map(type, scope)


def _member_of(given: Any) -> Name:
    if not (isinstance(given, dict) and "lag" in given):
        return given
    if unknown := sorted(given.keys() - {"lag", "steps"}):
        raise ModelError(f"a lag has the unknown key {unknown[0][:40]!r}")
    return Lag(value_of(given["lag"]), given.get("steps", 1))


def spelled_scope(scope: tuple[Name, ...]) -> list[Any]:
    """A scope as JSON values. "steps" is omitted for a lag of one step."""
    return [
        {"lag": each.name} | ({"steps": each.steps} if each.steps > 1 else {})
        if isinstance(each, Lag)
        else each
        for each in scope
    ]


def dynamic_model(
    variables: Variables, factors: list[Factor], document: dict[str, Any], normalize: bool
) -> DynamicModel:
    """The model of a parsed file."""
    if others := sorted(
        document.keys() - {"version", "kind", "variables", "factors", "static", *Annotations._fields}
    ):
        raise ModelError(f"a dynamic model has no {others[0]!r}")
    if not isinstance(static := document.get("static", []), list):
        raise ModelError('"static" must be a list of names')
    return DynamicModel(variables, factors, value_of(static), normalize)
