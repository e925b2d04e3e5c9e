"""Change one row of one table, for `set`."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from sepset.model.factor import FIT_FIRST, Factor, GateFactor
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import is_number
from sepset.model.undefined import PartialFactor
from sepset.model.variables import Index, Label, Name, state_of
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, listing

_ROUNDING = 1e-9
# A row that a person types may be this far from 1, as three times 0.333 is.
SUM_TOLERANCE = 0.001001


def is_one(total: float) -> bool:
    return abs(total - 1) <= SUM_TOLERANCE


def given_labels(given: Any) -> Mapping[Name, Label]:
    """The labels that choose a row, checked as far as they can be without a table."""
    if not isinstance(given, Mapping | None):
        raise ModelError(f"a row is chosen by a mapping from each parent to its label, not by {given!r}")
    return given or {}


def row_index(
    name: Name, parents: tuple[Name, ...], variables: Mapping[Name, Any], given: Any
) -> tuple[int, ...]:
    """The index of the row of a table that has a label `given` for each of its parents."""
    if (given := given_labels(given)).keys() != {*parents}:
        needed = (
            f"a label for each of {listing(parents)}" if parents else "no labels, since it has no parents"
        )
        raise ModelError(f"a row of {name!r} needs {needed}, and was given {listing(given) or 'none'}")
    return tuple(state_of(parent, Index(variables[parent]), given[parent]) for parent in parents)


def with_row(table: Factor, variables: Mapping[Name, Any], given: Any, values: Any) -> Factor:
    """A conditional table with one row changed: to a list, or at some labels with the rest in proportion."""
    *parents, name = table.scope
    _require_rows(table, name)
    index = row_index(name, tuple(parents), variables, given)
    if isinstance(table, Gaussian):
        arrays = {"mean": table.mean.copy(), "sd": table.sd.copy()}
        if not (
            isinstance(values, Mapping)
            and values.keys() <= arrays.keys()
            and all(map(is_number, values.values()))
        ):
            raise ModelError(f"{name!r} is real, so give its row as {{'mean': number, 'sd': number}}")
        for key, value in values.items():
            arrays[key][index] = value
        return Gaussian(parents, name, **arrays)
    changes = _changes(name, Index(variables[name]), values)
    if len(changes) < len(variables[name]):
        changes = dict(enumerate(_rescaled(name, table.values[index], changes).tolist()))
    if not is_one(total := sum(changes.values())):
        raise ModelError(f"the probabilities given for {name!r} sum to {total:.6g}, not 1")
    total = 1 if abs(total - 1) < 1e-14 else total
    changed = _with_entries(table, index, {state: value / total for state, value in changes.items()})
    return PartialFactor(changed, table.can_arise) if isinstance(table, PartialFactor) else changed


def counts_under(counts: Floats, table: Floats) -> Floats:
    """A table's counts after an edit. Each row keeps its total, and a new zero has NaN."""
    counts = counts.reshape(table.shape)
    edited = np.nansum(counts, axis=-1, keepdims=True) * table
    is_same = np.isclose(np.nan_to_num(counts), edited, rtol=1e-9, atol=0).all(axis=-1, keepdims=True)
    return np.where(is_same, counts, np.where(table > 0, edited, np.nan)).ravel()


def with_weights(
    factor: Factor, name: Name, variables: Mapping[Name, Any], given: Any, values: Any
) -> Factor:
    """A Markov network's factor with some weights of one variable changed, given a label for each other."""
    _require_rows(factor, name)
    index: list[Any] = [
        *row_index(name, tuple(each for each in factor.scope if each != name), variables, given)
    ]
    index.insert(factor.scope.index(name), slice(None))
    return _with_entries(factor, tuple(index), _changes(name, Index(variables[name]), values))


def _require_rows(table: Factor, name: Name) -> None:
    if table.is_blank:
        raise ModelError(f"the table of {name!r} has no numbers to change; {FIT_FIRST}")
    if isinstance(table, GateFactor):
        raise ModelError(f"the table of {name!r} is a gate, which has no rows of its own; replace it")


def _changes(name: Name, labels: Index, values: Any) -> dict[int, float]:
    """New numbers by state, from a mapping by label or from a whole row."""
    if hasattr(values, "items"):
        changes = {state_of(name, labels, label): value for label, value in values.items()}
    elif isinstance(values, Collection) and len(values) == len(labels.values):
        changes = dict(enumerate(values))
    else:
        raise ModelError(
            f"give a number for each of the {len(labels.values)} labels of {name!r}, or a mapping for some"
        )
    if wrong := [value for value in changes.values() if not (is_number(value) and 0 <= value < np.inf)]:
        raise ModelError(f"a row of {name!r} needs numbers of at least 0, and not {wrong[0]!r}")
    return {state: float(value) for state, value in changes.items()}


def _with_entries(table: Factor, index: tuple[Any, ...], changes: Mapping[int, float]) -> Factor:
    """A factor with some entries changed along the one axis that `index` leaves. Logs stay logs."""
    entries, new = np.array(table.log_values if table.is_log else table.values), np.array([*changes.values()])
    with np.errstate(divide="ignore"):
        entries[index][list(changes)] = np.log(new) if table.is_log else new
    return Factor.from_log(table.scope, entries) if table.is_log else Factor(table.scope, entries)


def _rescaled(name: Name, old: Floats, changes: Mapping[int, float]) -> Floats:
    left, row = 1 - sum(changes.values()), old.copy()
    if left < -_ROUNDING:
        raise ModelError(f"the probabilities given for {name!r} add up to {1 - left:.6g}, which is over 1")
    row[list(changes)] = 0
    if len(changes) == len(row) - 1:
        row = np.isin(np.arange(len(row)), list(changes), invert=True).astype(np.float64)
    if left > _ROUNDING and not row.any():
        raise ModelError(
            f"the rest of that row of {name!r} is all zeros, so it cannot be scaled; give all of it"
        )
    row *= max(left, 0) / (row.sum() or 1)
    row[list(changes)] = [*changes.values()]
    return row
