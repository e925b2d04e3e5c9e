"""Take many cases in one sweep, where a model is so small that starting a sweep costs more than running it.

The case becomes one more variable, which is kept. Each evidence column is a factor of zeros and ones over its
variable and the case. The gradient by a factor of ones over a target and the case is that target's weights.
With each case weighted by one over its own Z, the gradients by the model's tables give their expected counts.
"""

import math

import numpy as np

from sepset.engine.domain import drop_unsupported
from sepset.engine.footprint import bytes_needed
from sepset.engine.job import Job, Settings
from sepset.engine.questions import kept_table, log_gradients
from sepset.engine.weights import Weights
from sepset.inference.jobs import REUSED, Solver
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import NO_EVIDENCE
from sepset.model.model import assemble
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.memory import fits
from sepset.runtime.threads import share_out

_LEAST_BLOCK, _MOST_BLOCK, _CACHED_ENTRIES = 16, 1024, 1 << 19
# Rough nanoseconds: of a block's work, and of a query on its own, however much its evidence takes away.
_PER_OPERATION, _PER_ENTRY = 0.06, 0.5
_PER_QUERY, _PER_FACTOR = 60_000, 250
# A quick plan, and then a slightly better one: how long to search, and how much a good one might still save.
_TRIALS = ((0, 4), (3, 1))
# Cases share a scale, so with logs beyond this one case's precision could not be vouched for.
_LARGEST_LOG = 1e6
# Counts take a second forward pass and the gradient of every table, and a fit asks about this many times.
_COUNTS_SLOWDOWN, FIT_PASSES = 3, 20


class RowBlocks:
    """A plan for blocks of cases."""

    def __init__(self, job: Job, columns: list[int], threads: int) -> None:
        self._job, self._threads = job, threads
        cardinalities, tables = job.domain.cardinalities, job.weights.tables
        self.size = int(cardinalities[-1])
        self._column_of = np.repeat(np.arange(len(columns)), cardinalities[columns])
        self._state_of = np.concatenate(
            [np.empty(0, np.int32), *(np.arange(count, dtype=np.int32) for count in cardinalities[columns])]
        )
        # The factors of ones come just before those of the columns, which come last.
        has_case = np.zeros(len(tables.sizes), np.bool_)
        has_case[
            np.searchsorted(
                tables.scope_starts, np.flatnonzero(tables.scopes == len(cardinalities) - 1), "right"
            )
            - 1
        ] = True
        self._is_own = ~has_case
        has_case[len(has_case) - len(columns) :] = False
        self._wanted = has_case

    def log_weights(self, states: SmallInts) -> Floats:
        """A column for each case: its log Z, and then the log weight of each state of each target."""
        count = states.shape[1]
        logs = np.empty((self._job.weights.tables.sizes[self._wanted].sum() // self.size, count))

        def run(start: int) -> None:
            tables = self._tables_for(states[:, start : start + self.size])
            _, found = log_gradients(self._job._replace(weights=Weights(tables)), self._wanted)
            logs[:, start : start + self.size] = found.reshape(-1, self.size)[:, : count - start]

        share_out(run, [(start,) for start in range(0, count, self.size)], self._threads)
        return logs

    def expected_counts(self, logs: Floats, states: SmallInts, weights: Floats) -> tuple[Floats, Floats]:
        """For one block, each case's log Z, and the weighted count of each entry of the model's tables.

        Those must be log tables that lie end to end, and `logs` takes their place.
        """
        tables = self._tables_for(states)
        tables.values[: len(logs)] = logs
        totals, are_logs = kept_table(
            self._job._replace(weights=Weights(tables)), [len(self._job.domain.extents) - 1]
        ).unscaled()
        with np.errstate(divide="ignore"):
            log_z = (totals if are_logs else np.log(totals))[: len(weights)]
        # The first factor after the model's own is over the case alone.
        by_case, is_log = tables.values[len(logs) :][: self.size], tables.is_log.copy()
        by_case[:], is_log[np.count_nonzero(self._is_own)] = -np.inf, True
        np.subtract(np.log(weights), log_z, out=by_case[: len(weights)], where=log_z > -np.inf)
        job = self._job._replace(weights=Weights(tables._replace(is_log=is_log)))
        return log_z, np.exp(log_gradients(job, self._is_own)[1] + logs)

    def _tables_for(self, states: SmallInts) -> Tables:
        """A short block is filled with its last case, since an empty one might be far out of scale."""
        tables, part = self._job.weights.tables, states[self._column_of]
        values = tables.values.copy()
        indicators = values[len(values) - len(part) * self.size :].reshape(-1, self.size)
        indicators[:, : part.shape[1]] = (part == self._state_of[:, None]) | (part < 0)
        indicators[:, part.shape[1] :] = indicators[:, part.shape[1] - 1, None]
        return tables._replace(values=values)


def plan_blocks(
    solver: Solver, columns: list[int], targets: list[int], cases: int, is_for_counts: bool = False
) -> RowBlocks | None:
    """A plan for about so many cases, or None if they are better taken one at a time."""
    passes, slowdown = (FIT_PASSES, _COUNTS_SLOWDOWN) if is_for_counts else (1, 1)
    logs = solver.tables.values if solver.tables.is_log.any() else np.empty(0)
    if cases < _LEAST_BLOCK or (abs(logs[np.isfinite(logs)]) > _LARGEST_LOG).any():
        return None
    alone = _PER_QUERY + _PER_FACTOR * len(solver.tables.sizes) + _PER_ENTRY * len(solver.tables.values)
    for runs, saving in _TRIALS:
        if (
            trial := _job(solver, columns, targets, _LEAST_BLOCK, runs)
        ) is None or trial.plan.log2_operations > 40:
            return None
        operations, entries = (
            2**bits / _LEAST_BLOCK for bits in (trial.plan.log2_operations, trial.plan.log2_entries)
        )
        if slowdown * (_PER_OPERATION * operations + _PER_ENTRY * entries) > saving * alone:
            return None
    block = 1 << round(math.log2(max(_LEAST_BLOCK, min(_MOST_BLOCK, _CACHED_ENTRIES / entries, cases))))
    job, threads = (
        _job(solver, columns, targets, block, min(REUSED, passes * cases / block / 20)),
        solver.settings.threads,
    )
    if job is None or not fits(threads * bytes_needed(job.plan, 1), solver.settings.memory):
        return None
    return RowBlocks(job, columns, threads)


def _job(solver: Solver, columns: list[int], targets: list[int], block: int, runs: float) -> Job | None:
    case, variables = (
        len(solver.variables),
        Variables.numbered(np.append(solver.variables.cardinalities, block)),
    )
    scopes = [[case], *([variable, case] for variable in [*targets, *columns])]
    ones = Tables.pack(
        scopes, [np.ones(variables.cardinalities[scope]) for scope in scopes], [False] * len(scopes)
    )
    if (domain := apply_evidence(variables, NO_EVIDENCE)) is None:
        return None
    tables = solver.tables_for([*targets, *columns], domain._replace(extents=domain.extents[:-1])).extend(
        ones
    )
    if not drop_unsupported(domain, weights := Weights(tables)):
        return None
    planner = Solver(assemble(variables, tables), Settings(order=None, memory=None, threads=1))
    return planner.job_over(weights, domain, NO_EVIDENCE, keep=[case], runs=runs)
