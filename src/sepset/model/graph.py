"""A model's graph, for look-ups that cost only as much as the part that they visit."""

from collections.abc import Container, Iterable, Iterator
from itertools import chain

import numpy as np

from sepset.model.bayesian import children_of
from sepset.model.tables import Tables
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Ints, starts_of
from sepset.runtime.errors import ModelError
from sepset.runtime.properties import cached_property


class Graph:
    """Variables are neighbours if they share a factor. Both go by their positions."""

    def __init__(self, count: int, tables: Tables, is_bayesian: bool) -> None:
        self._tables, self._is_bayesian = tables, is_bayesian
        factors = np.repeat(np.arange(len(tables.sizes)), np.diff(tables.scope_starts))
        self._holders = factors[np.argsort(tables.scopes, kind="stable")]
        self._holder_starts = starts_of(np.bincount(tables.scopes, minlength=count))

    def holders(self, variable: int) -> list[int]:
        """The factors over a variable, in order."""
        return list(self._holders[self._holder_starts[variable] : self._holder_starts[variable + 1]].tolist())

    def neighbours(self, variable: int) -> list[int]:
        """A variable's Markov blanket, in order."""
        return sorted({*chain.from_iterable(map(self._tables.scope, self.holders(variable)))} - {variable})

    def factors_over(self, scope: list[int]) -> list[int]:
        """The factors over just these variables, in any order."""
        if not scope:
            return list(np.flatnonzero(np.diff(self._tables.scope_starts) == 0).tolist())
        rarest = min(scope, key=lambda at: self._holder_starts[at + 1] - self._holder_starts[at])
        return [factor for factor in self.holders(rarest) if {*self._tables.scope(factor)} == {*scope}]

    def table_of(self, child: int) -> int:
        """In a Bayesian network, the factor that is a variable's conditional table."""
        return int(self._table_of[child])

    def parents(self, child: int) -> list[int]:
        """In a Bayesian network, in the order of the table's axes."""
        return self._tables.scope(self.table_of(child))[:-1]

    def children(self, parent: int) -> list[int]:
        """In a Bayesian network, in order."""
        return sorted({*self._child_of[self.holders(parent)].tolist()} - {parent})

    def separates(self, first: Iterable[int], second: Iterable[int], given: Iterable[int]) -> bool:
        """Whether every path between two sets meets `given`.

        In a Bayesian network the paths are those of the moral graph of the three sets' ancestors, which
        makes this d-separation.
        """
        blocked = set(given)
        start, goals = set(first) - blocked, set(second) - blocked
        usable = self.ancestors(start | goals | blocked) if self._is_bayesian else None
        scopes = self._scopes_reached(start, blocked, usable)
        return goals.isdisjoint(chain(start, chain.from_iterable(scopes)))

    def families_reached(
        self, start: Iterable[int], blocked: Container[int], among: Container[int]
    ) -> list[int]:
        """In a Bayesian network, those `among` whose tables lie on paths that end at `blocked`."""
        return [scope[-1] for scope in self._scopes_reached(start, blocked, among)]

    def ancestors(self, variables: Iterable[int], beyond: Container[int] = ()) -> set[int]:
        """Some variables and their ancestors, less those of `beyond`, which must hold its own ancestors."""
        reached: set[int] = set()
        waiting = list(variables)
        while waiting:
            if (variable := waiting.pop()) not in reached and variable not in beyond:
                reached.add(variable)
                waiting += self.parents(variable)
        return reached

    def _scopes_reached(
        self, start: Iterable[int], blocked: Container[int], children: Container[int] | None
    ) -> Iterator[list[int]]:
        reached, used = set(start), set()
        waiting = [variable for variable in reached if variable not in blocked]
        while waiting:
            for factor in self.holders(waiting.pop()):
                if factor not in used:
                    used.add(factor)
                    scope = self._tables.scope(factor)
                    if children is None or scope[-1] in children:
                        waiting += [at for at in scope if at not in reached and at not in blocked]
                        reached.update(scope)
                        yield scope

    @cached_property
    def _child_of(self) -> Ints:
        return children_of(self._tables)

    @cached_property
    def _table_of(self) -> Ints:
        return np.argsort(self._child_of)


class HasGraph:
    """The look-ups of a `Model` in its graph, by name."""

    _variables: Variables
    _tables: Tables
    _is_bayesian = False

    def parents(self, name: Name) -> tuple[Name, ...]:
        """A variable's parents in a Bayesian network, in the order of its table's axes.

        Examples
        --------
        >>> asia().model.parents("dyspnoea")
        ('either', 'bronchitis')
        """
        return self._variables.named(self._directed("parents").parents(self._variables.position(name)))

    def children(self, name: Name) -> tuple[Name, ...]:
        """A variable's children in a Bayesian network, in the model's order.

        Examples
        --------
        >>> asia().model.children("smoker")
        ('cancer', 'bronchitis')
        """
        return self._variables.named(self._directed("children").children(self._variables.position(name)))

    def markov_blanket(self, name: Name) -> tuple[Name, ...]:
        """The variables that share a factor with a variable, in the model's order.

        In a Bayesian network they are its parents, its children and their other parents.

        Examples
        --------
        >>> asia().model.markov_blanket("bronchitis")
        ('smoker', 'either', 'dyspnoea')
        """
        return self._variables.named(self._graph.neighbours(self._variables.position(name)))

    def independent(self, first: Name, second: Name, given: Name = ()) -> bool:
        """Whether the graph makes two sets of variables independent, given a third.

        The test is d-separation in a Bayesian network, and separation in a Markov network. It looks at no
        numbers, so False means only that the variables may be dependent.

        Parameters
        ----------
        first, second
            A name, or a list of names.
        given
            The name, or a list of the names, of the observed variables.

        Examples
        --------
        >>> model = asia().model
        >>> model.independent("cancer", "tuberculosis"), model.independent("cancer", "tuberculosis", "either")
        (True, False)
        """
        roles = {"first": first, "second": second, "given": given}
        return self._graph.separates(*(self._positions(names, role) for role, names in roles.items()))

    @cached_property
    def _graph(self) -> Graph:
        return Graph(len(self._variables), self._tables, self._is_bayesian)

    def _directed(self, wanted: str) -> Graph:
        if not self._is_bayesian:
            raise ModelError(f"only a Bayesian network has {wanted}, and this is a Markov network")
        return self._graph

    def _positions(self, names: Name, role: str) -> list[int]:
        """A tuple is a list of names, unless it is a name itself."""
        return self._variables.positions([names] if names in self._variables else names, role)
