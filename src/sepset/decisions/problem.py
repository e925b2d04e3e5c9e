"""A decision network in positions, as the solver takes it."""

from typing import Any, NamedTuple

from sepset.decisions.expectations import Term
from sepset.decisions.induction import Choice, induce
from sepset.decisions.limited_memory import Limited, limit_memory
from sepset.decisions.relevance import Diagram, Schedule
from sepset.decisions.utility import Utility
from sepset.engine.job import Settings
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.model.model import Model, arcs_only, blanks_of, outline_of, with_observed_roots
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, UnknownNameError, listing


class Problem(NamedTuple):
    """A decision network in positions. If the order is open, the schedule is one of several.

    `known_without_recall` is all that each decision knows, if the network's source assumes no recall.
    `named` has the utilities as they were given, before their weights.
    """

    diagram: Diagram
    schedule: Schedule
    utilities: list[Term]
    order_is_open: bool = False
    known_without_recall: Schedule | None = None
    named: tuple[Utility, ...] = ()

    def state(self) -> dict[str, Any]:
        """The arguments of `restored`, for a pickle."""
        return {
            "model": self.diagram.model,
            "schedule": self.schedule,
            "payoffs": [(scope, table[..., 0] - table[..., 1]) for scope, table in self.utilities],
            "named": self.named,
            "order_is_open": self.order_is_open,
            "known_without_recall": self.known_without_recall,
        }

    @classmethod
    def restored(cls, model: Model, payoffs: list[tuple[list[int], Floats]], **fields: Any) -> "Problem":
        """The problem that a pickle holds."""
        terms = [Term.of(scope, table) for scope, table in payoffs]
        if not fields.get("named"):  # A strategy of version 0.2.0 kept no names.
            names = outline_of(model).variables.named
            fields["named"] = tuple(
                Utility(names(scope), table, at) for at, (scope, table) in enumerate(payoffs)
            )
        return cls(Diagram(model, [term.scope for term in terms]), utilities=terms, **fields)

    def solve(self, evidence: Evidence, settings: Settings) -> tuple[float, dict[int, Choice], Limited]:
        """The greatest expected utility, the choice at each open decision, and those that lack recall."""
        value, choices = induce(self.diagram, self.schedule, self.utilities, evidence, settings)
        if not self.known_without_recall:
            return value, choices, {}
        planner = Planner(self.diagram.model, settings._replace(progress=None))
        return value, choices, limit_memory(choices, self.known_without_recall, planner, evidence)

    def without_blanks(self, evidence: Evidence) -> "Problem":
        """With each observed root that has no table set to its label. Any other blank is refused."""
        model = with_observed_roots(self.diagram.model, evidence.observed)
        (variables, tables), blanks = outline_of(model), blanks_of(model)
        for *parents, child in map(tables.scope, sorted(blanks)):
            remedy = "a table" if parents else "a table, or give its label as evidence"
            raise ModelError(f"{variables.names[child]!r} has no probabilities; give it {remedy}")
        if model is self.diagram.model:
            return self
        return self._replace(diagram=Diagram(model, self.diagram.scopes))

    def arcs(self, observed: Schedule) -> Model:
        """The graph of all nodes, with an arc into each decision from what is `observed` before it."""
        diagram = self.diagram
        parents = diagram.parents | {decision: observed[decision] for decision in self.schedule}
        names = [*diagram.variables, *(each.name for each in self.named)]
        return arcs_only(names, [*map(parents.__getitem__, range(len(parents))), *diagram.scopes])

    def decision(self, name: Name) -> int:
        """The position of a variable that must be a decision."""
        variables = self.diagram.variables
        if name not in variables or (position := variables.position(name)) not in self.schedule:
            known = listing(variables.named(self.schedule)) or "none"
            raise UnknownNameError(f"there is no decision {name!r}; the network has {known}")
        return position

    def consequences(self, evidence: Evidence) -> dict[int, int]:
        """The variables with evidence that follow from an open decision, each with such a decision."""
        if not (informed := [at for at in evidence.variables() if at not in self.schedule]):
            return {}
        waiting = [decision for decision in self.schedule if decision not in evidence.observed]
        latest = self.diagram.latest_causes(waiting)
        return {at: waiting[latest[at]] for at in informed if latest[at] >= 0}
