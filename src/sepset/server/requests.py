"""The JSON body of a request, checked and turned into a model's own names and labels."""

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sepset.model.evidence import resolve
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.errors import EvidenceError, FormatError, ModelError, SepsetError, listing

SCENARIO_FIELDS = ("evidence", "likelihoods", "do")


class BadFinding(Exception):
    """The `cause` for which the model cannot take the finding on a `variable`. It never leaves the server."""

    def __init__(self, variable: Name, cause: SepsetError) -> None:
        super().__init__(str(cause))
        self.variable = variable


class ApiQuery(NamedTuple):
    """What a request says. Only some questions have a `target`, and a `label` of it."""

    evidence: dict[Name, Label]
    likelihoods: dict[Name, Any]
    do: dict[Name, Label]
    target: Name = None
    label: Label = None


class QueryReader:
    """JSON's keys are text, so each name and label is known by how it prints."""

    def __init__(self, variables: Variables) -> None:
        self._declared = variables
        self._variables = {name: variables[name] for name in variables if variables[name] is not float}
        self._names = _by_text(variables, "variables")
        for name, labels in self._variables.items():
            _by_text(labels, f"labels of {name!r}")

    def read(self, body: bytes, fields: Collection[str]) -> ApiQuery:
        """Raises `FormatError` for the wrong shape, and `BadFinding` for an unknown name or label."""
        document = _parsed(body)
        if unknown := [field for field in document if field not in fields]:
            raise FormatError(f"there is no field {unknown[0]!r}; the fields are {listing(fields)}")
        evidence, likelihoods, do = (self._by_name(document, field) for field in SCENARIO_FIELDS)
        for name, weights in likelihoods.items():
            if not isinstance(weights, list) or any(type(each) not in (int, float) for each in weights):
                raise FormatError(f"the likelihood of {name!r} must be a list of numbers")
        target = label = None
        if "target" in fields:
            if type(document.get("target")) not in (str, int):
                raise FormatError("'target' must be the name of a variable")
            target = self._name(document["target"])
            label = None if document.get("label") is None else self._label(target, document["label"])
        return ApiQuery(self._findings(evidence), likelihoods, self._findings(do), target, label)

    def _by_name(self, document: dict[str, Any], field: str) -> dict[Name, Any]:
        if not isinstance(entries := document.get(field, {}), dict):
            raise FormatError(f"{field!r} must be an object with the names of variables as keys")
        return {self._name(text): value for text, value in entries.items()}

    def _findings(self, given: dict[Name, Any]) -> dict[Name, Label]:
        findings: dict[Name, Label] = {}
        for name, value in given.items():
            if value is None and name in self._declared:
                continue
            if not isinstance(value, list):
                findings[name] = self._label(name, value)
            elif len(value) > len(self._variables.get(name, value)):
                raise EvidenceError(f"the list for {name!r} has more entries than the variable has labels")
            else:
                findings[name] = {self._label(name, each) for each in value}
            try:
                resolve(self._declared, {name: findings[name]})
            except SepsetError as cause:
                raise BadFinding(name, cause) from None
        return findings

    def _name(self, text: str | int) -> Name:
        return self._names.get(str(text), text)

    def _label(self, name: Name, value: Any) -> Label:
        if isinstance(value, str):
            return next((label for label in self._variables.get(name, ()) if str(label) == value), value)
        if not isinstance(value, int | float):
            raise FormatError(f"a label of {name!r} must be text or a number")
        return value


def _by_text(values: Iterable[Any], role: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for value in values:
        if (other := found.setdefault(str(value), value)) is not value:
            raise ModelError(f"the {role} {other!r} and {value!r} look the same as text; rename one")
    return found


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body or b"{}", object_pairs_hook=_without_repeats, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise FormatError("the body must be a JSON object")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is given twice")
    return found


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number in JSON")
