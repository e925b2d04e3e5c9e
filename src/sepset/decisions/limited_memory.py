"""Policies for decisions that know only their parents, where forgetting the rest loses nothing."""

from typing import TypeAlias

import numpy as np

from sepset.decisions.expectations import situations
from sepset.decisions.induction import Choice
from sepset.decisions.relevance import Schedule
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, listing

# The observations and regrets of each decision that has forgotten something which bears on it.
Limited: TypeAlias = dict[int, tuple[list[int], Floats]]


def limit_memory(
    choices: dict[int, Choice], parents: Schedule, planner: Planner, evidence: Evidence
) -> Limited:
    """Keep the options that are best whatever each decision has forgotten. Refuse if there are none."""
    limited: Limited = {}
    needs: dict[int, list[int]] = {}
    for decision, choice in choices.items():
        known = set(parents[decision])
        if known.issuperset(choice.observations):
            needs[decision] = choice.observations
            continue
        for earlier, observations in needs.items():
            if known.issuperset(observations):  # What was decided follows from its policy.
                known.add(earlier)
        needs[decision] = [at for at in choice.observations if at in known]
        if not (forgotten := {axis: at for axis, at in enumerate(choice.observations) if at not in known}):
            continue
        never = situations(planner, evidence, choice.observations).logs() == -np.inf
        regrets = choice.regrets()
        worst = np.where(never[..., None] & (regrets < np.inf), 0, regrets).max(axis=tuple(forgotten))
        if worst.min(axis=-1).any():
            name, *missing = planner.variables.named([decision, *forgotten.values()])
            raise ModelError(
                "the best policy relies on memory, which the network's source does not assume: it lacks "
                f"the arcs into {name!r} from {listing(missing)}. sepset does not solve limited-memory "
                "diagrams. Add the arcs, or load it with recall=True (--recall) if nothing is forgotten"
            )
        limited[decision] = needs[decision], worst
    return limited
