"""The part of a large graph that is worth drawing: what lies nearest some nodes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sepset.model.printing import joined
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import starts_of

# Layout time grows with edges, and so does clutter.
_EDGES_PER_NODE = 3


class Focus(NamedTuple):
    """Draw at most `limit` nodes, starting from some variables, or if there are none from a telling place."""

    around: list[int]
    limit: int


class Excerpt(NamedTuple):
    """Some of `total` nodes, in order, and the edges among them. Those in `cut` have other edges too."""

    nodes: list[int]
    edges: list[tuple[int, int]]
    cut: set[int]
    total: int

    @property
    def is_whole(self) -> bool:
        """Whether nothing has been left out."""
        return len(self.nodes) == self.total

    def caption(self, things: str, variables: Variables, centre: list[int]) -> list[str]:
        """What has been left out, if anything."""
        if self.is_whole:
            return []
        place = joined(variables.named(centre), 3)
        more = " A dashed outline has more neighbours." if self.cut else ""
        return [f"The {len(self.nodes):,} of {self.total:,} {things} nearest {place}.{more}"]


def excerpt(
    neighbours: Callable[[int], Iterable[int]], total: int, seeds: Sequence[int], limit: int
) -> Excerpt:
    """Go breadth first from the seeds, and then through any other components, until the limit is met."""
    shown: dict[int, list[int]] = {}
    edges: list[tuple[int, int]] = []
    queue, others = list(seeds), iter(range(total))
    waiting = iter(queue)
    while len(shown) < min(limit, total):
        if (node := next((node for node in waiting if node not in shown), None)) is None:
            queue = [next(node for node in others if node not in shown)]
            waiting = iter(queue)
            continue
        adjacent = list(neighbours(node))
        links = [(min(node, other), max(node, other)) for other in adjacent if other in shown]
        if len(edges) + len(links) > _EDGES_PER_NODE * limit:
            break
        shown[node] = adjacent
        edges += links
        queue += adjacent
    cut = {node for node, adjacent in shown.items() if any(other not in shown for other in adjacent)}
    return Excerpt(sorted(shown), sorted(edges), cut, total)


class Scopes:
    """The graph in which variables are neighbours if they share a scope: a factor's, or one of `more`."""

    def __init__(self, variables: Variables, tables: Tables, more: Sequence[list[int]] = ()) -> None:
        lengths = np.concatenate([np.diff(tables.scope_starts), np.fromiter(map(len, more), np.int64)])
        self._members = np.concatenate([tables.scopes, np.fromiter(chain.from_iterable(more), np.int64)])
        self._starts = starts_of(lengths)
        self._holders = np.repeat(np.arange(len(lengths)), lengths)[np.argsort(self._members, kind="stable")]
        self._counts = np.bincount(self._members, minlength=len(variables))
        self._holder_starts = starts_of(self._counts)

    def busiest(self) -> list[int]:
        """The variable in the most scopes, as a list, since there may be no variables."""
        return [int(self._counts.argmax())] if len(self._counts) else []

    def members(self, scope: int) -> list[int]:
        """The variables of a scope."""
        return list(self._members[self._starts[scope] : self._starts[scope + 1]].tolist())

    def holders(self, variable: int) -> list[int]:
        """The scopes that hold a variable, in order."""
        return list(self._holders[self._holder_starts[variable] : self._holder_starts[variable + 1]].tolist())

    def neighbours(self, variable: int) -> list[int]:
        """The variables that share a scope with one."""
        others = chain.from_iterable(map(self.members, self.holders(variable)))
        return [other for other in dict.fromkeys(others) if other != variable]

    def parents(self, variable: int) -> list[int]:
        """In a Bayesian network, the rest of the scope that ends with a variable."""
        return next(
            scope[:-1] for scope in map(self.members, self.holders(variable)) if scope[-1] == variable
        )

    def family(self, variable: int) -> list[int]:
        """In a Bayesian network, a variable's parents and children."""
        children = [self.members(scope)[-1] for scope in self.holders(variable)]
        return [*self.parents(variable), *(child for child in children if child != variable)]
