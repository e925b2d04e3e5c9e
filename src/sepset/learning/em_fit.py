"""Fit a Bayesian network to cases with gaps: choose the starts of EM, compare them, and finish the best."""

from itertools import cycle
from typing import NamedTuple

import numpy as np

from sepset.learning.case_likelihood import CaseData
from sepset.learning.clustering import component_starts
from sepset.learning.components import ComponentFit, MeasuredEM, Moments, Normals
from sepset.learning.optimizers import (
    ExpectationMaximisation,
    History,
    StoppingRule,
    best_of_starts,
    log_prior,
)
from sepset.learning.parameters import Parameters
from sepset.learning.priors import Prior
from sepset.learning.sequence_likelihood import SequenceData
from sepset.learning.split_merge import SplitMerge
from sepset.learning.starts import starting_points
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Floats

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


class EMFit:
    """EM for some `parameters` of the tables, and for the `components` of any measured variables."""

    def __init__(
        self,
        variables: Variables,
        data: CaseData | SequenceData,
        parameters: Parameters,
        prior: Prior,
        components: ComponentFit | None,
    ) -> None:
        self._variables, self._data, self._parameters = variables, data, parameters
        self._prior, self._components = prior, components
        self._likelihood, self._rows = data.likelihood(parameters), parameters.rows(variables)

    def run(
        self, is_free: Flags, rule: StoppingRule, most_starts: int, seed: int
    ) -> tuple[Estimate, History]:
        """The best estimate from up to `most_starts` starts, and its iterations."""
        parameters, tables, size = self._parameters, self._parameters.tables, len(self._rows)
        starts = self._starts(most_starts, seed)
        rule = rule._replace(scales=np.append(rule.scales, [self._data.total] * (len(starts[0]) - size)))
        # A latent class's table borrows nothing, since that would blur the classes.
        is_latent = tables.touching(np.array([name in self._data.hidden for name in self._variables]))
        borrows = self._prior.is_auto & is_free & ~(is_latent & (np.diff(tables.scope_starts) <= 2))
        is_auto, will_borrow = (
            parameters.own(np.repeat(each, tables.sizes)) for each in (self._prior.is_auto, borrows)
        )
        method = self._method(prior := parameters.own(self._prior.counts) + _LEAST_PRIOR * is_auto)
        # Starts are compared, and what a table borrows is chosen, after a rough fit.
        is_staged = (len(starts) > 1 or will_borrow.any()) and rule.max_iterations > 1
        rough = rule._replace(
            tolerance=max(rule.tolerance, _ROUGH_TOLERANCE), max_iterations=(rule.max_iterations + 1) // 2
        )
        vector, history = best = best_of_starts(method.optimise, starts, rough if is_staged else rule)
        if is_staged and len(starts) > 1 and not self._components:
            moves = SplitMerge(self._variables, parameters, self._data.hidden, seed)
            vector, history = moves.improved(method, best, rough, len(starts))
        history.rule, last = rule, history.iterations[-1]
        if is_staged and will_borrow.any():
            expected = parameters.spread_counts(method.expect(vector).counts)
            borrowed = parameters.own(self._prior.borrowing(expected, tables.values > -np.inf, borrows))
            prior = np.where(will_borrow, borrowed, prior)
            # This constant lets the objective go on rising from where it is.
            constant = last.objective - last.log_likelihood - log_prior(prior, vector[:size])
            vector = self._method(prior, constant).optimise(vector, history)
        elif not history.is_over():
            vector = method.optimise(vector, history)
        logs, components = np.split(vector, [size])
        if self._components and self._data.hidden and not self._components.is_blank.all():
            self._components.warn_of_unused(self._moments(logs, self._components.normals(components)))
        estimate = Estimate(parameters.tables_at(logs), components=components)
        if isinstance(self._data, SequenceData):
            return estimate, history
        # Each row's weight is shared out as the table has it, so that the counts give just that table.
        expected = method.expect(vector).counts
        with np.errstate(under="ignore"):
            shared = np.bincount(self._rows, expected + prior)[self._rows] * np.exp(logs)
        counts, cases = parameters.spread(np.asarray(shared, np.float64)), parameters.spread_counts(expected)
        return estimate._replace(counts=np.where(counts < 0, np.nan, counts), cases=cases), history

    def _starts(self, most: int, seed: int) -> list[Floats]:
        """Each start has the observed counts, plus a guess that weighs as much as the lightest case."""
        data, components = self._data, self._components
        told_apart = components.parents if components else ()
        guesses = starting_points(self._variables, self._parameters, self._likelihood, most, seed, told_apart)
        lightest = max(data.lightest, data.total * _LIGHTEST_GUESS)
        starts = [np.log(self._likelihood.seen + lightest * np.exp(guess)) for guess in guesses]
        if not components:
            return starts
        vectors = component_starts(components, data.hidden, most, seed)
        pairs = zip(range(max(len(starts), len(vectors))), cycle(starts), cycle(vectors))
        return [np.append(logs, vector) for _, logs, vector in pairs]

    def _method(self, prior: Floats, constant: float = 0.0) -> ExpectationMaximisation:
        fallback = self._parameters.own(self._prior.fallback)
        if self._components:
            return MeasuredEM(self._components, self._moments, self._rows, prior, fallback, constant)
        return ExpectationMaximisation(self._likelihood.counts, self._rows, prior, fallback, constant)

    def _moments(self, logs: Floats, normals: Normals) -> Moments:
        parameters = self._parameters
        moments = self._data.moments(parameters.tables._replace(values=parameters.spread(logs)), normals)
        return moments._replace(counts=parameters.pool(moments.counts))
