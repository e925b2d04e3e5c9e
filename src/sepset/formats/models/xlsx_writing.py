"""Write a model as a workbook that a person can edit: a list of contents, and a sheet for each table."""

import json
import math
from io import BytesIO
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.utility import quote_sheetname, xl_range, xl_rowcol_to_cell

from sepset.formats.models.diagrams import Network, drawing_of
from sepset.formats.models.json import write_json
from sepset.formats.models.sheets import CONTENTS, HEADER_ROW, STRUCTURE, Sheet, sheet_name, sheets_of
from sepset.model.printing import printable
from sepset.model.rows import SUM_TOLERANCE
from sepset.model.variables import Index
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import FormatError
from sepset.temporal.dynamic_model import DynamicModel

_MOST_SHEETS = 5000
_MOST_NUMBERS = 5_000_000
# A spreadsheet's own limits, less room for the headings.
_MOST_ROWS = 1_048_000
_MOST_COLUMNS = 16_000
_LONGEST_TEXT = 30_000
_WIDEST = 40
_ADVICE = (
    "Change the numbers on the other sheets. Keep their names, headings and labels. Rows may be sorted.",
    "A row of probabilities turns red if it does not add up to 1. Notes go after an empty column.",
)


def write_xlsx(model: Network | DynamicModel) -> bytes:
    """Every label is written as text, so that none becomes a number, a date or a formula."""
    document = json.loads("".join(write_json(model)))
    _require_room(sheets := list(sheets_of(document)))
    with Workbook(file := BytesIO(), {"in_memory": True}) as book:
        looks = {
            "title": book.add_format({"bold": True, "font_size": 13, "num_format": "@"}),
            "heading": book.add_format({"bold": True, "bottom": 1, "bg_color": "#e8f1fb", "num_format": "@"}),
            "label": book.add_format({"bg_color": "#f5f7fa", "num_format": "@"}),
            "fault": book.add_format({"bg_color": "#fde8ea", "font_color": "#bf2638"}),
        }
        contents, taken = book.add_worksheet(CONTENTS), {CONTENTS.lower(), STRUCTURE.lower(), "history"}
        contents.set_column(0, 0, _WIDEST)
        title = printable(drawing_of(model).title or "The tables of a model")
        contents.write_string(0, 0, title[:_LONGEST_TEXT], looks["title"])
        contents.write_column(1, 0, _ADVICE)
        for row, sheet in enumerate(sheets, len(_ADVICE) + 2):
            name = sheet.entry["sheet"] = sheet_name(sheet.subject, taken)
            contents.write_url(row, 0, f"internal:{quote_sheetname(name)}!A1", string=name)
            contents.write_string(row, 1, sheet.title[:_LONGEST_TEXT])
            _write_table(book.add_worksheet(name), sheet, sheet.take_numbers(), looks)
        # Spreadsheets take _x0041_ for an escape, and drop spaces at the ends of a cell.
        text = json.dumps(document, separators=(",", ":")).replace("_x", r"\u005fx").replace(" ", r"\u0020")
        structure = book.add_worksheet(STRUCTURE)
        for row, start in enumerate(range(0, len(text), _LONGEST_TEXT)):
            structure.write_string(row, 0, text[start : start + _LONGEST_TEXT], looks["label"])
        structure.hide()
    return file.getvalue()


def _require_room(sheets: list[Sheet]) -> None:
    numbers = sum(sheet.length * len(sheet.columns) for sheet in sheets)
    if len(sheets) > _MOST_SHEETS or numbers > _MOST_NUMBERS:
        raise FormatError(
            f"the model has {len(sheets):,} tables of {numbers:,} numbers, and a workbook takes at most "
            f"{_MOST_SHEETS:,} of {_MOST_NUMBERS:,}; use .json"
        )
    for sheet in sheets:
        if sheet.length > _MOST_ROWS or len(sheet.columns) > _MOST_COLUMNS:
            raise FormatError(
                f"the table of {sheet.subject} has too many rows or columns for a sheet; use .json"
            )
        for texts in (sheet.keys, sheet.columns, *sheet.axes):
            if Index(texts).repeated() or max(map(len, texts), default=0) > _LONGEST_TEXT:
                raise FormatError(
                    f"names or labels of {sheet.subject} are the same as text, or too long; use .json"
                )


def _write_table(page: Any, sheet: Sheet, numbers: Floats, looks: dict[str, Any]) -> None:
    first, top = len(sheet.keys), HEADER_ROW + 1
    page.write_string(0, 0, sheet.title[:_LONGEST_TEXT], looks["title"])
    for column, heading in enumerate([*sheet.keys, *sheet.columns]):
        page.write_string(HEADER_ROW, column, heading, looks["heading"])
        longest = max(map(len, [heading, *(sheet.axes[column] if column < first else ())]))
        page.set_column(column, column, min(_WIDEST, max(12, longest + 2)))
    for row, (labels, own) in enumerate(zip(sheet.rows(), numbers.tolist(), strict=True), top):
        for column, label in enumerate(labels):
            page.write_string(row, column, label, looks["label"])
        for column, number in enumerate(own, first):
            if number == -math.inf:
                page.write_string(row, column, "-inf")
            elif not math.isnan(number):
                page.write_number(row, column, number)
    page.freeze_panes(top, first)
    if sheet.sums_to_one:
        last = first + len(sheet.columns) - 1
        cells = ":".join(xl_rowcol_to_cell(top, column, col_abs=True) for column in (first, last))
        rule = {
            "type": "formula",
            "criteria": f"=AND(COUNT({cells})>0,ABS(SUM({cells})-1)>{SUM_TOLERANCE})",
            "format": looks["fault"],
        }
        page.conditional_format(xl_range(top, first, top + sheet.length - 1, last), rule)
