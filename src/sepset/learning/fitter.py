"""Check the options of a fit, choose its method, and run it."""

import math
import warnings
from collections.abc import Callable
from numbers import Real
from typing import Unpack

import numpy as np

from sepset.cases.cells import UNOBSERVED
from sepset.cases.observations import ObservationReader, Observations
from sepset.inference.settings import Limits, Order, check_count, check_settings
from sepset.learning.balancing import balancer
from sepset.learning.counting import count_entries, relative_frequencies
from sepset.learning.gates import GatesAsTables
from sepset.learning.likelihood import Likelihood, bearing_on, impossible_case
from sepset.learning.optimizers import (
    ExpectationMaximisation,
    History,
    PenalisedLikelihood,
    StoppingRule,
    best_of_starts,
)
from sepset.learning.options import PENALTY, PRIOR, Options
from sepset.learning.parameters import Constraints, Parameters
from sepset.learning.priors import Prior, counts_to_keep, require_counts, require_use
from sepset.learning.starts import starting_points
from sepset.model.fit_report import FitReport, Iteration
from sepset.model.model import Model, assemble, counts_of, outline_of, with_counts
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import EvidenceError, ModelError
from sepset.runtime.extras import require_extra
from sepset.runtime.memory import require

# About the bytes that each method holds for an entry of the tables.
_BYTES_PER_ENTRY = {"counting": 50, "EM": 250, "L-BFGS": 800}
# Weights that add up to less than this are shares of a whole, and not numbers of cases.
_SHARES_TOTAL = 1.5
# As a share of all the weight. Less might underflow.
_LIGHTEST_GUESS = 1e-12


class Fitter:
    """A model and the options of a fit, checked before any case is read."""

    def __init__(self, model: Model, options: Options, order: Order, **limits: Unpack[Limits]) -> None:
        fixed, tied, prior, penalty = options[:4]
        confidence, update = options.confidence, options.update
        self.variables = outline_of(model)[0]
        self._settings = check_settings(self.variables, order, **limits)
        self._gates = GatesAsTables(model, constraints := Constraints(model, fixed, tied))
        self._model, self._constraints = self._gates.model, self._gates.constraints
        self._variables, self._tables, _ = outline_of(self._model)
        if self._model is not model:
            self._settings = self._settings._replace(order=None)
        if model.is_bayesian and penalty is not None:
            raise ModelError("a Bayesian network is smoothed by prior=, and takes no penalty")
        if not model.is_bayesian and prior is not None:
            raise ModelError("a Markov network is smoothed by penalty=, and takes no prior")
        if not model.is_bayesian and (confidence is not None or update):
            raise ModelError("only a Bayesian network has counts, and so takes confidence= and update=True")
        self._is_smoothed_by_default = prior is None and penalty is None and confidence is None and not update
        self._smoothing_name, given, default = (
            ("prior", prior, PRIOR) if model.is_bayesian else ("penalty", penalty, PENALTY)
        )
        self._smoothing = check_amount(default if given is None else given, self._smoothing_name)
        self._tolerance, self._max_iterations, self._starts, self._seed = check_search(options)
        if not model.is_bayesian:
            require_extra("scipy", "fit")
            require_extra("threadpoolctl", "fit")
        self._require_memory("counting" if model.is_bayesian else "L-BFGS")
        if confidence is not None:
            confidence = check_amount(confidence, "confidence")
        elif update:
            require_counts(model, constraints)
        if update:
            require_use(model, constraints, options)
        kept, smoothing = counts_of(model) if update else {}, None if prior is None else self._smoothing
        self._given, self._prior = model, Prior(self._model, self._constraints, kept, confidence, smoothing)
        self._tables = self._prior.tables

    def fit(
        self, reader: ObservationReader, progress: Callable[[Iteration], object] | None
    ) -> tuple[Model, FitReport]:
        """Fit to what has been read."""
        cases, own = reader.observations(), len(self.variables)
        if helpers := len(self._variables) - own:
            cases = cases._replace(
                states=np.pad(cases.states, [(0, 0), (0, helpers)], constant_values=UNOBSERVED)
            )
        total = float(cases.weights.sum())
        if self._is_smoothed_by_default and total < min(reader.rows_used, _SHARES_TOTAL):
            option = self._smoothing_name
            raise EvidenceError(
                f"the weights add up to {total:.3g}, so the default {option} would swamp them. A weight is a "
                f"number of cases: scale them up, or choose {option}=, which may be 0"
            )
        is_seen = (cases.states != UNOBSERVED).any(axis=0)
        matter = bearing_on(self._model, is_seen)
        is_free = self._free_factors(matter)
        has_gaps = (matter & (cases.states.min(axis=0) < 0)).any()
        method = ("EM" if has_gaps else "counting") if self._model.is_bayesian else "L-BFGS"
        self._require_memory(method)
        if method == "counting":
            tables, counts, iteration = self._count(cases, is_free, reader)
            converged, iterations = True, [iteration]
            if progress:
                progress(iteration)
        else:
            tables, counts, history = self._optimise(cases, is_free, matter, reader, progress)
            converged, iterations = history.has_converged(), history.iterations
            if not converged:
                warnings.warn(history.shortfall(), stacklevel=3)
        hidden = self.variables.named(np.flatnonzero(~is_seen[:own]).tolist())
        unused = reader.unused_columns()
        report = FitReport(method, converged, tuple(iterations), reader.rows_used, hidden, unused)
        fitted = self._gates.fitted(self._prior.settled(tables, is_free), report)
        kept = counts_to_keep(self._given, counts, tables.sizes, is_free) if fitted.is_bayesian else {}
        return with_counts(fitted, kept), report

    def _require_memory(self, method: str) -> None:
        needed = int(self._tables.sizes.sum()) * _BYTES_PER_ENTRY[method]
        require(needed, self._settings.memory, f"Fitting these tables by {method}", "Raise memory=.")

    def _count(
        self, cases: Observations, is_free: Flags, reader: ObservationReader
    ) -> tuple[Tables, Floats, Iteration]:
        variables, leaders = self._variables, self._constraints.leaders
        given = self._constraints.with_shared_numbers(self._tables)
        counts, meets_zero = count_entries(given, variables.cardinalities, cases)
        if meets_zero.any():
            row = int(cases.rows[meets_zero].min())
            raise impossible_case(assemble(variables, given), cases, row, self._settings, reader.place)
        return relative_frequencies(variables, given, counts, is_free, leaders, self._prior)

    def _optimise(
        self,
        cases: Observations,
        is_free: Flags,
        matter: Flags,
        reader: ObservationReader,
        progress: Callable[[Iteration], object] | None,
    ) -> tuple[Tables, Floats, History]:
        parameters, total = Parameters(self._tables, is_free, self._constraints.leaders), cases.weights.sum()
        likelihood = Likelihood(self._model, parameters, cases, matter, self._settings, reader.place)
        most_starts = (
            self._starts if (matter & (cases.states.max(axis=0) < 0))[: len(self.variables)].any() else 1
        )
        starts = starting_points(self._variables, parameters, likelihood, most_starts, self._seed)
        prior = parameters.own(self._prior.counts if self._model.is_bayesian else self._smoothing)
        scales = np.asarray(parameters.shares * total + prior)
        if self._model.is_bayesian:
            rows, fallback = parameters.rows(self._variables), parameters.own(self._prior.fallback)
            optimise = ExpectationMaximisation(likelihood.counts, rows, prior, fallback).optimise
            # What can be counted comes first, and a guess weighs as much as the lightest case.
            lightest = max(cases.weights.min(), total * _LIGHTEST_GUESS)
            starts = [np.log(likelihood.seen + lightest * np.exp(start)) for start in starts]
        else:
            balance = balancer(self._variables, parameters)
            optimise = PenalisedLikelihood(
                likelihood.gradient, self._smoothing, likelihood.counts, balance
            ).optimise
        logs, history = best_of_starts(
            optimise, starts, StoppingRule(scales, self._tolerance, self._max_iterations, progress)
        )
        if not self._model.is_bayesian:
            return parameters.tables_at(logs), np.empty(0), history
        # Each row's weight is shared out as the table has it, so that the counts give just that table.
        totals = np.bincount(rows, likelihood.counts(logs).counts + prior)[rows]
        with np.errstate(under="ignore"):
            counts = parameters.spread(np.asarray(totals * np.exp(logs), np.float64))
        return parameters.tables_at(logs), np.where(counts < 0, np.nan, counts), history

    def _free_factors(self, matter: Flags) -> Flags:
        unseen = self.variables.named(np.flatnonzero(~matter[: len(self.variables)]).tolist())
        return self._constraints.free_among(~self._tables.touching(~matter), unseen)


def check_search(options: Options) -> tuple[float, int, int, int]:
    """The tolerance, the most iterations, the number of starts, and the seed."""
    tolerance, seed = check_amount(options.tolerance, "tolerance"), check_count(options.seed, "seed")
    max_iterations = check_count(options.max_iterations, "max_iterations")
    starts = check_count(options.starts, "starts")
    if not (max_iterations and starts):
        raise ModelError("max_iterations and starts must each be at least 1")
    return tolerance, max_iterations, starts, seed


def check_amount(given: float, name: str) -> float:
    """A number that is finite and not negative."""
    if not isinstance(given, Real) or isinstance(given, bool) or not 0 <= given < math.inf:
        raise ModelError(f"{name} must be a finite number of at least 0, not {given!r}")
    return float(given)
