"""Which rows and columns of a text file or a sheet are the table, as people save and type them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from sepset.cases.cases import EXTRA_CELL, UNITS
from sepset.cases.headings import folded
from sepset.cases.reading import LOGGER
from sepset.cases.table import Batch, batch_of
from sepset.formats.tables.header import Cells, FileOptions, Header, Row, are_alike, extent
from sepset.model.cells import UNKNOWN
from sepset.model.notation import is_numeral, unguarded
from sepset.model.printing import counted
from sepset.runtime.errors import FormatError, listing

# Another header is looked for in this many of the columns.
_COLUMNS_WATCHED = 3


class TableExtent:
    """The table under a header. With no model, a column that has no heading is left out.

    The `empty_columns` have neither a heading nor cells. A row that has one of the `header_words` where a
    label or a number belongs may be another header. `units_line` is 0 if there is no row of units.
    """

    def __init__(self, header: Header, options: FileOptions, place: Callable[[int], str]) -> None:
        self.header, self.width, self._place = header, len(header.cells), place
        matcher, below = header.sample.matcher, header.below
        self._account_for_title()
        filled = [{at for at, cell in enumerate(row.cells) if cell} for row in below]
        self.empty_columns = {at for at, name in enumerate(header.cells) if not name}.difference(*filled)
        kept = [at for at in range(self.width) if at not in self.empty_columns]
        self._used = [at for at in kept if header.cells[at] or matcher]
        if unnamed := [at + 1 for at in kept if at not in self._used]:
            LOGGER.warning("left out the columns that have no heading: %s", listing(unnamed))
        self.names = self._distinct_names()
        rival = header.rival
        if rival and not header.readers:
            advice = "give the header's line with header=, and delete any row of units"
            raise self._error(rival.line, f"may be the header, or hold units; {advice}")
        self.units_line = rival.line if rival else 0
        # Where a column of ids is filled in every row, an empty row is a blank. Elsewhere it is a case.
        observed = {*map(folded, options.observed)}
        others = {at for at in kept if at not in header.readers and folded(header.cells[at]) not in observed}
        ids = others.intersection(
            *(own for row, own in zip(below, filled, strict=True) if len(row.cells) > 1)
        )
        self._keeps_empty_rows = matcher is not None and not ids
        self._watched = list(header.readers or header.numeric)[:_COLUMNS_WATCHED]
        self._known = {str(name).lower() for name in [*header.cells, *(matcher.variables if matcher else ())]}
        self.header_words = {word for word in self._known - {""} if self._is_out_of_place(word)}

    def batch(self, columns: Iterable[pl.Series], lines: Any, faults: dict[int, str], done: float) -> Batch:
        """The cases in some columns as wide as the header."""
        by_position = list(columns)
        frame = pl.DataFrame({name: by_position[at] for name, at in zip(self.names, self._used, strict=True)})
        return batch_of(frame)._replace(lines=np.asarray(lines, np.int64), faults=faults, done=done)

    def batch_of_rows(self, rows: Iterable[Row], empty_lines: list[int], done: float) -> Batch:
        """A batch of the cases in `rows`. `empty_lines` holds back empty cases until a filled one follows."""
        cases, lines, faults, width = list[Cells](), list[int](), {}, self.width
        for line, _, cells, fault in rows:
            if not any(map(str.strip, cells)):
                empty_lines += [line] if self._keeps_empty_rows and (len(cells) > 1 or width == 1) else []
            elif not self._is_repeated_header(line, cells):
                cases += [[""] * width] * len(empty_lines)
                lines += [*empty_lines, line]
                empty_lines.clear()
                if fault := fault or self._misfit(line, cells):
                    faults[len(cases)] = fault
                cases.append(cells[:width] + [""] * (width - len(cells)))
        if done == 1 and empty_lines:
            rows_left = counted(len(empty_lines), "empty row")
            LOGGER.warning("left out %s at the end; to keep all, add a column of ids", rows_left)
        columns = zip(*cases, strict=True) if cases else [()] * width
        return self.batch(
            (pl.Series(own, dtype=pl.String).replace("", None) for own in columns), lines, faults, done
        )

    def _misfit(self, line: int, cells: Cells) -> str:
        extra = [*cells[self.width :], *(cells[at] for at in self.empty_columns if at < len(cells))]
        if extra := [cell for cell in extra if cell.strip()]:
            return f"{EXTRA_CELL}: {listing(extra)}. Put quotes around a cell that has a separator in it"
        header = self.header
        if len(cells) == 1 < self.width and not (
            header.has_label(cells) or header.sample.counts[0, cells[0]] > 1
        ):
            return "the row is a single cell, so it may be a note and not a case"
        return UNITS if line == self.units_line else ""

    def _is_repeated_header(self, line: int, cells: Cells) -> bool:
        """Whether a row repeats the header, as in files that were joined. Any other header is an error."""
        if self.header_words.isdisjoint(cells[at].strip().lower() for at in self._watched if at < len(cells)):
            return False
        if are_alike(cells, self.header.cells):
            return True
        names = sum(cell.strip().lower() in self._known for cell in cells if cell)
        if names > 1 and not self.header.has_label(cells):
            cause = "differs from the first; give all the cases the same columns, or save them apart"
            raise self._error(line, f"looks like a header, but {cause}")
        return False

    def _is_out_of_place(self, word: str) -> bool:
        if readers := self.header.readers:
            return all(readers[at].state(word) == UNKNOWN for at in self._watched)
        return bool(self._watched) and not is_numeral(word)

    def _account_for_title(self) -> None:
        header = self.header
        if header.sample.is_given:
            if header.below and (most := max(len(row.cells) for row in header.below)) < self.width:
                raise self._error(header.below[0].line, f"has {counted(most, 'column')}, but more are named")
        elif not header.readers and header.looks_like_case:
            raise self._error(
                header.row.line,
                "looks like a case; give names= for a file with no header, or its line with header=",
            )
        for row in header.above:
            starts_as_case = is_numeral(row.cells[0]) or header.has_label(row.cells)
            if (
                starts_as_case
                and extent(row.cells) >= extent(header.cells)
                and not row.cells[0].endswith(":")
            ):
                raise self._error(
                    row.line,
                    "looks like a case, but is above the header; move it, or give header=",
                )
        if header.above:
            LOGGER.info("the header is at %s, and what is above it is a title", self._place(header.row.line))

    def _distinct_names(self) -> list[str]:
        names: dict[str, None] = {}
        for at in self._used:
            name = unguarded(self.header.cells[at])
            if name in names and (at in self.header.readers or not self.header.sample.matcher):
                raise self._error(self.header.row.line, f"has two columns named {name!r}")
            while name in names:
                name = f"{name}_" if name else f"column {at + 1}"
            names[name] = None
        return list(names)

    def _error(self, line: int, cause: str) -> FormatError:
        return FormatError(f"{self._place(line)}: {cause}")
