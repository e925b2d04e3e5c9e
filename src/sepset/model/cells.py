"""Match the cells of a table of cases to a variable's labels."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sepset.model.variables import Index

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
    "none",
    "\\n",
}
# The labels that pandas.read_csv turns into nulls by default.
_NULL_TO_PANDAS = {
    *("None", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+|\d+,(?!\d{3}$)\d+)(?:[eE][+-]?\d+)?", re.ASCII)


class CellReader:
    """A cell is the label that it spells, never a position. Slips are forgiven where only one label fits."""

    def __init__(self, labels: Index) -> None:
        self._labels = labels
        self._spellings: dict[_Spelling, list[int]] = defaultdict(list)
        for state, label in enumerate(labels.values):
            for spelling in _spellings_of(str(label)):
                self._spellings[spelling].append(state)
                if spelling[0] == "number" and abs(spelling[1]) < 1e38:
                    self._spellings["single", float(np.float32(spelling[1]))].append(state)

    def state(self, cell: Any) -> int:
        """A label's position, `UNOBSERVED` or `UNKNOWN`."""
        if (state := self._labels.find(cell)) >= 0:
            return state
        if cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell)):
            return UNOBSERVED
        if isinstance(cell, bool | np.bool_):
            spellings: list[_Spelling] = [
                ("folded", str(cell).lower())
            ]  # The frame has lost its letter case.
        elif isinstance(cell, Real | Decimal):
            spellings = [("number", float(cell)), ("single", float(cell))]  # And here, how it was written.
        else:
            # An apostrophe is how text that looks like a formula is saved.
            spellings = [*_spellings_of(str(cell)), ("trimmed", str(cell).removeprefix("'"))]
        for spelling in spellings:
            if fits := self._spellings.get(spelling):
                return fits[0] if len(fits) == 1 else UNKNOWN
        return UNOBSERVED if str(cell).strip().casefold() in _MISSING else UNKNOWN

    def states(self, values: Sequence[Any]) -> list[int]:
        """The state of each of a column's distinct values, and last that of a null."""
        return [*map(self.state, values), UNOBSERVED]

    def lost_to_pandas(self, states: Sequence[int]) -> list[str]:
        """The labels that pandas reads as nulls, and that are not among the states met in a column."""
        labels = enumerate(self._labels.values)
        return [
            label
            for state, label in labels
            if isinstance(label, str) and label in _NULL_TO_PANDAS and state not in states
        ]


def number_in(cell: Any) -> float:
    """The number that a cell holds or spells, or NaN."""
    return float(dict(_spellings_of(str(cell))).get("number", math.nan))


def _spellings_of(text: str) -> list[_Spelling]:
    """From the strictest to the loosest."""
    spellings: list[_Spelling] = [("trimmed", text.strip()), ("folded", " ".join(text.casefold().split()))]
    # "1.0" is what a column of whole numbers with gaps is saved as, and "0,5" a half in much of the world.
    # "1,000" could be either of two numbers, so it is none.
    if _NUMBER.fullmatch(text.strip()):
        spellings.append(("number", float(text.replace(",", "."))))
    return spellings
