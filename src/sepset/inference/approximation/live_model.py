"""A model under evidence as log tables over the states that are still possible."""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.job import Job
from sepset.engine.offsets import Domain, list_live_entries, stride_factor
from sepset.model.bayesian import children_of, topological_order
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.kernels import kernel
from sepset.runtime.memory import require

# The relative error of a sum of logs, with a wide margin.
ROUNDING = 1e-11


class LiveModel(NamedTuple):
    """Variable v has `extents[v]` states, or is fixed and in no table if that is 0."""

    extents: Ints
    # They lie end to end, and the largest entry of each is 0, unless it is a barren variable's.
    tables: Tables
    # The log of the factor that the tables omit.
    log_scale: float
    # The variables of a Bayesian network that have no evidence at or below them, children first.
    barren: Ints
    # How far rounding may move a log Z.
    rounding: float
    # The job's elimination order, less the barren variables, and about how long a greedy order takes to find.
    order: Ints
    ordering_seconds: float

    def without_barren(self) -> tuple[Tables, Ints]:
        """The tables and extents that Z depends on."""
        is_barren = np.zeros(len(self.extents), np.bool_)
        is_barren[self.barren] = True
        return self.tables.select(~self.tables.touching(is_barren)), np.where(is_barren, 0, self.extents)


def live_model(job: Job, network: Tables, is_barren: Flags) -> LiveModel:
    """The live part of a job. Its first factors are the `network`, in which some variables may be barren."""
    tables, extents = job.weights.tables, job.domain.extents
    barren = np.empty(0, np.int64)
    if is_barren.any():
        barren = np.array(topological_order(network), np.int64)[::-1]
        barren = barren[is_barren[barren] & (extents[barren] > 0)]
        # The table of a barren variable that is fixed is all ones.
        is_kept = np.ones(len(tables.sizes), np.bool_)
        is_kept[: len(network.sizes)] = ~(is_barren & (extents == 0))[children_of(network)]
        tables = tables.select(is_kept)
    # A variable in no factor still counts its states.
    lone = np.flatnonzero((np.bincount(tables.scopes, minlength=len(extents)) == 0) & (extents > 0))
    counts = job.domain.cardinalities[lone]
    tables = tables.extend(Tables.unary(lone, counts, np.ones(counts.sum())))

    is_live = extents[tables.scopes] > 0
    scopes, scope_starts = tables.scopes[is_live], starts_of(is_live.astype(np.int64))[tables.scope_starts]
    sizes = np.ones(len(tables.sizes), np.int64)
    np.multiply.at(sizes, np.repeat(np.arange(len(sizes)), np.diff(scope_starts)), extents[scopes])
    require(24 * int(sizes.sum()), job.settings.memory, "Sampling this model", "Raise memory=.")
    starts, logs = starts_of(sizes), np.empty(sizes.sum())
    _gather(tables._replace(values=tables.log_values()), job.domain, logs)
    live = Tables(scope_starts, scopes, starts[:-1], sizes, np.ones(len(sizes), np.bool_), logs)
    largest = np.maximum.reduceat(logs, starts[:-1]) if len(sizes) else np.empty(0)
    largest[live.touching(is_barren) | np.isinf(largest)] = 0
    logs -= np.repeat(largest, sizes)
    rounding = ROUNDING * (1 + len(extents) + float(np.abs(largest).sum()))
    order = np.argsort(job.plan.summed_at, kind="stable")
    order = order[(extents[order] > 0) & ~is_barren[order]]
    return LiveModel(extents, live, math.fsum(largest), barren, rounding, order, job.plan.planning_seconds)


@kernel
def _gather(tables: Tables, domain: Domain, live: Floats) -> None:
    """Copy each factor's live entries, one factor after another."""
    largest, done = 1, 0
    for size in tables.sizes:
        largest = max(largest, size)
    strides, offsets = np.empty(len(domain.extents), np.int64), np.empty(2 * largest, np.int64)
    for factor in range(len(tables.sizes)):
        first, last = tables.scope_starts[factor], tables.scope_starts[factor + 1]
        start = tables.value_starts[factor] + stride_factor(domain, tables.scopes, first, last, strides)
        inner, outer, _ = list_live_entries(domain, tables.scopes, first, last, strides, offsets)
        for row in range(inner, inner + outer):
            for entry in range(inner):
                live[done] = tables.values[start + offsets[row] + offsets[entry]]
                done += 1
