"""The expected value of part of the total utility, given some variables, as questions for the engine."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from sepset.decisions.relevance import Diagram, Expectation
from sepset.engine.job import Job, Settings
from sepset.engine.questions import LogGradients
from sepset.engine.scaled import Scaled
from sepset.engine.weights import Weights
from sepset.inference.marginals.joints import table_over
from sepset.inference.planner import Planner, last_factors
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import Evidence
from sepset.model.model import assemble, gates_of, outline_of, with_tables
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.planning.hypergraph import hypergraph_of
from sepset.planning.search import search
from sepset.runtime.arrays import Floats, Ints, starts_of

# A joint of more entries than this, or one that takes more multiply-adds, costs more than a query of its own.
_SMALL_JOINT, _OPERATIONS_OF_A_QUERY = 2**13, 100_000
_SELECTOR = object()
_SIGNS, _ONES = np.array([1.0, -1.0]), np.ones(_SMALL_JOINT)


class Term(NamedTuple):
    """Part of the total utility. The last axis of `table` has its gains and then its losses.

    The engine takes no negative number. Unlike a shift, this split lets no huge penalty round the rest away.
    """

    scope: list[int]
    table: Floats

    @classmethod
    def of(cls, scope: list[int], payoffs: Floats) -> "Term":
        """From numbers of any sign."""
        return cls(scope, np.maximum(np.multiply.outer(payoffs, _SIGNS), 0))

    def under(self, evidence: Evidence) -> "Term":
        """Without the axes of the observed variables."""
        states = tuple(evidence.observed.get(variable, slice(None)) for variable in self.scope)
        return Term([at for at in self.scope if at not in evidence.observed], self.table[states])

    def spread(self, scope: list[int]) -> Floats:
        """The table with its axes where they are in a larger scope, and of length 1 for the rest."""
        if (own := self.scope) == scope:
            return self.table
        table = self.table.transpose([own.index(at) for at in scope if at in own] + [len(own)])
        return table[tuple([slice(None) if at in own else None for at in scope])]


class Conditional(NamedTuple):
    """The probabilities of a term's `hidden` variables, with a row for each joint state of those `given`."""

    given: list[int]
    hidden: list[int]
    rows: Floats

    def mean(self, term: Term) -> Term:
        """The term's expected value."""
        weighted = self.rows * term.spread(self.given + self.hidden)
        return Term(self.given, np.add.reduce(weighted, tuple(range(len(self.given), weighted.ndim - 1))))


def situations(planner: Planner, evidence: Evidence, observations: list[int]) -> Scaled:
    """The weight of each joint state of some observations, if earlier decisions are taken at random."""
    if not observations:
        return Scaled(np.ones(()), in_logs=False)
    job = planner.planned_job(evidence, observations, targets=observations)
    return table_over(planner, job, observations)


def small_log_joints(
    scopes: dict[int, list[int]], queries: int, planner: Planner, evidence: Evidence
) -> dict[int, Floats]:
    """The log weights over each small scope, or none if one query would cost more than so many `queries`.

    Each is the gradient of a factor of ones.
    """
    count_of = planner.variables.cardinalities.item
    shapes = {key: [*map(count_of, scope)] for key, scope in scopes.items()}
    sizes = {key: size for key, shape in shapes.items() if (size := math.prod(shape)) <= _SMALL_JOINT}
    if not sizes or (domain := apply_evidence(planner.variables, evidence)) is None:
        return {}
    ones = Tables.pack([scopes[key] for key in sizes], [_ONES[:size] for size in sizes.values()])
    tables = planner.tables_for([*ones.scopes.tolist(), *evidence.variables()], domain)
    tables = (tables.extend(evidence.likelihood_tables()) if evidence.likelihoods else tables).extend(ones)
    plan = search(hypergraph_of(tables, domain.extents), 0)
    if plan.log2_operations > math.log2(_OPERATIONS_OF_A_QUERY * queries):
        return {}
    job = Job(plan, Weights(tables), domain, planner.settings)
    logs = LogGradients(last_factors(job, len(sizes)))(job).value
    return {
        key: logs[start : start + size].reshape(shapes[key])
        for (key, size), start in zip(sizes.items(), ones.value_starts.tolist(), strict=True)
    }


def small_conditionals(
    diagram: Diagram, expectations: Sequence[Expectation], planner: Planner, evidence: Evidence
) -> dict[int, Conditional]:
    """Those of as many terms as one query can serve, by their numbers. No policy bears on them."""
    wanted: dict[int, tuple[list[int], list[int]]] = {}
    found, queries, scope_of = {}, 0, outline_of(diagram.model).tables.scope
    # A gate may be too large to write out.
    indirect = {*evidence.variables(), *(scope_of(number)[-1] for number in gates_of(diagram.model))}
    for terms, given, families in expectations:
        before, direct = len(wanted), None
        for number, scope in terms.items():
            hidden = [at for at in scope if at not in given]
            if not hidden or math.prod([diagram.counts[at] for at in given + hidden]) > _SMALL_JOINT:
                continue
            if hidden == families == hidden[:1] and hidden[0] not in indirect:
                found[number] = direct = direct or _own_table(diagram, hidden[0], given, evidence)
            else:
                wanted[number] = given, hidden
        queries += len(wanted) > before
    scopes = {number: given + hidden for number, (given, hidden) in wanted.items()}
    if not (joints := small_log_joints(scopes, queries, planner, evidence)):
        return found
    sizes = np.array([joint.size for joint in joints.values()])
    counts = [math.prod(joints[number].shape[: len(given)]) for number, (given, _) in wanted.items()]
    rows = _normalized_rows(np.concatenate([*joints.values()], axis=None), np.repeat(sizes // counts, counts))
    return found | {
        number: Conditional(*wanted[number], rows[start:stop].reshape([*joint.shape, 1]))
        for (number, joint), (start, stop) in zip(
            joints.items(), pairwise(starts_of(sizes).tolist()), strict=True
        )
    }


def _own_table(diagram: Diagram, child: int, given: list[int], evidence: Evidence) -> Conditional:
    """A variable whose parents are known, and none of whose descendants is, needs no query."""
    values = diagram.model.factors[diagram.graph.table_of(child)].values
    table = Term([*diagram.parents[child], child], values[..., None]).under(evidence)
    return Conditional(given, [child], table.spread([*given, child]))


def _normalized_rows(logs: Floats, lengths: Ints) -> Floats:
    """Rows of log weights that lie end to end, as probabilities. A row with no weight is all zeros."""
    starts = starts_of(lengths)[:-1]
    largest = np.maximum(np.maximum.reduceat(logs, starts), np.finfo(np.float64).min)
    weights = np.exp(logs - largest.repeat(lengths))
    rows: Floats = weights / np.maximum(np.add.reduceat(weights, starts), 1).repeat(lengths)
    return rows


def mean_of(
    diagram: Diagram, expectation: Expectation, terms: list[Term], evidence: Evidence, settings: Settings
) -> Term:
    """The expected sum of some terms, by a query that forms no joint over them. It is 0 where none can arise.

    One more variable selects what the weight is multiplied by: nothing, or one term's gains or losses.
    """
    _, given, families = expectation
    if families is None:
        families = sorted(
            diagram.graph.ancestors(chain(evidence.variables(), *(term.scope for term in terms)))
        )
    numbers = np.array([*map(diagram.graph.table_of, families)], np.int64)
    tables = outline_of(diagram.model).tables.take(numbers).end_to_end()
    members = sorted({*tables.scopes.tolist()}.union(*(term.scope for term in terms)))
    places = {variable: place for place, variable in enumerate(members)}
    given, selector, width = [at for at in given if at in places], len(members), 1 + 2 * len(terms)
    variables = diagram.variables.select(members).extend(Variables.declare({_SELECTOR: width}))
    selected = [np.ones((*term.table.shape[:-1], width)) for term in terms]
    for number, term in enumerate(terms):
        selected[number][..., 1 + 2 * number : 3 + 2 * number] = term.table
    scopes = [[*map(places.__getitem__, term.scope), selector] for term in terms]
    tables = tables._replace(scopes=np.searchsorted(members, tables.scopes))
    tables = tables.extend(Tables.pack(scopes, selected))
    gates = gates_of(diagram.model)
    own_gates = {place: gates[number] for place, number in enumerate(numbers.tolist()) if number in gates}
    model = with_tables(assemble(variables, tables), tables, gates=own_gates)
    planner, keep = Planner(model, settings), [*map(places.__getitem__, given), selector]
    local = evidence.renumbered(places)
    weights = table_over(planner, planner.planned_job(local, keep), keep)
    weight, weighted = weights.entries[..., :1], weights.entries[..., 1:]
    if weights.in_logs:
        means = np.exp(weighted - np.where(weight > -np.inf, weight, 0))
    else:
        means = weighted / np.where(weight > 0, weight, 1)
    return Term(given, means.reshape(*means.shape[:-1], -1, 2).sum(axis=-2))
