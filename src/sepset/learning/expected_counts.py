"""How often each entry of each table is expected to occur in some cases, and the cases' log weight.

The engine gets only what cannot be counted: the tables that have a variable with a gap, in the cases that
have a gap.
"""

from collections.abc import Callable, Mapping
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
    """The weighted sum of the cases' log Z, and a count for each entry, which is that sum's gradient.

    `sums` has, for each measured variable, the rows of `components.moments_of`.
    """

    log_weight: float
    counts: Floats
    sums: Mapping[int, Floats] = {}


class ExpectedCounts:
    """Prepared once for some cases and some tables that lie end to end, and then run on other logs.

    Those must keep the tables' zeros. Only the variables that are flagged as relevant take part.
    `require_possible` is told the rows in which the engine finds no weight.
    """

    def __init__(
        self,
        cardinalities: Ints,
        tables: Tables,
        is_relevant: Flags,
        cases: Observations,
        settings: Settings,
        require_possible: Callable[[Ints], None],
    ) -> None:
        has_gaps = is_relevant & (cases.states.min(axis=0) < 0)
        is_open = tables.touching(has_gaps) & ~tables.touching(~is_relevant)
        is_whole = cases.states[:, has_gaps].min(axis=1, initial=0) >= 0
        self._counted = count_entries(tables.select(~is_open), cardinalities, cases)[0]
        self._counted += count_entries(tables.select(is_open), cardinalities, cases.take(is_whole))[0]
        self._is_inferred, self._require_possible = np.repeat(is_open, tables.sizes), require_possible
        tables = tables.select(is_open).end_to_end()
        # With one state, a variable that has no part here gets no axis, and cases that differ in it are one.
        has_part = has_gaps.copy()
        has_part[tables.scopes] = True
        cases = cases.take(~is_whole)
        self._cases = cases = cases._replace(states=cases.states * has_part).distinct()
        if not (count := len(cases.rows)):
            return
        columns = np.flatnonzero(has_part & (cases.states.max(axis=0) >= 0))
        self._states = cases.states.T[columns].astype(np.int32)
        logs = tables._replace(is_log=np.ones_like(tables.is_log), values=tables.log_values())
        model = assemble(Variables.numbered(np.where(has_part, cardinalities, 1)), logs)
        complete = np.flatnonzero(has_part & ~has_gaps).tolist()
        planner = Planner(model, settings, min(REUSED, PASSES * count), complete)
        question, work = Gradients(planner, len(tables.values)), f"A pass over {count:,} rows"
        self._runner = Runner(planner, question, columns.tolist(), count, work, PASSES)

    def __call__(self, logs: Floats) -> Expected:
        counts, met, (_, weights, rows) = self._counted.copy(), self._counted > 0, self._cases
        log_weight = float((counts[met] * logs[met]).sum())
        if len(rows):
            found = self._runner.run(
                Batch(self._states, shared_logs=logs[self._is_inferred], weights=weights)
            )
            if found.refused:
                raise ModelError(
                    "the tables' logs are so large that doubles cannot tell the likeliest states apart"
                )
            counts[self._is_inferred] += found.summed
            log_weight += float((found.log_weights * weights).sum())
            rows = rows[found.log_weights == -np.inf]
        self._require_possible(rows)
        return Expected(log_weight, counts)
