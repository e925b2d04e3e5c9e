"""Answer exactly if that fits in the time, and otherwise share the sampling out among workers."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from sepset.engine.domain import allowed_states
from sepset.engine.execution.arranging import arrange
from sepset.engine.job import WORK_LIMIT, Job, Settings
from sepset.engine.precision import require_precision
from sepset.inference.approximation.intervals import Estimates, estimates_of
from sepset.inference.approximation.live_model import LiveModel, live_model
from sepset.inference.approximation.result import Approximation, ApproximationInterrupt
from sepset.inference.approximation.runs import Tally, sample
from sepset.inference.conditioned import Conditioned
from sepset.inference.conflicts import impossible
from sepset.inference.marginals import routes
from sepset.inference.planner import ONE_OFF, Planner, annealed
from sepset.inference.sampling import Seed, generator
from sepset.inference.simplify import ancestors
from sepset.model.tables import runs
from sepset.planning.cost import run_seconds
from sepset.runtime.errors import TooWideError
from sepset.runtime.kernels import clock
from sepset.runtime.memory import budget_for, default_budget
from sepset.runtime.progress import within
from sepset.runtime.threads import interruptibly, share_out
from sepset.runtime.workers import Broadcast, workers_of

# The share of the time that may go on looking for an exact plan.
_PLANNING_SHARE = 0.1
# The share that is kept for a search, as long as no particle has survived.
_SEARCH_SHARE = 0.1
# Annealing seldom makes a plan this many times quicker.
_MOST_GAIN = 1e5
# Sampling takes this long to set up, so an exact answer may always have as much.
_LEAST_SECONDS = 0.02
_ALMOST_DONE = 0.99


def approximate(given: Conditioned, seconds: float, seed: Seed) -> Approximation:
    """The marginals and log Z in about `seconds`."""
    deadline, random, settings = clock() + seconds, generator(seed), given.planner.settings
    if given.probabilities is not None:
        return _exact(given)
    # A planner of its own, since a junction tree's would search for longer than there is time for.
    settings = settings._replace(work_limit=min(settings.work_limit, max(seconds, _LEAST_SECONDS)))
    fresh = Conditioned(Planner(given.planner.model, settings), given.evidence)
    if (job := fresh.planner.job(given.evidence, runs=0)) is None:
        raise impossible(fresh.planner, given.evidence)
    with suppress(TooWideError):
        if quick := _within_reach(fresh, job, deadline):
            return _exact(quick)
    return _sampled(fresh, job, deadline, random)


def _exact(given: Conditioned) -> Approximation:
    probabilities, log_z = routes.marginals(given), given.log_z()
    estimates = Estimates(probabilities, np.zeros_like(probabilities), log_z, 0.0, (log_z, log_z), True)
    return Approximation(given.planner.own_variables, estimates, exact=True)


def _within_reach(given: Conditioned, job: Job, deadline: float) -> Conditioned | None:
    """The model set up for an exact answer by the deadline, or None if there is no hope of one."""
    limit = job.settings.work_limit
    seconds, greedy = min(limit, deadline - clock()), run_seconds(job.plan.work)
    if greedy < _MOST_GAIN * seconds:
        job = annealed(job, min(ONE_OFF, _PLANNING_SHARE * seconds / max(greedy, 1e-9)))
    left = min(limit, max(deadline - clock(), _LEAST_SECONDS))
    if run_seconds(job.plan.work, threads=job.settings.threads) < left and arrange(job).is_within(left):
        given.keep(job)
        return given
    if not given.planner.model.is_bayesian:
        return None
    # Marginals may be quicker in groups, each with its ancestors. Naming an order keeps their planning short.
    planner = given.planner.under(job.settings._replace(order="min-fill", work_limit=left / 2))
    least = planner.planned_job(given.evidence, targets=[])
    return Conditioned(planner, given.evidence) if least and run_seconds(least.plan.work) < left / 2 else None


def _sampled(given: Conditioned, job: Job, deadline: float, random: np.random.Generator) -> Approximation:
    planner, search_seconds = given.planner, _SEARCH_SHARE * max(deadline - clock(), _LEAST_SECONDS)
    is_barren = np.zeros(len(planner.variables), np.bool_)
    if planner.model.is_bayesian:
        is_barren = ~ancestors(planner.tables, given.evidence.variables())
    model = live_model(job, planner.tables, is_barren)
    tallies: list[Tally] = []
    try:
        _share_sampling(model, deadline, planner.settings, random, tallies)
    except KeyboardInterrupt:
        if found := _approximation(planner, job, model, tallies):
            raise ApproximationInterrupt(found) from None
        raise
    if any(tally.high == -math.inf for tally in tallies):
        raise impossible(planner, given.evidence)
    if not (found := _approximation(planner, job, model, tallies)):
        high = min(tally.high for tally in tallies) + model.log_scale
        found = _from_search(given, search_seconds, high, model.rounding)
    if planner.settings.progress:
        planner.settings.progress(1.0)
    return found


def _from_search(given: Conditioned, seconds: float, high: float, rounding: float) -> Approximation:
    """The answer if no particle survived: one joint state that search finds, and the bounds on log Z."""
    from sepset.inference.decoding import gate_maxima

    planner, variables = given.planner, given.planner.own_variables
    quiet = planner.under(planner.settings._replace(work_limit=WORK_LIMIT, executor=None, progress=None))
    try:
        best = gate_maxima.best(Conditioned(quiet, given.evidence), None, seconds)
    except TooWideError:
        raise TooWideError(
            "Neither sampling nor search found a joint state with any weight. "
            "There may be none: check the evidence and the model's zeros, or allow more time."
        ) from None
    probabilities, errors = np.zeros(variables.state_starts[-1]), np.ones(variables.state_starts[-1])
    probabilities[variables.state_starts[:-1] + best.states] = 1
    observed = list(given.evidence.observed)
    errors[runs(variables.state_starts[observed], variables.cardinalities[observed])] = 0
    low, high = best.log_score - rounding, high + rounding
    estimates = Estimates(probabilities, errors, (low + high) / 2, (high - low) / 2, (low, high), False)
    return Approximation(variables, estimates, exact=False)


def _share_sampling(
    model: LiveModel, deadline: float, settings: Settings, random: np.random.Generator, tallies: list[Tally]
) -> None:
    """Add a tally for each thread or worker. There are at least two, so that one can check the other."""
    workers = workers_of(settings.executor)
    at_once = workers.count if workers else settings.threads
    if workers:
        memory = workers.budget(settings.memory)
    else:
        memory = budget_for(default_budget(), settings.memory) // at_once
    count, started, stop = max(2, at_once), clock(), np.zeros(1, np.int64)
    seconds = max(deadline - started, _LEAST_SECONDS)
    own = [Tally() for _ in range(count)]
    tasks = [
        (seconds * at_once / count, memory, stream, tally, stop)
        for stream, tally in zip(random.spawn(count), own, strict=True)
    ]

    def watch() -> None:
        has_survivors = any(tally.low > -math.inf for tally in own)
        end = deadline if has_survivors else deadline - _SEARCH_SHARE * seconds
        if clock() > end and any(tally.groups for tally in own):
            stop[0] = 1
        if settings.progress:
            settings.progress(min((clock() - started) / seconds, _ALMOST_DONE))

    try:
        if workers:
            progress = within(settings.progress, 0, _ALMOST_DONE)
            with Broadcast(workers, model).results(sample, tasks, progress) as results:
                tallies.extend(results)
        else:
            tallies.extend(own)
            interruptibly(lambda: share_out(partial(sample, model), tasks, at_once), watch)
    finally:
        stop[0] = 1


def _approximation(
    planner: Planner, job: Job, model: LiveModel, tallies: list[Tally]
) -> Approximation | None:
    """The estimates for a live model, over all the states of the whole one. None if no particle survived."""
    if not (live := estimates_of(tallies, model.rounding)):
        return None
    require_precision(live.log_z_bounds[1])
    allowed = allowed_states(job.domain)
    is_free = allowed & np.repeat(model.extents > 0, job.domain.cardinalities)
    probabilities, errors = allowed.astype(float), np.zeros(len(allowed))
    probabilities[is_free], errors[is_free] = live.probabilities, live.errors
    low, high = live.log_z_bounds
    estimates = live._replace(
        probabilities=probabilities,
        errors=errors,
        log_z=live.log_z + model.log_scale,
        log_z_bounds=(low + model.log_scale, high + model.log_scale),
    )
    return Approximation(planner.own_variables, estimates, exact=False)
