"""The one rule for which state of a variable a cell, or a finding, stands for."""

import math
from collections import defaultdict
from decimal import Decimal
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from sepset.model.intervals import OUTSIDE, is_number
from sepset.model.notation import AMBIGUOUS_NUMBER, USUAL, Notation, is_null, unguarded
from sepset.model.variables import Index, Name, Variables, unknown_label
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import UnknownNameError, listing
from sepset.runtime.properties import cached_property

UNOBSERVED, UNKNOWN = -1, -2

# A way of comparing, and what a cell or a label is when compared in that way.
_Spelling: TypeAlias = tuple[str, Any]
_TRUTH_VALUES = {"false": 0, "true": 1}
_LARGEST_SINGLE = 1e38
_MOST_REMEMBERED = 1000


class CellReader:
    """A cell is a label, a number in an interval, or missing, and never a position.

    Slips such as another letter case are forgiven where only one label fits.
    """

    def __init__(self, labels: Index, notation: Notation = USUAL) -> None:
        self.labels, self.notation = labels, notation
        self._remembered: dict[str, int] = {}

    def state(self, cell: Any) -> int:
        """A label's position, `UNOBSERVED` or `UNKNOWN`."""
        if type(cell) is not str:
            return UNOBSERVED if is_null(cell) else self._state(cell)
        if (state := self._remembered.get(cell)) is None:
            state = self._state(cell)
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered[cell] = state
        return state

    def states(self, numbers: NDArray[np.floating[Any]]) -> SmallInts:
        """The state of each of an array of numbers, for a variable with intervals. NaN is missing."""
        assert self.labels.bins
        found = self.labels.bins.states(numbers)
        states = np.where(found >= 0, found, np.where(np.isnan(numbers), UNOBSERVED, UNKNOWN))
        for marker in self.notation.markers:
            if isinstance(marker, float):
                states[numbers == marker] = self.state(marker)
        return states.astype(np.int32, copy=False)

    def fits(self, cell: Any) -> list[int]:
        """The positions of the labels that a cell spells most closely."""
        if not isinstance(cell, np.float32) and (state := self.labels.find(cell)) >= 0:
            return [state]
        if isinstance(self.labels.values, range):  # It may be too long to spell out.
            number = _TRUTH_VALUES.get(folded_text(cell), self.notation.number(cell))
            return [state] if (state := self.labels.find(number)) >= 0 else []
        if is_number(cell):
            spellings = _spellings_of_number(cell)
        else:
            spellings = _spellings_of_text(str(cell), self.notation)
        return next(filter(None, map(self._labels_by_spelling.get, spellings)), [])

    def fault(self, name: Name, cell: Any) -> str:
        """Why a cell is not one of the states of the variable `name`."""
        if (bins := self.labels.bins) and (doubt := self.notation.doubt(cell)):
            return f"for {name!r}, {doubt}"
        if bins and (numbers := self.numbers_in(cell)):
            return bins.fault(name, numbers[0], bins.state(numbers[0]))
        shown = str(cell) if isinstance(cell, np.generic) and not isinstance(cell, str) else repr(cell)
        labels = listing(self.labels.values) + (", or a number" if bins else "")
        return f"unknown label {shown} for {name!r}; its labels are {labels}"

    def _state(self, cell: Any) -> int:
        if (bins := self.labels.bins) and (numbers := self.numbers_in(cell)):
            if (
                self.notation.markers is not USUAL.markers
                and self.notation.is_marker(cell)
                and not self.fits(cell)
            ):
                return UNOBSERVED
            state = bins.state(numbers[0])
            if len(numbers) > 1 and bins.state(numbers[1]) not in (state, OUTSIDE):
                state = UNKNOWN
            # A label such as 1,5 is not a number to `bins`, and stays that label.
            if state != OUTSIDE and not (isinstance(cell, str) and "," in cell and self.fits(cell)):
                return state if state >= 0 else UNKNOWN
        if fits := self.fits(cell):
            return fits[0] if len(fits) == 1 else UNKNOWN
        return UNOBSERVED if self.notation.is_marker(cell) else UNKNOWN

    def numbers_in(self, cell: Any) -> list[Any]:
        """The number that a cell holds or spells, or both if it is ambiguous."""
        if isinstance(cell, str):
            return [*map(float, self.notation.numerals(cell))]
        return [cell] if is_number(cell) else []

    @cached_property
    def _labels_by_spelling(self) -> dict[_Spelling, list[int]]:
        found = defaultdict(list)
        for state, label in enumerate(self.labels.values):
            spellings = {*_spellings_of_text(str(label), USUAL)}
            if len(numerals := USUAL.numerals(str(label))) == 1:
                spellings.add(("value", Decimal(numerals[0])))
                if abs(number := float(numerals[0])) < _LARGEST_SINGLE:
                    spellings.add(("single", float(np.float32(number))))
            for spelling in spellings:
                found[spelling].append(state)
        return found


def reader_of(variables: Variables, variable: int) -> CellReader:
    """The reader of a variable's findings, in the usual notation."""
    if (reader := variables.known_readers.get(variable)) is None:
        reader = variables.known_readers[variable] = CellReader(variables.labels[variable])
    return reader


def state_observed(variables: Variables, variable: int, finding: Any) -> int:
    """The state that a finding names. One that is missing is an error, as is any that is not a state."""
    reader, name = reader_of(variables, variable), variables.names[variable]
    if (state := reader.labels.find(finding) if is_null(finding) else reader.state(finding)) >= 0:
        return state
    if reader.labels.bins and reader.numbers_in(finding) and not is_null(finding):
        raise UnknownNameError(reader.fault(name, finding))
    raise unknown_label(name, reader.labels, finding)


def folded_text(cell: Any) -> str:
    """A cell as text, with no regard to letter case, spacing or the way that accents are stored."""
    return " ".join(normalize("NFC", unguarded(str(cell))).casefold().split())


def digits_of(text: str, notation: Notation) -> tuple[Decimal, Any] | None:
    """The number that a text spells, and its decimal places.

    Whole numbers with gaps are saved as 1.0, so such zeros do not count. But 3.10 may be a version or a code.
    """
    if len(numerals := notation.numerals(text)) != 1:
        return None
    number = Decimal(numerals[0])
    is_whole = number == number.to_integral_value() and not AMBIGUOUS_NUMBER.fullmatch(numerals[0])
    return number, 0 if is_whole else number.as_tuple().exponent


def _spellings_of_text(text: str, notation: Notation) -> list[_Spelling]:
    """From the strictest to the loosest."""
    folded = folded_text(text)
    spellings: list[_Spelling] = [("trimmed", unguarded(text).strip()), ("folded", folded)]
    if digits := digits_of(text, notation):
        return [*spellings, ("digits", digits), *([("truth", digits[0])] if digits[1] == 0 else [])]
    return [*spellings, ("truth", _TRUTH_VALUES[folded])] if folded in _TRUTH_VALUES else spellings


def _spellings_of_number(cell: Any) -> list[_Spelling]:
    """A typed number has lost how it was written, so only its value counts, to its type's precision."""
    if isinstance(cell, np.float32):
        values: list[_Spelling] = [("single", float(cell))]
    else:
        values = [("value", Decimal(numeral)) for numeral in USUAL.numerals(str(cell))]
    is_fraction = isinstance(cell, float) and abs(cell) < _LARGEST_SINGLE and math.modf(cell)[0]
    if is_fraction and float(np.float32(cell)) == cell:  # It may have been widened from single precision.
        values.append(("value", Decimal(str(np.float32(cell)))))
    return [*values, ("trimmed", str(cell)), *([("truth", int(cell))] if cell in (0, 1) else [])]
