"""What the commands that read a table of cases share."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sepset.cli.messages import tell, with_flags
from sepset.cli.signatures import Argument, Option
from sepset.cli.typed_names import columns_of, items_of
from sepset.model.variables import Variables
from sepset.runtime.extras import require_extra

if TYPE_CHECKING:
    from sepset.cases.table import Table


def _table_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, panel="Reading the table")


Columns = Annotated[list[str] | None, _table_option("COLUMN=VAR", "The variable that a column holds.")]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="Of the table, or else of the input files, such as cp1250 or gbk."),
]


@dataclass
class CasesFile:
    """The arguments of every command that reads a table. `options` has the library's keywords for them."""

    cases: Annotated[
        Path, Argument(metavar="CASES", help="A CSV, TSV, xlsx or Parquet file, or a Parquet folder.")
    ]
    ignore: Annotated[list[str] | None, _table_option("COLUMN", "A column not to use.")] = None
    header: Annotated[int | None, _table_option("LINE", "The header's line, if that is in doubt.")] = None
    names: Annotated[str | None, _table_option("NAME,...", "The headings of a file that has none.")] = None
    missing: Annotated[
        list[str] | None, _table_option("WORD", "Marks a missing value, in place of NA, ? and the others.")
    ] = None
    decimal: Annotated[str | None, _table_option(".|,", "The decimal mark, if the file leaves a doubt.")] = (
        None
    )
    sheet: Annotated[str | None, _table_option("NAME", "The sheet of a workbook.")] = None

    def __post_init__(self) -> None:
        self.options: dict[str, Any] = {
            "ignore": self.ignore or [],
            "missing": self.missing or None,
            "decimal": self.decimal,
        }

    @contextmanager
    def opened(
        self,
        variables: Variables | None,
        columns: list[str] | None,
        encoding: str | None,
        memory: str | None,
        results: int | None = None,
        observed: Iterable[str] = (),
    ) -> Iterator["Table"]:
        """Open the table: in batches with room for `results` numbers per row, or whole if that is None.

        At the end, standard error says how it was read. With `variables`, `options` gains the `columns`.
        """
        require_extra("polars", "tables")
        from sepset.cases.headings import HeadingMatcher
        from sepset.formats.tables.header import FileOptions
        from sepset.formats.tables.opening import in_memory, open_table

        matcher, ignored = None, self.options["ignore"]
        if variables is not None:
            self.options["columns"] = columns_of(variables, columns or [])
            matcher = HeadingMatcher(variables, self.options["columns"], ignored)
        names = None if self.names is None else items_of(self.names)
        options = FileOptions(self.header, names, self.sheet, encoding, self.decimal, ignored, [*observed])
        with _telling_how_read(), open_table(self.cases, matcher, options, memory, results or 0) as table:
            yield in_memory(table) if results is None else table


@contextmanager
def _telling_how_read() -> Iterator[None]:
    """Print the notes on how a table was read, each once, at the end. After an error, print none."""
    import logging.handlers  # Commands that read no table start sooner without it.

    logger, notes = logging.getLogger("sepset.cases"), logging.handlers.BufferingHandler(sys.maxsize)
    level, propagates = logger.level, logger.propagate
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(notes)
        logger.setLevel(level)
        logger.propagate = propagates
    for note in dict.fromkeys(record.getMessage() for record in notes.buffer):
        tell(with_flags(note))
