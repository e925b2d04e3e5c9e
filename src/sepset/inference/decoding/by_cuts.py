"""Decode a model that is pairwise under its evidence: exactly by a cut, or by local search."""

import math
from typing import NamedTuple

import numpy as np

from sepset.cuts.choices import REPULSIVE, FieldMoves
from sepset.cuts.cycles import find_flips, is_forest
from sepset.cuts.expansion import conditional_modes, expansion, first_non_metric
from sepset.cuts.field import (
    Field,
    best_node_states,
    count_edges,
    edges_by_arc,
    field_of,
    field_score,
    sum_parallel_edges,
)
from sepset.engine.domain import allowed_states, drop_unsupported
from sepset.engine.offsets import Domain
from sepset.engine.precision import is_precise, require_precision
from sepset.engine.weights import Weights
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import Evidence
from sepset.model.tables import Tables
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import ModelError, listing


class UnfitError(ModelError):
    """A model does not have the form that a method of decoding needs."""


class _Pairwise(NamedTuple):
    domain: Domain
    tables: Tables
    field: Field

    @property
    def slack(self) -> float:
        return 0.0 if self.tables.is_log.all() else 1.0

    def scored(self, states: Ints) -> tuple[float, Ints]:
        return self.tables.log_score(self.domain.cardinalities, states), states


def decode_by_cut(planner: Planner, evidence: Evidence, unless_forest: bool) -> tuple[float, Ints]:
    """The best log score and states that reach it."""
    model = _pairwise(planner, evidence, "a graph cut", binary=True)
    moves = FieldMoves(model.field, model.slack, planner.settings.threads)
    if unless_forest and is_forest(moves.arcs):
        raise UnfitError("elimination is quicker on a forest")
    starts = model.domain.state_starts[:-1]
    low, high = model.domain.states[starts], model.domain.states[starts + (model.domain.extents > 0)]
    while (signs := moves.pose(low, high)).min(initial=0) == REPULSIVE:
        flips, cycle = find_flips(moves.arcs, signs[edges_by_arc(moves.field, moves.arcs)])
        if not cycle:
            low, high = np.where(flips, high, low), np.where(flips, low, high)
            moves.pose(low, high)
            break
        if (summed := sum_parallel_edges(moves.field)) is None:
            raise UnfitError(
                f"a graph cut cannot decode the cycle through {listing(planner.variables.named(cycle))}: "
                "an odd number of its pairs repel, so no flipping of labels makes them all attract"
            )
        moves = FieldMoves(summed, model.slack, planner.settings.threads)
    if (switches := moves.choose()) is None:
        raise impossible(planner, evidence)
    log_score, states = model.scored(np.where(switches, high, low))
    if not is_precise(max(abs(log_score), model.field.values.max(initial=0)), maximize=True):
        logs = model.tables._replace(values=model.field.values).end_to_end()
        losses = logs.values - np.repeat(np.maximum.reduceat(logs.values, logs.value_starts), logs.sizes)
        below_best = logs._replace(values=losses, is_log=np.ones_like(logs.is_log))
        try:
            require_precision(below_best.log_score(model.domain.cardinalities, states), maximize=True)
        except ModelError as error:
            raise UnfitError(str(error)) from None  # Elimination may still tell the states apart.
    return log_score, states


def decode_by_expansion(planner: Planner, evidence: Evidence) -> tuple[float, Ints]:
    """A labelling that no expansion of one label improves. Labels are matched by position."""
    model = _pairwise(planner, evidence, "expansion")
    field = sum_parallel_edges(model.field) or model.field
    if found := first_non_metric(field, model.slack):
        edge, row, column, label = found
        ends = planner.variables.named([field.edges[edge]["first"], field.edges[edge]["second"]])
        raise UnfitError(
            f"expansion needs metric costs, but in factor {field.edges[edge]['factor']}, between "
            f"{listing(ends)}, the states {row} and {column} are further apart than by way of state {label}"
        )
    moves = FieldMoves(field, model.slack, planner.settings.threads)
    labels = int(model.domain.cardinalities.max(initial=0))
    return _allowed(planner, evidence, model, expansion(moves, best_node_states(field), labels), "expansion")


def decode_by_conditional_modes(planner: Planner, evidence: Evidence) -> tuple[float, Ints]:
    """A labelling that no change to one variable improves."""
    model = _pairwise(planner, evidence, "icm")
    return _allowed(planner, evidence, model, conditional_modes(model.field), "icm")


def _pairwise(planner: Planner, evidence: Evidence, method: str, binary: bool = False) -> _Pairwise:
    variables, tables = planner.variables, planner.tables
    if (domain := apply_evidence(variables, evidence)) is None:
        raise impossible(planner, evidence)
    edge_count, factor = count_edges(tables.scope_starts, tables.scopes, domain.extents)
    if factor >= 0:
        scope = listing(variables.named(tables.scope(factor)))
        raise UnfitError(
            f"{method} needs factors over at most two free variables, but factor {factor} is over ({scope})"
        )
    if binary and domain.extents.max(initial=0) > 2:
        widest = int(domain.extents.argmax())
        raise UnfitError(
            f"{method} needs two states for each variable, but {variables.names[widest]!r} has "
            f"{domain.extents[widest]}; method='expansion' takes more, and is not exact"
        )
    if evidence.likelihoods:
        tables = tables.extend(evidence.likelihood_tables())
    fixed = np.where(domain.extents > 0, -1, domain.states[domain.state_starts[:-1]])
    allowed, threads = allowed_states(domain), planner.settings.threads
    if (field := field_of(tables, domain.state_starts, allowed, fixed, edge_count, threads)) is None:
        raise impossible(planner, evidence)
    return _Pairwise(domain, tables, field)


def _allowed(
    planner: Planner, evidence: Evidence, model: _Pairwise, states: Ints, method: str
) -> tuple[float, Ints]:
    """The states of a local search with their score, unless the evidence or a zero rules them out."""
    if field_score(model.field, states) > -math.inf:
        return model.scored(states)
    if not drop_unsupported(model.domain, Weights(model.tables)):
        raise impossible(planner, evidence)
    raise ModelError(
        f"{method} found no assignment that the zeros allow; an exact method can tell if there is one"
    )
