"""Fit a dynamic model to sequences. Each iteration is one pass over all their steps, end to end."""

import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from sepset.engine.job import Settings
from sepset.inference.settings import Limits, Order, check_settings
from sepset.learning.counting import relative_frequencies
from sepset.learning.expected_counts import Expected
from sepset.learning.fitter import check_amount, check_search
from sepset.learning.optimizers import ExpectationMaximisation, StoppingRule, best_of_starts
from sepset.learning.options import Options
from sepset.learning.parameters import Constraints, Parameters
from sepset.learning.priors import Prior
from sepset.learning.starts import starting_points
from sepset.model.fit_report import FitReport, Iteration
from sepset.model.model import outline_of, with_tables
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.errors import EvidenceError, ModelError
from sepset.temporal.dynamic_model import DynamicModel, programs_of, with_network
from sepset.temporal.passes import Entries
from sepset.temporal.programs import Programs, require_possible
from sepset.temporal.sequences import Sequences
from sepset.temporal.steps import Task
from sepset.temporal.template import Template


class SequenceFitter:
    """A dynamic model and the options of a fit, checked before any sequence is read."""

    def __init__(
        self, model: DynamicModel, options: Options, weights: Any, order: Order, **limits: Unpack[Limits]
    ) -> None:
        self._model, self._programs = model, programs_of(model)
        template = self._programs.template
        unused = {
            "weights": weights,
            "penalty": options.penalty,
            "order": order,
            "executor": limits.get("executor"),
        }
        if given := [name for name, value in unused.items() if value is not None]:
            raise ModelError(f"the fit of a dynamic model takes no {given[0]}=")
        self._settings = check_settings(template.variables, None, **limits)
        tied = options.tied
        if isinstance(tied, Iterable) and not isinstance(tied, str):
            tied = [part for group in tied for part in _by_lag(template, _numbered(template, group))]
        self._constraints = Constraints(template.network, _numbered(template, options.fixed), tied)
        if options.update:
            raise ModelError("a dynamic model keeps no counts to update; weigh its tables with confidence=")
        confidence, prior = (
            None if given is None else check_amount(given, name)
            for name, given in (("confidence", options.confidence), ("prior", options.prior))
        )
        self._prior = Prior(template.network, self._constraints, {}, confidence, prior)
        self._tolerance, self._max_iterations, self._starts, self._seed = check_search(options)

    def fit(
        self, sequences: Sequences, progress: Callable[[Iteration], object] | None
    ) -> tuple[DynamicModel, FitReport]:
        """Fit to what has been read."""
        template, leaders = self._programs.template, self._constraints.leaders
        variables, tables, _ = outline_of(template.network)
        seen = [variable for variable in sequences.columns.states if sequences.states_of(variable).max() >= 0]
        if not seen:
            raise EvidenceError("the table has only rows that are empty, so there is nothing to fit to")
        used = template.ancestors(seen)
        is_free = self._free_factors(used)
        parameters = Parameters(tables, is_free, leaders)
        likelihood = _Likelihood(self._programs, parameters, sequences, self._settings)
        if likelihood.has_gaps[list(used)].any():
            rows = parameters.rows(variables)
            most = self._starts if used.difference(seen) else 1
            guesses = starting_points(variables, parameters, likelihood, most, self._seed)
            prior, fallback = parameters.own(self._prior.counts), parameters.own(self._prior.fallback)
            scales = np.asarray(parameters.shares * float(len(sequences.states)) + prior)
            logs, history = best_of_starts(
                ExpectationMaximisation(likelihood.counts, rows, prior, fallback).optimise,
                [np.log(likelihood.seen + np.exp(guess)) for guess in guesses],
                StoppingRule(scales, self._tolerance, self._max_iterations, progress),
            )
            fitted, method, iterations = parameters.tables_at(logs), "EM", history.iterations
            if not (converged := history.has_converged()):
                warnings.warn(history.shortfall(), stacklevel=3)
        else:
            counts, given = likelihood.complete_counts, self._constraints.with_shared_numbers(tables)
            if counts[np.isneginf(given.log_values())].any():
                likelihood.counts(np.zeros(len(parameters.entries)))  # It names the step.
            fitted, _, iteration = relative_frequencies(
                variables, given, counts, is_free, leaders, self._prior
            )
            method, converged, iterations = "counting", True, [iteration]
            if progress:
                progress(iteration)
        hidden = template.variables.named(at for at in range(len(template.variables)) if at not in seen)
        rows_used = int((sequences.states >= 0).any(axis=1).sum())
        report = FitReport(method, converged, tuple(iterations), rows_used, hidden, sequences.unused_columns)
        return with_network(self._model, with_tables(template.network, fitted, report)), report

    def _free_factors(self, used: frozenset[int]) -> Flags:
        template, constraints = self._programs.template, self._constraints
        bears = [family[-1].variable in used for family in template.families]
        unseen = template.variables.named(at for at in range(len(template.variables)) if at not in used)
        return constraints.free_among(np.array(bears), unseen)


class _Likelihood:
    """The log-likelihood of some sequences, as a function of the free entries."""

    def __init__(
        self, programs: Programs, parameters: Parameters, sequences: Sequences, settings: Settings
    ) -> None:
        self._programs, self._parameters, self._sequences, self._settings = (
            programs,
            parameters,
            sequences,
            settings,
        )
        self._query, template = programs.query(sequences, Task.COUNT), programs.template
        complete = {at for at in sequences.columns.states if sequences.states_of(at).min() >= 0}
        names = template.network.variables
        originals = (name if name in template.variables else name.name for name in names)
        self.has_gaps = np.array([template.variables.position(name) not in complete for name in originals])
        self.complete_counts = _complete_counts(template, sequences)
        self.seen = parameters.pool(self.complete_counts)

    def counts(self, logs: Floats) -> Expected:
        """The log-likelihood, and the expected count of each parameter."""
        entries = Entries(self._parameters.tables._replace(values=self._parameters.spread(logs)))
        outcome = self._programs.run(self._query, self._sequences, self._settings, entries)
        require_possible(outcome, self._sequences, ". A zero in a given table stays zero")
        return Expected(float(outcome.log_weights.sum()), self._parameters.pool(outcome.counts))


def _complete_counts(template: Template, sequences: Sequences) -> Floats:
    """How often each entry is picked at a step that observes all of its table's variables."""
    tables, starts = outline_of(template.network)[1], sequences.starts
    counts, observed = np.zeros(len(tables.values)), set(sequences.columns.states)
    countable = [
        at for at, family in enumerate(template.families) if observed >= {node.variable for node in family}
    ]
    if not countable:
        return counts
    steps = np.minimum(sequences.steps_of(np.arange(starts[-1])), template.order)
    in_use = np.array([template.tables_at(step) for step in range(template.order + 1)])
    for number in countable:
        family = template.families[number]
        child = family[-1].variable
        rows = starts[:-1] if child in template.static else np.flatnonzero(in_use[steps, child] == number)
        states = np.array([sequences.states_of(variable)[rows + time] for variable, time in family])
        shape = template.variables.cardinalities[[node.variable for node in family]]
        entries = np.ravel_multi_index(tuple(states[:, (states >= 0).all(axis=0)]), tuple(shape))
        counts[tables.value_starts[number] :][: tables.sizes[number]] = np.bincount(
            entries, minlength=shape.prod()
        )
    return counts


def _numbered(template: Template, names: Any) -> Any:
    """Some factors' names, with that of a child replaced by the positions of all its tables."""
    if not isinstance(names, Iterable):
        return names
    numbered: list[Any] = []
    for name in [names] if isinstance(names, str) else names:
        is_child = not isinstance(name, Integral) and name in template.variables
        child = template.variables.position(name) if is_child else None
        numbered += [name] if child is None else template.tables_of(child)
    return numbered


def _by_lag(template: Template, group: Any) -> list[Any]:
    """Tying whole variables ties their tables with no `Lag`, and then those with each longer lag in turn."""
    if not isinstance(group, list) or not all(isinstance(number, Integral) for number in group):
        return [group]
    whole = [own for own in map(template.tables_of, range(len(template.variables))) if set(own) <= set(group)]
    is_alike = len(whole) > 1 and len({*map(len, whole)}) == 1 and sum(map(len, whole)) == len(group)
    return [list(tables) for tables in zip(*whole, strict=True)] if is_alike else [group]
