"""Filter one step at a time, in constant time and memory."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.inference.settings import check_count
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import Likelihoods, resolve
from sepset.model.factor import Factor
from sepset.model.means import mean_of
from sepset.model.printing import counted
from sepset.model.tables import labelled
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError
from sepset.runtime.memory import require_for_answer
from sepset.runtime.pickles import Pickled
from sepset.temporal.forward_step import Belief, ForwardStep, StepEvidence
from sepset.temporal.programs import Programs, impossible_at, programs_for
from sepset.temporal.template import Node


class Filter(Pickled):
    """The belief about a dynamic model's variables at the latest step. `DynamicModel.filter` makes one.

    It never changes, and it can be pickled and resumed. An update takes constant time and memory.

    Examples
    --------
    >>> import sepset
    >>> live = sepset.load("examples/umbrella.json").filter()
    >>> live = live.update({"umbrella": "yes"}).update({"umbrella": "yes"})
    >>> round(live["rain"]["yes"], 3), live.steps
    (0.883, 2)
    """

    def __init__(
        self,
        programs: Programs,
        memory: int | None,
        before: Belief,
        evidence: StepEvidence | None = None,
        place: str = "",
    ) -> None:
        self._programs, self._memory, self._before, self._evidence = programs, memory, before, evidence
        after = self._forward_step(before, evidence).advance(before, evidence) if evidence else before
        if after is None:
            raise impossible_at(place or f"step {before.steps} (counting from 0)")
        self._belief = after

    def _state(self) -> dict[str, Any]:
        return self._released_state(vars(self))

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        before, evidence = attributes["_before"], attributes["_evidence"]
        return {
            "model": attributes["_programs"].state(),
            "memory": attributes["_memory"],
            "before": before._asdict() | {"known": [*map(tuple, before.known)]},
            "evidence": evidence and evidence._asdict(),
        }

    def _restore(self, **state: Any) -> None:
        known = frozenset(map(Node._make, state["before"]["known"]))
        before = Belief(**state["before"])._replace(known=known)
        evidence = state["evidence"] and StepEvidence(**state["evidence"])
        Filter.__init__(self, programs_for(**state["model"]), state["memory"], before, evidence)

    @property
    def steps(self) -> int:
        """How many steps have been observed."""
        return self._belief.steps

    @property
    def log_evidence(self) -> float:
        """The natural log of the probability of all the evidence so far."""
        return sum(self._belief.score)

    def update(
        self,
        evidence: Mapping[Name, Label] | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        log_likelihoods: Likelihoods | None = None,
    ) -> "Filter":
        """The filter one step later. With no arguments, nothing is observed at that step.

        Parameters
        ----------
        evidence
            A label for each variable that is observed at this step, as for `sepset.infer`.
        likelihoods, log_likelihoods
            For some variables, a weight for each label, or its natural log, as for `sepset.infer`.
        """
        return Filter(
            self._programs, self._memory, self._belief, self._read(evidence, likelihoods, log_likelihoods)
        )

    def __getitem__(self, name: Name) -> Factor:
        """A variable's distribution at the latest step. Before any update, that at the first step."""
        variables = self._programs.template.variables
        variable = variables.discrete(variables.position(name))
        return labelled(variables, [variable], self._marginal(variable), False)

    def mean(self, name: Name) -> float:
        """A variable's mean at the latest step, as for `Posterior.mean`."""
        variables = self._programs.template.variables
        variable = variables.position(name)
        value = self._evidence.measured.get(variable, math.nan) if self._evidence else math.nan
        if not math.isnan(value):
            return value
        return float(mean_of(name, variables.labels[variable], self._marginal(variable)))

    def _marginal(self, variable: int) -> Floats:
        evidence = self._evidence or self._no_evidence()
        if evidence.states[variable] == UNOBSERVED:
            evidence = evidence._replace(observed=evidence.observed - {variable})
        _, marginal = self._forward_step(self._before, evidence, variable).advance_and_answer(
            self._before, evidence
        )
        return marginal

    __iter__ = None  # Python would otherwise iterate by asking for the names 0, 1, 2...

    def forecast(self, name: Name, steps: int) -> Floats:
        """A variable's distribution at each of the next steps, as (steps, labels), or a real one's means."""
        variables, belief, nothing = self._programs.template.variables, self._belief, self._no_evidence()
        variable = variables.position(name)
        shape = check_count(steps, "steps"), int(variables.cardinalities[variable])
        require_for_answer(8 * math.prod(shape), None, f"A forecast of {steps:,} steps", "Ask for fewer.")
        rows = np.empty(shape)
        for row in rows:
            after, row[:] = self._forward_step(belief, nothing, variable).advance_and_answer(belief, nothing)
            assert after is not None
            belief = after
        return mean_of(name, variables.labels[variable], rows) if variables.labels[variable].is_real else rows

    def __repr__(self) -> str:
        return f"<Filter after {counted(self.steps, 'step')}>"

    def _forward_step(self, belief: Belief, evidence: StepEvidence, *targets: int) -> ForwardStep:
        step = min(belief.steps, self._programs.template.order)
        return self._programs.forward_step(
            os.getpid(), self._memory, step, belief.known, evidence.observed, evidence.soft, targets
        )

    def _no_evidence(self) -> StepEvidence:
        return StepEvidence((UNOBSERVED,) * len(self._programs.template.variables))

    def _read(self, evidence: Any, likelihoods: Any, log_likelihoods: Any) -> StepEvidence:
        template, variables = self._programs.template, self._programs.template.variables
        given = resolve(variables, evidence, likelihoods, log_likelihoods)
        for variable in given.one_of:
            raise EvidenceError(
                f"{variables.names[variable]!r} needs one label; pass weights as likelihoods="
            )
        # Sensors stay in the plan through their gaps, so that each pattern of gaps needs none of its own.
        observed = self._evidence.observed & template.leaves if self._evidence else frozenset()
        states = [UNOBSERVED] * len(variables.labels)
        for variable, state in given.observed.items():
            states[variable] = state
            observed = observed if variable in observed else observed | {variable}
        if not given.likelihoods:
            return StepEvidence(tuple(states), observed)
        logs = np.concatenate([[], *map(given.log_likelihood, given.likelihoods)])
        return StepEvidence(tuple(states), observed, tuple(given.likelihoods), logs, given.measured)
