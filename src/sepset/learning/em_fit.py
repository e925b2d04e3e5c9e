"""Fit a Bayesian network to cases with gaps: choose the starts of EM, compare them, and finish the best."""

from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from sepset.learning.clustering import component_starts
from sepset.learning.components import MeasuredEM
from sepset.learning.likelihood import Likelihood
from sepset.learning.optimizers import (
    ExpectationMaximisation,
    History,
    StoppingRule,
    best_of_starts,
    log_prior,
)
from sepset.learning.priors import Prior
from sepset.learning.split_merge import SplitMerge
from sepset.learning.starts import starting_points
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats

# The least weight of a random starting guess, as a share of the total. Less might underflow.
_LIGHTEST_GUESS = 1e-12
# The automatic prior's pseudo-count where nothing is borrowed.
_LEAST_PRIOR = 0.05
_ROUGH_TOLERANCE = 1e-4


class Estimate(NamedTuple):
    """Fitted tables, their `counts` with the prior's, those of the `cases` alone, and the components."""

    tables: Tables
    counts: Floats = np.empty(0)
    cases: Floats = np.empty(0)
    components: Floats = np.empty(0)


def fit_by_em(
    likelihood: Likelihood, prior: Prior, rule: StoppingRule, most_starts: int, seed: int
) -> tuple[Estimate, History]:
    """The best estimate from up to `most_starts` starts, and its iterations."""
    data, parameters, components = likelihood.data, likelihood.parameters, likelihood.components
    tables, rows = parameters.tables, parameters.rows(data.variables)
    starts, size = _starts(likelihood, most_starts, seed), len(rows)
    rule = rule._replace(scales=np.append(rule.scales, [data.total] * (len(starts[0]) - size)))
    # A latent class's table borrows nothing, since that would blur the classes.
    is_latent = tables.touching(np.array([name in data.hidden for name in data.variables]))
    borrows = prior.is_auto & parameters.is_free & ~(is_latent & (np.diff(tables.scope_starts) <= 2))
    is_auto, will_borrow = (
        parameters.own(np.repeat(each, tables.sizes)) for each in (prior.is_auto, borrows)
    )
    pseudo_counts = parameters.own(prior.counts) + _LEAST_PRIOR * is_auto
    method = ExpectationMaximisation(likelihood.counts, rows, pseudo_counts, parameters.own(prior.fallback))
    if components:
        method = MeasuredEM(**vars(method), components=components)
    # Starts are compared, and what a table borrows is chosen, after a rough fit.
    is_staged = (len(starts) > 1 or will_borrow.any()) and rule.max_iterations > 1
    rough = rule._replace(
        tolerance=max(rule.tolerance, _ROUGH_TOLERANCE), max_iterations=(rule.max_iterations + 1) // 2
    )
    vector, history = best = best_of_starts(method.optimise, starts, rough if is_staged else rule)
    if is_staged and len(starts) > 1 and not components:
        moves = SplitMerge(data.variables, parameters, data.hidden, seed)
        vector, history = moves.improved(method, best, rough, len(starts))
    history.rule, last = rule, history.iterations[-1]
    if is_staged and will_borrow.any():
        counts = parameters.spread(likelihood.counts(vector).counts, 0.0)
        borrowed = parameters.own(prior.borrowing(counts, tables.values > -np.inf, borrows))
        pseudo_counts = np.where(will_borrow, borrowed, pseudo_counts)
        # This constant lets the objective go on rising from where it is.
        constant = last.objective - last.log_likelihood - log_prior(pseudo_counts, vector[:size])
        vector = replace(method, prior=pseudo_counts, constant=constant).optimise(vector, history)
    elif not history.is_over():
        vector = method.optimise(vector, history)
    logs, expected = vector[:size], likelihood.counts(vector)
    if components and data.hidden:
        components.warn_of_unused(expected)
    # Each row's weight is shared out as the table has it, so that the counts give just that table.
    with np.errstate(under="ignore"):
        shared = np.bincount(rows, expected.counts + pseudo_counts)[rows] * np.exp(logs)
    counts, cases = parameters.spread(np.asarray(shared, np.float64)), parameters.spread(expected.counts, 0.0)
    return Estimate(
        parameters.tables_at(logs), np.where(counts < 0, np.nan, counts), cases, vector[size:]
    ), history


def _starts(likelihood: Likelihood, most: int, seed: int) -> list[Floats]:
    """Each start has the observed counts, plus a guess that weighs as much as the lightest case."""
    data = likelihood.data
    lightest = max(data.lightest, data.total * _LIGHTEST_GUESS)
    guesses = starting_points(likelihood, most, seed)
    starts = [np.log(likelihood.seen + lightest * np.exp(guess)) for guess in guesses]
    if not likelihood.components:
        return starts
    vectors = component_starts(likelihood.components, data.hidden, most, seed)
    pairs = zip(range(max(len(starts), len(vectors))), cycle(starts), cycle(vectors))
    return [np.append(logs, vector) for _, logs, vector in pairs]
