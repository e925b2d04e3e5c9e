"""Match the cells of a table of cases to a variable's labels."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np

from sepset.model.intervals import OUTSIDE
from sepset.model.variables import Index, Name
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import listing

UNOBSERVED, UNKNOWN = -1, -2
_Spelling: TypeAlias = tuple[str, Any]

# What people and programs write for a missing value, in lower case.
_MISSING = {
    "",
    "?",
    "-",
    "--",
    ".",
    "*",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "null",
    "\\n",
}
# The labels that pandas.read_csv turns into nulls by default.
_NULL_TO_PANDAS = {
    *("None", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}
# "0,5" is a half in much of the world. "1,000" could be either of two numbers, so it is none.
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+|\d+,(?!\d{3}$)\d+)(?:[eE][+-]?\d{1,4})?", re.ASCII)
MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
DECIMAL_COMMA = re.compile(r"[+-]?[\d.]+,(?!\d{3}$)\d+")
_LARGEST_SINGLE = 1e38


class CellReader:
    """A cell is the label that it spells, never a position. Slips are forgiven where only one label fits."""

    def __init__(self, labels: Index) -> None:
        self.labels = labels
        self._spellings: dict[_Spelling, list[int]] = defaultdict(list)
        for state, label in enumerate(labels.values):
            spellings = _spellings_of(str(label))
            if (number := _decimal(str(label))) is not None:
                spellings.append(("number", number))
                if abs(number) < _LARGEST_SINGLE:
                    spellings.append(("single", float(np.float32(float(number)))))
            for spelling in spellings:
                self._spellings[spelling].append(state)

    def state(self, cell: Any) -> int:
        """A label's position, `UNOBSERVED` or `UNKNOWN`."""
        if cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell)):
            return UNOBSERVED
        if (bins := self.labels.bins) and (state := bins.state(number_in(cell))) != OUTSIDE:
            return state if state >= 0 else UNKNOWN
        if fits := self.fits(cell):
            return fits[0] if len(fits) == 1 else UNKNOWN
        return UNOBSERVED if is_gap(cell) else UNKNOWN

    def fits(self, cell: Any) -> list[int]:
        """The labels that a cell spells most closely."""
        if not isinstance(cell, np.float32) and (state := self.labels.find(cell)) >= 0:
            return [state]
        spellings: list[_Spelling]
        if isinstance(cell, bool | np.bool_):
            spellings = [("folded", str(cell).lower())]  # The frame has lost its letter case.
        elif isinstance(cell, Real | Decimal):
            spellings = _spellings_of_number(cell)
        else:
            # An apostrophe is how text that looks like a formula is saved.
            spellings = [*_spellings_of(str(cell)), ("trimmed", str(cell).removeprefix("'"))]
        return next(filter(None, map(self._spellings.get, spellings)), [])

    def states(self, values: Sequence[Any]) -> list[int]:
        """The state of each of a column's distinct values, and last that of a null."""
        return [*map(self.state, values), UNOBSERVED]

    def fault(self, name: Name, cell: Any) -> str:
        """The reason for a cell that is no label."""
        shown = cell if isinstance(cell, np.number) else repr(cell)
        return f"unknown label {shown!s} for {name!r}; its labels are {self._listed}"

    @cached_property
    def _listed(self) -> str:
        return listing(self.labels.values) + ", or a number" * bool(self.labels.bins)

    def lost_to_pandas(self, states: SmallInts) -> list[str]:
        """The labels that pandas reads as nulls, and that are not among the states met in a column."""
        labels = enumerate(self.labels.values)
        return [
            str(label) for state, label in labels if str(label) in _NULL_TO_PANDAS and state not in states
        ]


def number_in(cell: Any) -> float:
    """The number that a cell holds or spells, or NaN."""
    number = _decimal(str(cell))
    return math.nan if number is None else float(number)


def is_gap(cell: Any) -> bool:
    """Whether a cell is a null, or one of the ways to write one."""
    # Python writes a null as "None". In any other case the word is an answer, as in "pain: none".
    return (text := str(cell).strip()) == "None" or text.casefold() in _MISSING


def loosest_spelling(cell: Any) -> _Spelling:
    """What two cells have in common if a `CellReader` would take either for the other."""
    return _spellings_of(str(cell))[-1]


def _decimal(text: str) -> Decimal | None:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _spellings_of(text: str) -> list[_Spelling]:
    """From the strictest to the loosest."""
    folded = " ".join(normalize("NFC", text).casefold().split())
    spellings: list[_Spelling] = [("trimmed", text.strip()), ("folded", folded)]
    if (number := _decimal(text)) is not None:
        # "1.0" is what a column of whole numbers with gaps is saved as. But 3.10 may be a version or a code,
        # and 1.000 a thousand, so their zeros count.
        is_whole = number == number.to_integral_value() and not MAY_BE_THOUSANDS.fullmatch(folded)
        spellings.append(("digits", (number, 0 if is_whole else number.as_tuple().exponent)))
    return spellings


def _spellings_of_number(cell: Any) -> list[_Spelling]:
    """A typed number has lost how it was written, so only its value counts, to its type's precision."""
    if isinstance(cell, np.float32):
        return [("single", float(cell)), ("trimmed", str(cell))]
    texts = [str(cell)]
    if (
        isinstance(cell, float)
        and abs(cell) < _LARGEST_SINGLE
        and float(np.float32(cell)) == cell
        and cell % 1
    ):
        texts.append(str(np.float32(cell)))  # It may have been widened from single precision.
    return [*(("number", _decimal(text)) for text in texts), ("trimmed", str(cell))]
