"""Choose the route to some marginals, by comparing the routes' estimates.

The routes are one job, a job for each group of targets with its ancestors, the means of noisy gates that
have no children, and a binary decision diagram of logic gates. A better plan is searched for only if its
route may still win.
"""

import math

import numpy as np

from sepset.engine.execution.arranging import arrange, fits_whole
from sepset.engine.job import Job
from sepset.inference.conditioned import Conditioned
from sepset.inference.marginals.ancestral import Pieces, seconds_within_limits, write_marginals
from sepset.inference.planner import annealed
from sepset.planning.cost import BRIEF, LONGEST_SEARCH, PER_PLANNED_FACTOR, greedy_seconds, run_seconds
from sepset.runtime.arrays import Floats

# A job is not divided if it takes under this many seconds: in one query, and in those of a tree.
_WORTH_DIVIDING, _WORTH_DIVIDING_AGAIN = 0.05, 0.5
# A costly greedy plan is seldom annealed and run in less than this share of its own time.
_ANNEALING_SHARE = 0.2
# Trying pieces takes as long as this many of the quickest greedy plans for the whole.
_PLANS_OF_PIECES = 40


def marginals(given: Conditioned, targets: list[int] | None = None) -> Floats:
    """The probability of every state, or at least of the targets' states, by the quickest route."""
    planner = given.planner
    if given.probabilities is not None or planner.is_brief() or not planner.model.is_bayesian:
        return given.marginals(targets)
    probabilities, done = np.zeros(planner.variables.state_starts[-1]), set[int]()
    if planner.gates:
        from sepset.inference.marginals.childless_gates import ChildlessGates

        targets = list(range(len(planner.model.variables))) if targets is None else targets
        gates = ChildlessGates(given, targets)
        if gates.seconds < math.inf and not _whole_takes_less_than(given, gates.seconds):
            done = gates.write(probabilities)
    if targets is not None and len(targets) == 1 and not done:
        return given.marginals(targets)
    if by_diagram := given.by_diagram(targets):
        return given.possible(by_diagram).value
    rest = None if targets is None else sorted({*targets} - done)
    route = _job_or_pieces(given, rest)
    if isinstance(route, Pieces):
        route.write(probabilities)
    elif rest is None:
        return given.marginals()
    else:
        write_marginals(given, route, np.array(rest, np.int64), probabilities)
    return probabilities


def _whole_takes_less_than(given: Conditioned, seconds: float) -> bool:
    """True if one run over the whole network is quicker than `seconds`, and planning it is too."""
    if seconds < PER_PLANNED_FACTOR * len(given.planner.tables.sizes):
        return False
    job = given.job or given.planner.job(given.evidence, runs=0)
    if job is None or (whole := run_seconds(job.plan.work)) > seconds or not fits_whole(job):
        return False
    if whole < BRIEF:  # Annealing would gain little.
        given.keep(job)
    return True


def _job_or_pieces(given: Conditioned, targets: list[int] | None) -> Job | Pieces | None:
    """The one job for some targets or for all, unless groups of them are quicker apart.

    Annealing or slicing a costly plan takes seconds, so each is done only if the pieces would take longer.
    """
    planner, limit, pieces = given.planner, given.planner.settings.work_limit, None
    if given.job or planner.is_reused or planner.gates or planner.settings.order is not None:
        job = given.whole_job() if targets is None else given.job_to_sum(targets)[0]
    elif job := planner.planned_job(given.evidence, targets=targets, runs=0):
        if _is_worth_dividing(job, _WORTH_DIVIDING):
            pieces, annealing = Pieces(given, targets), _ANNEALING_SHARE * run_seconds(job.plan.work)
            if pieces.take_less_than(min(annealing, LONGEST_SEARCH, limit)):
                return pieces
        job = annealed(job)
        if targets is None:
            given.keep(job)
        if pieces is None:
            return job
    # A tree's queries are many, and each would pay for a trial of pieces that fails.
    least = _WORTH_DIVIDING_AGAIN if planner.is_reused else _WORTH_DIVIDING
    if job is None or not _is_worth_dividing(job, least) or (targets is not None and len(targets) < 2):
        return job
    if (whole := arrange(job, may_slice=False)).seconds <= least and whole.is_within(limit):
        return job
    pieces = pieces or Pieces(given, targets)
    is_quicker = pieces.take_less_than(min(whole.seconds, limit)) or (
        not whole.is_within(limit) and pieces.take_less_than(seconds_within_limits(job))
    )
    return pieces if is_quicker else job


def _is_worth_dividing(job: Job, least: float) -> bool:
    """Pieces are planned anew, so they gain nothing on a job that is only long, and not wide."""
    return run_seconds(job.plan.work) > least + _PLANS_OF_PIECES * greedy_seconds(job.plan.step_count, 0)
