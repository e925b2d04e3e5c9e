"""The arguments of a command that reads a table of cases."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sepset.runtime.errors import FormatError

Cases = Annotated[
    Path, Argument(metavar="CASES", help="A CSV, TSV, xlsx or Parquet file, with a case in each row.")
]
Columns = Annotated[list[str] | None, Option(metavar="COLUMN=VAR", help="The variable that a column holds.")]
Ignored = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column that is not evidence.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]


def refuse_overwriting(output: Path | None, source: Path, contents: str) -> None:
    """Raise an error if the output is an input too, under any name."""
    if output and output.exists() and source.exists() and output.samefile(source):
        raise FormatError(f"{output}: is the input too, and its {contents} would be lost")
