"""Let each node of a field choose between two of its states, by one minimum cut."""

import math
from functools import partial

import numpy as np

from sepset.cuts.field import Field, arcs_of, edge_score, field_score, halves
from sepset.cuts.flow_network import SOURCE, FlowNetwork, new_network
from sepset.cuts.renumbering import with_near_neighbours
from sepset.cuts.strips import minimum_cut
from sepset.runtime.arrays import Flags, Floats, Ints, Signs
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import unsigned, widened
from sepset.runtime.threads import share_out

ATTRACTIVE, NEUTRAL, REPULSIVE = 1, 0, -1

# A few units in the last place, and the largest log of a double.
_ROUNDING, _LARGEST_LOG = 1e-15, 745.0


class FieldMoves:
    """Graph-cut moves on a field. All the moves reuse one flow network.

    `slack` is the error in the field's logs beyond their own last digits: 1 if they were taken of weights.
    """

    def __init__(self, field: Field, slack: float, threads: int) -> None:
        self.field, self.slack, self._threads = field, slack, threads
        self.arcs = with_near_neighbours(arcs_of(field, threads), field.edges)
        self._network = new_network(len(field.state_starts) - 1, len(self.arcs.heads), self.arcs)

    def pose(self, staying: Ints, switching: Ints) -> Signs:
        """Set up a choice of two states for each node. Returns whether each edge attracts or repels."""
        field, network, originals = self.field, self._network, self.arcs.originals
        signs, parts = np.empty(len(field.edges), np.int8), halves(len(field.edges))
        terminals = [network.terminals, *(np.zeros(len(staying)) for _ in parts[1:])]
        _start_terminals(field, network.terminals, staying, switching)
        fill = partial(_add_edges, field, staying, switching, signs, self.slack)
        tasks = [(network._replace(terminals=own), *part) for own, part in zip(terminals, parts, strict=True)]
        share_out(fill, tasks, self._threads)
        with np.errstate(invalid="ignore"):  # Infinities of both signs give NaN, which marks a contradiction.
            for more in terminals[1:]:
                np.add(network.terminals, more, out=network.terminals)
        if len(originals):
            network.terminals[:] = network.terminals[originals]
        return signs

    def choose(self) -> Flags | None:
        """The best set of nodes to switch, if no edge repels. None if every choice has weight zero."""
        if not minimum_cut(self._network, None, self._threads):
            return None
        return self.arcs.in_original_order(self._network.sides == SOURCE)

    def expand(self, states: Ints, label: int) -> Flags | None:
        """The best set of nodes to switch to a label."""
        has_label = label < np.diff(self.field.state_starts)
        self.pose(states, np.where(has_label, label, states))
        switches = self.choose()
        return None if switches is None else switches & has_label

    def score(self, states: Ints) -> float:
        """A labelling's score, up to a constant."""
        return field_score(self.field, states)


@inlined
def tolerance(slack: float, first: float, second: float, third: float, fourth: float) -> float:
    """How far from zero a sum of four logs may be from rounding alone."""
    return _ROUNDING * (
        slack + min(_LARGEST_LOG, _finite(first) + _finite(second) + _finite(third) + _finite(fourth))
    )


@inlined
def _finite(score: float) -> float:
    return abs(score) if score > -math.inf else 0.0


@kernel
def _start_terminals(field: Field, terminals: Floats, staying: Ints, switching: Ints) -> None:
    """Set each node's terminal capacity to its gain from switching. The source's side of the cut switches."""
    for node in range(len(staying)):
        start = field.state_starts[node]
        terminals[node] = (
            field.node_scores[start + switching[node]] - field.node_scores[start + staying[node]]
        )


@kernel
def _add_edges(
    field: Field,
    staying: Ints,
    switching: Ints,
    signs: Signs,
    slack: float,
    network: FlowNetwork,
    low: int,
    high: int,
) -> None:
    """Set the capacities of edges `low:high`, after moving each table's row and column maxima to its nodes.

    What is left is a loss on one diagonal only. Nothing large is added that no labelling would pay, so small
    weights survive.
    """
    terminals = network.terminals
    for index in range(low, high):
        edge = field.edges[unsigned(index)]
        first, second = unsigned(edge["first"]), unsigned(edge["second"])
        neither = edge_score(field, edge, staying[first], staying[second])
        only_second = edge_score(field, edge, staying[first], switching[second])
        only_first = edge_score(field, edge, switching[first], staying[second])
        both = edge_score(field, edge, switching[first], switching[second])
        noise = tolerance(slack, neither, only_second, only_first, both)

        stayed, switched = max(neither, only_second), max(only_first, both)
        terminals[first] += switched - stayed
        neither, only_second, only_first, both = (
            neither - stayed,
            only_second - stayed,
            only_first - switched,
            both - switched,
        )
        # A row that is forbidden as a whole constrains nothing further, so it follows the other.
        if stayed == -math.inf:
            neither, only_second = only_first, both
        elif switched == -math.inf:
            only_first, both = neither, only_second
        stayed, switched = max(neither, only_first), max(only_second, both)
        terminals[second] += switched - stayed
        forth = back = repulsion = 0.0
        if stayed > -math.inf and switched > -math.inf:
            forth, back = stayed - only_first, switched - only_second
            repulsion = (stayed - neither) + (switched - both)
        arc = unsigned(widened(edge["arc"]))
        network.capacities[arc], network.capacities[unsigned(widened(network.arcs.sisters[arc]))] = (
            forth,
            back,
        )
        signs[unsigned(index)] = (
            REPULSIVE if repulsion > noise else ATTRACTIVE if forth + back > noise else NEUTRAL
        )
