"""Turn what was typed into lists, and into a model's own names and labels, which may be numbers."""

import csv
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import TypeVar

from sepset.decisions.network import DecisionNetwork, chance_model_of
from sepset.formats import load_decomposition
from sepset.formats.numbers import parse_weights
from sepset.formats.source import extension
from sepset.inference.settings import METHODS
from sepset.model.cells import state_observed
from sepset.model.evidence import resolve
from sepset.model.model import Model, outline_of
from sepset.model.notation import is_numeral
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.errors import EvidenceError, ModelError

Subject = TypeVar("Subject", Model, DecisionNetwork)


def name_of(model: Model, text: str) -> Name:
    """The variable that `text` spells. If there is none, the text, for the library to report."""
    return _spelled(text, model.variables)


def names_of(model: Model, texts: Iterable[str]) -> list[Name]:
    """The variables that some texts spell, each once."""
    return list(dict.fromkeys(name_of(model, text) for text in texts))


def items_of(text: str) -> list[str]:
    """Split a comma-separated list, and trim its items. Quotes protect a comma."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


def lists_by_name(arguments: list[str] | None, form: str) -> Iterator[tuple[str, list[str]]]:
    """The name and the items of each argument of a `form` such as COLUMN=LABEL."""
    for argument in arguments or ():
        name, equals, listed = argument.partition("=")
        if not (equals and listed):
            raise ModelError(f"expected {form},..., not {argument!r}")
        yield name.strip(), items_of(listed)


def columns_of(variables: Variables, arguments: Iterable[str]) -> dict[str, Name]:
    """Parse `COLUMN=VAR` arguments into each column's variable."""
    parts = [argument.rpartition("=") for argument in arguments]
    if wrong := [name for _, equals, name in parts if not equals]:
        raise EvidenceError(f"expected COLUMN=VAR, not {wrong[0]!r}")
    return {column.strip(): _spelled(name, variables) for column, _, name in parts}


def order_of(model: Model, text: str | None, encoding: str | None = None) -> list[Name] | str | None:
    """A method, a PACE `.td` file, or variables with commas between them."""
    if text and extension(text) == ".td" and text.rpartition(",")[2].strip() not in model.variables:
        return list(load_decomposition(text, model, encoding=encoding))
    if text is None or text in METHODS or ("," not in text and name_of(model, text) not in model.variables):
        return text
    return [name_of(model, part) for part in text.split(",")]


def findings_of(
    model: Model, given: Iterable[tuple[Name, Label]], single: Iterable[str], one_of: Iterable[str]
) -> dict[Name, Label]:
    """`VAR=LABEL` and `VAR=LABEL,LABEL` arguments, added to findings that files gave."""
    findings: dict[Name, Label] = {}
    typed = [(name, _finding(model, name, text)) for name, text in _split(model, single, "VAR=LABEL")]
    for name, text in _split(model, one_of, "VAR=LABEL,LABEL"):
        parts = next(csv.reader([text], skipinitialspace=True), [])  # Quotes protect a comma in a label.
        typed.append((name, {_finding(model, name, part) for part in parts}))
    for name, finding in [*given, *typed]:
        if findings.setdefault(name, finding) != finding:
            raise EvidenceError(f"{name!r} is given as both {findings[name]!r} and {finding!r}")
    return findings


def likelihoods_of(model: Model, arguments: Iterable[str]) -> dict[Name, list[float]]:
    """Parse `VAR=WEIGHT,WEIGHT` arguments into each variable's likelihood."""
    likelihoods: dict[Name, list[float]] = {}
    for name, text in _split(model, arguments, "VAR=WEIGHT,WEIGHT"):
        weights, fault = parse_weights(text.replace(",", " ").split())
        if fault:
            raise EvidenceError(f"the likelihood of {name!r} {fault}")
        if likelihoods.setdefault(name, weights.tolist()) != weights.tolist():
            raise EvidenceError(f"{name!r} is given two different likelihoods")
    return likelihoods


def intervened(subject: Subject, arguments: Iterable[str] | None) -> Subject:
    """A model or a decision network after `--do VAR=LABEL` arguments."""
    named = chance_model_of(subject) if isinstance(subject, DecisionNetwork) else subject
    return subject.do(findings_of(named, (), arguments, ())) if arguments else subject


def _finding(model: Model, name: Name, text: str) -> Label:
    """The label that a text stands for. A number stays one where its label might be taken for another."""
    variables = outline_of(model).variables
    variable = variables.position(name)
    if variables.labels[variable].is_real:
        return resolve(variables, {name: text}, allows_missing=False).measured[variable]
    label = variables.labels[variable].values[state_observed(variables, variable, text)]
    return text if variables.labels[variable].bins and is_numeral(str(label)) else label


def _split(model: Model, arguments: Iterable[str], form: str) -> Iterator[tuple[Name, str]]:
    """Split each argument at the first '=' after a variable's name. Names and labels may contain '='."""
    for argument in arguments:
        cuts = [at for at, letter in enumerate(argument) if letter == "="]
        if not cuts:
            raise EvidenceError(f"expected {form}, not {argument!r}")
        cut = next((at for at in cuts if name_of(model, argument[:at]) in model.variables), cuts[0])
        variables = outline_of(model).variables
        yield variables.names[variables.position(name_of(model, argument[:cut]))], argument[cut + 1 :]


def _spelled(text: str, known: Collection[Name]) -> Name:
    trimmed = text.strip()
    readings = [text, trimmed, *([int(trimmed)] if trimmed.isdecimal() and len(trimmed) < 19 else [])]
    # Any other name, such as a tuple, is typed as it is printed.
    printed = (name for name in known if str(name) == trimmed)
    return next(chain((reading for reading in readings if reading in known), printed), readings[-1])
