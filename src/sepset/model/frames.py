"""What sepset does with a data frame, in pandas, Polars and PyArrow. Each is imported on use."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.extras import require_extra

# A column as its distinct values, and each cell's position among them, which is -1 for a null.
Coded: TypeAlias = tuple[Sequence[Any], NDArray[np.integer[Any]]]


class Library(Protocol):
    """Columns are taken by position, since their names need not be distinct."""

    def names(self, frame: Any) -> list[Any]: ...
    def encode(self, frame: Any, column: int) -> Coded: ...
    def from_labels(self, columns: Mapping[Any, Coded]) -> Any: ...
    def assemble(
        self, frame: Any, carried: Sequence[tuple[int, Any]], numbers: Mapping[str, Floats], status: Coded
    ) -> Any:
        """Some of a frame's columns under new names, then numbers with NaN for empty, then the status."""


class Pandas:
    """pandas, which keeps the frame's index."""

    def names(self, frame: Any) -> list[Any]:
        return list(frame.columns)

    def encode(self, frame: Any, column: int) -> Coded:
        cells = frame.iloc[:, column]
        codes, values = cells.factorize()
        if cells.dtype == object and not all(isinstance(value, str) for value in values):
            # True and 1 would otherwise be one value.
            codes, typed = cells.map(lambda cell: (type(cell), cell), na_action="ignore").factorize()
            return [cell for _, cell in typed], codes
        return values.tolist(), codes

    def from_labels(self, columns: Mapping[Any, Coded]) -> Any:
        import pandas as pd

        categorical = [
            pd.Categorical.from_codes(codes, pd.Index(labels, tupleize_cols=False))
            for labels, codes in columns.values()
        ]
        return pd.DataFrame(dict(enumerate(categorical))).set_axis(
            pd.Index(list(columns), tupleize_cols=False), axis=1
        )

    def assemble(
        self, frame: Any, carried: Sequence[tuple[int, Any]], numbers: Mapping[str, Floats], status: Coded
    ) -> Any:
        import pandas as pd

        kept = frame.iloc[:, [column for column, _ in carried]].set_axis(
            [name for _, name in carried], axis=1
        )
        added = pd.DataFrame({**numbers, "status": pd.Series(status[0]).array.take(status[1])})
        return pd.concat([kept.reset_index(drop=True), added], axis=1).set_axis(frame.index)


class Polars:
    """Polars."""

    def names(self, frame: Any) -> list[Any]:
        return list(frame.columns)

    def encode(self, frame: Any, column: int) -> Coded:
        import polars as pl

        cells = frame.to_series(column).alias("")  # Polars would take a name like ^id$ for a pattern.
        if cells.null_count() == len(cells):
            return [], np.full(len(cells), -1)
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            # Hashing each text once, as this does, is the quickest way.
            cells = cells.cast(pl.Categorical) if cells.dtype == pl.String else cells
            values = cells.unique().drop_nulls()
            ids = values.to_physical().to_numpy().astype(np.intp)
            positions = np.full(ids.max() + 2, -1, np.int32)
            positions[ids] = np.arange(len(ids))
            return values.to_list(), positions[cells.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()]
        values = cells.unique().drop_nulls()
        return values.to_list(), cells.replace_strict(
            values, range(len(values)), default=-1, return_dtype=pl.Int32
        ).to_numpy()

    def from_labels(self, columns: Mapping[Any, Coded]) -> Any:
        import polars as pl

        def column(labels: list[Any]) -> Any:
            return pl.Series(labels, dtype=pl.Enum(labels) if isinstance(labels[0], str) else None)

        return pl.DataFrame(
            {
                str(name): column(_of_one_type(labels)).gather(codes)
                for name, (labels, codes) in columns.items()
            }
        )

    def assemble(
        self, frame: Any, carried: Sequence[tuple[int, Any]], numbers: Mapping[str, Floats], status: Coded
    ) -> Any:
        import polars as pl

        kept = [frame.to_series(column).alias(name) for column, name in carried]
        added = [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
        return pl.DataFrame([*kept, *added, pl.Series("status", status[0]).gather(status[1])])


class PyArrow:
    """PyArrow tables and record batches."""

    def names(self, frame: Any) -> list[Any]:
        return list(frame.column_names)

    def encode(self, frame: Any, column: int) -> Coded:
        import pyarrow as pa

        cells = frame.column(column)
        if cells.null_count == len(cells):
            return [], np.full(len(cells), -1)
        coded = cells.dictionary_encode()
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        return coded.dictionary.to_pylist(), coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()

    def from_labels(self, columns: Mapping[Any, Coded]) -> Any:
        import pyarrow as pa

        coded = (
            pa.DictionaryArray.from_arrays(codes, _of_one_type(labels)) for labels, codes in columns.values()
        )
        return pa.table(dict(zip(map(str, columns), coded, strict=True)))

    def assemble(
        self, frame: Any, carried: Sequence[tuple[int, Any]], numbers: Mapping[str, Floats], status: Coded
    ) -> Any:
        import pyarrow as pa

        arrays = [frame.column(column) for column, _ in carried]
        arrays += [
            *(pa.array(values, from_pandas=True) for values in numbers.values()),
            pa.array(status[0]).take(status[1]),
        ]
        return type(frame).from_arrays(arrays, names=[*(name for _, name in carried), *numbers, "status"])


_LIBRARIES: dict[str, Library] = {"pandas": Pandas(), "polars": Polars(), "pyarrow": PyArrow()}


def library_of(frame: Any) -> Library:
    """The library that a frame belongs to."""
    for kind in type(frame).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in _LIBRARIES and kind.__name__ in ("DataFrame", "Table", "RecordBatch"):
            return _LIBRARIES[package]
    raise EvidenceError(
        f"expected a pandas or Polars DataFrame or a PyArrow Table, not a {type(frame).__name__}"
    )


def library_named(name: str) -> Library:
    """A library by its import name."""
    if name not in _LIBRARIES:
        raise ModelError(f"library must be one of {listing(_LIBRARIES)}, not {name!r}")
    require_extra(name, "tables" if name == "polars" else None)
    return _LIBRARIES[name]


def _of_one_type(labels: Sequence[Any]) -> list[Any]:
    """Labels as they are if a typed column can hold them, and otherwise as text."""
    return list(labels) if {*map(type, labels)} in ({str}, {int}, {float}, {bool}) else [*map(str, labels)]
