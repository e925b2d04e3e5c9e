"""Read the evidence columns of a frame as states, and account for every other column."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.cases.binning import Fault, bin_numbers, bin_values
from sepset.cases.cells import UNKNOWN, UNOBSERVED
from sepset.cases.columns import ADVICE, ColumnMatcher
from sepset.cases.frames import column_names, encode, index_of, numbers_of
from sepset.cases.near_misses import NearMisses
from sepset.model.frames import Coded
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import EvidenceError, listing

# How a table was read is logged and not warned of, since a program may treat warnings as errors.
LOGGER = logging.getLogger("sepset.cases")
_MOST_LISTED = 200


class NotPlainError(EvidenceError):
    """A column holds lists or other objects that no label could be."""


class Cases(NamedTuple):
    """A row of `states` for each evidence column. A case's `status` is its place in `reasons`."""

    states: SmallInts
    reasons: list[str]
    status: SmallInts


class CaseReader:
    """Reads frames that have one set of columns. The targets' own columns are not evidence.

    `wary` is as for `NearMisses`.
    """

    _has_read_a_part = False

    def __init__(
        self,
        matcher: ColumnMatcher,
        names: Sequence[Any],
        targets: Collection[int],
        wary: bool = False,
        needs_evidence: bool = True,
    ) -> None:
        matched, targets = matcher.match(names, needs_evidence), set(targets)
        self._matcher, self._variables, self._names = matcher, matcher.variables, names
        self.evidence = {column: variable for column, variable in matched.items() if variable not in targets}
        self._unclaimed = set(range(len(self._variables))) - targets - set(matched.values())
        self._strays = [
            column
            for column, name in enumerate(names)
            if self._unclaimed and column not in matched and name not in matcher.ignored
        ]
        self._near_misses = NearMisses(matcher, sorted(self._unclaimed), wary)
        if needs_evidence and not self.evidence:
            raise EvidenceError(
                "no column is evidence, since a target's own column never is: the table has "
                f"{listing(names)}, and the model has {listing(self._variables)}; {ADVICE}"
            )

    def report_columns(self, also_used: Collection[int] = ()) -> None:
        """Log which columns are evidence, as a warning if another could have been meant as evidence."""
        evidence = {*self.evidence, *also_used}
        used = [self._names[column] for column in sorted(evidence)]
        others = [name for column, name in enumerate(self._names) if column not in evidence]
        LOGGER.log(
            logging.WARNING if self._strays else logging.INFO,
            "evidence columns: %s; not evidence: %s",
            listing(used, _MOST_LISTED) or "none",
            listing(others, _MOST_LISTED) or "none",
        )

    def read_part(self, frame: Any, unreadable: Mapping[int, str] | None) -> Cases:
        """As `read`, with the rows that a file's reader has faulted. The first part reports the columns."""
        is_first, self._has_read_a_part = not self._has_read_a_part, True
        states, reasons, status = self.read(frame)
        if is_first:
            self.report_columns()
        for row, reason in (unreadable or {}).items():
            status[row] = len(reasons)
            reasons.append(reason)
        return Cases(states, reasons, status)

    def read(self, frame: Any, encoded: Mapping[int, Coded] | None = None) -> Cases:
        """Raises an error for what would make every answer doubtful, and gives a status for a bad cell.

        `encoded` has any columns that the caller has encoded already.
        """
        index = index_of(frame)
        for level in () if index is None else index.names:
            if level is not None and self._unclaimed.intersection(self._matcher.candidates(level)):
                raise EvidenceError(
                    f"the index {level!r} is a variable. Make it a column with reset_index(), "
                    "or take its name away with rename_axis(None) if it is not evidence"
                )
        for column in self._strays:
            if self._near_misses.is_suspect(self._names[column]):
                with suppress(NotPlainError):
                    self._near_misses.refuse(self._names[column], plainly_encoded(frame, column))
        cases = Cases(
            np.empty((len(self.evidence), len(frame)), np.int32), ["ok"], np.zeros(len(frame), np.int32)
        )
        for row, (column, variable) in zip(cases.states, self.evidence.items(), strict=True):
            states, fault, codes = self._states(frame, column, variable, (encoded or {}).get(column))
            lost = self._matcher.cells(variable).lost_to_pandas(states) if index is not None else []
            if lost and (codes < 0).any():
                raise EvidenceError(
                    f"the column {self._names[column]!r} has nulls but never its label {lost[0]!r}, which "
                    "pandas reads as null. Read the file with keep_default_na=False or, if the nulls are "
                    "real, fill them with ''"
                )
            np.append(states, np.int32(UNOBSERVED)).take(codes, out=row, mode="wrap")
            if UNKNOWN in states:
                bad = np.flatnonzero((row == UNKNOWN) & (cases.status == 0))
                met, which = np.unique(codes[bad], return_inverse=True)
                cases.status[bad] = len(cases.reasons) + which
                cases.reasons.extend(map(fault, met.tolist()))
        return cases

    def _states(
        self, frame: Any, column: int, variable: int, coded: Coded | None
    ) -> tuple[SmallInts, Fault, NDArray[Any]]:
        """The states of a column's values, the reason for a bad one, and each cell's position among them."""
        name, reader = self._variables.names[variable], self._matcher.cells(variable)
        if (bins := reader.labels.bins) and (numbers := numbers_of(frame, column)) is not None:
            return *bin_numbers(name, bins, numbers), np.where(np.isnan(numbers), -1, np.arange(len(numbers)))
        values, codes = coded or plainly_encoded(frame, column)
        if bins:
            return *bin_values(name, bins, reader, values), codes
        states = np.fromiter(map(reader.state, values), np.int32, len(values))
        return states, lambda at: reader.fault(name, values[at]), codes


def plainly_encoded(frame: Any, column: int) -> Coded:
    """A column's distinct values, and each cell's position among them."""
    try:
        return encode(frame, column)
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own for what it cannot hash.
        name = column_names(frame)[column]
        raise NotPlainError(f"the column {name!r} does not hold plain values: {error}") from error
