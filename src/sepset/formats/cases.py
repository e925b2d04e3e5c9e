"""Read a table of cases from CSV, TSV, xlsx or Parquet, as Polars frames of bounded size."""

import csv
import gzip
import os
import shutil
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import BadZipFile

from sepset.formats.rows import ROWS_ABOVE_HEADER, Row, find_header, frames_of
from sepset.formats.source import encoding_of, extension
from sepset.model.columns import ColumnMatcher
from sepset.runtime.errors import FormatError, listing
from sepset.runtime.extras import require_extra
from sepset.runtime.files import cause_of

_PARQUET_BATCH_CELLS = 4_000_000
_DELIMITERS = ",;\t|"
_LONGEST_CELL = 1 << 24


class Batch(NamedTuple):
    """Some rows, the faults of those that do not fit the header, and the share of the file read so far."""

    frame: Any
    unreadable: dict[int, str]
    done: float


def read_cases(path: Path, matcher: ColumnMatcher, sheet: str | None = None) -> Iterator[Batch]:
    """At least one batch, even of no rows. The matcher tells the header from a title above it."""
    require_extra("polars", "tables")
    import polars as pl

    try:
        with TemporaryDirectory() as folder:
            file, is_packed = path, path.suffix.lower() == ".gz"
            if is_packed or not path.is_file():  # A pipe can be read only once.
                file = Path(folder, Path(path.stem if is_packed else path.name))
                with gzip.open(path) if is_packed else path.open("rb") as source, file.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            match extension(path):
                case ".parquet" | ".pq":
                    yield from _read_parquet(file)
                case ".xlsx" | ".xlsm":
                    yield from _read_workbook(file, matcher, sheet)
                case ".xls" | ".ods":
                    raise FormatError(f"{path}: this kind of workbook is not read; save it as xlsx or CSV")
                case _:
                    yield from _read_text(file, matcher)
    except (OSError, EOFError, UnicodeError, zlib.error, BadZipFile, pl.exceptions.PolarsError) as error:
        raise FormatError(f"{path}: cannot be read: {cause_of(error)}") from None


def _read_parquet(path: Path) -> Iterator[Batch]:
    import polars as pl

    table = pl.scan_parquet(path.resolve(), glob=False)
    rows = table.select(pl.len()).collect().item()
    step = max(1, _PARQUET_BATCH_CELLS // max(1, len(table.collect_schema())))
    for start in range(0, max(1, rows), step):
        yield Batch(table.slice(start, step).collect(), {}, min(1, (start + step) / max(1, rows)))


def _read_workbook(path: Path, matcher: ColumnMatcher, sheet: str | None) -> Iterator[Batch]:
    require_extra("openpyxl", "tables")
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # It speaks of styles that it would not save again.
    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {each.title: (each, each.max_row or 0, each.max_column or 0) for each in book.worksheets}
            if sheet is not None and sheet not in sheets:
                raise FormatError(f"{path}: has no sheet {sheet!r}; its sheets are {listing(sheets)}")
            named = {
                name: find_header(list(islice(_rows_of(cells, width), ROWS_ABOVE_HEADER)), matcher)[0][1]
                for name, (cells, _, width) in sheets.items()
                if sheet in (None, name)
            }
            best = [name for name in named if named[name] == max(named.values())]
            if len(best) > 1 and named[best[0]]:
                raise FormatError(
                    f"{path}: the sheets {listing(best)} all hold cases; choose one with --sheet"
                )
            (cells, height, width), read = sheets[best[0]], 0
            for frame, unreadable in frames_of(_rows_of(cells, width), matcher, path):
                read += len(frame)
                yield Batch(frame, unreadable, read / max(1, read, height))
    except (KeyError, SyntaxError) as error:  # A part is missing, or is not XML.
        raise FormatError(f"{path}: cannot be read as a workbook: {error}") from None


def _rows_of(sheet: Any, width: int) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs declare too few, and cells beyond them would be lost.
    for values in sheet.iter_rows(values_only=True):
        yield [*map(_text_of, values), *[""] * (width - len(values))]


def _text_of(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)


def _read_text(path: Path, matcher: ColumnMatcher) -> Iterator[Batch]:
    csv.field_size_limit(_LONGEST_CELL)
    with path.open(encoding=encoding_of(path), newline="") as file:
        head = list(islice(file, ROWS_ABOVE_HEADER))
        head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]

        def split(lines: Any, delimiter: str) -> Any:
            return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)

        try:
            delimiter = max(_DELIMITERS, key=lambda each: find_header(list(split(head, each)), matcher)[0])
            for frame, unreadable in frames_of(split(chain(head, file), delimiter), matcher, path, delimiter):
                yield Batch(
                    frame, unreadable, os.lseek(file.fileno(), 0, os.SEEK_CUR) / max(1, path.stat().st_size)
                )
        except csv.Error as error:
            raise FormatError(f"{path}: {error}; is a quotation mark unmatched?") from None
