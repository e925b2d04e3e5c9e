"""A model under evidence as a pairwise field: log scores on the states of its nodes and of its edges."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sepset.cuts.flow_network import Arcs, require_size
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats, Ints, Record, Records, SmallInts, starts_of
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import unsigned, widened
from sepset.runtime.threads import share_out

# `first` is the lower node. `factor` is where the edge came from, and `arc` runs from first to second.
EDGE = np.dtype(
    [
        ("start", np.int64),
        *((name, np.int32) for name in ("first", "second", "first_stride", "second_stride", "factor", "arc")),
    ]
)
_WORTH_HALVING = 100_000


class Field(NamedTuple):
    """Scores up to a constant. A state that evidence rules out has -inf, and fixed nodes have no edges."""

    state_starts: Ints
    node_scores: Floats
    edges: Records
    values: Floats


@inlined
def edge_score(field: Field, edge: Record, first_state: int, second_state: int) -> float:
    """An edge's score for the states of its two ends."""
    return float(
        field.values[
            unsigned(
                edge["start"] + first_state * edge["first_stride"] + second_state * edge["second_stride"]
            )
        ]
    )


@kernel
def count_edges(scope_starts: Ints, scopes: Ints, extents: Ints) -> tuple[int, int]:
    """How many factors are over two free variables, and the first that is over more, or -1."""
    edges = 0
    for factor in range(len(scope_starts) - 1):
        free = 0
        for at in range(scope_starts[unsigned(factor)], scope_starts[unsigned(factor + 1)]):
            free += extents[unsigned(scopes[unsigned(at)])] > 0
        if free > 2:
            return edges, factor
        edges += free == 2
    return edges, -1


def field_of(
    tables: Tables, state_starts: Ints, allowed: Flags, fixed: Ints, edge_count: int, threads: int = 1
) -> Field | None:
    """The field of some tables. `fixed` has the state of each fixed variable, and -1 for the others.

    Returns None if a factor over fixed variables alone is zero.
    """
    require_size(len(fixed), 2 * edge_count)
    field = Field(
        state_starts, np.where(allowed, 0.0, -np.inf), np.empty(edge_count, EDGE), tables.log_values()
    )
    fill = partial(_fill_field, tables.scope_starts, tables.scopes, tables.value_starts, fixed)
    (_, middle), *later = halves(len(tables.sizes))
    if not later:
        return field if fill(field, 0, middle, 1) else None
    apart = field._replace(node_scores=np.zeros(len(allowed)))
    is_possible = share_out(fill, [(field, 0, middle, 1), (apart, middle, len(tables.sizes), -1)], threads)
    np.add(field.node_scores, apart.node_scores, out=field.node_scores)
    return field if all(is_possible) else None


@kernel
def _fill_field(
    scope_starts: Ints,
    scopes: Ints,
    value_starts: Ints,
    fixed: Ints,
    field: Field,
    low: int,
    high: int,
    step: int,
) -> bool:
    """Add factors `low:high`, filling edges from the end if `step` is -1. False if a non-edge is all zero."""
    state_starts, edges = field.state_starts, 0 if step > 0 else len(field.edges) - 1
    for turn in range(high - low):
        factor = low + turn if step > 0 else high - 1 - turn
        start, stride = value_starts[unsigned(factor)], 1
        first = second = first_stride = second_stride = -1
        for at in range(scope_starts[unsigned(factor + 1)] - 1, scope_starts[unsigned(factor)] - 1, -1):
            variable = scopes[unsigned(at)]
            if fixed[unsigned(variable)] >= 0:
                start += stride * fixed[unsigned(variable)]
            else:
                first, first_stride, second, second_stride = variable, stride, first, first_stride
            stride *= state_starts[unsigned(variable + 1)] - state_starts[unsigned(variable)]
        if second >= 0:
            if first > second:
                first, first_stride, second, second_stride = second, second_stride, first, first_stride
            edge, edges = field.edges[unsigned(edges)], edges + step
            edge["start"], edge["factor"], edge["first"], edge["second"] = start, factor, first, second
            edge["first_stride"], edge["second_stride"] = first_stride, second_stride
            continue
        # The largest entry is taken out first, so that a large offset cannot swamp small differences.
        states = state_starts[first + 1] - state_starts[first] if first >= 0 else 1
        largest = -math.inf
        for state in range(states):
            largest = max(largest, field.values[unsigned(start + state * first_stride)])
        if largest == -math.inf:
            return False
        for state in range(states if first >= 0 else 0):
            field.node_scores[unsigned(state_starts[first] + state)] += (
                field.values[unsigned(start + state * first_stride)] - largest
            )
    return True


def halves(count: int) -> list[tuple[int, int]]:
    """Split `range(count)` in two if it is large. The thread count plays no part, so results repeat."""
    return [(0, count)] if count < _WORTH_HALVING else [(0, count // 2), (count // 2, count)]


def arcs_of(field: Field, threads: int = 1) -> Arcs:
    """Build each node's list of arcs, and store each edge's forward arc in its `arc` field."""
    parts = [field.edges[low:high] for low, high in halves(len(field.edges))]
    nodes, arc_count = len(field.state_starts) - 1, 2 * len(field.edges)
    # For each part, first how many arcs it gives each node, and then where its next one goes.
    cursors = np.zeros((len(parts), nodes), np.int32)
    share_out(_count_arcs, list(zip(parts, cursors, strict=True)), threads)
    arcs = Arcs(np.empty(nodes + 1, np.int64), np.empty(arc_count, np.int32), np.empty(arc_count, np.int32))
    _place_arcs(cursors.ravel(), len(parts), arcs.starts)
    share_out(partial(_list_arcs, arcs), list(zip(parts, cursors, strict=True)), threads)
    return arcs


@kernel
def _count_arcs(edges: Records, counts: SmallInts) -> None:
    for index in range(len(edges)):
        counts[unsigned(widened(edges[index]["first"]))] += 1
        counts[unsigned(widened(edges[index]["second"]))] += 1


@kernel
def _place_arcs(cursors: SmallInts, parts: int, starts: Ints) -> None:
    nodes, end = len(starts) - 1, 0
    for node in range(nodes):
        starts[node] = end
        for part in range(parts):
            at = unsigned(part * nodes + node)
            cursors[at], end = end, end + widened(cursors[at])
    starts[nodes] = end


@kernel
def _list_arcs(arcs: Arcs, edges: Records, cursors: SmallInts) -> None:
    for index in range(len(edges)):
        edge = edges[index]
        first, second = widened(edge["first"]), widened(edge["second"])
        forth, back = widened(cursors[unsigned(first)]), widened(cursors[unsigned(second)])
        cursors[unsigned(first)], cursors[unsigned(second)], edge["arc"] = forth + 1, back + 1, forth
        arcs.heads[unsigned(forth)], arcs.heads[unsigned(back)] = second, first
        arcs.sisters[unsigned(forth)], arcs.sisters[unsigned(back)] = back, forth


def edges_by_arc(field: Field, arcs: Arcs) -> Ints:
    """The edge that each arc lies along."""
    edges, forth = np.empty(len(arcs.heads), np.int64), field.edges["arc"]
    edges[forth] = edges[arcs.sisters[forth]] = np.arange(len(forth))
    return edges


def sum_parallel_edges(field: Field) -> Field | None:
    """The field with parallel edges summed into one, or None if it has no parallel edges."""
    pairs = field.edges["first"].astype(np.int64) << 32 | field.edges["second"]
    ordered = np.sort(pairs)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, kept, merged_into = np.unique(pairs, return_index=True, return_inverse=True)
    edges, cardinalities = field.edges[kept], np.diff(field.state_starts)
    edges["first_stride"], edges["second_stride"] = cardinalities[edges["second"]], 1
    starts = starts_of(cardinalities[edges["first"]] * cardinalities[edges["second"]])
    edges["start"] = starts[:-1]
    summed = field._replace(edges=edges, values=np.zeros(starts[-1]))
    _add_tables(field, summed, merged_into)
    return summed


@kernel
def _add_tables(field: Field, summed: Field, merged_into: Ints) -> None:
    for index in range(len(field.edges)):
        edge, target = field.edges[index], summed.edges[merged_into[index]]
        for row in range(field.state_starts[edge["first"] + 1] - field.state_starts[edge["first"]]):
            for column in range(target["first_stride"]):
                summed.values[target["start"] + row * target["first_stride"] + column] += edge_score(
                    field, edge, row, column
                )


@kernel
def field_score(field: Field, states: Ints) -> float:
    """A labelling's score, up to the field's constant."""
    total = 0.0
    for node in range(len(states)):
        total += field.node_scores[unsigned(field.state_starts[node] + states[node])]
    for edge in field.edges:
        total += edge_score(field, edge, states[edge["first"]], states[edge["second"]])
    return total


@kernel
def best_node_states(field: Field) -> Ints:
    """The state of each node that its own scores prefer."""
    states = np.empty(len(field.state_starts) - 1, np.int64)
    for node in range(len(states)):
        start, best = field.state_starts[node], 0
        for state in range(1, field.state_starts[node + 1] - start):
            if field.node_scores[start + state] > field.node_scores[start + best]:
                best = state
        states[node] = best
    return states
