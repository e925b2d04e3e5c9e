"""The command that follows a dynamic model's variables along a table of steps."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from typer import Argument, BadParameter, Exit, Option

from sepset.cases.binning import numbers_in
from sepset.cases.cells import UNOBSERVED, is_gap
from sepset.cases.columns import ColumnMatcher, column_named
from sepset.cases.frames import encode
from sepset.cases.reader import plainly_encoded
from sepset.cli.cases import Columns, Ignored, Sheet, telling_how_read
from sepset.cli.files import Output
from sepset.cli.limits import Memory, WorkLimit
from sepset.cli.lists import lists_by_name
from sepset.cli.query import ModelFile
from sepset.cli.showing import Plot
from sepset.cli.spelling import columns_of, names_of
from sepset.engine.job import WORK_LIMIT
from sepset.formats.tables.cases import read_cases
from sepset.formats.tables.results import write_frames
from sepset.formats.tables.rows import TOTAL, TOTAL_FAULT
from sepset.inference.batch.scoring import carried_columns, probability_headings
from sepset.inference.settings import check_settings
from sepset.model.factor import checked_table
from sepset.model.intervals import Intervals
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints, SmallInts
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.extras import require_extra
from sepset.temporal.dynamic_model import DynamicModel, programs_of
from sepset.views.progress import progress_bar

if TYPE_CHECKING:
    from sepset.temporal.sequences import Sequences

SequenceColumn = Annotated[
    str | None, Option("--sequence", metavar="COLUMN", help="Says which sequence each row is of.")
]
_ROWS_AT_ONCE = 1 << 16


class Steps(NamedTuple):
    """A table, and its sequences with a gap for each bad cell. A row's `status` is its place in `reasons`.

    A last row of totals has a status, and is in no sequence.
    """

    frame: Any
    evidence: list[int]
    sequences: "Sequences"
    reasons: list[str]
    status: SmallInts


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
            model, cases, matcher, sequence, wanted, sheet, source.encoding, memory, soft_columns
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


def read_steps(
    model: DynamicModel,
    path: Path,
    matcher: ColumnMatcher,
    sequence: str | None,
    targets: list[int],
    sheet: str | None,
    encoding: str | None,
    memory: str | None,
    soft_columns: Mapping[int, list[str]] = {},
) -> Steps:
    """The whole table, since a sequence's last row may be anywhere in it.

    `soft_columns` has, for some variables, the column of each label's log-likelihood.
    """
    import polars as pl

    from sepset.temporal.reading import frame_reader, unused_columns
    from sepset.temporal.sequences import group

    frames, faults, count = [], dict[int, str](), 0
    headings = _with_numbers(matcher, [name for names in soft_columns.values() for name in names])
    for frame, unreadable, _ in read_cases(path, headings, sheet, encoding, memory, results=1):
        faults |= {count + row: reason for row, reason in unreadable.items()}
        frames.append(frame)
        count += len(frame)
    if not count:
        raise EvidenceError(f"{path}: has no rows")
    frame = pl.concat(frames, how="vertical_relaxed")
    column = None if sequence is None else column_named(sequence, frame.columns)
    logs, used = {}, list[int]()
    for variable, names in soft_columns.items():
        name, labels = matcher.variables.names[variable], matcher.variables.labels[variable].values
        if len(names) != len(labels):
            raise EvidenceError(
                f"the log-likelihoods of {name!r} need a column for each of {listing(labels)}"
            )
        names = [column_named(each, frame.columns) for each in names]
        logs[variable], unreadable = _read_logs(frame, names)
        faults = unreadable | faults
        used += map(frame.columns.index, names)
        matcher.ignored.update(names)
    reader = frame_reader(matcher, frame.columns, column, targets, needs_evidence=not logs)
    cells, reasons, status = reader.read(frame)
    for row, reason in faults.items():
        status[row] = len(reasons)
        reasons.append(reason)
    if _ends_with_total(frame) and (0 not in reader.evidence or status[-1]):
        status[-1], count = len(reasons), count - 1
        reasons.append(TOTAL_FAULT)
    cells[:, status > 0] = UNOBSERVED
    ids = None if column is None else encode(frame[:count], frame.columns.index(column))
    states = dict(zip(reader.evidence.values(), cells[:, :count], strict=True))
    logs = {variable: np.where(status[:, None] > 0, 0.0, own)[:count] for variable, own in logs.items()}
    sequences = group(
        programs_of(model).template, states, logs, ids, lambda row: f"{path}, row {row + 1} below the header"
    )
    sequences = sequences._replace(unused_columns=unused_columns(reader, frame.columns, column))
    return Steps(frame, [*reader.evidence, *used], sequences, reasons, status)


def _with_numbers(matcher: ColumnMatcher, columns: list[str]) -> ColumnMatcher:
    """A matcher that knows some columns of numbers too, by which a file's header and rows can be told."""
    if not columns:
        return matcher
    own = matcher.variables
    numbers = {column: Intervals([-np.inf, np.inf]) for column in columns if not matcher.candidates(column)}
    mapped = {column: own.names[variable] for column, variable in matcher.mapped.items()}
    return ColumnMatcher(Variables.declare({**own, **numbers}), mapped, matcher.ignored)


def _read_logs(frame: Any, names: list[str]) -> tuple[Floats, dict[int, str]]:
    """Some columns side by side, and the fault of each bad row. A row with no cell at all is a gap."""
    logs, is_empty = np.empty((len(frame), len(names))), np.ones(len(frame), np.bool_)
    for at, name in enumerate(names):
        values, codes = plainly_encoded(frame, frame.columns.index(name))
        texts = [str(value).strip() for value in values]
        numbers, is_unclear = numbers_in(values, texts)
        gaps = np.append(np.zeros(len(texts), np.bool_), True)
        for word in np.flatnonzero(np.isnan(numbers)).tolist():
            gaps[word] = is_gap(texts[word])
            numbers[word] = -np.inf if texts[word].casefold() in ("-inf", "-infinity") else np.nan
        logs[:, at] = np.append(np.where(is_unclear, np.inf, numbers), np.nan)[codes]
        is_empty &= gaps[codes]
    is_bad = ~(logs < np.inf) & ~is_empty[:, None]
    logs[is_empty | is_bad.any(axis=1)] = 0
    faults = {}
    for row in np.flatnonzero(is_bad.any(axis=1)).tolist():
        name = names[is_bad[row].argmax()]
        faults[row] = (
            f"{frame.get_column(name)[row] or ''!r}, in {name!r}, is not a log-likelihood: write a number "
            "with no mark for thousands, or -inf. For a gap, leave every label's cell empty"
        )
    return checked_table(logs, True, f"the columns {listing(names)}", copy=False), faults


def _ends_with_total(frame: Any) -> bool:
    """As a step, its sums would change the answers of other rows. A heading that recurs is an id."""
    headings = frame.to_series(0)
    last = headings[-1]
    return (
        len(frame) > 1 and isinstance(last, str) and bool(TOTAL.fullmatch(last)) and last not in headings[:-1]
    )


def require_readable(steps: Steps, path: Path) -> "Sequences":
    """The sequences, unless a row is at fault."""
    if steps.status.any():
        row = int(np.flatnonzero(steps.status)[0])
        raise EvidenceError(f"{path}, row {row + 1} below the header: {steps.reasons[steps.status[row]]}")
    return steps.sequences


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
