"""Rows of conditional tables that have no numbers, because their parents' states cannot occur together."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sepset.model.bayesian import FamilyError, describe_row
from sepset.model.factor import Factor, view
from sepset.model.tables import Tables
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Flags, Floats, read_only

# Which joint states of some variables a model allows. That takes inference, which is a layer above.
CanArise = Callable[[Any, tuple[Name, ...]], Flags]


class PartialFactor(Factor):
    """A conditional table whose rows of zeros are undefined. A network takes it only if none can arise."""

    __slots__ = ("can_arise",)

    def __init__(self, factor: Factor, can_arise: CanArise) -> None:
        self._scope, self._labels, self._is_log = factor.scope, factor._labels, False
        self._table, self.can_arise = factor.values, can_arise


class Undefined(NamedTuple):
    """The flags of a table's undefined rows, in which the model's own arrays have a placeholder."""

    rows: Flags
    can_arise: CanArise

    def shown(self, factor: Factor) -> PartialFactor:
        """The factor with zeros for the placeholders."""
        table = np.where(self.rows.reshape(*factor.values.shape[:-1], 1), 0.0, factor.values)
        return PartialFactor(view(factor.scope, factor._labels, read_only(table), False), self.can_arise)

    def require_unused(self, model: Any, variables: Variables, scope: list[int]) -> None:
        """Refuse a model in which an answer could depend on a placeholder."""
        *parents, child = scope
        for row in np.flatnonzero(self.rows & self.can_arise(model, variables.named(parents)).ravel())[:1]:
            given = describe_row(variables, parents, int(row))
            raise FamilyError(
                f"the table of {variables.names[child]!r} has no numbers{given}, which can arise: "
                "the probabilities there sum to 0, not 1",
                child,
            )


def undefined_among(
    variables: Variables, tables: Tables, factors: Iterable[Factor], first: int = 0
) -> dict[int, Undefined]:
    """The undefined rows of the factors that `tables` holds, by position, counted from `first`."""
    return {
        first + number: Undefined(_rows(variables, tables, number).max(axis=1) == 0, factor.can_arise)
        for number, factor in enumerate(factors)
        if isinstance(factor, PartialFactor)
    }


def with_placeholders(
    variables: Variables,
    tables: Tables,
    undefined: Mapping[int, Undefined],
    weights: Callable[[tuple[int, int]], Floats] = np.ones,
) -> Tables:
    """The tables with a distribution in each undefined row, in proportion to some weights."""
    filled = tables._replace(values=tables.values.copy()) if undefined else tables
    for number, (rows, _) in undefined.items():
        table = _rows(variables, filled, number)
        given = weights((int(rows.sum()), table.shape[1]))
        table[rows] = given / given.sum(axis=1, keepdims=True)
    return filled


def without_placeholders(variables: Variables, tables: Tables, undefined: Mapping[int, Undefined]) -> Tables:
    """The tables with zeros in each undefined row, for results that show entries or pass them on."""
    emptied = tables._replace(values=tables.values.copy()) if undefined else tables
    for number, (rows, _) in undefined.items():
        _rows(variables, emptied, number)[rows] = 0
    return emptied


def _rows(variables: Variables, tables: Tables, number: int) -> Floats:
    return tables.entries(number).reshape(-1, variables.cardinalities[tables.scope(number)[-1]])
