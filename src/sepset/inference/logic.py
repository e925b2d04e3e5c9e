"""The route by a binary decision diagram, for a network of logic gates that is too wide for tables."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sepset.engine.domain import allowed_states
from sepset.engine.execution.driver import Answer
from sepset.inference.planner import ONE_OFF, Planner
from sepset.inference.simplify import ancestors, apply_evidence
from sepset.model.bayesian import children_of
from sepset.model.decomposition import decompose
from sepset.model.evidence import Evidence
from sepset.model.model import scopes_of
from sepset.model.tables import Tables, runs
from sepset.planning.cost import PER_DIAGRAM_NODE, arithmetic_seconds
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.memory import fits

if TYPE_CHECKING:
    from sepset.bdd.diagram import Diagram

# No diagram's size can be foreseen, so each of these numbers of nodes is tried in turn.
_ROOMS = tuple(4**power for power in range(8, 14))
# Diagrams may take this share of a plan's time: of a greedy one's, up to a limit, and of an annealed one's.
_GREEDY_SHARE = 0.05
_BEFORE_ANNEALING = 0.5
_ANNEALED_SHARE = 0.15
# As for a search, diagrams that have failed for this share of the work limit are given up.
_SHARE_OF_LIMIT = 1 / 60


class WeightedDiagram(NamedTuple):
    """A diagram, the log probabilities of its roots' states given their own evidence, and that evidence's."""

    diagram: "Diagram"
    logs: Floats
    log_scale: float
    # The states that the diagram's `wanted` edges stand for.
    states: Ints

    def state_probabilities(self, count: int) -> Answer[Floats]:
        """Log Z, and the probabilities of `count` states, of which the wanted ones are filled in."""
        totals, probabilities = self.diagram.log_totals(self.logs), np.zeros(count)
        if (log_z := totals.item(self.diagram.evidence)) > -math.inf:
            with np.errstate(under="ignore"):
                probabilities[self.states] = np.exp(np.minimum(totals[self.diagram.wanted] - log_z, 0))
        return Answer(log_z + self.log_scale, probabilities)


def diagram_if_quicker(
    planner: Planner, evidence: Evidence, targets: list[int], drops_states: bool = True
) -> WeightedDiagram | None:
    """A diagram for some targets under the evidence, if one can be built in part of an elimination's time."""
    if not planner.model.is_bayesian or planner.settings.order is not None:
        return None
    if not planner.gates or any(gate.is_noisy for gate in planner.gates.values()):
        return None
    attempts, spent = _attempts(planner, evidence, targets), 0.0
    limit = _SHARE_OF_LIMIT * planner.settings.work_limit
    for planning, share, most in ((0, _GREEDY_SHARE, _BEFORE_ANNEALING), (ONE_OFF, _ANNEALED_SHARE, limit)):
        job = planner.planned_job(evidence, targets=targets, runs=planning, drops_states=drops_states)
        seconds = arithmetic_seconds(job.plan.work) if job else 0.0
        while max(spent, PER_DIAGRAM_NODE * _ROOMS[0]) < min(share * seconds, most, limit):
            if not isinstance(outcome := next(attempts, None), float):
                return outcome
            spent = outcome
    return None


def _attempts(planner: Planner, evidence: Evidence, targets: list[int]) -> Iterator[WeightedDiagram | float]:
    """Yields, before each attempt, the seconds that all will have taken if it fails. Then any diagram."""
    from sepset.bdd.building import Logic, build, depth_first
    from sepset.bdd.nodes import BYTES_PER_NODE

    # Gates for shared inputs scatter each gate's own inputs through the order, so diagrams do without.
    variables, tables, _, _ = decompose(*scopes_of(planner.model), planner.gates)
    sinks = [*targets, *evidence.variables()]
    tables = tables.select(ancestors(tables, sinks)[children_of(tables)])
    is_root = np.diff(tables.scope_starts) == 1
    roots, domain = children_of(tables)[is_root], apply_evidence(variables, evidence)
    if (
        domain is None
        or (tables.sizes[is_root] != 2).any()
        or not {*evidence.likelihoods} <= {*roots.tolist()}
    ):
        return
    if is_random(tables)[~is_root].any():
        return
    states = runs(variables.state_starts[targets], variables.cardinalities[targets])
    certain = tables._replace(values=np.isfinite(tables.log_values()).astype(float))
    logic = Logic(certain, variables.state_starts, allowed_states(domain), states)
    orders, reached, spent = [depth_first(tables, sinks, backward) for backward in (False, True)], [0, 0], 0.0
    for room in _ROOMS:
        for at in sorted(range(len(orders)), key=lambda at: -reached[at]):
            if not fits(BYTES_PER_NODE * room, planner.settings.memory):
                return
            yield (spent := spent + PER_DIAGRAM_NODE * room)
            if isinstance(found := build(logic, orders[at], room), int):
                reached[at] = found
            else:
                yield WeightedDiagram(found, *root_weights(planner, evidence, found.roots), states)


def is_random(tables: Tables) -> Flags:
    """For each conditional table, whether any of its entries is neither 0 nor 1."""
    logs = tables.log_values()[runs(tables.value_starts, tables.sizes)]
    is_between = np.isfinite(logs) & (logs != 0)
    return np.asarray(np.logical_or.reduceat(is_between, tables.sizes.cumsum() - tables.sizes))


def root_weights(planner: Planner, evidence: Evidence, roots: Ints) -> tuple[Floats, float]:
    """The log probabilities of some binary roots' states, given their own evidence, and its log weight."""
    tables = planner.tables.take(np.argsort(children_of(planner.tables))[roots]).end_to_end()
    logs = tables.log_values().reshape(-1, 2).copy()
    informed = np.flatnonzero(np.isin(roots, evidence.variables()))
    for at, root in zip(informed.tolist(), roots[informed].tolist(), strict=True):
        if root in evidence.likelihoods:
            logs[at] += evidence.log_likelihood(root)
        allowed = evidence.one_of.get(root, [0, 1])
        logs[
            at, [state not in allowed or state != evidence.observed.get(root, state) for state in (0, 1)]
        ] = -np.inf
    totals = np.logaddexp.reduce(logs[informed], axis=1)
    logs[informed] -= np.where(totals > -np.inf, totals, 0)[:, None]
    return logs, math.fsum(totals)
