"""What to do at one decision, in each situation."""

import math
from collections.abc import Iterator, Mapping
from itertools import compress, product, starmap
from typing import Any, NamedTuple

import numpy as np

from sepset.model.cells import state_observed
from sepset.model.display import Displayed
from sepset.model.frames import free_heading, library_named
from sepset.model.printing import format_table
from sepset.model.results import ResultDict
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import UnknownNameError, listing


class Rule(NamedTuple):
    """A row of a policy: a label for each observation, and the best options, of which several are a tie.

    `margin` is the expected utility lost by taking the next best. A situation that cannot arise has no best
    option. With no next best, the margin is None.
    """

    situation: tuple[Label, ...]
    best: tuple[Label, ...]
    margin: float | None

    @property
    def advice(self) -> str:
        """The best options, in words."""
        if not self.best:
            return "(cannot arise)"
        return " or ".join(map(str, self.best)) + (" (tie)" if len(self.best) > 1 else "")


class Policy(Displayed):
    """The best option at a decision, for each joint state of the observations that can bear on it.

    A situation is a tuple of labels, or one alone if there is one observation, or a mapping from names.

    >>> policy = oil().solve().policy["drill"]
    >>> policy.observations, policy["yes", "open"], policy[{"test": "yes", "result": "diffuse"}]
    (('test', 'result'), 'yes', 'no')
    """

    def __init__(self, variables: Variables, regrets: Floats, can_arise: Flags) -> None:
        self._variables, self._regrets, self._can_arise = variables, regrets, can_arise

    @property
    def decision(self) -> Name:
        """The decision's name."""
        return self._variables.names[-1]

    @property
    def observations(self) -> tuple[Name, ...]:
        """The variables that a situation is made of, in the order in which they become known."""
        return tuple(self._variables.names[:-1])

    @property
    def has_ties(self) -> bool:
        """Whether several options are best in some situation that can arise."""
        return bool(((self._regrets == 0).sum(axis=-1) > 1)[self._can_arise].any())

    def __getitem__(self, situation: Any) -> Label:
        """The best option, or the first of those that tie. None if the situation cannot arise."""
        return next(iter(self.best(situation)), None)

    def best(self, situation: Any = ()) -> tuple[Label, ...]:
        """All the best options: several in a tie, and none if the situation cannot arise."""
        return self._rule((), self._states(situation)).best

    def regrets(self, situation: Any = ()) -> ResultDict[Label]:
        """Each option's loss in expected utility against the best. Empty if the situation cannot arise."""
        states = self._states(situation)
        pairs = zip(self._variables[self.decision], self._regrets[states].tolist(), strict=True)
        allowed = ((option, regret) for option, regret in pairs if regret < math.inf)
        return ResultDict(allowed if self._can_arise[states] else (), ("option", "regret"))

    def __iter__(self) -> Iterator[Rule]:
        """Each row, with the last observation changing fastest."""
        situations = product(*map(self._variables.__getitem__, self.observations))
        return map(self._rule, situations, np.ndindex(self._can_arise.shape))

    def __len__(self) -> int:
        return self._can_arise.size

    def to_dict(self) -> dict[Any, Label]:
        """What `policy[situation]` gives, for every situation."""
        return {
            situation[0] if len(situation) == 1 else situation: next(iter(best), None)
            for situation, best, _ in self
        }

    def to_frame(self, library: str = "pandas") -> Any:
        """A data frame of "pandas", "polars" or "pyarrow": the observations, the decision, and `margin`.

        It has a row for each best option of each situation that can arise.
        """
        *states, _ = chosen = np.nonzero((self._regrets == 0) & self._can_arise[..., None])
        columns = {
            name: np.fromiter(labels, object)[own]
            for (name, labels), own in zip(self._variables.items(), chosen, strict=True)
        }
        margins = np.broadcast_to(_margins(self._regrets)[tuple(states)], chosen[0].shape)
        return library_named(library).from_columns(
            columns | {free_heading("margin", columns): np.array(margins)}
        )

    def _states(self, situation: Any) -> tuple[int, ...]:
        names = self.observations
        if isinstance(situation, Mapping):
            if missing := [name for name in names if name not in situation]:
                raise UnknownNameError(
                    f"the policy for {self.decision!r} needs a label for {listing(missing)}"
                )
            situation = tuple(situation[name] for name in names)
        elif len(names) == 1 and not (
            isinstance(situation, tuple)
            and len(situation) == 1
            and situation not in self._variables[names[0]]
        ):
            situation = (situation,)
        if not isinstance(situation, tuple) or len(situation) != len(names):
            raise UnknownNameError(f"expected one label for each of ({listing(names)}), not {situation!r}")
        return tuple(state_observed(self._variables, at, label) for at, label in enumerate(situation))

    def _rule(self, situation: tuple[Label, ...], states: tuple[int, ...]) -> Rule:
        if not self._can_arise[states]:
            return Rule(situation, (), None)
        regrets, options = self._regrets[states], self._variables.labels[-1].values
        best, margin = np.flatnonzero(regrets == 0).tolist(), float(_margins(regrets))
        return Rule(situation, tuple(options[at] for at in best), None if math.isnan(margin) else margin)

    def __repr__(self) -> str:
        labels = [index.values for index in self._variables.labels[:-1]]
        return format_table(self.observations, labels, str(self.decision), (rule.advice for rule in self))


def possible_rules(policy: Policy) -> tuple[int, Iterator[Rule]]:
    """How many of a policy's situations can arise, and their rows in order."""
    can_arise, labels = policy._can_arise, [index.values for index in policy._variables.labels[:-1]]
    situations = zip(product(*labels), np.ndindex(can_arise.shape), strict=True)
    return int(can_arise.sum()), starmap(policy._rule, compress(situations, can_arise.flat))


def always_best(policy: Policy) -> list[Label]:
    """The options that are best in every situation that can arise."""
    is_best = (policy._regrets == 0)[policy._can_arise].all(axis=0)
    return list(compress(policy._variables[policy.decision], is_best))


def _margins(regrets: Floats) -> Floats:
    """The second least along the last axis, or NaN if there is none."""
    second = np.sort(regrets, axis=-1)[..., 1:2].min(axis=-1, initial=np.inf)
    return np.where(second < np.inf, second, np.nan)
