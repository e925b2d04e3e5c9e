"""One structure under many sets of tables: log Z with its gradient, or the best assignment, for each."""

import math
import warnings
from typing import Any

import numpy as np

from sepset.inference.batch.given_findings import BatchFindings, Columns, findings_given
from sepset.inference.batch.given_logs import FlatLogs, LogEntries, LogsByFactors, logs_given, member_name
from sepset.inference.batch.member_questions import BestStates, Gradients
from sepset.inference.batch.runner import Answers, Batch, Runner
from sepset.inference.planner import Planner
from sepset.model.model import arrays_of, assemble
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import ALWAYS_AVAILABLE, require

# A training loop repeats a few kinds of batch about so many times, and so their runners are kept.
_PASSES, _MOST_KEPT = 100, 4


class Evaluator:
    """Plans for the structure of a model, and so does not rely on its zeros."""

    def __init__(self, planner: Planner) -> None:
        variables, tables = self._arrays = arrays_of(planner.model)
        ones = _of_ones(tables, np.zeros_like(tables.value_starts), int(tables.sizes.max(initial=0)))
        self._planner, self._runners = planner.over(assemble(variables, ones)), dict[Any, Runner]()

    def gradients(
        self, log_entries: LogEntries, evidence: BatchFindings, weights: Floats | None = None
    ) -> tuple[Floats, Any]:
        """Each member's log Z, and the gradient of their sum, in which each counts for any of its `weights`."""
        logs = logs_given(self._arrays, log_entries)
        shape, (log_z, rows, summed, refused) = self._run(logs, evidence, False, weights)
        if refused:
            rows[refused], summed[:] = math.nan, math.nan
        if weights is not None:
            rows *= weights[:, None]
        return log_z.reshape(shape)[()], logs.gradients(shape, rows, summed)

    def best_states(self, log_entries: LogEntries, evidence: BatchFindings) -> tuple[Floats, Ints]:
        """Each member's best log score, and states that have it."""
        shape, (scores, rows, _, refused) = self._run(logs_given(self._arrays, log_entries), evidence, True)
        rows[refused] = -1
        return scores.reshape(shape)[()], rows.reshape(*shape, rows.shape[1])

    def _run(
        self,
        logs: FlatLogs | LogsByFactors,
        evidence: BatchFindings,
        decodes: bool,
        weights: Floats | None = None,
    ) -> tuple[tuple[int, ...], Answers]:
        columns = findings_given(self._arrays.variables, evidence, logs.shape)
        count, width = math.prod(columns.shape), len(self._arrays.variables) if decodes else logs.own
        require(8 * count * width, None, f"The result for {count:,} members", "Take the batch in parts.")
        key = decodes, count, columns.variables, logs.own, logs.given, logs.value_starts.tobytes()
        runner = self._runners.pop(key, None) or self._runner(logs, columns, decodes)
        answers = runner.run(
            Batch(columns.states, columns.subsets, logs.own_logs(columns.shape), logs.shared, weights)
        )
        if runner.bytes <= ALWAYS_AVAILABLE:
            self._runners = dict([*self._runners.items(), (key, runner)][-_MOST_KEPT:])
        if answers.refused:
            _report(columns.shape, answers.refused)
        return columns.shape, answers

    def _runner(self, logs: FlatLogs | LogsByFactors, columns: Columns, decodes: bool) -> Runner:
        (variables, tables), count = self._arrays, math.prod(columns.shape)
        planner = self._planner.laid_out_as(_of_ones(tables, logs.value_starts, logs.own + len(logs.shared)))
        question = (
            BestStates(variables, range(len(variables)))
            if decodes
            else Gradients(variables, logs.given, logs.own)
        )
        return Runner(planner, question, columns.variables, count, f"A batch of {count:,}", _PASSES)


def _of_ones(tables: Tables, value_starts: Ints, entries: int) -> Tables:
    return tables._replace(
        value_starts=value_starts, is_log=np.ones_like(tables.is_log), values=np.zeros(entries)
    )


def _report(shape: tuple[int, ...], refused: list[int]) -> None:
    """An error, unless that would take other members' answers away."""
    subject = member_name(refused[0], shape)
    if len(refused) > 1:
        subject += f" and {len(refused) - 1:,} more"
    fault = (
        f"the logs in {subject} are so large that doubles cannot tell the likeliest states apart; "
        "write a forbidden state as -inf, and take any huge constant out of its table"
    )
    if len(refused) == math.prod(shape):
        raise ModelError(fault)
    warnings.warn(f"some answers are left empty: {fault}", stacklevel=5)
