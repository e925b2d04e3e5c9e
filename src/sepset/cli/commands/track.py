"""The command `sepset track`."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from click import UsageError

from sepset.cli.case_options import CasesFile, Columns
from sepset.cli.messages import fail, tell
from sepset.cli.options import Memory, Output, Plot, SequenceColumn, TimeColumn, WorkLimit
from sepset.cli.query import ModelFile
from sepset.cli.signatures import Option
from sepset.cli.typed_names import lists_by_name, names_of
from sepset.engine.job import WORK_LIMIT
from sepset.formats.tables.results import write_frames
from sepset.inference.settings import check_settings
from sepset.runtime.errors import ModelError
from sepset.temporal.dynamic_model import programs_of
from sepset.views.progress_bar import progress_bar

if TYPE_CHECKING:
    from sepset.temporal.tracked_table import Tracked

_ROWS_AT_ONCE = 1 << 16


def track(
    source: ModelFile,
    table: CasesFile,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target", "-t", metavar="VAR", help="May be repeated. By default, each variable with no column."
        ),
    ] = None,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    log_likelihoods: Annotated[
        list[str] | None,
        Option(
            metavar="VAR=COLUMN,...",
            help="For each label in order, a column of log weights, such as log densities. May be repeated.",
        ),
    ] = None,
    filtered: Annotated[
        bool, Option("--filter", help="Filter: use only the evidence up to each step.")
    ] = False,
    best: Annotated[bool, Option(help="Decode: the labels of the most probable path.")] = False,
    output: Output = None,
    plot: Plot = None,
    column: Columns = None,
    memory: Memory = None,
    work_limit: WorkLimit = WORK_LIMIT,
) -> None:
    """The targets' probabilities at each step of some sequences, or their best path."""
    from sepset.cases.matching import TableOptions
    from sepset.temporal.steps import Goal
    from sepset.temporal.tracked_table import tracked

    if (model := source.dynamic) is None:
        raise ModelError(
            f"{source.path}: is not a dynamic model; sepset score takes a table of separate cases"
        )
    if best and (filtered or plot):
        raise UsageError("--best gives labels and not probabilities, so it takes neither --filter nor --plot")
    programs, network = programs_of(model), programs_of(model).template.network
    variables = programs.template.variables
    wanted = variables.positions(names_of(network, targets or []), "the list of targets")
    given = list(lists_by_name(log_likelihoods, "VAR=COLUMN"))
    soft = variables.positions(names_of(network, [name for name, _ in given]), "--log-likelihoods")
    logs = dict(zip(soft, (columns for _, columns in given), strict=True))
    task = Goal.DECODE if best else Goal.FILTER if filtered else Goal.SMOOTH
    with (
        table.opened(variables, column, source.encoding, memory, observed=chain(*logs.values())) as steps,
        progress_bar("Tracking") as show,
    ):
        settings = check_settings(variables, None, memory=memory, work_limit=work_limit, progress=show)
        options = TableOptions(**table.options, sequence=sequence, time=time, log_likelihoods=logs)
        found = tracked(programs, steps, options, wanted, task, settings)
    write_frames(found.frame.iter_slices(_ROWS_AT_ONCE), output)
    if plot:
        _draw(found, filtered, plot)
    if (reading := found.reading).failed:
        fail(f"{reading.failed:,} of {reading.rows:,} rows have no answer; their status says why")


def _draw(found: "Tracked", filtered: bool, path: Path) -> None:
    """The first sequence that has answers."""
    from sepset.views.timeline import timeline

    if (number := found.first_answered()) is None:
        tell(f"{path} is not written, since no row has an answer")
        return
    if not found.series(number):
        tell(f"{path} is not written, since no target has labels")
        return
    caption = ["Given the evidence up to each step." if filtered else "Given the whole sequence."]
    if ids := found.sequences.ids:
        caption.append(f"Sequence {ids[number]}, of {len(ids):,} in the table.")
    timeline(found.series(number), caption).save(path)
