"""Read a column of a variable that has intervals, where a cell is a number, a label or a gap."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sepset.cases.cells import UNKNOWN, UNOBSERVED, CellReader
from sepset.model.intervals import OUTSIDE, Bins
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags, Floats, SmallInts

_DECIMAL = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", re.ASCII)
# A decimal, or else a whole number with a mark for its thousands.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)

# The reason why the value at some position is `UNKNOWN`.
Fault: TypeAlias = Callable[[int], str]


def is_numeral(text: str) -> bool:
    """Whether a text is a number, in any of the ways that a cell may write one."""
    return bool(_DECIMAL.fullmatch(text) or _GROUPED.fullmatch(text))


def bin_numbers(name: Name, bins: Bins, numbers: NDArray[np.floating[Any]]) -> tuple[SmallInts, Fault]:
    """A column of numbers, with NaN for a gap."""
    found = bins.states(numbers)
    states = np.where(found >= 0, found, np.where(np.isnan(numbers), UNOBSERVED, UNKNOWN)).astype(np.int32)
    return states, lambda at: bins.fault(name, numbers[at], found[at])


def bin_values(name: Name, bins: Bins, reader: CellReader, values: Sequence[Any]) -> tuple[SmallInts, Fault]:
    """The distinct values of any other column. Only those that are not numbers are read one by one."""
    texts = list(map(str.strip, map(str, values)))
    numbers, is_unclear = numbers_in(values, texts)
    states, number_fault = bin_numbers(name, bins, numbers)
    found, as_thousands = bins.states(numbers), bins.states(np.round(np.where(is_unclear, numbers, 0) * 1000))
    is_unclear &= (as_thousands != OUTSIDE) & (as_thousands != found)
    states[is_unclear] = UNKNOWN
    for at in np.flatnonzero(np.isnan(numbers)).tolist():
        states[at] = reader.state(values[at])
    # A label such as 1,5 is no number to `bins`.
    state_of = {str(label): state for state, label in enumerate(reader.labels.values)}
    named = np.fromiter(map(state_of.get, texts, repeat(-1)), np.int32, len(texts))
    is_label = (named >= 0) & ~np.isnan(numbers)
    states[is_label] = np.where((found == OUTSIDE) | (found == named), named, UNKNOWN)[is_label]

    def fault(at: int) -> str:
        if is_label[at] and found[at] >= 0:
            return f"{texts[at]!r} is ambiguous for {name!r}: it is a label, and a number in another interval"
        if is_unclear[at]:
            return (
                f"the mark in {texts[at]!r}, for {name!r}, may be for thousands. If it is, leave it out, "
                "and if not, add a 0 at the end"
            )
        return reader.fault(name, values[at]) if np.isnan(numbers[at]) else number_fault(at)

    return states, fault


def numbers_in(values: Sequence[Any], texts: list[str]) -> tuple[Floats, Flags]:
    """Each value's number or NaN, and flags for those that might be a thousand times as large.

    Whether a cell such as 1,250 is a decimal is told by how the column's other cells use its mark.
    """
    joined = "".join(texts)  # One search of it spares a pass for each character that no cell has.
    if "\N{MINUS SIGN}" in joined:
        texts = list(map(str.replace, texts, repeat("\N{MINUS SIGN}"), repeat("-")))
    is_decimal, numbers = _flags(map(_DECIMAL.fullmatch, texts)), np.full(len(texts), np.nan)
    decimals = compress(texts, is_decimal.tobytes())
    with_points = map(str.replace, decimals, repeat(","), repeat(".")) if "," in joined else decimals
    numbers[is_decimal] = np.fromiter(map(float, with_points), np.float64)
    thousands_marks = set()
    for at in np.flatnonzero(~is_decimal).tolist():
        if grouped := _GROUPED.fullmatch(texts[at]):
            numbers[at] = float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
            thousands_marks.add(grouped[2])
    is_unclear = np.zeros(len(texts), np.bool_)
    for mark in filter(joined.__contains__, ".,"):
        is_marked = is_decimal & _flags(map(str.__contains__, texts, repeat(mark)))
        marks_decimals = not all(map(_EITHER.fullmatch, compress(texts, is_marked.tobytes())))
        is_clear = marks_decimals or not is_marked.any() or (mark == "." and is_marked[is_decimal].all())
        if is_clear and mark not in thousands_marks:
            continue
        either = (
            is_marked & _flags(map(_EITHER.fullmatch, texts)) & _flags(map(isinstance, values, repeat(str)))
        )
        if mark in thousands_marks and not marks_decimals:
            numbers[either] = np.round(numbers[either] * 1000)
        else:
            is_unclear |= either
    return numbers, is_unclear


def _flags(results: Iterable[object]) -> Flags:
    return np.fromiter(map(bool, results), np.bool_)
