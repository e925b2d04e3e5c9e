"""Take cases one at a time, each as an ordinary query."""

import math
from itertools import pairwise

import numpy as np

from sepset.engine.execution.arranging import arrange, side_by_side
from sepset.engine.job import Job
from sepset.engine.questions import FactorProbabilities, StateProbabilities
from sepset.engine.weights import Weights
from sepset.inference.planner import QUICK, Planner
from sepset.model.evidence import Evidence
from sepset.planning.cost import PER_FINDING, arithmetic_seconds
from sepset.runtime.arrays import Floats, Ints, SmallInts, starts_of
from sepset.runtime.progress import Progress
from sepset.runtime.threads import in_waves

_ROWS_IN_A_TASK, _MOST_SURVEYED = 16, 8
# The search for a plan takes this share of the cases' time.
_SEARCH_SHARE = 0.15


class SingleRows:
    """Does what `RowBlocks` does, for any model. Short queries run side by side, on so many `threads`."""

    size = _ROWS_IN_A_TASK

    def __init__(self, planner: Planner, columns: list[int], targets: list[int], runs: int) -> None:
        self._columns, self._targets = np.array(columns, np.int64), targets
        starts = planner.variables.state_starts
        self._wanted = np.array(
            [state for at in targets for state in range(starts[at], starts[at + 1])], np.intp
        )
        self._given_planner, self._runs = planner, runs
        # Evidence can take so much out of a brief job that a long search would cost more than all the cases.
        self._use(planner.quick())

    def _use(self, planner: Planner) -> None:
        self._planner = planner
        general = planner.general_job()  # Planned now, and so not on each thread or worker.
        self.threads = side_by_side(general) if general else 1
        self._prepared = planner.prepared(shares_steps=self.threads == 1)

    def survey(self, states: SmallInts) -> float:
        """Suit the method to a few of some cases, whose evidence takes work away. Returns their mean time."""
        examples = states[:, :: -(-states.shape[1] // _MOST_SURVEYED)]
        findings = self._findings(examples)
        self._prepared = self._prepared and self._prepared.suited_to(findings)
        if self._prepared and (general := self._planner.general_job()):
            left = self._prepared.seconds(findings) / arithmetic_seconds(general.plan.work)
            if (runs := _SEARCH_SHARE * self._runs * left) > 4 * QUICK:
                self._use(self._given_planner.for_runs(4 ** int(math.log(runs, 4))))  # Rounded, for reuse.
                self._prepared = self._prepared and self._prepared.suited_to(findings)
        jobs = list(map(self._job_to_sum, examples.T))
        # A case that is too wide is refused for that when its turn comes.
        found = [arrange(job) for job in jobs if job]
        seconds = sum(each.seconds for each in found if each.is_within(self._planner.settings.work_limit))
        return seconds / len(jobs) + PER_FINDING * len(self._columns)

    def log_weights(self, states: SmallInts, progress: Progress | None) -> Floats:
        """A column for each case: its log Z, and then the log weight of each state of each target."""
        targets, findings = np.array(self._targets, np.int64), self._findings(states)

        def weigh(row: int, report: Progress | None) -> tuple[float, Floats]:
            if self._prepared and (answer := self._prepared.marginals(findings[row], targets)):
                return answer
            job = self._job_to_sum(states[:, row])
            return StateProbabilities(targets)(
                job and job._replace(settings=job.settings._replace(progress=report))
            )

        logs = np.zeros((1 + len(self._wanted), states.shape[1]))
        for row, (log_z, probabilities) in enumerate(in_waves(weigh, range(states.shape[1]), 1, 1, progress)):
            logs[0, row], logs[1:, row] = log_z, probabilities[self._wanted] if log_z > -math.inf else 0
        with np.errstate(divide="ignore"):
            np.log(logs[1:], out=logs[1:])
        return logs

    def expected_counts(self, logs: Floats, states: SmallInts, weights: Floats) -> tuple[Floats, Floats]:
        """As `RowBlocks.expected_counts`."""
        question = FactorProbabilities(self._planner.tables.sizes)
        tables = Weights(self._planner.tables._replace(values=logs))
        log_z, counts = np.empty(len(weights)), np.zeros(len(logs))
        for case, cells in enumerate(states.T):
            job = self._planner.job(self._evidence(cells))
            log_z[case], marginals = question(job and job._replace(weights=tables))
            if log_z[case] > -math.inf:
                counts += weights[case] * marginals
        return log_z, counts

    def _findings(self, states: SmallInts) -> list[Ints]:
        """For each case, each observed variable and then its state."""
        pairs = np.empty((states.shape[1], len(self._columns), 2), np.int64)
        pairs[..., 0], pairs[..., 1] = self._columns, states.T
        is_seen = pairs[..., 1] >= 0
        flat = pairs[is_seen].ravel()
        return [flat[start:end] for start, end in pairwise(starts_of(2 * is_seen.sum(axis=1)).tolist())]

    def _job_to_sum(self, cells: SmallInts) -> Job | None:
        return self._planner.job_to_sum(self._evidence(cells), self._targets)[0]

    def _evidence(self, cells: SmallInts) -> Evidence:
        seen = np.flatnonzero(cells >= 0)
        return Evidence(dict(zip(self._columns[seen].tolist(), cells[seen].tolist(), strict=True)), {}, {})
