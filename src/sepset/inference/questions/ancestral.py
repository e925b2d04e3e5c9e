"""Marginals in a Bayesian network that is too wide as a whole, each from its own ancestors."""

import math

import numpy as np

from sepset.engine.execution.arranging import arrange, fits_whole, side_by_side
from sepset.engine.execution.refusals import refusal, require_time
from sepset.engine.job import BOTH_WAYS, Demand, Job, swapped
from sepset.engine.questions import Marginals, Total
from sepset.engine.weights import Weights
from sepset.inference.conditioned import Conditioned
from sepset.inference.planner import with_factors
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.model import gates_of, scopes_of
from sepset.model.tables import Tables, runs
from sepset.planning.cost import BRIEF, greedy_seconds, run_seconds
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.progress import Progress, within
from sepset.runtime.threads import in_waves

# With fewer inputs than this in all, gates that have no children are as quick in the whole network.
_FEWEST_INPUTS = 200
# A probability that is found as a difference of two has its digits only if it is this large.
_LEAST_DIFFERENCE = 1e-5
_WAVE = 64
# Annealing finds most of its gain on these chains at once, so it gets this share of the runs' time.
_PLANNING_SHARE = 0.05


def marginals(given: Conditioned, targets: list[int] | None = None, prefers_whole: bool = False) -> Floats:
    """As `Conditioned.marginals`, in one run unless several smaller ones are quicker."""
    planner = given.planner
    if (
        not planner.model.is_bayesian
        or given.probabilities is not None
        or (planner.prepared() and not planner.gate_places)
    ):
        return given.marginals(targets, prefers_whole)
    is_whole = targets is None and not planner.gate_places
    if is_whole and not _is_long(given.whole_job()):
        return given.marginals()
    is_wanted = np.zeros(len(planner.variables), np.bool_)
    is_wanted[slice(len(planner.model.variables)) if targets is None else targets] = True
    probabilities = np.zeros(planner.variables.state_starts[-1])
    is_done = (
        _childless_gates(given, is_wanted, probabilities) if planner.gate_places else np.zeros_like(is_wanted)
    )
    if not is_done.any() and targets is not None and len(targets) == 1:
        return given.marginals(targets, prefers_whole and not planner.gate_places)
    rest = np.flatnonzero(is_wanted & ~is_done).tolist()
    job = given.whole_job() if is_whole else given.job_to_sum(rest)[0]
    pieces = None
    if job and len(rest) > 1 and _is_long(job):
        pieces = _pieces(given, rest, _seconds(job))
    if pieces is None and is_whole:
        return given.marginals()
    groups = pieces or [np.array(rest, np.int64)]
    for at, variables in enumerate(groups):
        if pieces:  # Planned again, since their jobs together would take more memory than the model.
            job = planner.planned_job(given.evidence, targets=variables.tolist())
        report = within(planner.settings.progress, at / len(groups), (at + 1) / len(groups))
        job = job and job._replace(settings=job.settings._replace(progress=report))
        found = given.possible(Marginals(variables)(job))
        states = runs(planner.variables.state_starts[variables], planner.variables.cardinalities[variables])
        probabilities[states] = found.value[states]
    return probabilities


def _is_long(job: Job | None) -> bool:
    return job is not None and run_seconds(job.plan.work) > BRIEF and _seconds(job) > 4 * BRIEF


def _seconds(job: Job) -> float:
    found = arrange(job)
    return found.seconds if found.is_within(job.settings.work_limit) else math.inf


def _pieces(given: Conditioned, targets: list[int], longest: float) -> list[Ints] | None:
    """Groups of targets that are narrow with their ancestors, unless they take longer than `longest`.

    Those that are no other's ancestor are halved, until a part is quicker than its members would be alone.
    """
    planner, evidence, tables = given.planner, given.evidence, scopes_of(given.planner.model)[1]
    is_waiting = np.zeros(len(tables.sizes), np.bool_)
    is_waiting[targets] = True
    families = tables.select(is_waiting[children_of(tables)])
    parents = np.delete(families.scopes, families.scope_starts[1:] - 1)
    lowest = np.flatnonzero(is_waiting & ~ancestors(tables, parents.tolist())).tolist()
    shared = planner.planned_job(evidence, targets=[], runs=0)
    least = greedy_seconds(len(planner.tables.sizes) // 20, 0) + (_seconds(shared) if shared else 0.0)
    pieces, parts, seconds = [], [lowest], 0.0
    while parts:
        job = planner.planned_job(evidence, targets=(part := parts.pop()), runs=0)
        if job and len(part) > 1 and run_seconds(job.plan.work, 3) > least * (1 + len(part) / 4):
            parts += [part[len(part) // 2 :], part[: len(part) // 2]]
            seconds += greedy_seconds(job.plan.step_count, 0)
            continue
        if job and _seconds(job) == math.inf:  # A longer search may yet find a plan that fits.
            job = planner.planned_job(evidence, targets=part)
        each = _seconds(job) + 2 * greedy_seconds(job.plan.step_count, 0) if job else 0.0
        if job and each == longest == math.inf:
            raise refusal(job, BOTH_WAYS, arrange(job))
        if (seconds := seconds + each) >= longest:
            return None
        require_time(seconds, planner.settings, "Finding each marginal from its own ancestors")
        pieces.append(np.flatnonzero(is_waiting & ancestors(tables, [*part, *evidence.variables()])))
        is_waiting[pieces[-1]] = False
    return [piece for piece in pieces if len(piece)]


def _childless_gates(given: Conditioned, is_wanted: Flags, probabilities: Floats) -> Flags:
    """Write the marginals of noisy gates that have no children and no evidence, and flag those written.

    That such a child is at most at some level is a product of one factor for each input. So one plan, over
    the ancestors of all their inputs, serves them all.
    """
    planner, evidence = given.planner, given.evidence
    variables, tables = scopes_of(planner.model)
    is_free, is_done = np.bincount(tables.scopes, minlength=len(variables)) == 1, np.zeros_like(is_wanted)
    is_free[evidence.variables()] = False
    is_chosen = (is_free & is_wanted[: len(variables)])[children_of(tables)]
    gates = {
        number: gate
        for number, gate in gates_of(planner.model).items()
        if is_chosen[number] and gate.is_noisy
    }
    scopes = [tables.scope(number) for number in gates]
    if sum(map(len, scopes)) < _FEWEST_INPUTS:
        return is_done
    inputs = np.unique(np.concatenate([scope[:-1] for scope in scopes]))
    job = planner.planned_job(evidence, targets=inputs.tolist(), runs=_PLANNING_SHARE * len(gates))
    if job is None or not fits_whole(job):
        return is_done
    cardinalities = variables.cardinalities[inputs]
    job = job._replace(weights=Weights(job.weights.tables.compacted()))
    job = with_factors(job, Tables.unary(inputs, cardinalities, np.ones(cardinalities.sum())))
    starts = len(job.weights.tables.values) - cardinalities.sum() + starts_of(cardinalities)
    threads, log_z = side_by_side(job), given.possible(Total()(job)).log_weight
    runs_needed = sum(len(gate.leak) - 1 for gate in gates.values())
    require_time(
        runs_needed * arrange(job, Demand()).seconds / threads,
        job.settings,
        f"The marginals of {len(gates):,} gates",
    )
    settings = job.settings._replace(progress=None, threads=job.settings.threads // threads)

    def chances(task: tuple[int, list[int]], _: Progress | None) -> Floats:
        gate, at_most = gates[task[0]], []
        entries = runs(starts[inputs.searchsorted(task[1][:-1])], gate.cardinalities)
        for level in range(1, len(gate.leak)):
            values = job.weights.tables.values.copy()
            values[entries] = gate.effects[:, :level].sum(axis=1)
            log_weight = Total()(swapped(job, values)._replace(settings=settings)).log_weight
            at_most.append(gate.leak[:level].sum() * math.exp(log_weight - log_z))
        return np.diff([0, *at_most, 1])

    tasks = list(zip(gates, scopes, strict=True))
    for (number, scope), found in zip(
        tasks, in_waves(chances, tasks, threads, _WAVE, job.settings.progress), strict=True
    ):
        if found[1:].min(initial=1) >= _LEAST_DIFFERENCE:
            probabilities[variables.state_starts[scope[-1]] + gates[number].outputs] = found
            is_done[scope[-1]] = True
    return is_done
