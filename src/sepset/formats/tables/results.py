"""Write tables of results. Text that a spreadsheet would take for a formula gets an apostrophe before it."""

import glob
import math
import re
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sepset.inference.answers import Samples, values_of
from sepset.model.notation import FORMULA, HARMLESS, guarded
from sepset.model.printing import printable
from sepset.model.variables import Variables
from sepset.runtime.errors import FormatError
from sepset.runtime.files import replacing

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
    with _text_output(path, ".csv, .tsv or .parquet") as (file, separator), ThreadPoolExecutor(1) as pool:

        def text_of(frame: Any) -> str:
            return str(
                _inert_frame(frame, file.isatty()).write_csv(include_header=False, separator=separator)
            )

        # Each frame becomes text while the next is worked out.
        pending: Future[str] | None = None
        for frame in frames:
            file.write(
                pending.result()
                if pending
                else separator.join(_cell(name, file) for name in frame.columns) + "\n"
            )
            pending = pool.submit(text_of, frame)
        file.write(pending.result() if pending else "")


def write_samples(samples: Samples, path: Path | None) -> None:
    """A row of labels for each sample, as CSV on standard output, or as CSV or TSV by extension."""
    with _text_output(path, ".csv or .tsv") as (file, separator):
        variables = Variables.declare(samples.variables)
        file.write(separator.join(_cell(name, file) for name in variables) + "\n")
        labels = np.array([_cell(label, file) for own in variables.labels for label in own.values], object)
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            rows = slice(start, start + _SAMPLES_AT_ONCE)
            cells = labels[samples.states[rows] + variables.state_starts[:-1]]
            for at, values in values_of(samples).items():
                cells[:, at] = [*map(repr, values[rows].tolist())]
            file.write("\n".join(map(separator.join, cells.tolist())) + "\n")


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


def _cell(value: object, file: TextIO) -> str:
    """A value as a CSV cell. The csv module would leave a carriage return or another separator unquoted."""
    text = guarded(printable(value) if file.isatty() else str(value))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;|\t\r\n]', text) else text


def _inert_frame(frame: Any, on_terminal: bool) -> Any:
    import polars as pl

    columns = {}
    for at, column in enumerate(frame):
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        is_written = column.dtype.is_numeric() or column.dtype in (
            pl.Boolean,
            pl.Date,
            pl.Datetime,
            pl.Time,
            pl.Null,
        )
        if (is_text and on_terminal) or not (is_text or is_written):
            cells = [
                None if cell is None else printable(cell) if on_terminal else str(cell)
                for cell in column.to_list()
            ]
            column = pl.Series(cells, dtype=pl.String)
        columns[str(at)] = column.cast(pl.String) if is_text else column
    text = pl.col(pl.String)
    is_formula = text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)
    # Empty text would be written as two quotation marks.
    inert = pl.when(is_formula).then("'" + text).when(text != "").then(text)
    return pl.DataFrame(columns).with_columns(inert.name.keep())
