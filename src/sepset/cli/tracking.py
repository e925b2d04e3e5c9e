"""The command that follows a dynamic model's variables along a table of steps."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Argument, BadParameter, Exit, Option

from sepset.cases.columns import ColumnMatcher
from sepset.cli.cases import Columns, Ignored, Sheet, telling_how_read
from sepset.cli.files import Output
from sepset.cli.limits import Memory, WorkLimit
from sepset.cli.lists import lists_by_name
from sepset.cli.query import ModelFile
from sepset.cli.showing import Plot
from sepset.cli.spelling import columns_of, names_of
from sepset.engine.job import WORK_LIMIT
from sepset.formats.tables.results import write_frames
from sepset.formats.tables.steps import Steps, read_steps
from sepset.inference.batch.scoring import carried_columns, probability_headings
from sepset.inference.settings import check_settings
from sepset.runtime.arrays import Floats, Ints, SmallInts
from sepset.runtime.errors import ModelError
from sepset.runtime.extras import require_extra
from sepset.temporal.dynamic_model import DynamicModel, programs_of
from sepset.views.progress import progress_bar

if TYPE_CHECKING:
    from sepset.temporal.sequences import Sequences

SequenceColumn = Annotated[
    str | None, Option("--sequence", metavar="COLUMN", help="Says which sequence each row is of.")
]
_ROWS_AT_ONCE = 1 << 16


def track(
    source: ModelFile,
    cases: Annotated[
        Path, Argument(metavar="STEPS", help="A CSV, TSV, xlsx or Parquet file, with a row for each step.")
    ],
    targets: Annotated[
        list[str] | None,
        Option(
            "--target", "-t", metavar="VAR", help="May be repeated. By default, each variable with no column."
        ),
    ] = None,
    sequence: SequenceColumn = None,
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
    best: Annotated[bool, Option("--best", help="Decode: the labels of the most probable path.")] = False,
    output: Output = None,
    plot: Plot = None,
    column: Columns = None,
    ignore: Ignored = None,
    sheet: Sheet = None,
    memory: Memory = None,
    work_limit: WorkLimit = WORK_LIMIT,
) -> None:
    """The targets' probabilities at each step of some sequences, or their best path."""
    from sepset.temporal.steps import Task
    from sepset.temporal.track import best_paths, marginals

    require_extra("polars", "tables")
    if (model := source.dynamic) is None:
        raise ModelError(
            f"{source.path}: is not a dynamic model; sepset score takes a table of separate cases"
        )
    if best and (filtered or plot):
        raise BadParameter(
            "--best gives labels and not probabilities, so it takes neither --filter nor --plot"
        )
    programs, network = programs_of(model), programs_of(model).template.network
    variables = programs.template.variables
    wanted = variables.positions(names_of(network, targets or []), "the list of targets")
    matcher = ColumnMatcher(variables, columns_of(network, column or []), ignore or [])
    given = list(lists_by_name(log_likelihoods, "VAR=COLUMN"))
    soft = variables.positions(names_of(network, [name for name, _ in given]), "--log-likelihoods")
    soft_columns = dict(zip(soft, (columns for _, columns in given), strict=True))
    with telling_how_read(), progress_bar("Tracking") as show:
        settings = check_settings(variables, None, memory=memory, work_limit=work_limit, progress=show)
        steps = read_steps(
            model,
            cases,
            matcher,
            sequence,
            sheet,
            source.encoding,
            memory,
            targets=wanted,
            soft_columns=soft_columns,
        )
        sequences, every = steps.sequences, range(len(variables))
        wanted = wanted or [at for at in every if at not in sequences.columns.states] or list(every)
        if best:
            outcome = best_paths(programs, sequences, settings, wanted)
            names = map(str, variables.named(wanted))
            headings = [f"best_{name}" if name in ("status", "log_score") else name for name in names]
        else:
            outcome = marginals(
                programs, sequences, settings, Task.FILTER if filtered else Task.SMOOTH, wanted
            )
            headings = probability_headings(variables, wanted)
        status = _status(steps, outcome.failures, filtered)
        has_fault = np.maximum.reduceat(status, sequences.starts[:-1]) > 0
        scores = np.repeat(np.where(has_fault, np.nan, outcome.log_weights), np.diff(sequences.starts))
        results = dict(
            zip(headings, sequences.as_given(outcome.path if best else outcome.marginals).T, strict=True)
        )
        results["log_score" if best else "log_evidence"] = sequences.as_given(scores)
        labels = (
            dict(zip(headings, (variables.labels[at].values for at in wanted), strict=True)) if best else {}
        )
    by_row = np.append(sequences.as_given(status), steps.status[len(status) :])
    write_frames(_frames(steps, results, labels, by_row), output)
    if plot:
        _draw(model, wanted, sequences, outcome.marginals, status, filtered, plot)
    if failed := np.count_nonzero(by_row):
        print(
            f"sepset: {failed:,} of {len(by_row):,} rows have no answer; their status says why",
            file=sys.stderr,
        )
        raise Exit(1)


def _status(steps: Steps, failures: Ints, only_looks_back: bool) -> SmallInts:
    """A bad or impossible row leaves no answer for the rows that depend on it. The result is by sequence."""
    sequences, reasons = steps.sequences, steps.reasons
    status = (
        steps.status[: len(sequences.states)].copy()
        if sequences.order is None
        else steps.status[sequences.order]
    )
    firsts = np.where(failures < 0, len(status), failures)
    bad = np.flatnonzero(status)
    np.minimum.at(firsts, sequences.starts.searchsorted(bad, "right") - 1, bad)
    for number in np.flatnonzero(firsts < len(status)).tolist():
        first, (start, end) = int(firsts[number]), sequences.starts[number : number + 2]
        cause = "a row that cannot be read" if status[first] else "impossible evidence"
        rows = status[first if only_looks_back else start : end]
        rows[rows == 0] = len(reasons)
        reasons.append(f"{cause} at {sequences.place(first)}")
    return status


def _frames(
    steps: Steps, results: dict[str, Any], labels: dict[str, Any], status: SmallInts
) -> Iterator[Any]:
    """The columns that are not evidence, the results, and the status."""
    import polars as pl

    carried = carried_columns(steps.frame.columns, steps.evidence, results)
    reasons = pl.Series(steps.reasons)
    texts = {name: pl.Series([*map(str, own)]) for name, own in labels.items()}
    for first in range(0, len(status), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        rows = np.arange(first, first + len(status[part]))
        columns = {name: steps.frame.to_series(at)[part] for at, name in carried}
        for name, values in results.items():
            own = values[rows.clip(max=len(values) - 1)]  # A row of totals has no result of its own.
            cells = texts[name].gather(own) if name in texts else pl.Series(own, nan_to_null=True)
            columns[name] = cells.scatter(np.flatnonzero(status[part]), None)
        yield pl.DataFrame(columns | {"status": reasons.gather(status[part])})


def _draw(
    model: DynamicModel,
    targets: list[int],
    sequences: "Sequences",
    answers: Floats,
    status: SmallInts,
    filtered: bool,
    path: Path,
) -> None:
    """The first sequence that has answers."""
    from sepset.views.timeline import timeline

    variables, starts = programs_of(model).template.variables, sequences.starts
    if not (answered := np.flatnonzero(status[starts[:-1]] == 0)).size:
        print(f"sepset: {path} is not written, since no row has an answer", file=sys.stderr)
        return
    rows = slice(*starts[answered[0] : answered[0] + 2])
    parts = np.split(
        answers[rows][status[rows] == 0], np.cumsum(variables.cardinalities[targets])[:-1], axis=1
    )
    caption = ["Given the evidence up to each step." if filtered else "Given the whole sequence."]
    if sequences.ids:
        caption.append(f"Sequence {sequences.ids[answered[0]]}, of {len(sequences.ids):,} in the table.")
    panels = {
        name: (variables[name], part) for name, part in zip(variables.named(targets), parts, strict=True)
    }
    timeline(panels, caption).save(path)
