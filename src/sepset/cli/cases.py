"""What the commands that read a table of cases share."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sepset.cases.reader import LOGGER
from sepset.cli.flags import with_flags
from sepset.model.printing import printable

Cases = Annotated[
    Path, Argument(metavar="CASES", help="A CSV, TSV, xlsx or Parquet file, or a Parquet folder, of cases.")
]
Columns = Annotated[list[str] | None, Option(metavar="COLUMN=VAR", help="The variable that a column holds.")]
Ignored = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column that is not evidence.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of input files that are not Unicode, such as cp1250 or gbk.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]


@contextmanager
def telling_how_read() -> Iterator[None]:
    """At the end, say on standard error how the table was read. An error is left to stand alone."""
    notes, level, propagates = BufferingHandler(sys.maxsize), LOGGER.level, LOGGER.propagate
    LOGGER.addHandler(notes)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
    try:
        yield
    finally:
        LOGGER.removeHandler(notes)
        LOGGER.setLevel(level)
        LOGGER.propagate = propagates
    for note in notes.buffer:
        _tell(with_flags(note.getMessage()))


def _tell(note: str) -> None:
    print(f"sepset: {printable(note)}", file=sys.stderr)
