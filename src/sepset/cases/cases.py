"""The cases of a table as states, which every job that reads a table takes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.cases.table import Column
from sepset.model.frames import Coded
from sepset.runtime.arrays import Flags, Floats, SmallInts

TOTAL = "the row seems to be a total; delete it, or give it another heading"
UNITS = "the row seems to hold units or more headings; delete it, or keep only the better header"
EXTRA_CELL = "the row has a cell under no heading"


class Faults:
    """The first fault found in each row. A row's `status` is its place in `reasons`, and is 0 if it has none.

    `columns` has the heading that a reason is about, if there is one.
    """

    def __init__(self, rows: int) -> None:
        self.status: SmallInts = np.zeros(rows, np.int32)
        self.reasons = ["ok"]
        self.columns: dict[int, Any] = {}

    def add(self, rows: Any, reason: str) -> None:
        """Record `reason` for the rows at these positions, unless they already have a fault."""
        if len(rows := np.asarray(rows, np.intp)):
            self.status[rows[self.status[rows] == 0]] = len(self.reasons)
            self.reasons.append(reason)

    def add_cells(self, column: Column, is_bad: Flags, reason_for: Callable[[Any], str]) -> None:
        """Record a fault for each row that has a bad cell in `column` and no earlier fault."""
        if len(rows := np.flatnonzero(is_bad & (self.status == 0))):
            _, first, which = np.unique(column.coded[1][rows], return_index=True, return_inverse=True)
            self.status[rows] = len(self.reasons) + which
            for row in rows[first].tolist():
                self.columns[len(self.reasons)] = column.name
                self.reasons.append(reason_for(column.cell(row)))

    def are_cases(self) -> Flags:
        """A flag for each row that is not one of totals or units."""
        return np.asarray(np.array([reason not in (TOTAL, UNITS) for reason in self.reasons])[self.status])


class Cases(NamedTuple):
    """Some rows of a table, as a `Schema` has read them.

    Attributes
    ----------
    lines
        Each row's number in the table.
    states
        A row for each evidence column, with `UNOBSERVED` for a missing cell and `UNKNOWN` for a bad one.
    missing
        How many cells are missing, by column and by marker. The marker None counts all those of a column.
    log_likelihoods
        For some variables, a (rows, labels) array.
    ids
        The sequence that each row is of.
    times
        By heading, each way to read the times of the rows.
    values
        The measurements of some real variables, with NaN for a gap.
    """

    lines: Sequence[int] | NDArray[Any]
    states: SmallInts
    faults: Faults
    missing: Counter[tuple[int, str | None]]
    weights: Floats | None
    log_likelihoods: Mapping[int, Floats]
    ids: Coded | None
    times: Mapping[Any, list[Floats]]
    values: Mapping[int, Floats]

    def observe_something(self) -> Flags:
        """A flag for each row that has a label or a measurement."""
        measured = (~np.isnan(own) for own in self.values.values())
        return np.asarray(np.any([(self.states >= 0).any(axis=0), *measured], axis=0))
