"""Edits of a model. All that touch a factor go through `_rebuilt`, which checks as constructors do."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from sepset.model.annotations import Annotations
from sepset.model.bayesian import children_of, conditional_tables
from sepset.model.evidence import Findings, resolve
from sepset.model.factor import Factor
from sepset.model.gates import Gate
from sepset.model.graph import Graph
from sepset.model.intervals import as_intervals, intervals_between
from sepset.model.tables import Tables, flatten, gates_among
from sepset.model.variables import Declared, Index, Label, Name, Variables, declare_labels, state_of
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import EvidenceError, ModelError, listing

Value = TypeVar("Value")


class Parts(NamedTuple):
    """All of a model that an edit carries over. `blanks` are the positions of blank factors."""

    variables: Variables
    tables: Tables
    blanks: frozenset[int]
    is_bayesian: bool
    saved_evidence: Findings
    annotations: Annotations
    gates: Mapping[int, Gate]
    counts: Mapping[int, Floats]


def _rebuilt(parts: Parts, added: list[Factor], sources: Ints, normalize: bool = False) -> Parts:
    """With the factors that `sources` picks, by position among the model's own and then the added ones."""
    count = len(parts.tables.sizes)
    tables = parts.tables.extend(flatten(parts.variables, added)).take(sources).compacted()
    if parts.is_bayesian:
        tables = conditional_tables(parts.variables, tables, normalize)
    elif normalize:
        raise ModelError("a Markov network has no rows to normalize")
    blanks = [*parts.blanks, *(count + at for at, factor in enumerate(added) if factor.is_blank)]
    gates = {**parts.gates, **gates_among(parts.variables, added, count)}
    return parts._replace(
        tables=tables,
        blanks=frozenset(np.flatnonzero(np.isin(sources, blanks)).tolist()),
        gates=_carried(gates, sources),
        counts=_carried(parts.counts, sources),
    )


def _carried(by_factor: Mapping[int, Value], sources: Ints) -> dict[int, Value]:
    return {
        at: by_factor[sources.item(at)] for at in np.flatnonzero(np.isin(sources, list(by_factor))).tolist()
    }


def _listed(factors: Factor | Iterable[Factor]) -> list[Factor]:
    listed = list(factors) if isinstance(factors, Iterable) else [factors]
    for number, factor in enumerate(listed):
        if not isinstance(factor, Factor):
            raise ModelError(f"factor {number} must be a sepset.Factor, not {type(factor).__name__}")
    return listed


def replace(parts: Parts, graph: Graph, factors: Factor | Iterable[Factor], normalize: bool) -> Parts:
    """Each factor takes the place of its child's table, or of the one factor over its scope."""
    added, count = _listed(factors), len(parts.tables.sizes)
    sources = np.arange(count)
    for number, factor in enumerate(added):
        scope = parts.variables.positions(factor.scope, f"factor {number}")
        places = [graph.table_of(scope[-1])] if parts.is_bayesian and scope else graph.factors_over(scope)
        if len(places) != 1:
            remedy = "so it is not clear which to replace" if places else "to replace; add puts in a new one"
            raise ModelError(f"the model has {len(places)} factors over ({listing(factor.scope)}) {remedy}")
        if (earlier := sources[places[0]] - count) >= 0:
            raise ModelError(f"factors {earlier} and {number} would both replace the same table")
        sources[places[0]] = count + number
    return _rebuilt(parts, added, sources, normalize)


def add(parts: Parts, declared: Declared, factors: Factor | Iterable[Factor], normalize: bool) -> Parts:
    """New variables and factors go last."""
    added, variables = _listed(factors), parts.variables.extend(Variables.declare(declared))
    sources = np.arange(len(parts.tables.sizes) + len(added))
    return _rebuilt(parts._replace(variables=variables), added, sources, normalize)


def remove(parts: Parts, positions: list[int]) -> Parts:
    """The variables go with every factor over them. A child that stays must not lose its table."""
    variables, tables = parts.variables, parts.tables
    is_removed = np.zeros(len(variables), np.bool_)
    is_removed[positions] = True
    is_dropped = tables.touching(is_removed)
    if parts.is_bayesian and (orphaned := np.flatnonzero(is_dropped & ~is_removed[children_of(tables)])).size:
        parent = next(at for at in tables.scope(int(orphaned[0])) if is_removed[at])
        children = children_of(tables)[orphaned].tolist()
        raise ModelError(
            f"{variables.names[parent]!r} is a parent of {variables.names[children[0]]!r}, which would stay. "
            f"Remove {listing(variables.named(children))} too, or first replace the table of each"
        )
    left = variables.select(np.flatnonzero(~is_removed).tolist())
    renumbered = tables._replace(scopes=(np.cumsum(~is_removed) - 1)[tables.scopes])
    rest = parts._replace(
        variables=left,
        tables=renumbered,
        saved_evidence={name: label for name, label in parts.saved_evidence.items() if name in left},
        annotations=parts.annotations.carried(left, {}),
    )
    return _rebuilt(rest, [], np.flatnonzero(~is_dropped))


def intervene(parts: Parts, graph: Graph, settings: Findings) -> Parts:
    """Each variable loses its parents, and has its label for certain."""
    variables = parts.variables
    evidence = resolve(variables, settings)
    for variable in evidence.one_of:
        raise EvidenceError(f"an intervention sets {variables.names[variable]!r} to one label, not several")
    factors = [
        Factor([variables.names[at]], np.arange(variables.cardinalities[at]) == state)
        for at, state in evidence.observed.items()
    ]
    saved = parts.saved_evidence.items()
    kept = {name: label for name, label in saved if variables.position(name) not in evidence.observed}
    return replace(parts._replace(saved_evidence=kept), graph, factors, False)


def rename(parts: Parts, names: Mapping[Name, Name], labels: Mapping[Name, Mapping[Label, Label]]) -> Parts:
    """All at once, so names can be swapped. `labels` goes by a variable's old name, or else its new one."""
    old = parts.variables
    new_names, new_labels = list(old.names), list(old.labels)
    for name, new in _changes(names, "names"):
        new_names[old.position(name)] = new
    try:
        index = Index(tuple(new_names))
    except TypeError as error:
        raise ModelError(f"a name must be hashable: {error}") from None
    if repeated := index.repeated():
        raise ModelError(f"two variables would be named {repeated[0]!r}")
    for name, changes in _changes(labels, "labels"):
        at = index.find(name) if name not in old and index.find(name) >= 0 else old.position(name)
        if new_labels[at] is not old.labels[at]:
            raise ModelError(f"labels has {old.names[at]!r} under both its old name and its new one")
        new_labels[at] = _relabelled(name, old.labels[at], changes)
    variables = Variables(index, new_labels, old.cardinalities)
    saved = resolve(old, parts.saved_evidence)
    findings: dict[Name, Label] = {
        new_names[at]: new_labels[at].values[state] for at, state in saved.observed.items()
    }
    for at, states in saved.one_of.items():
        findings[new_names[at]] = {new_labels[at].values[state] for state in states}
    annotations = parts.annotations.carried(variables, dict(names))
    return parts._replace(variables=variables, saved_evidence=findings, annotations=annotations)


def _relabelled(name: Name, labels: Index, changes: Mapping[Label, Label]) -> Index:
    values = list(labels.values)
    for label, new in _changes(changes, f"the labels of {name!r}"):
        values[state_of(name, labels, label)] = new
    if labels.bins and (intervals := as_intervals(labels.values)):
        return declare_labels(name, intervals_between(intervals.bounds, values, intervals.closed))
    return declare_labels(name, values)


def _changes(given: Mapping[Name, Name], role: str) -> Iterable[tuple[Name, Name]]:
    if not hasattr(given, "items"):
        raise ModelError(f"{role} must be a mapping from old to new, not {type(given).__name__}")
    return given.items()
