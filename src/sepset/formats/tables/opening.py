"""Open a file of cases as a table, whose batches are Polars frames of bounded size."""

import gzip
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np
import polars as pl

from sepset.cases.headings import HeadingMatcher
from sepset.cases.table import Batch, Table, batch_of
from sepset.formats.source import extension, not_text
from sepset.formats.tables.delimited import read_delimited
from sepset.formats.tables.header import FileOptions
from sepset.formats.tables.parquet import read_parquet
from sepset.runtime.errors import FormatError
from sepset.runtime.extras import require_extra
from sepset.runtime.files import cause_of
from sepset.runtime.memory import ALWAYS_AVAILABLE, budget_for, parse_bytes

# The cells in a typical batch, and the least rows, over which each column's fixed cost is spread.
_BATCH_CELLS, _LEAST_ROWS = 1_000_000, 4096
# The bytes that a cell takes at its peak, twice over so that inference keeps half of the budget.
_CELL_BYTES = 128
# A result takes as much as this many cells, since it is written out in full.
_CELLS_PER_RESULT = 3


@contextmanager
def open_table(
    path: Path, matcher: HeadingMatcher | None, options: FileOptions, memory: str | None, results: int = 0
) -> Iterator[Table]:
    """Open a file of cases. The `matcher`, if there is a model, tells the header from a title.

    A batch fits in `memory` together with `results` numbers for each row.
    """
    batch_rows, name = partial(_batch_rows, results=results, memory=parse_bytes(memory)), str(path)
    with TemporaryDirectory() as folder:
        with _as_format_errors(path):
            file, is_packed = path, path.suffix.lower() == ".gz"
            if is_packed or not (path.is_file() or path.is_dir()):  # A pipe can be read only once.
                file = Path(folder, Path(path.stem if is_packed else path.name))
                with gzip.open(path) if is_packed else path.open("rb") as source, file.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            match ".parquet" if path.is_dir() else extension(path):
                case ".parquet" | ".pq":
                    if options.names or options.header:
                        raise FormatError(
                            f"{path}: has headings of its own, and so takes no names= or header="
                        )
                    table = read_parquet(file, name, batch_rows)
                case ".xlsx" | ".xlsm":
                    require_extra("python_calamine", "tables")
                    from sepset.formats.tables.workbook import read_workbook

                    table = read_workbook(file, name, matcher, options, batch_rows)
                case ".xls" | ".ods":
                    raise FormatError(f"{path}: this kind of workbook is not read; save it as xlsx or CSV")
                case _:
                    table = read_delimited(file, name, matcher, options, batch_rows)

        def batches() -> Iterator[Batch]:
            with _as_format_errors(path):
                yield from table.batches()

        yield table._replace(batches=batches)


def in_memory(table: Table) -> Table:
    """A file's table as one batch."""
    frames, lines, faults = [], list[np.ndarray](), dict[int, str]()
    for batch in table.batches():
        faults |= {sum(map(len, lines)) + row: reason for row, reason in batch.faults.items()}
        frames.append(batch.frame)
        lines.append(np.asarray(batch.lines, np.int64))
    whole = batch_of(pl.concat(frames, how="vertical_relaxed"))._replace(
        lines=np.concatenate(lines), faults=faults
    )
    return table._replace(batches=lambda: [whole])


@contextmanager
def _as_format_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise not_text(
            path, getattr(error, "encoding", "UTF-16").replace("charmap", "that code page")
        ) from None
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
