"""Read a table from a sheet of a workbook."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError

from sepset.cases.headings import HeadingMatcher
from sepset.cases.reading import LOGGER
from sepset.cases.table import Batch, Table
from sepset.formats.tables.header import ROWS_SAMPLED, Header, Row, Sample
from sepset.formats.tables.layout import FileOptions, Layout
from sepset.model.cells import CellReader
from sepset.runtime.errors import FormatError, listing

# A cell's column and row, and the value that is saved with its formula.
_FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?')
# Up to here a whole number prints in full.
_LARGEST_WHOLE = 1e21


def read_workbook(
    path: Path,
    name: str,
    matcher: HeadingMatcher | None,
    options: FileOptions,
    batch_rows: Callable[[int], int],
) -> Table:
    """The sheet that is named, or else the only one that holds cases."""
    wanted = options.sheet
    try:
        with CalamineWorkbook.from_path(path) as book:
            if wanted not in (None, *(titles := book.sheet_names)):
                raise FormatError(f"{name}: has no sheet {wanted!r}; its sheets are {listing(titles)}")
            sheets = {title: _cells_of(book, title) for title in titles if wanted in (None, title)}
    except CalamineError as error:
        raise FormatError(f"{name}: cannot be read as a workbook: {error}") from None
    samples = {
        title: Sample([*_rows(cells[:ROWS_SAMPLED], 0)], matcher, options.names)
        for title, cells in sheets.items()
    }
    if not (headers := {title: sample.header for title, sample in samples.items() if sample.rows}):
        raise FormatError(f"{name}: is empty")
    best = max(headers, key=lambda title: headers[title].rank)
    if len(holding := [title for title, header in headers.items() if _has_cases(header, headers[best])]) > 1:
        raise FormatError(f"{name}: the sheets {listing(holding)} all hold cases; choose one with sheet=")
    title = holding[0] if holding else best
    if len(titles) > 1:
        LOGGER.info("the cases are from the sheet %r", title)

    def place(row: int) -> str:
        return f"{name}, row {row}"

    header, cells = headers[title], sheets[title]
    layout = Layout(header, options, place)
    for cell, column, row in _formulas_with_no_value(path, titles.index(title)):
        if row >= header.row.last_line and set(options.ignored).isdisjoint(header.cells[column : column + 1]):
            raise FormatError(
                f"{name}: the formula in cell {cell} of {title!r} has no saved value; recalculate the "
                "workbook in a spreadsheet program, and save it"
            )

    def batches() -> Iterator[Batch]:
        count, first, empty_lines = batch_rows(layout.width), header.row.last_line, list[int]()
        for at in range(first, max(len(cells), first + 1), count):
            rows = _rows(cells[at : at + count], at, header.readers, options.decimal)
            yield layout.batch_of_rows(rows, empty_lines, min(1, (at + count) / len(cells)))

    return Table(layout.names, batches, place)


def _cells_of(book: CalamineWorkbook, title: str) -> list[list[Any]]:
    """Every cell of a merged range has the range's value."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    return rows


def _has_cases(header: Header, best: Header) -> bool:
    """A sheet that names no variable may go on from the `best` one, with no header of its own."""
    if header.readers:
        return any(header.has_label(row.cells) for row in header.below)
    if best.readers:
        return len(header.cells) == len(best.cells) and best.has_label(header.sample.rows[0].cells)
    return len(header.cells) > 1 and len(header.below) > 1


def _rows(
    rows: list[list[Any]],
    rows_before: int,
    readers: dict[int, CellReader] | None = None,
    decimal: str | None = None,
) -> Iterator[Row]:
    for number, cells in enumerate(rows, rows_before + 1):
        texts = [
            cell if type(cell) is str else _text(cell, (readers or {}).get(at), decimal)
            for at, cell in enumerate(cells)
        ]
        yield Row(number, number, texts)


def _text(cell: Any, reader: CellReader | None, decimal: str | None) -> str:
    """A number is the label that it equals, since it has lost any zeros that its format showed."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    if not isinstance(cell, float):
        return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
    if cell % 1 and reader and not reader.labels.bins and len(fits := reader.fits(cell)) == 1:
        return str(reader.labels.values[fits[0]])
    is_whole = cell % 1 == 0 and abs(cell) < _LARGEST_WHOLE
    return f"{Decimal(repr(cell)):.0f}" if is_whole else repr(cell).replace(".", decimal or ".")


def _formulas_with_no_value(path: Path, sheet: int) -> Iterator[tuple[str, int, int]]:
    """Each such cell's name, its column from 0 and its row from 1. Calamine gives it as empty or as 0."""
    with ZipFile(path) as archive:
        book, links = (
            fromstring(archive.read(f"xl/{part}")) for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        ids = book.findall("{*}sheets/{*}sheet")[sheet].attrib.values()
        part = next(link.attrib["Target"] for link in links if link.get("Id") in ids)
        text = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
    # A program that cannot compute formulas asks for this, and saves a 0 for each.
    has_placeholders = any(own.get("fullCalcOnLoad") in ("1", "true") for own in book.findall("{*}calcPr"))
    for letters, row, attributes, value in _FORMULA_CELL.findall(text):
        if (has_placeholders and value in (b"", b"0")) or not (value or b'"str"' in attributes):
            column = sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1
            yield (letters + row).decode(), column, int(row)
