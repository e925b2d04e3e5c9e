"""The rows of tables that differ between two models of one kind."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from sepset.decisions.network import DecisionNetwork
from sepset.model.factor import GateFactor, gate_in
from sepset.model.gates import MOST_WRITTEN_OUT
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import Intervals
from sepset.model.model import Model
from sepset.model.results import ResultList, Row, entry_text
from sepset.model.variables import Index, Label, Name
from sepset.runtime.arrays import Floats
from sepset.temporal.dynamic_model import DynamicModel
from sepset.temporal.template import Lag, unlagged

AnyModel = Model | DecisionNetwork | DynamicModel
_ROUNDING = 1e-12
# Moves that differ by less than this share are equal.
_TIE = 1e-9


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


class _Table(NamedTuple):
    """A node's table in a model or, with no `name`, its factors over one scope. Its rows are over `given`."""

    model: AnyModel
    name: Name
    given: tuple[Name, ...]
    factors: list[Any]


def is_undirected(model: AnyModel) -> bool:
    return isinstance(model, Model) and not model.is_bayesian


def changed_rows(old: AnyModel, new: AnyModel) -> tuple[ResultList[RowChange], list[Name]]:
    """The rows that differ, largest change first, and the nodes or scopes that cannot be compared."""
    rows, skipped = list[RowChange](), dict[Name, None]()
    for before, after in _factor_pairs(old, new) if is_undirected(old) else _table_pairs(old, new):
        if (found := _changes(before, after)) is None:
            skipped[before.given if before.name is None else before.name] = None
        rows += found or ()
    rows.sort(key=lambda row: -row.distance)
    return ResultList(rows, RowChange._fields), list(skipped)


def _factor_pairs(old: AnyModel, new: AnyModel) -> Iterator[tuple[_Table, _Table]]:
    """A scope that only one model has is a factor of ones in the other."""
    pairs: dict[frozenset[Name], tuple[_Table, _Table]] = {}
    for side, model in enumerate((old, new)):
        for factor in model.factors:
            if all(name in old.variables and name in new.variables for name in factor.scope):
                empty = _Table(old, None, factor.scope, []), _Table(new, None, factor.scope, [])
                pairs.setdefault(frozenset(factor.scope), empty)[side].factors.append(factor)
    return iter(pairs.values())


def _table_pairs(old: AnyModel, new: AnyModel) -> Iterator[tuple[_Table, _Table]]:
    """Each node's two tables. In dynamic models, those that are in use at each step where one begins."""
    before, after = _by_node(old), _by_node(new)
    for name in (name for name in before if name in after):
        for step in sorted(before[name] | after[name]):
            first, second = (
                own[max(lag for lag in own if lag <= step)] for own in (before[name], after[name])
            )
            yield first, second


def _by_node(model: AnyModel) -> dict[Name, dict[int, _Table]]:
    """Each node's tables, by their longest lags."""
    tables = {
        each.name: {0: _Table(model, each.name, each.scope, [each])}
        for each in getattr(model, "utilities", ())
    }
    for factor in model.factors:
        lag = max(each.steps if isinstance(each, Lag) else 0 for each in factor.scope)
        child = factor.scope[-1]
        tables.setdefault(child, {})[lag] = _Table(model, child, factor.scope[:-1], [factor])
    return tables


def _shared_labels(old: _Table, new: _Table) -> dict[Name, Any] | None:
    """The labels of the variables of both tables, with the child last, or None if the models' differ."""
    labels: dict[Name, Any] = {}
    for name in [*old.given, *new.given, *([old.name] if old.name in old.model.variables else [])]:
        found: list[Any] = [table.model.variables.get(unlagged(name)) for table in (old, new)]
        kinds: list[Any] = [("mean", "sd") if own is float else own for own in found if own is not None]
        have_bounds = all(isinstance(own, Intervals) for own in kinds)
        if len({(frozenset(own), own.bounds if have_bounds else None) for own in kinds}) > 1:
            return None
        labels[name] = kinds[0]
    return labels


def _changes(old: _Table, new: _Table) -> list[RowChange] | None:
    """The rows that differ, or None if the tables cannot be compared."""
    labels, factors = _shared_labels(old, new), [*old.factors, *new.factors]
    if labels is None or any(getattr(each, "is_blank", False) for each in factors):
        return None
    if old.name is None and any(isinstance(each, Gaussian) for each in factors):
        return [] if repr(old.factors) == repr(new.factors) else None
    if math.prod(map(len, labels.values())) > MOST_WRITTEN_OUT:
        return [] if len(old.factors) == len(new.factors) == 1 and _is_same_gate(*factors) else None
    given = {name: own for name, own in labels.items() if name != old.name}
    columns = labels.get(old.name, [None])
    before, after = (_spread(table, labels).reshape(-1, len(columns)) for table in (old, new))
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        distances, moves = _distances(old, before, after), abs(after - before)
        # Two labels move equally far, and rounding must not choose between them.
        moved = (moves >= moves.max(axis=1, keepdims=True) * (1 - _TIE)).argmax(axis=1)
        before, after = np.exp([before, after]) if old.name is None else (before, after)
    is_changed = distances > _ROUNDING
    changed = zip(
        np.flatnonzero(is_changed).tolist(), compress(product(*given.values()), is_changed), strict=False
    )
    return [
        RowChange(
            old.name,
            dict(zip(given, own, strict=True)),
            columns[moved[row]],
            before.item(row, moved[row]),
            after.item(row, moved[row]),
            distances.item(row),
        )
        for row, own in changed
    ]


def _is_same_gate(old: Any, new: Any) -> bool:
    if not (
        isinstance(old, GateFactor)
        and isinstance(new, GateFactor)
        and (old.scope, old.labels) == (new.scope, new.labels)
    ):
        return False
    parts: Iterable[tuple[Any, Any]] = zip(gate_in(old), gate_in(new), strict=True)
    return all(np.array_equal(*pair) for pair in parts)


def _spread(table: _Table, axes: Mapping[Name, Any]) -> Floats:
    """A table's numbers over some axes, with their labels in the order given. Weights are logs."""
    spread = np.zeros([*map(len, axes.values())])
    for factor in table.factors:
        if is_real := isinstance(factor, Gaussian):
            values = np.stack([factor.mean, factor.sd], -1)
        else:
            values = factor.log_values if table.name is None else factor.values * getattr(factor, "weight", 1)
        for axis, name in enumerate(factor.scope[:-1] if is_real else factor.scope):
            values = values.take([*map(Index(table.model.variables[unlagged(name)]).find, axes[name])], axis)
        values = values.transpose([factor.scope.index(name) for name in axes if name in factor.scope])
        spread += values[tuple(slice(None) if name in factor.scope else None for name in axes)]
    return spread


def _distances(table: _Table, old: Floats, new: Floats) -> Floats:
    if table.name is None:
        return np.ravel(np.tanh(abs(new - old) / 2))
    if isinstance(table.factors[0], Gaussian):
        (mean_gaps, sd_gaps), variances = (new - old).T, old[:, 1] ** 2 + new[:, 1] ** 2
        logs = np.log1p(-(sd_gaps**2) / variances) / 2 - mean_gaps**2 / variances / 4
        return np.asarray(np.sqrt(-np.expm1(logs)))
    sizes = 2.0 if table.name in table.model.variables else abs(old) + abs(new)
    return np.asarray((abs(new - old) / sizes).sum(axis=1))
