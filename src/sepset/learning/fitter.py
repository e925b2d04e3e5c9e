"""Check the options of a fit, choose its method, and run it."""

import math
import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, TypeAlias, Unpack

import numpy as np

from sepset.cases.matching import TableOptions, match
from sepset.cases.observations import Observations, observations_in
from sepset.cases.reading import Reading
from sepset.cases.table import table_of
from sepset.inference.settings import Limits, Order, check_count, check_settings
from sepset.learning.balancing import balancer
from sepset.learning.case_likelihood import CaseData
from sepset.learning.components import ComponentFit
from sepset.learning.counting import relative_frequencies
from sepset.learning.em_fit import Estimate, fit_by_em
from sepset.learning.gate_tables import GatesAsTables
from sepset.learning.likelihood import Likelihood
from sepset.learning.optimizers import History, PenalisedLikelihood, StoppingRule, best_of_starts
from sepset.learning.options import PENALTY, SHARES_TOTAL, Options
from sepset.learning.parameters import Constraints, Parameters
from sepset.learning.priors import Prior, check_update
from sepset.learning.sequence_likelihood import SequenceData, numbered_factors, tied_by_lag
from sepset.learning.starts import starting_points
from sepset.model.fit_report import FitReport, Iteration
from sepset.model.model import Compound, Model, outline_of, with_variables
from sepset.model.results import ResultTuple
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
_BYTES_PER_ENTRY = {"counting": 110, "EM": 250, "L-BFGS": 800}


class Fitter:
    """A model and the options of a fit, checked before any case is read."""

    def __init__(
        self, model: Model | DynamicModel, options: Options, order: Order, **limits: Unpack[Limits]
    ) -> None:
        self._dynamic = model if isinstance(model, DynamicModel) else None
        fixed, tied = options.fixed, options.tied
        if isinstance(model, DynamicModel):
            _refuse_for_dynamic(penalty=options.penalty, order=order, executor=limits.get("executor"))
            if options.update:
                raise ModelError(
                    "a dynamic model keeps no counts to update; weigh its tables with confidence="
                )
            template = programs_of(model).template
            model = template.network
            fixed, tied = numbered_factors(template, fixed), tied_by_lag(template, tied)
        elif isinstance(model, Compound):
            raise ModelError(
                "a decision network cannot be fitted; fit its chance variables as a Bayesian network"
            )
        self._is_bayesian = model.is_bayesian or self._dynamic is not None
        self._options = options = _checked(options, self._is_bayesian)
        self._own = outline_of(model).variables
        self._settings = check_settings(self._own, order, **limits)
        self._gates = GatesAsTables(model, constraints := Constraints(model, fixed, tied))
        self._model, self._constraints = self._gates.model, self._gates.constraints
        self._variables, self._tables = outline_of(self._model)
        if self._model is not model:
            self._settings = self._settings._replace(order=None)
        if not self._is_bayesian:
            self._variables.refuse_real("a Markov network that is to be fitted")
            require_extra("scipy", "fit")
            require_extra("threadpoolctl", "fit")
        _check_gaussians(self._model, self._constraints, options.confidence is not None or options.update)
        self._require_memory("counting" if self._is_bayesian else "L-BFGS")
        if options.update:
            check_update(model, constraints, options)
        self._prior = Prior(model, self._model, self._constraints, options)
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
        data = SequenceData(
            programs, self._constraints.with_shared_numbers(self._tables), sequences, self._settings
        )
        return with_network(self._dynamic, self._fit(data, progress))

    def fit_observations(
        self,
        reading: Reading,
        cases: Observations,
        rows: int,
        values: Mapping[int, Floats],
        progress: _Progress,
    ) -> Model:
        """Fit to the distinct `cases` of a table. `rows` is how many rows they came from."""
        tables = self._constraints.with_shared_numbers(self._tables)
        return self._fit(
            CaseData(self._model, tables, reading, cases, rows, values, self._settings), progress
        )

    def _fit(self, data: _Data, progress: _Progress) -> Model:
        options = self._options
        is_default = {options.prior, options.penalty, options.confidence} == {None} and not options.update
        if is_default and data.total < min(data.rows, SHARES_TOTAL):
            option = "prior" if self._is_bayesian else "penalty"
            raise EvidenceError(
                f"the weights add up to {data.total:.3g}, so the default {option} would swamp them. A weight "
                f"is a number of cases: scale them up, or choose {option}=, which may be 0"
            )
        is_free = self._constraints.free_among(data.is_informed, data.irrelevant)
        method = ("EM" if data.has_gaps else "counting") if self._is_bayesian else "L-BFGS"
        self._require_memory(method)
        components, size = None, 0
        if data.values:
            components = ComponentFit(self._variables, self._tables, is_free, data.values)
            is_free[list(components.places)], size = False, 2 * int(components.is_free.sum())
        if method == "counting":
            estimate, iteration = self._count(data, is_free, components)
            converged, iterations = True, [iteration]
            if progress:
                progress(iteration)
        else:
            estimate, history = self._optimise(data, is_free, components, progress)
            converged, iterations = history.has_converged(), history.iterations
            if not converged:
                warnings.warn(history.shortfall(), stacklevel=5)
        steps = ResultTuple(iterations, Iteration._fields)
        size += self._constraints.count_parameters(self._tables, is_free, self._is_bayesian)
        bic = -2 * steps[-1].log_likelihood + size * math.log(data.total) if data.total >= 1 else None
        report = FitReport(method, converged, steps, data.rows, data.hidden, data.unused_columns, size, bic)
        fitted = self._gates.fitted(self._prior.settled(estimate.tables, is_free), report)
        if fitted.is_bayesian:
            self._prior.keep_counts(fitted, estimate.counts, estimate.cases, is_free)
        if components:
            return with_variables(fitted, components.fitted(self._own, estimate.components))
        return fitted

    def _require_memory(self, method: str) -> None:
        require_room_to_fit(int(self._tables.sizes.sum()), method, self._settings.memory)

    def _count(
        self, data: _Data, is_free: Flags, components: ComponentFit | None
    ) -> tuple[Estimate, Iteration]:
        data.require_possible()
        tables, counts, cases, iteration = relative_frequencies(
            self._variables, data.tables, data.counts, is_free, self._constraints, self._prior
        )
        if not components:
            return Estimate(tables, counts, cases), iteration
        vector, log_likelihood = components.counted(lambda normals: data.expect(tables, normals))
        objective = log_likelihood + iteration.objective - iteration.log_likelihood
        iteration = iteration._replace(log_likelihood=log_likelihood, objective=objective)
        return Estimate(tables, counts, cases, vector), iteration

    def _optimise(
        self, data: _Data, is_free: Flags, components: ComponentFit | None, progress: _Progress
    ) -> tuple[Estimate, History]:
        options, parameters = self._options, Parameters(self._tables, is_free, self._constraints.tied_to)
        most_starts = options.starts if set(data.hidden).difference(data.irrelevant) else 1
        penalty = PENALTY if options.penalty is None else options.penalty
        scales = parameters.shares * data.total + parameters.own(
            self._prior.counts if self._is_bayesian else penalty
        )
        rule = StoppingRule(scales, options.tolerance, options.max_iterations, progress)
        likelihood = Likelihood(data, parameters, components)
        if self._is_bayesian:
            return fit_by_em(likelihood, self._prior, rule, most_starts, options.seed)
        starts = starting_points(likelihood, most_starts, options.seed)
        balance = balancer(self._variables, parameters)
        penalised = PenalisedLikelihood(likelihood.gradient, penalty, likelihood.counts, balance)
        logs, history = best_of_starts(penalised.optimise, starts, rule)
        return Estimate(parameters.tables_at(logs)), history


def _checked(options: Options, is_bayesian: bool) -> Options:
    """The options as plain numbers, with None for the automatic prior."""
    if isinstance(options.prior, str) and options.prior == "auto":
        options = options._replace(prior=None)
    if is_bayesian and options.penalty is not None:
        raise ModelError("a Bayesian network is smoothed by prior=, and takes no penalty")
    if not is_bayesian and options.prior is not None:
        raise ModelError("a Markov network is smoothed by penalty=, and takes no prior")
    if not is_bayesian and (options.confidence is not None or options.update):
        raise ModelError("only a Bayesian network has counts, and so takes confidence= and update=True")
    given: dict[str, Any] = options._asdict() | {"tolerance": _check_amount(options.tolerance, "tolerance")}
    for name in ("prior", "penalty", "confidence"):
        given[name] = None if given[name] is None else _check_amount(given[name], name)
    for name in ("seed", "max_iterations", "starts"):
        given[name] = check_count(given[name], name)
    if not (options.max_iterations and options.starts):
        raise ModelError("max_iterations and starts must each be at least 1")
    return Options(**given)


def _check_gaussians(model: Model, constraints: Constraints, needs_counts: bool) -> None:
    variables, tables = outline_of(model)
    for number in np.flatnonzero(tables.touching(np.isin(range(len(variables)), variables.real))).tolist():
        if constraints.is_tied[number]:
            raise ModelError(f"{constraints.describe(number)} is a Gaussian, and so cannot be tied")
        if needs_counts and not constraints.is_fixed[number]:
            raise ModelError(
                f"{constraints.describe(number)} is a Gaussian, which keeps no counts for confidence= or "
                "update=True. Keep it with fixed=, or fit to all the cases at once"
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
