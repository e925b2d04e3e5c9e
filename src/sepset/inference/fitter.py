"""Check the options of a fit, choose its method, and run it."""

import math
import warnings
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Unpack

import numpy as np

from sepset.inference.ascent import ExpectationMaximisation, Goal, PenalisedLikelihood, best_climb
from sepset.inference.balancing import Balancer
from sepset.inference.likelihood import Likelihood, bearing_on
from sepset.inference.settings import Limits, Order, check_count, check_settings
from sepset.inference.starts import starting_points
from sepset.model.bayesian import row_lengths
from sepset.model.cells import UNOBSERVED
from sepset.model.fit_options import PENALTY, PRIOR, FactorName
from sepset.model.fit_report import FitReport, Iteration
from sepset.model.model import Model, outline_of, with_tables
from sepset.model.observations import ObservationReader
from sepset.model.parameters import Constraints, Parameters
from sepset.runtime.arrays import Flags, starts_of
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.extras import require_extra
from sepset.runtime.memory import require

# About the bytes that each method holds for an entry of the tables.
_EM_BYTES, _LBFGS_BYTES = 250, 800
# Weights that add up to less than this are shares of a whole, and not numbers of cases.
_SHARES_TOTAL = 1.5
# As a share of all the weight. Less might underflow.
_LIGHTEST_GUESS = 1e-12


class Fitter:
    """A model and the options of a fit, checked before any case is read."""

    def __init__(
        self,
        model: Model,
        fixed: Iterable[FactorName],
        tied: Iterable[Iterable[FactorName]],
        prior: float | None,
        penalty: float | None,
        tolerance: float,
        max_iterations: int,
        starts: int,
        seed: int,
        order: Order,
        **limits: Unpack[Limits],
    ) -> None:
        self._model, (self.variables, self._tables, _) = model, outline_of(model)
        self._settings = check_settings(self.variables, order, **limits)
        self._constraints = Constraints(model, fixed, tied)
        if model.is_bayesian and penalty is not None:
            raise ModelError("a Bayesian network is smoothed by prior= (--prior), and takes no penalty")
        if not model.is_bayesian and prior is not None:
            raise ModelError("a Markov network is smoothed by penalty= (--penalty), and takes no prior")
        self._is_smoothed_by_default = prior is None and penalty is None
        self._smoothing_name, given, default = (
            ("prior", prior, PRIOR) if model.is_bayesian else ("penalty", penalty, PENALTY)
        )
        self._smoothing = _check_amount(default if given is None else given, self._smoothing_name)
        self._tolerance, self._seed = _check_amount(tolerance, "tolerance"), check_count(seed, "seed")
        self._max_iterations = check_count(max_iterations, "max_iterations")
        self._starts = check_count(starts, "starts")
        if not (self._max_iterations and self._starts):
            raise ModelError("max_iterations and starts must each be at least 1")
        if not model.is_bayesian:
            require_extra("scipy", "fit")
            require_extra("threadpoolctl", "fit")
        needed = int(self._tables.sizes.sum()) * (_EM_BYTES if model.is_bayesian else _LBFGS_BYTES)
        require(needed, self._settings.memory, "Fitting these tables", "Raise it with memory= (--memory).")

    def fit(
        self, reader: ObservationReader, progress: Callable[[Iteration], object] | None
    ) -> tuple[Model, FitReport]:
        """Fit to what has been read."""
        cases = reader.observations()
        total = float(cases.weights.sum())
        if self._is_smoothed_by_default and total < min(reader.rows_used, _SHARES_TOTAL):
            option = self._smoothing_name
            raise EvidenceError(
                f"the weights add up to {total:.3g}, so the default {option} would swamp them. A weight is a "
                f"number of cases: scale them up, or choose {option}= (--{option}), which may be 0"
            )
        is_seen = (cases.states != UNOBSERVED).any(axis=0)
        matter = bearing_on(self._model, is_seen)
        parameters = Parameters(self._tables, self._free_factors(matter), self._constraints.leaders)
        likelihood = Likelihood(self._model, parameters, cases, matter, self._settings, reader.place)
        most_starts = self._starts if (matter & ~is_seen).any() else 1
        starts = starting_points(self.variables, parameters, likelihood, most_starts, self._seed)
        scales = np.asarray(parameters.shares * total + self._smoothing)
        goal = Goal(scales, self._tolerance, self._max_iterations, progress)
        if self._model.is_bayesian:
            method = "EM" if likelihood.has_gaps.any() else "counting"
            row_starts = starts_of(row_lengths(self.variables, self._tables))
            rows = np.searchsorted(row_starts, parameters.entries, "right")
            climb = ExpectationMaximisation(likelihood.counts, rows, self._smoothing).climb
            # What can be counted comes first, and a guess weighs as much as the lightest case.
            lightest = max(cases.weights.min(), total * _LIGHTEST_GUESS)
            starts = [np.log(likelihood.seen + lightest * np.exp(start)) for start in starts]
        else:
            method, balance = "L-BFGS", Balancer(self.variables, parameters)
            climb = PenalisedLikelihood(
                likelihood.gradient, self._smoothing, likelihood.counts, balance
            ).climb
        logs, record = best_climb(climb, starts, goal)
        if not record.has_converged():
            warnings.warn(record.shortfall(), stacklevel=3)
        hidden = self.variables.named(np.flatnonzero(~is_seen).tolist())
        report = FitReport(
            method,
            record.has_converged(),
            tuple(record.iterations),
            reader.rows_used,
            hidden,
            reader.unused_columns(),
        )
        return with_tables(self._model, parameters.tables_at(logs), report), report

    def _free_factors(self, matter: Flags) -> Flags:
        """Those that are not fixed, and that the cases bear on. The others must have numbers to keep."""
        constraints, leaders = self._constraints, self._constraints.leaders
        is_informed = np.isin(leaders, leaders[~self._tables.touching(~matter)])
        if unknown := np.flatnonzero(~is_informed & ~constraints.is_fixed).tolist():
            names = listing(self.variables.named(np.flatnonzero(~matter).tolist()))
            cause = f"no row observes {names}, or any variable that depends on them"
            if blank := constraints.blanks.intersection(unknown):
                raise EvidenceError(f"{constraints.describe(min(blank))} cannot be fitted, because {cause}")
            warnings.warn(f"{cause}, so their tables are left as given", stacklevel=4)
        is_free: Flags = is_informed & ~constraints.is_fixed
        return is_free


def _check_amount(given: float, name: str) -> float:
    if not isinstance(given, Real) or isinstance(given, bool) or not 0 <= given < math.inf:
        raise ModelError(f"{name} must be a finite number of at least 0, not {given!r}")
    return float(given)
