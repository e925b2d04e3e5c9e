"""How often each entry of each table is expected to occur in some cases, and the cases' log weight.

The engine gets only what cannot be counted: the tables that have a variable with a gap, in the cases that
have a gap.
"""

from typing import NamedTuple

import numpy as np

from sepset.cases.observations import Observations
from sepset.engine.job import Settings
from sepset.inference.batch.member_questions import Gradients
from sepset.inference.batch.runner import Batch, Runner
from sepset.inference.planner import REUSED, Planner
from sepset.learning.counting import count_entries
from sepset.model.model import assemble
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.errors import ModelError

# A fit passes over its cases about this many times.
PASSES = 20


class Expected(NamedTuple):
    """The weighted sum of the cases' log Z, and a count for each entry, which is that sum's gradient."""

    log_weight: float
    counts: Floats


class ExpectedCounts:
    """Prepared once for some cases and some log tables that lie end to end, and then run on other logs.

    Those must keep the tables' zeros. A variable in no table is summed over wherever it has a gap.
    """

    def __init__(self, cardinalities: Ints, tables: Tables, cases: Observations, settings: Settings) -> None:
        self._tables = tables
        self.has_gaps: Flags = cases.states.min(axis=0) < 0
        is_open, is_whole = tables.touching(self.has_gaps), cases.states.min(axis=1) >= 0
        self._is_inferred = np.repeat(is_open, tables.sizes)
        # The counts of the cases that observe all of a table's variables.
        self.seen, meets_zero = count_entries(tables, cardinalities, cases)
        self._ruled_out = cases.rows[meets_zero]
        self._counted = np.where(
            self._is_inferred, count_entries(tables, cardinalities, cases.take(is_whole))[0], self.seen
        )
        self._inferred = None
        if self.has_gaps.any():
            open_tables = tables.select(is_open).end_to_end()
            self._inferred = _Inferred(cardinalities, open_tables, cases.take(~is_whole), settings)

    def __call__(self, logs: Floats) -> Expected:
        counts, met = self._counted.copy(), self._counted > 0
        log_weight = float((counts[met] * logs[met]).sum())
        if self._inferred:
            log_z, inferred = self._inferred.run(logs[self._is_inferred])
            counts[self._is_inferred] += inferred
            log_weight += float((log_z * self._inferred.cases.weights).sum())
        return Expected(log_weight, counts)

    def first_impossible(self) -> int:
        """The first row of the table of cases that the tables' zeros rule out, given that there is one."""
        rows = self._ruled_out.tolist()
        if self._inferred:
            log_z, _ = self._inferred.run(self._tables.values[self._is_inferred])
            rows += self._inferred.cases.rows[log_z == -np.inf].tolist()
        return int(min(rows))


class _Inferred:
    """The part that needs the engine."""

    def __init__(self, cardinalities: Ints, tables: Tables, cases: Observations, settings: Settings) -> None:
        # With one state, a variable that has no part here gets no axis, and cases that differ in it are one.
        has_gaps = cases.states.min(axis=0) < 0
        has_part = has_gaps.copy()
        has_part[tables.scopes] = True
        self.cases = cases = cases._replace(states=cases.states * has_part).distinct()
        columns, count = np.flatnonzero(has_part & (cases.states.max(axis=0) >= 0)), len(cases.rows)
        self._states = cases.states.T[columns].astype(np.int32)
        model = assemble(Variables.numbered(np.where(has_part, cardinalities, 1)), tables)
        planner = Planner(
            model, settings, min(REUSED, PASSES * count), np.flatnonzero(has_part & ~has_gaps).tolist()
        )
        question = Gradients(planner, len(tables.values))
        self._runner = Runner(
            planner, question, columns.tolist(), count, f"A pass over {count:,} rows", PASSES
        )

    def run(self, logs: Floats) -> tuple[Floats, Floats]:
        """Each case's log Z, and the counts."""
        answers = self._runner.run(Batch(self._states, shared_logs=logs, weights=self.cases.weights))
        if answers.refused:
            raise ModelError(
                "the tables' logs are so large that doubles cannot tell the likeliest states apart"
            )
        return answers.log_weights, answers.summed
