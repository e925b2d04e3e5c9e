"""A decision network, solved under some evidence."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.decisions.decision_order import in_order
from sepset.decisions.expectations import situations, small_log_joints
from sepset.decisions.induction import Choice
from sepset.decisions.policy import Policy
from sepset.decisions.problem import Problem
from sepset.engine.job import Settings
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner
from sepset.inference.posterior import Posterior
from sepset.inference.settings import pickled_limits
from sepset.model.display import Displayed
from sepset.model.evidence import Evidence, Findings, resolve
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.results import ResultDict
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError
from sepset.runtime.pickles import Pickled
from sepset.runtime.properties import cached_property

if TYPE_CHECKING:
    from sepset.inference.sampling import Seed
    from sepset.inference.tornado import Tornado


class Strategy(Displayed, Pickled):
    """The best policy for each decision, and what it is worth. `DecisionNetwork.solve` makes one.

    In the examples, `oil()` stands for `load("examples/oil.xdsl")`.
    """

    def __init__(self, problem: Problem, evidence: Evidence, settings: Settings) -> None:
        self._set_up(problem, evidence, settings)
        self._check_evidence()
        if problem.order_is_open and problem.known_without_recall is None:
            # Evidence on a common effect can make the order matter.
            in_order(problem.diagram, problem.schedule, evidence)
        self._expected_utility, self._choices, self._limited = problem.solve(evidence, settings)

    def _set_up(self, problem: Problem, evidence: Evidence, settings: Settings) -> None:
        self._problem, self._evidence, self._variables = problem, evidence, problem.diagram.variables
        self._planner = Planner(problem.diagram.model, settings._replace(progress=None))
        self._given, self._policies = Posterior(self._planner, evidence), dict[int, Policy]()

    def _state(self) -> dict[str, Any]:
        return self._released_state(vars(self))

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        """The solution is kept, so that opening a pickle solves nothing."""
        return {
            "problem": attributes["_problem"].state(),
            "evidence": attributes["_evidence"],
            "limits": pickled_limits(attributes["_planner"].settings),
            "expected_utility": attributes["_expected_utility"],
            "choices": {at: choice._asdict() for at, choice in attributes["_choices"].items()},
            "limited": dict(attributes.get("_limited", {})),
        }

    def _restore(self, **state: Any) -> None:
        self._set_up(
            Problem.restored(**state["problem"]), state["evidence"], Settings(None, **state["limits"])
        )
        self._expected_utility, self._limited = state["expected_utility"], state["limited"]
        self._choices = {at: Choice(**choice) for at, choice in state["choices"].items()}

    def _check_evidence(self) -> None:
        names, evidence = self._variables.names, self._evidence
        for decision in evidence.likelihoods.keys() & self._problem.schedule.keys():
            raise EvidenceError(f"{names[decision]!r} is a decision, so it takes a label, not a likelihood")
        for variable, decision in self._problem.consequences(evidence).items():
            raise EvidenceError(
                f"{names[variable]!r} is a consequence of the decision {names[decision]!r}, so it cannot be "
                "known until that is taken; give the option taken as evidence too"
            )
        if evidence.variables() and self._given.log_z == -math.inf:
            raise impossible(self._planner, evidence)

    @property
    def expected_utility(self) -> float:
        """The expected total of the utilities, given the evidence, if every policy is followed."""
        return self._expected_utility

    @cached_property
    def expected_utilities(self) -> ResultDict[Name]:
        """The expected value of each `Utility` on its own, before its weight, under the best policy.

        >>> {name: round(value, 6) for name, value in oil().solve().expected_utilities.items()}
        {'cost': -10.0, 'payoff': 32.5}
        """
        planner, named = Planner(self.model, self._planner.settings), self._problem.named
        scopes = {at: scope for at, scope in enumerate(self._problem.diagram.scopes) if scope}
        logs = small_log_joints(scopes, len(scopes), planner, self._evidence)
        posterior = Posterior(planner, self._evidence)
        means = []
        for at, each in enumerate(named):
            if at in logs:
                weights = np.exp(logs[at] - logs[at].max())
            else:
                weights = posterior.joint(each.scope).values if each.scope else np.ones(())
            means.append((each.name, float(np.nansum(weights * each.values) / weights.sum())))
        return ResultDict(means, ("utility", "expected_value"))

    def tornado(self, by: float = 0.2) -> "Tornado":
        """The expected utility with each probability and each payoff lowered and raised by a share of itself.

        The best policy is found again at each end. Each `Swing` also has a `threshold`: the nearest value of
        its entry, in or beyond that range, at which the best first action changes.

        >>> widest = oil().solve().tornado()[0]
        >>> widest.variable, widest.label, round(widest.low, 6), round(widest.threshold, 3)
        ('oil', 'dry', 38.0, 0.458)
        """
        from sepset.decisions.swings import DecisionTornado
        from sepset.decisions.variation import Variations
        from sepset.inference.tornado import check_share

        by = check_share(by)
        return DecisionTornado(Variations(self._problem, self._evidence, self._planner.settings), by)

    def acceptability(self, confidence: float | None = None, seed: "Seed" = 0) -> ResultDict[Label]:
        """For each option of the next decision, the share of 1,000 draws of the tables in which it is best.

        Each row is drawn as if it came from `confidence` cases. Tied options share a draw, and if the
        decision depends on what is observed before it, each situation counts by its probability.

        >>> oil().solve().acceptability(confidence=1e9)
        {'yes': 1.0, 'no': 0.0}
        """
        from sepset.decisions.variation import Variations
        from sepset.inference.sampling import generator

        if (name := self.next_decision) is None:
            raise ModelError("no decision is left to take, so no option is best")
        options = map(self._variables[name].__getitem__, self._allowed(self._problem.decision(name)))
        variations = Variations(self._problem, self._evidence, self._planner.settings)
        shares = variations.acceptability(confidence, generator(seed))
        return ResultDict(zip(options, shares.tolist(), strict=True), ("option", "share"))

    @property
    def evidence(self) -> dict[Name, Label]:
        """The findings, and the decisions already taken."""
        return self._given.evidence

    @property
    def policy(self) -> Mapping[Name, Policy]:
        """The policy for each decision, in order. One that is already taken has that option alone."""
        return _Policies(self._problem, self._policy)

    @property
    def open_decisions(self) -> tuple[Name, ...]:
        """The decisions that are not yet taken, in order."""
        return self._variables.named(self._choices)

    @property
    def next_decision(self) -> Name:
        """The first decision that is not yet taken, or None."""
        return next(iter(self.open_decisions), None)

    def options(self, decision: Name, given: Findings | None = None) -> ResultDict[Label]:
        """The expected utility of always taking each option, with the best policy at the other decisions.

        `given` is more evidence, such as what has happened by the time of a later decision.

        >>> strategy = oil().solve()
        >>> {option: round(value, 6) for option, value in strategy.options("test").items()}
        {'yes': 22.5, 'no': 20.0}
        >>> round(strategy.options("drill", {"test": "yes", "result": "closed"})["yes"], 6)
        77.5
        """
        position, labels = self._problem.decision(decision), self._variables[decision]
        if given is not None:
            return self._given_also(given).options(decision)
        allowed = self._allowed(position)
        if position in self._evidence.observed:
            values = np.array([self._expected_utility])
        elif position == next(iter(self._choices), None):
            observations, regrets = self._choices[position].observations, self._choices[position].regrets()
            chances = situations(self._planner, self._evidence, observations).probabilities()
            values = self._expected_utility - np.tensordot(chances, regrets[..., allowed], len(observations))
        else:  # What is best before it depends on the option, so each is solved for.
            taken = (
                self._evidence._replace(observed=self._evidence.observed | {position: at}) for at in allowed
            )
            values = np.array([self._problem.solve(each, self._planner.settings)[0] for each in taken])
        pairs = zip(map(labels.__getitem__, allowed), values.tolist(), strict=True)
        return ResultDict(pairs, ("option", "expected_utility"))

    @cached_property
    def model(self) -> Model:
        """The Bayesian network in which each decision follows its policy. Tied options are equally likely.

        The evidence is not part of it, so pass that to each question.

        >>> import sepset
        >>> round(sepset.infer(oil().solve().model)["drill"]["yes"], 6)
        0.59
        """
        factors = []
        for decision in self._problem.schedule:
            observations, regrets = self._choice(decision)
            is_best = regrets == 0
            scope = self._variables.named([*observations, decision])
            factors.append(Factor(scope, is_best / is_best.sum(axis=-1, keepdims=True)))
        return self._problem.diagram.model.replace(factors)

    def _given_also(self, more: Findings) -> "Strategy":
        findings = self.evidence
        for name, finding in Posterior(self._planner, resolve(self._variables, more)).evidence.items():
            known = findings.get(name, finding)
            first, second = (each if isinstance(each, set) else {each} for each in (known, finding))
            if not (both := first & second):
                raise EvidenceError(f"{name!r} is given as both {known!r} and {finding!r}")
            findings[name] = both if len(both) > 1 else both.pop()
        evidence = resolve(self._variables, findings, self._given.likelihoods, self._given.log_likelihoods)
        return Strategy(self._problem, evidence, self._planner.settings)

    def _allowed(self, decision: int) -> list[int]:
        evidence = self._evidence
        if decision in evidence.observed:
            return [evidence.observed[decision]]
        return evidence.one_of.get(decision, list(range(self._problem.diagram.counts[decision])))

    def _choice(self, decision: int) -> tuple[list[int], Floats]:
        """The observations, and each option's regret."""
        if decision in self._limited:
            return self._limited[decision]
        if choice := self._choices.get(decision):
            return choice.observations, choice.regrets()
        options = np.arange(self._problem.diagram.counts[decision])
        return [], np.where(options == self._evidence.observed[decision], 0, np.inf)

    @cached_property
    def _small_situations(self) -> dict[int, Floats]:
        """The log weights of the situations at many decisions. A query for each is quadratic on a chain."""
        scopes = {at: choice.observations for at, choice in self._choices.items() if choice.observations}
        return small_log_joints(scopes, len(scopes), self._planner, self._evidence)

    def _policy(self, decision: int) -> Policy:
        if decision not in self._policies:
            observations, regrets = self._choice(decision)
            if observations and decision not in self._limited and decision in self._small_situations:
                logs = self._small_situations[decision]
            else:
                logs = situations(self._planner, self._evidence, observations).logs()
            variables = self._variables.select([*observations, decision])
            self._policies[decision] = Policy(variables, regrets, np.asarray(logs > -np.inf))
        return self._policies[decision]

    def __repr__(self) -> str:
        given = f", given {self._evidence.describe(self._variables)}" if self._evidence.variables() else ""
        return f"<Strategy: expected utility {self._expected_utility:.10g}{given}>"


class _Policies(Mapping[Name, Policy]):
    """Each is made when it is asked for, since telling which situations can arise takes a query."""

    def __init__(self, problem: Problem, make: Callable[[int], Policy]) -> None:
        self._problem, self._make = problem, make

    def __getitem__(self, name: Name) -> Policy:
        return self._make(self._problem.decision(name))

    def __iter__(self) -> Iterator[Name]:
        return iter(self._problem.diagram.variables.named(self._problem.schedule))

    def __len__(self) -> int:
        return len(self._problem.schedule)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))
