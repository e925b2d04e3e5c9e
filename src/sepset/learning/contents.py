"""What a column holds when there is no model to say: numbers, labels, or nothing to learn from."""

import re
from collections import Counter, defaultdict
from itertools import compress
from typing import Any
from unicodedata import normalize

import numpy as np

from sepset.cases.table import Column, Numbers
from sepset.cases.times import is_date
from sepset.learning.bins import Histogram
from sepset.model.cells import digits_of, folded_text
from sepset.model.intervals import plain
from sepset.model.notation import Notation, is_numeral, unguarded
from sepset.model.printing import counted
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import listing
from sepset.runtime.properties import cached_property

# Up to this many values are labels however they look.
FEW_LABELS = 20
_MOST_LABELS = 1000
# With at least this many rows, all distinct, a column of text holds ids.
_FEWEST_IDS = 8
# The share of a column's values that decides what it holds.
_MOSTLY = 0.8
# From here on, a double cannot tell one integer from the next.
_LARGEST_EXACT = 2**53
_WITH_UNIT = re.compile(r"-?[$€£¥₹]\s?-?\d[\d.,]*|[+-]?\d[\d.,\s]*(?:[%$€£¥₹]|°[CF]?|\s[^\W\d]{1,3})")
_PADDED_CODE = r"\s*0[0-9]+\s*"


class Contents:
    """One column, in the rows whose `weights` are not zero. If `is_declared`, each spelling is a label."""

    def __init__(self, column: Column, weights: Floats, notation: Notation, is_declared: bool) -> None:
        self.column, self._weights, self._notation = column, weights, notation
        self._is_declared = is_declared or column.categories is not None

    @cached_property
    def numbers(self) -> Numbers | None:
        """Each cell's number or NaN, if the column is one of numbers.

        A few words among many numbers count as typing errors, which reading the cases then reports.
        """
        column, is_used = self.column, self._weights > 0
        if self._is_declared or not column.has_plain_values:
            return None
        plain_numbers, (values, codes) = column.numbers_and_rest(self._notation)
        if np.isnan(plain_numbers).all() and not any(map(is_numeral, map(str, values[:_MOST_LABELS]))):
            return None
        numbers, is_missing = column.numbers(self._notation)
        words = len(np.unique(codes[np.isnan(numbers) & ~is_missing & is_used]))
        numbers[~is_used] = np.nan
        distinct = np.unique(numbers[~np.isnan(numbers)])
        count, rows = len(distinct), np.count_nonzero(is_used)
        is_many = count > FEW_LABELS or (count >= _FEWEST_IDS and 2 * count > rows)
        if not count or (words and not (is_many and count >= _MOSTLY * (count + words))):
            return None
        are_codes = column.matches(_PADDED_CODE).any()
        # As numbers, 3.1 and 3.10 would be one value, and so would two long codes.
        if count <= FEW_LABELS and column.typed_numbers is None:
            are_codes |= count < len(self._groups) - words
        if abs(distinct).max() >= _LARGEST_EXACT and count <= max(FEW_LABELS, min(rows / 2, _MOST_LABELS)):
            are_codes |= len(self.labels) <= _MOST_LABELS and all(str(own).isdigit() for own in self.labels)
        return None if are_codes else numbers

    @cached_property
    def histogram(self) -> Histogram:
        """The distinct finite `numbers`, and the weight of each."""
        assert self.numbers is not None
        is_finite = np.isfinite(self.numbers)
        values, which = np.unique(self.numbers[is_finite], return_inverse=True)
        return Histogram(values, np.bincount(which, self._weights[is_finite], len(values)).astype(np.float64))

    @cached_property
    def labels(self) -> list[Any]:
        """A label for each group of equivalent cells, in its commonest spelling. Numbers sort by value."""
        labels = [max(spellings, key=spellings.__getitem__) for spellings in self._groups]
        if len(set(labels)) < len(labels):  # True and 1 are equal, but are not read alike.
            labels = [*map(str, labels)]
        return labels if self.column.categories is not None else sorted(labels, key=_natural_order)

    def remarks(self) -> list[str]:
        """Warnings about likely typing errors in a column of labels."""
        remarks = [f"{listing(own)} are one label" for own in self._groups if len(own) > 1]
        alike: dict[str, dict[Any, int]] = defaultdict(dict)
        for spellings in self._groups:
            label = max(spellings, key=spellings.__getitem__)
            letters = "".join(filter(str.isalnum, normalize("NFKC", str(label)).casefold()))
            alike[letters][label] = spellings.total()
        for letters, counts in alike.items():
            if letters and len(counts) > 1 and min(counts.values()) == 1:
                remarks.append(f"{listing(counts)} look alike, but are different labels")
        headed = sum(spellings[self.column.name] for spellings in self._groups)
        if 0 < headed <= (1 - _MOSTLY) * np.count_nonzero(self._weights):
            remarks.append(
                f"the heading is a label in {counted(headed, 'row')}; if they repeat the header, delete them"
            )
        words = [label for label in self.labels if not is_numeral(str(label))]
        if not self._is_declared and 0 < len(words) <= (1 - _MOSTLY) * len(self.labels):
            remarks.append(f"the numbers are read as labels, since it also has {listing(words)}")
        return remarks

    def cause_to_leave_out(self) -> str:
        """Why the column cannot be a variable, judged by its cells alone, or "" if it can."""
        if not self.column.has_plain_values:
            return "does not hold plain values"
        if self.numbers is not None:
            used = self.numbers[self._weights > 0]
            is_serial = len(used) > FEW_LABELS and used[0] % 1 == 0 and (used[1:] == used[:-1] + 1).all()
            return "looks like ids, since it numbers the rows" if is_serial else ""
        values, counts = self._value_counts
        if len(values) <= FEW_LABELS * _MOST_LABELS:
            values, counts = self.labels, [spellings.total() for spellings in self._groups]
        count, rows, sample = np.count_nonzero(counts), sum(counts), values[:FEW_LABELS]
        if not count:
            return "is empty"
        if sum(map(is_date, self._value_counts[0][: len(sample)])) >= _MOSTLY * len(sample):
            return "looks like dates or times"
        is_rarely_repeated = 2 * count > rows if count > FEW_LABELS else count == rows >= _FEWEST_IDS
        with_units = [label for label in sample if _WITH_UNIT.fullmatch(str(label))]
        if (count > FEW_LABELS or is_rarely_repeated) and len(with_units) >= _MOSTLY * len(sample):
            return f"has units in its cells, as in {with_units[0]!r}, and needs plain numbers for intervals"
        if is_rarely_repeated:
            return "looks like ids or free text"
        return f"has {len(values):,} labels" if len(values) > _MOST_LABELS else ""

    @cached_property
    def _value_counts(self) -> tuple[list[Any], list[int]]:
        """The distinct values in the rows that are used, and how many rows have each."""
        values, codes = self.column.coded
        counts = np.bincount(codes[self._weights > 0] + 1, minlength=len(values) + 1)[1:]
        return [*compress(values, counts)], counts[counts > 0].tolist()

    @cached_property
    def _groups(self) -> list[Counter[Any]]:
        """For each label, how many rows have each of its spellings."""
        declared = self.column.categories or []
        met = [*((value, 0) for value in declared), *zip(*self._value_counts, strict=True)]
        texts = {unguarded(str(value)).strip() for value, _ in met}
        # "None" is more often an answer than a gap, and so is "-" beside "+".
        answers = {"None", *(["-", "--"] if "+" in texts else []), *map(str, declared)} - {""}
        answers = answers if self._notation.has_usual_markers else set()
        texts = {text for text in texts if text in answers or not self._notation.is_marker(text)}
        # Where only letter case tells any two cells apart, as in AA, Aa and aa, it is what the column says.
        is_exact = self._is_declared or len({*map(folded_text, texts)}) == 1
        groups: dict[Any, Counter[Any]] = defaultdict(Counter)
        for value, count in met:
            text = unguarded(str(value)).strip()
            if text in texts:
                key = text if is_exact else digits_of(text, self._notation) or folded_text(text)
                groups[key][_as_label(value, text)] += count
        return [Counter(dict(sorted(group.items(), key=str))) for group in groups.values()]


def _as_label(value: Any, text: str) -> Any:
    """A cell's value as a label that can be saved to a file, and still matches that cell."""
    if isinstance(value, np.floating | float):
        return plain(float(text))
    return value if isinstance(value, int | tuple) or hasattr(value, "closed") else text


def _natural_order(label: Any) -> list[Any]:
    if isinstance(label, int | float):
        return [["", label], ""]
    parts = re.split(r"(\d{1,30})", str(label).casefold())
    return [[int(part) if at % 2 else part for at, part in enumerate(parts)], str(label)]
