"""Write labels into the gaps of a pandas, Polars or PyArrow table, and change no other cell."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.cases.schema import Schema
from sepset.cases.table import Batch, Column
from sepset.model.cells import CellReader
from sepset.model.frames import library_of
from sepset.model.intervals import Span, is_number, plain, spans_of
from sepset.model.means import numbers_of
from sepset.model.notation import USUAL
from sepset.model.variables import Index
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.errors import EvidenceError


def with_gaps_filled(schema: Schema, batch: Batch, fills: SmallInts, means: Mapping[int, Floats]) -> Any:
    """The batch's frame with gaps filled. `fills` has a state per evidence column and row, negative for none.

    The columns that have `means` get those in place of labels, except where they are NaN.
    """
    frame, library = batch.frame, library_of(batch.frame)
    filled = frame.copy() if library == "pandas" else frame.clone() if library == "polars" else frame
    write = {"pandas": _write_pandas, "polars": _write_polars, "pyarrow": _write_arrow}[library]
    for (at, reader), states in zip(schema.readers.items(), fills, strict=True):
        if at in means or not len(rows := np.flatnonzero(states >= 0)):
            continue
        column, (met, which) = batch.columns[at], np.unique(states[rows], return_inverse=True)
        kind = _kind_of(column, reader)
        for cell in (cells := [_cell(reader, state, kind) for state in met.tolist()]):
            # Only pandas can hold a label beside a number or a boolean.
            if (
                library != "pandas"
                and kind not in (str, None)
                and not isinstance(cell, int | float | Decimal)
            ):
                other = ", or give as_numbers=True for its mean" if reader.labels.bins else ""
                raise EvidenceError(
                    f"the column {column.name!r} is of numbers, and cannot hold {cell!r}. "
                    f"Make it a column of text{other}"
                )
        filled = write(filled, at, rows, cells, which)
    for at, numbers in means.items():
        if len(rows := np.flatnonzero(~np.isnan(numbers))):
            met, which = np.unique(numbers[rows], return_inverse=True)
            filled = write(filled, at, rows, _number_cells(schema, at, batch.columns[at], met), which)
    return filled


def numbers_to_fill(labels: Index) -> Floats:
    """The number for each state. An unbounded interval with no mean has one at its finite end."""
    numbers = numbers_of(labels).copy()
    for span in spans_of(labels.values):
        if np.isnan(numbers[span.state]):
            numbers[span.state] = _number_at_end(span)
    return numbers


def _number_cells(schema: Schema, at: int, column: Column, numbers: Floats) -> list[Any]:
    """Numbers as a column holds them. Integers that stand for intervals get the nearest."""
    cells: list[Any] = [float(f"{number:.12g}") for number in numbers.tolist()]
    integers = _integer_range(column)
    if at in schema.evidence and (integers or at in schema.decimals.integers):
        cells = [*map(round, cells)]
    if integers and (wrong := [cell for cell in cells if cell % 1 or int(cell) not in integers]):
        raise EvidenceError(f"the column {column.name!r} cannot hold {wrong[0]}. Make it a column of floats")
    is_untyped = column.typed_numbers is None
    if _type_name(column).startswith("decimal") or (is_untyped and Decimal in map(type, column.coded[0][:1])):
        return [Decimal(str(cell)) for cell in cells]
    if is_untyped and ("str" in _type_name(column) or str in map(type, column.coded[0][:1])):
        return [str(plain(cell)).replace(".", schema.notation.decimal or ".") for cell in cells]
    return cells


def _type_name(column: Column) -> str:
    return str(column.cells.dtype if hasattr(column.cells, "dtype") else column.cells.type).lower()


def _kind_of(column: Column, reader: CellReader) -> type | None:
    """The type that a column holds, or None if it is empty and its own type may be only a default."""
    name = _type_name(column)
    if name.startswith(("bool", "decimal")):
        return bool if name.startswith("bool") else Decimal
    if column.typed_numbers is not None:
        return (
            float
            if reader.labels.bins or _integer_range(column) or not np.isnan(column.typed_numbers).all()
            else None
        )
    # A pandas column may hold any objects, so the first cell that is not missing decides.
    first = next((value for value in column.coded[0] if reader.state(value) >= 0), None)
    if first is None:
        return str if "str" in name else None
    return next(
        (kind for kind in (str, bool, Decimal) if isinstance(first, kind)),
        float if is_number(first) else None,
    )


def _integer_range(column: Column) -> range | None:
    """The range of an integer column's type, or None for any other type."""
    if not (found := re.match(r"(u?)int(\d+)", _type_name(column))):
        return None
    count = 2 ** int(found[2])
    return range(count) if found[1] else range(-count // 2, count // 2)


def _cell(reader: CellReader, state: int, kind: type | None) -> Any:
    """The cell to write for a state, which is its label, of type `kind` if possible."""
    label = reader.labels.values[state]
    if kind is str:
        is_decimal = reader.labels.bins and isinstance(label, float) and reader.notation.decimal == ","
        return str(label).replace(".", ",") if is_decimal else str(label)
    if kind is bool:
        return next((cell for cell in (False, True) if reader.state(cell) == state), label)
    numbers = [USUAL.number(label), *([] if reader.labels.bins else [0, 1])]
    if kind and (number := next((own for own in numbers if reader.state(own) == state), None)) is not None:
        return (
            Decimal(str(plain(number))) if kind is Decimal else label if type(label) is int else plain(number)
        )
    return label


def _number_at_end(span: Span) -> Any:
    """An unbounded interval's finite bound, moved inside by one digit if it is open."""
    _, low, high, has_low, has_high = span
    if math.isinf(low) and math.isinf(high):
        return 0
    bound, is_within, direction = (low, has_low, 1) if math.isfinite(low) else (high, has_high, -1)
    if is_within:
        return plain(bound)
    written = Decimal(str(plain(bound)))
    nearest = float(written + Decimal(direction).scaleb(min(0, int(written.as_tuple().exponent))))
    return plain(math.nextafter(bound, direction * math.inf) if nearest == bound else nearest)


def _write_pandas(frame: Any, column: int, rows: NDArray[Any], cells: list[Any], which: NDArray[Any]) -> Any:
    import pandas as pd

    series, new = frame.iloc[:, column], pd.Series(cells).take(which)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories(new[~new.isin(series.cat.categories)].unique())
    else:
        kind, are_whole = series.dtype.kind, new.dtype.kind == "i"
        fits = (
            kind == new.dtype.kind or (kind in "fu" and are_whole) or (kind == "U" and new.dtype.kind == "O")
        )
        is_text_only = (
            series.dtype != object and kind in "OU" and not all(type(cell) is str for cell in cells)
        )
        if not fits or is_text_only or "null" in str(series.dtype):
            series = series.astype("Float64" if kind in "iu" and new.dtype.kind == "f" else object)
    array = series.array.copy()
    array[rows] = new.to_numpy(series.dtype if isinstance(series.dtype, np.dtype) else object)
    frame.isetitem(column, pd.Series(array, frame.index, series.dtype))
    return frame


def _write_polars(frame: Any, column: int, rows: NDArray[Any], cells: list[Any], which: NDArray[Any]) -> Any:
    import polars as pl

    old, new = frame.to_series(column), pl.Series(_alike(cells))
    if (kind := old.dtype) == pl.Enum:
        kind = pl.Enum([*dict.fromkeys([*kind.categories, *map(str, cells)])])
    elif not (
        (kind.is_float() and new.dtype.is_numeric())
        or (kind.is_integer() and new.dtype.is_integer())
        or kind == pl.Categorical
    ):
        kind = pl.concat([old[:0].to_frame("cells"), new.to_frame("cells")], how="vertical_relaxed").dtypes[0]
    joined = pl.concat([old.cast(kind), new.cast(kind)]).gather(_sources(len(old), rows, which))
    return frame.replace_column(column, joined.alias(old.name))


def _write_arrow(frame: Any, column: int, rows: NDArray[Any], cells: list[Any], which: NDArray[Any]) -> Any:
    import pyarrow as pa

    old, new = frame.column(column), pa.array(_alike(cells))
    is_coded = pa.types.is_dictionary(old.type)
    given = old.cast(old.type.value_type) if is_coded else old
    if given.null_count == len(given) and pa.types.is_null(given.type):
        given = given.cast(new.type)
    try:
        new = new.cast(given.type)
    except pa.ArrowException:  # A fraction among whole numbers, or text among numbers.
        wider = pa.decimal128(38, new.type.scale) if pa.types.is_decimal(new.type) else new.type
        given, new = given.cast(wider), new.cast(wider)
    joined = pa.chunked_array([*getattr(given, "chunks", [given]), new]).combine_chunks()
    joined = joined.take(_sources(len(old), rows, which))
    return frame.set_column(
        column, frame.column_names[column], joined.dictionary_encode() if is_coded else joined
    )


def _alike(cells: list[Any]) -> list[Any]:
    """The cells converted to one type, so that a typed column can hold them."""
    kinds = {*map(type, cells)}
    return (
        cells
        if kinds in ({int}, {bool}, {Decimal})
        else [*map(float if kinds <= {int, float} else str, cells)]
    )


def _sources(length: int, rows: NDArray[Any], which: NDArray[Any]) -> NDArray[Any]:
    """Indices that gather the filled column from the old cells followed by the new ones."""
    sources = np.arange(length)
    sources[rows] = length + which
    return sources
