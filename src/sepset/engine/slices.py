"""Run a job as slices, here or on an executor, and fold their answers together in a fixed order."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from sepset.engine import arena
from sepset.engine.arranging import Arrangement, arrange
from sepset.engine.domain import drop_unsupported
from sepset.engine.footprint import fitted
from sepset.engine.job import BOTH_WAYS, Demand, Job, Progress, for_turn, within
from sepset.engine.refusals import refusal
from sepset.engine.run import require_precision
from sepset.planning.plan import with_extents
from sepset.runtime.threads import share_out
from sepset.runtime.workers import TASKS_PER_WORKER, Parcel, workers_of

Answer = TypeVar("Answer")

_TASK_SECONDS = 2.0
# A wave of slices on threads takes about this long, and has at least this many for each thread.
_WAVE_SECONDS, _LEAST_WAVE = 0.3, 4
_MOST_SURVEYED = 256
# A slice may take this many times its share of the work limit.
_UNEVENNESS = 2


class _Cut(NamedTuple):
    """A job and the variables that it is sliced on. Slices are numbered with the last variable fastest."""

    job: Job
    variables: tuple[int, ...]
    drops_states: bool

    def slice(self, number: int, progress: Progress | None) -> Job | None:
        """None if the zeros in the tables show the slice to have no weight."""
        job, live = self.job, self.job.domain
        domain = live._replace(extents=live.extents.copy(), states=live.states.copy())
        for variable in reversed(self.variables):
            number, state = divmod(number, int(live.extents[variable]))
            start = live.state_starts[variable]
            domain.extents[variable], domain.states[start] = 0, live.states[start + state]
        if self.drops_states and not drop_unsupported(domain, job.weights):
            return None
        return job._replace(domain=domain, settings=job.settings._replace(progress=progress))


class Slices:
    """A job that is within the work limit, cut into slices that are each within the budget.

    The slices' weights lack the factor `exp(log_scale)` that they all share, whose log might swamp the
    differences between theirs. With `drops_states`, each slice sheds the states that its zeros rule out.
    """

    def __init__(self, job: Job, demand: Demand, drops_states: bool = True) -> None:
        self._job, self._workers = job, workers_of(job.settings.executor)
        whole = with_extents(job.plan, job.domain.extents)
        self._arrangement = found = arrange(
            whole, job.settings, demand, job.weights.linear is None, self._workers
        )
        if not found.is_within(job.settings.work_limit):
            raise refusal(whole, demand, found, job.settings.work_limit)
        self.variables, self.count = found.variables, found.slices
        plan, late = found.plan, job.plan.structure.late
        if len(late) and (maximised := tuple(filter(late.__getitem__, found.variables))) != found.variables:
            # Maxima come outside sums, so each slice on the late variables is left to slice itself further.
            self.variables, self.count = maximised, math.prod(job.domain.extents[list(maximised)].tolist())
            plan = with_extents(plan, np.where(late, 0, job.domain.extents))
        weights, self.log_scale = job.weights.without_scale()
        # A slice may yet find that it must run in logs, and the others are then likely to as well.
        share = min(1, _UNEVENNESS * (self._workers.count if self._workers else found.at_once) / self.count)
        settings = found.settings_of_a_slice(job.settings)._replace(
            work_limit=share * job.settings.work_limit
        )
        part = Job(plan, weights, job.domain, settings, is_slice=True)
        self._cut = _Cut(part, self.variables, drops_states and bool(self.variables))
        self._parcel = Parcel(self._workers, self._cut) if self._workers else None

    def fold(
        self,
        ask: Callable[[Job, int], Answer | None],
        merge: Callable[[Answer, Answer], Answer],
        numbers: Sequence[int] | None = None,
        since: float = 0.0,
        until: float = 1.0,
    ) -> Answer | None:
        """Merge what `ask` makes of each slice and its number. None stands for no weight.

        Both functions must pickle, and `merge` may write to its first argument. Progress is reported as
        running from `since` to `until`.
        """
        numbers = range(self.count) if numbers is None else numbers
        progress = within(self._job.settings.progress, since, until)
        if self._parcel is None and self._arrangement.at_once == 1:
            return _fold(self._cut, ask, merge, numbers, progress)
        if self._parcel is None:
            with arena.holding():
                return _merged(self._side_by_side(ask, merge, numbers, progress), merge)
        per_worker = max(TASKS_PER_WORKER, self._arrangement.seconds / _TASK_SECONDS)
        count = min(len(numbers), int(per_worker * self._parcel.workers.count))
        bounds = pairwise(len(numbers) * task // max(1, count) for task in range(count + 1))
        tasks = [(ask, merge, numbers[start:end]) for start, end in bounds]
        with self._parcel.results(_fold, tasks, progress) as answers:
            return _merged(answers, merge)

    def _side_by_side(
        self,
        ask: Callable[[Job, int], Answer | None],
        merge: Callable[[Answer, Answer], Answer],
        numbers: Sequence[int],
        progress: Progress | None,
    ) -> Iterator[Answer | None]:
        """In waves, so that few answers wait to be merged, and progress is reported from this thread."""
        threads = self._arrangement.at_once
        size = threads * max(
            _LEAST_WAVE, int(_WAVE_SECONDS / self._arrangement.seconds * self.count / threads)
        )
        for start in range(0, len(numbers), size):
            wave = numbers[start : start + size]
            step = -(-len(wave) // (threads * _LEAST_WAVE))
            tasks = [(self._cut, ask, merge, wave[at : at + step]) for at in range(0, len(wave), step)]
            yield from share_out(_fold, tasks, threads)
            if progress:
                progress(min(1.0, (start + size) / len(numbers)))

    def require_precision(self, log_total: float) -> None:
        """Refuse to weigh slices against each other by logs so large that their differences were rounded."""
        if not self._job.is_slice and log_total > -math.inf:
            require_precision(abs(log_total))


def peak_bytes(job: Job, found: Arrangement) -> int:
    """The memory that marginals will take, which is less than arranged where zeros thin out the slices."""
    if not (found.variables and job.weights.entries_near_zeros and found.is_within(job.settings.work_limit)):
        return found.bytes
    cut, peak = _Cut(job, found.variables, drops_states=True), 0
    _, memory, threads, *_ = found.settings_of_a_slice(job.settings)
    for number in Random(0).sample(range(found.slices), min(found.slices, _MOST_SURVEYED)):
        if part := cut.slice(number, None):
            tape = fitted(found.plan, part.domain.extents, threads, False, BOTH_WAYS, memory or 0)
            peak = max(peak, found.at_once * tape.bytes if tape else found.bytes)
    return peak or found.bytes


def _fold(
    cut: _Cut,
    ask: Callable[[Job, int], Answer | None],
    merge: Callable[[Answer, Answer], Answer],
    numbers: Sequence[int],
    progress: Progress | None = None,
) -> Answer | None:
    def answer(done: int) -> Answer | None:
        report = for_turn(progress, done, len(numbers))
        if job := cut.slice(numbers[done], report):
            return ask(job, numbers[done])
        if report:
            report(1.0)
        return None

    with arena.holding():
        return _merged(map(answer, range(len(numbers))), merge)


def _merged(answers: Iterable[Answer | None], merge: Callable[[Answer, Answer], Answer]) -> Answer | None:
    total = None
    for answer in answers:
        if answer is not None:
            total = answer if total is None else merge(total, answer)
    return total
