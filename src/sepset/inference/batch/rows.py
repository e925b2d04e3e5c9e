"""Run many rows of states: in blocks or one at a time, on threads or on an executor, within the limits."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from sepset.engine.execution.refusals import require_time
from sepset.inference.batch.blocks import RowBlocks, plan_blocks
from sepset.inference.batch.single_rows import SingleRows
from sepset.inference.planner import Planner
from sepset.runtime.arrays import Flags, Floats, SmallInts, normalized, starts_of
from sepset.runtime.progress import Progress
from sepset.runtime.threads import in_waves
from sepset.runtime.workers import TASKS_PER_WORKER, Broadcast, workers_of

Result = TypeVar("Result")

# The most tasks in a wave, and the most entries of results that may wait in one.
_WAVE, _WAITING_ENTRIES = 32, 1 << 22


class Rows:
    """A plan for some `passes` over about so many rows, which have states for the variables `columns`."""

    def __init__(
        self, planner: Planner, columns: list[int], targets: list[int], count: int, passes: int = 1
    ) -> None:
        self._settings, self._count = planner.settings, count
        self._states = int(planner.variables.cardinalities[targets].sum())
        self._method: RowBlocks | SingleRows = plan_blocks(
            planner, columns, targets, count, passes
        ) or SingleRows(planner, columns, targets, count * passes)
        self.size = self._method.size

    def require_time(self, states: SmallInts, workers: int = 1) -> None:
        """Refuse a pass that is over the work limit, judging by some of its rows."""
        if self._count > 1 and states.shape[1]:
            seconds = self._count * self._method.survey(states) / self._method.threads / workers
            require_time(seconds, self._settings, f"A pass over {self._count:,} rows")

    def log_weights(self, states: SmallInts, progress: Progress | None = None) -> Floats:
        """A column for each row: its log Z, and then the log weight of each state of each target."""

        def task(part: slice, report: Progress | None) -> None:
            logs[:, part] = self._method.log_weights(states[:, part], report)

        logs = np.empty((1 + self._states, states.shape[1]))
        for _ in self._each_part(task, states.shape[1], _WAVE, progress):
            pass
        return logs

    def expected_counts(self, logs: Floats, states: SmallInts, weights: Floats) -> tuple[Floats, Floats]:
        """Each row's log Z, and the counts, which are added in one order however many threads there are."""

        def task(part: slice, _: Progress | None) -> Floats:
            with np.errstate(under="ignore"):
                log_z[part], found = self._method.expected_counts(
                    logs, states[:, part].astype(np.int32), weights[part]
                )
            return found

        log_z, counts = np.empty(len(weights)), np.zeros(len(logs))
        for found in self._each_part(task, len(weights), _WAITING_ENTRIES // (1 + len(logs)), None):
            counts += found
        return log_z, counts

    def _each_part(
        self,
        task: Callable[[slice, Progress | None], Result],
        count: int,
        wave: int,
        progress: Progress | None,
    ) -> Iterator[Result]:
        parts = [slice(start, start + self.size) for start in range(0, count, self.size)]
        return in_waves(task, parts, self._method.threads, wave, progress)


class RowScores:
    """Scores for about so many rows, which may come a part at a time."""

    def __init__(self, planner: Planner, columns: list[int], targets: list[int], rows: int) -> None:
        settings, workers = planner.settings, workers_of(planner.settings.executor)
        # Fewer rows than workers are better taken in turn, each spreading its own slices.
        workers = workers if workers and rows >= workers.count else None
        own = (
            settings.for_a_part(workers.budget(settings.memory))
            if workers
            else settings._replace(progress=None)
        )
        self._rows, self._progress = Rows(planner.under(own), columns, targets, rows), settings.progress
        self._starts = 1 + starts_of(planner.variables.cardinalities[targets])
        self._workers, self._is_timed = workers, False
        self._broadcast: Broadcast | None = None

    def of(self, states: SmallInts, readable: Flags) -> Floats:
        """A column for each row: its log Z, and then the probability of each state of each target."""
        if not readable.all():
            scores = np.full((self._starts[-1], len(readable)), -np.inf)
            scores[:, readable] = self.of(states[:, readable], readable[readable])
            return scores
        count, workers = len(readable), self._workers.count if self._workers else 1
        if count and not self._is_timed:
            self._rows.require_time(states, workers)
            self._is_timed = True
            if self._workers:  # Only now, since timing some rows has suited the plan to them.
                self._broadcast = Broadcast(self._workers, self._rows)
        if count and self._broadcast:
            size = min(_WAVE * self._rows.size, -(-count // (TASKS_PER_WORKER * workers)))
            tasks = [(states[:, at : at + size],) for at in range(0, count, size)]
            with self._broadcast.results(Rows.log_weights, tasks, self._progress) as parts:
                scores = np.hstack(list(parts))
        else:
            scores = self._rows.log_weights(states, self._progress)
        for start, end in pairwise(self._starts.tolist()):
            scores[start:end] = normalized(scores[start:end], True, axis=0)
        return scores
