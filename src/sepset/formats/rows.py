"""Make a table of rows as people save them: find the header, drop blanks, and fault what does not fit."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from sepset.model.cells import UNKNOWN
from sepset.model.columns import ColumnMatcher
from sepset.runtime.errors import FormatError

Row: TypeAlias = list[str]

_BATCH_CELLS = 1_000_000
# The header is looked for in this many rows, and unnamed columns are kept if they are used in this many.
ROWS_ABOVE_HEADER, _ROWS_SAMPLED = 100, 1000


def find_header(rows: list[Row], matcher: ColumnMatcher) -> tuple[tuple[int, int, int], int]:
    """The merit of the likeliest header, whose second part is how many variables it names, and its position.

    A title can name a variable too, and so can a note. But only the header has labels directly below.
    """
    filled = [at for at, row in enumerate(rows) if _has_text(row)]
    best, best_at = (0, 0, 0), 0
    for turn, at in enumerate(filled):
        # A row of cases can look like names, as where both are numbers, so later labels do not count.
        named = {
            fits[0]: column
            for column, cell in enumerate(map(str.strip, rows[at]))
            if (fits := matcher.candidates(cell)) and not (best[0] and matcher.is_label(cell))
        }
        below = [rows[later] for later in filled[turn + 1 :]]
        confirmed = 0
        for variable, column in named.items():
            states = [matcher.cells(variable).state(row[column]) for row in below if column < len(row)]
            confirmed += bool(states) and states[0] != UNKNOWN and max(states) >= 0
        merit = confirmed, len(named), sum(map(bool, rows[at]))
        if merit[0] > best[0] or (not best[0] and merit > best):
            best, best_at = merit, at
    return best, best_at


def frames_of(
    rows: Iterator[Row], matcher: ColumnMatcher, path: Path, delimiter: str = ""
) -> Iterator[tuple[Any, dict[int, str]]]:
    """Polars frames of text, each with the faults of its rows. There is one even if there are no cases."""
    import polars as pl

    head = list(islice(rows, ROWS_ABOVE_HEADER + _ROWS_SAMPLED))
    if not any(map(_has_text, head)):
        raise FormatError(f"{path}: is empty")
    _, at = find_header(head[:ROWS_ABOVE_HEADER], matcher)
    header, head = [cell.strip() for cell in head[at]], head[at + 1 :]
    width = len(header)
    used = [
        column
        for column in range(width)
        if header[column] or any(_has_text(row[column : column + 1]) for row in head)
    ]
    names = _distinct([header[column] or f"column {column + 1}" for column in used], matcher, path)
    for cells, faults in _flat_batches(chain(head, rows), width, used, all(map(matcher.candidates, names))):
        flat = pl.Series(cells, dtype=pl.String)
        columns = {name: flat.gather_every(width, column) for name, column in zip(names, used, strict=True)}
        for name, column in columns.items():
            # In a variable's column a line break is an unknown label, and "" is as good as null.
            if not matcher.candidates(name):
                faults |= _swallowed_lines(column, delimiter, width) if delimiter else {}
                columns[name] = column.replace("", None)
        yield pl.DataFrame(columns), faults


def _swallowed_lines(column: Any, delimiter: str, width: int) -> dict[int, str]:
    """The rows whose cell holds what look like whole rows."""
    faults = {}
    for row in column.str.contains("\n", literal=True).arg_true():
        lines = sum(map(bool, column[row].splitlines())) - 1
        if lines > 0 and column[row].count(delimiter) >= lines * (width - 1):
            faults[row] = f"a quotation mark seems to have swallowed the next {lines:,} lines"
    return faults


def _has_text(row: Row) -> bool:
    return any(map(str.strip, row))


def _flat_batches(
    rows: Iterable[Row], width: int, used: list[int], keeps_empty_cases: bool
) -> Iterator[tuple[list[str], dict[int, str]]]:
    """Rows of one width laid end to end, with the faults of those that did not fit it.

    Blank rows are dropped. But where every column is a variable, only its place identifies a case, so a row
    of empty cells between others is kept, as a case with nothing observed.
    """
    spare = [column for column in range(width) if column not in used]
    cells: list[str] = []
    faults: dict[int, str] = {}
    empty_cases = 0
    for row in rows:
        if not any(map(str.strip, row)):
            empty_cases += keeps_empty_cases and (len(row) > 1 or width == 1)
            continue
        if len(cells) >= _BATCH_CELLS:
            yield cells, faults
            cells, faults = [], {}
        if empty_cases:
            cells += [""] * (width * empty_cases)
            empty_cases = 0
        if len(row) != width or spare:
            if len(row) == 1 and width > 2:
                faults[len(cells) // width] = "the row is a single cell, so it may be a note and not a case"
            row += [""] * (width - len(row))
            if _has_text([*row[width:], *(row[column] for column in spare)]):
                faults[len(cells) // width] = "the row has a cell under no heading"
            del row[width:]
        cells += row
    if empty_cases:
        warnings.warn(
            f"left out {empty_cases:,} empty rows at the end; to score them, add a column of ids",
            stacklevel=1,
        )
    yield cells, faults


def _distinct(names: list[str], matcher: ColumnMatcher, path: Path) -> list[str]:
    distinct: list[str] = []
    for name in names:
        if name in distinct and matcher.candidates(name):
            raise FormatError(f"{path}: has two columns named {name!r}")
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct
