"""The command `sepset impute`."""

from typing import Annotated

from sepset.cli.case_options import CasesFile, Columns
from sepset.cli.commands.score import planned_cases, without_thousands
from sepset.cli.messages import fail
from sepset.cli.options import Output
from sepset.cli.query import PlannedModel
from sepset.cli.signatures import Option
from sepset.formats.tables.results import write_frames


def impute(
    source: PlannedModel,
    table: CasesFile,
    as_numbers: Annotated[
        bool, Option(help="Write the posterior mean in place of an interval's label.")
    ] = False,
    output: Output = None,
    column: Columns = None,
) -> None:
    """Fill the gaps in each row of a table with their most probable joint labels."""
    from sepset.inference.batch.imputing import imputed_frames, unfilled_rows

    model = source.file.model_within(source.limits)
    with planned_cases(source, model, table, column, [], output, "Filling") as (planner, reading):
        frames = imputed_frames(planner, reading, as_numbers)
        write_frames(
            frames if reading.schema.decimals.is_evident else without_thousands(frames, reading), output
        )
    if reading.failed:
        fail(unfilled_rows(reading))
