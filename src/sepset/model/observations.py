"""Read the cases for a fit: every row is used or the table is refused, and equal rows are kept once."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.cells import UNKNOWN, UNOBSERVED, number_in
from sepset.model.columns import CaseReader, ColumnMatcher
from sepset.model.frames import Pandas, library_of
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import EvidenceError

# Weights are added up and multiplied by logs, and beyond this the result could overflow.
_HEAVIEST = 1e200
_WEIGHT_RULE = f"a row's weight must be a plain number from 0 to {_HEAVIEST}"


class Observations(NamedTuple):
    """A row of `states` for each case, with `UNOBSERVED` for a gap. `rows` has where each came first."""

    states: NDArray[np.signedinteger[Any]]
    weights: Floats
    rows: Ints

    def take(self, chosen: NDArray[Any]) -> "Observations":
        """Some of the cases."""
        return Observations(*(array[chosen] for array in self))

    def distinct(self) -> "Observations":
        """Equal cases as one, with their total weight."""
        states = np.ascontiguousarray(self.states)
        keys = states.view(f"V{states.shape[1] * states.itemsize}").ravel()
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(which, self.weights, len(first)).astype(np.float64)
        return Observations(states[first], weights, self.rows[first])


class ObservationReader:
    """Gathers frames that all have the same columns.

    `weights` is a column's name, or a number for each row. `name_row` words a row's position for an error.
    """

    def __init__(
        self,
        variables: Variables,
        weights: Any,
        columns: Mapping[Any, Name] | None,
        ignore: Iterable[Any],
        name_row: Callable[[int], str],
    ) -> None:
        self.matcher, self._name_row = ColumnMatcher(variables, columns, ignore), name_row
        is_column = isinstance(weights, str) or not isinstance(weights, Iterable)
        self._weight_column: Any = weights if is_column else None
        self._listed_weights = None if is_column else weights
        self._named_by_weights: list[int] = []
        if self._weight_column is not None:
            self._named_by_weights = self.matcher.candidates(weights)
            self.matcher.ignored.add(weights)
        self._reader: CaseReader | None = None
        self._names: list[Any] = []
        self._decimal_marks: set[str] = set()
        self._parts: list[Observations] = []
        self._rows_read = self.rows_used = 0

    def add(self, frame: Any, unreadable: Mapping[int, str] | None = None) -> None:
        """`unreadable` has the rows that a file's reader has already faulted."""
        self._names, variables = library_of(frame).names(frame), self.matcher.variables
        reader = self._reader = self._reader or CaseReader(self.matcher, self._names, (), wary=True)
        if set(self._named_by_weights) - set(reader.evidence.values()):
            raise EvidenceError(f"the column of weights, {self._weight_column!r}, is a variable's column")
        cells, reasons, status = reader.read(frame)
        if unreadable:
            raise self._error(min(unreadable), None, unreadable[min(unreadable)])
        if status.any():
            row = int(np.flatnonzero(status)[0])
            column = list(reader.evidence)[np.argmax(cells[:, row] == UNKNOWN)]
            raise self._error(row, self._names[column], reasons[status[row]])

        narrowest = np.min_scalar_type(-int(variables.cardinalities.max()))
        states = np.full((len(frame), len(variables)), UNOBSERVED, narrowest)
        states[:, list(reader.evidence.values())] = cells.T
        cases = Observations(states, self._weights(reader, frame), self._rows_read + np.arange(len(frame)))
        cases = cases.take((cases.weights > 0) & (cells != UNOBSERVED).any(axis=0))
        self._parts.append(cases.distinct())
        self._rows_read, self.rows_used = self._rows_read + len(frame), self.rows_used + len(cases.rows)

    def observations(self) -> Observations:
        """The distinct cases that observe something and have weight."""
        if not self.rows_used:
            cause = "has no rows" if not self._rows_read else "has only rows that are empty or of weight 0"
            raise EvidenceError(f"the table {cause}, so there is nothing to fit to")
        if len(self._parts) > 1:
            self._parts = [Observations(*map(np.concatenate, zip(*self._parts, strict=True))).distinct()]
        return self._parts[0]

    def unused_columns(self) -> tuple[Any, ...]:
        """The columns that hold neither a variable nor the weights."""
        return tuple(
            name for name in self._names if not self.matcher.candidates(name) and name != self._weight_column
        )

    def place(self, row: int, variables: Iterable[int]) -> str:
        """A row of the whole table and the columns of some variables, in words."""
        wanted = set(variables)
        return self._place(row, [name for name in self._names if wanted & {*self.matcher.candidates(name)}])

    def _weights(self, reader: CaseReader, frame: Any) -> Floats:
        if self._weight_column is not None:
            if self._names.count(self._weight_column) > 1:
                raise EvidenceError(f"the table has two columns named {self._weight_column!r}")
            values, codes = reader.encode(frame, self._names.index(self._weight_column))
            self._decimal_marks |= {mark for value in values for mark in ".," if mark in str(value)}
            cells = np.array([*values, ""], object)[codes]
            weights = np.array([*map(number_in, values), np.nan])[codes]
        elif self._listed_weights is not None:
            cells = weights = _listed(self._listed_weights, frame)
        else:
            return np.ones(len(frame))
        if (wrong := np.flatnonzero(~((weights >= 0) & (weights <= _HEAVIEST)))).size:
            cell = cells.item(wrong[0])
            fault = "is empty" if cell == "" else f"is {cell!r}"
            raise self._error(int(wrong[0]), self._weight_column, f"the weight {fault}; {_WEIGHT_RULE}")
        if len(self._decimal_marks) > 1:
            raise EvidenceError(
                f"the weights in the column {self._weight_column!r} use both a point and a comma, "
                "so one of them may mark thousands; write them with a decimal mark only"
            )
        return weights

    def _error(self, row: int, column: Any, cause: str) -> EvidenceError:
        place = self._place(self._rows_read + row, [] if column is None else [column])
        return EvidenceError(f"{place}: {cause}")

    def _place(self, row: int, columns: list[Any]) -> str:
        named = f", column{'s' * (len(columns) > 1)} {', '.join(map(repr, columns))}"
        return self._name_row(row) + named * bool(columns)


def _listed(given: Any, frame: Any) -> Floats:
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise EvidenceError(f"weights must be a column's name or a number for each row: {error}") from None
    if weights.shape != (len(frame),):
        raise EvidenceError(f"the table has {len(frame):,} rows, but the weights have shape {weights.shape}")
    is_indexed = isinstance(library_of(frame), Pandas) and hasattr(given, "iloc")
    if is_indexed and not given.index.equals(frame.index):
        raise EvidenceError("the weights' index is not the table's; align them, or pass them as an array")
    return weights
