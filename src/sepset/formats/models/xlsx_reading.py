"""Read a model back from a workbook, and name the sheet and the cell of every mistake in it."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook
from xlsxwriter.utility import xl_range

from sepset.formats.models.diagrams import Network
from sepset.formats.models.json import read_json
from sepset.formats.models.sheets import HEADER_ROW, STRUCTURE, Kind, Sheet, sheets_of
from sepset.formats.source import Source
from sepset.formats.tables.workbook import cell_text, cells_of, formulas_with_no_value
from sepset.model.printing import counted, printable
from sepset.model.results import entry_text
from sepset.model.rows import is_one
from sepset.runtime.errors import FormatError, listing
from sepset.runtime.files import cause_of
from sepset.temporal.dynamic_model import DynamicModel

_MOST_LISTED = 200
_ROWS_ABOVE_HEADER = 20
_UNSAVED = object()
_NOTES = "notes go after an empty column"


def read_xlsx(path: Path, normalize: bool) -> Network | DynamicModel:
    """Sheets that are not the model's, and cells beyond an empty heading, are the reader's own notes."""
    name, faults = printable(str(path)), list[str]()
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            pages = {title: cells_of(book, title)[0] for title in book.sheet_names}
        unsaved = dict(zip(pages, formulas_with_no_value(path, range(len(pages))), strict=True))
        document = json.loads("".join(row[0] for row in pages[STRUCTURE]))
        sheets = [(sheet, str(sheet.entry["sheet"])) for sheet in sheets_of(document)]
    except OSError as error:
        raise FormatError(f"{name}: cannot be read: {cause_of(error)}") from None
    except (CalamineError, BadZipFile) as error:
        raise FormatError(f"{name}: cannot be read as a workbook: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise FormatError(
            f"{name}: is not a model that sepset saved, or its hidden sheet {STRUCTURE!r} was changed"
        ) from None
    for sheet, title in sheets:
        if title not in pages:
            faults.append(f"the sheet {title!r} is missing")
            continue
        page = _Page(sheet, pages[title], normalize)
        own = [(row - 1, column) for _, column, row in unsaved[title]]
        faults += [f"sheet {title!r}, {fault}" for fault in page.faults(own)]
        if not faults:
            sheet.put_numbers(page.numbers)
    if faults:
        more = [f"and {len(faults) - _MOST_LISTED:,} more"] if len(faults) > _MOST_LISTED else []
        raise FormatError(
            "\n  ".join([f"{name}: has {counted(len(faults), 'mistake')}:", *faults[:_MOST_LISTED], *more])
        )
    try:
        return read_json(Source(name, json.dumps(document)), normalize)
    except FormatError as error:
        raise FormatError(str(error).replace(", line 1:", ":", 1)) from None


class _Labels:
    """Finds a cell among some texts, whatever its letter case and spaces, if that leaves no doubt."""

    def __init__(self, texts: list[str]) -> None:
        self.texts, self._exact, self._loose = texts, set(texts), dict[str, str | None]()
        for text in texts:
            loose = text.strip().casefold()
            self._loose[loose] = None if loose in self._loose else text

    def find(self, cell: Any) -> str | None:
        text = cell_text(cell)
        return text if text in self._exact else self._loose.get(text.strip().casefold())


class _Page:
    """The cells of one sheet. Its `numbers` are filled in as its `faults` are listed."""

    def __init__(self, sheet: Sheet, cells: list[list[Any]], normalize: bool) -> None:
        self._sheet, self._normalize = sheet, normalize
        self._headings = [_Labels(sheet.keys), _Labels(sheet.columns)]
        width = max(map(len, cells), default=0) + len(sheet.keys) + len(sheet.columns)
        self._cells = [[*row, *[""] * (width - len(row))] for row in cells or [[]]]
        self.numbers = np.full((sheet.length, len(sheet.columns)), np.nan)

    def faults(self, unsaved: list[tuple[int, int]]) -> Iterator[str]:
        """`unsaved` has the row and the column of each formula that has no saved value."""
        sheet = self._sheet
        found = [self._columns_in(row) for row in self._cells[:_ROWS_ABOVE_HEADER]]
        top = max(range(len(found)), key=lambda row: (len(found[row]), row == HEADER_ROW))
        columns, header = found[top], self._cells[top]
        # The table reaches as far to each side as its headings go on.
        left, right = min(columns.values(), default=0), max(columns.values(), default=-1) + 1
        while left and header[left - 1] != "":
            left -= 1
        while header[right] != "":
            right += 1
        others = [at for at in range(left, right) if at not in columns.values() and header[at] != ""]
        wanted = [*((0, key) for key in sheet.keys), *((1, label) for label in sheet.columns)]
        lacking = [heading for heading in wanted if heading not in columns]
        for at in others:
            advice = f"expected {listing([text for _, text in lacking])}" if lacking else _NOTES
            yield f"{_place(top, at)}: the heading {cell_text(header[at])!r} is not the table's; {advice}"
        if len(lacking) > len(others):
            yield f"{_place(top, right)}: a column is missing, of {listing([text for _, text in lacking])}"
            return
        columns |= dict(zip(lacking, others, strict=False))
        for row, column in unsaved:
            if row > top and column in columns.values():
                self._cells += ([""] * len(header) for _ in range(row + 1 - len(self._cells)))
                self._cells[row][column] = _UNSAVED
        places = [columns[heading] for heading in wanted]
        yield from self._row_faults(top + 1, places[: len(sheet.keys)], places[len(sheet.keys) :])

    def _columns_in(self, row: list[Any]) -> dict[tuple[int, str], int]:
        """The column of each heading in a row, by whether it is a key (0) or is over numbers (1)."""
        columns: dict[tuple[int, str], int] = {}
        for at, cell in enumerate(row):
            headings = ((kind, labels.find(cell)) for kind, labels in enumerate(self._headings))
            for kind, text in headings:
                if text is not None and columns.setdefault((kind, text), at) == at:
                    break
        return columns

    def _row_faults(self, top: int, keys: list[int], columns: list[int]) -> Iterator[str]:
        sheet, axes = self._sheet, [*map(_Labels, self._sheet.axes)]
        wanted = {labels: at for at, labels in enumerate(sheet.rows())}
        may_be_empty, rows = bool(sheet.entry.get("blank") or sheet.entry.get("gaps")), dict[int, int]()
        is_past_a_gap = False
        for row, cells in enumerate(self._cells[top:], top):
            labels = tuple(axis.find(cells[column]) for axis, column in zip(axes, keys, strict=True))
            numbers = [_number(cells[column]) for column in columns]
            is_empty = all(cells[column] == "" for column in (*keys, *columns))
            is_note = is_past_a_gap and all(map(math.isnan, numbers)) and (None in labels or () in wanted)
            if is_empty or is_note:
                is_past_a_gap = True
                continue
            for key, axis, column, label in zip(sheet.keys, axes, keys, labels, strict=True):
                if label is None:
                    cause = f"has no label {cell_text(cells[column])!r}; its labels are {listing(axis.texts)}"
                    yield f"{_place(row, column)}: {key} {cause}"
            if not (may_be_empty and all(cells[column] == "" for column in columns)):
                yield from self._number_faults(row, columns, numbers)
            if (at := wanted.get(cast(tuple[str, ...], labels))) is None:
                yield from (
                    [f"{_place(row, keys[0])}: the table has no such row"] if None not in labels else ()
                )
            elif rows.setdefault(at, row) != row:
                yield f"{_place(row, min([*keys, *columns]))}: repeats row {rows[at] + 1}"
            else:
                self.numbers[at] = numbers
        for labels, at in wanted.items() if keys or not may_be_empty else ():
            if at not in rows:
                which = f"for {entry_text(zip(sheet.keys, labels, strict=True))}" if keys else "of numbers"
                yield f"{_place(top + at, min([*keys, *columns]))}: the row {which} is missing"
        if sheet.entry.get("blank") and not np.isnan(self.numbers).all():
            for at in rows.keys() & np.flatnonzero(np.isnan(self.numbers).all(axis=1)).tolist():
                yield f"{_place(rows[at], columns[0])}: is empty, though other rows are filled in"

    def _number_faults(self, row: int, columns: list[int], numbers: list[float]) -> Iterator[str]:
        sheet, is_sound = self._sheet, True
        for heading, column, number in zip(sheet.columns, columns, numbers, strict=True):
            if cause := _cell_fault(sheet.kind, heading, self._cells[row][column], number):
                is_sound = False
                yield f"{_place(row, column)}: {cause}"
        if (
            is_sound
            and sheet.sums_to_one
            and not is_one(total := math.fsum(numbers))
            and not (self._normalize and total)
        ):
            yield f"{_place(row, min(columns), max(columns))}: the probabilities sum to {total:.6g}, not 1"


def _cell_fault(kind: Kind, heading: str, cell: Any, number: float) -> str | None:
    if cell in ("", _UNSAVED):
        return (
            "is empty" if cell == "" else "is a formula with no saved value; save it in a spreadsheet program"
        )
    if not (math.isfinite(number) or (kind == "log weights" and number == -math.inf)):
        return f"{cell_text(cell)!r} is not a number"
    if kind == "Gaussian":
        return "a standard deviation must be above 0" if heading == "sd" and number <= 0 else None
    if number < 0 and kind not in ("log weights", "payoffs"):
        return f"{number:g} is negative"
    return f"{number:g} is over 1" if kind == "noisy_or" and number > 1 else None


def _number(cell: Any) -> float:
    """NaN for a cell that is not a number."""
    if type(cell) in (float, int, str):
        with suppress(ValueError):
            return float(cell)
    return math.nan


def _place(row: int, first: int, last: int | None = None) -> str:
    cells = xl_range(row, first, row, first if last is None else last)
    return f"cell{'s' if ':' in cells else ''} {cells}"
