"""Read a column of dates, times or numbers as numbers that can be put in order."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from sepset.cases.headings import words_of
from sepset.cases.table import Column
from sepset.model.notation import Notation, is_numeral
from sepset.runtime.arrays import Floats

_UNITS = (
    "t time timestamp datetime date year quarter month week day hour minute second step period visit wave"
)
_TIME_WORDS = {*_UNITS.split(), *(f"{unit}s" for unit in _UNITS.split())}
_CELLS_TRIED = 5
_PUNCTUATION = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b,? ?|[-./,\s]+")
_DATES = [
    *(
        f"{day} {year}"
        for day in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
        for year in ("%Y", "%y")
    ),
    *("%Y %m %d", "%y %m %d", "%Y %m", "%m %Y", "%b %Y", "%B %Y", ""),
]
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M%p", "%I:%M:%S %p")
_FORMATS = [f"{date} {clock}".strip() for date in _DATES for clock in _CLOCKS if date or clock]

# Gives the seconds in a cell, or raises ValueError.
_Parser = Callable[[Any], float]


def holds_times(heading: Any, first_cells: Sequence[Any], only_dates: bool) -> bool:
    """Whether a column has dates or times, or a heading with a word such as "day" or "step".

    With `only_dates`, headings and times of day do not count, since such times may restart each day.
    """
    dates = [cell for cell in first_cells[:_CELLS_TRIED] if is_date(cell)]
    if only_dates:
        return any(":" not in str(cell).removesuffix(" 00:00:00") for cell in dates)
    return bool(dates) or not _TIME_WORDS.isdisjoint(words_of(heading))


def is_date(cell: Any) -> bool:
    """Whether a cell is a date, a time or a duration, by its type or as text."""
    return bool(_parsers_of(cell))


def times_in(column: Column, notation: Notation) -> list[Floats]:
    """The column in each of the ways that read the most of its cells, with NaN for any other cell.

    Dates such as 01/02/2026 have two readings. Ordered categories are read as their positions.
    """
    if not column.has_plain_values:
        return []
    numbers, is_missing = column.numbers(notation)
    if (np.isnan(numbers) == is_missing).all():
        return [numbers]
    values, codes = column.coded
    if getattr(getattr(column.cells, "dtype", None), "ordered", False):
        return [np.where(codes < 0, np.nan, column.cells.cat.codes)]
    parsers = dict.fromkeys(chain.from_iterable(map(_parsers_of, values[:_CELLS_TRIED])))
    readings = [
        numbers,
        *(np.array([*(_seconds(parse, cell) for cell in values), np.nan])[codes] for parse in parsers),
    ]
    counts = [np.count_nonzero(~np.isnan(times)) for times in readings]
    return [times for times, count in zip(readings, counts, strict=True) if count == max(counts) > 0]


def _seconds(parse: _Parser, cell: Any) -> float:
    try:
        return parse(cell)
    except ValueError:
        return np.nan


def _parsers_of(cell: Any) -> list[_Parser]:
    if is_numeral(text := str(cell)) or not any(map(str.isdigit, text)):
        return []
    if not np.isnan(_seconds(_standard, cell)):
        return [_standard]
    return [parse for parse in _FORMATTED if not np.isnan(_seconds(parse, cell))]


def _standard(cell: Any) -> float:
    """The seconds in a duration, or since 1970 in a date that prints as in ISO 8601."""
    if isinstance(cell, timedelta | np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    moment = datetime.fromisoformat(str(getattr(cell, "start_time", cell)).strip().removesuffix(" UTC"))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _formatted(form: str, cell: Any) -> float:
    return datetime.strptime(_PUNCTUATION.sub(" ", str(cell)).strip(), form).replace(tzinfo=UTC).timestamp()


_FORMATTED: list[_Parser] = [partial(_formatted, form) for form in _FORMATS]
