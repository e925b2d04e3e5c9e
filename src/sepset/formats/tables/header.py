"""Find the header among the first rows of a file, below any title."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_low
from typing import NamedTuple, TypeAlias

from sepset.cases.headings import HeadingMatcher, folded
from sepset.model.cells import CellReader, reader_of
from sepset.model.notation import USUAL, is_numeral
from sepset.runtime.properties import cached_property

Cells: TypeAlias = list[str]

ROWS_SAMPLED = 200
_MOST_TITLE_ROWS = 100
# With no model to go by, a title that is as wide as the table is looked for only this far down.
_MOST_WIDE_TITLE_ROWS = 10
# Among so many rows, the only one that shares no cell with the others is not a case.
_MANY_ROWS = 20


class Row(NamedTuple):
    """Cells, the numbers of their first and last lines from 1, and why they cannot be a case, if so."""

    line: int
    last_line: int
    cells: Cells
    fault: str = ""


class Sample:
    """The first rows of a file that are not blank, with no spaces around their cells.

    Any `names` are put before them as a line 0, unless the first row has those already.
    """

    def __init__(self, rows: Sequence[Row], matcher: HeadingMatcher | None, names: Cells | None) -> None:
        trimmed = (row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows)
        self.rows, self.matcher = [row for row in trimmed if any(row.cells)], matcher
        self.has_names = names is not None
        if names is not None and self.rows and not are_alike(names, self.rows[0].cells):
            self.rows.insert(0, Row(0, 0, names))

    @cached_property
    def header(self) -> "Header":
        """The first row that names variables and heads the table or, with no such row, that spans it."""
        if self.has_names:
            return Header(self, 0)
        headers = [Header(self, at) for at in range(min(len(self.rows), _MOST_TITLE_ROWS))]
        if named := [header for header in headers if header.readers]:
            fullest = max(named, key=lambda header: len(header.readers))
            return next((header for header in named if header.heads_cases), fullest)
        first = next((header for header in headers if header.spans_table), headers[0])
        for header in headers[first.at + 1 : _MOST_WIDE_TITLE_ROWS]:
            above = self.rows[header.at - 1]
            is_set_off = above.last_line + 1 < header.row.line or above.cells[0].endswith(":")
            if is_set_off and header.spans_table and header.is_distinct and not first.recurring:
                return header
        return first

    @cached_property
    def width(self) -> int:
        """How far the cells of a typical row reach."""
        return median_low(extent(row.cells) for row in self.rows[len(self.rows) // 2 :])

    @cached_property
    def counts(self) -> Counter[tuple[int, str]]:
        """How often each text is in each column."""
        return Counter(cell for row in self.rows for cell in enumerate(row.cells))


class Header:
    """A row of a sample, taken as the header."""

    def __init__(self, sample: Sample, at: int) -> None:
        self.sample, self.at, self.row = sample, at, sample.rows[at]
        self.above, self.below = sample.rows[:at], sample.rows[at + 1 :]

    @cached_property
    def cells(self) -> Cells:
        """The headings. In a header of two rows, some variables may be named only in the upper."""
        own, upper = self.row.cells, self.above[-1].cells if self.above else []
        if not any(map(self._variable_of, own)):
            return own
        lifted = {at: cell for at, cell in enumerate(upper[: len(own)]) if self._variable_of(cell)}
        is_upper_half = any(not own[at] for at in lifted)
        return [
            cell or (upper[at] if is_upper_half and at < len(upper) else "") for at, cell in enumerate(own)
        ]

    @cached_property
    def readers(self) -> dict[int, CellReader]:
        """The reader of each column that is named after a variable."""
        if not (matcher := self.sample.matcher):
            return {}
        named = ((at, self._variable_of(cell)) for at, cell in enumerate(self.cells))
        return {at: reader_of(matcher.variables, fits[0]) for at, fits in named if fits}

    def has_label(self, cells: Cells) -> bool:
        """Whether a row has a label, or a number in an interval, under a variable's heading."""
        return any(reader.state(cells[at]) >= 0 for at, reader in self.readers.items() if at < len(cells))

    @cached_property
    def spans_table(self) -> bool:
        """Whether the row is as wide as the table, and its cells mostly differ, unlike a merged title's."""
        cells = self.row.cells[: extent(self.row.cells)]
        return len(cells) >= self.sample.width and 2 * len(set(cells)) > self.sample.width

    @cached_property
    def heads_cases(self) -> bool:
        """Whether labels follow the row, or else rows of its own length. A title can name a variable too."""
        following = self.below[0].cells if self.below else []
        if self.has_label(following):
            return True
        own = [cell for cell, upper in zip_longest(following, self.row.cells) if cell and cell != upper]
        is_lower_half = bool(own) and all(map(self._variable_of, own))
        is_table = self.spans_table and len(self.cells) > 1 and self.agreement > 0.5
        return (
            is_table or (len(self.readers) > 1 and len(following) == len(self.cells))
        ) and not is_lower_half

    @cached_property
    def agreement(self) -> float:
        """The share of the rows below that have as many cells."""
        return (
            sum(len(row.cells) == len(self.cells) for row in self.below) / len(self.below)
            if self.below
            else 1
        )

    @cached_property
    def recurring(self) -> list[int]:
        """The columns in which the row's text comes again."""
        cells = enumerate(self.row.cells)
        return [at for at, cell in cells if not USUAL.is_marker(cell) and self.sample.counts[at, cell] > 1]

    @cached_property
    def is_distinct(self) -> bool:
        """Whether the row is of words that are nowhere else in their columns, as headings and units are."""
        return not self.recurring and not any(map(is_numeral, self.row.cells))

    @cached_property
    def numeric(self) -> set[int]:
        """The columns that have only numbers below the row, besides gaps and the row's own text."""
        found = set()
        for at, own in enumerate(self.row.cells):
            cells = {row.cells[at] for row in self.below if at < len(row.cells)} - {own}
            if (filled := [cell for cell in cells if not USUAL.is_marker(cell)]) and all(
                map(is_numeral, filled)
            ):
                found.add(at)
        return found

    @cached_property
    def looks_like_case(self) -> bool:
        """Whether most of the row is like the cells below, and it has numbers or is not the file's first row.

        Columns may be numbered, or named after years, so integers that rise are headings.
        """
        numerals = {at: cell for at, cell in enumerate(self.row.cells) if is_numeral(cell)}
        integers = [int(cell) for cell in numerals.values() if cell.isdigit()]
        is_rising = len(integers) == len(numerals) and sorted(set(integers)) == integers
        if is_rising and (len(integers) > 1 or integers == [0]):
            return False
        alike = {*self.recurring, *(numerals.keys() & self.numeric)}
        return bool(numerals or self.above) and 2 * len(alike) > sum(map(bool, self.row.cells))

    @property
    def is_above_units(self) -> bool:
        """Whether the next row is of words that are no labels, and is above numbers or the only such row."""
        rows = [Header(self.sample, at) for at in range(self.at + 1, len(self.sample.rows))]
        if len(rows) < 3 or not rows[0].is_distinct or self.has_label(rows[0].row.cells):
            return False
        if any(not USUAL.is_marker(rows[0].row.cells[at]) for at in rows[0].numeric):
            return True
        is_alone = len(rows) > _MANY_ROWS and not any(row.is_distinct for row in rows[1:])
        return is_alone and not self.readers and len(self.cells) > 1 and all(rows[0].row.cells)

    @property
    def rank(self) -> tuple[float, ...]:
        """Higher for the likelier of the headers that different separators, or sheets, give."""
        if self.sample.has_names:
            return (self.agreement,)
        if self.readers:
            return 2, self.heads_cases, -self.row.line, len(self.readers), self.agreement
        is_table = len(self.cells) > 1 and self.agreement > 0.5
        is_doubtful = bool(self.above) and self.looks_like_case
        return not is_doubtful, is_table, self.agreement, -self.row.line, len(self.cells)

    def _variable_of(self, cell: str) -> list[int]:
        return self.sample.matcher.candidates(cell) if self.sample.matcher and cell else []


def are_alike(first: Cells, second: Cells) -> bool:
    """Whether two rows have the same headings in the same places."""
    return all(folded(one) == folded(other) for one, other in zip_longest(first, second, fillvalue=""))


def extent(cells: Cells) -> int:
    """How many cells a row has, up to the last that is filled."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
