"""Take many cases in one sweep, where a model is so small that starting a sweep costs more than running it.

The case becomes one more variable, which is kept. Each evidence column is a factor of zeros and ones over its
variable and the case. The gradient by a factor of ones over a target and the case is that target's weights.
With each case weighted by one over its own Z, the model's factor marginals give their expected counts.
"""

import math

import numpy as np

from sepset.engine.execution.arranging import arrange
from sepset.engine.job import Job, swapped
from sepset.engine.questions import FactorProbabilities, KeptTable, LogGradients
from sepset.inference.planner import REUSED, Planner, last_factors
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.model import assemble
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.planning.cost import BLOCK_SPEEDUP, Work, arithmetic_seconds, run_seconds
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.memory import fits
from sepset.runtime.progress import Progress

LEAST_BLOCK, _MOST_BLOCK, _CACHED_ENTRIES = 16, 1024, 1 << 19
# A quick plan, and then a slightly better one: how long to search, and how much a good one might still save.
_TRIALS = ((0.0, 4), (3.0, 1))
# Counts take a second forward pass and the gradient of every table.
_COUNTS_SLOWDOWN = 3
# The search for a plan takes this share of the time of all the blocks.
_SEARCH_SHARE = 1 / 20


class RowBlocks:
    """A plan for blocks of `size` cases.

    After the model's own factors come one over the case alone, one for each target, and one for each column.
    """

    def __init__(self, job: Job, columns: list[int], targets: list[int], threads: int) -> None:
        self._job, self.threads = job, threads
        cardinalities = job.domain.cardinalities
        self.size = int(cardinalities[-1])
        self._column_of = np.repeat(np.arange(len(columns)), cardinalities[columns])
        self._state_of = np.concatenate(
            [np.empty(0, np.int32), *map(np.arange, cardinalities[columns])], dtype=np.int32
        )
        self._is_own = ~last_factors(job, 1 + len(targets) + len(columns))
        self._is_wanted = ~self._is_own & ~last_factors(job, len(columns))

    def survey(self, states: SmallInts) -> float:
        """The time of a case, which is the same for any."""
        return arrange(self._job, may_slice=False).seconds / self.size

    def log_weights(self, states: SmallInts, progress: Progress | None, maximize: bool = False) -> Floats:
        """A column for each case: its log Z, and then the log weight of each state of each target."""
        logs = LogGradients(self._is_wanted, maximize)(swapped(self._job, self._values_for(states))).value
        return logs.reshape(-1, self.size)[:, : states.shape[1]]

    def expected_counts(self, logs: Floats, states: SmallInts, weights: Floats) -> tuple[Floats, Floats]:
        """Each case's log Z, and the weighted count of each entry of the model's tables.

        Those must be log tables that lie end to end, and `logs` takes their place.
        """
        values, sizes = self._values_for(states), self._job.weights.tables.sizes[self._is_own]
        values[: len(logs)] = logs
        case = len(self._job.domain.extents) - 1
        log_z = KeptTable([case])(swapped(self._job, values)).value.logs()[: len(weights)]
        by_case, is_possible = values[len(logs) :][: self.size], log_z > -np.inf
        by_case[:] = -np.inf
        np.subtract(np.log(weights), log_z, out=by_case[: len(weights)], where=is_possible)
        return log_z, FactorProbabilities(sizes)(swapped(self._job, values)).value * weights[
            is_possible
        ].sum()

    def _values_for(self, states: SmallInts) -> Floats:
        """A short block is filled with its last case, since an empty one might be far out of scale."""
        values, part = self._job.weights.tables.values.copy(), states[self._column_of]
        indicators = values[len(values) - len(part) * self.size :].reshape(-1, self.size)
        indicators[:, : part.shape[1]] = (part == self._state_of[:, None]) | (part < 0)
        indicators[:, part.shape[1] :] = indicators[:, part.shape[1] - 1, None]
        return values


def plan_blocks(
    planner: Planner, columns: list[int], targets: list[int], cases: int, passes: int
) -> RowBlocks | None:
    """A plan for about so many cases, or None if they are better taken one at a time.

    Scores take one pass over them, and a fit takes several for its counts.
    """
    # Cases share a scale, so with huge logs one case's precision could not be vouched for.
    if cases < LEAST_BLOCK or planner.tables.has_huge_logs():
        return None
    # However much its evidence takes away, a query on its own must walk the model's tables.
    alone = run_seconds(Work(0, len(planner.tables.values) / 5, len(planner.tables.sizes) // 2))
    for runs, saving in _TRIALS:
        if (trial := _job(planner, columns, targets, LEAST_BLOCK, runs)) is None:
            return None
        work = trial.plan.work
        each = (
            arithmetic_seconds(work) / (BLOCK_SPEEDUP if work.entries <= _CACHED_ENTRIES else 1) / LEAST_BLOCK
        )
        if each * (_COUNTS_SLOWDOWN if passes > 1 else 1) > saving * alone:
            return None
    size = block_size(work.entries / LEAST_BLOCK, cases)
    # A power of two, so that tables of about the same length share a remembered plan.
    runs = min(REUSED, _SEARCH_SHARE * 2 ** round(math.log2(passes * cases / size)))
    job, settings = _job(planner, columns, targets, size, runs), planner.settings
    if job is None or not fits(settings.threads * arrange(job, may_slice=False).bytes, settings.memory):
        return None
    return RowBlocks(job, columns, targets, settings.threads)


def block_size(entries: float, cases: float) -> int:
    """A power of two that fills the vectors and stays in the cache, given the entries that one case takes."""
    return 1 << round(math.log2(max(LEAST_BLOCK, min(_MOST_BLOCK, _CACHED_ENTRIES / entries, cases))))


def _job(planner: Planner, columns: list[int], targets: list[int], size: int, runs: float) -> Job | None:
    case, tables = len(planner.variables), planner.tables
    variables = Variables.numbered(np.append(planner.variables.cardinalities, size))
    scopes = [[case], *([variable, case] for variable in [*targets, *columns])]
    ones = Tables.pack(
        scopes, [np.ones(variables.cardinalities[scope]) for scope in scopes], [False] * len(scopes)
    )
    if tables.is_log.all():  # As in a fit, which puts the log of one over each case's Z in the first.
        ones.values[:size], ones.is_log[0] = 0, True
    evidence = NO_EVIDENCE
    if planner.model.is_bayesian:  # Variables that the sums do not need are in no table, and are fixed.
        needed = ancestors(tables, [*targets, *columns])
        tables = tables.select(needed[children_of(tables)])
        evidence = Evidence(dict.fromkeys(np.flatnonzero(~needed).tolist(), 0), {}, {})
    blocks = planner.under(planner.settings.for_a_part(None)._replace(threads=1))
    return blocks.over(assemble(variables, tables.extend(ones))).planned_job(evidence, [case], runs=runs)
