"""The tables of one step of a dynamic model, and which of them apply at each step."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from sepset.model.editing import require_distinct
from sepset.model.factor import Factor, GateFactor
from sepset.model.model import Model, outline_of
from sepset.model.tables import labelled, require_factor
from sepset.model.variables import Index, Name, Variables
from sepset.runtime.errors import ModelError


@dataclass(frozen=True)
class Lag:
    """A variable as it was some steps ago, for use as a parent in a `DynamicModel`.

    >>> Lag("rain"), Lag("rain", steps=7)
    (Lag('rain'), Lag('rain', 7))
    """

    name: Name
    steps: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.steps, Integral) or isinstance(self.steps, bool) or self.steps < 1:
            raise ModelError(f"a lag must be a whole number of steps, at least 1, not {self.steps!r}")
        object.__setattr__(self, "steps", int(self.steps))

    def __repr__(self) -> str:
        return f"Lag({self.name!r}, {self.steps})" if self.steps > 1 else f"Lag({self.name!r})"

    def __str__(self) -> str:
        return f"{self.name} (t-{self.steps})"


def unlagged(name: Name) -> Name:
    """The variable's own name, if `name` is a `Lag`."""
    return name.name if isinstance(name, Lag) else name


class Node(NamedTuple):
    """A variable at a time that is counted from the present step, and so is 0 or negative."""

    variable: int
    time: int = 0


class Template:
    """A checked set of tables. `network` holds them, over the variables and then the lags.

    `families` has each table's scope, and `orders` its longest lag.
    """

    def __init__(
        self, variables: Variables, factors: Iterable[Factor], static: Iterable[Name], normalize: bool
    ) -> None:
        if not isinstance(factors, Iterable):
            raise ModelError(f"factors must be a list of sepset.Factor, not a {type(factors).__name__}")
        given = list(factors)
        self.variables, self.static = variables, frozenset(variables.positions(static, "static"))
        self.temporal = [variable for variable in range(len(variables)) if variable not in self.static]
        if real := sorted(self.static.intersection(variables.real)):
            raise ModelError(
                f"{variables.names[real[0]]!r} is real, so it cannot be static; leave it out at other steps"
            )
        if not self.temporal:
            raise ModelError("a dynamic model needs a variable that is not static")
        if lagged := [name for name in variables if isinstance(name, Lag)]:
            raise ModelError(f"{lagged[0]!r} cannot be a variable; declare {lagged[0].name!r} alone")
        self.families = [self._family(number, factor) for number, factor in enumerate(given)]
        self.orders = [-min(node.time for node in family) for family in self.families]
        # From this step on, all steps are alike.
        self.order = max([1, *self.orders])
        self._tables_of = self._by_child()
        self.parents = frozenset(node.variable for family in self.families for node in family[:-1])
        self.leaves = frozenset(self.temporal) - self.parents
        self.set_network(self._checked(given, normalize))

    def set_network(self, network: Model) -> None:
        """Take other numbers for the same structure. A real variable's are in its labels."""
        self.network = network
        if self.variables.real:
            self.variables = outline_of(network).variables.select([*range(len(self.variables))])

    def within(self, steps: int) -> "Template":
        """The template for sequences of at most so many steps, whose `order` counts no lag beyond them."""
        shorter = copy(self)
        shorter.order = max([1, *(order for order in self.orders if order < steps)])
        return shorter

    def tables_at(self, step: int) -> list[int]:
        """For each variable, the table with the longest lags that exist at a step."""
        return [own[max(order for order in own if order <= step)] for own in self._tables_of]

    def tables_of(self, variable: int) -> list[int]:
        """A variable's tables, in order of their longest lags."""
        return [number for _, number in sorted(self._tables_of[variable].items())]

    def sources_after(self, added: list[Factor]) -> list[int]:
        """The tables that are left once some are replaced, by position among its own and then the `added`."""
        families = [self._family(number, factor) for number, factor in enumerate(added)]
        labels = {
            member: self.variables[self.variables.names[node.variable]]
            for factor, family in zip(added, families, strict=True)
            for member, node in zip(factor.scope, family, strict=True)
        }
        Model(labels, added)  # A wrong shape is reported under the factor's number among the added.
        slots = [(family[-1].variable, -min(node.time for node in family)) for family in families]
        require_distinct(slots, "factors")
        count = len(self.families)
        sources = {(self.families[at][-1].variable, self.orders[at]): at for at in range(count)}
        for child, order in set(slots) - set(sources):
            for longer in (own for own in self._tables_of[child] if own > order):
                sources.pop((child, longer), None)
        sources |= {slot: number for number, slot in enumerate(slots, count)}
        return list(sources.values())

    def carrier(self, real: int) -> int:
        """Where a real variable's densities can go as a likelihood: on a lone parent, or else on itself."""
        number, *others = self.tables_of(real)
        *parents, _ = self.families[number]
        return parents[0].variable if len(parents) == 1 and not others else real

    def ancestors(self, variables: Iterable[int]) -> frozenset[int]:
        """Some variables, and all that they depend on at any time."""
        found = set(waiting := list(variables))
        while waiting:
            tables = self.tables_of(waiting.pop())
            parents = {node.variable for table in tables for node in self.families[table]} - found
            found |= parents
            waiting += parents
        return frozenset(found)

    def carried(self, children: frozenset[int], steps: int) -> frozenset[Node]:
        """The interface of some variables' tables: all that each of the first `steps` must hand on."""
        return frozenset(
            Node(variable, time)
            for (*parents, child), order in zip(self.families, self.orders, strict=True)
            if child.variable in children and child.variable not in self.static and order <= self.order
            for variable, earliest in parents
            for time in ([0] if variable in self.static else range(max(earliest, -steps) + 1, 1))
        )

    def whole_interface(self, steps: int) -> frozenset[Node]:
        """All of the first `steps` that any later step could need, or could be asked about."""
        return self.carried(frozenset(self.temporal), steps).union(map(Node, self.static))

    def aged(self, nodes: Iterable[Node]) -> frozenset[Node]:
        """Some nodes as the next step counts them."""
        return frozenset(Node(variable, time - (variable not in self.static)) for variable, time in nodes)

    def _family(self, number: int, factor: Factor) -> tuple[Node, ...]:
        require_factor(factor, number)
        if not factor.scope or isinstance(factor.scope[-1], Lag):
            raise ModelError(f"factor {number} needs its child last in its scope, and a child has no Lag")
        family = []
        for member in factor.scope:
            name, time = (member.name, -member.steps) if isinstance(member, Lag) else (member, 0)
            family.append(Node(self.variables.positions([name], f"factor {number}")[0], time))
            if time and family[-1].variable in self.static:
                raise ModelError(f"factor {number} has {member!r}, but {name!r} is static and has no past")
        if family[-1].variable in self.static and any(node.variable not in self.static for node in family):
            raise ModelError(f"{factor.scope[-1]!r} is static, so its parents must be static too")
        return tuple(family)

    def _by_child(self) -> list[dict[int, int]]:
        tables: list[dict[int, int]] = [{} for _ in self.variables]
        for number, (family, order) in enumerate(zip(self.families, self.orders, strict=True)):
            if (other := tables[family[-1].variable].setdefault(order, number)) != number:
                raise ModelError(
                    f"factors {other} and {number} are both tables of "
                    f"{self.variables.names[family[-1].variable]!r} (their last variable) with "
                    + (f"a longest lag of {order}" if order else "no Lag")
                )
        for name, own in zip(self.variables, tables, strict=True):
            if 0 not in own:
                raise ModelError(f"{name!r} needs a table with no Lag, for the first step")
        return tables

    def _checked(self, given: list[Factor], normalize: bool) -> Model:
        """The tables of any one step must make a Bayesian network, once each lag has a table too."""
        names, count = self.variables.names, len(self.variables)
        past = sorted({node for family in self.families for node in family if node.time})
        sources = [*range(count), *(node.variable for node in past)]
        wider = Variables(
            Index((*names, *(Lag(names[variable], -time) for variable, time in past))),
            [self.variables.labels[variable] for variable in sources],
            self.variables.cardinalities[sources],
        )
        # This also reports a wrong shape under the factor's own number.
        given = [
            Factor(factor.scope, factor.values) if isinstance(factor, GateFactor) else factor
            for factor in Model(wider, given).factors
        ]
        priors = [
            labelled(wider, [lag], np.full(states, 1 / states), False)
            for lag, states in enumerate(wider.cardinalities[count:].tolist(), count)
        ]
        checked = list(given)
        for order in sorted(set(self.orders)):
            numbers = self.tables_at(order)
            step = Model.bayesian(wider, [*(given[number] for number in numbers), *priors], normalize)
            for number, factor in zip(numbers, step.factors[:count], strict=True):
                checked[number] = factor
        return Model(wider, checked)
