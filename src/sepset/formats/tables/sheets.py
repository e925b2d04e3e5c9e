"""Find the sheet of a workbook that holds the cases, and read its cells as they are meant."""

from collections.abc import Callable, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import islice
from pathlib import Path

from openpyxl.utils.cell import get_column_letter
from openpyxl.utils.exceptions import InvalidFileException

from sepset.cases.cells import CellReader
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
from sepset.formats.tables.rows import Batch, Table
from sepset.formats.tables.shape import matcher_by_shape
from sepset.formats.tables.xlsx import Number, Sheet, Uncomputed, Workbook
from sepset.runtime.errors import FormatError, SepsetError, listing


def read_sheet(
    path: Path,
    name: str,
    matcher: ColumnMatcher | None,
    wanted: str | None,
    batch_rows: Callable[[int], int],
    as_shown: bool,
    are_steps: bool,
) -> Iterator[Batch]:
    """`as_shown` gives numbers their cells' formats, in the columns that are not variables."""
    try:
        with closing(Workbook(path)) as book:
            sheets = [sheet for sheet in book.sheets if wanted in (None, sheet.name)]
            if not sheets:
                names = listing([sheet.name for sheet in book.sheets]) or "none"
                raise FormatError(f"{name}: has no sheet {wanted or 'of cells'!r}; its sheets are {names}")
            heads = {sheet: list(islice(book.rows(sheet), ROWS_ABOVE_HEADER)) for sheet in sheets}
            matcher = matcher or matcher_by_shape(heads.values(), name)
            sheet = _only_sheet_of_cases(heads, matcher, name)
            if len(book.sheets) > 1:
                LOGGER.info("the cases are from the sheet %r", sheet.name)
            rows = _rows_of(book, sheet, heads[sheet], matcher, name, as_shown)
            yield from Table(rows, matcher, name, "row", are_steps).batches(
                batch_rows, lambda: book.share_read
            )
    except SepsetError:
        raise
    # A part is missing, is not XML, or has a value of the wrong kind.
    except (LookupError, SyntaxError, TypeError, ValueError, ArithmeticError, InvalidFileException) as error:
        raise FormatError(f"{name}: cannot be read as a workbook: {error}") from None


def _only_sheet_of_cases(heads: dict[Sheet, list[Cells]], matcher: ColumnMatcher, name: str) -> Sheet:
    found = {sheet: find_header(rows, matcher) for sheet, rows in heads.items()}
    best = max(found, key=lambda sheet: found[sheet][0])
    if not found[best][0].named:
        return best

    def holds_cases(sheet: Sheet) -> bool:
        (merit, at), rows = found[sheet], heads[sheet]
        if not merit.named:  # It may go on from the other sheet, with no header of its own.
            return any(map(Header(heads[best][found[best][1]], matcher).is_case, rows))
        below = [*filter(has_text, rows[at + 1 :])]
        is_as_full = merit.named >= min(2, found[best][0].named) and merit.filled >= found[best][0].filled
        return bool(below) and (is_as_full or any(map(Header(rows[at], matcher).has_labels, below)))

    holding = [sheet for sheet in heads if holds_cases(sheet)]
    if len(holding) > 1:
        names = listing([sheet.name for sheet in holding])
        raise FormatError(f"{name}: the sheets {names} all hold cases; choose one with sheet=")
    return holding[0] if holding else best


def _rows_of(
    book: Workbook, sheet: Sheet, head: list[Cells], matcher: ColumnMatcher, name: str, as_shown: bool
) -> Iterator[Row]:
    at, width = find_header(head, matcher)[1], max(map(len, head), default=0)
    header = Header(headings_at(head, at, matcher) if head else [], matcher)
    ignored = {column for column, heading in enumerate(header.cells) if heading in matcher.ignored}
    for number, cells in enumerate(book.rows(sheet), 1):
        for column, cell in enumerate(cells) if number > at else ():
            if type(cell) is Number and number > at + 1:
                reader = header.readers.get(column)
                cells[column] = _label(cell, reader) if reader else cell if as_shown else cell.plain
            elif type(cell) is Uncomputed and column not in ignored:
                raise FormatError(
                    f"{name}: the formula in cell {get_column_letter(column + 1)}{number} of {sheet.name!r} "
                    "has no saved value; recalculate the workbook in a spreadsheet program, and save it"
                )
        yield number, [*map(str, cells), *[""] * (width - len(cells))], ""


def _label(cell: Number, reader: CellReader) -> str:
    """The label that a number shows or, failing that, equals. Among intervals, else its value."""
    fits = reader.fits(str(cell)) or reader.fits(Decimal(cell.plain))
    if len(fits) == 1:
        return str(reader.labels.values[fits[0]])
    # With an exponent, the point in 1.125 cannot be taken for a mark of thousands.
    return f"{Decimal(cell.plain):e}" if reader.labels.bins else cell
