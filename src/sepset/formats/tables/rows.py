"""Make a table of rows as people save them. Each is a case, a faulted case, a header, a title or blank."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from sepset.cases.binning import is_numeral
from sepset.cases.cells import is_gap
from sepset.cases.columns import ColumnMatcher
from sepset.cases.reader import LOGGER
from sepset.formats.tables.header import (
    ROWS_ABOVE_HEADER,
    Cells,
    Header,
    Row,
    find_header,
    has_text,
    headings_at,
)
from sepset.formats.tables.titles import cases_among
from sepset.model.printing import counted
from sepset.runtime.errors import FormatError, listing

# Unnamed columns are kept if they are used in this many rows.
_ROWS_SAMPLED = 1000
TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum):?\s*", re.IGNORECASE)
TOTAL_FAULT = "the last row seems to be a total; delete it, or give it another heading"
_UNITS_FAULT = "the row seems to hold units or more headings; delete it, or keep only the better header"
# Cells wait as Python strings, which are large, until there are this many.
_PIECE_CELLS = 1 << 15


class Batch(NamedTuple):
    """Some rows, the faults of those that do not fit the header, and the share of the table read so far."""

    frame: Any
    unreadable: dict[int, str]
    done: float


def may_be_units(cells: Cells, below: list[Cells]) -> bool:
    """Whether a row has no number, and has words above a column of numbers."""
    if any(map(is_numeral, map(str.strip, cells))):
        return False
    columns = (
        [row[at].strip() for row in below if at < len(row) and not is_gap(row[at])]
        for at, cell in enumerate(cells)
        if not is_gap(cell)
    )
    return any(len(column) > 1 and all(map(is_numeral, column)) for column in columns)


class Table:
    """Rows under the header that is found among the first of them. `unit` is "line" or "row"."""

    def __init__(
        self, rows: Iterator[Row], matcher: ColumnMatcher, name: str, unit: str, are_steps: bool
    ) -> None:
        self._matcher, self._name, self._unit = matcher, name, unit
        head = list(islice(rows, ROWS_ABOVE_HEADER + _ROWS_SAMPLED))
        if not any(has_text(cells) for _, cells, _ in head):
            raise FormatError(f"{name}: is empty")
        top = [cells for _, cells, _ in head[:ROWS_ABOVE_HEADER]]
        _, at = find_header(top, matcher)
        self._header_at, _, fault = head[at]
        if fault:
            raise self._error(self._header_at, fault)
        self._header = Header(headings_at(top, at, matcher), matcher)
        self._account_for_title([row for row in head[:at] if has_text(row[1])])
        body, self._read_ahead_to = head[at + 1 :], head[-1][0]
        if body and self._holds_units(body[0][1], [cells for _, cells, _ in body[1:ROWS_ABOVE_HEADER]]):
            body[0] = *body[0][:2], _UNITS_FAULT
        self._rows = chain(body, rows)
        self._used = [
            column
            for column, heading in enumerate(self._header.cells)
            if heading or any(has_text(cells[column : column + 1]) for _, cells, _ in body)
        ]
        self._names = self._distinct(self._header.cells[at] or f"column {at + 1}" for at in self._used)
        others = set(self._used).difference(self._header.readers)
        if are_steps:  # To drop a step would change other rows' answers, so a column of notes is not enough.
            filled = [cells for _, cells, fault in body if has_text(cells) and not fault]
            others = {at for at in others if all(has_text(cells[at : at + 1]) for cells in filled)}
        self._keeps_empty_cases = not others

    def batches(
        self, batch_rows: Callable[[int], int], share_read: Callable[[], float], delimiter: str = ""
    ) -> Iterator[Batch]:
        """Polars frames of text. There is one even if there are no cases."""
        import polars as pl

        width = len(self._header.cells)
        for pieces, faults, number in self._flat_batches(batch_rows(width)):
            flat, columns = pl.concat(pieces, rechunk=True), {}
            for name, at in zip(self._names, self._used, strict=True):
                columns[name] = column = flat.gather_every(width, at)
                # In a variable's column a line break is an unknown label, and "" is as good as null.
                if at not in self._header.readers:
                    faults |= self._swallowed_lines(column, delimiter) if delimiter else {}
                    columns[name] = column.replace("", None)
            yield Batch(pl.DataFrame(columns), faults, share_read() * min(1, number / self._read_ahead_to))

    def _account_for_title(self, title: list[Row]) -> None:
        if cases := [*cases_among([cells for _, cells, _ in title], self._header)]:
            raise self._error(
                title[min(cases)][0],
                f"looks like a case, but is above the header on {self._unit} {self._header_at}; give all "
                "the cases the same header and separator, or delete it if it is a title",
            )
        if title:
            LOGGER.info("the header is %s %d, and what is above it is a title", self._unit, self._header_at)

    def _holds_units(self, cells: Cells, below: list[Cells]) -> bool:
        header = self._header
        return may_be_units(cells, below) and not (header.has_labels(cells) or header.is_header(cells))

    def _flat_batches(self, batch_rows: int) -> Iterator[tuple[list[Any], dict[int, str], int]]:
        """Series of rows laid end to end, the faults of those that do not fit, and the last one's number.

        Blank rows are dropped. But where no column has ids, only its place identifies a case, so a row
        of empty cells between others is kept, as a case with nothing observed.
        """
        import polars as pl

        header, width = self._header, len(self._header.cells)
        spare = sorted(set(range(width)).difference(self._used))
        lacks_labels = header.plain_labels.isdisjoint
        pieces: list[Any] = []
        waiting: Cells = []
        faults: dict[int, str] = {}
        count = empty_cases = number = 0
        doubt = ""  # Why the rows from here on may not be under the header's columns.
        for number, cells, fault in self._rows:
            if len(cells) != width or (lacks_labels(cells) and not header.has_number(cells)):
                if not has_text(cells):
                    empty_cases += self._keeps_empty_cases and (len(cells) > 1 or width == 1)
                    continue
                if header.is_header(cells):
                    self._refuse_other_headings(number, cells)
                    doubt = ""
                    continue
                if (len(cells) != width or width == 1) and header.is_header_split_otherwise(cells):
                    raise self._error(
                        number,
                        f"looks like a header, but has another separator than the one on {self._unit} "
                        f"{self._header_at}; give all the cases the same separator, or save them apart",
                    )
                if not doubt and header.may_be_header(cells, waiting[-width:]):
                    doubt = f"{self._unit} {number:,} looks like a header with other columns"
            if count >= batch_rows:
                yield [*pieces, pl.Series(waiting, dtype=pl.String)], faults, number - 1
                pieces, waiting, faults, count = [], [], {}, 0
            elif len(waiting) >= _PIECE_CELLS:
                pieces.append(pl.Series(waiting, dtype=pl.String))
                waiting = []
            if empty_cases:
                waiting += [""] * (width * empty_cases)
                count, empty_cases = count + empty_cases, 0
            if len(cells) != width or spare or fault or doubt:
                if fault := fault or doubt or self._misfit(cells, spare):
                    faults[count] = fault
                cells = cells[:width] + [""] * (width - len(cells))
            waiting += cells
            count += 1
        # Sums of numbers would pass for a case, where sums of labels cannot.
        first = waiting[-width:][:1]
        if header.binned and first and TOTAL.fullmatch(first[0]) and not header.has_labels(first):
            faults.setdefault(count - 1, TOTAL_FAULT)
        if empty_cases:
            warnings.warn(
                f"left out {counted(empty_cases, 'empty row')} at the end; to keep all, add a column of ids",
                stacklevel=1,
            )
        yield [*pieces, pl.Series(waiting, dtype=pl.String)], faults, max(number, self._read_ahead_to)

    def _misfit(self, cells: Cells, spare: list[int]) -> str:
        width = len(self._header.cells)
        if has_text([*cells[width:], *(cells[column] for column in spare if column < len(cells))]):
            return "the row has a cell under no heading"
        if len(cells) == 1 and width > 1 + self._header.has_labels(cells):
            return "the row is a single cell, so it may be a note and not a case"
        return ""

    def _refuse_other_headings(self, number: int, cells: Cells) -> None:
        if not self._header.is_repeated_by(cells):
            raise self._error(
                number,
                f"looks like a header, {listing([*filter(None, cells)])}, but differs from the one on "
                f"{self._unit} {self._header_at}; give all the cases the same columns, or save them apart",
            )

    def _swallowed_lines(self, column: Any, delimiter: str) -> dict[int, str]:
        """The rows whose cell holds what look like whole rows, as where two stray quotation marks pair up."""
        faults = {}
        for row in column.str.contains("[\r\n]").arg_true():
            first, *lines = (line.split(delimiter) for line in column[row].splitlines())
            lines = [cells for cells in lines if cells != [""]]
            has_labels = any(len(cells) > 1 and self._header.has_labels(cells) for cells in lines)
            if has_labels or (lines and self._are_rows([first, *lines])):
                faults[row] = f"a quotation mark seems to have swallowed the next {len(lines):,} lines"
        return faults

    def _are_rows(self, lines: list[Cells]) -> bool:
        """Whether a cell's lines have the delimiters of whole rows, and not just the commas of an address."""
        width, is_code = len(self._header.cells), self._header.is_code
        if sum(len(cells) - 1 for cells in lines) < (len(lines) - 1) * (width - 1):
            return False
        if width > 1 and all(cell[:1] in ("", " ") for cells in lines for cell in cells[1:]):  # As in prose.
            filled = ([*filter(None, cells)] for cells in lines[1:] if len(cells) > 1)
            return any(2 * sum(map(is_code, cells)) > len(cells) or not cells for cells in filled)
        return width != 2 or any(map(is_code, chain.from_iterable(lines)))

    def _distinct(self, names: Iterable[str]) -> list[str]:
        distinct: dict[str, int] = {}
        for name in names:
            if name in distinct and self._matcher.candidates(name):
                raise FormatError(f"{self._name}: has two columns named {name!r}")
            own = name
            while own in distinct:
                distinct[name] += 1
                own = name + "_" * distinct[name]
            distinct[own] = 0
        return list(distinct)

    def _error(self, number: int, cause: str) -> FormatError:
        return FormatError(f"{self._name}, {self._unit} {number}: {cause}")
