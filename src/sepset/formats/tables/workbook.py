"""Read a table from a sheet of a workbook."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError

from sepset.cases.headings import HeadingMatcher
from sepset.cases.reading import LOGGER
from sepset.cases.table import Batch, Table
from sepset.formats.tables.extent import TableExtent
from sepset.formats.tables.header import ROWS_SAMPLED, FileOptions, Header, Row, Sample
from sepset.model.cells import CellReader
from sepset.model.notation import AMBIGUOUS_NUMBER
from sepset.runtime.errors import FormatError, listing

# A cell's column and row, and the value that is saved with its formula.
_FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?')
_MARKED_NUMBER = re.compile(r"\s*[-+]?\d+[.,][\d.,]+\s*")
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
            sheets = {title: cells_of(book, title) for title in titles if wanted in (None, title)}
    except CalamineError as error:
        raise FormatError(f"{name}: cannot be read as a workbook: {error}") from None
    headers = {
        title: _header_of(*sheet, matcher, options)
        for title, sheet in sheets.items()
        if any(str(cell).strip() for row in sheet[0][:ROWS_SAMPLED] for cell in row)
    }
    if not headers:
        raise FormatError(f"{name}: is empty")
    best = max(headers, key=lambda title: (len(headers[title].below) > 0, headers[title].rank))
    if len(holding := [title for title, header in headers.items() if _has_cases(header, headers[best])]) > 1:
        raise FormatError(f"{name}: the sheets {listing(holding)} all hold cases; choose one with sheet=")
    title = holding[0] if holding else best
    if len(titles) > 1:
        LOGGER.info("the cases are from the sheet %r", title)

    def place(row: int) -> str:
        return f"{name}, row {row}"

    header, cells = headers[title], sheets[title][0]
    layout = TableExtent(header, options, place)
    for cell, column, row in chain(*formulas_with_no_value(path, [titles.index(title)])):
        if row >= header.row.last_line and set(options.ignored).isdisjoint(header.cells[column : column + 1]):
            raise FormatError(
                f"{name}: the formula in cell {cell} of {title!r} has no saved value; recalculate the "
                "workbook in a spreadsheet program, and save it"
            )

    # Beside numbers that are text, a typed 1.125 is written 1.1250, so that it cannot be taken for thousands.
    texts = (cell for row in cells for cell in row if type(cell) is str)
    adds_zero = options.decimal == "," or any(map(_MARKED_NUMBER.fullmatch, texts))

    def batches() -> Iterator[Batch]:
        count, first, empty_lines = batch_rows(layout.width), header.row.last_line, list[int]()
        for at in range(first, max(len(cells), first + 1), count):
            rows = _rows(cells[at : at + count], at, header.readers, adds_zero)
            yield layout.batch_of_rows(rows, empty_lines, min(1, (at + count) / len(cells)))

    return Table(layout.names, batches, place)


def cells_of(book: CalamineWorkbook, title: str) -> tuple[list[list[Any]], list[Any]]:
    """The rows, in which every cell of a merged range has the range's value, and those ranges."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in (merges := sheet.merged_cell_ranges or []):
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    return rows, merges


def _header_of(
    cells: list[list[Any]], merges: list[Any], matcher: HeadingMatcher | None, options: FileOptions
) -> Header:
    """A sheet's header. Where headings are merged over several rows, it is the last of those rows."""
    rows = [*_rows(cells[: ROWS_SAMPLED + (options.header or 0)], 0, {}, False)]
    if not (sample := Sample(rows, matcher, options)).rows:
        raise FormatError(f"a sheet has no row {options.header}; choose one with sheet=")
    bottoms = [bottom + 1 for (top, _), (bottom, _) in merges if top + 1 == sample.header.row.line <= bottom]
    return Sample(rows, matcher, options._replace(header=max(bottoms))).header if bottoms else sample.header


def _has_cases(header: Header, best: Header) -> bool:
    """Whether a sheet holds cases. One with no header may continue the sheet of the `best` header."""
    if header.readers:
        return any(header.has_label(row.cells) for row in header.below)
    if best.readers:
        return len(header.cells) == len(best.cells) and best.has_label(header.sample.rows[0].cells)
    return len(header.cells) > 1 and len(header.below) > 1


def _rows(
    rows: list[list[Any]], rows_before: int, readers: dict[int, CellReader], adds_zero: bool
) -> Iterator[Row]:
    for number, cells in enumerate(rows, rows_before + 1):
        texts = [
            cell if type(cell) is str else cell_text(cell, readers.get(at), adds_zero)
            for at, cell in enumerate(cells)
        ]
        yield Row(number, number, texts)


def cell_text(cell: Any, reader: CellReader | None = None, adds_zero: bool = False) -> str:
    """A cell as text. A number that equals a label becomes that label, whose zeros the cell has lost."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    if not isinstance(cell, float):
        return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
    if cell % 1 and reader and not reader.labels.bins and len(fits := reader.fits(cell)) == 1:
        return str(reader.labels.values[fits[0]])
    if cell % 1 == 0 and abs(cell) < _LARGEST_WHOLE:
        return f"{Decimal(repr(cell)):.0f}"
    return f"{cell!r}0" if adds_zero and AMBIGUOUS_NUMBER.fullmatch(repr(cell)) else repr(cell)


def formulas_with_no_value(path: Path, sheets: Iterable[int]) -> Iterator[list[tuple[str, int, int]]]:
    """For each of some sheets, the name, column from 0 and row from 1 of each formula with no saved value.

    Calamine gives "" or 0 for those.
    """
    with ZipFile(path) as archive:
        book, links = (
            fromstring(archive.read(f"xl/{part}")) for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        parts = {link.get("Id"): link.attrib["Target"] for link in links}
        listed = book.findall("{*}sheets/{*}sheet")
        # A program that cannot compute formulas asks for this, and saves a 0 for each.
        has_placeholders = any(
            own.get("fullCalcOnLoad") in ("1", "true") for own in book.findall("{*}calcPr")
        )
        for sheet in sheets:
            part = next(parts[key] for name, key in listed[sheet].attrib.items() if name.endswith("}id"))
            text, found = archive.read(part[1:] if part.startswith("/") else f"xl/{part}"), []
            for letters, row, attributes, value in _FORMULA_CELL.findall(text):
                if (has_placeholders and value in (b"", b"0")) or not (value or b'"str"' in attributes):
                    column = sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1
                    found.append(((letters + row).decode(), column, int(row)))
            yield found
