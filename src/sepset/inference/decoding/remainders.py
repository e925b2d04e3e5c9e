"""Finish what a search has left narrow or submodular, by the junction tree or by a cut."""

import math
from contextlib import suppress

import numpy as np

from sepset.engine.execution.arranging import arrange
from sepset.engine.job import Job, Settings
from sepset.engine.questions import BestStates, TopStates
from sepset.engine.weights import Weights
from sepset.inference.decoding.by_cuts import UnfitError, decode_by_cut
from sepset.inference.planner import Planner
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import NO_EVIDENCE
from sepset.model.model import assemble
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.planning.contraction_tree import plan_order
from sepset.planning.cost import PER_CALL, PER_RANKED_STEP, greedy_seconds
from sepset.planning.greedy import greedy_order
from sepset.planning.hypergraph import hypergraph_of
from sepset.runtime.errors import ImpossibleEvidenceError, TooWideError
from sepset.search.cost_network import CostTables
from sepset.search.workspace import Attempt

# Below this many variables, a cut is not worth loading.
_WORTH_A_CUT = 1000


def solve_remainder(
    settings: Settings, factors: CostTables, gap: int, count: int, seconds: float, memory: int
) -> Attempt:
    """An `ExactSolver`, given its settings."""
    # Scaling changes no ranking, and with these logs the weights stay within the range of plain doubles.
    logs = np.where(factors.costs < gap, factors.costs / -gap, -np.inf)
    starts, sizes = factors.table_starts[:-1], np.diff(factors.table_starts)
    tables = Tables(factors.scope_starts, factors.scopes, starts, sizes, np.ones(len(sizes), np.bool_), logs)
    tables = tables.select(tables.touching(factors.cardinalities > 1))
    variables = Variables.numbered(factors.cardinalities)
    settings = settings._replace(order=None, memory=memory, work_limit=math.inf, executor=None, progress=None)
    took = 0.0
    if (
        count == 1
        and tables.sizes.max(initial=0) <= 4
        and np.count_nonzero(factors.cardinalities > 1) >= _WORTH_A_CUT
    ):
        took = greedy_seconds(len(tables.sizes), 0)
        try:
            with suppress(UnfitError):
                planner = Planner(assemble(variables, tables), settings)
                return Attempt([decode_by_cut(planner, NO_EVIDENCE, unless_forest=False)[1]], took, took)
        except ImpossibleEvidenceError:
            return Attempt([], took, took)
    domain = apply_evidence(variables, NO_EVIDENCE)
    if domain is None or not seconds:
        return Attempt(None if domain else [], took, 0.0)
    hypergraph = hypergraph_of(tables, domain.extents)
    order, lookups = greedy_order(hypergraph, "weighted-min-fill")
    job = Job(plan_order(hypergraph, order), Weights(tables), domain, settings)
    took += 4 * PER_CALL + greedy_seconds(len(tables.sizes), lookups)
    whole = arrange(job, TopStates(count).demand(job), may_slice=False)
    needs = whole.seconds + (count - 1) * (PER_CALL + PER_RANKED_STEP * len(tables.sizes))
    if whole.bytes > memory or needs > seconds:
        return Attempt(None, took, needs)
    try:
        if count > 1:
            return Attempt([states for _, states in TopStates(count)(job).value], took + needs, needs)
        log_score, states = BestStates()(job)
    except TooWideError:
        return Attempt(None, took, math.inf)
    return Attempt([states] if log_score > -math.inf else [], took + needs, needs)
