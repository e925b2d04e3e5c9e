"""Best assignments: the choice of method, the runners-up, and the best states of some variables."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from sepset.engine import questions
from sepset.engine.job import Job
from sepset.inference.answers import Decoding
from sepset.inference.conditioned import Conditioned
from sepset.inference.jobs import with_factors
from sepset.inference.pairwise import (
    UnfitError,
    decode_by_conditional_modes,
    decode_by_cut,
    decode_by_expansion,
)
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.memory import require_for_answer

METHODS = ("junction-tree", "graph-cut", "expansion", "icm")
_LOCAL_SEARCHES = {"expansion": decode_by_expansion, "icm": decode_by_conditional_modes}
# A plan of up to this many multiply-adds for each of its steps runs about as fast as a cut.
_CHEAP_STEP = 4096


def best(given: Conditioned, method: str | None) -> tuple[Ints, float, str, bool]:
    """States, their log score, the method that found them, and whether it is exact."""
    solver, evidence = given.solver, given.evidence
    if method is None and not _has_cheap_plan(given):
        with suppress(UnfitError):
            log_score, states = decode_by_cut(solver, evidence, unless_forest=True)
            return states, log_score, "graph-cut", True
    if method is None or method == "junction-tree":
        log_score, states = given.possible(given.ask(questions.best_states))
    elif method == "graph-cut":
        log_score, states = decode_by_cut(solver, evidence, unless_forest=False)
    elif method in METHODS:
        log_score, states = _LOCAL_SEARCHES[method](solver, evidence)
    else:
        raise ModelError(f"method must be one of {listing(METHODS)}, not {method!r}")
    return states, log_score, method or "junction-tree", method not in _LOCAL_SEARCHES


def top(given: Conditioned, count: int) -> list[Decoding]:
    """The best assignments in order, as many as there are up to `count`."""
    variables = given.solver.variables
    with np.errstate(over="ignore"):
        count = int(min(count, np.prod(variables.cardinalities, dtype=float)))
    needed = count * (1000 + 8 * (len(variables) + len(given.solver.tables.sizes)))
    require_for_answer(
        needed, given.solver.settings.memory, f"Listing {count:,} assignments", "Ask for fewer."
    )
    _, found = given.possible(given.ask(partial(questions.top_states, count=count)))
    return [_decoding(given, variables, states, log_score) for log_score, states in found]


def marginal_map(given: Conditioned, targets: list[int]) -> Decoding:
    """The targets' best states, with the other variables summed out."""
    job = given.solver.planned_job(given.evidence, late=targets, targets=targets)
    log_score, states = given.possible(questions.best_late_states(job) if job else None)
    return _decoding(given, given.solver.variables.select(targets), states[targets], log_score)


def log_max_marginals(given: Conditioned) -> Floats:
    """For each state, the best log score of an assignment that has it: the gradient of a factor of ones."""
    variables = given.solver.variables
    count, starts = len(variables), variables.state_starts
    ones = Tables(
        np.arange(count + 1),
        np.arange(count),
        starts[:-1],
        variables.cardinalities,
        np.zeros(count, np.bool_),
        np.ones(starts[-1]),
    )

    def question(job: Job) -> tuple[float, Floats]:
        is_added = np.arange(len(job.weights.tables.sizes) + count) >= len(job.weights.tables.sizes)
        return questions.log_gradients(with_factors(job, ones), is_added, maximize=True)

    return given.possible(given.ask(question))[1]


def _decoding(given: Conditioned, variables: Variables, states: Ints, log_score: float) -> Decoding:
    return Decoding(variables, states, log_score, probability=math.exp(min(0.0, log_score - given.log_z())))


def _has_cheap_plan(given: Conditioned) -> bool:
    job = given.job or given.solver.known_job()
    return job is not None and job.plan.log2_operations <= math.log2(_CHEAP_STEP * len(job.plan.operands) / 2)
