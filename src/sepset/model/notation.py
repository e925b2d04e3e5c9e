"""How a table writes numbers and missing values."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from sepset.model.intervals import as_float, is_number
from sepset.runtime.errors import EvidenceError

# In lower case these stand for any case. Python writes a null as "None", but "none" is an answer.
USUAL_MARKERS = frozenset(r"None ? - -- . * na n/a n.a. #n/a #na <na> nan null \n".split())  # noqa: SIM905
# Whether this is a decimal or a number of thousands depends on the decimal mark.
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
# A spreadsheet would run such text, unless it is a number or signs alone. Polars takes these patterns too.
FORMULA = r"^[\t\r]|^\s*[=+\-@]"
HARMLESS = r"^\s*([+\-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+\-]?[0-9]+)?%?|[+\-/]+)\s*$"

_DECIMAL = re.compile(r"[+-]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,4})?|inf|infinity)", re.ASCII | re.I)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", re.ASCII)
_PRINTED_NULLS = ("None", "nan", "NaN", "<NA>", "NaT", "--")


class Notation(NamedTuple):
    """The `markers` of a missing value, and the marks that are known to be for decimals and for thousands.

    The marks decide only a cell such as 1.250 or 1,250, which is no number if its mark is neither of them.
    """

    markers: frozenset[str | float] = USUAL_MARKERS
    decimal: str = "."
    thousands: str = ""

    def with_decimal(self, mark: str) -> "Notation":
        """This notation with "." or "," for decimals, and the other for thousands."""
        if mark not in (".", ","):
            raise EvidenceError(f"the decimal mark must be '.' or ',', not {mark!r}")
        return Notation(self.markers, mark, "," if mark == "." else ".")

    def with_markers(self, missing: Any) -> "Notation":
        """This notation with a word, or a list of words and numbers, in place of its markers."""
        listed = [missing] if isinstance(missing, str) or not isinstance(missing, Iterable) else missing
        words = {str(word).strip() for word in listed}
        numbers = {number for number in map(self.number, words) if not math.isnan(number)}
        return self._replace(markers=frozenset(words | numbers))

    @property
    def has_usual_markers(self) -> bool:
        """Whether the caller named none. Only the usual ones match in any letter case."""
        return self.markers == USUAL_MARKERS

    def is_marker(self, cell: Any) -> bool:
        """Whether a cell is null, empty or one of the markers."""
        text = str(cell).strip()
        if is_null(cell) or not text or text in self.markers:
            return True
        return (text.casefold() if self.has_usual_markers else self.number(cell)) in self.markers

    def numerals(self, text: str) -> list[str]:
        """The numbers that a text may spell, as Python writes them. Of two, the decimal is first."""
        text = text.strip().replace("\N{MINUS SIGN}", "-")
        if found := AMBIGUOUS_NUMBER.fullmatch(text):
            decimal, whole = text.replace(",", "."), text.replace(found[1], "")
            return {self.decimal: [decimal], self.thousands: [whole]}.get(found[1], [decimal, whole])
        if _DECIMAL.fullmatch(text):
            return [text.replace(",", ".")]
        if found := _GROUPED.fullmatch(text):
            return [f"{found[1].replace(found[2], '')}.{found[3] or ''}"]
        return []

    def number(self, cell: Any) -> float:
        """The one number that a cell holds or spells, or NaN."""
        if not isinstance(cell, str):
            return as_float(cell) if is_number(cell) else math.nan
        numerals = self.numerals(cell)
        return float(numerals[0]) if len(numerals) == 1 else math.nan

    def doubt(self, cell: Any) -> str:
        """Why a cell spells two numbers, if it does."""
        if not isinstance(cell, str) or len(numerals := self.numerals(cell)) < 2:
            return ""
        return f"{cell!r} may be {numerals[0]} or, in thousands, {numerals[1]}; give the mark with decimal="


USUAL = Notation()


def is_null(cell: Any) -> bool:
    """Whether a cell is None, NaN, a masked entry, or pandas' NA or NaT."""
    return cell is None or (not isinstance(cell, str | int) and str(cell) in _PRINTED_NULLS)


def is_numeral(text: str) -> bool:
    """Whether a text is a number under either decimal mark."""
    return bool(USUAL.numerals(text))


def guarded(text: str) -> str:
    """A text with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if re.search(FORMULA, text) and not re.search(HARMLESS, text) else text


def unguarded(text: str) -> str:
    """A text as it was before `guarded`."""
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text
