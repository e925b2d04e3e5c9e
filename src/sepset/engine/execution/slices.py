"""Run a job as slices, here or on an executor, and fold their answers together in a fixed order."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from random import Random
from typing import NamedTuple, TypeVar

import numpy as np

from sepset.engine.domain import drop_unsupported, slice_of
from sepset.engine.execution import arena
from sepset.engine.execution.arranging import Arrangement
from sepset.engine.execution.refusals import refusal
from sepset.engine.job import BOTH_WAYS, Demand, Job
from sepset.engine.tape.footprint import within_budget
from sepset.planning.contraction_tree import with_extents
from sepset.planning.cost import BRIEF
from sepset.runtime.progress import Progress, within
from sepset.runtime.threads import in_waves
from sepset.runtime.workers import TASKS_PER_WORKER, Broadcast

Result = TypeVar("Result")

_TASK_SECONDS = 2.0
# A wave on threads has this many tasks for each.
_TASKS_PER_THREAD = 4
_MOST_SURVEYED = 256
# A slice may take this many times its share of the work limit.
_UNEVENNESS = 2


class _Slicer(NamedTuple):
    """A job and the variables that it is sliced on."""

    job: Job
    variables: tuple[int, ...]
    drops_states: bool

    def slice(self, number: int, progress: Progress | None) -> Job | None:
        """The job of slice `number`, or None if the tables' zeros leave it no weight."""
        job, domain = self.job, slice_of(self.job.domain, self.variables, number)
        if self.drops_states and not drop_unsupported(domain, job.weights):
            return None
        return job._replace(domain=domain, settings=job.settings._replace(progress=progress))


class Slices:
    """A job that is within the work limit, cut into slices that are each within the budget."""

    def __init__(self, job: Job, demand: Demand, found: Arrangement) -> None:
        if not found.is_within(job.settings.work_limit):
            raise refusal(job, demand, found)
        self.job, self._arrangement = job, found
        plan, variables, extents = found.plan, found.variables, job.domain.extents
        is_maximised = job.free_map_variables()
        if is_maximised.any() and not is_maximised[list(variables)].all():
            # Maxima come outside sums, so each slice on the MAP variables is left to slice itself further.
            variables = tuple(variable for variable in variables if is_maximised[variable])
            plan = with_extents(plan, np.where(is_maximised, 0, extents))
        self._count = math.prod(extents[list(variables)].tolist())
        # A slice may yet find that it must run in logs, and the others are then likely to as well.
        at_once = found.workers.count if found.workers else found.at_once
        share = min(1, _UNEVENNESS * at_once / (self._count * found.share_left))
        settings = found.settings_of_a_slice(job.settings)._replace(
            work_limit=share * job.settings.work_limit
        )
        part = Job(plan, job.weights, job.domain, settings, is_slice=True)
        self._slicer = _Slicer(part, variables, demand.drops_states and bool(variables))
        self._broadcast = Broadcast(found.workers, self._slicer) if found.workers else None

    def fold(
        self,
        ask: Callable[[Job | None, int], Result],
        merge: Callable[[Iterable[Result]], Result],
        numbers: Sequence[int] | None = None,
        since: float = 0.0,
        until: float = 1.0,
    ) -> Result:
        """Call `ask(job, number)` on each slice, and `merge` the results. Both functions must pickle.

        Progress is reported as running from `since` to `until`.
        """
        numbers = range(self._count) if numbers is None else numbers
        progress, threads = within(self.job.settings.progress, since, until), self._arrangement.at_once
        if self._broadcast:
            per_worker = max(TASKS_PER_WORKER, self._arrangement.seconds / _TASK_SECONDS)
            tasks = [
                (ask, merge, part) for part in _split(numbers, per_worker * self._broadcast.workers.count)
            ]
            with self._broadcast.results(_fold, tasks, progress) as answers:
                return merge(answers)
        wave, fold = threads * _TASKS_PER_THREAD, partial(_fold, self._slicer, ask, merge)
        parts = _split(numbers, wave * max(1, self._arrangement.seconds / BRIEF) if threads > 1 else 1)
        with arena.holding():
            return merge(in_waves(fold, parts, threads, wave, progress))


def _split(numbers: Sequence[int], most: float) -> list[Sequence[int]]:
    count = max(1, min(len(numbers), int(most)))
    return [
        numbers[start:end] for start, end in pairwise(len(numbers) * at // count for at in range(count + 1))
    ]


def peak_bytes(job: Job, found: Arrangement) -> int:
    """The memory that marginals will take, which is less than arranged where zeros thin out the slices."""
    if not (found.variables and job.weights.entries_near_zeros and found.is_within(job.settings.work_limit)):
        return found.bytes
    slicer, peak = _Slicer(job, found.variables, drops_states=True), 0
    settings = found.settings_of_a_slice(job.settings)
    for number in Random(0).sample(range(found.slices), min(found.slices, _MOST_SURVEYED)):
        if part := slicer.slice(number, None):
            tape = within_budget(
                found.plan, part.domain.extents, settings.threads, BOTH_WAYS, settings.memory or 0
            )
            peak = max(peak, found.at_once * tape.bytes if tape else found.bytes)
    return peak or found.bytes


def _fold(
    slicer: _Slicer,
    ask: Callable[[Job | None, int], Result],
    merge: Callable[[Iterable[Result]], Result],
    numbers: Sequence[int],
    progress: Progress | None = None,
) -> Result:
    def answer(number: int, report: Progress | None) -> Result:
        return ask(slicer.slice(number, report), number)

    with arena.holding():
        return merge(in_waves(answer, numbers, 1, 1, progress))
