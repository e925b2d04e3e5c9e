"""Which of Graphviz's layouts suits a graph."""

from collections import Counter
from itertools import chain

from sepset.views.excerpts import Excerpt

# Steering edges around nodes takes cubic time on springs.
_MOST_ON_SPRINGS = 50
_EDGES_PER_NODE_IF_DENSE, _NEIGHBOURS_OF_A_HUB = 4, 16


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
