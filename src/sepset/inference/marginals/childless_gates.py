"""The marginals of noisy gates that have no children, which are too wide to find in one run."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sepset.engine.execution.arranging import fits_whole
from sepset.engine.job import Job
from sepset.engine.questions import StateProbabilities
from sepset.inference.batch.member_questions import Probabilities
from sepset.inference.batch.runner import Batch, Runner
from sepset.inference.conditioned import Conditioned
from sepset.inference.planner import Planner
from sepset.inference.simplify import childless_gates
from sepset.model.bayesian import children_of
from sepset.model.evidence import Evidence
from sepset.model.gates import Gate
from sepset.model.model import assemble, gates_of, scopes_of
from sepset.model.tables import Tables, runs
from sepset.planning.cost import PER_CALL, run_seconds
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of

# With fewer inputs than this in all, gates that have no children are as quick in the whole network.
_FEWEST_INPUTS = 200
# A probability that is found as a difference of two has its digits only if it is this large. Each of
# the two is a difference of logs, so beyond that size of log Z it must be larger in proportion.
_LEAST_DIFFERENCE, _ORDINARY_LOG_Z = 1e-5, 100.0
_GATES_AT_ONCE = 1024
# Annealing finds most of its gain on these chains at once, so it gets this share of the runs' time.
_PLANNING_SHARE = 0.05


class ChildlessGates:
    """The wanted children of noisy gates that have no children and no evidence, and the `seconds` they take.

    That such a child is at most at some level is a product of one factor for each input. Where the inputs
    are independent, its mean follows from their marginals. The others take a run each, all on one plan.
    """

    seconds = math.inf

    def __init__(self, given: Conditioned, wanted: list[int]) -> None:
        self._given, planner, tables = given, given.planner, scopes_of(given.planner.model).tables
        is_wanted = np.isin(children_of(tables), wanted)
        numbers = [at for at in childless_gates(planner.model, given.evidence) if is_wanted[at]]
        self._gates, self._scopes = (
            [gates_of(planner.model)[at] for at in numbers],
            [*map(tables.scope, numbers)],
        )
        if sum(map(len, self._scopes)) < _FEWEST_INPUTS:
            return
        self._inputs = np.unique(np.concatenate([scope[:-1] for scope in self._scopes]))
        if (job := planner.planned_job(given.evidence, targets=self._inputs.tolist())) and fits_whole(job):
            self._job, self._is_coupled = (
                job._replace(settings=job.settings._replace(progress=None)),
                _coupled(job),
            )
            share = np.count_nonzero(self._is_coupled) / len(job.weights.tables.sizes)
            joint = sum(np.count_nonzero(self._is_coupled[scope]) > 1 for scope in self._scopes)
            self.seconds = run_seconds(job.plan.work, 1) * share * joint + 2 * PER_CALL * len(numbers)

    def write(self, probabilities: Floats) -> set[int]:
        """Write the children's marginals, except any whose digits would cancel. Returns those written."""
        variables, is_coupled = self._given.planner.variables, self._is_coupled
        log_z, posteriors = self._given.possible(StateProbabilities(self._inputs)(self._job))
        found, partial, tasks = dict[int, Floats](), [], []
        for gate, (*parents, child) in zip(self._gates, self._scopes, strict=True):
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
        for (child, gate, at_most), means in zip(partial, _mean_products(self._given, tasks), strict=True):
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
    job = planner.planned_job(given.evidence, targets=inputs.tolist(), runs=0)
    assert job is not None  # The evidence is possible.
    domain, cardinalities, rest = job.domain, planner.variables.cardinalities, job.weights.tables.compacted()
    starts = starts_of(cardinalities[inputs])
    tables = Tables.unary(inputs, cardinalities[inputs], np.ones(starts[-1])).extend(rest)
    tables = tables._replace(is_log=np.ones_like(tables.is_log), values=tables.log_values())
    fixed = np.flatnonzero(domain.extents == 0).tolist()
    observed = dict(zip(fixed, domain.states[domain.state_starts[fixed]].tolist(), strict=True))
    count = sum(terms.shape[1] for _, terms in tasks)
    runner = Runner(
        Planner(assemble(planner.variables, tables), planner.settings, 1 + _PLANNING_SHARE * count, fixed),
        Probabilities(planner.variables, []),
        [],
        count,
        f"The marginals of {len(tasks):,} gates",
        evidence=Evidence(observed, given.evidence.one_of, {}),
    )
    for first in range(0, len(tasks), _GATES_AT_ONCE):
        some = tasks[first : first + _GATES_AT_ONCE]
        ends = 1 + starts_of(np.array([terms.shape[1] for _, terms in some]))
        logs = np.zeros((ends[-1], starts[-1]))  # The first member has no product, and gives Z.
        for (variables, terms), (start, end) in zip(some, pairwise(ends), strict=True):
            with np.errstate(divide="ignore"):
                logs[start:end, runs(starts[inputs.searchsorted(variables)], cardinalities[variables])] = (
                    np.log(terms.T)
                )
        batch = Batch(
            np.empty((0, len(logs)), np.int32), own_logs=logs, shared_logs=tables.values[starts[-1] :]
        )
        log_z = runner.run(batch).log_weights
        yield from np.split(np.exp(log_z - log_z[0]), ends[:-1])[1:]
