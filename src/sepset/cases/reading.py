"""One pass over a table under its schema, and the report of how it was read."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from sepset.cases.cases import Cases
from sepset.cases.schema import MOST_LISTED, Schema
from sepset.cases.table import Batch, Table
from sepset.runtime.errors import EvidenceError, listing

# How a table was read is logged and not warned of, since a program may treat warnings as errors.
LOGGER = logging.getLogger("sepset.cases")
# The labels that pandas.read_csv turns into nulls by default.
_NULL_TO_PANDAS = ("None", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "NULL", "null", "NaN", "nan")


class Reading:
    """Gives each batch with its cases, and counts the `rows`, and those that have `failed`.

    A row's fault is counted once the next batch is asked for, so the caller may add faults of its own.
    """

    def __init__(self, schema: Schema, table: Table) -> None:
        self.schema, self.table = schema, table
        self.rows = self.failed = 0
        self.first_fault = ""
        # The shares of the table that had been read before the batch in hand, and by its end.
        self._span = 0.0, 0.0

    def __iter__(self) -> Iterator[tuple[Batch, Cases]]:
        missing = Counter[tuple[int, str | None]]()
        for batch in self.table.batches():
            cases, self._span = self.schema.encode(batch), (self._span[1], batch.done)
            yield batch, cases
            self.first_fault = self.first_fault or self.fault_in(cases)
            self.rows += len(cases.lines)
            self.failed += int(np.count_nonzero(cases.faults.status))
            missing += cases.missing
        self._report(missing, batch)

    def done(self, share: float) -> float:
        """The progress through the whole table, given the `share` of the current batch that is done."""
        return self._span[0] + share * (self._span[1] - self._span[0])

    def faultless(self) -> Iterator[Cases]:
        """The cases, for a job that can skip no row. The first fault is an error."""
        for _, cases in self:
            if fault := self.fault_in(cases):
                raise EvidenceError(fault)
            yield cases

    def fault_in(self, cases: Cases) -> str:
        """The place and the cause of the first fault among some cases, or nothing."""
        faults = cases.faults
        if not faults.status.any():
            return ""
        row = int(np.flatnonzero(faults.status)[0])
        status = faults.status.item(row)
        column = f", column {faults.columns[status]!r}" if status in faults.columns else ""
        return f"{self.table.place(cases.lines[row])}{column}: {faults.reasons[status]}"

    def _report(self, missing: Counter[tuple[int, str | None]], batch: Batch) -> None:
        schema = self.schema
        LOGGER.log(logging.WARNING if schema.may_have_missed_column else logging.INFO, "%s", schema)
        markers: dict[Any, list[str]] = {}
        for (at, marker), count in sorted(missing.items(), key=str):
            if marker is not None:
                markers.setdefault(at, []).append(f"{count:,} of {marker!r}")
        # A word that the caller did not name as missing may have been an answer.
        level = logging.WARNING if markers and schema.notation.has_usual_markers else logging.INFO
        gappy = [at for at in schema.observed if missing[at, None]]
        if gappy and LOGGER.isEnabledFor(level):
            counts = [
                f"{schema.names[at]!r} {missing[at, None]:,}"
                + (f" ({', '.join(markers[at])})" if at in markers else "")
                for at in gappy
                if at in markers or len(gappy) <= MOST_LISTED
            ]
            advice = ". Choose the markers with missing=" if level == logging.WARNING else ""
            LOGGER.log(
                level, "missing cells: %s%s", ", ".join(counts) or f"in {len(gappy):,} columns", advice
            )
        # pandas reads some words as null. A frame of pandas is one batch.
        lost = {
            schema.names[at]: label
            for at in (gappy if self.table.pandas_index is not None else ())
            for label in _NULL_TO_PANDAS
            if at in schema.readers
            and schema.readers[at].labels.find(label) >= 0
            and batch.columns[at].cells.isna().any()
        }
        if lost:
            LOGGER.warning(
                "the nulls in %s are missing values. If they were its label %s, which pandas reads as "
                "null, read the file with keep_default_na=False",
                listing(lost),
                listing(dict.fromkeys(lost.values())),
            )
