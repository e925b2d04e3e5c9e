"""A plan, or contraction tree: steps that each multiply two tables and sum out what no other table needs."""

import math
from typing import NamedTuple

import numpy as np

from sepset.planning.cost import Work
from sepset.planning.hypergraph import Hypergraph
from sepset.planning.trees import Measures, binary_tree, measure
from sepset.runtime.arrays import Floats, Ints, SmallInts
from sepset.runtime.kernels import kernel


class ContractionTree(NamedTuple):
    """Step s multiplies the nodes `operands[2 * s]` and `operands[2 * s + 1]`, and makes node `leaves + s`.

    Each step comes directly after the steps below it. `summed_at` is the step that sums out each variable,
    or -1. The sizes are logs because a hopeless plan's would overflow: the multiply-adds of one forward
    pass, the entries of all tables, and those of the largest. No table has more than `most_axes` axes, and
    all together have at most `total_axes`. A greedy plan notes about how long it took to make.
    """

    hypergraph: Hypergraph
    operands: SmallInts
    summed_at: Ints
    log2_operations: float
    log2_entries: float
    log2_largest: float
    most_axes: int
    total_axes: int
    planning_seconds: float = 0.0

    @property
    def step_count(self) -> int:
        """The number of steps, which is one fewer than the leaves."""
        return len(self.operands) // 2

    @property
    def work(self) -> Work:
        """The counts for the cost model, capped so that they fit a double."""
        operations = math.exp2(min(self.log2_operations, 1020))
        entries = math.exp2(min(self.log2_entries, 1020))
        return Work(operations, entries, self.step_count)

    def parents(self) -> Ints:
        """Each node's parent, or -1 for the root."""
        leaves = len(self.hypergraph.sources)
        parents = np.full(2 * leaves - 1, -1)
        parents[self.operands] = leaves + np.arange(len(self.operands)) // 2
        return parents


def plan_tree(hypergraph: Hypergraph, parents: Ints) -> ContractionTree:
    """The plan of a binary tree."""
    return ContractionTree(hypergraph, *_number_steps(parents, measure(hypergraph, parents)))


def with_extents(plan: ContractionTree, extents: Ints) -> ContractionTree:
    """The plan with its sizes recomputed for other `extents`."""
    return plan_tree(plan.hypergraph._replace(extents=extents), plan.parents())


def in_least_memory(plan: ContractionTree) -> ContractionTree:
    """The plan with its steps reordered to keep the fewest entries in memory at once."""
    parents = plan.parents()
    measures = measure(plan.hypergraph, parents)
    postorder = _least_memory_postorder(plan.operands, np.exp2(measures.tables - plan.log2_largest))
    return ContractionTree(plan.hypergraph, *_number_steps(parents, measures._replace(postorder=postorder)))


def width_of_plan(plan: ContractionTree) -> int:
    """The most variables in any table that a step makes."""
    binary = plan.hypergraph._replace(extents=np.where(plan.hypergraph.extents > 0, 2, 0))
    return round(float(measure(binary, plan.parents()).tables[len(binary.sources) :].max()))


def plan_order(hypergraph: Hypergraph, order: Ints) -> ContractionTree:
    """The plan of an elimination order. Variables that have no axis are passed over."""
    return plan_tree(hypergraph, binary_tree(hypergraph, order[hypergraph.extents[order] > 0]))


def add_leaves(plan: ContractionTree, variables: Ints, sources: Ints) -> ContractionTree:
    """The plan with one more factor on each of some variables, multiplied into a leaf that has it."""
    old = plan.hypergraph
    leaves, added = len(old.sources), len(variables)
    hypergraph = old._replace(
        scope_starts=np.concatenate([old.scope_starts, old.scope_starts[-1] + 1 + np.arange(added)]),
        scopes=np.concatenate([old.scopes, variables]),
        sources=np.concatenate([old.sources, sources]),
    )
    hosts = np.zeros(len(old.extents), np.int64)  # A variable in no leaf has no axis, so any leaf will do.
    hosts[old.scopes] = np.repeat(np.arange(leaves), np.diff(old.scope_starts))
    before = plan.parents()
    before[:-1] += added
    parents = np.concatenate(
        [before[:leaves], np.empty(added, np.int64), before[leaves:], np.empty(added, np.int64)]
    )
    for number, host in enumerate(hosts[variables].tolist()):
        step = len(parents) - added + number
        parents[step] = parents[host]
        parents[host] = parents[leaves + number] = step
    return plan_tree(hypergraph, parents)


@kernel
def _least_memory_postorder(operands: SmallInts, sizes: Floats) -> Ints:
    """A postorder that first visits the subtree whose peak memory most exceeds the size of its result."""
    nodes, leaves = len(sizes), len(operands) // 2 + 1
    peaks, counts, firsts = np.empty(nodes, np.float64), np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    for node in range(leaves):
        peaks[node], counts[node] = sizes[node], 1
    for node in range(leaves, nodes):
        first, second = operands[2 * (node - leaves)], operands[2 * (node - leaves) + 1]
        if peaks[first] - sizes[first] < peaks[second] - sizes[second]:
            first, second = second, first
        peaks[node] = max(peaks[first], sizes[first] + max(peaks[second], sizes[second] + sizes[node]))
        counts[node], firsts[node] = 1 + counts[first] + counts[second], first
    postorder, ranks = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    ranks[-1] = nodes - 1
    for node in range(nodes - 1, -1, -1):
        postorder[ranks[node]] = node
        if node >= leaves:
            second = operands[2 * (node - leaves)] + operands[2 * (node - leaves) + 1] - firsts[node]
            ranks[second], ranks[firsts[node]] = ranks[node] - 1, ranks[node] - 1 - counts[second]
    return postorder


@kernel
def _number_steps(parents: Ints, measures: Measures) -> tuple[SmallInts, Ints, float, float, float, int, int]:
    leaves = (len(parents) + 1) // 2
    numbers, operands = np.empty(len(parents), np.int64), np.empty(len(parents) - 1, np.int32)
    steps = total_axes = 0
    largest = costliest = 0.0
    for node in measures.postorder:
        numbers[node] = node if node < leaves else leaves + steps
        if node >= leaves:
            operands[2 * steps] = -1
            steps += 1
        largest, costliest = max(largest, measures.tables[node]), max(costliest, measures.clusters[node])
        total_axes += int(measures.tables[node] + 0.5)  # An axis has at least two states.

    operations = entries = 0.0
    for node in measures.postorder:
        entries += math.exp2(measures.tables[node] - largest)
        if node >= leaves:
            operations += math.exp2(measures.clusters[node] - costliest)
        if parents[node] >= 0:
            first = 2 * (numbers[parents[node]] - leaves)
            operands[first + (operands[first] >= 0)] = numbers[node]

    summed_at = np.empty(len(measures.summed_at), np.int64)
    for variable in range(len(summed_at)):
        node = measures.summed_at[variable]
        summed_at[variable] = numbers[node] - leaves if node >= 0 else -1
    log2_operations, log2_entries = costliest + math.log2(operations), largest + math.log2(entries)
    return operands, summed_at, log2_operations, log2_entries, largest, int(largest + 0.5), total_axes
