"""Questions about probabilities, asked of a decision network under its best policy."""

import math
from contextlib import suppress
from typing import Unpack

from sepset.decisions.network import DecisionNetwork, chance_model_of, consequences_in
from sepset.inference.diagnosis import Impact, ranked_impacts
from sepset.inference.posterior import Posterior, infer
from sepset.inference.sensitivity import Influence, Sensitivity
from sepset.inference.settings import Limits
from sepset.model.evidence import Findings, Likelihoods
from sepset.model.model import graph_of, scopes_of
from sepset.model.variables import Label, Name, state_of
from sepset.runtime.errors import ImpossibleEvidenceError, listing
from sepset.runtime.properties import cached_property


class BestPolicy:
    """The `strategy` that knows all the evidence but that on `outcomes`, which follow from open decisions."""

    def __init__(
        self, network: DecisionNetwork, findings: Findings, likelihoods: Likelihoods, **limits: Unpack[Limits]
    ) -> None:
        self._network, self._evidence, self._limits = network, (findings, likelihoods), limits
        later = consequences_in(network, findings, likelihoods)
        self.outcomes = [name for name in network.variables if name in later]
        self.strategy = network.solve(*self._without(later), **limits)

    @cached_property
    def posterior(self) -> Posterior:
        """Under all the evidence, which the policy must be able to lead to."""
        model = self.strategy.model
        posterior = infer(model, *self._evidence, **self._limits)
        if not self.outcomes or posterior.log_z > -math.inf:
            return posterior
        # This raises if no policy leads there.
        infer(chance_model_of(self._network), *self._evidence, **self._limits).marginals()
        variables = scopes_of(model).variables
        causes = variables.named(graph_of(model).ancestors(map(variables.position, self.outcomes)))
        decisions = [name for name in self.strategy.open_decisions if name in causes]
        raise ImpossibleEvidenceError(
            f"the best policy for {listing(decisions)} never leads to the evidence on "
            f"{listing(self.outcomes)}; give the options taken too",
            (*decisions, *self.outcomes),
        )

    def information(self, target: Name, candidates: list[Name] | None = None) -> dict[Name, float]:
        """What each variable tells about a target. A decision is left out, unless it is a candidate."""
        found, decisions = self.posterior.information(target, candidates), self._network.decisions
        return {name: nats for name, nats in found.items() if candidates or name not in decisions}

    def impacts(self, target: Name, label: Label = None) -> tuple[list[Impact], list[Name]]:
        """Each finding's impact on a target. The policy knew them, so it is chosen again without each.

        Listed apart are the findings without which the best policy never leads to the others.
        """
        variables, limits = scopes_of(self.posterior.model).variables, self._limits.copy()
        variable, names = variables.position(target), list({**self._evidence[0], **self._evidence[1]})
        state = None if label is None else state_of(target, variables.labels[variable], label)
        if names and (seconds := limits.get("work_limit")):
            limits["work_limit"] = seconds / len(names)
        now, withouts = self.posterior[target].log_values, {}
        for name in names:
            with suppress(ImpossibleEvidenceError):
                policy = BestPolicy(self._network, *self._without({name}), **limits)
                withouts[name] = policy.posterior[target].log_values
        essential = [name for name in names if name not in withouts]
        return ranked_impacts(variables, variable, state, now, withouts), essential

    def top_of(self, sensitivity: Sensitivity, k: int) -> list[Influence]:
        """The `k` entries with the largest derivatives, less the policies', which are not the user's."""
        factors, decisions, wanted = self.posterior.model.factors, self._network.decisions, k
        while True:
            listed = sensitivity.top(wanted)
            own = [each for each in listed if factors[each.factor].scope[-1] not in decisions]
            if len(own) >= k or len(listed) < wanted:
                return own[:k]
            wanted *= 4

    def _without(self, names: set[Name]) -> tuple[Findings, Likelihoods]:
        findings, likelihoods = (
            {name: part[name] for name in part if name not in names} for part in self._evidence
        )
        return findings, likelihoods
