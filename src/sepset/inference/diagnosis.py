"""What a target depends on: which variable to observe next, and which findings moved it."""

from typing import NamedTuple

import numpy as np

from sepset.inference.conditioned import Conditioned
from sepset.model.evidence import Evidence
from sepset.model.factor import Factor
from sepset.model.tables import labelled
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats


class Impact(NamedTuple):
    """The target's posterior `without` the findings on one variable, and the probability that they move."""

    variable: Name
    distance: float
    without: Factor


def information(given: Conditioned, target: int) -> dict[Name, float]:
    """The mutual information of each other unobserved variable with the target, largest first.

    It is the mean divergence of their marginals under each of the target's states, so one pair of sweeps for
    each state serves every variable.
    """
    variables, marginals = given.solver.variables, given.marginals()
    divergences = np.zeros(len(marginals))
    for state, weight in enumerate(_of(given, marginals, target).tolist()):
        if weight > 0:
            then = given.given(Evidence({target: state}, {}, {})).marginals()
            is_live = (then > 0) & (marginals > 0)
            with np.errstate(under="ignore"):
                divergences[is_live] += (
                    weight * then[is_live] * (np.log(then[is_live]) - np.log(marginals[is_live]))
                )
    totals = np.maximum(0, np.add.reduceat(divergences, variables.state_starts[:-1]))
    ranked = np.argsort(-totals, kind="stable").tolist()
    return {
        variables.names[at]: float(totals[at])
        for at in ranked
        if at != target and at not in given.evidence.observed
    }


def impacts(given: Conditioned, target: int) -> list[Impact]:
    """The total variation distance that each variable's evidence makes to the target, largest first."""
    solver, informed = given.solver.for_any_evidence(), dict.fromkeys(given.evidence.variables())
    now, found = _of(given, given.marginals([target]), target), []
    for variable in informed:
        less = Conditioned(solver, given.evidence.only(informed.keys() - {variable}))
        without = _of(less, less.marginals([target]), target).copy()
        distance = float(abs(now - without).sum() / 2)
        found.append(
            Impact(
                solver.variables.names[variable],
                distance,
                labelled(solver.variables, [target], without, False),
            )
        )
    return sorted(found, key=lambda impact: -impact.distance)


def _of(given: Conditioned, probabilities: Floats, variable: int) -> Floats:
    starts = given.solver.variables.state_starts
    return probabilities[starts[variable] : starts[variable + 1]]
