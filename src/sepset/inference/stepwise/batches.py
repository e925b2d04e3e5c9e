"""The tables of many small buckets from one run of the engine, which costs less than starting it for each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.engine.execution.arranging import fits_whole
from sepset.engine.execution.driver import Answer, Question
from sepset.engine.execution.runs import Run
from sepset.engine.execution.slices import Slices
from sepset.engine.job import Demand, Job
from sepset.engine.offsets import Domain
from sepset.engine.precision import is_precise
from sepset.engine.scaled import Scaled
from sepset.engine.weights import Weights
from sepset.inference.planner import Planner
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import Evidence
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.planning.contraction_tree import plan_tree
from sepset.planning.hypergraph import hypergraph_of
from sepset.runtime.arrays import Floats, Ints

# A scope, its entries, and whether they are logs.
Table: TypeAlias = tuple[list[int], Floats, bool]

_LOG_2 = math.log(2)


class BucketProduct(NamedTuple):
    """The product of `tables` and the results of `earlier` products, reduced over `summed` to `scope`.

    Scopes are in the model's order. No result goes into more than one later product.
    """

    tables: list[Table]
    earlier: list[int]
    summed: list[int]
    scope: list[int]


def results_of(
    planner: Planner, evidence: Evidence, products: Mapping[int, BucketProduct], maximize: bool
) -> dict[int, Scaled] | None:
    """Each product's result, or None if together they need logs or more memory than the limit."""
    leaves, parents, trees, markers = _contraction_tree(products, planner.variables)
    tables = Tables.pack(*zip(*leaves, strict=True))
    # Each tree has its own copy of its variables, so that trees do not interact.
    count = len(planner.variables)
    copies, scopes = np.unique(
        np.repeat(trees, np.diff(tables.scope_starts)) * count + tables.scopes, return_inverse=True
    )
    originals = copies % count
    variables = Variables.numbered(planner.variables.cardinalities[originals])
    # The engine would take a scale out of each table of logs, and give back only the total.
    largest = np.maximum.reduceat(tables.values, tables.value_starts)
    shifts = np.where(tables.is_log & np.isfinite(largest), largest, 0.0)
    weights = Weights(tables._replace(scopes=scopes, values=tables.values - np.repeat(shifts, tables.sizes)))
    domain = apply_evidence(variables, evidence.within(originals.tolist()))
    if domain is None or weights.linear is None or weights.log_scale or not is_precise(abs(shifts).sum()):
        return None
    plan = plan_tree(hypergraph_of(weights.tables, domain.extents), parents)
    job = Job(plan, weights, domain, planner.settings.for_a_part(planner.settings.memory))
    if not fits_whole(job) or (operands := _OtherOperands(markers, maximize)(job).value) is None:
        return None

    results: dict[int, Scaled] = {}
    log_scales: dict[int, float] = {}
    own_shifts = np.add.reduceat(shifts, np.append(0, markers[:-1] + 1)).tolist()
    firsts, cardinalities = (trees[markers] * count).tolist(), planner.variables.cardinalities
    for (key, product), table, first, shift in zip(
        products.items(), operands, firsts, own_shifts, strict=True
    ):
        entries = table.entries
        if entries.shape != tuple(map(cardinalities.item, product.scope)):
            entries = _over_all_states(entries, np.searchsorted(copies, np.add(product.scope, first)), domain)
        log_scales[key] = shift + sum(map(log_scales.__getitem__, product.earlier))
        # The two parts of a scale may cancel, and then neither must overflow alone.
        exponent = round(log_scales[key] / _LOG_2)
        results[key] = Scaled(entries, False, table.exponent + exponent, log_scales[key] - exponent * _LOG_2)
    return results


def _contraction_tree(
    products: Mapping[int, BucketProduct], variables: Variables
) -> tuple[list[Table], Ints, Ints, Ints]:
    """The leaves, each node's parent, each leaf's tree, and the marker that ends each product's leaves.

    A variable is summed where its last leaf is multiplied in, so a leaf of ones holds each until its turn.
    A marker is the number 1, by which a result is multiplied so that it can be found on the tape.
    """
    roots: dict[int, int] = {}
    for key in reversed(list(products)):
        roots.update(dict.fromkeys(products[key].earlier, roots.setdefault(key, key)))
    leaves: list[Table] = []
    trees: list[int] = []
    operands: list[int] = []  # In pairs, with ~s for the result of step s.
    results: dict[int, int] = {}
    markers, totals = [], []

    def add(table: Table) -> int:
        leaves.append(table)
        return len(leaves) - 1

    def ones(scope: list[int]) -> int:
        return add((scope, np.ones(math.prod(map(variables.cardinalities.item, scope))), False))

    def multiply(node: int, *others: int) -> int:
        for other in others:
            operands.extend((node, other))
            node = -(len(operands) // 2)
        return node

    for key, (tables, earlier, summed, scope) in products.items():
        result = multiply(*map(add, tables), *map(results.pop, earlier), ones(summed))
        closing = [ones(scope)] if roots[key] == key else []
        markers.append(ones([]))
        results[key] = multiply(result, markers[-1], *closing)
        totals += [results[key]] * len(closing)
        trees += [roots[key]] * (len(leaves) - len(trees))
    multiply(*totals)
    nodes, parents = np.array(operands), np.full(2 * len(leaves) - 1, -1)
    parents[np.where(nodes < 0, len(leaves) + ~nodes, nodes)] = len(leaves) + np.arange(len(nodes)) // 2
    return leaves, parents, np.array(trees), np.array(markers)


def _over_all_states(entries: Floats, scope: Sequence[int] | Ints, domain: Domain) -> Floats:
    """A table over live states, with zeros for the states that the evidence rules out."""
    live = [domain.states[domain.state_starts[at] :][: max(1, domain.extents[at])] for at in scope]
    whole = np.zeros(domain.cardinalities[scope])
    whole[np.ix_(*live)] = entries.reshape([len(states) for states in live])
    return whole


@dataclass
class _OtherOperands(Question[list[Scaled] | None]):
    """The table that each of `leaves` is multiplied by, with its axes in the variables' order.

    The answer is None if the run needs logs, slices or checkpoints.
    """

    leaves: Ints
    maximize: bool
    compares = False

    def demand(self, job: Job) -> Demand:
        return Demand(self.maximize, tracebacks=1)

    def across(self, slices: Slices) -> None:
        return None

    def read(self, run: Run) -> Answer[list[Scaled] | None]:
        steps, extents = run.tape.steps, run.job.domain.extents
        if run.space.in_logs or next(run.traceback()) != (0, len(steps)):
            return Answer(run.log_total(), None)
        others = np.empty(2 * len(steps), np.int64)
        others[steps["big"]], others[steps["small"]] = steps["small"], steps["big"]
        tables, found = run.tape.tables[others[self.leaves]], []
        columns = (tables[name].tolist() for name in ("first_axis", "last_axis", "start", "size", "scale"))
        for first, last, start, size, scale in zip(*columns, strict=True):
            axes = run.tape.axes[first:last].tolist()
            entries = run.space.memory[start : start + size].reshape(list(map(extents.item, axes)))
            in_order = entries.transpose(sorted(range(len(axes)), key=axes.__getitem__))
            found.append(Scaled(in_order.copy(), False, int(scale)))
        return Answer(run.log_total(), found)
