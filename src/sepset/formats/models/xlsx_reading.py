"""Read a model back from a workbook, and name the sheet and the cell of every mistake in it."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook
from xlsxwriter.utility import xl_range

from sepset.formats.models.diagrams import Network
from sepset.formats.models.json import read_json
from sepset.formats.models.sheets import STRUCTURE, Sheet, sheets_of
from sepset.formats.source import Source
from sepset.formats.tables.workbook import cell_text, cells_of
from sepset.model.printing import counted, printable
from sepset.model.rounding import misses_one
from sepset.runtime.errors import FormatError, listing
from sepset.runtime.files import cause_of
from sepset.temporal.dynamic_model import DynamicModel

_MOST_LISTED, _ROWS_ABOVE_HEADER = 200, 20


def read_xlsx(path: Path, normalize: bool) -> Network | DynamicModel:
    """Sheets that are not the model's, and cells beyond an empty heading, are the reader's own notes."""
    name, faults = printable(str(path)), list[str]()
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            pages = {title: cells_of(book, title)[0] for title in book.sheet_names}
        document = json.loads("".join(row[0] for row in pages[STRUCTURE]))
        sheets = [(sheet, str(sheet.entry["sheet"])) for sheet in sheets_of(document)]
    except OSError as error:
        raise FormatError(f"{name}: cannot be read: {cause_of(error)}") from None
    except CalamineError as error:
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
        faults += [f"sheet {title!r}, {fault}" for fault in page.faults()]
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
        self._sheet, self._normalize, self._first = sheet, normalize, len(sheet.keys)
        self._width = width = self._first + len(sheet.columns)
        self._cells = [[*row, *[""] * (width + 1 - len(row))] for row in cells or [[]]]
        self.numbers = np.full((sheet.length, len(sheet.columns)), np.nan)

    def faults(self) -> Iterator[str]:
        sheet, first, width = self._sheet, self._first, self._width
        headings = [_Labels(sheet.keys)] * first + [_Labels(sheet.columns)] * len(sheet.columns)
        found = [[*map(_Labels.find, headings, row)] for row in self._cells[:_ROWS_ABOVE_HEADER]]
        is_filled = [sum(cell != "" for cell in row[:width]) for row in self._cells[: len(found)]]
        top = max(range(len(found)), key=lambda row: (width - found[row].count(None), is_filled[row]))
        keys, columns, is_sound = found[top][:first], found[top][first:], True
        for column, (heading, labels) in enumerate(zip(found[top], headings, strict=True)):
            if heading is None or heading in found[top][0 if column < first else first : column]:
                cell, is_sound = cell_text(self._cells[top][column]), False
                cause = "is given twice" if heading else f"is not one of {listing(labels.texts)}"
                yield f"{_place(top, column)}: the heading {cell!r} {cause}"
        if (extra := self._cells[top][width]) != "":
            advice = "notes go after an empty one"
            yield f"{_place(top, width)}: the table has no column {cell_text(extra)!r}; {advice}"
        key_columns = [*map(keys.index, sheet.keys)] if is_sound else range(first)
        order = [*map(columns.index, sheet.columns)] if is_sound else range(len(columns))
        yield from self._row_faults(top + 1, [*key_columns], [first + at for at in order])

    def _row_faults(self, top: int, key_columns: list[int], columns: list[int]) -> Iterator[str]:
        sheet, axes = self._sheet, [*map(_Labels, self._sheet.axes)]
        wanted, rows, has_unknown = (
            {labels: at for at, labels in enumerate(sheet.rows())},
            dict[int, int](),
            False,
        )
        for row, cells in enumerate(self._cells[top:], top):
            if all(cell == "" for cell in cells[: self._width]):
                continue
            labels = tuple(axis.find(cells[column]) for axis, column in zip(axes, key_columns, strict=True))
            for key, axis, column, label in zip(sheet.keys, axes, key_columns, labels, strict=True):
                if label is None:
                    has_unknown, cell = True, cell_text(cells[column])
                    known = listing(axis.texts)
                    yield f"{_place(row, column)}: {key} has no label {cell!r}; its labels are {known}"
            numbers = [_number(cells[column]) for column in columns]
            if not (self._may_be_empty() and all(cells[column] == "" for column in columns)):
                yield from self._number_faults(row, columns, numbers)
            if (at := wanted.get(cast(tuple[str, ...], labels))) is None:
                yield from [f"{_place(row, 0)}: the table has no such row"] if None not in labels else ()
            elif rows.setdefault(at, row) != row:
                yield f"{_place(row, 0)}: repeats row {rows[at] + 1}"
            else:
                self.numbers[at] = numbers
        for labels, at in wanted.items() if sheet.keys or not self._may_be_empty() else ():
            if at not in rows:
                given = ", ".join(map("=".join, zip(sheet.keys, labels, strict=True)))
                hint = ", unless its label is misspelt above" if has_unknown else ""
                which = f"for {given}" if given else "of numbers"
                yield f"{_place(top + at, 0)}: the row {which} is missing{hint}"
        if sheet.entry.get("blank") and not np.isnan(self.numbers).all():
            for at in rows.keys() & np.flatnonzero(np.isnan(self.numbers).all(axis=1)).tolist():
                yield f"{_place(rows[at], self._first)}: is empty, though other rows are filled in"

    def _may_be_empty(self) -> bool:
        return bool(
            self._sheet.entry.get("blank")
            or self._sheet.entry.get("gaps")
            or self._sheet.kind == "log weights"
        )

    def _number_faults(self, row: int, columns: list[int], numbers: list[float]) -> Iterator[str]:
        sheet, is_sound = self._sheet, True
        is_signed, most = (
            sheet.kind in ("log weights", "payoffs", "Gaussian"),
            1 if sheet.kind == "noisy_or" else math.inf,
        )
        for heading, column, number in zip(sheet.columns, columns, numbers, strict=True):
            if not math.isfinite(number):
                cell = cell_text(self._cells[row][column])
                cause = f"{cell!r} is not a number" if cell else "is empty, or a formula with no saved value"
            elif not (is_signed or 0 <= number <= most) or (
                sheet.kind == "Gaussian" and heading == "sd" and number <= 0
            ):
                cause = f"{number:g} is {'over 1' if number > most else 'negative' if number else 'no sd'}"
            else:
                continue
            is_sound = False
            yield f"{_place(row, column)}: {cause}"
        if is_sound and sheet.sums_to_one and not abs((total := math.fsum(numbers)) - 1) < 1e-9:
            is_divided = self._normalize and total > 0 and sheet.kind == "probabilities"
            if not is_divided and misses_one(np.array(numbers), np.array([len(numbers)]))[0]:
                place = _place(row, self._first, self._width - 1)
                yield f"{place}: the probabilities sum to {total:.6g}, not 1"


def _number(cell: Any) -> float:
    """NaN for a cell that is not a number."""
    if type(cell) in (float, int, str):
        with suppress(ValueError):
            return float(cell)
    return math.nan


def _place(row: int, first: int, last: int | None = None) -> str:
    cells = xl_range(row, first, row, first if last is None else last)
    return f"cell{'s' if ':' in cells else ''} {cells}"
