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
from sepset.planning.cost import BRIEF, LONGEST_SEARCH, greedy_seconds, run_seconds
from sepset.planning.search import search
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.progress import within

# A job of less than so many seconds is not divided, in one query and in those of a tree.
_WORTH_DIVIDING, _WORTH_DIVIDING_AGAIN = 0.05, 0.5
# Python takes so long for each piece, and the first that is tried has twice so many targets.
_PER_PIECE, _FIRST_PART = 300e-6, 8
# A costly greedy plan is seldom annealed and run in less than this share of its own time.
_ANNEALING_SHARE = 0.2
# Trying pieces takes as long as this many of the quickest greedy plans for the whole.
_PLANS_OF_PIECES = 40


def marginals(given: Conditioned, targets: list[int] | None = None) -> Floats:
    """As `Conditioned.marginals`, in one run unless several smaller ones are quicker."""
    planner = given.planner
    if not planner.model.is_bayesian or given.probabilities is not None or planner.is_brief():
        return given.marginals(targets)
    probabilities, done = np.zeros(planner.variables.state_starts[-1]), set[int]()
    if planner.gate_places:
        from sepset.inference.marginals.childless_gates import write_childless

        targets = list(range(len(planner.model.variables))) if targets is None else targets
        done = write_childless(given, targets, probabilities)
    if targets is not None and len(targets) == 1 and not done:
        return given.marginals(targets)
    rest = None if targets is None else sorted({*targets} - done)
    job, pieces = _job_or_pieces(given, rest)
    if rest is None and not pieces:
        return given.marginals()
    groups = pieces or [np.array(rest, np.int64)]
    for at, variables in enumerate(groups):
        if pieces:  # Planned again, since their jobs together would take more memory than the model.
            job = planner.planned_job(given.evidence, targets=variables.tolist())
        report = within(planner.settings.progress, at / len(groups), (at + 1) / len(groups))
        job = job and job._replace(settings=job.settings._replace(progress=report))
        found = given.possible(StateProbabilities(variables)(job))
        states = runs(planner.variables.state_starts[variables], planner.variables.cardinalities[variables])
        probabilities[states] = found.value[states]
    return probabilities


def _job_or_pieces(given: Conditioned, targets: list[int] | None) -> tuple[Job | None, list[Ints] | None]:
    """The one job for some targets or for all, and any groups of them that are quicker apart.

    Annealing or slicing a costly plan takes seconds, so each is done only if the pieces would take longer.
    """
    planner, limit, pieces = given.planner, given.planner.settings.work_limit, None
    if given.job or planner.is_reused or planner.gate_places or planner.settings.order is not None:
        job = given.whole_job() if targets is None else given.job_to_sum(targets)[0]
    elif job := planner.planned_job(given.evidence, targets=targets, runs=0):
        if _is_worth_dividing(job, _WORTH_DIVIDING):
            pieces, seconds = _Pieces(given, targets), run_seconds(job.plan.work)
            if pieces.take_less_than(min(_ANNEALING_SHARE * seconds, LONGEST_SEARCH, limit)):
                return job, pieces.found
        job = job._replace(plan=search(job.plan.hypergraph, ONE_OFF, start=job.plan))
        given.job = job if targets is None else None
        if pieces is None:
            return job, None
    # A tree's queries are many, and each would pay for a trial of pieces that fails.
    least = _WORTH_DIVIDING_AGAIN if planner.is_reused else _WORTH_DIVIDING
    if job is None or not _is_worth_dividing(job, least) or (targets is not None and len(targets) < 2):
        return job, None
    if (whole := arrange(job, may_slice=False)).seconds <= least and whole.is_within(limit):
        return job, None
    pieces = pieces or _Pieces(given, targets)
    is_quicker = pieces.take_less_than(min(whole.seconds, limit)) or (
        not whole.is_within(limit) and pieces.take_less_than(_seconds(job))
    )
    return job, pieces.found if is_quicker else None


def _is_worth_dividing(job: Job, least: float) -> bool:
    """Pieces are planned anew, so they gain nothing on a job that is only long, and not wide."""
    return run_seconds(job.plan.work) > least + _PLANS_OF_PIECES * greedy_seconds(job.plan.step_count, 0)


def _seconds(job: Job) -> float:
    found = arrange(job)
    return found.seconds if found.is_within(job.settings.work_limit) else math.inf


class _Pieces:
    """Groups of targets that are narrow with their ancestors. They are `found` as they are costed."""

    def __init__(self, given: Conditioned, targets: list[int] | None) -> None:
        self.found: list[Ints] = []
        self._given, self._least = given, 0.0
        self._refused: Job | None = None
        self._steps = self._divide(slice(None) if targets is None else targets)

    def take_less_than(self, longest: float) -> bool:
        """Whether they do. With no limit, they are refused here if they are over the work limit."""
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
            self.found += [piece] * bool(len(piece))
            is_waiting[piece] = False

    def _plan(self, part: list[int]) -> tuple[float, float]:
        """The time of running a greedy plan for some targets whole, and of making it."""
        planner = self._given.planner
        job = planner.planned_job(self._given.evidence, targets=part, runs=0)
        planning = _PER_PIECE + greedy_seconds(len(planner.tables.sizes) // 20, 0)
        if job is None:
            return 0.0, planning
        return run_seconds(job.plan.work), planning + greedy_seconds(job.plan.step_count, 0)

    def _arranged(self, part: list[int]) -> float:
        """The time of a part within the limits, by a greedy plan or else by an annealed one."""
        for runs_worth in (0, ONE_OFF):
            job = self._given.planner.planned_job(self._given.evidence, targets=part, runs=runs_worth)
            if (seconds := _seconds(job) if job else 0.0) < math.inf:
                return seconds
        self._refused = job
        return math.inf
