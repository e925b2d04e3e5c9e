"""Read a pandas, Polars or PyArrow table, and add results to it. Narwhals is imported on use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.model.frames import Coded, library_of, renamed
from sepset.runtime.arrays import Floats


def column_names(frame: Any) -> list[Any]:
    """They need not be distinct, so columns are taken by position."""
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def index_of(frame: Any) -> Any:
    """The index of a pandas frame, and otherwise None."""
    return frame.index if library_of(frame) == "pandas" else None


def encode(frame: Any, column: int) -> Coded:
    """Narwhals has no such operation, and composing it of others takes 2 to 10 times as long as these do."""
    match library_of(frame):
        case "pandas":
            return _encode_pandas(_pandas_column(frame, column))
        case "polars":
            return _encode_polars(frame.to_series(column))
    return _encode_arrow(frame.column(column))


def numbers_of(frame: Any, column: int) -> NDArray[np.floating[Any]] | None:
    """A column whose type is a number, with NaN for a null. Single precision stays single."""
    import narwhals as nw

    match library_of(frame):
        case "pandas":
            if (native := _pandas_column(frame, column)).dtype.kind not in "iuf":
                return None
            native = native.rename(None)
        case "polars":
            native = frame.to_series(column)
        case _:
            native = nw.dependencies.get_pyarrow().table(frame).column(column)
    cells = nw.from_native(native, series_only=True)
    if not (cells.dtype.is_integer() or cells.dtype.is_float()):
        return None
    kind = np.float32 if cells.dtype == nw.Float32 else np.float64
    cells = cells.cast(nw.Float64) if cells.dtype in (nw.Int128, nw.UInt128) else cells  # NumPy has neither.
    return np.asarray(cells.to_numpy(), kind)


def categories_of(frame: Any, column: int) -> list[Any] | None:
    """The labels that a categorical column declares, in order. Polars declares them only for an Enum."""
    match library_of(frame):
        case "pandas":
            declared = getattr(_pandas_column(frame, column).dtype, "categories", None)
            return None if declared is None else list(declared.tolist())
        case "polars":
            declared = frame.dtypes[column]
            return list(declared.categories) if type(declared).__name__ == "Enum" else None
    return list(encode(frame, column)[0]) if hasattr(frame.schema.types[column], "index_type") else None


def with_results(
    frame: Any, carried: Sequence[tuple[int, Any]], numbers: Mapping[str, Floats], labels: Mapping[str, Coded]
) -> Any:
    """Some of a frame's columns under new names, then numbers with NaN for empty, then labels."""
    import narwhals as nw

    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(frame, arrow.RecordBatch):
        table = with_results(arrow.table(frame), carried, numbers, labels)  # Narwhals takes only tables.
        return arrow.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
    backend, index = library_of(frame), index_of(frame)
    results = nw.from_dict(dict(numbers), backend=backend)
    if index is None and any(np.isnan(values).any() for values in numbers.values()):
        results = results.select(nw.all().fill_nan(None))
    parts = [results]
    for name, (values, codes) in labels.items():  # A null takes the place after the last label.
        cells = [*values, *[None] * bool((codes < 0).any())]
        parts.append(nw.from_dict({name: cells}, backend=backend)[np.where(codes < 0, len(values), codes)])
    if carried:  # Narwhals needs names that are distinct.
        given = nw.from_native(renamed(frame, [*map(str, range(frame.shape[1]))]), eager_only=True)
        parts.insert(0, given[:, [column for column, _ in carried]])
    joined = nw.concat(map(nw.maybe_reset_index, parts), how="horizontal").to_native()
    joined = renamed(joined, [*(name for _, name in carried), *numbers, *labels])
    return joined if index is None else joined.set_axis(index)


def _pandas_column(frame: Any, column: int) -> Any:
    """By name where that is sure to be one column, since it takes a third of the time."""
    name = frame.columns[column]
    return frame[name] if type(name) is str and frame.columns.is_unique else frame.iloc[:, column]


def _encode_pandas(cells: Any) -> Coded:
    codes, values = cells.factorize()
    if cells.dtype == object and not all(isinstance(value, str) for value in values):
        # True and 1 would otherwise be one value.
        codes, typed = cells.map(lambda cell: (type(cell), cell), na_action="ignore").factorize()
        return [cell for _, cell in typed], codes
    return _keeping_precision(values.tolist(), np.asarray(values).dtype == np.float32), codes


def _encode_polars(cells: Any) -> Coded:
    import polars as pl

    cells = cells.alias("")  # Polars would take a name like ^id$ for a pattern.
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
    codes = cells.replace_strict(values, range(len(values)), default=-1, return_dtype=pl.Int32)
    return _keeping_precision(values.to_list(), cells.dtype == pl.Float32), codes.to_numpy()


def _encode_arrow(cells: Any) -> Coded:
    import pyarrow as pa

    if cells.null_count == len(cells):
        return [], np.full(len(cells), -1)
    coded = cells.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    values = _keeping_precision(coded.dictionary.to_pylist(), coded.dictionary.type == pa.float32())
    return values, coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()


def _keeping_precision(values: list[Any], is_single: bool) -> list[Any]:
    return list(np.array(values, np.float32)) if is_single else values
