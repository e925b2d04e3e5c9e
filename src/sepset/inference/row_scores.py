"""The numbers for rows of states: in blocks or one at a time, on threads or on an executor."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepset.engine.job import Progress, for_turn
from sepset.inference.conditioned import Conditioned
from sepset.inference.jobs import Solver, side_by_side
from sepset.inference.row_blocks import RowBlocks, plan_blocks
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.runtime.arrays import Flags, Floats, SmallInts, starts_of
from sepset.runtime.threads import share_out
from sepset.runtime.workers import TASKS_PER_WORKER, Parcel, workers_of

# The most rows between reports of progress, and in one task: of those taken in blocks, and of the others.
_QUICK_ROWS, _SLOW_ROWS = 1 << 15, 256


class _Method(NamedTuple):
    solver: Solver
    columns: list[int]
    targets: list[int]
    blocks: RowBlocks | None

    def scores(self, states: SmallInts, readable: Flags, progress: Progress | None = None) -> Floats:
        return (
            self._in_blocks(self.blocks, states) if self.blocks else self._singly(states, readable, progress)
        )

    def _in_blocks(self, blocks: RowBlocks, states: SmallInts) -> Floats:
        logs = blocks.log_weights(states)
        starts = 1 + starts_of(self.solver.variables.cardinalities[self.targets])
        with np.errstate(all="ignore"):
            for start, end in pairwise(starts.tolist()):
                weights = logs[start:end]
                np.exp(weights - weights.max(axis=0), out=weights)
                weights /= weights.sum(axis=0)
        return logs

    def _singly(self, states: SmallInts, readable: Flags, progress: Progress | None) -> Floats:
        starts, variables = self.solver.variables.state_starts, np.array(self.columns, np.int64)
        wanted = [state for target in self.targets for state in range(starts[target], starts[target + 1])]
        scores = np.full((1 + len(wanted), len(readable)), -np.inf)

        def score_row(row: int, solver: Solver = self.solver) -> None:
            seen = np.flatnonzero(states[:, row] >= 0)
            observed = dict(zip(variables[seen].tolist(), states[seen, row].tolist(), strict=True))
            if found := Conditioned(solver, Evidence(observed, {}, {})).weigh(self.targets):
                scores[0, row], scores[1:, row] = found[0], found[1][wanted]

        rows, settings = np.flatnonzero(readable).tolist(), self.solver.settings
        if (job := self.solver.known_job()) and side_by_side(job.plan, settings) > 1:
            share_out(score_row, [(row,) for row in rows], settings.threads)
            return scores
        for done, row in enumerate(rows):
            part = for_turn(progress, done, len(rows))
            score_row(row, self.solver.under(settings._replace(progress=part)) if part else self.solver)
        return scores


class RowScores:
    """Plans for about so many rows that have states for the variables `columns`."""

    def __init__(self, solver: Solver, columns: list[int], targets: list[int], rows: int) -> None:
        settings = solver.settings
        workers = workers_of(settings.executor)
        # Fewer rows than workers are better taken in turn, each spreading its own slices.
        workers = workers if workers and rows >= workers.count else None
        own = (
            settings.for_a_part(workers.budget(settings.memory))
            if workers
            else settings._replace(progress=None)
        )
        if (blocks := plan_blocks(solver.under(own), columns, targets, rows)) is None and rows:
            solver.job(NO_EVIDENCE)  # Plan once for the tree, and not on each thread or worker.
        solver = solver.under(own)
        self._method, self._progress = _Method(solver, columns, targets, blocks), settings.progress
        self._parcel = Parcel(workers, self._method) if workers else None

    def of(self, states: SmallInts, readable: Flags) -> Floats:
        """A column for each row: its log Z, and then the probability of each state of each target."""
        count, progress = len(readable), self._progress
        if count == 0 or not (self._parcel or progress):
            return self._method.scores(states, readable)
        size = _QUICK_ROWS if self._method.blocks else _SLOW_ROWS
        if self._parcel:
            size = min(size, -(-count // (TASKS_PER_WORKER * self._parcel.workers.count)))
        parts = [(states[:, at : at + size], readable[at : at + size]) for at in range(0, count, size)]
        if self._parcel:
            with self._parcel.results(_Method.scores, parts, progress) as scores:
                return np.hstack(list(scores))
        found = []
        for done, part in enumerate(parts):
            report = for_turn(progress, done, len(parts))
            found.append(self._method.scores(*part, report))
            if report:
                report(1.0)
        return np.hstack(found)
