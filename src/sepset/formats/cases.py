"""Read a table of cases from CSV, TSV, xlsx or Parquet, as Polars frames of bounded size."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from sepset.formats.source import PathLike, encoding_of
from sepset.model.columns import ColumnMatcher
from sepset.runtime.errors import FormatError, listing
from sepset.runtime.extras import require_extra

_BATCH_CELLS, _PARQUET_BATCH_CELLS = 1_000_000, 4_000_000
_DELIMITERS = ",;\t|"
# The header is looked for in this many rows, and unnamed columns are kept if they are used in this many.
_ROWS_ABOVE_HEADER, _ROWS_SAMPLED = 100, 1000

_Row = list[str]


class Batch(NamedTuple):
    """Some rows, the faults of those that do not fit the header, and the share of the file read so far."""

    frame: Any
    unreadable: dict[int, str]
    done: float


def read_cases(path: PathLike, matcher: ColumnMatcher, sheet: str | None = None) -> Iterator[Batch]:
    """At least one batch, even of no rows. The matcher tells the header from a title above it."""
    require_extra("polars", "tables")
    import polars as pl

    try:
        match Path(path).suffix.lower():
            case ".parquet" | ".pq":
                yield from _read_parquet(Path(path))
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                yield from _read_workbook(Path(path), matcher, sheet)
            case _:
                yield from _read_text(Path(path), matcher)
    except (OSError, UnicodeError, pl.exceptions.PolarsError) as error:
        raise FormatError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _read_parquet(path: Path) -> Iterator[Batch]:
    import polars as pl

    table = pl.scan_parquet(path.resolve(strict=True), glob=False)
    rows, step = (
        table.select(pl.len()).collect().item(),
        max(1, _PARQUET_BATCH_CELLS // len(table.collect_schema())),
    )
    for start in range(0, max(1, rows), step):
        yield Batch(table.slice(start, step).collect(), {}, min(1, (start + step) / max(1, rows)))


def _read_workbook(path: Path, matcher: ColumnMatcher, sheet: str | None) -> Iterator[Batch]:
    require_extra("fastexcel", "tables")
    import fastexcel

    try:
        book = fastexcel.read_excel(path.resolve(strict=True))
        if sheet is not None and sheet not in book.sheet_names:
            raise FormatError(f"{path}: has no sheet {sheet!r}; its sheets are {listing(book.sheet_names)}")
        names = book.sheet_names if sheet is None else [sheet]
        sheets = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars().fill_null("")
            for name in names
        }
    except fastexcel.FastExcelError as error:
        raise FormatError(f"{path}: cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    scores = {
        name: _find_header([*map(list, cells.head(_ROWS_ABOVE_HEADER).iter_rows())], matcher)[0]
        for name, cells in sheets.items()
    }
    best = [name for name in names if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise FormatError(f"{path}: the sheets {listing(best)} all hold cases; choose one with --sheet")
    cells, read = sheets[best[0]], 0
    for frame, unreadable in _batches(map(list, cells.iter_rows()), matcher, path):
        read += len(frame)
        yield Batch(frame, unreadable, read / max(1, len(cells)))


def _read_text(path: Path, matcher: ColumnMatcher) -> Iterator[Batch]:
    with path.open(encoding=encoding_of(path), newline="") as file:
        head = list(islice(file, _ROWS_ABOVE_HEADER))
        head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]

        def merit(delimiter: str) -> tuple[int, int]:
            rows: list[_Row] = []
            with suppress(csv.Error):
                rows.extend(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
            matches, at = _find_header(rows, matcher)
            return matches, len(rows[at]) if rows else 0

        rows = csv.reader(
            chain(head, file), delimiter=max(_DELIMITERS, key=merit), skipinitialspace=True, strict=True
        )
        try:
            for frame, unreadable in _batches(rows, matcher, path):
                yield Batch(
                    frame, unreadable, os.lseek(file.fileno(), 0, os.SEEK_CUR) / max(1, path.stat().st_size)
                )
        except csv.Error as error:
            raise FormatError(
                f"{path}, line {rows.line_num}: {error}; is a quotation mark unmatched?"
            ) from None


def _find_header(rows: list[_Row], matcher: ColumnMatcher) -> tuple[int, int]:
    """How many variables the header names, and its position. With none named, the widest row stands in."""
    best, best_at = 0, max(range(len(rows)), key=lambda at: sum(map(bool, rows[at])), default=0)
    for at, row in enumerate(rows):
        # A row of cases can look like names too, as where both are numbers, so later labels do not count.
        named = {
            cell
            for cell in map(str.strip, row)
            if matcher.candidates(cell) and not (best and matcher.is_label(cell))
        }
        is_title = sum(map(bool, rows[best_at])) == 1 < sum(map(bool, row))
        if len(named) > best or (named and is_title):
            best, best_at = len(named), at
    return best, best_at


def _batches(
    rows: Iterator[_Row], matcher: ColumnMatcher, path: Path
) -> Iterator[tuple[Any, dict[int, str]]]:
    import polars as pl

    head = list(islice(rows, _ROWS_ABOVE_HEADER + _ROWS_SAMPLED))
    if not any(map(_has_text, head)):
        raise FormatError(f"{path}: is empty")
    _, at = _find_header(head[:_ROWS_ABOVE_HEADER], matcher)
    header, head = [cell.strip() for cell in head[at]], head[at + 1 :]
    width = len(header)
    used = [
        column
        for column in range(width)
        if header[column] or any(_has_text(row[column : column + 1]) for row in head)
    ]
    names = _distinct([header[column] or f"column {column + 1}" for column in used], matcher, path)
    for cells, unreadable in _flat_batches(
        chain(head, rows), width, used, all(map(matcher.candidates, names))
    ):
        flat = pl.Series(cells, dtype=pl.String)
        columns = [
            flat.gather_every(width, column).alias(name) for column, name in zip(used, names, strict=True)
        ]
        yield pl.DataFrame(columns).select(pl.all().replace("", None)), unreadable


def _has_text(row: _Row) -> bool:
    return any(map(str.strip, row))


def _flat_batches(
    rows: Iterable[_Row], width: int, used: list[int], keeps_empty_cases: bool
) -> Iterator[tuple[list[str], dict[int, str]]]:
    """Rows of one width laid end to end, with the faults of those that did not fit it.

    Blank rows are dropped. But where every column is a variable, only its place identifies a case, so a row
    of empty cells between others is kept, as a case with nothing observed.
    """
    spare = [column for column in range(width) if column not in used]
    cells: list[str] = []
    unreadable: dict[int, str] = {}
    empty_cases = 0
    for row in rows:
        if not any(map(str.strip, row)):
            empty_cases += keeps_empty_cases and (len(row) > 1 or row == [""])
            continue
        if len(cells) >= _BATCH_CELLS:
            yield cells, unreadable
            cells, unreadable = [], {}
        if empty_cases:
            cells += [""] * (width * empty_cases)
            empty_cases = 0
        if len(row) != width or spare:
            if len(row) == 1 and width > 2:
                unreadable[len(cells) // width] = (
                    "the row is a single cell, so it may be a note and not a case"
                )
            row += [""] * (width - len(row))
            if _has_text([*row[width:], *(row[column] for column in spare)]):
                unreadable[len(cells) // width] = "the row has a cell under no heading"
            del row[width:]
        cells += row
    yield cells, unreadable


def _distinct(names: list[str], matcher: ColumnMatcher, path: Path) -> list[str]:
    distinct: list[str] = []
    for name in names:
        if name in distinct and matcher.candidates(name):
            raise FormatError(f"{path}: has two columns named {name!r}")
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct
