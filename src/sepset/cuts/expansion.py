"""Good labellings with no proof that they are best: alpha-expansion, and iterated conditional modes."""

import math
from itertools import cycle
from typing import Protocol

import numpy as np

from sepset.cuts.choices import tolerance
from sepset.cuts.field import Field, arcs_of, best_node_states, edge_score, edges_by_arc
from sepset.cuts.flow_network import Arcs
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import clock, kernel

_CHECKS_AT_ONCE = 50_000_000


class Moves(Protocol):
    """What expansion needs of a grid or a field."""

    def expand(self, states: Ints, label: int) -> Flags | None: ...
    def score(self, states: Ints) -> float: ...


def expansion(moves: Moves, states: Ints, labels: int, deadline: float = math.inf) -> Ints:
    """Alpha-expansion: expand each label in turn, until none improves the score or `deadline` passes."""
    score, settled = moves.score(states), 0
    for label in cycle(range(labels)):
        if settled == labels or clock() > deadline:
            break
        switches, settled = moves.expand(states, label), settled + 1
        if switches is not None and switches.any():
            moved = np.where(switches, label, states)
            if (gained := moves.score(moved)) > score:
                states, score, settled = moved, gained, 1
    return states


def first_non_metric(field: Field, slack: float) -> tuple[int, ...]:
    """An edge and three labels at which an expansion would not be a cut, or nothing."""
    labels = int(np.diff(field.state_starts).max(initial=1))
    step = max(1, _CHECKS_AT_ONCE // labels**3)
    # Edges that share a table need only one check.
    _, distinct = np.unique(field.edges["start"], return_index=True)
    for start in range(0, len(distinct), step):
        found = _first_non_metric(field, distinct[start : start + step], slack)
        if found[0] >= 0:
            return found
    return ()


@kernel
def _first_non_metric(field: Field, chosen: Ints, slack: float) -> tuple[int, int, int, int]:
    for at in range(len(chosen)):
        edge = field.edges[chosen[at]]
        rows = field.state_starts[edge["first"] + 1] - field.state_starts[edge["first"]]
        columns = field.state_starts[edge["second"] + 1] - field.state_starts[edge["second"]]
        for label in range(min(rows, columns)):
            both = edge_score(field, edge, label, label)
            for row in range(rows):
                only_second = edge_score(field, edge, row, label)
                for column in range(columns):
                    neither, only_first = (
                        edge_score(field, edge, row, column),
                        edge_score(field, edge, label, column),
                    )
                    excess = (only_first + only_second) - (both + neither)
                    if excess > 0 and excess > tolerance(slack, both, neither, only_first, only_second):
                        return chosen[at], row, column, label
    return -1, -1, -1, -1


def conditional_modes(field: Field) -> Ints:
    """From each node's own best state, move one node at a time to its best given its neighbours."""
    arcs, states = arcs_of(field), best_node_states(field)
    edges, is_stale = edges_by_arc(field, arcs), np.ones(len(states), np.bool_)
    while _improve_nodes(field, arcs, edges, states, is_stale):
        pass
    return states


@kernel
def _improve_nodes(field: Field, arcs: Arcs, edges: Ints, states: Ints, is_stale: Flags) -> bool:
    """One ICM sweep. True if a node moved. Fewer zeros beat any score, to escape a forbidden start."""
    moved = False
    for node in range(len(states)):
        if not is_stale[node]:
            continue
        is_stale[node] = False
        start, current = field.state_starts[node], states[node]
        best_zeros, best_score = len(edges) + 1, -math.inf
        for turn in range(field.state_starts[node + 1] - start):
            state = current if turn == 0 else turn - (turn <= current)
            zeros, score = 0, field.node_scores[start + state]
            if score == -math.inf:
                continue
            for arc in range(arcs.starts[node], arcs.starts[node + 1]):
                edge, theirs = field.edges[edges[arc]], states[arcs.heads[arc]]
                term = (
                    edge_score(field, edge, state, theirs)
                    if edge["first"] == node
                    else edge_score(field, edge, theirs, state)
                )
                zeros, score = zeros + (term == -math.inf), score + (term if term > -math.inf else 0.0)
            # Ignore a gain within rounding error, or tied states could alternate for ever.
            if zeros < best_zeros or (zeros == best_zeros and score - best_score > 1e-13 * abs(score)):
                best_zeros, best_score, states[node] = zeros, score, state
        if states[node] != current:
            moved = True
            for arc in range(arcs.starts[node], arcs.starts[node + 1]):
                is_stale[arcs.heads[arc]] = True
    return moved
