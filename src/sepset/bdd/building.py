"""Build the diagram of a Bayesian network in which each variable is a function of its parents, or a root."""

from typing import NamedTuple

import numpy as np

from sepset.bdd.diagram import Diagram
from sepset.bdd.nodes import (
    FALSE,
    PLAIN_SECONDS_PER_NODE,
    TRUE,
    Nodes,
    conjoin,
    decision,
    disjoin,
    empty_nodes,
    reachable,
)
from sepset.model.bayesian import children_of
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import helper, kernel_with
from sepset.runtime.threads import stoppable


class Logic(NamedTuple):
    """The tables of such a network, whose roots have two states, and what is asked of it."""

    tables: Tables
    state_starts: Ints
    # For each state, whether the evidence allows it.
    allowed: Flags
    # For each root, whether its high branch is for state 0.
    is_flipped: Flags
    # The states whose functions are wanted, each together with the evidence.
    wanted: Ints


def are_roots(tables: Tables) -> Flags:
    """Flag the factors of variables with two states and no parents. Any other root must be a constant."""
    return np.asarray((np.diff(tables.scope_starts) == 1) & (tables.sizes == 2))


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


def build(logic: Logic, factors: Ints, room: int) -> tuple[Diagram | None, int]:
    """The diagram, unless it needs more than `room` nodes, and the number of `factors` that fitted."""
    tables = logic.tables
    roots = children_of(tables)[factors[are_roots(tables)[factors]]]
    functions, edges = np.empty(len(logic.allowed), np.int64), np.empty(len(logic.wanted) + 1, np.int64)

    def run(stop: Ints) -> tuple[Diagram | None, int]:
        nodes = empty_nodes(room, len(roots), stop)
        done = _build(logic, factors, nodes, functions, edges)
        if done < len(factors) or edges.min() < 0:
            return None, done
        return Diagram(reachable(nodes.fields, int(nodes.used[0]), edges), roots, edges[0], edges[1:]), done

    return stoppable(run, is_long=True)


@kernel_with(lambda _, __, nodes, *___: PLAIN_SECONDS_PER_NODE * len(nodes.latest))
def _build(logic: Logic, factors: Ints, nodes: Nodes, functions: Ints, edges: Ints) -> int:
    """Find each state's function, and then the `edges`: the evidence, and each wanted state with it."""
    tables, starts, level, evidence = logic.tables, logic.state_starts, 0, int(TRUE)
    for done in range(len(factors)):
        factor = factors[done]
        variable = tables.scopes[tables.scope_starts[factor + 1] - 1]
        first, last = starts[variable], starts[variable + 1]
        if tables.scope_starts[factor + 1] - tables.scope_starts[factor] == 1 and tables.sizes[factor] == 2:
            low, high = (first + 1, first) if logic.is_flipped[variable] else (first, first + 1)
            # If the evidence allows only one state, the root is a constant.
            edge = decision(
                nodes, level, FALSE if logic.allowed[low] else TRUE, TRUE if logic.allowed[high] else FALSE
            )
            functions[low], functions[high], level = edge ^ 1, edge, level + 1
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
