"""Learn the structure of a dynamic model, from each step together with the step before."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

import numpy as np

from sepset.cases.observations import Observations
from sepset.cases.reading import LOGGER, Reading
from sepset.learning.parent_sets import Rules
from sepset.learning.structures import Structure
from sepset.model.factor import Factor
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import EvidenceError, listing
from sepset.temporal.dynamic_model import DynamicModel
from sepset.temporal.sequence_reading import sequences_of
from sepset.temporal.template import Lag, Template, unlagged


class Panel:
    """Some `sequences`, and their `transitions`, which are cases over the `variables` and then their lags.

    A column that never changes within a sequence is static, unless the given `parents` need it to vary.
    """

    def __init__(self, reading: Reading, parents: Mapping[Name, list[Name]]) -> None:
        own, (cases,) = reading.schema.variables, reading.faultless()
        roots = [Factor.blank([name]) for name in own]
        steps = sequences_of(Template(own, roots, (), False), reading, cases)
        starts, states = steps.starts[:-1], steps.states
        if not len(later := np.setdiff1d(np.arange(len(states)), starts)):
            raise EvidenceError("no sequence has a second step, so there is nothing to learn about change")
        latest = np.repeat(np.maximum.reduceat(states, starts), np.diff(steps.starts), axis=0)
        is_static = ((states == latest) | (states < 0)).all(axis=0)
        for name in TopologicalSorter(parents).static_order():
            if isinstance(name, Lag) or any(
                isinstance(each, Lag) or not is_static[own.position(each)] for each in parents.get(name, ())
            ):
                is_static[own.position(unlagged(name))] = False
        if is_static.all():
            raise EvidenceError(
                "no column changes within a sequence; learn from one row of each, with no sequence="
            )
        self._own, self._is_static = own, is_static
        self._static = own.named(np.flatnonzero(is_static).tolist())
        if self._static:
            LOGGER.info("static, since they never change within a sequence: %s", listing(self._static))
        self.sequences = sequences_of(Template(own, roots, self._static, False), reading, cases)
        states, lagged = self.sequences.states, own.named(np.flatnonzero(~is_static).tolist())
        self.variables = own.extend(Variables.declare({Lag(name): own[name] for name in lagged}))
        self.transitions = _distinct(np.hstack([states[later], states[later - 1][:, ~is_static]]))
        self._first_steps = _distinct(states[starts])

    def rules(self, structure: Structure) -> Rules:
        """The rules for the transitions, in which nothing explains a static variable or a lag."""
        rules, count = structure.rules(self.variables), len(self._own)
        rules.forbidden[np.flatnonzero(self._is_static)] = True
        # Edges among the lags are of use only in filling gaps.
        rules.forbidden[count:, np.flatnonzero(~self._is_static)] = True
        rules.forbidden[count:] |= self.transitions.states.min() >= 0
        return rules

    def blank_model(self, structure: Structure, random: np.random.Generator) -> DynamicModel:
        """The learned edges, with blank tables. A variable with a lagged parent gets one for step 0 too."""
        count, rules = len(self._own), structure.rules(self._own)
        later = structure.parents(self.variables, self.transitions, random, self.rules(structure))[:count]
        has_lag = np.array([max(parents, default=0) >= count for parents in later])
        for child in np.flatnonzero(~has_lag & ~self._is_static).tolist():
            rules.required[child, list(later[child])], rules.forbidden[child] = True, True
        rules.forbidden[np.ix_(self._is_static, ~self._is_static)] = True
        first = structure.parents(self._own, self._first_steps, random, rules)
        families = [*enumerate(first), *((child, later[child]) for child in np.flatnonzero(has_lag).tolist())]
        blanks = [Factor.blank(self.variables.named([*parents, child])) for child, parents in families]
        return DynamicModel(self._own, blanks, self._static)


def _distinct(states: SmallInts) -> Observations:
    return Observations(states, np.ones(len(states)), np.arange(len(states))).distinct()
