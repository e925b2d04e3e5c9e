"""Fill the gaps in each row of a table of cases with their most probable joint labels."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from sepset.cases.cells import UNOBSERVED
from sepset.cases.columns import ColumnMatcher
from sepset.cases.filling import with_gaps_filled
from sepset.cases.frames import column_names
from sepset.cases.observations import Observations
from sepset.cases.reader import CaseReader
from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Job
from sepset.engine.questions import BestStates, MarginalMap
from sepset.inference.batch.blocks import plan_blocks
from sepset.inference.planner import Planner
from sepset.inference.simplify import ancestors
from sepset.model.evidence import Evidence
from sepset.model.model import scopes_of
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags, SmallInts, starts_of
from sepset.runtime.progress import Progress, within
from sepset.runtime.threads import in_waves
from sepset.runtime.workers import Broadcast, workers_of

# States whose log weights are closer than this may be tied.
_TIE = 1e-9
_WAVE = 32


class Imputer:
    """Fills frames that all have the same columns. A variable with no column is summed out."""

    def __init__(
        self, planner: Planner, columns: Mapping[Any, Name] | None, ignore: Iterable[Any], as_numbers: bool
    ) -> None:
        self._planner, self._as_numbers = planner, as_numbers
        self.matcher = ColumnMatcher(scopes_of(planner.model)[0], columns, ignore)
        self._reader: CaseReader | None = None
        self.rows = self.failed = 0
        # The position and the fault of the first row that was left as it is.
        self._first_failure = (0, "")

    def impute(self, frame: Any, unreadable: Mapping[int, str] | None = None) -> Any:
        """`unreadable` has the rows that a file's reader has already faulted."""
        reader = self._reader = self._reader or CaseReader(self.matcher, column_names(frame), ())
        states, reasons, status = reader.read_part(frame, unreadable)
        best, rows = states.copy(), np.flatnonzero((status == 0) & (states == UNOBSERVED).any(axis=0))
        if len(rows):
            first, which = Observations(states.T[rows], np.ones(len(rows)), rows).groups()
            best[:, rows] = self._best(reader.evidence.values(), states[:, rows[first]])[:, which]
            status[rows[(best[:, rows] == UNOBSERVED).any(axis=0)]] = len(reasons)
            reasons.append("impossible evidence")
        if len(failed := np.flatnonzero(status)) and not self.failed:
            self._first_failure = self.rows + int(failed[0]), reasons[status[failed[0]]]
        self.rows, self.failed = self.rows + len(frame), self.failed + len(failed)
        fills = {
            column: (self.matcher.cells(variable), np.where(given == UNOBSERVED, found, UNOBSERVED))
            for (column, variable), given, found in zip(reader.evidence.items(), states, best, strict=True)
        }
        return with_gaps_filled(frame, fills, self._as_numbers)

    def _best(self, columns: Iterable[int], states: SmallInts) -> SmallInts:
        settings, workers = self._planner.settings, workers_of(self._planner.settings.executor)
        # Fewer cases than workers are better taken in turn, each spreading its own slices.
        if not workers or states.shape[1] < workers.count:
            return _RowDecoder(self._planner, columns).best(states)
        gaps = _RowDecoder(self._planner.under(settings.for_a_part(workers.budget(settings.memory))), columns)
        # With one task for each worker, the work limit of a task is that of the whole.
        tasks = [(part,) for part in np.array_split(states, workers.count, axis=1)]
        with Broadcast(workers, gaps).results(_RowDecoder.best, tasks, settings.progress) as parts:
            return np.hstack(list(parts))

    def shortfall(self, name_row: Callable[[int], str]) -> str:
        """Why some rows were not filled."""
        row, reason = self._first_failure
        first = f"The first is {name_row(row)}: {reason}"
        return f"{self.failed:,} of {self.rows:,} rows are left as they were. {first}"


class _RowDecoder:
    """Decodes cases, each a column of states for the variables `columns`."""

    def __init__(self, planner: Planner, columns: Iterable[int]) -> None:
        self._planner, self._columns = planner, np.array(list(columns), np.int64)
        count = len(planner.variables)
        is_needed = ancestors(planner.tables, self._columns.tolist()) if planner.model.is_bayesian else None
        self._sums = (count if is_needed is None else int(is_needed.sum())) > len(self._columns)

    def best(self, states: SmallInts) -> SmallInts:
        """The cases with their gaps filled. One that is impossible keeps them."""
        best, progress = states.copy(), self._planner.settings.progress
        # Where others are summed out, only a lone gap can be read from its own weights.
        is_easy = (states == UNOBSERVED).sum(axis=0) <= (1 if self._sums else len(states))
        is_settled, easy = np.zeros(len(is_easy), np.bool_), states[:, is_easy]
        is_settled[is_easy] = self._fill_in_blocks(easy, within(progress, 0, 0.5))
        best[:, is_easy] = easy
        alone, settings = np.flatnonzero(~is_settled).tolist(), self._planner.settings
        if len(alone) > 1 and (job := self._job(states[:, alone[0]])):
            require_time(len(alone) * arrange(job).seconds, settings, f"Filling {len(alone):,} rows")

        def fill(case: int, _: Progress | None) -> None:
            question = BestStates() if len(self._columns) == len(self._planner.variables) else MarginalMap()
            log_weight, found = question(self._job(states[:, case]))
            if log_weight > -math.inf:
                best[:, case] = found[self._columns]

        for _ in in_waves(fill, alone, 1, 1, within(progress, 0.5, 1)):
            pass
        return best

    def _fill_in_blocks(self, states: SmallInts, progress: Progress | None) -> Flags:
        """Give each gap the state with the largest max-marginal. Returns the cases that this settles.

        Those states belong to one best assignment unless some are tied, and such a case is left as it is.
        """
        count, gaps = states.shape[1], np.flatnonzero((states == UNOBSERVED).any(axis=1))
        planner, targets, is_settled = self._planner, self._columns[gaps], np.zeros(count, np.bool_)
        if not (blocks := plan_blocks(planner, self._columns.tolist(), targets.tolist(), count, 1)):
            return is_settled
        require_time(
            count * blocks.survey(states) / blocks.threads, planner.settings, f"Filling {count:,} rows"
        )
        spans = list(pairwise(1 + starts_of(planner.variables.cardinalities[targets])))

        def fill(start: int, _: Progress | None) -> None:
            part = states[:, start : start + blocks.size]
            logs = blocks.log_weights(part, None, maximize=not self._sums)
            is_close = logs >= logs[0] - _TIE
            found = np.array([logs[first:last].argmax(axis=0) for first, last in spans])
            is_tied = (np.add.reduceat(is_close, [first for first, _ in spans], dtype=int) > 1).any(axis=0)
            is_clear = ~is_tied & (logs[0] > -np.inf)
            part[gaps] = np.where(is_clear, found, part[gaps])
            is_settled[start : start + blocks.size] = is_clear | (logs[0] == -np.inf)

        for _ in in_waves(fill, range(0, count, blocks.size), blocks.threads, _WAVE, progress):
            pass
        return is_settled

    def _job(self, cells: SmallInts) -> Job | None:
        planner, is_seen = self._planner.under(self._planner.settings._replace(progress=None)), cells >= 0
        evidence = Evidence(
            dict(zip(self._columns[is_seen].tolist(), cells[is_seen].tolist(), strict=True)), {}, {}
        )
        if len(self._columns) == len(planner.variables):
            return planner.job(evidence)
        gaps = self._columns[~is_seen].tolist()
        return planner.planned_job(evidence, map_variables=gaps, targets=gaps)
