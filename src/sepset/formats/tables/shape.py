"""With no model to name the columns, find the header by the table's shape, and guess what is below it."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sepset.cases.binning import is_numeral
from sepset.cases.columns import ColumnMatcher
from sepset.cases.contents import FEW_LABELS, Contents
from sepset.formats.tables.header import Cells, has_text
from sepset.formats.tables.rows import TOTAL, may_be_units
from sepset.formats.tables.titles import has_key
from sepset.model.intervals import Intervals
from sepset.model.variables import Variables
from sepset.runtime.errors import FormatError


class _Guess(NamedTuple):
    """A header and the rows below it. `merit` is higher the more they look like a table."""

    merit: tuple[bool, bool, int]
    header: Cells
    body: list[Cells]


def matcher_by_shape(heads: Iterable[list[Cells]], name: str) -> ColumnMatcher:
    """A matcher for the likeliest of some readings of a table's first rows, as by each delimiter.

    Its variables serve only to tell cases from titles, totals and repeated headers.
    """
    import polars as pl

    filled = ([[cell.strip() for cell in row] for row in head if has_text(row)] for head in heads)
    if not (guesses := [_guess(rows) for rows in filled if rows]):
        raise FormatError(f"{name}: is empty")
    (_, has_header, _), header, body = max(guesses, key=lambda guess: guess.merit)
    if not has_header:
        raise FormatError(
            f"{name}: has no header, since its first row is numbers or comes again in the cells below; "
            "give each column a name of its own"
        )
    if body and may_be_units(body[0], body[1:]):
        body = body[1:]  # Or its words would be labels, and it would pass for a case.
    declared = {}
    for column, heading in enumerate(header):
        cells = pl.DataFrame([pl.Series([row[column] for row in body if column < len(row)], dtype=pl.String)])
        contents = Contents(cells, 0, heading, np.ones(len(cells)))
        if heading and not contents.cause_to_leave_out():
            is_numeric = contents.numbers is not None
            declared[heading] = Intervals([-math.inf, math.inf]) if is_numeric else contents.labels
    return ColumnMatcher(Variables.declare(declared), None, None)


def _guess(rows: list[Cells]) -> _Guess:
    """The header has the most words that do not come again in their columns, and is above any full case."""
    fills = [sum(map(bool, row)) for row in rows]
    width = max(Counter(fills[len(fills) // 2 :]).items(), key=lambda item: item[::-1])[0]
    counts = Counter(cell for row in rows for cell in enumerate(row))

    def words(row: Cells) -> int:
        copies = rows.count(row)
        is_case = 2 * copies > len(rows) > 2 or (copies > 1 and rows[rows.index(row) + 1] == row)
        own = (cell for at, cell in enumerate(row) if cell and counts[at, cell] == copies)
        return 0 if is_case else sum(not is_numeral(cell) for cell in own)

    scores, candidates = [*map(words, rows), 0, 0], []
    for at, row in enumerate(rows):
        is_note = width > 1 and (
            (len(set(row) - {""}) == 1 and bool(row[0])) or (has_key(row) and fills[at] <= 2 < width)
        )
        if 2 * fills[at] >= width and not is_note:
            # A title as wide as the table is told by the lone row of words below it. But below a row
            # that is all words too, those may be units.
            is_title = len(rows) > FEW_LABELS and scores[at + 1] >= width > max(1, scores[at + 2])
            is_title = is_title and not (scores[at] >= width and any(map(is_numeral, rows[at + 2])))
            candidates += [at] * (not is_title)
            if fills[at] >= width and not is_title:
                break
    best = max(candidates or [0], key=lambda at: scores[at])
    header = rows[best]
    body = [row for row in rows[best + 1 :] if row != header and not TOTAL.fullmatch(row[0])]
    # Columns may be numbered, or named after years.
    numbers = [int(cell) for cell in header if cell.isascii() and cell.isdigit() and len(cell) < 5]
    numbered = len(numbers) * (len(set(np.diff(numbers))) == 1 and numbers[0] < numbers[-1])
    is_header = 2 * (scores[best] + numbered) > fills[best] or len(rows) <= 2
    cells = fills[best] * sum(len(row) == len(header) for row in body)
    return _Guess((fills[best] > 1 and (cells > 0 or not body), is_header, cells + fills[best]), header, body)
