"""Backward induction: each decision, from the last, turns the utilities that it affects into one table."""

import math
from typing import NamedTuple

import numpy as np

from sepset.decisions.expectations import Term, mean_of, small_conditionals
from sepset.decisions.relevance import Diagram, Schedule, Stage, stages
from sepset.engine.job import Settings
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.model.printing import counted
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import listing
from sepset.runtime.memory import RAISE_MEMORY, require

# Options tie if they differ by no more than this share of the gains and losses that make them up.
ROUNDING = 1e-12
# For each option in each situation: its gains and losses, their copies in a query, and what is made of them.
_BYTES_PER_ENTRY = 16 * 8


class Choice(NamedTuple):
    """The gains and losses of each option for each joint state of the observations, and those `allowed`."""

    observations: list[int]
    totals: Floats
    allowed: list[int] | None

    def best(self) -> Term:
        """What the decision is worth to those before it."""
        options = self.totals if self.allowed is None else self.totals[..., self.allowed, :]
        rows = options.reshape(-1, *options.shape[-2:])
        best = rows[np.arange(len(rows)), (rows[..., 0] - rows[..., 1]).argmax(axis=1)]
        return Term(self.observations, best.reshape(*options.shape[:-2], 2))

    def regrets(self) -> Floats:
        """How much less than the best each option is worth: 0 in a tie, and inf if it is not allowed."""
        best = self.best().table[..., None, :]
        regrets: Floats = (best[..., 0] - best[..., 1]) - (self.totals[..., 0] - self.totals[..., 1])
        regrets[regrets <= ROUNDING * (best + self.totals).sum(axis=-1)] = 0
        if self.allowed is not None:
            regrets[..., np.setdiff1d(np.arange(regrets.shape[-1]), self.allowed)] = np.inf
        return regrets


def induce(
    diagram: Diagram, schedule: Schedule, utilities: list[Term], evidence: Evidence, settings: Settings
) -> tuple[float, dict[int, Choice]]:
    """The greatest expected utility under possible evidence, and the choice at each open decision."""
    steps = list(stages(diagram, schedule, evidence))
    _require_room(diagram, steps, settings.memory)
    terms = [term.under(evidence) for term in utilities] if evidence.observed else list(utilities)
    planner, choices = Planner(diagram.model, settings._replace(progress=None)), {}
    known = small_conditionals(
        diagram, [each for step in steps for each in step.expectations], planner, evidence
    )
    for done, (decision, observations, expectations) in enumerate(steps, 1):
        scope = observations if decision is None else [*observations, decision]
        total = np.zeros([*map(diagram.counts.__getitem__, scope), 2])
        for expectation in expectations:
            rest = []
            for number in expectation.terms:
                if number in known:
                    total += known[number].mean(terms[number]).spread(scope)
                elif set(scope).issuperset(terms[number].scope):
                    total += terms[number].spread(scope)
                else:
                    rest.append(terms[number])
            if rest:
                total += mean_of(diagram, expectation, rest, evidence, planner.settings).spread(scope)
        if decision is not None:
            choices[decision] = Choice(observations, total, evidence.one_of.get(decision))
            terms.append(choices[decision].best())
        if settings.progress:
            settings.progress(done / len(steps))
    return float(total[0] - total[1]), dict(reversed(choices.items()))


def _require_room(diagram: Diagram, steps: list[Stage], memory: int | None) -> None:
    scopes = [[*observations, decision] for decision, observations, _ in steps if decision is not None]
    if not scopes:
        return
    entries, scope = max((math.prod(map(diagram.counts.__getitem__, scope)), scope) for scope in scopes)
    situations, (*names, name) = entries // diagram.counts[scope[-1]], diagram.variables.named(scope)
    require(
        _BYTES_PER_ENTRY * entries,
        memory,
        f"The policy for {name!r}, with {counted(situations, 'situation')} of ({listing(names)}),",
        f"Give some of them as evidence, or observe fewer. {RAISE_MEMORY}",
    )
