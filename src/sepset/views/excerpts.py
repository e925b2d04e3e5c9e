"""The part of a large graph that is worth drawing: what lies nearest some nodes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sepset.model.model import Model, scopes_of
from sepset.model.printing import joined
from sepset.model.variables import Variables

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


def busiest(model: Model) -> list[int]:
    """The variable in the most factors, as a list, since there may be no variables."""
    variables, tables = scopes_of(model)
    return [int(np.bincount(tables.scopes, minlength=1).argmax())] if variables else []
