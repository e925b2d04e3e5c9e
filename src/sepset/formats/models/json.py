"""sepset's own JSON, which holds any model exactly, and JSON evidence."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sepset.decisions.network import DecisionNetwork, with_notes
from sepset.formats.models import json_decisions, json_time
from sepset.formats.models.diagrams import Network, drawing_of
from sepset.formats.models.json_counts import KEYS as COUNT_KEYS, count_sections, read_counts
from sepset.formats.models.json_gates import gate_entry, read_gate
from sepset.formats.models.json_tables import flat_tables, split_tables
from sepset.formats.models.json_values import check_keys, dump, dump_labels, labels_of, value_of, values_of
from sepset.formats.models.validation import report_saved
from sepset.formats.numbers import parse_weights
from sepset.formats.source import Source
from sepset.inference.possible import with_undefined_rows
from sepset.model.annotations import BY_VARIABLE, Annotations
from sepset.model.bayesian import FamilyError
from sepset.model.evidence import resolve
from sepset.model.factor import Factor, GateFactor
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import Intervals
from sepset.model.model import (
    Model,
    annotated,
    annotations_of,
    assemble,
    gates_of,
    outline_of,
    scopes_of,
    with_saved_evidence,
)
from sepset.model.variables import Index, Label, Name, Variables
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.temporal.dynamic_model import DynamicModel

# A file is written with the lowest version that has every feature that it uses.
_VERSIONS = (1, 2, 3)
_KINDS = ("markov", "bayesian", "decision", json_time.KIND)
_SCOPE_KEY = re.compile(r'"scope"\s*:')
_TINY_NUMBER = re.compile(r"(?<=[\[,:\s])[0-9]++\.?[0-9]*+[eE]-[0-9]{3,}")
# A pattern that begins with a fixed character is searched for a hundred times quicker.
_TINY_EXPONENT = re.compile(r"-(?<=[0-9.][eE]-)[0-9]{3}")


def read_json(source: Source, normalize: bool) -> Network | DynamicModel:
    """Keys that this version does not know are refused, so that a slip in one cannot go unnoticed."""
    _refuse_underflow(source)
    model, document = _read_at_once(source, normalize) or _read_factor_by_factor(source, normalize)
    network: Network | DynamicModel = model
    if isinstance(model, Model) and _kind_of(document) == "decision":
        with _section(source, "utilities", "list tables of numbers"):
            utilities = json_decisions.read_utilities(document.get("utilities", []))
        with _section(source, "decisions", "list [name, observations] pairs"):
            network = json_decisions.read_decisions(model, utilities, document, normalize)
    drawing = drawing_of(network)
    for part in Annotations._fields:
        # In version 1 a comment may be anything.
        if part in document and (part != "comment" or isinstance(document[part], str)):
            with _section(source, part, "map names to values"):
                is_pairs = part in BY_VARIABLE and isinstance(document[part], list)
                annotated(drawing, {part: dict(value_of(document[part])) if is_pairs else document[part]})
    if isinstance(model, DynamicModel):
        return model
    if "counts" in document:
        with _section(source, "counts", "map names to tables of numbers"):
            if not isinstance(network, Model):
                raise ModelError('a decision network has no "counts"')
            read_counts(model, document)
    if findings := _findings(source, document.get("evidence", {}), outline_of(model).variables):
        report_saved(partial(source.error, source.text.rfind('"evidence"')), findings)
    if isinstance(network, DecisionNetwork):
        return with_notes(network, annotations_of(drawing), findings)
    return with_saved_evidence(model, findings)


def _kind_of(document: dict[str, Any]) -> str:
    """A file that has decisions or utilities need not say its kind."""
    usual = "markov" if document.keys().isdisjoint(json_decisions.KEYS) else "decision"
    return str(document.get("kind", usual)).strip().lower()


@contextmanager
def _section(source: Source, key: str, rule: str) -> Iterator[None]:
    """Report a fault at the line of a key. If the model does not say what is wrong, the key's `rule` does."""
    try:
        yield
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = str(error) if isinstance(error, ModelError) else f'"{key}" must {rule}'
        # A variable may be named as a key is. The first two sections come before any such name.
        find = source.text.find if key in ("variables", "factors") else source.text.rfind
        raise source.error(max(0, find(f'"{key}"')), cause) from None


def _refuse_underflow(source: Source) -> None:
    for exponent in _TINY_EXPONENT.finditer(source.text):
        start = exponent.start() - 1
        while start and source.text[start - 1] in "0123456789.":
            start -= 1
        if (found := _TINY_NUMBER.match(source.text, start)) and (fault := parse_weights([found[0]])[1]):
            raise source.error(start, f"the file {fault}")


def _read_at_once(source: Source, normalize: bool) -> tuple[Model, dict[str, Any]] | None:
    """The fast reader: the model and the parsed file, or None if the file is unusual or invalid."""
    outline, texts = split_tables(source.text)
    try:
        document, variables = _document(source._replace(text=outline))
        if (kind := _kind_of(document)) == json_time.KIND or variables.real:
            return None
        tables = flat_tables(variables, document["factors"], texts)
        return assemble(variables, tables, kind == "bayesian", normalize), document
    except (ValueError, OverflowError, RecursionError):
        return None


def _read_factor_by_factor(source: Source, normalize: bool) -> tuple[Model | DynamicModel, dict[str, Any]]:
    """The slow reader: the model and the parsed file. It takes any file, and gives an error's line."""
    document, variables = _document(source)
    places = [found.start() for found in _SCOPE_KEY.finditer(source.text)]
    factors, kind = [], _kind_of(document)
    is_dynamic, is_bayesian = kind == json_time.KIND, kind == "bayesian"
    for number, entry in enumerate(document["factors"]):
        place = places[number] if number < len(places) else 0
        try:
            entry = json_time.with_lags(entry)
            if not is_dynamic and json_time.has_lags(entry):
                raise ModelError('a model with lags needs "kind": "dynamic"')
            factors.append(_factor(entry, f"factor {number}"))
        except (ModelError, RecursionError) as error:
            raise source.error(place, str(error)) from None
    if is_dynamic:
        with _section(source, "factors", "be the tables of a dynamic model"):
            return json_time.dynamic_model(variables, factors, document, normalize), document
    try:
        conditional = (each if isinstance(each, Gaussian) else with_undefined_rows(each) for each in factors)
        model = (
            Model.bayesian(variables, conditional, normalize) if is_bayesian else Model(variables, factors)
        )
    except ModelError as error:
        number = _factor_at_fault(variables, factors, is_bayesian, error)
        raise source.error(next(islice(places, number, None), 0), str(error)) from None
    return model, document


def _factor(entry: Any, what: str) -> Factor:
    keys = entry.keys() - {"comment"} if isinstance(entry, dict) else set()
    if "gate" in keys:
        return read_gate(entry, what)
    if keys & {"mean", "sd"}:
        check_keys(entry, what, {"scope", "mean", "sd"}, {"comment"})
        *parents, child = Factor.blank(value_of(entry["scope"])).scope or [None]
        return Gaussian(parents, child, entry["mean"], entry["sd"])
    if keys == {"scope"}:
        return Factor.blank(value_of(entry["scope"]))
    check_keys(entry, what, {"scope", "log_table" if "log_table" in keys else "table"}, {"comment"})
    if "table" in keys:
        return Factor(value_of(entry["scope"]), entry["table"])
    return Factor.from_log(value_of(entry["scope"]), _logs(entry["log_table"]))


def _document(source: Source) -> tuple[dict[str, Any], Variables]:
    """The whole file, once its outline has been checked, and its variables."""
    document = _parse(source)
    try:
        _check_outline(document)
    except ModelError as error:
        raise source.error(0, str(error)) from None
    with _section(source, "variables", "map each name to its labels or their count"):
        return document, declared_variables(document["variables"])


def _check_outline(document: Any) -> None:
    if isinstance(document, dict) and document.get("version", 1) not in (*_VERSIONS, *map(str, _VERSIONS)):
        raise ModelError(
            f"the file is of version {document['version']!r}, and this sepset reads up to {_VERSIONS[-1]}"
        )
    optional = {"kind", "evidence", *COUNT_KEYS, "static", *Annotations._fields, *json_decisions.KEYS}
    check_keys(document, "the model", {"version", "variables", "factors"}, optional)
    if (kind := _kind_of(document)) != "decision" and not document.keys().isdisjoint(json_decisions.KEYS):
        raise ModelError('a model with decisions or utilities needs "kind": "decision"')
    if kind != json_time.KIND and "static" in document:
        raise ModelError('a model with static variables needs "kind": "dynamic"')
    if kind not in _KINDS or not isinstance(document["factors"], list):
        raise ModelError(f'"kind" must be one of {listing(_KINDS)}, and "factors" must be a list')


def declared_variables(declared: Any) -> Variables:
    """The declared variables. Label lists with equal reprs are shared, so 1, 1.0 and true stay distinct."""
    pairs = list(declared.items() if isinstance(declared, dict) else declared)
    names = Index(tuple(values_of(name for name, _ in pairs)))
    if names.repeated():
        raise ModelError("a variable is declared twice")
    firsts: dict[str, int] = {}
    alike = [firsts.setdefault(repr(labels), at) for at, (_, labels) in enumerate(pairs)]
    distinct = Variables.declare({names.values[at]: labels_of(pairs[at][1]) for at in firsts.values()})
    sources = np.searchsorted(list(firsts.values()), alike)
    within_limit = Variables.numbered(distinct.cardinalities[sources])
    return Variables(names, [distinct.labels[at] for at in sources.tolist()], within_limit.cardinalities)


def _factor_at_fault(
    variables: Variables, factors: list[Factor], is_bayesian: bool, error: ModelError
) -> int:
    if isinstance(error, FamilyError):
        child = (variables.names[error.child],)
        return next((number for number, factor in enumerate(factors) if factor.scope[-1:] == child), 0)
    for number, factor in enumerate(factors):
        try:
            Model(variables, [factor])
        except ModelError:
            return number
    return next((number for number, factor in enumerate(factors) if is_bayesian and not factor.scope), 0)


def read_json_evidence(source: Source, model: Model) -> dict[Name, Label]:
    """An object with a label, or a list of labels that may hold, for each variable. Keys spell names."""
    return _findings(source, _parse(source), scopes_of(model).variables)


def _findings(source: Source, document: object, variables: Variables) -> dict[Name, Label]:
    if not isinstance(document, dict):
        raise source.error(0, "expected an object with a label for each observed variable")
    findings, names = {}, {str(name): name for name in variables} if document else {}
    for key, given in document.items():
        name = key if key in variables else names.get(key, key)
        try:
            label = value_of(given)
            is_set = isinstance(label, tuple) and label not in variables.get(name, ())
            findings[name] = set(label) if is_set else label
            resolve(variables, {name: findings[name]}, allows_missing=False)
        except (EvidenceError, ModelError, TypeError, RecursionError) as error:
            raise source.error(
                max(0, source.text.find(json.dumps(key, ensure_ascii=False))), str(error)
            ) from None
    return findings


def write_json(model: Network | DynamicModel) -> Iterator[str]:
    """A line for each variable and each factor."""
    variables = model.variables
    if isinstance(model, DynamicModel):
        kind, notes, saved = json_time.KIND, dict[str, Any](static=model.static), {}
    else:
        kind = _KINDS[model.is_bayesian] if isinstance(model, Model) else "decision"
        notes, saved = {}, model.saved_evidence
    notes |= annotations_of(drawing_of(model))._asdict()
    notes = {part: given for part, given in notes.items() if given}
    counts = count_sections(model) if isinstance(model, Model) else {}
    declared: list[Any] = list(variables.values())
    has_more = counts or notes.keys() - {"comment"} or Intervals in map(type, declared)
    is_new = not isinstance(model, Model) or gates_of(model) or has_more
    has_means = float in declared or any(getattr(labels, "means", None) for labels in declared)
    version = 3 if "case_counts" in counts or has_means else 2 if is_new else 1
    yield f'{{\n  "version": {version},\n  "kind": "{kind}",\n'
    yield f'  "variables": {_by_name(variables, dump_labels)},\n  "factors": ['
    for number, factor in enumerate(model.factors):
        if isinstance(factor, GateFactor):
            table = gate_entry(factor)
        elif isinstance(factor, Gaussian) and not factor.is_blank:
            table = {"mean": factor.mean.tolist(), "sd": factor.sd.tolist()}
        elif factor.is_log:
            logs = factor.log_values.astype(object)
            logs[factor.log_values == -np.inf] = None
            table = {"log_table": logs.tolist()}
        else:
            table = {} if factor.is_blank else {"table": factor.values.tolist()}
        entry = {"scope": json_time.spelled_scope(factor.scope), **table}
        yield f"{',' if number else ''}\n    {dump(entry)}"
    yield "\n  ]"
    if isinstance(model, DecisionNetwork):
        yield from json_decisions.write_decisions(model)
    for key, section in counts.items():
        yield f',\n  "{key}": {_by_name(section, dump) if isinstance(section, dict) else dump(section)}'
    for part, given in notes.items():
        yield f',\n  "{part}": {_by_name(given, dump) if part in BY_VARIABLE else dump(given)}'
    if saved:
        findings = {
            str(name): list(given) if isinstance(given, set) else given for name, given in saved.items()
        }
        yield f',\n  "evidence": {dump(findings)}'
    yield "\n}\n"


def _by_name(entries: Mapping[Name, Any], spell: Callable[[Any], str]) -> str:
    """An object or, if some name is not text, a list of pairs."""
    is_object = all(type(name) is str for name in entries)
    opening, form, closing = ("{", "{}: {}", "}") if is_object else ("[", "[{}, {}]", "]")
    lines = ",\n    ".join(form.format(dump(name), spell(value)) for name, value in entries.items())
    return f"{opening}\n    {lines}\n  {closing}"


def _parse(source: Source) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError(f"a key is given twice among {listing(mapping)}")
        return mapping

    try:
        return json.loads(source.text, object_pairs_hook=distinct)
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"is not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise source.error(
            0, "is nested too deeply" if isinstance(error, RecursionError) else str(error)
        ) from None


def _logs(given: Any) -> Any:
    return list(map(_logs, given)) if isinstance(given, list) else -math.inf if given is None else given
