"""Check the options of a fit, choose its method, and run it."""

import math
import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias, Unpack

import numpy as np

from sepset.cases.matching import TableOptions, match
from sepset.cases.observations import Observations, observations_in
from sepset.cases.reading import Reading
from sepset.cases.table import table_of
from sepset.inference.settings import Limits, Order, check_count, check_settings
from sepset.learning.balancing import balancer
from sepset.learning.case_likelihood import CaseData, Likelihood
from sepset.learning.counting import relative_frequencies
from sepset.learning.dimension import count_parameters
from sepset.learning.gate_tables import GatesAsTables
from sepset.learning.optimizers import (
    ExpectationMaximisation,
    History,
    PenalisedLikelihood,
    StoppingRule,
    best_of_starts,
    log_prior,
)
from sepset.learning.options import PENALTY, Options
from sepset.learning.parameters import Constraints, Parameters
from sepset.learning.priors import Prior, require_counts, require_use
from sepset.learning.sequence_likelihood import SequenceData, numbered_factors, tied_by_lag
from sepset.learning.split_merge import SplitMerge
from sepset.learning.starts import starting_points
from sepset.model.fit_report import FitReport, Iteration
from sepset.model.model import Compound, Model, outline_of
from sepset.model.results import ResultTuple
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import EvidenceError, ModelError
from sepset.runtime.extras import require_extra
from sepset.runtime.memory import RAISE_MEMORY, require
from sepset.temporal.dynamic_model import DynamicModel, programs_of, with_network
from sepset.temporal.programs import Programs
from sepset.temporal.sequence_reading import read_sequences
from sepset.temporal.sequences import Sequences

_Data: TypeAlias = CaseData | SequenceData
_Progress: TypeAlias = Callable[[Iteration], object] | None

# About the bytes that each method holds for an entry of the tables.
_BYTES_PER_ENTRY = {"counting": 100, "EM": 250, "L-BFGS": 800}
# Weights that add up to less than this are shares of a whole, and not numbers of cases.
_SHARES_TOTAL = 1.5
# The least weight of a random starting guess, as a share of the total. Less might underflow.
_LIGHTEST_GUESS = 1e-12
# The automatic prior's pseudo-count where nothing is borrowed.
_LEAST_PRIOR = 0.05
_ROUGH_TOLERANCE = 1e-4


class Fitter:
    """A model and the options of a fit, checked before any case is read."""

    def __init__(
        self, model: Model | DynamicModel, options: Options, order: Order, **limits: Unpack[Limits]
    ) -> None:
        self._dynamic = model if isinstance(model, DynamicModel) else None
        if isinstance(model, DynamicModel):
            _refuse_for_dynamic(penalty=options.penalty, order=order, executor=limits.get("executor"))
            if options.update:
                raise ModelError(
                    "a dynamic model keeps no counts to update; weigh its tables with confidence="
                )
            template = programs_of(model).template
            model = template.network
            fixed, tied = numbered_factors(template, options.fixed), tied_by_lag(template, options.tied)
        elif isinstance(model, Compound):
            raise ModelError(
                "a decision network cannot be fitted; fit its chance variables as a Bayesian network"
            )
        else:
            fixed, tied = options.fixed, options.tied
        prior = None if isinstance(options.prior, str) and options.prior == "auto" else options.prior
        penalty = options.penalty
        self._is_bayesian = is_bayesian = model.is_bayesian or self._dynamic is not None
        confidence, update = options.confidence, options.update
        self._own = outline_of(model).variables
        self._settings = check_settings(self._own, order, **limits)
        self._gates = GatesAsTables(model, constraints := Constraints(model, fixed, tied))
        self._model, self._constraints = self._gates.model, self._gates.constraints
        self._variables, self._tables = outline_of(self._model)
        if self._model is not model:
            self._settings = self._settings._replace(order=None)
        if is_bayesian and penalty is not None:
            raise ModelError("a Bayesian network is smoothed by prior=, and takes no penalty")
        if not is_bayesian and prior is not None:
            raise ModelError("a Markov network is smoothed by penalty=, and takes no prior")
        if not is_bayesian and (confidence is not None or update):
            raise ModelError("only a Bayesian network has counts, and so takes confidence= and update=True")
        self._is_smoothed_by_default = prior is None and penalty is None and confidence is None and not update
        self._smoothing_name, given, default = (
            ("prior", prior, 0.0) if is_bayesian else ("penalty", penalty, PENALTY)
        )
        self._smoothing = _check_amount(default if given is None else given, self._smoothing_name)
        self._tolerance, self._seed = (
            _check_amount(options.tolerance, "tolerance"),
            check_count(options.seed, "seed"),
        )
        self._max_iterations = check_count(options.max_iterations, "max_iterations")
        self._starts = check_count(options.starts, "starts")
        if not (self._max_iterations and self._starts):
            raise ModelError("max_iterations and starts must each be at least 1")
        if not is_bayesian:
            require_extra("scipy", "fit")
            require_extra("threadpoolctl", "fit")
        self._require_memory("counting" if is_bayesian else "L-BFGS")
        if confidence is not None:
            confidence = _check_amount(confidence, "confidence")
        elif update:
            require_counts(model, constraints)
        if update:
            require_use(model, constraints, options)
        earlier, smoothing = model if update else None, None if prior is None else self._smoothing
        self._given, self._prior = (
            model,
            Prior(self._model, self._constraints, earlier, confidence, smoothing),
        )
        self._tables = self._prior.tables

    def fit(self, frame: Any, given: TableOptions, progress: _Progress) -> Model | DynamicModel:
        """Read a table, and fit to it."""
        if self._dynamic:
            _refuse_for_dynamic(weights=given.weights)
            sequences = read_sequences(programs_of(self._dynamic).template, frame, given, for_fit=True)
            return self.fit_sequences(sequences, progress)
        for role in ("sequence", "time"):
            if getattr(given, role) is not None:
                raise ModelError(f"{role}= is for a dynamic model, and this is not one")
        reading = Reading(*match(self._own, table_of(frame), given, for_fit=True))
        return self.fit_observations(reading, *observations_in(reading), progress)

    def fit_sequences(self, sequences: Sequences, progress: _Progress) -> DynamicModel:
        """Fit a dynamic model."""
        assert self._dynamic
        programs = Programs(programs_of(self._dynamic).template.within(sequences.longest))
        return with_network(
            self._dynamic, self._fit(SequenceData(programs, sequences, self._settings), progress)
        )

    def fit_observations(
        self, reading: Reading, cases: Observations, rows: int, progress: _Progress
    ) -> Model:
        """Fit to the distinct `cases` of a table. `rows` is how many rows they came from."""
        return self._fit(CaseData(self._model, reading, cases, rows, self._settings), progress)

    def _fit(self, data: _Data, progress: _Progress) -> Model:
        if self._is_smoothed_by_default and data.total < min(data.rows, _SHARES_TOTAL):
            option = self._smoothing_name
            raise EvidenceError(
                f"the weights add up to {data.total:.3g}, so the default {option} would swamp them. A weight "
                f"is a number of cases: scale them up, or choose {option}=, which may be 0"
            )
        is_free = self._constraints.free_among(data.is_informed, data.irrelevant)
        method = ("EM" if data.has_gaps else "counting") if self._is_bayesian else "L-BFGS"
        self._require_memory(method)
        if method == "counting":
            given = self._constraints.with_shared_numbers(self._tables)
            tables, counts, cases, iteration = relative_frequencies(
                self._variables,
                given,
                data.complete_counts(given),
                is_free,
                self._constraints.tied_to,
                self._prior,
            )
            converged, iterations = True, [iteration]
            if progress:
                progress(iteration)
        else:
            tables, counts, cases, history = self._optimise(data, is_free, progress)
            converged, iterations = history.has_converged(), history.iterations
            if not converged:
                warnings.warn(history.shortfall(), stacklevel=5)
        steps = ResultTuple(iterations, Iteration._fields)
        size = count_parameters(
            self._variables, self._tables, is_free, self._constraints.tied_to, self._is_bayesian
        )
        bic = -2 * steps[-1].log_likelihood + size * math.log(data.total)
        report = FitReport(method, converged, steps, data.rows, data.hidden, data.unused_columns, size, bic)
        fitted = self._gates.fitted(self._prior.settled(tables, is_free), report)
        if fitted.is_bayesian:
            self._prior.keep_counts(self._given, fitted, counts, cases, is_free)
        return fitted

    def _require_memory(self, method: str) -> None:
        require_room_to_fit(int(self._tables.sizes.sum()), method, self._settings.memory)

    def _optimise(
        self, data: _Data, is_free: Flags, progress: _Progress
    ) -> tuple[Tables, Floats, Floats, History]:
        """The tables, their counts with the prior's and without, and the iterations."""
        parameters, total = Parameters(self._tables, is_free, self._constraints.tied_to), data.total
        likelihood = data.likelihood(parameters)
        most_starts = self._starts if set(data.hidden).difference(data.irrelevant) else 1
        starts = starting_points(self._variables, parameters, likelihood, most_starts, self._seed)
        prior = parameters.own(self._prior.counts if self._is_bayesian else self._smoothing)
        rule = StoppingRule(
            parameters.shares * total + prior, self._tolerance, self._max_iterations, progress
        )
        if not self._is_bayesian:
            assert isinstance(likelihood, Likelihood)
            balance = balancer(self._variables, parameters)
            penalised = PenalisedLikelihood(likelihood.gradient, self._smoothing, likelihood.counts, balance)
            logs, history = best_of_starts(penalised.optimise, starts, rule)
            return parameters.tables_at(logs), np.empty(0), np.empty(0), history

        rows, fallback = parameters.rows(self._variables), parameters.own(self._prior.fallback)
        # Start from the observed counts, plus a guess that weighs as much as the lightest case.
        lightest = max(data.lightest, total * _LIGHTEST_GUESS)
        starts = [np.log(likelihood.seen + lightest * np.exp(start)) for start in starts]
        # A latent class's table borrows nothing, since that would blur the classes.
        is_latent = self._tables.touching(np.array([name in data.hidden for name in self._variables]))
        borrows = self._prior.is_auto & is_free & ~(is_latent & (np.diff(self._tables.scope_starts) <= 2))
        is_auto, will_borrow = (
            parameters.own(np.repeat(each, self._tables.sizes)) for each in (self._prior.is_auto, borrows)
        )
        method = ExpectationMaximisation(
            likelihood.counts, rows, prior := prior + _LEAST_PRIOR * is_auto, fallback
        )
        # Starts are compared, and what a table borrows is chosen, after a rough fit.
        is_staged = (len(starts) > 1 or will_borrow.any()) and rule.max_iterations > 1
        rough = rule._replace(
            tolerance=max(rule.tolerance, _ROUGH_TOLERANCE), max_iterations=(rule.max_iterations + 1) // 2
        )
        logs, history = best = best_of_starts(method.optimise, starts, rough if is_staged else rule)
        if is_staged and len(starts) > 1:
            moves = SplitMerge(self._variables, parameters, data.hidden, self._seed)
            logs, history = moves.improved(
                method, lambda at: likelihood.counts(at).counts, best, rough, len(starts)
            )
        history.rule, last = rule, history.iterations[-1]
        if is_staged and will_borrow.any():
            expected, is_live = (
                parameters.spread_counts(likelihood.counts(logs).counts),
                parameters.tables.values > -np.inf,
            )
            prior = np.where(
                will_borrow, parameters.own(self._prior.borrowing(expected, is_live, borrows)), prior
            )
            # This constant lets the objective go on rising from where it is.
            constant = last.objective - last.log_likelihood - log_prior(prior, logs)
            logs = ExpectationMaximisation(likelihood.counts, rows, prior, fallback, constant).optimise(
                logs, history
            )
        elif not history.is_over():
            logs = method.optimise(logs, history)
        if self._dynamic:
            return parameters.tables_at(logs), np.empty(0), np.empty(0), history
        # Each row's weight is shared out as the table has it, so that the counts give just that table.
        expected = likelihood.counts(logs).counts
        with np.errstate(under="ignore"):
            counts = parameters.spread(
                np.asarray(np.bincount(rows, expected + prior)[rows] * np.exp(logs), np.float64)
            )
        return (
            parameters.tables_at(logs),
            np.where(counts < 0, np.nan, counts),
            parameters.spread_counts(expected),
            history,
        )


def require_room_to_fit(entries: int, method: str, memory: int | None) -> None:
    """Raise if fitting `entries` table entries by `method` would exceed the memory budget."""
    advice = f"Give the largest tables fewer variables or fewer labels. {RAISE_MEMORY}"
    require(entries * _BYTES_PER_ENTRY[method], memory, f"Fitting these tables by {method}", advice)


def _refuse_for_dynamic(**options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise ModelError(f"the fit of a dynamic model takes no {given[0]}=")


def _check_amount(given: Any, name: str) -> float:
    """A number that is finite and not negative."""
    if not isinstance(given, Real) or isinstance(given, bool) or not 0 <= float(given) < math.inf:
        other = "'auto' or " if name == "prior" else ""
        raise ModelError(f"{name} must be {other}a finite number of at least 0, not {given!r}")
    return float(given)
