"""Improve an assignment by its true score under noisy gates, which have no tables to anneal on."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from sepset.model.gates import Gate, log_chance
from sepset.model.tables import Tables, runs
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.search.cost_network import FORBIDDEN
from sepset.search.costs import Costs

# Finite stand-ins for the cost of a zero and for an infinite hazard, so that terms can be subtracted.
_PENALTY, _CERTAIN = 1e6, 50.0
# The tabu tenure: the most extra steps that a variable waits after it has moved.
_LONGEST_WAIT = 10
# Steps with no gain before the search ends: per variable of each gate, and in all.
_IDLE_STEPS, _MOST_IDLE_STEPS = 5, 1000


def improving(costs: Costs, scopes: Tables, gates: list[Gate], leaves: Flags, states: Ints) -> Iterator[Ints]:
    """The best assignment after each step of a tabu search, which starts as steepest ascent.

    The weight is that of the `costs` and the `gates`. Children that are `leaves` count at their likeliest
    levels, and are not moved. No clock is read, so a longer walk passes through a shorter one.
    """
    starts, random = costs.network.state_starts, np.random.default_rng(0)
    owners = np.arange(len(states)).repeat(np.diff(starts))
    is_open = (costs.network.unary < FORBIDDEN) & ~leaves[owners]
    terms = _terms(gates, leaves[scopes.scopes[scopes.scope_starts[1:] - 1]])
    best, highest, last_gain, free_at = states, -np.inf, 0, np.zeros_like(states)
    for step in count():
        of_gates, by_gates = _gate_scores(terms, scopes, starts, states)
        of_tables, by_tables = _table_scores(costs, states)
        score, scores, held = of_gates + of_tables, by_gates + by_tables, starts[:-1] + states
        if score > highest:
            best, highest, last_gain = states, score, step
        yield best
        if step - last_gain >= min(_IDLE_STEPS * len(scopes.scopes), _MOST_IDLE_STEPS):
            return
        gains = scores - scores[held][owners]
        # A waiting variable may still move if that clearly beats the best.
        is_move = is_open & ((free_at[owners] <= step) | (score + gains > highest + 1e-7))
        is_move[held] = False
        if is_move[move := np.where(is_move, gains, -np.inf).argmax()]:
            variable, states = owners[move], states.copy()
            states[variable] = move - starts[variable]
            free_at[variable] = step + 2 + random.integers(_LONGEST_WAIT)


def _terms(gates: list[Gate], is_leaf: Flags) -> Floats:
    """The two arrays of `Gate.log_terms` for all gates, indexed by level and by each state of each scope.

    A child's rows hold the leak and, unless it is a leaf, rule out the levels other than its state.
    """
    levels, blocks = max(len(gate.leak) for gate in gates), []
    for gate, is_free in zip(gates, is_leaf, strict=True):
        own, leak = len(gate.leak), len(gate.effects)
        block, rows = np.full((2, levels, leak + own), -np.inf), np.minimum(np.arange(leak + own), leak)
        block[:, :own] = np.stack(gate.log_terms())[:, rows].transpose(0, 2, 1)
        if not is_free:
            block[0, :own, leak:] -= _PENALTY * (1 - np.eye(own))
        blocks.append(block)
    return np.concatenate(blocks, axis=2).clip(-_PENALTY, _CERTAIN)


def _gate_scores(terms: Floats, scopes: Tables, starts: Ints, states: Ints) -> tuple[float, Floats]:
    """The gates' log weight, and for each state, that of its variable's gates after a move to the state."""

    def logs_of(sums: Floats) -> Floats:
        return np.asarray((sums[0] + log_chance(sums[1].clip(min=0))).max(axis=0).clip(min=-_PENALTY))

    counts, arities = np.diff(starts)[scopes.scopes], np.diff(scopes.scope_starts)
    held = terms.take(starts_of(counts)[:-1] + states[scopes.scopes], axis=2)
    totals = np.add.reduceat(held, scopes.scope_starts[:-1], axis=2)
    moved = logs_of((totals.repeat(arities, axis=2) - held).repeat(counts, axis=2) + terms)
    by_state = np.bincount(runs(starts[scopes.scopes], counts), moved, starts[-1])
    return float(logs_of(totals).sum()), np.asarray(by_state, np.float64)


def _table_scores(costs: Costs, states: Ints) -> tuple[float, Floats]:
    """Up to a constant: the tables' log weight, and for each state, its variable's after a move there."""

    def logs_of(entries: Ints) -> Floats:
        return np.where(entries < FORBIDDEN, -costs.unit * entries, -_PENALTY)

    network, links = costs.network, costs.network.links
    counts, own = links["count"].astype(np.int64), states[links["variable"]]
    sums, unary = starts_of(own * links["stride"]), logs_of(network.unary)
    held = links["table"] + sums[links["last"]] - sums[links["first"]]
    moved = logs_of(network.costs[held.repeat(counts) + links["stride"].repeat(counts) * runs(-own, counts)])
    shares = logs_of(network.costs[held]) / (links["last"] - links["first"])
    score = unary[network.state_starts[:-1] + states].sum() + shares.sum()
    return float(score), unary + np.bincount(runs(links["states"], counts), moved, len(unary))
