"""Make a model smaller, for some evidence, without changing the answer."""

import math
from itertools import chain

import numpy as np

from sepset.engine.domain import empty_domain, restrict
from sepset.engine.offsets import Domain
from sepset.model.bayesian import children_of
from sepset.model.evidence import Evidence
from sepset.model.gates import Gate
from sepset.model.model import Model, gates_of, scopes_of
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import kernel


def apply_evidence(variables: Variables, evidence: Evidence, allowed: Flags | None = None) -> Domain | None:
    """The states that the evidence leaves, among those allowed. None if it leaves some variable none."""
    starts = variables.state_starts
    if allowed is None:
        allowed = np.ones(starts[-1], np.bool_)
    if evidence.one_of or evidence.likelihoods:
        allowed = allowed.copy()
        for variable, states in evidence.one_of.items():
            named = np.zeros(variables.cardinalities[variable], np.bool_)
            named[states] = True
            allowed[starts[variable] : starts[variable + 1]] &= named
        for variable, weights in evidence.likelihoods.items():
            allowed[starts[variable] : starts[variable + 1]] &= weights > (
                -np.inf if variable in evidence.in_logs else 0
            )
    domain, observed = empty_domain(variables.cardinalities, starts), evidence.observed
    findings = np.fromiter(chain.from_iterable(observed.items()), np.int64, 2 * len(observed))
    return domain if restrict(domain, allowed, findings) else None


def log_state_weights(variables: Variables, evidence: Evidence, variable: int) -> Floats:
    """All that the evidence says of one variable, as a log weight for each state. It must allow some."""
    logs = np.full(variables.cardinalities[variable], -np.inf)
    logs[evidence.observed.get(variable, evidence.one_of.get(variable, slice(None)))] = 0
    if variable in evidence.likelihoods:
        logs += evidence.log_likelihood(variable)
        logs -= logs.max()
    return logs


def root_weights(tables: Tables, evidence: Evidence, roots: Ints) -> tuple[Floats, float]:
    """The log probabilities of some binary roots' states, given their own evidence, and its log weight."""
    logs = tables.take(np.argsort(children_of(tables))[roots]).end_to_end().log_values().reshape(-1, 2)
    informed = np.flatnonzero(np.isin(roots, evidence.variables()))
    for at, root in zip(informed.tolist(), roots[informed].tolist(), strict=True):
        if root in evidence.likelihoods:
            logs[at] += evidence.log_likelihood(root)
        for state in (0, 1):
            if state not in evidence.one_of.get(root, [state]) or state != evidence.observed.get(root, state):
                logs[at, state] = -np.inf
    totals = np.logaddexp.reduce(logs[informed], axis=1)
    logs[informed] -= np.where(totals > -np.inf, totals, 0)[:, None]
    return logs, math.fsum(totals)


def childless_gates(model: Model, evidence: Evidence) -> dict[int, Gate]:
    """The noisy gates whose children are in no other factor and have no evidence."""
    variables, tables = scopes_of(model)
    is_free = np.bincount(tables.scopes, minlength=len(variables)) == 1
    is_free[evidence.variables()] = False
    gates = gates_of(model)
    is_chosen = is_free[tables.scopes[tables.scope_starts[1:][list(gates)] - 1]].tolist()
    return {
        at: gate
        for (at, gate), chosen in zip(gates.items(), is_chosen, strict=True)
        if chosen and gate.is_noisy
    }


def ancestors(tables: Tables, variables: list[int]) -> Flags:
    """Flags for some variables of a Bayesian network and all their ancestors.

    The other variables' tables sum to 1, so sums can leave them out. Maxima cannot.
    """
    factor_of = np.argsort(children_of(tables))
    reached = np.zeros(len(factor_of), np.bool_)
    reached[variables] = True
    _reach_ancestors(tables.scope_starts, tables.scopes, factor_of, reached)
    return reached


@kernel
def _reach_ancestors(scope_starts: Ints, scopes: Ints, factor_of: Ints, reached: Flags) -> None:
    waiting, count = np.empty(len(reached) + 1, np.int64), 0
    for variable in range(len(reached)):
        waiting[count] = variable
        count += reached[variable]
    while count > 0:
        count -= 1
        factor = factor_of[waiting[count]]
        for at in range(scope_starts[factor], scope_starts[factor + 1]):
            if not reached[scopes[at]]:
                reached[scopes[at]], waiting[count] = True, scopes[at]
                count += 1
