"""The route by a binary decision diagram, for a network of logic gates that is too wide for tables."""

import math
from typing import NamedTuple

import numpy as np

from sepset.bdd.building import Logic, are_roots, build, depth_first
from sepset.bdd.diagram import Diagram
from sepset.bdd.nodes import BYTES_PER_NODE
from sepset.engine.domain import allowed_states
from sepset.engine.execution.driver import Answer
from sepset.inference.planner import ONE_OFF, Planner
from sepset.inference.simplify import ancestors, apply_evidence, root_weights
from sepset.model.bayesian import children_of, is_random
from sepset.model.decomposition import decompose
from sepset.model.evidence import Evidence
from sepset.model.model import scopes_of
from sepset.model.tables import runs
from sepset.planning.cost import PER_DIAGRAM_NODE, arithmetic_seconds
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.memory import fits

# No diagram's size can be foreseen, so each of these numbers of nodes is tried in turn.
ROOMS = tuple(4**power for power in range(8, 14))
# Before a greedy plan is annealed, diagrams may take this share of its time, up to so many seconds.
_GREEDY_SHARE = 0.05
_BEFORE_ANNEALING = 0.5
# After that, they may take this share of the annealed plan's time.
_ANNEALED_SHARE = 0.15


class WeightedDiagram(NamedTuple):
    """A diagram, the log probabilities of its roots' states given their own evidence, and that evidence's."""

    diagram: Diagram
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
    attempts = None
    for planning, share, most in (
        (0, _GREEDY_SHARE, _BEFORE_ANNEALING),
        (ONE_OFF, _ANNEALED_SHARE, math.inf),
    ):
        job = planner.planned_job(evidence, targets=targets, runs=planning, drops_states=drops_states)
        if (
            job
            and (seconds := min(share * arithmetic_seconds(job.plan.work), most))
            > PER_DIAGRAM_NODE * ROOMS[0]
        ):
            attempts = attempts or Attempts(planner, evidence, targets)
            if diagram := attempts.within(seconds):
                return WeightedDiagram(
                    diagram, *root_weights(planner.tables, evidence, diagram.roots), attempts.states
                )
    return None


class Attempts:
    """Tries two orders of the roots in growing room. A root's high state is 1, unless it is `flipped`."""

    def __init__(
        self, planner: Planner, evidence: Evidence, targets: list[int], flipped: list[int] | None = None
    ) -> None:
        # Gates for shared inputs scatter each gate's own inputs through the order, so diagrams do without.
        variables, tables, _, _ = decompose(*scopes_of(planner.model), planner.gates)
        self.states = runs(variables.state_starts[targets], variables.cardinalities[targets])
        self._settings, self._spent, sinks = planner.settings, 0.0, [*targets, *evidence.variables()]
        tables = tables.select(ancestors(tables, sinks)[children_of(tables)])
        is_root, domain = are_roots(tables), apply_evidence(variables, evidence)
        is_logic = not is_random(tables)[~is_root].any()
        self._rooms: list[int] = []
        if domain and is_logic and np.isin(list(evidence.likelihoods), children_of(tables)[is_root]).all():
            certain = tables._replace(values=np.isfinite(tables.log_values()).astype(float))
            is_flipped = np.isin(np.arange(len(variables)), flipped or [])
            self._logic = Logic(
                certain, variables.state_starts, allowed_states(domain), is_flipped, self.states
            )
            self._orders = [depth_first(tables, sinks, backward) for backward in (False, True)]
            self._rooms = [
                room
                for room in ROOMS
                for _ in self._orders
                if fits(BYTES_PER_NODE * room, self._settings.memory)
            ]
            # For each order, the last room that it was tried in, and minus the factors that fitted there.
            self._progress = [(0, 0)] * len(self._orders)

    def within(self, seconds: float) -> Diagram | None:
        """The diagram, unless it is not found before all the attempts have taken about this long."""
        while self._rooms and self._spent + PER_DIAGRAM_NODE * self._rooms[0] < min(
            seconds, self._settings.work_limit
        ):
            room, at = self._rooms.pop(0), self._progress.index(min(self._progress))
            diagram, fitted = build(self._logic, self._orders[at], room)
            if diagram:
                return diagram
            self._spent, self._progress[at] = self._spent + PER_DIAGRAM_NODE * room, (room, -fitted)
        return None
