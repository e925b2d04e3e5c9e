"""`compare`: what changed from one model to another."""

import math
from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from sepset.decisions.network import DecisionNetwork
from sepset.model.factor import GateFactor, gate_in
from sepset.model.gates import MOST_WRITTEN_OUT, Gate
from sepset.model.gaussian import Gaussian
from sepset.model.model import Model
from sepset.model.results import ResultList, Row, Tabular, entry_text
from sepset.model.variables import Index, Label, Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError
from sepset.runtime.properties import cached_property
from sepset.temporal.dynamic_model import DynamicModel
from sepset.temporal.template import Lag, unlagged

AnyModel = Model | DecisionNetwork | DynamicModel
Edge = tuple[Name, Name]
_ROUNDING = 1e-12


class RowChange(NamedTuple):
    """A row that differs, with the `label` that moved most, and its `old` and `new` numbers.

    `distance` is from 0 to 1: the total variation distance of a row of probabilities, the Hellinger distance
    of a Gaussian's row, or the change in a payoff or a weight as a share of the two sizes together.
    """

    variable: Name
    given: dict[Name, Label]
    label: Label
    old: float
    new: float
    distance: float

    def _row(self) -> Row:
        return self.variable, entry_text(self.given.items()), *self[2:]


class Comparison(Tabular):
    """The differences between two models.

    Attributes
    ----------
    added, removed, reversed
        Lists of (parent, child). A reversed edge is given as the old model has it.
    added_variables, removed_variables
        Lists of names.
    shd
        The structural Hamming distance: the pairs of variables that the two equivalence classes join
        differently. Reversing an edge counts only if that changes what the network can express.
    """

    _headings = RowChange._fields

    def __init__(self, old: AnyModel, new: AnyModel) -> None:
        self.old, self.new = old, new
        before, after = edges_of(old), edges_of(new)
        if is_undirected(old):
            after = {edge[::-1] if edge[::-1] in before else edge: None for edge in after}
        self.added = [edge for edge in after if edge not in before and edge[::-1] not in before]
        self.removed = [edge for edge in before if edge not in after and edge[::-1] not in after]
        self.reversed = [edge for edge in before if edge[::-1] in after]
        self.added_variables = [name for name in new.variables if name not in old.variables]
        self.removed_variables = [name for name in old.variables if name not in new.variables]
        first, second = _equivalence_class(old, before), _equivalence_class(new, after)
        self.shd = sum(first.get(pair) != second.get(pair) for pair in first | second)

    @property
    def rows(self) -> ResultList[RowChange]:
        """The rows that differ, over the parents of both tables, with the largest change first."""
        return self._changes[0]

    @property
    def not_compared(self) -> list[Name]:
        """The variables whose two tables have other labels or no numbers, or are too large to compare."""
        return self._changes[1]

    @cached_property
    def _changes(self) -> tuple[ResultList[RowChange], list[Name]]:
        before, after, rows, skipped = _tables_of(self.old), _tables_of(self.new), list[RowChange](), []
        for key in (key for key in before if key in after):
            if (found := _row_changes(self.old, before[key], self.new, after[key])) is None:
                skipped.append(before[key].name)
            rows += found or ()
        rows.sort(key=lambda row: -row.distance)
        return ResultList(rows, RowChange._fields), list(dict.fromkeys(skipped))

    def _rows(self) -> Iterable[Row]:
        return self.rows._rows()

    def __repr__(self) -> str:
        edges = (
            f"{len(self.added):,} added, {len(self.removed):,} removed and {len(self.reversed):,} reversed"
        )
        return f"<Comparison: edges {edges}; structural Hamming distance {self.shd:,}>"


def compare(old: AnyModel, new: AnyModel) -> Comparison:
    """The edges and the rows of tables that differ between two models of one kind.

    Variables and labels are matched by name, in any order.

    Examples
    --------
    >>> old = asia().model
    >>> changes = compare(old, old.set("cancer", {"smoker": "yes"}, {"yes": 0.2}))
    >>> changes.shd, changes.rows[0].given, round(changes.rows[0].distance, 6)
    (0, {'smoker': 'yes'}, 0.1)
    """
    for model in (old, new):
        if not isinstance(model, AnyModel):
            raise ModelError(f"expected two models, not a {type(model).__name__}; sepset.load reads a file")
    if type(old) is not type(new) or is_undirected(old) != is_undirected(new):
        raise ModelError(f"only models of one kind can be compared, and not {old!r} with {new!r}")
    return Comparison(old, new)


def is_undirected(model: AnyModel) -> bool:
    return isinstance(model, Model) and not model.is_bayesian


def edges_of(model: AnyModel) -> dict[Edge, None]:
    """Each edge once, in order. Those of a dynamic model are of its later steps."""
    if is_undirected(model):
        pairs = (pair for factor in model.factors for pair in combinations(factor.scope, 2))
        return dict.fromkeys({frozenset(pair): pair for pair in pairs}.values())
    return {(parent, child): None for child in nodes_of(model) for parent in model.parents(child)}


def nodes_of(model: AnyModel) -> list[Name]:
    """The variables, and then any utilities."""
    return [*model.variables, *(each.name for each in getattr(model, "utilities", ()))]


def _equivalence_class(model: AnyModel, edges: Mapping[Edge, None]) -> dict[frozenset[Name], Edge | bool]:
    """For each pair that is joined, its edge if that is compelled, or else True. By Chickering (1995)."""
    if is_undirected(model):
        return dict.fromkeys(map(frozenset, edges), True)
    parents: dict[Name, set[Name]] = {node: set() for edge in edges for node in edge}
    for parent, child in edges:
        parents[child].add(parent)
    # Time and decisions fix the direction of their edges, as two parents of their own would.
    for node, own in parents.items():
        if node not in model.variables or node in getattr(model, "decisions", ()):
            own.update((object(), object()))
    places = {node: place for place, node in enumerate(TopologicalSorter(parents).static_order())}
    compelled: dict[Name, set[Name]] = {}
    for child in places:
        own, compelled[child] = parents.get(child, set()), set()
        if own:
            last = max(own, key=places.__getitem__)
            is_fixed = not (compelled[last] <= own and own - {last} <= parents.get(last, set()))
            compelled[child] = own if is_fixed else compelled[last]
    return {frozenset(edge): edge if edge[0] in compelled[edge[1]] else True for edge in edges}


class _Table(NamedTuple):
    """A node's table, or the factors over one scope. Its rows are over the variables `given`."""

    name: Name
    given: tuple[Name, ...]
    factors: list[Any]


def _tables_of(model: AnyModel) -> dict[Any, _Table]:
    """By a key that is the same for the tables to be compared."""
    tables: dict[Any, _Table] = {}
    for factor in model.factors:
        if is_undirected(model):
            tables.setdefault(frozenset(factor.scope), _Table(None, factor.scope, [])).factors.append(factor)
        else:
            lag = max(each.steps if isinstance(each, Lag) else 0 for each in factor.scope)
            tables[factor.scope[-1], lag] = _Table(factor.scope[-1], factor.scope[:-1], [factor])
    return tables | {
        (each.name, 0): _Table(each.name, each.scope, [each]) for each in getattr(model, "utilities", ())
    }


def _row_changes(
    old_model: AnyModel, old: _Table, new_model: AnyModel, new: _Table
) -> list[RowChange] | None:
    """The rows that differ, or None if the tables cannot be compared."""
    given = list(dict.fromkeys([*old.given, *new.given]))
    labels: dict[Name, Any] = {}
    for model, table in ((new_model, new), (old_model, old)):
        if any(getattr(factor, "is_blank", False) for factor in table.factors):
            return None
        for name in table.factors[0].scope:
            own: Any = model.variables[unlagged(name)]
            own, other = ("mean", "sd") if own is float else own, labels.get(name)
            if other is not None and {*own} != {*other}:
                return None
            labels[name] = own
    columns = labels.get(old.name, [None])
    if math.prod(len(labels[name]) for name in given) * len(columns) > MOST_WRITTEN_OUT:
        return [] if _is_same_gate(old.factors[0], new.factors[0]) else None
    axes = {name: labels[name] for name in [*given, *({old.name} & labels.keys())]}
    before, after = (
        _spread(model, table, axes).reshape(-1, len(columns))
        for model, table in ((old_model, old), (new_model, new))
    )
    distances, moved = (
        _distances(old.factors[0], before, after, old.name in labels),
        abs(after - before).argmax(axis=1),
    )
    states = enumerate(product(*map(labels.__getitem__, given)))
    return [
        RowChange(
            old.name,
            dict(zip(given, own, strict=True)),
            columns[moved[row]],
            before.item(row, moved[row]),
            after.item(row, moved[row]),
            distances.item(row),
        )
        for row, own in (states if (distances > _ROUNDING).any() else ())
        if distances[row] > _ROUNDING
    ]


def _is_same_gate(old: Any, new: Any) -> bool:
    if not (
        isinstance(old, GateFactor)
        and isinstance(new, GateFactor)
        and (old.scope, old.labels) == (new.scope, new.labels)
    ):
        return False
    return all(
        np.array_equal(getattr(gate_in(old), part), getattr(gate_in(new), part)) for part in Gate._fields
    )


def _spread(model: AnyModel, table: _Table, axes: Mapping[Name, Any]) -> Floats:
    """A table's numbers over some axes, with their labels in the order given."""
    spread = np.ones([*map(len, axes.values())])
    for factor in table.factors:
        values = np.stack([factor.mean, factor.sd], -1) if isinstance(factor, Gaussian) else factor.values
        for axis, name in enumerate(factor.scope):
            if name != table.name or not isinstance(factor, Gaussian):
                values = values.take([*map(Index(model.variables[unlagged(name)]).find, axes[name])], axis)
        values = values.transpose([factor.scope.index(name) for name in axes if name in factor.scope])
        spread = (
            spread
            * getattr(factor, "weight", 1)
            * values[tuple(slice(None) if name in factor.scope else None for name in axes)]
        )
    return spread


def _distances(factor: Any, old: Floats, new: Floats, is_conditional: bool) -> Floats:
    if isinstance(factor, Gaussian):
        spread = old[:, 1] ** 2 + new[:, 1] ** 2
        logs = (
            np.log1p(-((old[:, 1] - new[:, 1]) ** 2) / spread) / 2 - (old[:, 0] - new[:, 0]) ** 2 / spread / 4
        )
        return np.asarray(np.sqrt(-np.expm1(logs)))
    sizes = 2.0 if is_conditional else np.maximum(abs(old) + abs(new), np.finfo(float).tiny)
    return np.asarray((abs(new - old) / sizes).sum(axis=1))
