"""The API's questions, each put to the engine and returned as a document that `as_json` makes JSON."""

import math
from collections.abc import Set
from contextlib import suppress
from typing import Any, Unpack

from sepset.decisions.best_policy import BestPolicy
from sepset.decisions.network import DecisionNetwork, chance_model_of
from sepset.decisions.policy import always_best
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.posterior import Posterior, infer, intervals_of
from sepset.inference.settings import Limits
from sepset.model.model import Model, case_counts_of, scopes_of
from sepset.model.variables import Name
from sepset.runtime.errors import ImpossibleEvidenceError, TooWideError
from sepset.server.description import findings_as_text
from sepset.server.requests import ApiQuery
from sepset.views.json_documents import marginals_fields, means_fields

Document = dict[str, Any]

# Each option of a later decision takes a solution of all the open ones. Of many, only the first are valued.
_MOST_DECISIONS_SOLVED = 200
# Each of these takes a query.
_MOST_ALONE = 50
_MOST_UNSUPPORTED = 200


class Answers:
    """Holds a model and its plan, and nothing about any client, so that threads may share it."""

    def __init__(self, subject: Model | DecisionNetwork, **limits: Unpack[Limits]) -> None:
        self._subject, self._limits = subject, limits
        self.model = chance_model_of(subject) if isinstance(subject, DecisionNetwork) else subject
        variables = scopes_of(self.model).variables
        self._real = variables.named(variables.real)
        self._tree = JunctionTree(self.model, **limits)

    def marginals(self, query: ApiQuery) -> Document:
        """Every variable's posterior and, in a decision network, each option's expected utility."""
        posterior, solved = self._posterior(query)
        document: Document = {
            "marginals": marginals_fields(posterior.marginals()),
            "means": means_fields(posterior, self._real),
            "evidence": findings_as_text(posterior.evidence),
            "log_evidence": None,
        }
        with suppress(TooWideError):  # A Markov network may be narrow enough only under its evidence.
            document["log_evidence"] = posterior.log_evidence
        return document if solved is None else document | _decisions(solved)

    def impacts(self, query: ApiQuery) -> Document:
        """How each finding moves a label of the target, by default its likeliest: alone, and added last."""
        posterior, solved = self._posterior(query)
        target = posterior[query.target]
        label = target.likeliest() if query.label is None else query.label
        found, essential = (
            solved.impacts(query.target, label) if solved else (posterior.impacts(query.target, label), [])
        )
        impacts: list[Document] = [
            {
                "variable": str(each.variable),
                "without": float(each.without[each.label]),
                "log_odds": each.log_odds,
            }
            for each in found
        ] + [{"variable": str(name), "without": None, "log_odds": None} for name in essential]

        informed = {*query.evidence, *query.likelihoods, *query.do}

        def probability(kept: Set[Name]) -> float | None:
            with suppress(ImpossibleEvidenceError, TooWideError):
                return float(self._solved(_only(query, kept))[0][query.target][label])
            return None

        interventions: list[Document] = [
            {"variable": str(name), "without": probability(informed - {name})} for name in query.do
        ]
        names = {str(name): name for name in informed}
        for at, each in enumerate([*interventions, *impacts]):
            each["alone"] = probability({names[each["variable"]]}) if at < _MOST_ALONE else None
        return {
            "label": str(label),
            "probability": float(target[label]),
            "baseline": probability(set()),
            "interventions": interventions,
            "impacts": impacts,
        }

    def information(self, query: ApiQuery) -> Document:
        """The unobserved chance variables, by their mutual information with the target."""
        posterior, solved = self._posterior(query)
        ranked = (solved or posterior).information(query.target).items()
        entropy = -sum(share * math.log(share) for share in posterior[query.target].values.tolist() if share)
        return {
            "information": [{"variable": str(name), "nats": nats} for name, nats in ranked],
            "entropy": entropy,
        }

    def intervals(self, query: ApiQuery) -> Document:
        """Every variable's 90% interval and, unless there are many, the share that rests on no cases."""
        posterior, _ = self._posterior(query)
        names = [name for name in self.model.variables if name not in self._real]
        low, high, held = intervals_of(posterior, names, 0.9, None, 0)
        is_listed = case_counts_of(posterior.model) and len(names) <= _MOST_UNSUPPORTED
        shares = {name: posterior.unsupported(name) for name in names if is_listed}
        return {
            "low": marginals_fields(low),
            "high": marginals_fields(high),
            "unsupported": shares,
            "held": [*map(str, held)],
        }

    def decode(self, query: ApiQuery) -> Document:
        """A most probable assignment."""
        posterior, _ = self._posterior(query)
        best = posterior.decode()
        document = {
            "assignment": findings_as_text(best.assignment),
            "log_score": best.log_score,
            "probability": None,
        }
        with suppress(TooWideError):  # Decoding reaches models that summing does not.
            document["probability"] = math.exp(min(0.0, best.log_score - posterior.log_z))
        return document

    def warm_up(self) -> None:
        """Make the plan and load the machine code now, so that the first click waits for neither."""
        names = [name for name in self.model.variables if name not in self._real]
        with suppress(TooWideError):
            prior = self._posterior(ApiQuery({}, {}, {}))[0].marginals().likeliest()
            for name in names[-1:]:
                finding, labels = {name: prior[name]}, set(self.model.variables[name])
                observed = ApiQuery(finding, {}, {}, names[0])
                for question in (self.marginals, self.impacts, self.decode):
                    question(observed)
                self.marginals(ApiQuery({name: labels}, {}, finding if self.model.is_bayesian else {}))
                with suppress(ImpossibleEvidenceError):
                    self._tree.infer(finding, {name: [0] * len(labels)}).marginals()

    def _posterior(self, query: ApiQuery) -> tuple[Posterior, BestPolicy | None]:
        """The model under a query. A conflict also names the interventions that it needs."""
        try:
            posterior, solved = self._solved(query)
            if query.do and posterior.log_z == -math.inf:
                posterior.marginals()  # This raises the error that names the findings.
        except ImpossibleEvidenceError as error:
            needed = {*error.conflict, *query.do}
            for name in query.do:
                if name not in error.conflict and not self._is_possible(_only(query, needed - {name})):
                    needed.remove(name)
            causes = [name for name in query.do if name in needed and name not in error.conflict]
            raise ImpossibleEvidenceError(str(error), (*causes, *error.conflict)) from None
        return posterior, solved

    def _is_possible(self, query: ApiQuery) -> bool:
        with suppress(ImpossibleEvidenceError):
            return self._solved(query)[0].log_z > -math.inf
        return False

    def _solved(self, query: ApiQuery) -> tuple[Posterior, BestPolicy | None]:
        subject = self._subject.do(query.do) if query.do else self._subject
        if isinstance(subject, DecisionNetwork):
            solved = BestPolicy(subject, query.evidence, query.likelihoods, **self._limits)
            return solved.posterior, solved
        if subject is self.model:
            return self._tree.infer(query.evidence, query.likelihoods), None
        return infer(subject, query.evidence, query.likelihoods, **self._limits), None


def _only(query: ApiQuery, kept: Set[Name]) -> ApiQuery:
    """A query with only the findings on some variables."""
    parts = query.evidence, query.likelihoods, query.do
    evidence, likelihoods, do = ({name: part[name] for name in part if name in kept} for part in parts)
    return ApiQuery(evidence, likelihoods, do)


def _decisions(solved: BestPolicy) -> Document:
    strategy, upcoming = solved.strategy, solved.strategy.next_decision
    waiting = strategy.open_decisions
    distant = set(waiting[max(1, _MOST_DECISIONS_SOLVED // max(1, len(waiting))) :])
    return {
        "expected_utility": strategy.expected_utility,
        "next_decision": None if upcoming is None else str(upcoming),
        "options": {name: strategy.options(name) for name in strategy.policy if name not in distant},
        "best": {
            name: [*map(str, always_best(strategy.policy[name]))] for name in waiting if name not in distant
        },
        "expected_utilities": strategy.expected_utilities,
        "not_yet_known": list(map(str, solved.outcomes)),
    }
