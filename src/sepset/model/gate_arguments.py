"""Between a gate as its maker gives it, in names and labels, and as a model keeps it, in states."""

from collections.abc import Collection, Mapping, Sequence, Set
from copy import deepcopy
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from sepset.model.gates import NOISY_KINDS, Gate
from sepset.model.rounding import misses_one
from sepset.model.variables import Index, Label, Name, state_of
from sepset.runtime.arrays import Floats, starts_of
from sepset.runtime.errors import ModelError, listing


def inputs_of(kind: str, child: Name, inputs: Any, arguments: Mapping[str, Any]) -> list[Name]:
    """The names of a gate's inputs, once all that needs no labels has been checked."""
    place = f"the {kind} gate of {child!r}"
    if kind not in NOISY_KINDS and hasattr(inputs, "tolist"):
        inputs = inputs.tolist()
    if (kind in NOISY_KINDS) != hasattr(inputs, "items"):
        wanted = "a mapping from each input to its numbers" if kind in NOISY_KINDS else "a list of inputs"
        raise ModelError(f"{place} needs {wanted}, not {type(inputs).__name__}")
    if isinstance(inputs, str | bytes | set | frozenset) or not hasattr(inputs, "__iter__"):
        raise ModelError(f"{place} needs a list of inputs, not {inputs!r}")
    names = [name for name, _ in inputs.items()] if kind in NOISY_KINDS else list(inputs)
    if not names:
        raise ModelError(f"{place} needs at least one input")
    if kind == "noisy_or":
        chances = [(repr(name), chance) for name, chance in inputs.items()]
        for name, chance in [*chances, ("the leak", arguments["leak"])]:
            if not (isinstance(chance, float | Real) and 0 <= float(chance) <= 1):
                raise ModelError(f"in {place}, {name} has {chance!r}, which is not a probability")
    levels = arguments.get("levels")
    if levels is not None and (isinstance(levels, str | bytes | Set) or not isinstance(levels, Collection)):
        raise ModelError(f"in {place}, levels= must be a list from weakest to strongest, not {levels!r}")
    count = arguments.get("k", 1)
    if not isinstance(count, Integral) or isinstance(count, bool) or not 1 <= int(count) <= len(names):
        raise ModelError(f"in {place}, k must be a whole number from 1 to {len(names):,}, not {count!r}")
    return names


def kept_arguments(kind: str, inputs: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """What `gate_over` takes, sharing nothing that the caller could still change."""
    if kind in NOISY_KINDS:
        arguments["probabilities"] = [numbers for _, numbers in inputs.items()]
    if hasattr(arguments.get("on"), "items"):
        arguments["on"] = dict(arguments["on"].items())
    return deepcopy(arguments) if kind == "noisy_max" else arguments


def gate_over(
    kind: str, scope: Sequence[Name], labels: Sequence[Index], arguments: Mapping[str, Any]
) -> Gate:
    """The gate that some arguments describe, given the labels of each variable of its scope."""
    try:
        if kind == "noisy_max":
            return _noisy_max(scope, labels, **arguments)
        if len(labels[-1].values) != 2:
            raise ModelError(f"the child needs two labels, and has {listing(labels[-1].values)}")
        *on, child_on = _present_states(scope, labels, arguments["on"])
    except ModelError as error:
        raise ModelError(f"in the {kind} gate of {scope[-1]!r}, {error}") from None
    threshold = {"noisy_or": 0, "any_of": 1, "all_of": len(on)}.get(kind, arguments.get("k"))
    cardinalities = tuple([len(index.values) for index in labels[:-1]])
    gate = _certain_gate(kind, cardinalities, tuple(on), child_on, int(threshold or 0))
    if kind != "noisy_or":
        return gate
    chances, leak = np.array(arguments["probabilities"], float), arguments["leak"]
    effects = gate.effects.copy()
    effects[gate.effects[:, 1] > 0] = np.array([1 - chances, chances]).T
    return gate._replace(effects=effects, leak=np.array([1 - float(leak), leak], float))


@lru_cache(256)
def _certain_gate(
    kind: str, cardinalities: tuple[int, ...], on: tuple[int, ...], child_on: int, threshold: int
) -> Gate:
    """A gate with no noise. A large model has few different ones, and they share their arrays."""
    counts, states = np.array(cardinalities), np.array(on)
    chances = np.zeros(counts.sum())
    chances[starts_of(counts)[:-1] + states] = 1
    effects, outputs = np.column_stack([1 - chances, chances]), np.array([1 - child_on, child_on])
    return Gate(kind, counts, states, effects, np.array([1.0, 0.0]), outputs, threshold)


def arguments_of(gate: Gate, labels: Sequence[Index]) -> dict[str, Any]:
    """What `gate_over` takes to make a gate again, with `on` as a list that follows the scope."""
    child = labels[-1].values
    if gate.kind == "noisy_max":
        numbers, levels = [rows.tolist() for rows in gate.rows()], [child[at] for at in gate.outputs.tolist()]
        return {"probabilities": numbers, "leak": gate.leak.tolist(), "levels": levels}
    states = [*gate.on.tolist(), gate.outputs.item(1)]
    arguments: dict[str, Any] = {
        "on": [index.values[state] for index, state in zip(labels, states, strict=True)]
    }
    if gate.kind == "noisy_or":
        *arguments["probabilities"], arguments["leak"] = gate.parameters().tolist()
    return arguments | ({"k": gate.threshold} if gate.kind == "at_least" else {})


def realigned(gate: Gate, scope: Sequence[Name], own: Sequence[Index], wanted: Sequence[Index]) -> Gate:
    """A gate over its `own` labels, with each variable's states in the `wanted` order if it has those."""
    orders = []
    for name, old, new in zip(scope, own, wanted, strict=True):
        if len(old.values) != len(new.values):
            raise ModelError(f"the gate of {scope[-1]!r} was made for {name!r} with {listing(old.values)}")
        order = [old.find(label) for label in new.values]
        orders.append(list(range(len(order))) if -1 in order else order)
    return gate.reordered(orders)


def describe_gate(kind: str, scope: Sequence[Name], arguments: Mapping[str, Any]) -> str:
    """A gate in one line."""
    inputs = listing(scope[:-1])
    if kind == "noisy_or":
        chances = zip(scope[:12], arguments["probabilities"], strict=False)
        pairs = [f"{name!r} {chance:.6g}" for name, chance in chances]
        inputs = ", ".join([*pairs, *["..."] * (len(scope) > 13), f"leak {arguments['leak']:.6g}"])
    count = f"{arguments['k']} of " if "k" in arguments else ""
    return f"<{kind} gate of {scope[-1]!r}: {count}{inputs}>"


def _present_states(scope: Sequence[Name], labels: Sequence[Index], on: Any) -> list[int]:
    """The state in which each variable is present, by the argument `on=`."""
    if isinstance(on, Mapping) and (strangers := on.keys() - set(scope)):
        raise ModelError(f"on= names {listing(strangers)}, which is not one of its variables")
    states = []
    for name, index in zip(scope, labels, strict=True):
        label = on.get(name) if isinstance(on, Mapping) else on
        if label is None:
            if len(index.values) != 2 or set(index.values) != {0, 1}:
                raise ModelError(
                    f"say with on= which label of {name!r} means present: {listing(index.values)}"
                )
            label = index.values[list(index.values).index(1)]
        states.append(state_of(name, index, label))
    return states


def _noisy_max(
    scope: Sequence[Name], labels: Sequence[Index], probabilities: list[Any], leak: Any, levels: Any
) -> Gate:
    child, count = scope[-1], len(labels[-1].values)
    outputs = (
        list(range(count)) if levels is None else [state_of(child, labels[-1], label) for label in levels]
    )
    if sorted(outputs) != list(range(count)):
        raise ModelError(f"levels= must list each of {listing(labels[-1].values)} once")
    no_effect, effects = np.eye(count)[0], []

    def row(given: Any, owner: str) -> Floats:
        if hasattr(given, "items"):
            by_state = {state_of(child, labels[-1], label): chance for label, chance in given.items()}
            given = [by_state.get(state, 0) for state in outputs]
        try:
            chances = np.array(given, np.float64)
        except (TypeError, ValueError):
            chances = np.empty(0)
        if chances.shape != (count,) or not chances.min() >= 0 or misses_one(chances, np.array([count]))[0]:
            raise ModelError(
                f"{owner} needs a probability for each of {count} levels, adding up to 1, not {given!r}"
            )
        return chances if abs(chances.sum() - 1) < 1e-14 else chances / chances.sum()

    for name, index, given in zip(scope, labels, probabilities, strict=False):
        if hasattr(given, "columns"):
            given = dict(given.iterrows())
        if isinstance(given, Mapping):
            by_state: dict[int, Label] = {state_of(name, index, label): each for label, each in given.items()}
            given = [by_state.get(state, no_effect) for state in range(len(index.values))]
        if not isinstance(given, Sequence | np.ndarray) or len(given) != len(index.values):
            raise ModelError(
                f"{name!r} needs a row for each of {listing(index.values)}, or a mapping from them"
            )
        effects += [
            row(each, f"{name!r} = {label!r}") for label, each in zip(index.values, given, strict=True)
        ]
    start = no_effect if leak is None else row(leak, "the leak")
    counts = np.array([len(index.values) for index in labels[:-1]])
    return Gate("noisy_max", counts, np.zeros_like(counts), np.array(effects), start, np.array(outputs))
