"""What each column of a table is for, and how its cells are written.

A schema is fixed before any row is converted, so what a cell means depends only on that cell and the schema.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sepset.cases.cases import TOTAL, UNITS, Cases, Faults
from sepset.cases.decimals import Decimals
from sepset.cases.table import Batch, Column, encode_together
from sepset.cases.times import times_in
from sepset.model.array_checks import checked_table
from sepset.model.cells import UNKNOWN, UNOBSERVED, CellReader, reader_of
from sepset.model.notation import USUAL, Notation, is_numeral
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints, SmallInts
from sepset.runtime.errors import listing
from sepset.runtime.properties import cached_property

TOTAL_HEADING = r"\s*(?:(?:grand |sub-?)?totals?|sum|average)(?: ?\(.*\))?:?\s*"
_UNIT = "\\s*(?:[-\N{EN DASH}\N{EM DASH}]+|[(\\[][^0-9]*[)\\]])\\s*"
# Weights are added up and multiplied by logs, and beyond this the result could overflow.
_HEAVIEST = 1e200
# A note on how a table was read lists at most this many columns.
MOST_LISTED = 200


@dataclass(frozen=True)
class Schema:
    """Columns are given by position. Those that have no role are carried through.

    Attributes
    ----------
    matched
        The variable of each column that has one.
    evidence
        Those of `matched` that are not a target's, and have labels.
    measured
        Those of `matched` that are not a target's, and are real.
    log_likelihoods
        For some variables, the column of each label.
    weights, sequence, time
        The column that has each of these roles.
    unused_times
        Columns with no role that hold dates or times, which must agree with the order of the rows.
    may_have_missed_column
        Whether a column with no role could have been meant for a variable that has none.
    """

    variables: Variables
    names: list[Any]
    decimals: Decimals
    matched: Mapping[int, int]
    evidence: Mapping[int, int]
    log_likelihoods: Mapping[int, list[int]] = field(default_factory=dict)
    weights: int | None = None
    sequence: int | None = None
    time: int | None = None
    unused_times: tuple[int, ...] = ()
    may_have_missed_column: bool = False
    measured: Mapping[int, int] = field(default_factory=dict)

    @property
    def notation(self) -> Notation:
        """How the cells write numbers and missing values."""
        return self.decimals.notation

    @cached_property
    def readers(self) -> dict[int, CellReader]:
        """The reader of each evidence column."""
        if self.notation == USUAL:
            return {at: reader_of(self.variables, variable) for at, variable in self.evidence.items()}
        labels = self.variables.labels
        return {at: CellReader(labels[variable], self.notation) for at, variable in self.evidence.items()}

    @property
    def observed(self) -> list[int]:
        """The columns of evidence, of measurements and of log-likelihoods."""
        return sorted(
            [*self.evidence, *self.measured, *(at for own in self.log_likelihoods.values() for at in own)]
        )

    @property
    def unused(self) -> tuple[Any, ...]:
        """The headings of the columns that have no role."""
        used = {*self.observed, self.weights, self.sequence, self.time}
        return tuple(name for at, name in enumerate(self.names) if at not in used)

    def __str__(self) -> str:
        roles = {"weights": self.weights, "sequence": self.sequence, "time": self.time}
        parts = [
            f"evidence columns: {listing([self.names[at] for at in self.observed], MOST_LISTED) or 'none'}"
        ]
        parts += [f"{role}: {self.names[at]!r}" for role, at in roles.items() if at is not None]
        parts.append(f"not evidence: {listing(self.unused, MOST_LISTED) or 'none'}")
        if self.notation.decimal == ",":
            parts.append("decimal mark: ','")
        return "; ".join(parts)

    def encode(self, batch: Batch) -> Cases:
        """Convert some rows. A row that cannot be read gets a fault, and changes no other."""
        columns, count = batch.columns, len(batch.lines)
        faults, missing = Faults(count), Counter[tuple[int, str | None]]()
        states = np.empty((len(self.evidence), count), np.int32)
        encode_together(columns[at] for at, reader in self.readers.items() if not reader.labels.bins)
        for own, at in zip(states, self.evidence, strict=True):
            markers = read_states(columns[at], self.readers[at], own)
            missing.update({(at, marker): cells for marker, cells in markers.items() if cells})
        for row, reason in batch.faults.items():
            faults.add([row], reason)
        # A row is headed by its first cell, after any index that pandas saved.
        first = int(self.names[:1] in ([""], ["Unnamed: 0"]))
        if len(columns) > first + 1:
            faults.add(self._totals(columns[first], self.matched.get(first), states), TOTAL)
            if first not in self.matched:
                faults.add(self._units(columns[first:], states), UNITS)
        for own, (at, variable) in zip(states, self.evidence.items(), strict=True):
            if count and own.min() == UNKNOWN:
                fault = partial(self.readers[at].fault, self.variables.names[variable])
                faults.add_cells(columns[at], own == UNKNOWN, fault)
        values = {
            variable: self._values(columns[at], variable, faults) for at, variable in self.measured.items()
        }
        missing.update(
            {(at, None): np.count_nonzero(np.isnan(values[own])) for at, own in self.measured.items()}
        )
        weights = None if self.weights is None else self._weights(columns[self.weights], faults)
        logs = {
            variable: self._log_likelihoods([columns[at] for at in own], faults)
            for variable, own in self.log_likelihoods.items()
        }
        ids = None if self.sequence is None else columns[self.sequence].coded
        timed = [*self.unused_times, *([] if self.time is None else [self.time])]
        times = {self.names[at]: times_in(columns[at], self.notation) for at in timed}
        return Cases(batch.lines, states, faults, missing, weights, logs, ids, times, values)

    def _totals(self, first: Column, variable: int | None, states: SmallInts) -> Ints:
        """The rows that start with a word such as "Total", and whose evidence is only numbers and gaps."""
        is_read = variable in self.evidence.values() and states.min(initial=0) > UNKNOWN
        rows = np.empty(0, np.int64) if is_read else np.flatnonzero(first.matches(TOTAL_HEADING))
        labels = self.variables.labels[variable].values if variable is not None and len(rows) else ()
        if not len(rows) or any(re.fullmatch(TOTAL_HEADING, str(each), re.IGNORECASE) for each in labels):
            return rows[:0]
        for own, reader in zip(states, self.readers.values(), strict=True):
            if not reader.labels.bins:
                is_word = np.array([not is_numeral(str(label)) for label in reader.labels.values])
                rows = rows[(own[rows] < 0) | ~is_word[own[rows].clip(0)]]
        return rows

    def _units(self, columns: list[Column], states: SmallInts) -> Ints:
        """The rows that observe nothing, and whose only text is dashes or words in brackets."""
        rows = np.flatnonzero(states.max(axis=0, initial=UNKNOWN) < 0)
        has_unit = np.zeros(len(rows), np.bool_)
        for column in columns:
            if not (len(rows) and column.has_plain_values):
                return rows[:0]
            is_unit = column.matches(_UNIT)[rows]
            is_kept = is_unit | column.matches(r"\s*")[rows] | (column.coded[1][rows] < 0)
            rows, has_unit = rows[is_kept], (has_unit | is_unit)[is_kept]
        return rows[has_unit]

    def _values(self, column: Column, variable: int, faults: Faults) -> Floats:
        """A real variable's measurements, with NaN for a gap or a fault."""
        components, name = self.variables.components(variable), self.variables.names[variable]
        numbers, is_missing = column.numbers(self.notation)
        numbers = numbers.astype(np.float64)
        is_bad = ~(is_missing | ((numbers >= components.low) & (numbers <= components.high)))
        faults.add_cells(
            column, is_bad, lambda cell: self.notation.doubt(cell) or components.fault(name, cell)
        )
        return np.where(is_bad, np.nan, numbers)

    def _weights(self, column: Column, faults: Faults) -> Floats:
        def fault(cell: Any) -> str:
            shown = "empty" if cell is None else repr(cell)
            rule = f"the weight is {shown}, and must be a number from 0 to {_HEAVIEST}"
            return self.notation.doubt(cell) or rule

        weights = weights_in(column, self.notation)
        faults.add_cells(column, ~((weights >= 0) & (weights <= _HEAVIEST)), fault)
        return weights

    def _log_likelihoods(self, columns: list[Column], faults: Faults) -> Floats:
        """A row in which every label's cell is missing observes nothing, and so is all zeros."""

        def fault(cell: Any) -> str:
            rule = "write a number or -inf, or for a gap leave every label's cell empty"
            return (
                self.notation.doubt(cell)
                or f"{cell or ''!r}, in {column.name!r}, is not a log-likelihood: {rule}"
            )

        logs, is_missing = map(np.array, zip(*(own.numbers(self.notation) for own in columns), strict=True))
        for column, own in zip(columns, logs, strict=True):
            faults.add_cells(column, ~(own < np.inf) & ~is_missing.all(axis=0), fault)
        place = f"the columns {listing([column.name for column in columns])}"
        return checked_table(np.where(logs < np.inf, logs, 0).T, True, place, copy=False)


def weights_in(column: Column, notation: Notation) -> Floats:
    """Each row's weight, or NaN. True is 1, so that a mask can choose the rows."""
    numbers = column.numbers(notation)[0]
    return np.where(column.matches("true"), 1.0, np.where(column.matches("false"), 0.0, numbers)).astype(
        np.float64
    )


def read_states(column: Column, reader: CellReader, states: SmallInts) -> dict[str | None, int]:
    """Fill `states` from a column. Returns how many cells are each marker, and under None all the missing."""
    labels, cells = reader.labels, column.cells
    are_positions = (
        isinstance(labels.values, range) and type(cells) is np.ndarray and cells.dtype.kind in "iu"
    )
    if are_positions and len(cells) and 0 <= cells.min() <= cells.max() < len(labels.values):
        states[:] = cells
        return {}
    numbers, (values, codes) = (
        column.numbers_and_rest(reader.notation) if labels.bins else (None, column.coded)
    )
    found = np.array([*map(reader.state, values), UNOBSERVED], np.int32)
    found.take(codes, out=states, mode="wrap")
    if numbers is not None:
        np.copyto(states, reader.states(numbers), where=codes < 0)
    counts = Counter[str | None]({None: np.count_nonzero(states == UNOBSERVED)})
    for at in np.flatnonzero(found[:-1] == UNOBSERVED).tolist():
        if isinstance(values[at], str) and (marker := values[at].strip()):
            counts[marker] += int(np.count_nonzero(codes == at))
    return counts
