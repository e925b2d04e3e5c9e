"""The decision network: chance variables, decisions in order, and utilities that add."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
from functools import partial
from typing import Any, Unpack

import numpy as np

from sepset.decisions.building import check_order, problem_of, refuse_tables_of
from sepset.decisions.decision_order import earlier_decisions, in_order
from sepset.decisions.induction import ROUNDING
from sepset.decisions.problem import Problem
from sepset.decisions.strategy import Strategy
from sepset.decisions.utility import Utility, placed, relabelled, with_undefined_values
from sepset.inference.possible import with_undefined_rows
from sepset.inference.settings import Limits, check_settings
from sepset.model.annotations import Annotations, HasAnnotations
from sepset.model.editing import listed_factors, renamed_variables, require_distinct
from sepset.model.evidence import Findings, Likelihoods, resolve
from sepset.model.factor import Factor
from sepset.model.intervals import is_number
from sepset.model.model import Compound, Model, annotated, outline_of, with_saved_evidence
from sepset.model.printing import counted
from sepset.model.rows import row_index, with_row
from sepset.model.tables import labelled
from sepset.model.variables import Declared, Label, Name
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.properties import cached_property


class DecisionNetwork(HasAnnotations, Compound):
    """An influence diagram: a Bayesian network with decisions and utilities. It never changes once made.

    Parameters
    ----------
    variables
        The labels of each chance variable and the options of each decision, as for `Model`.
    factors
        A table for each chance variable, as for `Model.bayesian`. Its parents may be decisions.
    decisions
        Each decision in the order taken, with the variables that are observed before it. Nothing is
        forgotten: a decision also knows the earlier decisions, and all that they knew.
    utilities
        Each a `Utility`. The best policy has the greatest expected total.
    normalize
        As for `Model.bayesian`.

    Examples
    --------
    >>> network = DecisionNetwork(
    ...     {"rain": ["yes", "no"], "umbrella": ["take", "leave"]},
    ...     [Factor(["rain"], [0.5, 0.5])],
    ...     decisions={"umbrella": []},
    ...     utilities=[Utility(["rain", "umbrella"], [[-1, -10], [-1, 0]])],
    ... )
    >>> network.solve().options("umbrella")
    {'take': -1.0, 'leave': -5.0}
    """

    _way_to_a_model = "network.solve().model is the Bayesian network under the best policy"

    def __init__(
        self,
        variables: Declared,
        factors: Iterable[Factor],
        decisions: Mapping[Name, Iterable[Name]] | None = None,
        utilities: Iterable[Utility] = (),
        normalize: bool = False,
    ) -> None:
        self._problem = problem_of(variables, factors, decisions, utilities, normalize)
        check_order(self._problem.diagram, self._problem.schedule)

    def _state(self) -> dict[str, Any]:
        return {"problem": self._problem.state(), "annotations": self._annotations}

    def _restore(self, **state: Any) -> None:
        self._problem, self._annotations = Problem.restored(**state["problem"]), state["annotations"]

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        # Version 0.2.0 kept numbers in place of undefined ones, and their flags apart.
        gaps, problem = attributes.get("_gaps", {}), attributes["_problem"].state()
        problem["named"] = tuple(
            with_undefined_values(each, gaps.get(each.name, False)) for each in attributes["_utilities"]
        )
        for name in gaps.keys() & problem["model"].variables.keys():
            table = problem["model"].table(name)
            emptied = Factor(table.scope, table.values * ~gaps[name][..., None])
            problem["model"] = problem["model"].replace(with_undefined_rows(emptied))
        return {"problem": problem, "annotations": attributes["_annotations"]}

    @property
    def variables(self) -> Mapping[Name, tuple[Label, ...]]:
        """The labels of each chance variable and the options of each decision."""
        return self._problem.diagram.variables

    @property
    def factors(self) -> list[Factor]:
        """The tables of the chance variables, in the order given."""
        factors = self._problem.diagram.model.factors
        return list(factors[: len(factors) - len(self._problem.schedule)])

    @property
    def decisions(self) -> dict[Name, tuple[Name, ...]]:
        """Each decision in order, with what was given as observed before it."""
        return self._problem.diagram.named(self._problem.schedule)

    @property
    def utilities(self) -> tuple[Utility, ...]:
        """The utilities, each with its name."""
        return self._problem.named

    @property
    def saved_evidence(self) -> dict[Name, Label]:
        """The findings saved in the network's file. They apply only when passed as evidence."""
        return self._problem.diagram.model.saved_evidence

    def _annotated(self, changes: Mapping[str, Any]) -> "DecisionNetwork":
        nodes = outline_of(self._arcs).variables
        return with_notes(self, self._annotations.updated(nodes, changes), self.saved_evidence)

    def table(self, name: Name) -> Factor | Utility:
        """A chance variable's conditional table, with its parents first, or the `Utility` of that name."""
        if (number := outline_of(self._arcs).variables.position(name) - len(self.variables)) >= 0:
            return self.utilities[number]
        if name in self.decisions:
            raise ModelError(f"{name!r} is a decision, so it has no table; solve().policy has its policy")
        return chance_model_of(self).table(name)

    def parents(self, name: Name) -> tuple[Name, ...]:
        """A node's parents. A decision's are what is observed before it, and a utility's are its scope.

        >>> oil().parents("result")
        ('test', 'oil')
        """
        return self._arcs.parents(name)

    def children(self, name: Name) -> tuple[Name, ...]:
        """The nodes that have this one as a parent: the variables in order, and then the utilities."""
        return self._arcs.children(name)

    def replace(
        self, factors: Factor | Utility | Iterable[Factor | Utility], normalize: bool = False
    ) -> "DecisionNetwork":
        """A copy of the network in which some tables or utilities are replaced, as by `Model.replace`.

        A `Utility` replaces the one of its name, and may have another scope. With no name, it replaces the
        one over the same variables.

        >>> round(oil().replace(Factor(["oil"], [0, 1, 0])).solve().expected_utility, 6)
        50.0
        """
        given = list(factors) if isinstance(factors, Iterable) else [factors]
        tables = listed_factors(each for each in given if not isinstance(each, Utility))
        refuse_tables_of(self.decisions, tables)
        model, utilities = chance_model_of(self).replace(tables, normalize), list(self.utilities)
        added = [each for each in given if isinstance(each, Utility)]
        require_distinct(places := [*map(self._place_of, added)], "utilities")
        for place, utility in zip(places, added, strict=True):
            utilities[place] = placed(utility, self._problem.diagram.variables, utilities[place].name)
        return self._rebuilt(model, self.decisions, utilities, self._annotations)

    def set(self, name: Name, given: Findings | None, values: Any) -> "DecisionNetwork":
        """A copy of the network with one row changed, as by `Model.set`, or one payoff of a utility.

        >>> oil().set("oil", {}, {"dry": 0.9}).solve().expected_utility
        0.0
        """
        if not isinstance(table := self.table(name), Utility):
            return self.replace(with_row(table, self.variables, given, values))
        if not (is_number(values) and math.isfinite(values)):
            raise ModelError(f"{name!r} is a utility, so it takes one number, and not {values!r}")
        payoffs = table.values.copy()
        payoffs[row_index(name, table.scope, self.variables, given)] = values
        changed = Utility(table.scope, np.nan_to_num(payoffs), name, table.weight)
        return self.replace(with_undefined_values(changed, np.isnan(payoffs)))

    def rename(
        self,
        names: Mapping[Name, Name] | None = None,
        labels: Mapping[Name, Mapping[Label, Label]] | None = None,
    ) -> "DecisionNetwork":
        """A copy of the network with new names or labels, as by `Model.rename`. Utilities have names too."""
        nodes = renamed_variables(outline_of(self._arcs).variables, names, None)
        new_names, (diagram, schedule, *_) = nodes.names, self._problem
        model = diagram.model.rename(dict(zip(self.variables, new_names, strict=False)), labels)
        variables = outline_of(model).variables
        decisions = {variables.names[at]: variables.named(known) for at, known in schedule.items()}
        utilities = [
            relabelled(utility, labelled(variables, scope, utility.values, False), name)
            for utility, scope, name in zip(
                self.utilities, diagram.scopes, new_names[len(variables) :], strict=True
            )
        ]
        return self._rebuilt(model, decisions, utilities, self._annotations.carried(nodes, names))

    @cached_property
    def _arcs(self) -> Model:
        return self._problem.arcs(self._problem.known_without_recall or self._problem.schedule)

    def _place_of(self, utility: Utility) -> int:
        """The position of the utility that a new one replaces."""
        if utility.name is None:
            places = [at for at, own in enumerate(self.utilities) if {*own.scope} == {*utility.scope}]
        else:
            places = [at for at, own in enumerate(self.utilities) if own.name == utility.name]
        if len(places) != 1:
            wanted = f"over ({listing(utility.scope)})" if utility.name is None else f"named {utility.name!r}"
            known = listing([own.name for own in self.utilities]) or "none"
            raise ModelError(
                f"the network has {len(places)} utilities {wanted}; name the one to replace, from {known}"
            )
        return places[0]

    def _rebuilt(
        self,
        model: Model,
        decisions: Mapping[Name, Iterable[Name]],
        utilities: Iterable[Utility],
        annotations: Annotations,
    ) -> "DecisionNetwork":
        """The network around an edited chance model, checked as a new one is."""
        factors = [factor for factor in model.factors if factor.scope[-1] not in decisions]
        is_open, recall = self._problem.order_is_open, self._problem.known_without_recall is None
        make = partial(from_arcs, recall=recall) if is_open else DecisionNetwork
        network = make(model.variables, factors, decisions, utilities)
        network._problem = network._problem._replace(known_without_recall=self._problem.known_without_recall)
        return with_notes(network, annotations, model.saved_evidence)

    def do(self, settings: Findings) -> "DecisionNetwork":
        """The network after an intervention, as `Model.do`. A decision that is set is no longer one.

        >>> round(oil().do({"oil": "wet"}).solve().expected_utility, 6)
        50.0
        """
        model = self._problem.diagram.model.do(settings)
        decisions: dict[Name, list[Name]] = {}
        diagram, schedule, _, order_is_open, *_ = self._problem
        given, remembered = self.decisions, list[Name]()
        earlier = earlier_decisions(diagram, schedule) if order_is_open else {}
        for decision, (name, known) in zip(schedule, given.items(), strict=True):
            if order_is_open:  # The paths that gave the order may be cut, so arcs take their place.
                before = [each for place, each in enumerate(given) if earlier[decision] >> place & 1]
                remembered = [at for each in before for at in (given[each] if each in settings else [each])]
            remembered += known
            if name not in settings:
                decisions[name], remembered = list(dict.fromkeys(remembered)), []
        return self._rebuilt(model, decisions, self.utilities, self._annotations)

    def solve(
        self,
        evidence: Findings | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        log_likelihoods: Likelihoods | None = None,
        **limits: Unpack[Limits],
    ) -> Strategy:
        """The policy with the greatest expected utility.

        Parameters
        ----------
        evidence, likelihoods, log_likelihoods
            As for `infer`, and known before every open decision. A label for a decision means that it is
            taken, and a set of labels that only those are allowed. Evidence on a consequence of a
            decision that is not yet taken is an error.
        **limits
            `memory`, `threads`, `work_limit`, `executor` and `progress`, as for `infer`.

        Examples
        --------
        >>> oil().solve({"test": "yes", "result": "open"})
        <Strategy: expected utility 22.85714286, given 'test' = 'yes', 'result' = 'open'>
        """
        variables = self._problem.diagram.variables
        settings = check_settings(variables, None, **limits)
        resolved = resolve(variables, evidence, likelihoods, log_likelihoods)
        for variable in resolved.in_logs:  # A constant changes no choice, and a huge one would take digits.
            logs = resolved.likelihoods[variable]
            logs -= logs.max() if logs.max() > -math.inf else 0
        return Strategy(self._problem.without_blanks(resolved), resolved, settings)

    def value_of_information(
        self,
        variables: Name,
        before: Name = None,
        evidence: Findings | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        log_likelihoods: Likelihoods | None = None,
        **limits: Unpack[Limits],
    ) -> float:
        """The expected utility gained by observing a variable, or a list of them, before a decision.

        By default that is the first one not yet taken. The other arguments are those of `solve`.

        >>> round(oil().value_of_information("oil", before="drill"), 6)
        32.5
        """
        diagram, schedule, _, _, seen, _ = self._problem
        learned = diagram.variables.positions(
            [variables] if variables in diagram.variables else variables, "value_of_information"
        )
        without = self.solve(evidence, likelihoods, log_likelihoods=log_likelihoods, **limits)
        if before is None and without.next_decision is None:
            raise ModelError("no decision is left to take, so information has no value")
        # Where the order is open, any decision that is not yet taken may be the next.
        names = without.open_decisions if before is None else [before]
        more = {**schedule, **{at: [*schedule[at], *learned] for at in map(self._problem.decision, names)}}
        check_order(diagram, more)
        seen = seen and {
            at: [*known, *learned] if more.get(at) != schedule.get(at) else known
            for at, known in seen.items()
        }
        informed = network_of(self._problem._replace(schedule=more, known_without_recall=seen))
        best = informed.solve(evidence, likelihoods, log_likelihoods=log_likelihoods, **limits)
        values = best.expected_utility, without.expected_utility
        return 0.0 if math.isclose(*values, rel_tol=ROUNDING) else max(0.0, values[0] - values[1])

    def _as_model(self) -> Model:
        if self._problem.schedule:
            raise self._refusal()
        return self._problem.diagram.model

    def __repr__(self) -> str:
        decisions = len(self._problem.schedule)
        return (
            f"<Decision network: {counted(len(self.variables) - decisions, 'chance variable')}, "
            f"{counted(decisions, 'decision')}, {counted(len(self.utilities), 'utility', 'utilities')}>"
        )


def from_arcs(
    variables: Declared,
    factors: Iterable[Factor],
    decisions: Mapping[Name, Iterable[Name]],
    utilities: Iterable[Utility],
    normalize: bool = False,
    recall: bool = True,
) -> DecisionNetwork:
    """A network whose decisions are in no order but the one that directed paths give them.

    Without `recall`, each decision knows only its own parents.
    """
    problem = problem_of(variables, factors, decisions, utilities, normalize)
    schedule, order_is_open = in_order(problem.diagram, problem.schedule, recall=recall)
    limited = None if recall else schedule
    return network_of(
        problem._replace(schedule=schedule, order_is_open=order_is_open, known_without_recall=limited)
    )


def network_of(problem: Problem, annotations: Annotations = HasAnnotations._annotations) -> DecisionNetwork:
    """The network around a problem that is already checked."""
    network = DecisionNetwork.__new__(DecisionNetwork)
    network._problem, network._annotations = problem, annotations
    return network


def chance_model_of(network: DecisionNetwork) -> Model:
    """The Bayesian network in which every decision is taken at random."""
    return network._problem.diagram.model


def consequences_in(network: DecisionNetwork, findings: Findings, likelihoods: Likelihoods) -> set[Name]:
    """The variables whose evidence `solve` would refuse, since they follow from an open decision."""
    variables = network._problem.diagram.variables
    return set(variables.named(network._problem.consequences(resolve(variables, findings, likelihoods))))


def with_notes(network: DecisionNetwork, annotations: Annotations, saved: Findings) -> DecisionNetwork:
    """The network with other annotations and saved findings, which the model under its policy has too."""
    diagram = copy(network._problem.diagram)
    # Every entry is named, so that one which has been taken away does not linger.
    changes = {
        part: {name: own.get(name) for name in diagram.variables} if isinstance(own, Mapping) else own
        for part, own in annotations._asdict().items()
    }
    diagram.model = annotated(with_saved_evidence(copy(diagram.model), saved), changes)
    return network_of(network._problem._replace(diagram=diagram), annotations)
