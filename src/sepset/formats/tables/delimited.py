"""Read a table from CSV, TSV or other delimited text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from sepset.cases.headings import HeadingMatcher
from sepset.cases.table import Batch, Table
from sepset.formats.source import encoding_of
from sepset.formats.tables.extent import TableExtent
from sepset.formats.tables.header import ROWS_SAMPLED, FileOptions, Row, Sample
from sepset.model.notation import is_numeral
from sepset.runtime.errors import FormatError

# If two separators fit equally well the earlier wins, since commas are common in text and numbers.
_SEPARATORS = "\t;|,"
# A file of one column has no separator, so that it may have decimal commas.
_NO_SEPARATOR = "\x1f"
_LONGEST_CELL = 1 << 24
# The pattern of a wider row would be too large for Polars.
_WIDEST_PATTERN = 2000


def read_delimited(
    path: Path,
    name: str,
    matcher: HeadingMatcher | None,
    options: FileOptions,
    batch_rows: Callable[[int], int],
) -> Table:
    """A text file as a table. Its separator is the one that gives the likeliest header."""

    def place(line: int) -> str:
        return f"{name}, line {line}"

    encoding = encoding_of(path, options.encoding)
    csv.field_size_limit(_LONGEST_CELL)
    with path.open(encoding=encoding, newline="") as file:
        head = [line.removeprefix("\ufeff") for line in islice(file, ROWS_SAMPLED + (options.header or 0))]
    splits = {own: [*_split(head, 0, delimiter=own)] for own in _SEPARATORS}
    if all(len(row.cells) < 2 or is_numeral(",".join(row.cells)) for row in splits[","]):
        splits[_NO_SEPARATOR] = [*_split(head, 0, delimiter=_NO_SEPARATOR)]
    samples = {
        own: Sample(rows, matcher, options)
        for own, rows in splits.items()
        if own == _NO_SEPARATOR or any(len(row.cells) > 1 for row in rows)
    }
    if not (filled := [own for own, sample in samples.items() if sample.rows]):
        raise FormatError(f"{name}: is empty")
    separator = max(filled, key=lambda own: samples[own].header.rank)
    first = head[max(1, samples[separator].header.row.line) - 1]
    # Spaces after a separator are part of a cell, unless the header has them throughout.
    dialect: dict[str, Any] = {
        "delimiter": separator,
        "skipinitialspace": 0 < first.count(separator) == first.count(f"{separator} "),
    }
    if dialect["skipinitialspace"]:
        samples[separator] = Sample([*_split(head, 0, **dialect)], matcher, options)
    layout = TableExtent(samples[separator].header, options, place)

    def batches() -> Iterator[Batch]:
        with path.open(encoding=encoding, newline="") as file:
            yield from _batches(file, layout, batch_rows(layout.width), dialect, place)

    return Table(layout.names, batches, place, separator == "," or layout.width == 1)


def _batches(
    file: TextIO, layout: TableExtent, count: int, dialect: dict[str, Any], place: Callable[[int], str]
) -> Iterator[Batch]:
    """Batches of `count` lines. Polars parses them if each line is one plain row, and otherwise `csv`."""
    separator, size = dialect["delimiter"], max(1, Path(file.name).stat().st_size)
    lines_read, empty_lines, done = len([*islice(file, layout.header.row.last_line)]), list[int](), 0.0
    while done < 1:
        lines = list(islice(file, count))
        done = 1.0 if len(lines) < count else min(file.buffer.tell(), size - 1) / size
        if lines and not lines_read:
            lines[0] = lines[0].removeprefix("\ufeff")
        end = lines_read + len(lines)
        if not (empty_lines or dialect["skipinitialspace"]) and _are_whole_rows(
            lines, layout, lines_read, separator
        ):
            text = "".join([separator.join(map(str, range(layout.width))), "\n", *lines]).encode()
            frame = pl.read_csv(text, separator=separator, infer_schema=False)
            batch, lines_read = layout.batch(frame, np.arange(lines_read, end) + 1, {}, done), end
            del text
        else:
            rows = []
            try:  # The last row may go on past these lines.
                for row in _split(chain(lines, file), lines_read, strict=True, **dialect) if lines else ():
                    rows.append(
                        row if row.line == row.last_line else _flag_stray_quotes(row, separator, layout.width)
                    )
                    if (lines_read := row.last_line) >= end:
                        break
            except csv.Error:
                cause = "a quotation mark is not closed, or has text after it. Within quotes, write it twice"
                raise FormatError(f"{place(lines_read + 1)}: {cause}") from None
            batch = layout.batch_of_rows(rows, empty_lines, done)
            del rows
        del lines
        yield batch


def _are_whole_rows(lines: list[str], layout: TableExtent, lines_before: int, separator: str) -> bool:
    """Whether each line is a whole row in standard CSV, and is neither blank nor a header."""
    is_small = max(layout.width, len(layout.header_words)) <= _WIDEST_PATTERN
    if not (lines and is_small and layout.units_line <= lines_before):
        return False
    cell, between = f'(?:"(?:[^"]|"")*"|[^"\r\n{separator}]*)', f"[{separator}]"
    row = between.join("" if at in layout.empty_columns else cell for at in range(layout.width))
    words = "|".join(map(pl.escape_regex, layout.header_words)) or _NO_SEPARATOR
    odd = f'(?i)^[\\s"{separator}]*$|(?:^|{between})[\\s"]*(?:{words})[\\s"]*(?:$|{between})'
    texts = pl.col("lines").str
    is_plain = texts.contains(f"^{row}(?:\r?\n)?$") & ~texts.contains(odd)
    return bool(pl.DataFrame({"lines": lines}).select(is_plain.all()).item())


def _split(lines: Iterable[str], lines_before: int, **dialect: Any) -> Iterator[Row]:
    reader, line = csv.reader(lines, **dialect), lines_before + 1
    for cells in reader:
        yield Row(line, lines_before + reader.line_num, cells)
        line = lines_before + reader.line_num + 1


def _flag_stray_quotes(row: Row, separator: str, width: int) -> Row:
    """Mark a row as faulty if stray quotation marks, such as ditto marks, made one cell of whole rows."""
    more = row.last_line - row.line
    counts = [
        len(re.findall(f"[{separator}](?! )", cell)) for cell in row.cells if len(cell.splitlines()) > 1
    ]
    if width > 1 and more * (width - 1) in counts:
        return row._replace(fault=f"a quotation mark seems to have swallowed the next {more:,} lines")
    return row
