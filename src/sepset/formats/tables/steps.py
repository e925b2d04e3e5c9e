"""Read a file that has a row for each step of some sequences."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepset.cases.binning import numbers_in
from sepset.cases.cells import UNOBSERVED, is_gap
from sepset.cases.columns import ColumnMatcher, column_named
from sepset.cases.frames import encode
from sepset.cases.reader import plainly_encoded
from sepset.formats.tables.cases import read_cases
from sepset.formats.tables.rows import TOTAL, TOTAL_FAULT
from sepset.model.factor import checked_table
from sepset.model.intervals import Intervals
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.errors import EvidenceError, listing
from sepset.temporal.dynamic_model import DynamicModel, programs_of

if TYPE_CHECKING:
    from sepset.temporal.sequences import Sequences


class Steps(NamedTuple):
    """A table, and its sequences with a gap for each bad cell. A row's `status` is its place in `reasons`.

    A last row of totals has a status, and is in no sequence.
    """

    frame: Any
    evidence: list[int]
    sequences: "Sequences"
    reasons: list[str]
    status: SmallInts


def read_steps(
    model: DynamicModel,
    path: Path,
    matcher: ColumnMatcher,
    sequence: str | None,
    sheet: str | None,
    encoding: str | None,
    memory: str | None,
    *,
    targets: Iterable[int] = (),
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
    for frame, unreadable, _ in read_cases(
        path, headings, sheet, encoding, memory, results=1, are_steps=True
    ):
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
        if len(set(names)) < len(names):
            raise EvidenceError(f"the log-likelihoods of {name!r} name one column twice")
        logs[variable], unreadable = _read_logs(frame, names)
        faults = unreadable | faults
        used += map(frame.columns.index, names)
        matcher.ignored.update(names)
    reader = frame_reader(matcher, frame.columns, column, targets, needs_evidence=not logs, also_used=used)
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
