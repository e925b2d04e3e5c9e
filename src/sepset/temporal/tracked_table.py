"""Follow a dynamic model's variables along a table of steps, with a result or a status for every row."""

from typing import Any, NamedTuple

import numpy as np

from sepset.cases.cases import Faults
from sepset.cases.frame_libraries import with_results
from sepset.cases.matching import TableOptions, match
from sepset.cases.reading import Reading
from sepset.cases.table import Table
from sepset.engine.job import Settings
from sepset.inference.batch.scoring import carried_columns
from sepset.model.frames import Coded
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.temporal.programs import Programs
from sepset.temporal.sequence_reading import sequences_of
from sepset.temporal.sequences import Sequences
from sepset.temporal.steps import Goal
from sepset.temporal.track import best_paths, default_targets, marginals, probability_columns, values_on_path


class Tracked(NamedTuple):
    """The `frame` of results, with the `targets`' `marginals` and a flag for each of the `sequences`' rows.

    `reading` counts the table's rows, and those that have no answer.
    """

    frame: Any
    reading: Reading
    targets: Variables
    sequences: Sequences
    marginals: Floats
    has_answer: Flags

    def first_answered(self) -> int | None:
        """The first sequence that has answers, if any has."""
        return next(iter(np.flatnonzero(self.has_answer[self.sequences.starts[:-1]]).tolist()), None)

    def series(self, sequence: int) -> dict[Name, tuple[tuple[Label, ...], Floats]]:
        """Each target's labels, and its distribution at each step of a sequence that has an answer."""
        rows, targets = slice(*self.sequences.starts[sequence : sequence + 2]), self.targets
        parts = np.split(self.marginals[rows][self.has_answer[rows]], targets.state_starts[1:-1], axis=1)
        return {
            name: (targets[name], parts[at])
            for at, name in enumerate(targets)
            if not targets.labels[at].is_real
        }


def tracked(
    programs: Programs,
    table: Table,
    options: TableOptions,
    targets: list[int],
    task: Goal,
    settings: Settings,
) -> Tracked:
    """The frame has the columns that are not evidence, the results of the task, and the status."""
    variables = programs.template.variables
    reading = Reading(*match(variables, table, options, targets, are_steps=True))
    schema = reading.schema
    targets = targets or default_targets(variables, [*schema.evidence.values(), *schema.measured.values()])
    for batch, cases in reading:
        sequences, faults = sequences_of(programs.template, reading, cases), cases.faults
        # The row of the table that each step came from, and the step that each row became.
        rows = np.flatnonzero(faults.are_cases())[slice(None) if sequences.order is None else sequences.order]
        steps = np.zeros(len(batch.lines), np.int64)
        steps[rows] = np.arange(len(rows))
        if task is Goal.DECODE:
            outcome = best_paths(programs, sequences, settings, targets)
        else:
            outcome = marginals(programs, sequences, settings, task, targets)
        _spread_faults(faults, rows, sequences, outcome.failures, task)
    is_answered, starts = faults.status == 0, sequences.starts
    is_whole = np.logical_and.reduceat(is_answered[rows], starts[:-1])
    scores = np.repeat(np.where(is_whole, outcome.log_weights, np.nan), np.diff(starts))
    numbers, labels = dict[str, Floats](), dict[str, Coded]()
    if task is Goal.DECODE:
        for at, path in zip(targets, outcome.path.T, strict=True):
            name, own = str(variables.names[at]), [*map(str, variables.labels[at].values)]
            heading = f"best_{name}" if name in ("status", "log_score") else name
            if variables.labels[at].is_real:
                numbers[heading] = values_on_path(variables, at, path, sequences.values)
            else:
                labels[heading] = own, np.where(is_answered, path[steps], -1)
    else:
        numbers = probability_columns(variables, targets, outcome.marginals, sequences.values)
    numbers["log_score" if task is Goal.DECODE else "log_evidence"] = scores
    numbers = {heading: np.where(is_answered, own[steps], np.nan) for heading, own in numbers.items()}
    carried = carried_columns(schema.names, schema.observed, {*labels, *numbers})
    results = labels | numbers | {"status": (faults.reasons, faults.status)}
    frame = with_results(batch.frame, carried, results)
    return Tracked(frame, reading, variables.select(targets), sequences, outcome.marginals, is_answered[rows])


def _spread_faults(faults: Faults, rows: Ints, sequences: Sequences, failures: Ints, task: Goal) -> None:
    """A bad or impossible step leaves no answer for the steps that depend on it."""
    status = faults.status[rows]
    firsts, bad = np.where(failures < 0, len(rows), failures), np.flatnonzero(status)
    np.minimum.at(firsts, sequences.starts.searchsorted(bad, "right") - 1, bad)
    for number in np.flatnonzero(firsts < len(rows)).tolist():
        first, (start, end) = int(firsts[number]), sequences.starts[number : number + 2]
        cause = "a row that cannot be read" if status[first] else "impossible evidence"
        faults.add(
            rows[first if task is Goal.FILTER else start : end], f"{cause} at {sequences.place(first)}"
        )
