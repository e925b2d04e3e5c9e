"""The marginals of noisy gates that have no children, which are too wide to find in one run."""

import math
from collections.abc import Iterator

import numpy as np

from sepset.engine.execution.arranging import arrange, fits_whole, side_by_side
from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Demand, Job, swapped
from sepset.engine.questions import Marginals, Total
from sepset.engine.weights import Weights
from sepset.inference.conditioned import Conditioned
from sepset.inference.planner import with_factors
from sepset.model.bayesian import children_of
from sepset.model.gates import Gate
from sepset.model.model import gates_of, scopes_of
from sepset.model.tables import Tables, runs
from sepset.planning.cost import BRIEF, run_seconds
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.progress import Progress
from sepset.runtime.threads import in_waves

# With fewer inputs than this in all, gates that have no children are as quick in the whole network.
_FEWEST_INPUTS = 200
# A probability that is found as a difference of two has its digits only if it is this large.
_LEAST_DIFFERENCE = 1e-5
_WAVE = 64
# A greedy plan of the whole network, which may be wide, takes about this long for each factor.
_PER_PLANNED_FACTOR = 10e-6
# Annealing finds most of its gain on these chains at once, so it gets this share of the runs' time.
_PLANNING_SHARE = 0.05


def childless_gates(given: Conditioned) -> dict[int, Gate]:
    """The noisy gates whose children are in no other factor and have no evidence."""
    variables, tables = scopes_of(given.planner.model)
    is_free = np.bincount(tables.scopes, minlength=len(variables)) == 1
    is_free[given.evidence.variables()] = False
    gates = gates_of(given.planner.model)
    is_chosen = is_free[tables.scopes[tables.scope_starts[1:][list(gates)] - 1]].tolist()
    return {
        at: gate
        for (at, gate), chosen in zip(gates.items(), is_chosen, strict=True)
        if chosen and gate.is_noisy
    }


def write_childless(given: Conditioned, wanted: list[int], probabilities: Floats) -> set[int]:
    """Write the marginals of noisy gates that have no children and no evidence, and return those written.

    That such a child is at most at some level is a product of one factor for each input. Where the inputs
    are independent, its mean follows from their marginals. One plan serves all the others, with a run
    for each, unless one run over the whole network is quicker.
    """
    planner, evidence = given.planner, given.evidence
    variables, tables = scopes_of(planner.model)
    is_wanted, done = np.isin(children_of(tables), wanted), set[int]()
    gates = {number: gate for number, gate in childless_gates(given).items() if is_wanted[number]}
    scopes = [tables.scope(number) for number in gates]
    if sum(map(len, scopes)) < _FEWEST_INPUTS:
        return done
    inputs = np.unique(np.concatenate([scope[:-1] for scope in scopes]))
    job = planner.planned_job(evidence, targets=inputs.tolist())
    if job is None or not fits_whole(job):
        return done
    is_coupled = _coupled(job)
    each_run = run_seconds(job.plan.work, 1) * np.count_nonzero(is_coupled) / len(job.weights.tables.sizes)
    if _is_quicker_whole(given, each_run * sum(np.count_nonzero(is_coupled[scope]) > 1 for scope in scopes)):
        return done
    quiet = job._replace(settings=job.settings._replace(progress=None))
    posteriors = given.possible(Marginals(inputs)(quiet)).value
    # For each gate, the probability of each level or less, from the leak and the inputs that are independent.
    at_most, coupled = [], {}
    for at, (gate, scope) in enumerate(zip(gates.values(), scopes, strict=True)):
        rows = posteriors[runs(variables.state_starts[scope[:-1]], gate.cardinalities), None] * gate.effects
        each = np.add.reduceat(rows, starts_of(gate.cardinalities)[:-1]).cumsum(axis=1)
        if (is_joint := is_coupled[scope[:-1]]).sum() > 1:
            each, states = each[~is_joint], is_joint.repeat(gate.cardinalities)
            coupled[at] = np.array(scope[:-1])[is_joint], gate.effects[states].cumsum(axis=1)[:, :-1]
        with np.errstate(under="ignore"):
            at_most.append((gate.leak.cumsum() * each.prod(axis=0))[:-1])
    for at, means in zip(coupled, _mean_products(given, list(coupled.values())), strict=True):
        at_most[at] *= means
    for gate, scope, totals in zip(gates.values(), scopes, at_most, strict=True):
        if (found := np.diff([0, *totals, 1]))[1:].min(initial=1) >= _LEAST_DIFFERENCE:
            probabilities[variables.state_starts[scope[-1]] + gate.outputs] = found
            done.add(scope[-1])
    return done


def _is_quicker_whole(given: Conditioned, seconds: float) -> bool:
    """Whether one run over the whole network takes less than some time, if that is worth finding out."""
    if seconds < _PER_PLANNED_FACTOR * len(given.planner.tables.sizes):
        return False
    job = given.job or given.planner.job(given.evidence, runs=0)
    if job is None or (whole := run_seconds(job.plan.work)) > seconds or not fits_whole(job):
        return False
    if whole < BRIEF:  # Annealing would gain little.
        given.job = job
    return True


def _coupled(job: Job) -> Flags:
    """Flags for the variables that share a factor with another that is not fixed."""
    tables, is_free = job.weights.tables, job.domain.extents > 0
    free_counts = np.diff(starts_of(is_free[tables.scopes].astype(np.int64))[tables.scope_starts])
    is_coupled = np.zeros_like(is_free)
    is_coupled[tables.select(free_counts > 1).scopes] = True
    return is_coupled & is_free


def _mean_products(given: Conditioned, tasks: list[tuple[Ints, Floats]]) -> Iterator[Floats]:
    """Posterior means of products, all on one plan.

    A task is some variables, and a matrix with a row for each of their states and a column for each product.
    """
    if not tasks:
        return
    planner, inputs = given.planner, np.unique(np.concatenate([variables for variables, _ in tasks]))
    job = planner.planned_job(given.evidence, targets=inputs.tolist(), runs=_PLANNING_SHARE * len(tasks))
    assert job is not None  # The evidence is possible.
    cardinalities, progress = planner.variables.cardinalities, job.settings.progress
    ones = np.ones(cardinalities[inputs].sum())
    job = job._replace(weights=Weights(job.weights.tables.compacted()))
    job = with_factors(job, Tables.unary(inputs, cardinalities[inputs], ones))
    starts = len(job.weights.tables.values) - len(ones) + starts_of(cardinalities[inputs])
    threads, count = side_by_side(job), sum(terms.shape[1] for _, terms in tasks)
    seconds = count * arrange(job, Demand()).seconds / threads
    require_time(seconds, job.settings, f"The marginals of {len(tasks):,} gates")
    job = job._replace(settings=job.settings._replace(progress=None, threads=job.settings.threads // threads))
    log_z = Total()(job).log_weight

    def means(task: tuple[Ints, Floats], _: Progress | None) -> Floats:
        entries, found = runs(starts[inputs.searchsorted(task[0])], cardinalities[task[0]]), []
        for terms in task[1].T:
            values = job.weights.tables.values.copy()
            values[entries] = terms
            found.append(math.exp(Total()(swapped(job, values)).log_weight - log_z))
        return np.array(found)

    yield from in_waves(means, tasks, threads, _WAVE, progress)
