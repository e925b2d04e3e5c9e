"""Write tables of results. Text that a spreadsheet would take for a formula gets an apostrophe before it."""

import csv
import glob
import math
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sepset.inference.answers import Samples
from sepset.model.printing import printable
from sepset.runtime.errors import FormatError
from sepset.runtime.files import replacing

# In the syntax that Python and Polars share.
_FORMULA = r"^[\t\r]|^\s*[=+\-@]"
_NUMBER = r"^\s*[+\-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+\-]?[0-9]+)?%?\s*$"
_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_SAMPLES_AT_ONCE = 1 << 14
_CELLS_IN_A_GROUP = 250_000
# The writer holds a row group, and a record of each earlier one that is as large as this many rows.
_ROWS_PER_RECORD = 200


def write_frames(frames: Iterable[Any], path: Path | None) -> None:
    """Polars frames, one after another, as CSV on standard output, or as CSV, TSV or Parquet by extension."""
    import polars as pl

    if path is not None and path.suffix.lower() in (".parquet", ".pq"):
        with replacing(path) as draft:
            parts: list[Path] = []
            rows = 0
            for frame in frames:
                parts.append(draft.with_name(f"{len(parts)}.part"))
                with _as_system_errors():
                    frame.write_ipc(parts[-1], compression="lz4")
                rows += len(frame)
            rows_in_a_group = max(1, _CELLS_IN_A_GROUP // frame.width, math.isqrt(_ROWS_PER_RECORD * rows))
            with _as_system_errors():
                pl.scan_ipc([glob.escape(str(part)) for part in parts]).sink_parquet(
                    draft, row_group_size=rows_in_a_group
                )
        return
    with _text_output(path, ".csv, .tsv or .parquet") as (file, separator):
        for number, frame in enumerate(frames):
            safe = pl.DataFrame(
                {str(at): _inert_column(column.alias(""), file.isatty()) for at, column in enumerate(frame)}
            )
            if number == 0:
                _writer(file, separator).writerow(_inert(name, file.isatty()) for name in frame.columns)
            file.write(safe.write_csv(include_header=False, separator=separator))


def write_samples(samples: Samples, path: Path | None) -> None:
    """A row of labels for each sample, as CSV on standard output, or as CSV or TSV by extension."""
    with _text_output(path, ".csv or .tsv") as (file, separator):
        writer, variables = _writer(file, separator), samples.variables
        writer.writerow(_inert(name, file.isatty()) for name in variables)
        labels = np.array([_inert(label, file.isatty()) for label in chain(*variables.values())], object)
        starts = np.cumsum([0, *map(len, variables.values())])[:-1]
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            writer.writerows(labels[samples.states[start : start + _SAMPLES_AT_ONCE] + starts].tolist())


@contextmanager
def _as_system_errors() -> Iterator[None]:
    """Polars reports some failed writes as errors of its own, which begin by blaming the format."""
    from polars.exceptions import PolarsError

    try:
        yield
    except PolarsError as error:
        raise OSError(str(error).partition("\n")[0].rpartition("IO error: ")[2]) from None


@contextmanager
def _text_output(path: Path | None, extensions: str) -> Iterator[tuple[TextIO, str]]:
    if path is None:
        yield sys.stdout, ","
        sys.stdout.flush()  # A failure comes before any report on the rows.
        return
    if path.suffix.lower() not in _SEPARATORS:
        raise FormatError(f"{path}: the name must end in {extensions} to give the format")
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file, _SEPARATORS[path.suffix.lower()]


def _writer(file: TextIO, separator: str) -> Any:
    return csv.writer(file, delimiter=separator, lineterminator="\n")


def _inert(value: object, on_terminal: bool) -> str:
    text = printable(value) if on_terminal else str(value)
    return f"'{text}" if re.search(_FORMULA, text) and not re.search(_NUMBER, text) else text


def _inert_column(column: Any, on_terminal: bool) -> Any:
    import polars as pl

    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Null):
        return column
    if column.dtype == pl.String:
        column = column.replace("", None)  # Or it would be written as two quotation marks.
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if is_text and not on_terminal:
        text = column.cast(pl.String).str
        if not (text.contains(_FORMULA) & ~text.contains(_NUMBER)).any():
            return column
    cells = [None if cell is None else _inert(cell, on_terminal) for cell in column.to_list()]
    return pl.Series(cells, dtype=pl.String)
