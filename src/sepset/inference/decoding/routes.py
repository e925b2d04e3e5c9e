"""Choose the route to the best assignments: elimination, a cut or search.

A cut is tried unless a cheap plan is at hand. Search gets a share of the time that elimination would take.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sepset.engine.execution.arranging import arrange
from sepset.engine.job import Job
from sepset.engine.questions import BestStates, TopStates
from sepset.inference.conditioned import Conditioned
from sepset.inference.conflicts import impossible
from sepset.inference.decoding.assignments import Decoding, SearchInterrupt
from sepset.inference.decoding.by_cuts import UnfitError, decode_by_cut
from sepset.inference.decoding.by_search import AnytimeSearch
from sepset.inference.planner import ONE_OFF, annealed
from sepset.planning.contraction_tree import with_extents
from sepset.planning.cost import (
    BRIEF,
    LONGEST_SEARCH,
    NEGLIGIBLE,
    arithmetic_seconds,
    greedy_seconds,
    run_seconds,
)
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import TooWideError
from sepset.runtime.threads import interruptibly
from sepset.search.solver import seconds_to_start
from sepset.search.workspace import PER_WIDE_FACTOR

# Search is not begun unless elimination would take this many times as long as beginning. It is a far better
# bet where variables have many states, since bounds rule out most of them at once.
_WORTH_A_SEARCH, _WORTH_PRUNING, _MANY_STATES = 100, 10, 8
# Search gets about so many seconds at most before a plan is looked for, and then this share of its time.
_LONGEST_FIRST_TRY, _TRIAL_SHARE = 0.3, 0.03
# Annealing seldom makes a greedy plan more than this many times quicker.
_MOST_GAINED_BY_ANNEALING = 1e5
# Of a caller's time, planning may take this share, and elimination that share of what is then left.
_PLANNING_SHARE, _ELIMINATING_SHARE = 0.25, 0.5
# A plan of up to this many multiply-adds for each of its steps runs about as fast as a cut.
_CHEAP_STEP = 4096


class _OutOfTimeError(Exception):
    """Elimination would not finish in the caller's time, or has not."""


def quickest(
    given: Conditioned,
    count: int | None = None,
    seconds: float | None = None,
    started: float = 0.0,
    hints: Sequence[Ints] = (),
) -> list[Decoding]:
    """The best `count` assignments by the quickest route, or with None a best one, which a cut may give.

    They are exact unless `seconds` have passed since it `started`. A search starts from any `hints`.
    """
    planner = given.planner
    known = (given.job or planner.general_job(plans=False)) if count is None else None
    if known and known.plan.log2_operations <= math.log2(_CHEAP_STEP * known.plan.step_count):
        if seconds is None and run_seconds(known.plan.work, 1) < NEGLIGIBLE:
            log_score, states = given.ask(BestStates())
            return [Decoding(planner.variables, states, log_score)]
    elif count is None:
        with suppress(UnfitError):
            log_score, states = decode_by_cut(planner, given.evidence, unless_forest=True)
            return [Decoding(planner.variables, states, log_score, "graph-cut")]
    return searched(AnytimeSearch(given, count or 1, seconds, started, hints), may_eliminate=True)


def searched(search: AnytimeSearch, may_eliminate: bool) -> list[Decoding]:
    """The results of a search, or of elimination if that is allowed and finishes first."""
    try:
        try:
            found = _search_or_eliminate(search) if may_eliminate else None
        except _OutOfTimeError:
            found = None
        except TooWideError as error:
            found = search.finish(error)
        return found or search.finish()
    except KeyboardInterrupt:
        if best := search.best_so_far():
            raise SearchInterrupt(best) from None
        raise


def _search_or_eliminate(search: AnytimeSearch) -> list[Decoding]:
    given = search.given
    job, is_greedy = _first_job(given, search.seconds_left())
    if is_greedy:
        if found := _try_search(search, job, _seconds_of(job), is_greedy=True):
            return found
        job = _annealed(given, job, search.seconds_left())
        search.spent_besides += min(LONGEST_SEARCH, ONE_OFF * arithmetic_seconds(job.plan.work))
    seconds = _seconds_of(job)
    if not (found := _try_search(search, job, seconds, is_greedy=False)):
        found = _eliminate(search, job)
        search.spent_besides += seconds
    return found


def _try_search(search: AnytimeSearch, job: Job, seconds: float, is_greedy: bool) -> list[Decoding] | None:
    if seconds < NEGLIGIBLE:
        return None
    beginning, has_many_states = (
        seconds_to_start(job.weights.tables),
        job.domain.extents.mean() > _MANY_STATES,
    )
    if seconds < beginning * (_WORTH_PRUNING if has_many_states else _WORTH_A_SEARCH):
        return None
    if not is_greedy:
        return (
            search.try_for(max(2 * beginning, _TRIAL_SHARE * seconds), seconds)
            if seconds <= job.settings.work_limit
            else None
        )
    # The costlier a greedy plan is, the more of its cost annealing will take away.
    effort = beginning * (3 + 3 * math.sqrt(seconds))
    return search.try_for(min(effort, _LONGEST_FIRST_TRY + 4 * beginning), seconds)


def _first_job(given: Conditioned, seconds_left: float) -> tuple[Job, bool]:
    """A job, and whether its plan is a greedy one that the planner would go on to anneal."""
    planner = given.planner
    longest = PER_WIDE_FACTOR * len(planner.tables.sizes)
    if given.job is None and longest > max(BRIEF / 4, _PLANNING_SHARE * seconds_left):
        raise _OutOfTimeError
    # A tree keeps a quick plan. Where its own is costly, it may go on to anneal another for this evidence.
    general = planner.general_job(plans=False)
    is_quick = general is not None and arithmetic_seconds(general.plan.work) < BRIEF
    is_final = given.job is not None or is_quick or planner.settings.order is not None
    plan = given.whole_job if is_final else partial(planner.job, given.evidence, runs=0)
    if (job := interruptibly(plan) if longest > BRIEF else plan()) is None:
        raise impossible(planner, given.evidence)
    if is_final or ONE_OFF * arithmetic_seconds(job.plan.work) < 3 * greedy_seconds(job.plan.step_count, 0):
        given.keep(job)
    return job, given.job is None


def _seconds_of(job: Job) -> float:
    seconds = run_seconds(job.plan.work, 1, job.settings.threads)
    if seconds > BRIEF:  # Evidence may have narrowed a plan that was made without it.
        return run_seconds(with_extents(job.plan, job.domain.extents).work, 1, job.settings.threads)
    return seconds


def _annealed(given: Conditioned, job: Job, seconds_left: float) -> Job:
    """The job that any question would use, unless there is too little time to plan for so long."""
    seconds, allowed = arithmetic_seconds(job.plan.work), _PLANNING_SHARE * seconds_left
    if seconds > _MOST_GAINED_BY_ANNEALING * min(seconds_left, job.settings.work_limit):
        return job
    if given.planner.is_reused:  # A tree remembers the plans that it makes.
        return (allowed > LONGEST_SEARCH and given.whole_job()) or job
    runs = ONE_OFF if allowed > LONGEST_SEARCH else min(ONE_OFF, allowed / seconds)
    job = annealed(job, runs)
    if runs == ONE_OFF:
        given.keep(job)
    return job


def _eliminate(search: AnytimeSearch, job: Job) -> list[Decoding]:
    given, ranking = search.given, TopStates(search.count)
    if (
        search.seconds
        and (seconds := arrange(job, ranking.demand(job), may_slice=False).seconds) > NEGLIGIBLE
    ):
        limit = min(job.settings.work_limit, _ELIMINATING_SHARE * search.seconds_left())
        if seconds > limit:
            raise _OutOfTimeError
        if found := search.try_for(0.0, seconds):  # To have an assignment to fall back on.
            return found
        job = job._replace(settings=job.settings._replace(work_limit=limit))
    if search.has_begun:
        job = job._replace(settings=job.settings._replace(progress=partial(_watch, search)))
        if arrange(job, ranking.demand(job)).is_within(job.settings.work_limit):
            search.release()
    ranked = given.possible(ranking(job)).value if search.count > 1 else [given.possible(BestStates()(job))]
    return [Decoding(given.planner.variables, states, log_score) for log_score, states in ranked]


def _watch(search: AnytimeSearch, share: float) -> None:
    if share < 1 and search.seconds_left() <= 0:
        raise _OutOfTimeError
    search.report(share)
