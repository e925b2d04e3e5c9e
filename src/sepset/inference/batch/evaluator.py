"""One structure under many sets of tables: log Z with its gradient, or the best assignment, for each."""

import math
import warnings
from typing import Any

import numpy as np

from sepset.inference.batch.given_findings import BatchFindings, findings_given
from sepset.inference.batch.given_logs import (
    FlatLayout,
    GroupedLayout,
    LogEntries,
    as_arrays,
    layout_of,
    member_name,
)
from sepset.inference.batch.member_questions import BestStates, Gradients
from sepset.inference.batch.runner import Answers, Batch, Runner
from sepset.inference.planner import Planner
from sepset.model.model import arrays_of, assemble
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import require

# A training loop repeats a few kinds of batch about so many times, and so their runners are kept.
_PASSES, _MOST_KEPT, _KEPT_BYTES = 100, 8, 32 * 2**20


class Evaluator:
    """Plans for the structure of a model, and so does not rely on its zeros."""

    def __init__(self, planner: Planner) -> None:
        variables, tables = self._arrays = arrays_of(planner.model)
        variables.refuse_real("a model that is given as log entries")
        ones = _of_ones(tables, np.zeros_like(tables.value_starts), int(tables.sizes.max(initial=0)))
        self._planner = planner.over(assemble(variables, ones))
        # The latest of each, by all that they depend on.
        self._layouts: dict[Any, FlatLayout | GroupedLayout] = {}
        self._runners: dict[Any, Runner] = {}

    def gradients(
        self, log_entries: LogEntries, evidence: BatchFindings, weights: Floats | None = None
    ) -> tuple[Floats, Any]:
        """Each member's log Z, and the gradient of their sum, which is weighted by any `weights`."""
        layout, shape, (log_z, rows, summed, refused) = self._run(log_entries, evidence, False, weights)
        if refused:
            rows[refused], summed[:] = math.nan, math.nan
        if weights is not None:
            rows *= weights[:, None]
        return log_z.reshape(shape)[()], layout.gradients(shape, rows, summed)

    def best_states(self, log_entries: LogEntries, evidence: BatchFindings) -> tuple[Floats, Ints]:
        """Each member's best log score, and states that have it."""
        _, shape, (scores, rows, _, refused) = self._run(log_entries, evidence, True, None)
        rows[refused] = -1
        return scores.reshape(shape)[()], rows.reshape(*shape, rows.shape[1])

    def _run(
        self, log_entries: LogEntries, evidence: BatchFindings, decodes: bool, weights: Floats | None
    ) -> tuple[FlatLayout | GroupedLayout, tuple[int, ...], Answers]:
        given, form = as_arrays(self._arrays, log_entries)
        layout = self._layouts.get(form) or layout_of(self._arrays, given)
        self._layouts = _latest(self._layouts, form, layout)
        shape, columns, states, subsets = findings_given(self._arrays.variables, evidence, layout.shape)
        count, width = math.prod(shape), len(self._arrays.variables) if decodes else layout.own
        require(8 * count * width, None, f"The result for {count:,} members", "Take the batch in parts.")
        key = layout.value_starts.tobytes(), layout.own, layout.given, decodes, count.bit_length(), columns
        runner = self._runners.get(key) or self._runner(layout, columns, count, decodes)
        answers = runner.run(Batch(states, subsets, *layout.logs(given, shape), weights))
        if runner.bytes <= _KEPT_BYTES:
            self._runners = _latest(self._runners, key, runner)
        if answers.refused:
            _report(shape, answers.refused)
        return layout, shape, answers

    def _runner(
        self, layout: FlatLayout | GroupedLayout, columns: range, count: int, decodes: bool
    ) -> Runner:
        variables, tables = self._arrays
        planner = self._planner.laid_out_as(_of_ones(tables, layout.value_starts, layout.entries))
        question = (
            BestStates(variables, range(len(variables)))
            if decodes
            else Gradients(planner, layout.given, layout.own)
        )
        return Runner(planner, question, columns, count, f"A batch of {count:,}", _PASSES)


def _latest(known: dict[Any, Any], key: Any, value: Any) -> dict[Any, Any]:
    """A new dict, since other threads may be reading the old one."""
    others = [item for item in known.items() if item[0] != key]
    return dict([*others[1 - _MOST_KEPT :], (key, value)])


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
