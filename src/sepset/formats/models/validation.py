"""The one place where the nodes that a reader found are checked and made a Bayesian network."""

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.formats.models.originals import decoded, in_properties, key_of, restored
from sepset.formats.numbers import parse_weights
from sepset.formats.source import MOST_ENTRIES
from sepset.inference.possible import with_undefined_rows
from sepset.model.annotations import Pair
from sepset.model.bayesian import FamilyError
from sepset.model.factor import Factor
from sepset.model.intervals import intervals_between
from sepset.model.model import Model, annotated, assemble, with_saved_evidence
from sepset.model.tables import Tables, labelled, table_shape
from sepset.model.variables import Index, Name, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import FormatError, ModelError, listing

# Makes an error at some place in a file.
Fault: TypeAlias = Callable[[str], FormatError]

CHANCE, DECISION, UTILITY = "chance", "decision", "utility"

_MOST_PARENTS = 60
_POSITION = re.compile(r'\s*"?\s*position\s*=[\s"]*\(([^()]*)\)', re.IGNORECASE)
# Why a file of aGrUM's is refused when a node has several parents.
UNCLEAR_PARENT_ORDER = (
    "suggests that aGrUM wrote this file, and aGrUM lays out parents in the reverse of the standard order. "
    "Choose with parent_order='reversed' or 'standard'"
)


class Family(NamedTuple):
    """A node's parents, and how to make its table, child fastest, once every node's labels are known.

    `table` gets the variables and the scope. It may raise a `ModelError`, to be reported at `fault`.
    It is None where the file gives the parents and no numbers, which makes a blank factor. That of a gate
    gives a factor.
    """

    child: str
    parents: list[str]
    table: Callable[[Variables, list[int]], Floats | Factor] | None
    fault: Fault
    is_gate: bool = False


class Notes(NamedTuple):
    """What a file says of a node or a network for people. `originals` is sepset's own property."""

    title: str = ""
    comment: str = ""
    originals: str = ""
    position: Pair | None = None
    size: Pair | None = None


_NO_NOTES = Notes()


class FileNode(NamedTuple):
    """A variable, with the label of any finding that was saved on it, and the words of any bounds.

    `listed` is the order of its labels in the file's tables, where that is another.
    """

    name: str
    labels: list[str]
    fault: Fault
    finding: str | set[str] | None = None
    notes: Notes = _NO_NOTES
    bounds: Sequence[str] = ()
    listed: Sequence[str] = ()
    kind: str = CHANCE


def build_network(
    nodes: Sequence[FileNode],
    families: Sequence[Family],
    fault: Fault,
    normalize: bool,
    notes: Notes = _NO_NOTES,
) -> Model:
    """Check a file's nodes and families, and build the Bayesian network. They may come in any order."""
    variables = listed = _variables_of(nodes, fault)
    if any(node.listed for node in nodes):
        listed = Variables.declare({node.name: node.listed or node.labels for node in nodes})
    scopes, room = [], MOST_ENTRIES
    for family in families:
        try:
            scopes.append(
                variables.positions([*family.parents, family.child], f"the table of {family.child!r}")
            )
        except ModelError as error:
            raise family.fault(str(error)) from None
        if family.is_gate:
            continue
        has_too_many = len(family.parents) > _MOST_PARENTS
        if has_too_many or (room := room - math.prod(table_shape(variables, scopes[-1]))) < 0:
            raise family.fault(
                f"the limit is {MOST_ENTRIES:,} entries in all, and {_MOST_PARENTS} parents for a node"
            )
    tables = []
    for family, scope in zip(families, scopes, strict=True):
        try:
            tables.append(family.table(listed, scope) if family.table else None)
        except ModelError as error:
            raise family.fault(f"the table of {family.child!r} {error}") from None
    tables_of: dict[Name, Family] = {}
    for family in families:
        if tables_of.setdefault(family.child, family) is not family:
            raise family.fault(f"{family.child!r} has two tables")
    for node in nodes:
        if node.name not in tables_of:
            raise node.fault(f"{node.name!r} has no table; is the file cut short?")
    findings = {node.name: node.finding for node in nodes if node.finding is not None}
    try:
        model = _network_of(variables, listed, scopes, tables, normalize)
    except FamilyError as error:
        raise tables_of[variables.names[error.child]].fault(str(error)) from None
    try:
        model = _with_notes(with_saved_evidence(model, findings), nodes, notes)
    except ModelError as error:
        raise fault(str(error)) from None
    if findings:
        first = next(node for node in nodes if node.name in findings)
        report_saved(first.fault, model.saved_evidence)
    return model


def _with_notes(model: Model, nodes: Sequence[FileNode], own: Notes) -> Model:
    """The model with its titles, comments and positions, and the real names in place of generated ids."""
    changes: dict[str, Any] = {"titles": {}, "comments": {}, "positions": {}, "sizes": {}}
    names, labels = {}, {}
    for node in nodes:
        if node.notes == _NO_NOTES:
            continue
        name, originals = node.name, decoded(node.notes.originals)
        if originals:
            names[name] = restored(originals, "name", name)
            labels[name] = {label: restored(originals, "label", label) for label in node.labels}
        title = restored(originals, "title", node.notes.title)
        changes["titles"][name] = None if title == names.get(name, name) else title
        changes["comments"][name] = restored(originals, "comment", node.notes.comment)
        changes["positions"][name], changes["sizes"][name] = node.notes.position, node.notes.size
    places = changes["positions"].values()
    if len(places) == len(nodes) > 1 and len(set(places)) == 1:
        changes["positions"] = changes["sizes"] = {}  # A program with no layout puts them all at one point.
    for part, shown in (("title", own.title), ("comment", own.comment)):
        changes[part] = restored(decoded(own.originals), part, shown)
    model = annotated(model, changes)
    return model.rename(names, labels) if names else model


def pair_in(words: Sequence[str]) -> Pair | None:
    """Two words as coordinates, or None if they are not. A bad position is no error."""
    try:
        x, y = map(float, words)
    except ValueError:
        return None
    return (x, y) if max(abs(x), abs(y)) < 1e9 and not math.isnan(x + y) else None


def notes_in(properties: Sequence[str]) -> Notes:
    """The position and original names among the `key = value` properties of BIF or XMLBIF."""
    if not properties:
        return _NO_NOTES
    found = next(filter(None, map(_POSITION.match, properties)), None)
    position = pair_in(found[1].replace(",", " ").split()) if found else None
    return Notes(originals=in_properties(properties), position=position)


def _network_of(
    variables: Variables,
    listed: Variables,
    scopes: list[list[int]],
    tables: list[Floats | Factor | None],
    normalize: bool,
) -> Model:
    given = [table for table in tables if isinstance(table, np.ndarray)]
    if len(given) == len(tables) and listed is variables:
        packed = Tables.pack(scopes, given)
        with suppress(FamilyError):  # The way below allows undefined rows, or else raises the same.
            return assemble(variables, packed, bayesian=True, normalize=normalize)
    factors = []
    for scope, table in zip(scopes, tables, strict=True):
        if isinstance(table, np.ndarray):
            factors.append(labelled(listed, scope, table.ravel(), False))
        else:
            factors.append(Factor.blank(variables.named(scope)) if table is None else table)
    return Model.bayesian(variables, map(with_undefined_rows, factors), normalize)


def report_saved(fault: Fault, findings: Mapping[Name, object]) -> None:
    """Say that a file has findings, since a tool that showed it would have applied them."""
    advice = "they apply only if you give model.saved_evidence as evidence"
    warnings.warn(str(fault(f"findings were saved on {listing(findings)}, and {advice}")), stacklevel=5)


def _variables_of(nodes: Sequence[FileNode], fault: Fault) -> Variables:
    if not nodes:
        raise fault("the file declares no variable")
    seen: dict[str, FileNode] = {}
    for node in nodes:
        if seen.setdefault(node.name, node) is not node:
            raise node.fault(f"the variable {node.name!r} is declared twice")
        if not node.labels or Index(node.labels).repeated():
            raise node.fault(
                f"{node.name!r} needs labels that all differ, and has {listing(node.labels) or 'none'}"
            )
        if isinstance(node.finding, str) and node.finding not in node.labels:
            raise node.fault(
                f"the finding saved on {node.name!r}, {node.finding[:40]!r}, is not one of its labels"
            )
    return Variables.declare({node.name: _with_bounds(node) for node in nodes})


def _with_bounds(node: FileNode) -> Sequence[str]:
    if not (node.bounds or node.notes.originals):
        return node.labels
    originals = decoded(node.notes.originals)
    bounds = node.bounds or originals.get(key_of("bounds", *node.labels), "").split()
    if not bounds and any(key.startswith("bounds.") for key in originals):
        cause = "its states have changed since they were saved"
    elif not bounds:
        return node.labels
    else:
        try:
            if exact := originals.get(key_of("levels", *map(str, map(float, bounds)))):
                return intervals_between(map(float, exact.split()), node.labels, "right")
            return intervals_between(map(float, bounds), node.labels, originals.get("closed", "left"))
        except ValueError as error:
            cause = str(error)
    warnings.warn(str(node.fault(f"the bounds of {node.name!r} are left out: {cause}")), stacklevel=2)
    return node.labels


def numbers(words: list[str], count: int) -> Floats:
    """Exactly `count` weights."""
    values, fault = parse_weights(words)
    if fault or len(words) != count:
        raise ModelError(fault or f"has {len(words):,} numbers where it needs {count:,}")
    return values


def full_table(words: list[str], variables: Variables, scope: list[int]) -> Floats:
    """A table that lists every entry, child fastest."""
    return numbers(words, math.prod(table_shape(variables, scope)))


def deterministic_table(labels: list[str], variables: Variables, scope: list[int]) -> Floats:
    """A table from the child's label for each state of its parents."""
    *parents, count = table_shape(variables, scope)
    if len(labels) != math.prod(parents):
        raise ModelError(f"has {len(labels):,} states where it needs {math.prod(parents):,}")
    states = [variables.labels[scope[-1]].find(label) for label in labels]
    if -1 in states:
        raise ModelError(f"has {labels[states.index(-1)][:40]!r}, which is not one of its labels")
    table = np.zeros((len(states), count))
    table[np.arange(len(states)), states] = 1
    return table


def unsupported(found: Sequence[tuple[str, str, Fault]]) -> FormatError:
    """The error for unsupported nodes, each given as its kind, its name and its place."""
    described = ", ".join(f"{kind.lower()} {name!r}" for kind, name, _ in found[:12])
    return found[0][2](f"only discrete nodes with tables can be read, and the file has: {described}")


def observed_label(properties: Sequence[str], labels: Sequence[str]) -> str | None:
    """The finding that JavaBayes saves as a property."""
    named = (
        text.strip(' \n"').removeprefix("observed").strip(' ="')
        for text in properties
        if "observed" in text[:12]
    )
    return next((label for label in named if label in labels), None)
