"""Improve a plan by simulated annealing on its tree.

A move turns ((a, b), c) into ((a, c), b). That changes the cost of two steps and the table between them,
and nothing else, so it takes a few dozen nanoseconds to judge.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sepset.planning.contraction_tree import ContractionTree, plan_tree
from sepset.planning.graphs.rng import next_random, random_state
from sepset.planning.hypergraph import Hypergraph
from sepset.runtime.arrays import Floats, Ints, Records
from sepset.runtime.kernels import helper, inlined, kernel_with

_STAGES, _QUENCH_STAGES = 32, 3
_TOLERANCES = 256
_SPARE_AXES = 8

_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("left", "right", "row", "axes", "has_sum_variable")),
        *((name, np.float64) for name in ("size", "operations")),
    ]
)


class _Tree(NamedTuple):
    """A plan being annealed. A node's variables are `scopes[row:][:axes]`, and `summed_at` holds nodes."""

    nodes: Records
    scopes: Ints
    extents: Floats
    summed_at: Ints
    marks: Ints
    row_length: int
    entry_cost: float


class Schedule(NamedTuple):
    """A move is accepted with probability (old cost / new cost) ** beta.

    Beta rises from first to last, before a final quench. The cost is the multiply-adds, plus `entry_cost` for
    each entry of a table.
    """

    first_beta: float
    last_beta: float
    entry_cost: float


def anneal(plan: ContractionTree, moves: int, seed: int, schedule: Schedule) -> ContractionTree:
    """The best plan seen in about `moves` moves."""
    node_count, row_length = len(plan.operands) + 1, plan.most_axes + _SPARE_AXES
    tree = _Tree(
        np.zeros(node_count, _NODE),
        np.empty(node_count * row_length, np.int64),
        plan.hypergraph.extents.astype(float),
        np.where(plan.summed_at >= 0, plan.summed_at + len(plan.hypergraph.sources), -1),
        np.zeros(len(plan.summed_at), np.int64),
        row_length,
        float(schedule.entry_cost),
    )
    parents = _anneal(
        plan.hypergraph,
        plan.operands.astype(np.int64),
        tree,
        moves,
        _tolerances(schedule.first_beta, schedule.last_beta),
        random_state(seed + 1),
    )
    return plan_tree(plan.hypergraph, parents)


@cache
def _tolerances(first_beta: float, last_beta: float) -> Floats:
    """For each stage, a sample of the largest ratio of new cost to old that a move may have."""
    warm = np.geomspace(first_beta, last_beta, _STAGES - _QUENCH_STAGES)
    betas = np.concatenate([warm, last_beta * 3.0 ** np.arange(1, _QUENCH_STAGES + 1)])
    return np.ravel(((np.arange(_TOLERANCES) + 0.5) / _TOLERANCES) ** (-1 / betas[:, None]))


@kernel_with(lambda hypergraph, operands, tree, moves, *_: 20e-6 * moves)
def _anneal(
    hypergraph: Hypergraph, operands: Ints, tree: _Tree, moves: int, tolerances: Floats, random: int
) -> Ints:
    nodes = tree.nodes
    parents, movable = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    movable_count = _fill_tree(hypergraph, operands, tree, parents, movable)
    sweeps = moves // max(1, movable_count) + 1
    best_cost, stamp = np.inf, len(nodes)
    for sweep in range(sweeps + 1):
        cost = 0.0
        for at in range(movable_count):
            cost += nodes[movable[at]]["operations"] + tree.entry_cost * nodes[movable[at]]["size"]
        if cost < best_cost:
            best_cost = cost
            for at in range(movable_count):
                parents[nodes[movable[at]]["left"]] = parents[nodes[movable[at]]["right"]] = movable[at]
        if sweep == sweeps:
            break
        stage = sweep * _STAGES // sweeps * _TOLERANCES
        for at in range(movable_count):
            random = next_random(random)
            stamp += 2
            _try_move(tree, movable[at], random, tolerances[stage + (random >> 8) % _TOLERANCES], stamp)
    return parents


@helper
def _fill_tree(hypergraph: Hypergraph, operands: Ints, tree: _Tree, parents: Ints, movable: Ints) -> int:
    """Find every node's variables, and list the steps that moves may change.

    A step that only folds one settled table into another is as cheap as it can be, and is settled itself.
    Settled nodes have no children, as far as moves can see.
    """
    nodes, leaves = tree.nodes, len(hypergraph.sources)
    movable_count = 0
    parents[-1] = -1
    for index in range(len(nodes)):
        node = nodes[index]
        node["row"], node["left"], node["size"] = index * tree.row_length, -1, 1.0
        if index < leaves:
            for place in range(hypergraph.scope_starts[index], hypergraph.scope_starts[index + 1]):
                variable = hypergraph.scopes[place]
                if hypergraph.extents[variable] > 0:
                    tree.scopes[node["row"] + node["axes"]] = variable
                    node["axes"] += 1
                    node["size"] *= tree.extents[variable]
            continue
        left, right = operands[2 * (index - leaves)], operands[2 * (index - leaves) + 1]
        parents[left] = parents[right] = index
        node["operations"] = _product_size(tree, left, right, index)
        _write_scope(tree, index, left, right, index)
        for operand in (left, right):
            for at in range(
                nodes[operand]["row"],
                nodes[operand]["row"] + nodes[operand]["axes"] * hypergraph.is_marginal_map,
            ):
                node["has_sum_variable"] |= not hypergraph.map_variables[tree.scopes[at]]
        is_fold = node["operations"] <= max(nodes[left]["size"], nodes[right]["size"])
        if not (is_fold and nodes[left]["left"] < 0 and nodes[right]["left"] < 0):
            node["left"], node["right"] = left, right
            movable[movable_count] = index
            movable_count += 1
    return movable_count


@inlined
def _product_size(tree: _Tree, first: int, second: int, stamp: int) -> float:
    """The size of two tables' product. Leaves the first one's variables marked with `stamp`."""
    marked, other = tree.nodes[first], tree.nodes[second]
    for at in range(marked["row"], marked["row"] + marked["axes"]):
        tree.marks[tree.scopes[at]] = stamp
    size: float = marked["size"]
    for at in range(other["row"], other["row"] + other["axes"]):
        extent = tree.extents[tree.scopes[at]]
        size *= 1.0 if tree.marks[tree.scopes[at]] == stamp else extent
    return size


@inlined
def _write_scope(tree: _Tree, index: int, first: int, second: int, stamp: int) -> None:
    """Set a step's scope: its operands' variables, less the summed ones. Call `_product_size` first."""
    node, marked, other = tree.nodes[index], tree.nodes[first], tree.nodes[second]
    end, size = node["row"], 1.0
    for at in range(marked["row"], marked["row"] + marked["axes"]):
        variable = tree.scopes[end] = tree.scopes[at]
        stays, extent = tree.summed_at[variable] != index, tree.extents[variable]
        end += stays
        size *= extent if stays else 1.0
    for at in range(other["row"], other["row"] + other["axes"]):
        variable = tree.scopes[end] = tree.scopes[at]
        is_new, extent = tree.marks[variable] != stamp, tree.extents[variable]
        end += is_new
        size *= extent if is_new else 1.0
    node["axes"], node["size"] = end - node["row"], size


@inlined
def _try_move(tree: _Tree, top: int, random: int, tolerance: float, stamp: int) -> None:
    """Try to swap one child of `top` with a child of the other."""
    nodes = tree.nodes
    upper = nodes[top]
    middle, sinking = upper["left"], upper["right"]
    if nodes[middle]["left"] < 0 or (random & 1 and nodes[sinking]["left"] >= 0):
        middle, sinking = sinking, middle
    lower = nodes[middle]
    # A step over MAP variables alone must stay above every step that has another.
    if lower["left"] < 0 or lower["has_sum_variable"] != upper["has_sum_variable"]:
        return
    staying, rising = (lower["left"], lower["right"]) if random & 2 else (lower["right"], lower["left"])

    # After the move, the upper step sums exactly those of both steps' variables that the rising table has.
    risen = nodes[rising]
    upper_summed = 1.0
    for at in range(risen["row"], risen["row"] + risen["axes"]):
        step, extent = tree.summed_at[tree.scopes[at]], tree.extents[tree.scopes[at]]
        upper_summed *= extent if (step == top) | (step == middle) else 1.0
    lower_operations = _product_size(tree, sinking, staying, stamp)
    all_summed = upper["operations"] / upper["size"] * (lower["operations"] / lower["size"])
    lower_size = lower_operations * upper_summed / all_summed
    old_cost = upper["operations"] + lower["operations"] + tree.entry_cost * lower["size"]
    new_cost = upper["size"] * upper_summed + lower_operations + tree.entry_cost * lower_size
    if new_cost > old_cost * tolerance or lower_size > 1 << min(62, tree.row_length - 2):
        return

    sunk = nodes[sinking]
    for at in range(sunk["row"], sunk["row"] + sunk["axes"]):
        step = tree.summed_at[tree.scopes[at]]
        tree.summed_at[tree.scopes[at]] = middle if step == top else step
    for at in range(risen["row"], risen["row"] + risen["axes"]):
        step = tree.summed_at[tree.scopes[at]]
        tree.summed_at[tree.scopes[at]] = top if step == middle else step
    _write_scope(tree, middle, sinking, staying, stamp)
    lower["left"], lower["right"], lower["operations"] = staying, sinking, lower_operations
    upper["left"], upper["right"], upper["operations"] = middle, rising, upper["size"] * upper_summed
