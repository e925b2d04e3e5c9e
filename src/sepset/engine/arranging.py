"""Find the quickest way to run a job within its budget: whole, by recomputing tables, in slices, or both."""

import math
import pickle
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from sepset.engine.arena import MOST_KEPT_BYTES
from sepset.engine.checkpoints import depth_of
from sepset.engine.footprint import (
    HOPELESS_LOG2_ENTRIES,
    Fitted,
    bytes_needed,
    fitted,
    is_worth_shrinking,
    least_bytes,
)
from sepset.engine.job import Demand, Settings
from sepset.engine.run import WORTH_SPREADING
from sepset.planning.plan import Plan, frugal
from sepset.planning.slicing import best_to_fix, without
from sepset.planning.timing import PER_FRESH_BYTE, run_seconds
from sepset.runtime.memory import budget_for
from sepset.runtime.workers import Workers

# Annealing between the choices of variables takes this share of the run, and in all at most so many seconds.
_SEARCH_SHARE, _LONGEST_SEARCH = 0.15, 2.0
# Slicing goes on this far past the work limit, so that a refusal can say what the job would take.
# Annealing stops much sooner, once it could no longer bring the job back within the limit.
_BEYOND_THE_LIMIT, _IN_REACH = 100, 3
_LONGEST_OF_ALL = 1e12
_SECONDS_PER_SEGMENT = 30e-6
_SLICES_PER_WORKER = 8
# Threads gain more from slices of their own than from sharing steps. But Python's lock holds up very short
# slices, and Ctrl-C has to wait for them to end.
_SHORTEST_SIDE_BY_SIDE, _LONGEST_SIDE_BY_SIDE = 1e-3, 0.25
# Times are rough, so a later arrangement must beat an earlier one by this much.
_CLEAR_GAIN = 0.95
# Fresh memory is slow, so a large job may do better to use less than it is allowed.
_THRIFTY_BUDGETS = (MOST_KEPT_BYTES, 2**26)


class Arrangement(NamedTuple):
    """`plan` runs once for each joint state of `variables`, `at_once` of them on threads of their own.

    Those need `bytes` of the `budget` between them. If no slicing fits, the plan is that of the whole job,
    and `bytes` is over the budget.
    """

    plan: Plan
    variables: tuple[int, ...]
    slices: int
    bytes: int
    budget: int
    seconds: float
    at_once: int = 1

    @property
    def log2_operations(self) -> float:
        """The multiply-adds of a forward pass over all the slices."""
        return self.plan.log2_operations + math.log2(self.slices)

    def settings_of_a_slice(self, settings: Settings) -> Settings:
        """The job's own settings, less what is shared out among the slices."""
        threads = settings.threads // self.at_once
        return settings.for_a_part(self.budget // self.at_once)._replace(threads=threads)

    def is_within(self, work_limit: float) -> bool:
        """Whether the job will be run."""
        return self.bytes <= self.budget and self.seconds <= work_limit


class _Request(NamedTuple):
    plan: Plan
    demand: Demand
    budget: int
    threads: int
    workers: int
    is_local: bool
    wide: bool
    work_limit: float
    anneals: bool


def arrange(
    plan: Plan, settings: Settings, demand: Demand, wide: bool, workers: Workers | None
) -> Arrangement:
    """`wide` says that the run is known to be in logs. This allocates no table, and never refuses."""
    needed = bytes_needed(plan, settings.threads, demand)
    request = _Request(
        plan,
        demand,
        workers.budget(settings.memory) if workers else budget_for(needed, settings.memory),
        settings.threads,
        workers.count if workers else 1,
        workers is None,
        wide,
        settings.work_limit,
        settings.order is None,
    )
    whole = Arrangement(
        plan, (), 1, needed, request.budget, _seconds(request, plan, 1, demand.passes, needed)
    )
    is_hopeless = plan.log2_entries > HOPELESS_LOG2_ENTRIES or least_bytes(plan, demand) > request.budget
    is_large = needed > request.budget or is_worth_shrinking(plan, needed)
    if is_hopeless or not (is_large or _spreads(whole, request.workers)):
        return whole
    return _search(pickle.dumps(request)) or whole


@lru_cache(maxsize=4)
def _search(pickled: bytes) -> Arrangement | None:
    """Fix one variable after another, for as long as that might still pay.

    The request is pickled to be a key, since a tree's cost and its queries would repeat the search.
    """
    request: _Request = pickle.loads(pickled)
    plan, demand = request.plan, request.demand
    budgets = [request.budget, *(budget for budget in _THRIFTY_BUDGETS if budget < request.budget)]
    variables: tuple[int, ...] = ()
    best: Arrangement | None = None
    # About how many variables it takes, if each halves the tables.
    slices, rounds = 1, max(3, plan.log2_entries + 3 - math.log2(budgets[-1]))
    # The request again, with the threads as workers that each have a slice of their own.
    apart = request._replace(threads=1, workers=request.threads) if request.is_local else request
    longest = min(_BEYOND_THE_LIMIT * request.work_limit, _LONGEST_OF_ALL)
    while True:
        plan = frugal(plan)
        least = _seconds(apart, plan, slices, demand.passes)
        if least > (best.seconds if best else longest):
            return best
        each, is_recomputed = run_seconds(plan, demand.passes, 1, request.wide), True
        ways = {1: request}
        if (
            apart.threads < request.threads
            and slices > 1
            and _SHORTEST_SIDE_BY_SIDE < each < _LONGEST_SIDE_BY_SIDE
        ):
            ways[request.threads] = apart
        for budget, (at_once, way) in product(budgets, ways.items()):
            found = fitted(plan, plan.structure.extents, way.threads, False, demand, budget // at_once)
            is_recomputed = found is None or bool(found.segments)
            if found:
                needed = at_once * found.bytes
                seconds = _seconds(way, plan, slices, _passes(demand, found), needed, len(found.segments))
                if best is None or seconds < _CLEAR_GAIN * best.seconds:
                    best = Arrangement(plan, variables, slices, needed, budget, seconds, at_once)
        if best and not is_recomputed and not _spreads(best._replace(slices=slices), apart.workers):
            return best
        candidates = plan.structure.extents > 0
        # A maximum of sums may be sliced on a summed variable only once every maximised one is fixed.
        if len(plan.structure.late) and (candidates & plan.structure.late).any():
            candidates &= plan.structure.late
        if not candidates.any():
            return best
        # The work of all workers together, so that how many there are does not change the slices' plans.
        work = _seconds(request._replace(workers=1), plan, slices, demand.passes)
        variable = best_to_fix(plan, candidates)
        variables, slices = (*variables, variable), slices * int(plan.structure.extents[variable])
        effort = min(_SEARCH_SHARE * work, _LONGEST_SEARCH) / max(rounds, len(variables) ** 2 / rounds)
        plan = without(plan, variable, effort * (request.anneals and least < _IN_REACH * request.work_limit))


def _spreads(arrangement: Arrangement, workers: int) -> bool:
    """Whether more slices would keep the workers busier."""
    is_short_of_tasks = workers > 1 and arrangement.slices < _SLICES_PER_WORKER * workers
    return is_short_of_tasks and arrangement.seconds > WORTH_SPREADING


def _passes(demand: Demand, found: Fitted) -> int:
    return demand.passes + depth_of(found.segments) * max(1, demand.descents)


def _seconds(
    request: _Request, plan: Plan, slices: int, passes: int, touched: int = 0, segments: int = 0
) -> float:
    each = run_seconds(plan, passes, request.threads, request.wide) + _SECONDS_PER_SEGMENT * segments
    # Slices differ in length, so the last worker finishes up to a slice later than the mean.
    return each * (1 + (slices - 1) / request.workers) + PER_FRESH_BYTE * touched
