"""Best assignments: the choice of method, the runners-up, and the best states of some variables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepset.engine.execution.refusals import require_time
from sepset.engine.questions import BestStates, LogGradients, MarginalMap
from sepset.inference.conditioned import Conditioned
from sepset.inference.decoding.assignments import Decoding
from sepset.inference.decoding.by_cuts import (
    decode_by_conditional_modes,
    decode_by_cut,
    decode_by_expansion,
)
from sepset.inference.decoding.by_search import SEARCH_SHARE, AnytimeSearch
from sepset.inference.decoding.routes import quickest, searched
from sepset.inference.planner import last_factors, with_factors
from sepset.inference.settings import check_seconds
from sepset.model.tables import Tables
from sepset.planning.cost import PER_CALL, PER_RANKED_STEP
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError, TooWideError, listing
from sepset.runtime.kernels import clock
from sepset.runtime.memory import require_for_answer

METHODS = ("junction-tree", "graph-cut", "search", "expansion", "icm")
_LOCAL_SEARCHES = {"expansion": decode_by_expansion, "icm": decode_by_conditional_modes}


def best(
    given: Conditioned,
    method: str | None,
    seconds: float | None,
    started: float | None = None,
    hints: Sequence[Ints] = (),
) -> Decoding:
    """A best assignment, by the method named or else by the quickest exact one.

    Time runs from `started`, and a search starts from any `hints`.
    """
    started, planner, evidence = started or clock(), given.planner, given.evidence
    check_method(method, seconds)
    if method is None:
        return quickest(given, None, seconds, started, hints)[0]
    if method == "search":
        return searched(AnytimeSearch(given, 1, seconds, started, hints), may_eliminate=False)[0]
    if method == "junction-tree":
        log_score, states = given.ask(BestStates())
    elif method == "graph-cut":
        log_score, states = decode_by_cut(planner, evidence, unless_forest=False)
    else:
        log_score, states = _LOCAL_SEARCHES[method](planner, evidence)
    return Decoding(planner.variables, states, log_score, method, method not in _LOCAL_SEARCHES)


def check_method(method: str | None, seconds: float | None) -> None:
    """Raise `ModelError` unless these are a way to decode."""
    if method is not None and method not in METHODS:
        raise ModelError(f"method must be one of {listing(METHODS)}, not {method!r}")
    if seconds is None:
        return
    check_seconds(seconds)
    if method not in (None, "search"):
        raise ModelError(f"{method} cannot stop early, so leave out either method= or seconds=")


def top(given: Conditioned, count: int) -> list[Decoding]:
    """The best assignments in order, as many as there are up to `count`."""
    variables = given.planner.variables
    with np.errstate(over="ignore"):
        count = int(min(count, np.prod(variables.cardinalities, dtype=float)))
    require_room_to_list(given, count)
    # Even a list of none needs evidence that is possible.
    ranked = quickest(given, max(1, count))[:count]
    return with_probabilities(given, ranked)


def with_probabilities(given: Conditioned, ranked: list[Decoding]) -> list[Decoding]:
    """Assignments with their shares of Z, which is left for later unless elimination found them."""
    if ranked and ranked[0].method != "junction-tree":
        normalizer = _Normalizer(given)
        return [replace(found, _probability=normalizer.probability_of) for found in ranked]
    return [replace(found, _probability=given.probability_of(found.log_score)) for found in ranked]


def seconds_to_list(count: int, factors: int) -> float:
    """The time of listing assignments, beyond that of finding the best."""
    return count * (PER_CALL + PER_RANKED_STEP * factors)


def require_room_to_list(given: Conditioned, count: int) -> None:
    """Refuse a list of assignments that is over the memory budget or the work limit."""
    planner, work = given.planner, f"Listing {count:,} assignments"
    needed = count * (1000 + 8 * (len(planner.variables) + len(planner.tables.sizes)))
    require_for_answer(needed, planner.settings.memory, work, "Ask for fewer.")
    require_time(seconds_to_list(count, len(planner.tables.sizes)), planner.settings, work)


class _Normalizer:
    """Z may cost far more than a search did, so it waits to be asked for, and gets the time of a search."""

    def __init__(self, given: Conditioned) -> None:
        settings = given.planner.settings
        settings = settings._replace(
            work_limit=SEARCH_SHARE * settings.work_limit, executor=None, progress=None
        )
        self._given: Conditioned | None = Conditioned(given.planner.under(settings), given.evidence)

    def probability_of(self, log_score: float) -> float | None:
        try:
            return self._given.probability_of(log_score) if self._given else None
        except (TooWideError, ModelError):
            self._given = None
            return None


def marginal_map(given: Conditioned, targets: list[int]) -> Decoding:
    """The targets' best states, with the other variables summed out."""
    job = given.planner.planned_job(given.evidence, map_variables=targets, targets=targets)
    log_score, states = given.possible(MarginalMap()(job))
    variables = given.planner.variables.select(targets)
    return Decoding(variables, states[targets], log_score, _probability=given.probability_of(log_score))


def log_max_marginals(given: Conditioned) -> Floats:
    """For each state, the best log score of an assignment that has it: the gradient of a factor of ones."""
    variables, job = given.planner.variables, given.whole_job()
    ones = Tables.unary(
        np.arange(len(variables)), variables.cardinalities, np.ones(variables.state_starts[-1])
    )
    job = job and with_factors(job, ones)
    return given.possible(LogGradients(last_factors(job, len(variables)), maximize=True)(job)).value
