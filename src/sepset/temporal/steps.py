"""Plan one step: the products that turn the message from the past into the message to the future.

The planner's contraction tree gives them. Its derivative, also a list of products, takes the backward message
the other way, and gives marginals and expected counts.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sepset.model.tables import Tables
from sepset.planning.contraction_tree import ContractionTree
from sepset.planning.hypergraph import hypergraph_of
from sepset.planning.search import search
from sepset.temporal.template import Node, Template

# With its observed axes, a table that absorbs others stays in the cache. Each of those axes gains a state for
# gaps, so their number is limited too. The last limit keeps the search for a host linear.
_LARGEST_HOST, _MOST_ABSORBED, _MOST_OPEN = 4096, 3, 16


class Goal(Enum):
    """What a pass over a sequence is for."""

    TOTAL, FILTER, SMOOTH, DECODE, COUNT = range(5)


class Role(Enum):
    """Where a table's numbers come from, or go."""

    FACTOR = auto()
    COUNTS = auto()
    ONES = auto()
    LIKELIHOOD = auto()
    INCOMING = auto()
    OUTGOING = auto()
    FROM_FUTURE = auto()
    TO_PAST = auto()
    PRODUCT = auto()


class StepQuery(NamedTuple):
    """All that decides a step's products.

    Only the tables of the `used` variables take part, and the `carried` nodes are the interface. A `known`
    node has no axis: its state picks a part of each table. The `weighted` variables have a likelihood, which
    is also how a variable with gaps is observed.
    """

    task: Goal
    used: frozenset[int]
    carried: frozenset[Node]
    known: frozenset[Node]
    weighted: tuple[int, ...]
    targets: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class StepTable:
    """`source` is the number of a factor, or the variable of a likelihood.

    A factor's table is multiplied once and for all by those of the factors that it has `absorbed`.
    """

    role: Role
    axes: tuple[Node, ...]
    source: int = -1
    absorbed: tuple[int, ...] = ()


class Product(NamedTuple):
    """`first` times `second`, summed or maximised over the axes that `out` lacks."""

    out: StepTable
    first: StepTable
    second: StepTable


class PlannedStep(NamedTuple):
    """The products of each direction, and the table that each target's answer is read from."""

    plan: ContractionTree
    leaves: list[StepTable]
    outgoing: StepTable
    forward: list[Product]
    backward: list[Product]
    answers: dict[int, StepTable]

    def factors(self) -> list[int]:
        """The numbers of the factors that take part."""
        return [
            at for leaf in self.leaves if leaf.role is Role.FACTOR for at in (leaf.source, *leaf.absorbed)
        ]


def interface(template: Template, query: StepQuery, step: int) -> tuple[Node, ...]:
    """The axes of the message that a step hands on. Sorted, they keep their order as they age."""
    return tuple(sorted(node for node in query.carried - query.known if -node.time <= step))


def entries_of(template: Template, axes: tuple[Node, ...]) -> int:
    """The size of a table."""
    return math.prod(template.variables.cardinalities.item(node.variable) for node in axes)


def plan_step(template: Template, query: StepQuery, step: int, runs: float) -> PlannedStep:
    """The products for a step of some number, planned for about as long as so many runs take."""
    leaves, kept = _leaves(template, query, step), interface(template, query, step)
    nodes = sorted({node for leaf in leaves for node in leaf.axes})
    plan = _plan(template, nodes, leaves, kept, runs)
    hypergraph, summed_at = plan.hypergraph, dict(zip(nodes, plan.summed_at.tolist(), strict=True))
    for leaf in range(len(leaves), len(hypergraph.sources)):
        scope = hypergraph.scopes[hypergraph.scope_starts[leaf] : hypergraph.scope_starts[leaf + 1]]
        leaves.append(StepTable(Role.ONES, tuple(nodes[at] for at in scope)))
    tables, forward = list(leaves), []
    for number, (first, second) in enumerate(plan.operands.reshape(-1, 2).tolist()):
        axes = sorted(
            node for node in {*tables[first].axes, *tables[second].axes} if summed_at[node] != number
        )
        tables.append(
            StepTable(Role.OUTGOING if number == plan.step_count - 1 else Role.PRODUCT, tuple(axes))
        )
        forward.append(Product(tables[-1], tables[first], tables[second]))

    holders = {}
    for target in query.targets:
        having = [table for table in tables if Node(target) in table.axes]
        if having:  # The message needs no further products. Otherwise the smallest table is the quickest.
            holders[target] = min(
                having, key=lambda table: (table is not tables[-1], entries_of(template, table.axes))
            )
    if query.task in (Goal.TOTAL, Goal.DECODE):
        return PlannedStep(plan, leaves, tables[-1], forward, [], holders)
    backward, gradients = _differentiate(forward, leaves, query.task, set(holders.values()))
    answers = {target: StepTable(Role.PRODUCT, (Node(target),)) for target in holders}
    backward += [Product(answers[target], table, gradients[table]) for target, table in holders.items()]
    if query.task is Goal.FILTER:  # With no future, nothing needs to wait for a second pass.
        return PlannedStep(plan, leaves, tables[-1], forward + backward, [], answers)
    return PlannedStep(plan, leaves, tables[-1], forward, backward, answers)


def _leaves(template: Template, query: StepQuery, step: int) -> list[StepTable]:
    def is_present(variable: int) -> bool:
        return step == 0 or variable not in template.static

    leaves = [
        StepTable(Role.FACTOR, tuple(sorted(set(template.families[number]) - query.known)), number)
        for child, number in enumerate(template.tables_at(step))
        if child in query.used and is_present(child)
    ]
    leaves = _absorb(template, leaves)
    leaves += [
        StepTable(Role.LIKELIHOOD, (Node(variable),), variable)
        for variable in query.weighted
        if is_present(variable) or Node(variable) in query.carried
    ]
    if step:
        aged = template.aged(node for node in query.carried if -node.time < step)
        leaves.append(StepTable(Role.INCOMING, tuple(sorted(aged - query.known))))
    return leaves


def _absorb(template: Template, factors: list[StepTable]) -> list[StepTable]:
    """A factor whose axes are all in another joins it, which saves a product at every step."""
    hosts: list[StepTable] = []
    open_hosts: dict[int, set[Node]] = {}
    for factor in sorted(factors, key=lambda table: -len(table.axes)):
        family = set(template.families[factor.source])
        for at, nodes in open_hosts.items():
            if (
                set(factor.axes) <= set(hosts[at].axes)
                and entries_of(template, (*nodes | family,)) <= _LARGEST_HOST
            ):
                hosts[at] = replace(hosts[at], absorbed=(*hosts[at].absorbed, factor.source))
                if len(hosts[at].absorbed) == _MOST_ABSORBED:
                    del open_hosts[at]
                nodes |= family
                break
        else:
            open_hosts[len(hosts)] = family
            hosts.append(factor)
            if len(open_hosts) > _MOST_OPEN:
                del open_hosts[next(iter(open_hosts))]
    return hosts


def _plan(
    template: Template, nodes: list[Node], leaves: list[StepTable], kept: tuple[Node, ...], runs: float
) -> ContractionTree:
    position = {node: at for at, node in enumerate(nodes)}
    scopes = [[position[node] for node in leaf.axes] for leaf in leaves]
    structure = Tables.pack(scopes, [np.empty(0)] * len(scopes))
    extents = template.variables.cardinalities[[node.variable for node in nodes]]
    return search(
        hypergraph_of(structure, extents, np.array([node in kept for node in nodes], np.bool_)), runs
    )


def _differentiate(
    forward: list[Product], leaves: list[StepTable], task: Goal, holders: set[StepTable]
) -> tuple[list[Product], dict[StepTable, StepTable]]:
    """Only the gradients on the way to those that are wanted are made."""
    roles = {} if task is Goal.FILTER else {Role.INCOMING: Role.TO_PAST}
    if task is Goal.COUNT:
        roles[Role.FACTOR] = Role.COUNTS
    wanted = holders | {leaf for leaf in leaves if leaf.role in roles}
    for out, first, second in forward:
        if first in wanted or second in wanted:
            wanted.add(out)
    root, backward = forward[-1].out, []
    gradients = {root: StepTable(Role.ONES if task is Goal.FILTER else Role.FROM_FUTURE, root.axes)}
    for out, first, second in reversed(forward):
        for table, other in ((first, second), (second, first)):
            if table in wanted:
                gradients[table] = replace(table, role=roles.get(table.role, Role.PRODUCT))
                backward.append(Product(gradients[table], gradients[out], other))
    return backward, gradients
