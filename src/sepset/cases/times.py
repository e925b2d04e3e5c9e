"""Read a column of dates, times or numbers as numbers that can be put in order."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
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
_PUNCTUATION = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b,? ?|[-./,\s]+")
_DATES = [
    *(
        f"{day} {year}"
        for day in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
        for year in ("%Y", "%y")
    ),
    *("%Y %m %d", "%Y %m", "%m %Y", "%b %Y", "%B %Y", "%b %y", ""),
]
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p")
_FORMATS = [f"{date} {clock}".strip() for date in _DATES for clock in _CLOCKS if date or clock]

# Gives the seconds in a cell, or raises ValueError.
_Parser = Callable[[Any], float]


def is_named_as_time(heading: Any) -> bool:
    """Whether a heading has a word such as "day" or "step"."""
    return not _TIME_WORDS.isdisjoint(words_of(heading))


def is_date(cell: Any) -> bool:
    """Whether a cell is a date, a time or a duration, by its type or as text."""
    return bool(_parsers_of(cell))


def times_in(column: Column, notation: Notation) -> list[Floats]:
    """The column in each way that all its cells can be read, with NaN for a missing one.

    Dates such as 01/02/2026 have two readings, and a column of other words has none.
    """
    numbers, is_missing = column.numbers(notation)
    if (np.isnan(numbers) == is_missing).all():
        return [numbers]
    values, codes = column.coded
    cells = [None if notation.is_marker(value) else value for value in values]
    readings = []
    for parse in _parsers_of(next(cell for cell in cells if cell is not None)):
        with suppress(ValueError):
            readings.append(_seconds(parse, cells)[codes])
    return readings


def _seconds(parse: _Parser, cells: Sequence[Any]) -> Floats:
    return np.array([*(np.nan if cell is None else parse(cell) for cell in cells), np.nan])


def _parsers_of(cell: Any) -> list[_Parser]:
    text, parsers = str(cell), list[_Parser]()
    if is_numeral(text) or not any(map(str.isdigit, text)):
        return []
    for parse in _PARSERS:
        with suppress(ValueError):
            parse(cell)
            parsers.append(parse)
        if parsers == [_standard]:
            break
    return parsers


def _standard(cell: Any) -> float:
    """The seconds in a duration, or since 1970 in a date that prints as in ISO 8601."""
    if isinstance(cell, timedelta | np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    moment = datetime.fromisoformat(str(cell).strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _formatted(form: str, cell: Any) -> float:
    return datetime.strptime(_PUNCTUATION.sub(" ", str(cell)).strip(), form).replace(tzinfo=UTC).timestamp()


_PARSERS: list[_Parser] = [_standard, *(partial(_formatted, form) for form in _FORMATS)]
