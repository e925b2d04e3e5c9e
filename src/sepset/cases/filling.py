"""Write labels into the gaps of a pandas, Polars or PyArrow table, and change no other cell."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.cases.schema import Schema
from sepset.cases.table import Batch, Column
from sepset.model.cells import CellReader
from sepset.model.frames import library_of
from sepset.model.intervals import Span, is_number, plain, spans_of
from sepset.model.notation import USUAL, is_numeral
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import EvidenceError

_ANY_INTEGER = range(-(2**63), 2**63)


def with_gaps_filled(schema: Schema, batch: Batch, fills: SmallInts, as_numbers: bool) -> Any:
    """`fills` has, for each evidence column, the state to write in each row, or a negative number for none.

    `as_numbers` writes a number within each interval in place of its label.
    """
    frame, library = batch.frame, library_of(batch.frame)
    filled = frame.copy() if library == "pandas" else frame.clone() if library == "polars" else frame
    write = {"pandas": _write_pandas, "polars": _write_polars, "pyarrow": _write_arrow}[library]
    for (at, reader), states in zip(schema.readers.items(), fills, strict=True):
        if not len(rows := np.flatnonzero(states >= 0)):
            continue
        column, integers = batch.columns[at], _integer_range(batch.columns[at])
        # What the column holds is told by a cell, since one of pandas' may hold anything.
        given = np.flatnonzero((column.coded[1] >= 0) & (states < 0))
        example = column.cell(given[0]) if len(given) else 0 if integers else None
        wholes = integers or (_ANY_INTEGER if at in schema.decimals.integers else None)
        met, which = np.unique(states[rows], return_inverse=True)
        cells = [_cell(reader, state, example, as_numbers, wholes) for state in met.tolist()]
        for state, cell in zip(met.tolist(), cells, strict=True):
            if as_numbers and integers and is_number(cell) and not (type(cell) is int and cell in integers):
                raise EvidenceError(
                    f"the column {column.name!r} is of integers, and can hold no number for "
                    f"{reader.labels.values[state]!r}. Make it a column of floats"
                )
            # Only pandas can hold a label beside a number. An empty column's type may be only a default.
            is_numeric = is_number(example) or (reader.labels.bins and column.typed_numbers is not None)
            if is_numeric and library != "pandas" and isinstance(cell, str) and not is_numeral(cell):
                other = (
                    ", or give as_numbers=True for a number in each interval" if reader.labels.bins else ""
                )
                raise EvidenceError(
                    f"the column {column.name!r} is of numbers, and cannot hold {cell!r}. "
                    f"Make it a column of text{other}"
                )
        filled = write(filled, at, rows, [cells[each] for each in which.tolist()])
    return filled


def _integer_range(column: Column) -> range | None:
    """What a column can hold, if its type is an integer."""
    kind = column.cells.dtype if hasattr(column.cells, "dtype") else column.cells.type
    if not (found := re.match(r"(?i)(u?)int(\d+)", str(kind))):
        return None
    count = 2 ** int(found[2])
    return range(count) if found[1] else range(-count // 2, count // 2)


def _cell(reader: CellReader, state: int, example: Any, as_numbers: bool, wholes: range | None) -> Any:
    """A label, as a cell of the type of the `example` if there is one that reads as that label."""
    label = reader.labels.values[state]
    span = next((span for span in spans_of(reader.labels.values) if span.state == state), None)
    if as_numbers and span and reader.state(USUAL.number(label)) != state:
        label = _number_within(span)
        if wholes:
            nearest = (
                min(max(whole, wholes[0]), wholes[-1]) for whole in (math.ceil(label), math.floor(label))
            )
            label = next((whole for whole in nearest if reader.state(whole) == state), label)
    if isinstance(example, str) or (example is None and reader.notation.decimal == ","):
        is_decimal = reader.labels.bins and isinstance(label, float) and reader.notation.decimal == ","
        return str(label).replace(".", ",") if is_decimal else str(label)
    if isinstance(example, bool | np.bool_):
        return next((cell for cell in (False, True) if reader.state(cell) == state), label)
    if is_number(example) and math.isfinite(number := USUAL.number(label)) and reader.state(number) == state:
        return Decimal(str(plain(number))) if isinstance(example, Decimal) else plain(number)
    return label


def _number_within(span: Span) -> Any:
    """The middle of an interval. In one with no end, its bound, or else that with its last digit moved."""
    _, low, high, has_low, has_high = span
    if math.isinf(low) and math.isinf(high):
        return 0
    if math.isfinite(low) and math.isfinite(high):
        return plain(float((Decimal(str(low)) + Decimal(str(high))) / 2))  # As written, with no stray digits.
    bound, is_within, direction = (low, has_low, 1) if math.isfinite(low) else (high, has_high, -1)
    if is_within:
        return plain(bound)
    written = Decimal(str(plain(bound)))
    nearest = float(written + Decimal(direction).scaleb(min(0, int(written.as_tuple().exponent))))
    return plain(math.nextafter(bound, direction * math.inf) if nearest == bound else nearest)


def _write_pandas(frame: Any, column: int, rows: NDArray[Any], cells: list[Any]) -> Any:
    import pandas as pd

    series, new = frame.iloc[:, column], pd.Series(cells)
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
        if not fits or is_text_only:
            series = series.astype("Float64" if kind in "iu" and new.dtype.kind == "f" else object)
    array = series.array.copy()
    array[rows] = new.to_numpy(series.dtype if isinstance(series.dtype, np.dtype) else object)
    frame.isetitem(column, pd.Series(array, frame.index, series.dtype))
    return frame


def _write_polars(frame: Any, column: int, rows: NDArray[Any], cells: list[Any]) -> Any:
    import polars as pl

    series = frame.to_series(column)
    is_plain, kind = series.dtype.is_numeric() or series.dtype == pl.Boolean, series.dtype
    if kind == pl.Enum:
        kind = pl.Enum([*dict.fromkeys([*kind.categories, *map(str, cells)])])
    new = pl.Series(_alike(cells))
    if kind in (pl.Enum, pl.Categorical, pl.String) and kind != pl.Null:
        joined = pl.concat([series.cast(pl.String), pl.Series([*map(str, cells)])]).cast(kind)
    else:
        joined = pl.concat([series.to_frame("cells"), new.to_frame("cells")], how="vertical_relaxed")["cells"]
        if (
            is_plain
            and new.dtype.is_numeric()
            and not kind.is_decimal()
            and (kind.is_float() or (new.cast(kind, strict=False) == new).all(ignore_nulls=False))
        ):
            joined = joined.cast(kind)
    return frame.replace_column(column, joined.gather(_sources(len(series), rows)).alias(series.name))


def _write_arrow(frame: Any, column: int, rows: NDArray[Any], cells: list[Any]) -> Any:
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
    joined = joined.take(_sources(len(old), rows))
    return frame.set_column(
        column, frame.column_names[column], joined.dictionary_encode() if is_coded else joined
    )


def _alike(cells: list[Any]) -> list[Any]:
    """Cells that one typed column can hold."""
    kinds = {*map(type, cells)}
    return (
        cells
        if kinds in ({int}, {bool}, {Decimal})
        else [*map(float if kinds <= {int, float} else str, cells)]
    )


def _sources(length: int, rows: NDArray[Any]) -> NDArray[Any]:
    """Where each cell is, in a column with the new cells after it."""
    sources = np.arange(length)
    sources[rows] = length + np.arange(len(rows))
    return sources
