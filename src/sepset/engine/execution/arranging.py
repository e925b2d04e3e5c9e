"""Decide how a job fits its limits: whole, by recomputing tables, in slices, or both."""

import math
import pickle
from itertools import product
from typing import NamedTuple

from sepset.engine.execution.arena import MOST_KEPT_BYTES
from sepset.engine.execution.survey import Load, Survey
from sepset.engine.job import BOTH_WAYS, Demand, Job, Settings
from sepset.engine.tape.checkpoints import depth_of
from sepset.engine.tape.footprint import (
    BudgetedTape,
    bytes_of,
    is_hopeless,
    least_bytes,
    within_budget,
)
from sepset.engine.tape.layout import tape_of
from sepset.planning.contraction_tree import ContractionTree, in_least_memory, with_extents
from sepset.planning.cost import (
    BRIEF,
    LONGEST_SEARCH,
    PER_FRESH_BYTE,
    PER_SEGMENT,
    WORTH_AN_EXECUTOR,
    arithmetic_seconds,
    run_seconds,
)
from sepset.planning.slicing import best_to_fix, without
from sepset.runtime.arrays import whole_power_of_two
from sepset.runtime.memory import budget_for, fits
from sepset.runtime.workers import Workers, workers_of

# Annealing between the choices of variables takes this share of the run.
_SEARCH_SHARE = 0.15
# Slicing goes on this far past the work limit, so that a refusal can say what the job would take.
# Annealing stops much sooner, once it could no longer bring the job back within the limit.
_BEYOND_THE_LIMIT, _IN_REACH = 100, 3
_LONGEST_OF_ALL = 1e12
_SLICES_PER_WORKER = 8
# Threads gain more from slices of their own than from sharing steps, but Python's lock holds up short ones.
_SHORTEST_SIDE_BY_SIDE = 1e-3
# Times are rough, so a later arrangement must beat an earlier one by this much.
_CLEAR_GAIN = 0.95
# Fresh memory is slow, so a job of steps this large may do better to use less than it is allowed.
_LARGE_STEP_BYTES, _THRIFTY_BUDGETS = 8192, (MOST_KEPT_BYTES, 2**26)
# Zeros can make more slices quicker, so slicing tries this many variables beyond the best so far.
_TRIALS_PAST_THE_BEST = 3
_REMEMBERED_SEARCHES = 4
_KEPT_BY_A_THREAD = 64 * 2**20


class Arrangement(NamedTuple):
    """`plan` runs once for each joint state of `variables`, `at_once` of them on threads of their own.

    Together the runs need `bytes` of the `budget`. If no slicing fits, the plan is that of the whole job,
    and `bytes` is over the budget. A job that is simply to be run here is already `laid_out`. Zeros leave
    `share_left` of the slices' arithmetic.
    """

    plan: ContractionTree
    variables: tuple[int, ...]
    slices: int
    bytes: int
    budget: int
    seconds: float
    at_once: int = 1
    laid_out: BudgetedTape | None = None
    workers: Workers | None = None
    share_left: float = 1.0

    @property
    def log2_operations(self) -> float:
        """The multiply-adds of a forward pass over all the slices."""
        return self.plan.log2_operations + math.log2(self.slices)

    def settings_of_a_slice(self, settings: Settings) -> Settings:
        """The job's own settings, less what is shared out among the slices."""
        threads = settings.threads // self.at_once
        return settings.for_a_part(self.budget // self.at_once)._replace(threads=threads)

    def is_within(self, work_limit: float) -> bool:
        """Whether the arrangement fits both the memory budget and the work limit."""
        return self.bytes <= self.budget and self.seconds <= work_limit


class _Request(NamedTuple):
    plan: ContractionTree
    demand: Demand
    budget: int
    threads: int
    workers: int
    is_local: bool
    in_logs: bool
    work_limit: float
    anneals: bool


_searches: dict[bytes, Arrangement | None] = {}


def arrange(job: Job, demand: Demand = BOTH_WAYS, may_slice: bool = True) -> Arrangement:
    """The quickest way to run a job, or without `may_slice` its cost whole. It allocates no table."""
    plan, weights, domain, settings, is_slice = job
    if is_slice and (
        found := within_budget(plan, domain.extents, settings.threads, demand, settings.memory or 0)
    ):
        # A slice's time is already counted in the whole job's.
        return Arrangement(plan, (), 1, found.bytes, found.bytes, 0.0, 1, found)
    if is_hopeless(plan):
        plan = with_extents(plan, domain.extents)
    if is_hopeless(plan):
        tape, work, needed = None, plan.work, 8 * whole_power_of_two(plan.log2_entries)
    else:
        tape = tape_of(plan, domain.extents, settings.threads, demand)
        work, needed = tape.work, bytes_of(tape, demand)
    budget, in_logs = budget_for(needed, settings.memory), weights.linear is None
    seconds = run_seconds(work, demand.passes, settings.threads, in_logs) + PER_FRESH_BYTE * needed
    is_large = needed > min(budget, max(MOST_KEPT_BYTES, _LARGE_STEP_BYTES * work.steps))
    is_long = seconds > (
        settings.work_limit if settings.executor is None else min(settings.work_limit, WORTH_AN_EXECUTOR)
    )
    if tape and plan is job.plan and not (is_large or is_long):
        return Arrangement(plan, (), 1, needed, budget, seconds, 1, BudgetedTape(tape, [], needed))
    if not (tape and may_slice):
        return Arrangement(plan, (), 1, needed, budget, seconds)

    del tape
    plan, workers = with_extents(plan, domain.extents), workers_of(settings.executor)
    budget, count = (workers.budget(settings.memory), workers.count) if workers else (budget, 1)
    whole = Arrangement(plan, (), 1, needed, budget, seconds, workers=workers)
    if least_bytes(plan, demand) > budget or not (is_large or needed > budget or _spreads(whole, count)):
        return whole
    request = _Request(
        plan=plan,
        demand=demand,
        budget=budget,
        threads=settings.threads,
        workers=count,
        is_local=workers is None,
        in_logs=in_logs,
        work_limit=settings.work_limit,
        anneals=settings.order is None,
    )
    survey = Survey(job) if demand.drops_states and weights.entries_near_zeros else None
    return (_remembered_search(request, survey) or whole)._replace(workers=workers)


def fits_whole(job: Job) -> bool:
    """Whether all marginals are within the limits with no slices and no recomputing."""
    return arrange(job, may_slice=False).is_within(job.settings.work_limit)


def is_brief(job: Job) -> bool:
    """Whether each thread could keep the memory for a job, and run it whole without watching for Ctrl-C."""
    whole, settings = arrange(job, may_slice=False), job.settings
    is_small = whole.bytes < _KEPT_BY_A_THREAD and fits(settings.threads * whole.bytes, settings.memory)
    return is_small and whole.seconds < BRIEF and whole.is_within(settings.work_limit)


def side_by_side(job: Job) -> int:
    """How many jobs of this size to run in parallel: one per thread if they are small, and otherwise 1.

    Large ones use the threads within their steps. Side by side they would each take the whole budget, and
    Ctrl-C would have to wait for them.
    """
    whole, settings = arrange(job, may_slice=False), job.settings
    return (
        settings.threads
        if whole.seconds < BRIEF and fits(settings.threads * whole.bytes, settings.memory)
        else 1
    )


def _remembered_search(request: _Request, survey: Survey | None) -> Arrangement | None:
    """`_search` with a small cache, since a junction tree's cost and its queries need the same result."""
    key = pickle.dumps(request) + (survey.digest() if survey else b"")
    try:
        found = _searches.pop(key)
    except KeyError:
        found = _search(request, survey)
    _searches[key] = found
    for old in list(_searches)[:-_REMEMBERED_SEARCHES]:  # A list, since other threads may add more.
        _searches.pop(old, None)
    return found


def _search(request: _Request, survey: Survey | None) -> Arrangement | None:
    """The quickest arrangement found by slicing on one variable after another, or None if none fits."""
    plan, demand = request.plan, request.demand
    budgets = [request.budget, *(budget for budget in _THRIFTY_BUDGETS if budget < request.budget)]
    variables: tuple[int, ...] = ()
    best: Arrangement | None = None
    # `rounds` estimates how many variables must be fixed, if each halves the tables.
    slices, rounds = 1, max(3, plan.log2_entries + 3 - math.log2(budgets[-1]))
    # The request again, with the threads as workers that each have a slice of their own.
    apart = request._replace(threads=1, workers=request.threads) if request.is_local else request
    longest = min(_BEYOND_THE_LIMIT * request.work_limit, _LONGEST_OF_ALL)
    load = Load(1, plan.work)
    while True:
        plan = in_least_memory(plan)
        least = _seconds(apart, load, demand.passes)
        if least > (best.seconds if best else longest) and not (survey and _may_thin(best, variables)):
            return best
        usual, most = (
            run_seconds(work, demand.passes, 1, request.in_logs) for work in (load.work, plan.work)
        )
        share_left = load.runs / slices * arithmetic_seconds(load.work) / arithmetic_seconds(plan.work)
        ways, is_recomputed = {1: request}, True
        if apart.threads < request.threads and slices > 1 and usual > _SHORTEST_SIDE_BY_SIDE and most < BRIEF:
            ways[request.threads] = apart
        for budget, (at_once, way) in product(budgets, ways.items()):
            found = within_budget(plan, plan.hypergraph.extents, way.threads, demand, budget // at_once)
            is_recomputed = found is None or bool(found.segments)
            if found:
                needed = at_once * found.bytes
                seconds = _seconds(way, load, _passes(demand, found), needed, len(found.segments))
                if best is None or seconds < _CLEAR_GAIN * best.seconds:
                    best = Arrangement(
                        plan, variables, slices, needed, budget, seconds, at_once, share_left=share_left
                    )
        is_settled = best and not is_recomputed and not _spreads(best._replace(slices=slices), apart.workers)
        if is_settled and not (survey and _may_thin(best, variables)):
            return best
        candidates = plan.hypergraph.extents > 0
        # A maximum of sums may be sliced on a summed variable only once every maximised one is fixed.
        if (candidates & plan.hypergraph.map_variables).any():
            candidates &= plan.hypergraph.map_variables
        if not candidates.any():
            return best
        # The work of all workers together, so that how many there are does not change the slices' plans.
        work = _seconds(request._replace(workers=1), load, demand.passes)
        variable = best_to_fix(plan, candidates)
        variables, slices = (*variables, variable), slices * int(plan.hypergraph.extents[variable])
        effort = min(_SEARCH_SHARE * work, LONGEST_SEARCH) / max(rounds, len(variables) ** 2 / rounds)
        plan = without(plan, variable, effort * (request.anneals and least < _IN_REACH * request.work_limit))
        load = survey.split(variable, plan) if survey else Load(slices, plan.work)


def _may_thin(best: Arrangement | None, variables: tuple[int, ...]) -> bool:
    """Whether it is worth slicing further, in the hope that zeros then take out more work."""
    return bool(
        best and best.seconds > BRIEF and len(variables) < len(best.variables) + _TRIALS_PAST_THE_BEST
    )


def _spreads(arrangement: Arrangement, workers: int) -> bool:
    """Whether more slices would keep the workers busier."""
    is_short_of_tasks = workers > 1 and arrangement.slices < _SLICES_PER_WORKER * workers
    return is_short_of_tasks and arrangement.seconds > WORTH_AN_EXECUTOR


def _passes(demand: Demand, found: BudgetedTape) -> int:
    return demand.passes + depth_of(found.segments) * max(1, demand.tracebacks)


def _seconds(request: _Request, load: Load, passes: int, touched: int = 0, segments: int = 0) -> float:
    each = run_seconds(load.work, passes, request.threads, request.in_logs) + PER_SEGMENT * segments
    # Slices differ in length, so the last worker finishes up to a slice later than the mean.
    return each + (each * (load.runs - 1) + load.scan_seconds) / request.workers + PER_FRESH_BYTE * touched
