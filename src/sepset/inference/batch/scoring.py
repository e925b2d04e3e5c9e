"""Score a table of cases: the targets' posteriors and the log evidence, for each row."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sepset.cases.frame_libraries import with_results
from sepset.cases.reading import Reading
from sepset.inference.batch.measured import MeasuredRows
from sepset.inference.batch.member_questions import Probabilities
from sepset.inference.batch.runner import Runner
from sepset.inference.planner import Planner
from sepset.model.frames import Coded, library_of, storable
from sepset.model.means import mean_given
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, TooWideError
from sepset.runtime.memory import require_for_answer

# Evidence may make each row quick where the model's own Z, which only one column needs, would take an hour.
_OWN_Z_SHARE = 1 / 60


def scored_frames(planner: Planner, reading: Reading, targets: list[int], likeliest: bool) -> Iterator[Any]:
    """For each batch of a table, a frame with one row out for each row in."""
    schema, variables = reading.schema, reading.schema.variables
    headings, scorer, own_log_z = probability_headings(variables, targets), None, None
    columns = list(schema.evidence.values())
    measured = MeasuredRows(planner, list(schema.measured.values()), [*columns, *targets])
    for batch, cases in reading:
        count, faults = len(cases.lines), cases.faults
        require_for_answer(
            8 * count * (len(headings) + 1 + (len(targets) if likeliest else 0)),
            planner.settings.memory,
            f"The result for {count:,} rows",
            "Score the table in parts, or raise the budget with memory=.",
        )
        if scorer is None or not reading.rows:
            rows = round(count / batch.done) if batch.done else count
            scorer = row_scorer(measured.planner, columns, targets, rows)
        is_read = faults.status == 0
        values = {at: own[is_read] for at, own in cases.values.items()}
        answers = measured.run(scorer, cases.states if is_read.all() else cases.states[:, is_read], values)
        found = np.zeros((1 + len(headings), count))
        found[0, is_read], found[1:, is_read] = (
            answers.log_weights,
            with_means(variables, targets, answers.rows, {}).T,
        )
        faults.add(np.flatnonzero(found[0] == -np.inf), "impossible evidence")
        found[:, faults.status != 0] = np.nan
        own_log_z = _own_log_z(planner) if own_log_z is None else own_log_z
        log_evidence, probabilities = found[0] - own_log_z, found[1:]
        # With nothing observed it is exactly 0, and not rounding error.
        log_evidence[~cases.observe_something() & np.isfinite(log_evidence)] = 0
        numbers = dict(zip(headings, probabilities, strict=True)) | {"log_evidence": log_evidence}
        labels, start = dict[str, Coded](), 0
        for at in targets if likeliest else ():
            if variables.labels[at].is_real:
                start += 1
                continue
            heading, own = f"likeliest({variables.names[at]})", variables.labels[at].values
            best, start = probabilities[start : start + len(own)].argmax(axis=0), start + len(own)
            labels[heading] = (
                storable(heading, own, library_of(batch.frame)),
                np.where(faults.status, -1, best),
            )
        labels["status"] = faults.reasons, faults.status
        carried = carried_columns(schema.names, schema.observed, {*numbers, *labels})
        yield with_results(batch.frame, carried, numbers | labels)


def row_scorer(planner: Planner, columns: list[int], targets: list[int], rows: int) -> Runner:
    """A runner for log Z and the targets' probabilities in about so many rows."""
    return Runner(
        planner, Probabilities(planner.variables, targets), columns, rows, f"A pass over {rows:,} rows"
    )


def _own_log_z(planner: Planner) -> float:
    """The model's log Z with no evidence, or NaN if that would take too long."""
    settings = planner.settings
    if not planner.model.is_bayesian:
        planner = planner.quick()
        planner.general_job()  # It is remembered, so it must be planned under the full limits.
    brief = settings._replace(work_limit=settings.work_limit * _OWN_Z_SHARE, progress=None)
    try:
        return planner.under(brief).log_z()
    except TooWideError:
        warnings.warn(
            "log_evidence is left empty, because the model's own Z is too wide to compute in a "
            "sixtieth of the work limit; work_limit= raises that",
            stacklevel=4,
        )
        return np.nan


def probability_headings(variables: Variables, targets: Iterable[int]) -> list[str]:
    """The name of a column for each label of some variables, or for the mean of one that is real."""
    headings = []
    for name, labels in ((variables.names[at], variables.labels[at]) for at in targets):
        headings += [f"mean({name})"] if labels.is_real else [f"P({name}={label})" for label in labels.values]
    if len(set(headings)) < len(headings):
        raise ModelError("two labels of the targets are spelled alike, so their columns would have one name")
    return headings


def with_means(
    variables: Variables, targets: list[int], marginals: Floats, values: Mapping[int, Floats]
) -> Floats:
    """The targets' marginals side by side, with one column of means for a real one."""
    if not variables.real or not targets:
        return marginals
    parts = np.split(marginals, np.cumsum(variables.cardinalities[targets])[:-1], axis=1)
    return np.column_stack(
        [
            mean_given(variables.names[at], variables.labels[at], part, values.get(at))
            if variables.labels[at].is_real
            else part
            for at, part in zip(targets, parts, strict=True)
        ]
    )


def carried_columns(
    names: list[Any], evidence: Collection[int], results: Collection[str]
) -> list[tuple[int, Any]]:
    """The columns that are not evidence, each with a name that no result has."""
    taken = {*names, *results, "status"}
    return [
        (column, _unused(f"input_{name}", taken) if name in results or name == "status" else name)
        for column, name in enumerate(names)
        if column not in evidence
    ]


def _unused(name: str, taken: set[Any]) -> str:
    return _unused(f"input_{name}", taken) if name in taken else name
