"""A gate as an entry of a JSON file's factors: its kind, and the arguments that make it."""

from typing import Any

from sepset.formats.models.json_values import check_keys, value_of
from sepset.model.factor import Factor, GateFactor, gate_in
from sepset.model.gate_arguments import arguments_of
from sepset.model.gates import NOISY_KINDS
from sepset.model.variables import Index
from sepset.runtime.errors import ModelError, listing

# Each kind's needed keys, and its optional ones with their defaults.
_KEYS: dict[str, tuple[set[str], dict[str, Any]]] = {
    "noisy_or": ({"probabilities"}, {"leak": 0.0, "on": None}),
    "noisy_max": ({"probabilities"}, {"leak": None, "levels": None}),
    "any_of": (set(), {"on": None}),
    "all_of": (set(), {"on": None}),
    "at_least": ({"k"}, {"on": None}),
}


def read_gate(entry: dict[str, Any], what: str) -> GateFactor:
    """The gate of an entry, which errors call `what`."""
    if not isinstance(kind := entry["gate"], str) or kind not in _KEYS:
        raise ModelError(f'"gate" must be one of {listing(_KEYS)}')
    needed, optional = _KEYS[kind]
    check_keys(entry, what, {"scope", "gate", *needed}, {"comment", *optional})
    scope = value_of(entry["scope"])
    if not isinstance(scope, tuple) or len(Factor.blank(scope).scope) < 2:  # Which checks the names.
        raise ModelError("a gate's scope must list its inputs and then its child")
    arguments = {key: value_of(entry[key]) if key in entry else usual for key, usual in optional.items()}
    if isinstance(arguments.get("on"), tuple):
        arguments["on"] = _paired(scope, arguments["on"], '"on" needs a label for each variable of the scope')
    inputs: Any = scope[:-1]
    if kind in NOISY_KINDS:
        inputs = _paired(inputs, entry["probabilities"], '"probabilities" needs an item for each input')
    return GateFactor(kind, scope[-1], inputs, **arguments, **({"k": entry["k"]} if "k" in entry else {}))


def _paired(names: tuple[Any, ...], items: Any, rule: str) -> dict[Any, Any]:
    if not isinstance(items, list | tuple) or len(items) != len(names):
        raise ModelError(f"in a gate, {rule}")
    return dict(zip(names, items, strict=True))


def gate_entry(factor: GateFactor) -> dict[str, Any]:
    """What follows the scope in the entry of a model's gate."""
    return {"gate": factor.kind, **arguments_of(gate_in(factor), list(map(Index, factor.labels)))}
