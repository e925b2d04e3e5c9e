"""The marginals of noisy gates that have no children, which are too wide to find in one run."""

import math
from collections.abc import Iterator

import numpy as np

from sepset.engine.execution.arranging import arrange, fits_whole, side_by_side
from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Demand, Job, swapped
from sepset.engine.questions import StateProbabilities, Total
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
# A probability that is found as a difference of two has its digits only if it is this large. Each of
# the two is a difference of logs, so beyond that size of log Z it must be larger in proportion.
_LEAST_DIFFERENCE, _ORDINARY_LOG_Z = 1e-5, 100.0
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
    is_wanted = np.isin(children_of(tables), wanted)
    gates = {number: gate for number, gate in childless_gates(given).items() if is_wanted[number]}
    scopes = [tables.scope(number) for number in gates]
    if sum(map(len, scopes)) < _FEWEST_INPUTS:
        return set()
    inputs = np.unique(np.concatenate([scope[:-1] for scope in scopes]))
    job = planner.planned_job(evidence, targets=inputs.tolist())
    if job is None or not fits_whole(job):
        return set()
    is_coupled = _coupled(job)
    each_run = run_seconds(job.plan.work, 1) * np.count_nonzero(is_coupled) / len(job.weights.tables.sizes)
    if _is_quicker_whole(given, each_run * sum(np.count_nonzero(is_coupled[scope]) > 1 for scope in scopes)):
        return set()
    quiet = job._replace(settings=job.settings._replace(progress=None))
    log_z, posteriors = given.possible(StateProbabilities(inputs)(quiet))
    found, partial, tasks = dict[int, Floats](), [], []
    for gate, (*parents, child) in zip(gates.values(), scopes, strict=True):
        rows = posteriors[runs(variables.state_starts[parents], gate.cardinalities), None] * gate.effects
        draws = np.add.reduceat(rows, starts_of(gate.cardinalities)[:-1])
        with np.errstate(under="ignore"):
            if (is_joint := is_coupled[parents]).sum() <= 1:
                found[child] = _with_independent(gate, draws)
                continue
            # The probability of each level or less, from the leak and the inputs that are independent.
            at_most = gate.leak.cumsum() * draws[~is_joint].cumsum(axis=1).prod(axis=0)
        partial.append((child, gate, at_most[:-1]))
        effects = gate.effects[is_joint.repeat(gate.cardinalities)]
        tasks.append((np.array(parents)[is_joint], effects.cumsum(axis=1)[:, :-1]))
    least = _LEAST_DIFFERENCE * max(1.0, abs(log_z) / _ORDINARY_LOG_Z)
    for (child, gate, at_most), means in zip(partial, _mean_products(given, tasks), strict=True):
        if (by_level := np.diff([0, *(at_most * means), 1]))[1:].min(initial=1) >= least:
            found[child] = by_level[np.argsort(gate.outputs)]
    for child, marginal in found.items():
        probabilities[variables.state_starts[child] :][: len(marginal)] = marginal
    return set(found)


def _with_independent(gate: Gate, draws: Floats) -> Floats:
    """The child's marginal, if each input draws a level by its row of `draws`. No digits cancel."""
    count = len(draws)
    mean = gate._replace(cardinalities=np.ones(count, np.int64), effects=draws)
    return np.exp(mean.log_row(np.zeros(count, np.int64)))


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
