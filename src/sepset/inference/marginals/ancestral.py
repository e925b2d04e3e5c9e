"""Marginals in a Bayesian network that is too wide as a whole, each from its own ancestors."""

import math
from collections.abc import Iterator

import numpy as np

from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.refusals import refusal, require_time
from sepset.engine.job import BOTH_WAYS, Job
from sepset.engine.questions import StateProbabilities
from sepset.inference.conditioned import Conditioned
from sepset.inference.planner import ONE_OFF
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.model import scopes_of
from sepset.model.tables import runs
from sepset.planning.cost import BRIEF, LONGEST_SEARCH, PER_PIECE, greedy_seconds, run_seconds
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.progress import within

# The first group of targets that is tried has twice this many.
_FIRST_PART = 8


def seconds_within_limits(job: Job) -> float:
    """The time of a job's marginals, in slices if need be, or infinity if it would be refused."""
    found = arrange(job)
    return found.seconds if found.is_within(job.settings.work_limit) else math.inf


def write_marginals(given: Conditioned, job: Job | None, targets: Ints, probabilities: Floats) -> None:
    """Write some variables' marginals from one job."""
    variables = given.planner.variables
    states = runs(variables.state_starts[targets], variables.cardinalities[targets])
    probabilities[states] = given.possible(StateProbabilities(targets)(job)).value[states]


class Pieces:
    """Groups of targets that are narrow with their ancestors. Estimating their time is what finds them."""

    def __init__(self, given: Conditioned, targets: list[int] | None) -> None:
        self._groups: list[Ints] = []
        self._given, self._least = given, 0.0
        self._refused: Job | None = None
        self._steps = self._divide(slice(None) if targets is None else targets)

    def take_less_than(self, longest: float) -> bool:
        """True if running the groups separately takes under `longest` seconds.

        Raises `TooWideError` if they are over the work limit.
        """
        while self._least < longest:
            require_time(
                self._least, self._given.planner.settings, "Finding each marginal from its own ancestors"
            )
            if (least := next(self._steps, None)) is None:
                return True
            self._least = least
        if self._refused and longest == math.inf:
            raise refusal(self._refused, BOTH_WAYS, arrange(self._refused))
        return False

    def write(self, probabilities: Floats) -> None:
        """Write the targets' marginals, once `take_less_than` has been true."""
        planner, count = self._given.planner, len(self._groups)
        for at, variables in enumerate(self._groups):
            # Each is planned again, since their jobs together would take more memory than the model.
            job = planner.planned_job(self._given.evidence, targets=variables.tolist())
            report = within(planner.settings.progress, at / count, (at + 1) / count)
            job = job and job._replace(settings=job.settings._replace(progress=report))
            write_marginals(self._given, job, variables, probabilities)

    def _divide(self, targets: list[int] | slice) -> Iterator[float]:
        """Yields the time so far. A piece is some of the lowest targets, with their ancestors."""
        planner, evidence = self._given.planner, self._given.evidence
        tables, limit = scopes_of(planner.model).tables, planner.settings.work_limit
        is_waiting = np.zeros(len(tables.sizes), np.bool_)
        is_waiting[targets] = True
        families = tables.select(is_waiting[children_of(tables)])
        parents = np.delete(families.scopes, families.scope_starts[1:] - 1)
        lowest = np.flatnonzero(is_waiting & ~ancestors(tables, parents.tolist())).tolist()
        shared, seconds = self._plan([])
        yield min(shared, LONGEST_SEARCH, limit)

        def are_worth_joining(count: int, together: float) -> bool:
            return together <= (seconds_alone + shared) * (1 + count / 4)

        # Parts start small, since even a greedy plan of a hopeless one is slow to make.
        size, seconds_alone = _FIRST_PART, seconds
        while size < len(lowest):
            running, planning = self._plan(lowest[: 2 * size])
            yield (seconds := seconds + planning)
            if not are_worth_joining(2 * size, running):
                break
            size *= 2
        parts = [lowest[at : at + size] for at in reversed(range(0, len(lowest), size))]
        while parts:
            running, planning = self._plan(part := parts.pop())
            if len(part) > 1 and not are_worth_joining(len(part), running):
                parts += [part[len(part) // 2 :], part[: len(part) // 2]]
                yield (seconds := seconds + planning)
                continue
            if running > BRIEF or planner.settings.memory:
                yield min(seconds + min(running, LONGEST_SEARCH), limit)
                running = self._arranged(part)
            yield (seconds := seconds + running + 2 * planning)
            piece = np.flatnonzero(is_waiting & ancestors(tables, [*part, *evidence.variables()]))
            if len(piece):
                self._groups.append(piece)
            is_waiting[piece] = False

    def _plan(self, part: list[int]) -> tuple[float, float]:
        """The time of running a greedy plan for some targets whole, and of making it."""
        planner = self._given.planner
        job = planner.planned_job(self._given.evidence, targets=part, runs=0)
        planning = PER_PIECE + greedy_seconds(len(planner.tables.sizes) // 20, 0)
        if job is None:
            return 0.0, planning
        return run_seconds(job.plan.work), planning + greedy_seconds(job.plan.step_count, 0)

    def _arranged(self, part: list[int]) -> float:
        """The time of a part within the limits, by a greedy plan or else by an annealed one."""
        for runs_worth in (0, ONE_OFF):
            job = self._given.planner.planned_job(self._given.evidence, targets=part, runs=runs_worth)
            if (seconds := seconds_within_limits(job) if job else 0.0) < math.inf:
                return seconds
        self._refused = job
        return math.inf
