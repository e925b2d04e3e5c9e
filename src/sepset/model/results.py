"""Results that are rows of a table, which makes both their data frames and their notebook displays."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from sepset.model.display import Displayed
from sepset.model.factor import Factor
from sepset.model.frames import free_heading, library_named

Row = tuple[Any, ...]


class HasRow(Protocol):
    """An item in a list of results."""

    def _row(self) -> Row: ...


Item = TypeVar("Item", bound=HasRow)
Key = TypeVar("Key")


class Tabular(Displayed):
    """A result with `_headings` for its columns, and `_rows` that are made on demand."""

    @property
    def _headings(self) -> Sequence[Any]:
        raise NotImplementedError

    def _rows(self) -> Iterable[Row]:
        raise NotImplementedError

    def to_frame(self, library: str = "pandas") -> Any:
        """The result as a data frame of "pandas", "polars" or "pyarrow"."""
        maker, rows, columns = library_named(library), list(self._rows()), dict[Any, Any]()
        for at, heading in enumerate(self._headings):
            columns[free_heading(heading, columns)] = np.fromiter((row[at] for row in rows), object)
        return maker.from_columns(columns)


class ResultList(list[Item], Tabular):
    """A list whose `to_frame` has a row for each item."""

    _headings: Sequence[Any] = ()

    def __init__(self, items: Iterable[Item] = (), headings: Sequence[Any] = ()) -> None:
        super().__init__(items)
        self._headings = headings

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return ResultList(found, self._headings) if isinstance(key, slice) else found

    def _rows(self) -> Iterable[Row]:
        return (item._row() for item in self)


class ResultTuple(tuple[Item, ...], Tabular):
    """A tuple whose `to_frame` has a row for each item."""

    _headings: Sequence[Any] = ()

    def __new__(cls, items: Iterable[Item] = (), headings: Sequence[Any] = ()) -> Self:
        made = super().__new__(cls, items)
        made._headings = headings
        return made

    def _rows(self) -> Iterable[Row]:
        return (item._row() for item in self)


class ResultDict(dict[Key, float], Tabular):
    """A dict of numbers whose `to_frame` has a row for each key."""

    _headings: Sequence[Any] = ()

    def __init__(
        self, items: Iterable[tuple[Key, float]] = (), headings: Sequence[Any] = ("key", "value")
    ) -> None:
        super().__init__(items)
        self._headings = headings

    def _rows(self) -> Iterable[Row]:
        return self.items()


def entry_text(labels: Iterable[tuple[Any, Any]]) -> str:
    """Some variables with their labels as one cell, such as "smoker=yes, cancer=no"."""
    return ", ".join(f"{name}={label}" for name, label in labels)


def entry_rows(factor: Factor) -> Iterator[tuple[str, float]]:
    """Each entry of a table in C order, as its `entry_text` and its value."""
    for labels, value in zip(product(*factor.labels), factor.values.flat, strict=True):
        yield entry_text(zip(factor.scope, labels, strict=True)), float(value)
