"""The part of a large graph that is worth drawing, and which of Graphviz's layouts suits it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sepset.model.model import Model, scopes_of
from sepset.model.printing import joined
from sepset.model.variables import Variables

# Layout time grows with edges, and so does clutter.
_EDGES_PER_NODE = 3
# Steering edges around nodes takes cubic time on springs.
_MOST_ON_SPRINGS = 50
_EDGES_PER_NODE_IF_DENSE, _NEIGHBOURS_OF_A_HUB = 4, 16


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


def layers(part: Excerpt, gap: float = 0.4) -> dict[str, object]:
    """Top to bottom, `gap` inches apart, or sideways if a hub would make one layer very wide."""
    if max(Counter(chain.from_iterable(part.edges)).values(), default=0) >= _NEIGHBOURS_OF_A_HUB:
        return {"rankdir": "LR", "ranksep": 3 * gap, "nodesep": 0.1}
    return {"ranksep": gap}


def springs(part: Excerpt) -> dict[str, object]:
    """For an undirected graph, which springs give its familiar shape. A large one goes in layers."""
    room = min(2.0, 1 + len(part.nodes) / 40)
    layout = {"layout": "neato", "scale": f"{room:.2f}", "overlap": "vpsc", "sep": "+14", "esep": "+6"}
    if len(part.edges) > _EDGES_PER_NODE_IF_DENSE * len(part.nodes):
        # No layout keeps so many edges clear of the nodes, so they run straight, beneath them.
        return {**layout, "outputorder": "edgesfirst"}
    return {**layout, "splines": "true"} if len(part.nodes) <= _MOST_ON_SPRINGS else layers(part)
