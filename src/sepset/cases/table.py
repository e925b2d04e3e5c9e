"""A table of cases as batches of columns, whether it is a frame, a mapping of lists or a file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.cases.frame_libraries import (
    categories_of,
    columns_of,
    encode,
    encode_polars_texts,
    index_of,
    is_polars_text,
    series_of,
)
from sepset.model.frames import Coded
from sepset.model.notation import Notation
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import EvidenceError
from sepset.runtime.properties import cached_property

Numbers = NDArray[np.floating[Any]]
# Patterns that `Column.matches` takes are in the syntax that Python, Polars and Arrow share.
_PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,2})?"
# Python's `\s`, spelled out. Arrow's is only ASCII, so pandas would run a pattern with it cell by cell.
_SPACE = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
POINT_MAY_BE_THOUSANDS = r"\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*"
# A column has few values if, in a sample of this many cells, hardly any is the only one of its kind.
_SAMPLED_CELLS = 1000
_MOST_SINGLETONS = 5


class NotPlainError(EvidenceError):
    """A column holds lists or other objects that no label could be."""


class Column:
    """The cells under one heading: a list, an array, or a series of pandas, Polars or PyArrow."""

    def __init__(self, name: Any, cells: Any) -> None:
        self.name, self.cells = name, cells

    @cached_property
    def coded(self) -> Coded:
        """The distinct values, and each cell's position among them."""
        try:
            if type(getattr(self.cells, "dtype", None)).__name__ in ("List", "Array", "Struct"):
                raise TypeError(f"its type is {self.cells.dtype}")
            return encode(self.cells)
        except MemoryError:
            raise
        except Exception as error:  # Each library has errors of its own for what it cannot hash.
            raise NotPlainError(f"the column {self.name!r} does not hold plain values: {error}") from error

    @cached_property
    def has_plain_values(self) -> bool:
        """Whether the cells could be labels, as lists cannot."""
        try:
            return (self._series is not None and not self._series.dtype.is_nested()) or bool(self.coded)
        except NotPlainError:
            return False

    @cached_property
    def categories(self) -> list[Any] | None:
        """The labels that a categorical column declares, in order."""
        return categories_of(self.cells)

    @cached_property
    def typed_numbers(self) -> Numbers | None:
        """The cells if their type is a number, with NaN for a null. Single precision stays single."""
        import narwhals as nw

        if type(self.cells) is np.ndarray and self.cells.dtype.kind in "iuf":
            return self.cells if self.cells.dtype == np.float32 else self.cells.astype(np.float64)
        if (series := self._series) is None or not (series.dtype.is_integer() or series.dtype.is_float()):
            return None
        if series.dtype == nw.Float32:
            return np.asarray(series.to_numpy(), np.float32)
        is_wide = series.dtype in (nw.Int128, nw.UInt128)  # NumPy has neither.
        return np.asarray((series.cast(nw.Float64) if is_wide else series).to_numpy(), np.float64)

    def without_repeats(self) -> "Column":
        """A column with the same texts, in which a pattern is quicker to look for."""
        return Column(self.name, self._series.unique().to_native()) if self._is_varied_text else self

    def matches(self, pattern: str) -> Flags:
        """For each cell, whether its text matches a pattern, in any case. Nulls and typed numbers do not."""
        if self._is_varied_text:
            found = self._series.str.contains(f"(?i)^(?:{pattern})$".replace(r"\s", _SPACE))
            return np.asarray(found.fill_null(False).to_numpy(), np.bool_)
        if self.typed_numbers is not None or not self.has_plain_values:
            return np.zeros(len(self.cells), np.bool_)
        (values, codes), fits = self.coded, re.compile(pattern, re.IGNORECASE).fullmatch
        return np.asarray(np.array([*map(bool, map(fits, map(str, values))), False])[codes])

    def numbers_and_rest(self, notation: Notation) -> tuple[Numbers, Coded]:
        """The cells that are plainly numbers, with NaN elsewhere, and then the others, with nulls elsewhere.

        Numbers may all differ, so they are read together. The others are read one distinct value at a time.
        """
        count = len(self.cells)
        if self.typed_numbers is not None:
            return self.typed_numbers, ([], np.full(count, -1))
        if not self._is_varied_text or np.isnan(numbers := self._plain_numbers).all():
            return np.full(count, np.nan), self.coded
        if notation.decimal != ".":
            numbers = np.where(self.matches(POINT_MAY_BE_THOUSANDS), np.nan, numbers)
        codes, others = np.full(count, -1), np.flatnonzero(np.isnan(numbers))
        values, codes[others] = encode(self._series[others].to_native())
        return numbers, (values, codes)

    def numbers(self, notation: Notation) -> tuple[Floats, Flags]:
        """Each cell's number or NaN, and whether it is missing."""
        plain, (values, codes) = self.numbers_and_rest(notation)
        others = np.array([*map(notation.number, values), np.nan])[codes]
        numbers = np.where(codes < 0, plain, others.astype(plain.dtype))
        is_missing = np.array([*map(notation.is_marker, values), True])[codes] & np.isnan(plain)
        is_missing |= np.isin(numbers, [marker for marker in notation.markers if isinstance(marker, float)])
        numbers[is_missing] = np.nan
        return numbers, is_missing

    def cell(self, row: int) -> Any:
        """One cell, which is None if it is null."""
        values, codes = self.coded
        return values[codes[row]] if codes[row] >= 0 else None

    @cached_property
    def _series(self) -> Any:
        return series_of(self.cells)

    @cached_property
    def _is_varied_text(self) -> bool:
        """Whether the cells are text that is quicker to read together than one distinct value at a time."""
        import narwhals as nw

        if (series := self._series) is None or series.dtype != nw.String:
            return False
        sample = Counter(series.gather_every(1 + len(series) // _SAMPLED_CELLS).to_list())
        return [*sample.values()].count(1) > _MOST_SINGLETONS

    @cached_property
    def _plain_numbers(self) -> Floats:
        """The number in each cell of text that plainly is one, and NaN for the others."""
        import narwhals as nw

        numbers, rows = np.full(len(self.cells), np.nan), np.flatnonzero(self.matches(_PLAIN_NUMBER))
        numbers[rows] = self._series[rows].cast(nw.Float64).to_numpy()
        return numbers


class Batch(NamedTuple):
    """Some rows of a table.

    `lines` has each row's number, as `Table.place` takes it. `faults` has the rows that do not fit the header
    of a file, with the reason. `done` is the share of the table that has been read by the end of the batch.
    """

    frame: Any
    columns: list[Column]
    lines: Sequence[int] | NDArray[Any]
    faults: Mapping[int, str] = {}
    done: float = 1.0


class Table(NamedTuple):
    """The headings, and a function that reads the rows from the start, in at least one batch.

    `place` formats a row's number for a message. `expects_points` is False for a file with another separator
    than commas, since that is how tables are saved where the decimal mark is a comma.
    """

    names: list[Any]
    batches: Callable[[], Iterable[Batch]]
    place: Callable[[int], str] = "row {} (counting from 0)".format
    expects_points: bool = True
    pandas_index: Any = None

    def whole(self) -> Batch:
        """The only batch of a table that is held in memory."""
        (batch,) = self.batches()
        return batch

    def with_column(self, name: str, cells: Any) -> "Table":
        """A table that is held in memory, with one more column."""
        batch, index = self.whole(), shared_index({"the table": self.pandas_index, name: index_of(cells)})
        column = listed_column(name, cells)
        if len(column.cells) != len(batch.lines):
            raise EvidenceError(
                f"the table has {len(batch.lines):,} rows, but {name} has {len(column.cells):,}"
            )
        wider = batch._replace(columns=[*batch.columns, column])
        return self._replace(names=[*self.names, name], batches=lambda: [wider], pandas_index=index)


def encode_together(columns: Iterable[Column]) -> None:
    """Work out `coded` for some columns at once, where their library makes that quicker."""
    if texts := [
        column for column in columns if is_polars_text(column.cells) and "coded" not in vars(column)
    ]:
        for column, coded in zip(texts, encode_polars_texts([column.cells for column in texts]), strict=True):
            column.coded = coded


def table_of(frame: Any) -> Table:
    """A pandas, Polars or PyArrow frame as a table. The commands pass a `Table` in its place."""
    if isinstance(frame, Table):
        return frame
    batch = batch_of(frame)
    return Table([column.name for column in batch.columns], lambda: [batch], pandas_index=index_of(frame))


def batch_of(frame: Any) -> Batch:
    """All the rows of a frame."""
    return Batch(frame, [Column(name, cells) for name, cells in columns_of(frame)], range(len(frame)))


def is_listed(given: Any) -> bool:
    """Whether an argument has a value for each row, and is not one name or label."""
    is_ordered = not isinstance(given, str | bytes | Mapping | set | frozenset)
    return is_ordered and isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0


def listed_column(name: Any, cells: Any) -> Column:
    """A column that is in no frame."""
    shape = getattr(cells, "shape", ())
    if hasattr(cells, "columns") or shape[1:] not in ((), (1,)):
        raise EvidenceError(f"{name} takes one column, with a value for each row, and not the shape {shape}")
    if isinstance(cells, np.ndarray) and cells.dtype.kind not in "mM":
        return Column(name, cells.reshape(-1))
    is_series = hasattr(cells, "iloc") or series_of(cells) is not None
    return Column(name, cells if is_series else list(cells))


def shared_index(indexes: Mapping[str, Any]) -> Any:
    """The pandas index of some inputs, by name, of which any may have none.

    Rows are paired by position, so indexes that would pair them otherwise are refused.
    """
    given = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in given[1:]:
        first_name, first = given[0]
        is_default = "RangeIndex" in (type(first).__name__, type(index).__name__)
        if not index.equals(first) and not (is_default and set(first).isdisjoint(index)):
            raise EvidenceError(
                f"the index of {name} is not that of {first_name}; align them, or pass a plain array"
            )
    return given[0][1] if given else None
