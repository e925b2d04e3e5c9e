"""Build the diagram of a Bayesian network in which each variable is a function of its parents, or a root."""

from typing import NamedTuple

import numpy as np

from sepset.bdd.diagram import Diagram
from sepset.bdd.nodes import (
    FALSE,
    FIELDS,
    HIGH,
    LEVEL,
    LOW,
    TRUE,
    Nodes,
    conjoin,
    decision,
    disjoin,
    empty_nodes,
)
from sepset.model.bayesian import children_of
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Ints, SmallInts
from sepset.runtime.kernels import helper, kernel, kernel_with
from sepset.runtime.threads import stoppable


class Logic(NamedTuple):
    """The tables of such a network, whose roots have two states, and what is asked of it."""

    tables: Tables
    state_starts: Ints
    # For each state, whether the evidence allows it.
    allowed: Flags
    # The states whose functions are wanted, each together with the evidence.
    wanted: Ints


def depth_first(tables: Tables, sinks: list[int], backward: bool) -> Ints:
    """The factors of some variables and their ancestors, each after those of its parents.

    The roots take their levels in this order. Visiting the parents `backward` may give a far smaller diagram.
    """
    factor_of = dict(zip(children_of(tables).tolist(), range(len(tables.sizes)), strict=True))
    scopes, starts = tables.scopes.tolist(), tables.scope_starts.tolist()
    order, seen, stack = list[int](), set[int](), [(sink, False) for sink in sinks]
    while stack:
        variable, has_parents_done = stack.pop()
        factor = factor_of[variable]
        if has_parents_done:
            order.append(factor)
        elif variable not in seen:
            seen.add(variable)
            parents = scopes[starts[factor] : starts[factor + 1] - 1]
            stack.append((variable, True))
            stack += [(parent, False) for parent in (parents if backward else reversed(parents))]
    return np.array(order, np.int64)


def build(logic: Logic, factors: Ints, room: int) -> Diagram | int:
    """The diagram or, if it needs more than `room` nodes, the number of `factors` that fitted."""
    tables = logic.tables
    roots = children_of(tables)[factors[np.diff(tables.scope_starts)[factors] == 1]]
    functions, edges = np.empty(len(logic.allowed), np.int64), np.empty(len(logic.wanted) + 1, np.int64)

    def run(stop: Ints) -> Diagram | int:
        nodes = empty_nodes(room, len(roots), stop)
        done = _build(logic, factors, nodes, functions, edges)
        if done < len(factors) or edges.min() < 0:
            return done
        return Diagram(_reachable(nodes.fields, int(nodes.used[0]), edges), roots, edges[0], edges[1:])

    return stoppable(run, is_long=True)


@kernel_with(lambda _, __, nodes, *___: 10e-6 * len(nodes.latest))
def _build(logic: Logic, factors: Ints, nodes: Nodes, functions: Ints, edges: Ints) -> int:
    """Find each state's function, and then the `edges`: the evidence, and each wanted state with it."""
    tables, starts, level, evidence = logic.tables, logic.state_starts, 0, int(TRUE)
    for done in range(len(factors)):
        factor = factors[done]
        variable = tables.scopes[tables.scope_starts[factor + 1] - 1]
        first, last = starts[variable], starts[variable + 1]
        if tables.scope_starts[factor + 1] - tables.scope_starts[factor] == 1:
            low, high = FALSE if logic.allowed[first] else TRUE, TRUE if logic.allowed[first + 1] else FALSE
            edge = decision(nodes, level, low, high)
            functions[first], functions[first + 1], level = edge ^ 1, edge, level + 1
        else:
            _define(logic, factor, nodes, functions)
        for state in range(first, last):
            if not logic.allowed[state]:
                evidence = conjoin(nodes, evidence, functions[state] ^ 1)
            if min(evidence, functions[state]) < 0:
                return done
    edges[0] = evidence
    for at in range(len(logic.wanted)):
        edges[at + 1] = conjoin(nodes, evidence, functions[logic.wanted[at]])
    return len(factors)


@helper
def _define(logic: Logic, factor: int, nodes: Nodes, functions: Ints) -> None:
    """Each state of a child is the disjunction of the rows that give it. One state is just all the rest."""
    tables, starts = logic.tables, logic.state_starts
    first, last = tables.scope_starts[factor], tables.scope_starts[factor + 1] - 1
    own, start = starts[tables.scopes[last]], tables.value_starts[factor]
    states = starts[tables.scopes[last] + 1] - own
    rows, rows_of_first = tables.sizes[factor] // states, 0
    for row in range(rows):
        rows_of_first += tables.values[start + row * states] > 0
    commonest, others = 0 if 2 * rows_of_first > rows else states - 1, int(FALSE)
    for state in range(states):
        function = int(FALSE)
        for row in range(rows):
            if state != commonest and tables.values[start + row * states + state] > 0:
                term, digits = int(TRUE), row
                for place in range(last - 1, first - 1, -1):
                    parent = starts[tables.scopes[place]]
                    count = starts[tables.scopes[place] + 1] - parent
                    term, digits = conjoin(nodes, term, functions[parent + digits % count]), digits // count
                function = disjoin(nodes, function, term)
        functions[own + state], others = function, disjoin(nodes, others, function)
    functions[own + commonest] = others ^ 1


@kernel
def _reachable(fields: SmallInts, count: int, edges: Ints) -> SmallInts:
    """The nodes below some edges, which are renumbered in place."""
    numbers, kept = np.zeros(count, np.int32), 1
    for edge in edges:
        numbers[edge >> 1] = 1
    for node in range(count - 1, 0, -1):
        if numbers[node]:
            numbers[fields[FIELDS * node + LOW] >> 1] = numbers[fields[FIELDS * node + HIGH] >> 1] = 1
            kept += 1
    found, numbers[0], kept = np.zeros(FIELDS * kept, np.int32), 0, 1
    found[LEVEL] = fields[LEVEL]
    for node in range(1, count):
        if numbers[node]:
            found[FIELDS * kept + LEVEL] = fields[FIELDS * node + LEVEL]
            for side in range(LOW, HIGH + 1):
                edge = fields[FIELDS * node + side]
                found[FIELDS * kept + side] = 2 * numbers[edge >> 1] + (edge & 1)
            numbers[node], kept = kept, kept + 1
    for at in range(len(edges)):
        edges[at] = 2 * numbers[edges[at] >> 1] + (edges[at] & 1)
    return found
