"""Find the header among the first rows of a file, below any title."""

import re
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
# With no model to go by, a second row of headings is looked for this far below the first.
_RIVAL_ROWS = 10


class FileOptions(NamedTuple):
    """What the user says of a file: the `header`'s line, or the `names` of the columns if it has none.

    The `observed` columns hold evidence but no variable's labels, as those of log-likelihoods do.
    """

    header: int | None
    names: list[str] | None
    sheet: str | None
    encoding: str | None
    decimal: str | None
    ignored: list[str]
    observed: list[str]


class Row(NamedTuple):
    """Cells, the numbers of their first and last lines from 1, and why they cannot be a case, if so."""

    line: int
    last_line: int
    cells: Cells
    fault: str = ""


class Sample:
    """The first rows of a file that are not blank, with no spaces around their cells.

    If the options give the header, it is the first row. Given names are line 0, unless the file has them too.
    """

    def __init__(self, rows: Sequence[Row], matcher: HeadingMatcher | None, options: FileOptions) -> None:
        self.matcher, self.is_given = matcher, bool(options.header or options.names)
        # The lines with a space after each separator, as a sentence has.
        self.spaced = {row.line for row in rows if all(cell.startswith(" ") for cell in row.cells[1:])}
        trimmed = (row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows)
        self.rows = [row for row in trimmed if any(row.cells) and row.line >= (options.header or 0)]
        if options.names and self.rows:
            is_headed = options.header or are_alike(options.names, self.rows[0].cells)
            first = self.rows.pop(0) if is_headed else Row(0, 0, [])
            self.rows.insert(0, first._replace(cells=options.names))

    @cached_property
    def header(self) -> "Header":
        """The first row that names variables and heads cases or, with no such row, that is not a title."""
        headers = [
            Header(self, at) for at in range(1 if self.is_given else min(len(self.rows), _MOST_TITLE_ROWS))
        ]
        if named := [header for header in headers if header.readers and not header.is_merged]:
            fullest = max(named, key=lambda header: len(header.readers))
            return next((header for header in named if header.heads_cases), fullest)
        return next((header for header in headers if header.readers or not header.is_title), headers[0])

    @cached_property
    def width(self) -> int:
        """The median number of cells, up to the last filled one, in the later half of the rows."""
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
        self._filled = [cell for cell in self.row.cells if cell]

    @cached_property
    def cells(self) -> Cells:
        """The headings. In a header of two rows, some variables may be named only in the upper."""
        own, upper = self.row.cells, self.above[-1].cells if self.above else []
        pairs = list(zip_longest(own, upper[: len(own)], fillvalue=""))
        is_lower_half = any(map(self._variable_of, own)) and any(
            self._variable_of(top) for cell, top in pairs if not cell
        )
        return [cell or top for cell, top in pairs] if is_lower_half else own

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

    @property
    def is_merged(self) -> bool:
        """Whether the row is one text in several cells, as a merged title is."""
        return len(self._filled) > 1 and len(set(self._filled)) == 1

    @property
    def is_title(self) -> bool:
        """Whether the row is much narrower than the table, or is a less whole header than the next row is."""
        cells, width = self.row.cells, self.sample.width
        if self.is_merged or len(cells) < width or 2 * len(self._filled) < width:
            return True
        if not self.below:
            return False
        following = Header(self.sample, self.at + 1)
        if extent(cells) < width:  # The last column may just lack a heading.
            return len(self._filled) == 1 or not following.looks_like_case
        is_sentence = self.row.line in self.sample.spaced and following.row.line not in self.sample.spaced
        has_gaps = len(set(following._filled)) > len(set(self._filled)) + (not cells[0])
        return (is_sentence or has_gaps) and following.is_distinct

    @cached_property
    def heads_cases(self) -> bool:
        """Whether labels follow the row, or else rows of its own length. A title can name a variable too."""
        following = self.below[0].cells if self.below else []
        if self.has_label(following):
            return True
        if any(following) and all(self._variable_of(cell) for cell in following if cell):
            return False  # That is the lower half of the header.
        is_table = len(self.cells) > 1 and extent(self.cells) >= self.sample.width and self.agreement > 0.5
        return is_table or (len(self.readers) > 1 and len(following) == len(self.cells))

    @cached_property
    def agreement(self) -> float:
        """The share of the rows below that have as many cells as the header."""
        lengths = [len(row.cells) for row in self.below or [self.row]]
        return lengths.count(len(self.cells)) / len(lengths)

    @cached_property
    def recurring(self) -> list[int]:
        """The columns in which the row's text comes again."""
        cells = enumerate(self.row.cells)
        return [at for at, cell in cells if not USUAL.is_marker(cell) and self.sample.counts[at, cell] > 1]

    @property
    def is_distinct(self) -> bool:
        """Whether the row is of words that are nowhere else in their columns, as headings and units are."""
        return not self.recurring and not any(map(is_numeral, self.row.cells))

    @cached_property
    def numeric(self) -> set[int]:
        """The columns that have only numbers below the row, besides gaps and the row's own text."""
        found = set()
        for at, own in enumerate(self.row.cells):
            cells = {row.cells[at] for row in self.below if at < len(row.cells)} - {own}
            filled = [cell for cell in cells if not USUAL.is_marker(cell)]
            if filled and all(map(is_numeral, filled)):
                found.add(at)
        return found

    @cached_property
    def looks_like_case(self) -> bool:
        """Whether most of the row is like the cells below it, as `1,0,a` is above `0,0,a`.

        A file's first row needs numbers for that, and not those that rise, as in `0,1,2` or `2025,2026`.
        """
        numerals = {at: cell for at, cell in enumerate(self.row.cells) if is_numeral(cell)}
        integers = [int(cell) for cell in numerals.values() if cell.isdigit()]
        is_rising = len(integers) == len(numerals) and sorted(set(integers)) == integers
        if is_rising and (len(integers) > 1 or integers == [0]):
            return False
        alike = {*self.recurring, *(numerals.keys() & self.numeric)}
        return bool(numerals or self.above) and 2 * len(alike) > len(self._filled)

    @property
    def rival(self) -> Row | None:
        """A later row that may be units or the real header: distinct words above numbers or after a gap.

        Under a variable such a word is a fault anyway, so with a model only the column of ids counts.
        """
        if self.sample.is_given or len(self.below) < 3:
            return None
        is_double_spaced = self.below[-1].line > self.below[-2].last_line + 1
        for at in range(
            self.at + 1, min(self.at + (2 if self.readers else _RIVAL_ROWS), len(self.sample.rows) - 1)
        ):
            other, above = Header(self.sample, at), self.sample.rows[at - 1]
            if other.recurring or self.has_label(other.row.cells):
                return None
            words = {
                column
                for column, cell in enumerate(other.row.cells)
                if re.match(r"[^\d<>]", cell) and not USUAL.is_marker(cell)
            }
            numeric = other.numeric & {0}.difference(self.readers) if self.readers else other.numeric
            is_set_off = (
                other.row.line > above.last_line + 1
                and not is_double_spaced
                and len(words) == self.sample.width > 1
            )
            if other.is_distinct and (words & numeric or (is_set_off and not self.readers)):
                return other.row
        return None

    @property
    def rank(self) -> tuple[float, ...]:
        """Higher for the likelier of the headers that different separators, or sheets, give."""
        if self.sample.is_given:
            return len(self.readers), self.agreement, len(self.cells) > 1
        if self.readers:
            return 2, self.heads_cases, -self.row.line, len(self.readers), self.agreement
        is_doubtful = bool(self.above) and self.looks_like_case
        return not is_doubtful, len(self.cells) > 1 and self.agreement > 0.5, self.agreement, -self.row.line

    def _variable_of(self, cell: str) -> list[int]:
        return self.sample.matcher.candidates(cell) if self.sample.matcher and cell else []


def are_alike(first: Cells, second: Cells) -> bool:
    """Whether two rows have the same headings in the same places."""
    return all(folded(one) == folded(other) for one, other in zip_longest(first, second, fillvalue=""))


def extent(cells: Cells) -> int:
    """How many cells a row has, up to the last that is filled."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
