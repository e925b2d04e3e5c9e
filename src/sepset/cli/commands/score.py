"""The command `sepset score`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sepset.cli.case_options import CasesFile, Columns
from sepset.cli.messages import fail, tell
from sepset.cli.options import Output
from sepset.cli.query import Interventions, PlannedModel
from sepset.cli.signatures import Option
from sepset.cli.typed_names import intervened, names_of
from sepset.formats.tables.results import write_frames
from sepset.inference.planner import REUSED, Planner
from sepset.inference.settings import check_settings
from sepset.model.model import Model, scopes_of
from sepset.views.progress_bar import progress_bar

if TYPE_CHECKING:
    from sepset.cases.reading import Reading


def score(
    source: PlannedModel,
    table: CasesFile,
    targets: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="VAR", help="A variable to score. May be repeated."),
    ] = None,
    likeliest: Annotated[bool, Option(help="Add each target's likeliest label.")] = False,
    output: Output = None,
    column: Columns = None,
    do: Interventions = None,
) -> None:
    """The targets' posteriors and the log evidence, for each row of a table."""
    from sepset.inference.batch.scoring import scored_frames

    model = intervened(source.file.model_within(source.limits), do)
    wanted = scopes_of(model).variables.positions(names_of(model, targets or []), "the list of targets")
    with planned_cases(source, model, table, column, wanted, output, "Scoring") as (planner, reading):
        write_frames(without_thousands(scored_frames(planner, reading, wanted, likeliest), reading), output)
    if reading.failed:
        fail(
            f"{reading.failed:,} of {reading.rows:,} rows were not scored. The first is {reading.first_fault}"
        )


@contextmanager
def planned_cases(
    source: PlannedModel,
    model: Model,
    file: CasesFile,
    columns: list[str] | None,
    targets: list[int],
    output: Path | None,
    title: str,
) -> Iterator[tuple[Planner, "Reading"]]:
    """A planner and the cases, which share a progress bar."""
    from sepset.cases.matching import TableOptions, match
    from sepset.cases.reading import Reading

    if source.file.network and source.file.network.decisions:
        tell("that policy is chosen with no evidence, and a row that departs from it is impossible")
    variables, is_hidden = scopes_of(model).variables, output is None and sys.stdout.isatty()
    results = 1 + int(variables.cardinalities[targets].sum())
    with (
        file.opened(variables, columns, source.file.encoding, source.options["memory"], results) as table,
        progress_bar(title, hidden=is_hidden) as show,
    ):
        reading = Reading(*match(variables, table, TableOptions(**file.options), targets))
        settings = check_settings(
            variables,
            source.options["order"],
            **source.limits,
            progress=lambda share: show(reading.done(share)),
        )
        yield Planner(model, settings, REUSED), reading


def without_thousands(frames: Iterator[Any], reading: "Reading") -> Iterator[Any]:
    """Remove thousands points from numeric variables' cells, since 61.000 would be read back as 61."""
    schema = reading.schema
    numeric = [
        schema.names[at]
        for at, variable in schema.matched.items()
        if schema.variables.labels[variable].takes_numbers
    ]
    for frame in frames:
        columns = (column for column in frame if column.name in numeric and column.dtype.to_python() is str)
        whole = (
            column.cast(str).str.replace(r"^(\s*[+-]?[1-9]\d{0,2})\.(\d{3}\s*)$", "$1$2")
            for column in columns
        )
        yield frame.with_columns(whole) if schema.notation.thousands == "." else frame
