"""Read a table of cases from CSV, TSV, xlsx or Parquet, as Polars frames of bounded size."""

import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

from sepset.cases.columns import ColumnMatcher
from sepset.formats.source import encoding_of, extension
from sepset.formats.tables.delimited import split_rows
from sepset.formats.tables.header import DELIMITERS, ROWS_ABOVE_HEADER, find_header
from sepset.formats.tables.rows import Batch, Table
from sepset.formats.tables.shape import matcher_by_shape
from sepset.runtime.errors import FormatError
from sepset.runtime.extras import require_extra
from sepset.runtime.files import cause_of
from sepset.runtime.memory import ALWAYS_AVAILABLE, budget_for, parse_bytes

# A batch has about so many cells. But each column has a fixed cost, which enough rows must share.
_BATCH_CELLS, _LEAST_ROWS = 1_000_000, 4096
# The bytes that a cell takes at its peak, twice over so that inference keeps half of the budget.
_CELL_BYTES = 128
# A result takes as much as this many cells, since it is written out in full.
_CELLS_PER_RESULT = 3


def read_cases(
    path: Path,
    matcher: ColumnMatcher | None,
    sheet: str | None = None,
    encoding: str | None = None,
    memory: float | str | None = None,
    results: int = 0,
    are_steps: bool = False,
) -> Generator[Batch, None, None]:
    """At least one batch, even of no rows. The matcher, or else the shape, tells the header from a title.

    A batch fits in `memory` with so many `results` beside each row. With none, no cell is carried through.
    """
    require_extra("polars", "tables")
    import polars as pl

    batch_rows = partial(_batch_rows, results=results, memory=parse_bytes(memory))
    try:
        with TemporaryDirectory() as folder:
            file, is_packed = path, path.suffix.lower() == ".gz"
            if is_packed or not (path.is_file() or path.is_dir()):  # A pipe can be read only once.
                file = Path(folder, Path(path.stem if is_packed else path.name))
                with gzip.open(path) if is_packed else path.open("rb") as source, file.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            match ".parquet" if path.is_dir() else extension(path):
                case ".parquet" | ".pq":
                    from sepset.formats.tables.parquet import read_parquet

                    yield from read_parquet(file, batch_rows)
                case ".xlsx" | ".xlsm":
                    require_extra("openpyxl", "tables")
                    from sepset.formats.tables.sheets import read_sheet

                    yield from read_sheet(file, str(path), matcher, sheet, batch_rows, results > 0, are_steps)
                case ".xls" | ".ods":
                    raise FormatError(f"{path}: this kind of workbook is not read; save it as xlsx or CSV")
                case _:
                    yield from _read_text(file, str(path), matcher, encoding, batch_rows, are_steps)
    except UnicodeError as error:
        raise FormatError(f"{path}: cannot be read: {error}; name its encoding with encoding=") from None
    except (
        OSError,
        EOFError,
        zlib.error,
        BadZipFile,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise FormatError(f"{path}: cannot be read: {cause_of(error)}") from None


def _batch_rows(width: int, results: int, memory: int | None) -> int:
    cells = width + _CELLS_PER_RESULT * results
    rows = max(_BATCH_CELLS // cells, _LEAST_ROWS * width // cells, 1)
    budget = max(budget_for(rows * cells * _CELL_BYTES, memory), ALWAYS_AVAILABLE)
    return max(1, min(rows, budget // (cells * _CELL_BYTES)))


def _read_text(
    path: Path,
    name: str,
    given: ColumnMatcher | None,
    encoding: str | None,
    batch_rows: Callable[[int], int],
    are_steps: bool,
) -> Iterator[Batch]:
    with path.open(encoding=encoding_of(path, encoding), newline="") as file:
        head = list(islice(file, ROWS_ABOVE_HEADER))
        head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
        splits = {mark: [cells for _, cells, _ in split_rows(head, mark)] for mark in DELIMITERS}
        matcher = given or matcher_by_shape(splits.values(), name)

        def share_read() -> float:
            return os.lseek(file.fileno(), 0, os.SEEK_CUR) / max(1, path.stat().st_size)

        delimiter = max(DELIMITERS, key=lambda mark: find_header(splits[mark], matcher)[0])
        table = Table(split_rows(chain(head, file), delimiter), matcher, name, "line", are_steps)
        yield from table.batches(batch_rows, share_read, delimiter)
