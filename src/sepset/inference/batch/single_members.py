"""Take the members of a batch one at a time, each as an ordinary job."""

import math
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.engine.execution.arranging import arrange, side_by_side
from sepset.engine.execution.driver import Answer, Question
from sepset.engine.execution.refusals import refusal, require_time
from sepset.engine.job import Job, swapped
from sepset.engine.questions import BestStates, FactorProbabilities, TopStates, Total
from sepset.inference.batch.members import Members
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.planning.cost import WORTH_A_THREAD
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError
from sepset.runtime.progress import Progress
from sepset.runtime.threads import in_waves

_MOST_EXAMPLES, _MEMBERS_PER_THREAD = 8, 4
# A lead in log weight that leaves the others no probability, and the share of it that rounding may take.
_DECISIVE_LEAD, _ROUNDING = 750.0, 1e-9


class SingleMembers:
    """Does what `MemberBlocks` does, for any model and any numbers. The planner's tables are all ones."""

    def __init__(self, planner: Planner, decodes: bool) -> None:
        self._planner, self._decodes = planner, decodes
        self.question: Question[Any] = BestStates() if decodes else FactorProbabilities(planner.tables.sizes)

    def job(self, evidence: Evidence) -> Job:
        """With no zeros, no evidence is impossible."""
        job = self._planner.job(evidence)
        assert job is not None
        return job

    def run(
        self,
        members: Members,
        numbers: list[int],
        logs: Floats,
        rows: NDArray[Any],
        progress: Progress | None,
    ) -> list[int]:
        """Fill in the answers of some members. Returns those whose logs are too huge to be compared."""
        settings, threads = (
            self._planner.settings,
            self._check_limits(members, numbers) if len(numbers) > 1 else 1,
        )
        if threads > 1:
            settings = settings.for_a_part(settings.memory and settings.memory // threads)._replace(threads=1)

        def task(member: int, report: Progress | None) -> bool:
            job = self.job(members.evidence(member))._replace(settings=settings._replace(progress=report))
            logs[member], row = self._answer(job, members.logs[member].astype(np.float64))
            if row is not None:
                rows[member] = row
            return row is None and logs[member] != -math.inf

        refusals = in_waves(task, numbers, threads, _MEMBERS_PER_THREAD * threads, progress)
        return [member for member, is_refused in zip(numbers, refusals, strict=True) if is_refused]

    def _check_limits(self, members: Members, numbers: list[int]) -> int:
        """Refuse work that is over the limits, judging by a few members. Returns how many to run at once."""
        examples = numbers[:: -(-len(numbers) // _MOST_EXAMPLES)] if len(members.columns) else numbers[:1]
        settings, seconds, threads = self._planner.settings, 0.0, self._planner.settings.threads
        for job in map(self.job, map(members.evidence, examples)):
            found = arrange(job, demand := self.question.demand(job))
            if not found.is_within(settings.work_limit):
                raise refusal(job, demand, found)
            seconds += found.seconds / len(examples)
            threads = min(threads, side_by_side(job) if found.seconds > WORTH_A_THREAD else 1)
        require_time(len(numbers) * seconds / threads, settings, f"A batch of {members.count:,}")
        return threads

    def _answer(self, job: Job, logs: Floats) -> Answer[Any]:
        """NaN if a sum of logs may have overflowed, unless it was only that of a state with no weight."""
        limit = sys.float_info.max / (2 * len(job.weights.tables.sizes) + 1)
        if logs.max(initial=0) > limit:
            return Answer(math.nan, None)
        try:
            answer = self.question(swapped(job, logs))
        except (ModelError, OverflowError):
            answer = self._with_huge_logs(job, logs)
        if answer.log_weight == -math.inf and (logs[is_possible := np.isfinite(logs)] < -limit).any():
            support = Total()(swapped(job, np.where(is_possible, 0.0, -math.inf)))
            return answer if support.log_weight == -math.inf else Answer(math.nan, None)
        return answer

    def _with_huge_logs(self, job: Job, logs: Floats) -> Answer[Any]:
        """Rounding does no harm if one assignment is far ahead of all others, and so has all the weight."""
        tables, cardinalities, best_two = job.weights.tables, job.domain.cardinalities, TopStates(2)
        best_two.compares = False
        with np.errstate(over="ignore"):  # With no log above zero, no sum of them cancels.
            largest = np.maximum(np.maximum.reduceat(logs, tables.value_starts), np.finfo(float).min)
            ranked = best_two(swapped(job, logs - largest.repeat(tables.sizes))).value
        if not ranked:
            return Answer(-math.inf, None)
        (best, states), second = ranked[0], ranked[1][0] if len(ranked) > 1 else -math.inf
        if best - second > _DECISIVE_LEAD + np.log(cardinalities).sum() + _ROUNDING * abs(best):
            certain = self.job(Evidence(dict(enumerate(states.tolist())), {}, {}))
            score = tables._replace(values=logs).log_score(cardinalities, states)
            return Answer(score, self.question(certain).value)
        if not self._decodes:
            with suppress(ModelError, OverflowError):  # Z alone needs no states to be told apart.
                return Total()(swapped(job, logs))
        return Answer(math.nan, None)
