"""Best assignments under noisy gates that are too large to write out.

A gate's probability rises with the sum of its inputs' hazards. A chain that rounds this sum up to a few
values bounds the probability from above. Assignments are listed in order of the bound and scored exactly,
until the bound on all the rest is no higher than the scores in hand.
"""

import math
from dataclasses import replace
from itertools import count as counting
from typing import NamedTuple

import numpy as np

from sepset.inference.conditioned import Conditioned
from sepset.inference.decoding import methods
from sepset.inference.decoding.assignments import Decoding, SearchInterrupt
from sepset.inference.decoding.by_search import SEARCH_SHARE, AnytimeSearch
from sepset.inference.decoding.routes import searched
from sepset.inference.planner import Planner
from sepset.model.decomposition import with_helper_variables
from sepset.model.gates import Gate, log_chance
from sepset.model.model import Model, scopes_of, substituted
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import TooWideError
from sepset.runtime.kernels import clock

# How many values a running sum may take, in each round in turn.
_SIZES = (2, 4, 16, 64)
# Finer sums are given up unless a round of them fits this many times into the time that is left.
_FINER_ROUNDS = 8
# Log scores are tied if they are this close, or differ by this share, which is a few of their last digits.
_TIE, _ROUNDING = 1e-9, 2.0**-50
# Rough seconds for each input and level of a chain, and for each entry and state behind a listed assignment.
_PER_LINK, _PER_TRACED_ENTRY, _PER_SCORED_STATE = 40e-6, 0.6e-9, 20e-9


class _Bound(NamedTuple):
    """A gate's chain. Its `log_chances` go by the states of the variable `last` and of the child."""

    scope: list[int]
    gate: Gate
    last: int
    log_chances: Floats

    def excess(self, states: Ints) -> Floats:
        """How far the bound is above the gate's log probability, for each row of states."""
        child, (_, hazards) = states[:, self.scope[-1]], self.gate.log_terms()
        rows = states[:, self.scope[:-1]] + starts_of(self.gate.cardinalities)[:-1]
        exact = log_chance(hazards[rows, child[:, None]].sum(axis=1) + hazards[-1, child])
        return np.asarray(self.log_chances[states[:, self.last], child] - exact)


class _Relaxed(NamedTuple):
    """A model whose scores are no lower, with the gates' running sums after the model's own variables."""

    model: Model
    bounds: list[_Bound]
    entries: int

    def seconds_to_list(self, count: int) -> float:
        """The time of tracing some assignments back through the chains' `entries`, and of scoring them."""
        each = _PER_TRACED_ENTRY * self.entries + _PER_SCORED_STATE * len(self.model.variables)
        return methods.seconds_to_list(count, len(self.model.factors)) + count * each


def seconds_to_relax(gates: dict[int, Gate]) -> float:
    """The time of making some gates' chains, and of planning for them."""
    return _PER_LINK * sum(len(gate.cardinalities) * len(gate.leak) for gate in gates.values())


def search(
    given: Conditioned, rest: Model, gates: dict[int, Gate], count: int, seconds: float | None
) -> list[Decoding]:
    """The best `count` assignments of some gates and the `rest` of the model, exact if proven in time.

    Without `seconds`, time is counted in operations, so that the outcome is the same on every machine.
    """
    settings, started, found = given.planner.settings, clock(), list[Decoding]()
    allowed, report = seconds or SEARCH_SHARE * settings.work_limit, settings.progress or (lambda _: None)
    sizes, coarser, spent = list(_SIZES), None, 0.0
    relaxed = _relaxed(given, rest, gates, sizes.pop(0))
    try:
        for attempt in counting():
            listed = count * 2**attempt + 16 * 4**attempt
            left = allowed - (clock() - started if seconds else spent)
            if coarser and relaxed.seconds_to_list(listed) > left:
                relaxed, coarser, sizes = coarser, None, []
            if (listing := relaxed.seconds_to_list(listed)) > left and found:
                break
            report(max(0.0, 1 - left / allowed) if found else 0.0)
            limit = left / (_FINER_ROUNDS if coarser else 1) if found else settings.work_limit
            planner = Planner(relaxed.model, settings._replace(order=None, progress=None, work_limit=limit))
            loose = Conditioned(planner, given.evidence)
            anytime = AnytimeSearch(loose, listed)
            try:
                if seconds and not found:
                    candidates = [methods.best(loose, None, seconds, started)]
                    unlisted = candidates[0].upper_bound
                else:
                    methods.require_room_to_list(loose, listed)
                    candidates = searched(anytime, may_eliminate=True)
                    unlisted = candidates[-1].log_score if len(candidates) == listed else -math.inf
            except TooWideError as error:
                if coarser:
                    relaxed, coarser, sizes = coarser, None, []
                    continue
                if error.best and not found and count == 1:
                    found = _scored(given, relaxed, [error.best], error.best.upper_bound)
                break
            finally:
                spent += anytime.spent + listing + seconds_to_relax(gates)
            ranked = _scored(given, relaxed, candidates, unlisted, count)
            found = ranked if ranked[0].exact or not found else [better_of(found[0], ranked[0])]
            if found[0].exact or (seconds and clock() - started + seconds_to_relax(gates) > seconds):
                break
            coarser = relaxed if sizes else None
            relaxed = _relaxed(given, rest, gates, sizes.pop(0)) if sizes else relaxed
    except KeyboardInterrupt:  # An inner search's own best has only a bound for its score.
        raise (SearchInterrupt(found[0]) if found else KeyboardInterrupt()) from None
    report(1.0)
    return found


def better_of(earlier: Decoding, later: Decoding) -> Decoding:
    """The assignment that is proven or has the higher score, with the lower of the two bounds."""
    if later.exact:
        return later
    better = later if later.log_score > earlier.log_score else earlier
    return replace(better, _upper_bound=min(earlier.upper_bound, later.upper_bound))


def _scored(
    given: Conditioned, relaxed: _Relaxed, candidates: list[Decoding], unlisted: float, count: int = 1
) -> list[Decoding]:
    """The best candidates by their true scores, which are exact if no `unlisted` assignment can be better."""
    variables, states = (
        scopes_of(given.planner.model).variables,
        np.array([each.states for each in candidates]),
    )
    excess = np.sum([bound.excess(states) for bound in relaxed.bounds], axis=0)
    scores = [each.log_score for each in candidates] - excess
    ranks = np.argsort(-scores, kind="stable")[:count].tolist()
    least, own = scores.item(ranks[-1]), states[:, : len(variables)]
    is_proven = bool(unlisted <= least + _TIE + _ROUNDING * abs(least))
    return [
        Decoding(variables, own[at].copy(), scores.item(at), "search", is_proven, _upper_bound=unlisted)
        for at in ranks
    ]


def _relaxed(given: Conditioned, rest: Model, gates: dict[int, Gate], size: int) -> _Relaxed:
    (variables, tables), observed = scopes_of(given.planner.model), given.evidence.observed
    counts, scopes, links, bounds = list[int](), list[list[int]](), list[Floats](), []
    for number, gate in gates.items():
        *inputs, child = scope = tables.scope(number)
        logs, hazards = (np.split(terms, starts_of(gate.cardinalities)[1:]) for terms in gate.log_terms())
        order = np.argsort(inputs).tolist()  # Chains that share inputs then run side by side.
        steps = [hazards[at] for at in order]
        for place, at in enumerate(order):
            if inputs[at] in observed:  # Its other states would only loosen the bound.
                steps[place] = np.broadcast_to(hazards[at][observed[inputs[at]]], hazards[at].shape)
        levels = [observed[child]] if child in observed else list(range(len(gate.leak)))
        chains = [
            _chain([step[:, level] for step in steps], hazards[-1].item(level), size) for level in levels
        ]
        counts.append(1)
        for place, at in enumerate(order):
            counts.append(max(int(moves[place].max()) for moves, _ in chains) + 1)
            link = np.full((len(logs[at]), *counts[-2:], len(gate.leak)), -np.inf)
            for level, (moves, _) in zip(levels, chains, strict=True):
                states, totals = np.arange(len(link))[:, None], np.arange(moves[place].shape[1])
                link[states, totals, moves[place], level] = logs[at][states, level]
            after = len(variables) + len(counts) - 1
            scopes.append([inputs[at], after - 1, after, child])
            links.append(link)
        log_chances = np.full((counts[-1], len(gate.leak)), -np.inf)
        for level, (_, chances) in zip(levels, chains, strict=True):
            log_chances[: len(chances), level] = chances
        scopes.append([after, child])
        links.append(log_chances + logs[-1])
        bounds.append(_Bound(scope, gate, after, log_chances))
    added = Tables.pack(scopes, links, [True] * len(links))
    return _Relaxed(
        substituted(rest, (), with_helper_variables(variables, counts), added), bounds, len(added.values)
    )


def _chain(steps: list[Floats], leak: float, size: int) -> tuple[list[Ints], Floats]:
    """For each input, the next sum by its state and the sum so far. Then the log chance of each last sum.

    Sums whose log chances lie in one of some equal bands become the largest of them. The least stays exact.
    """
    least = leak + sum(step.min() for step in steps)
    with np.errstate(invalid="ignore"):
        rises = [np.where(step == step.min(), 0, step - step.min()) for step in steps]
    every = np.concatenate(rises)
    band = -log_chance(least + every[every > 0].min(initial=np.inf)) / (size - 1) or 1.0
    totals, moves = np.zeros(1), []
    for rise in rises:
        reached = np.add.outer(rise, totals)
        bands = np.where(reached > 0, np.minimum(-log_chance(least + reached) / band, size - 2), -1)
        kept, move = np.unique(np.floor(bands).ravel(), return_inverse=True)
        np.maximum.at(totals := np.zeros(len(kept)), move, reached.ravel())
        moves.append(move.reshape(reached.shape))
    return moves, log_chance(least + totals)
