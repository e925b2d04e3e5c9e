"""Fill the gaps in each row of a table of cases with their most probable joint labels."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from sepset.cases.cases import EXTRA_CELL
from sepset.cases.filling import with_gaps_filled
from sepset.cases.observations import Observations
from sepset.cases.reading import Reading
from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Job
from sepset.engine.questions import BestStates, MarginalMap
from sepset.inference.batch.blocks import plan_blocks
from sepset.inference.conditioned import Conditioned
from sepset.inference.decoding import gate_maxima
from sepset.inference.planner import Planner
from sepset.inference.simplify import ancestors
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import Evidence
from sepset.runtime.arrays import Flags, SmallInts, starts_of
from sepset.runtime.errors import EvidenceError, ImpossibleEvidenceError
from sepset.runtime.progress import Progress, within
from sepset.runtime.threads import in_waves
from sepset.runtime.workers import Broadcast, workers_of

# States whose log weights are closer than this may be tied.
_TIE = 1e-9
_WAVE = 32


def imputed_frames(planner: Planner, reading: Reading, as_numbers: bool) -> Iterator[Any]:
    """Each batch of a table with its gaps filled. A variable with no column is summed out."""
    for batch, cases in reading:
        states, faults = cases.states, cases.faults
        if lost := [row for row, reason in batch.faults.items() if reason.startswith(EXTRA_CELL)]:
            raise EvidenceError(f"{reading.table.place(batch.lines[min(lost)])}: {batch.faults[min(lost)]}")
        fills = np.full_like(states, UNOBSERVED)
        if len(rows := np.flatnonzero((faults.status == 0) & (states == UNOBSERVED).any(axis=0))):
            first, which = Observations(states.T[rows], np.ones(len(rows)), rows).groups()
            best = _best(planner, list(reading.schema.evidence.values()), states[:, rows[first]])[:, which]
            fills[:, rows] = np.where(states[:, rows] == UNOBSERVED, best, UNOBSERVED)
            faults.add(rows[(best == UNOBSERVED).any(axis=0)], "impossible evidence")
        yield with_gaps_filled(reading.schema, batch, fills, as_numbers)


def unfilled_rows(reading: Reading) -> str:
    """Why some rows of a table were not filled."""
    count = f"{reading.failed:,} of {reading.rows:,} rows"
    return f"{count} are left as they were. The first is {reading.first_fault}"


def _best(planner: Planner, columns: list[int], states: SmallInts) -> SmallInts:
    settings, workers = planner.settings, workers_of(planner.settings.executor)
    # Fewer cases than workers are better taken in turn, each spreading its own slices.
    if not workers or states.shape[1] < workers.count:
        return _RowDecoder(planner, columns).best(states)
    gaps = _RowDecoder(planner.under(settings.for_a_part(workers.budget(settings.memory))), columns)
    # With one task for each worker, the work limit of a task is that of the whole.
    tasks = [(part,) for part in np.array_split(states, workers.count, axis=1)]
    with Broadcast(workers, gaps).results(_RowDecoder.best, tasks, settings.progress) as parts:
        return np.hstack(list(parts))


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
        if len(alone) > 1 and isinstance(job := self._task(states[:, alone[0]]), Job):
            require_time(len(alone) * arrange(job).seconds, settings, f"Filling {len(alone):,} rows")

        def fill(case: int, _: Progress | None) -> None:
            if isinstance(task := self._task(states[:, case]), Conditioned):
                with suppress(ImpossibleEvidenceError):
                    best[:, case] = gate_maxima.best(task, None, None).states[self._columns]
                return
            question = BestStates() if len(self._columns) == len(self._planner.variables) else MarginalMap()
            log_weight, found = question(task)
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

    def _task(self, cells: SmallInts) -> Job | Conditioned | None:
        """A job that fills a case, or else a model to decode."""
        planner, is_seen = self._planner.under(self._planner.settings._replace(progress=None)), cells >= 0
        evidence = Evidence(
            dict(zip(self._columns[is_seen].tolist(), cells[is_seen].tolist(), strict=True)), {}, {}
        )
        if len(self._columns) == len(planner.variables):
            return planner.job(evidence)
        gaps = self._columns[~is_seen].tolist()
        part = gate_maxima.part_to_decode(Conditioned(planner, evidence), gaps)
        return part or planner.planned_job(evidence, map_variables=gaps, targets=gaps)
