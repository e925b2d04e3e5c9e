"""What a fit needs of separate cases: their counts, and their log-likelihood as a function of the entries."""

import math
from collections.abc import Mapping

import numpy as np

from sepset.cases.observations import Observations, place_in
from sepset.cases.reading import Reading
from sepset.engine.job import Settings
from sepset.inference.batch.measured import MeasuredRows
from sepset.inference.batch.member_questions import Gradients
from sepset.inference.batch.runner import Batch, Runner
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner
from sepset.inference.simplify import ancestors
from sepset.learning.components import Moments, Normals, moments_of
from sepset.learning.counting import count_entries
from sepset.learning.expected_counts import PASSES, Expected, ExpectedCounts
from sepset.learning.parameters import Parameters
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import Evidence
from sepset.model.model import Model, as_structure, assemble, outline_of
from sepset.model.tables import Tables
from sepset.planning.graphs.adjacency import graph_of
from sepset.runtime.arrays import Flags, Floats, SmallInts
from sepset.runtime.errors import ImpossibleEvidenceError
from sepset.runtime.properties import cached_property


class CaseData:
    """The distinct `cases` of a table of `rows` rows. `model` has ordinary tables in place of any gates.

    No row observes the `hidden` variables, or any that depend on the `irrelevant` ones. `is_informed` flags
    the factors that the cases give data on. `total` and `lightest` are the cases' total and least weight.
    `values` has the measurements of the real variables that have any.
    """

    def __init__(
        self,
        model: Model,
        reading: Reading,
        cases: Observations,
        rows: int,
        values: Mapping[int, Floats],
        settings: Settings,
    ) -> None:
        (self.variables, tables), own = outline_of(model), reading.schema.variables
        if helpers := len(self.variables) - len(own):
            states = np.pad(cases.states, [(0, 0), (0, helpers)], constant_values=UNOBSERVED)
            cases = cases._replace(states=states)
        self.cases, self.rows, self.settings, self._reading = cases, rows, settings, reading
        self.total, self.lightest = float(cases.weights.sum()), float(cases.weights.min())
        self._model, self.values = model, {at: own for at, own in values.items() if not np.isnan(own).all()}
        is_seen, has_gaps = (cases.states != UNOBSERVED).any(axis=0), cases.states.min(axis=0) < 0
        self._columns = np.flatnonzero(is_seen).tolist()
        is_seen[list(self.values)], has_gaps[self.variables.real] = True, False
        self.is_relevant = _relevant_variables(model, is_seen)
        self.is_informed = ~tables.touching(~self.is_relevant)
        self.has_gaps = bool((self.is_relevant & has_gaps).any())
        self.hidden = own.named(np.flatnonzero(~is_seen[: len(own)]).tolist())
        self.irrelevant = own.named(np.flatnonzero(~self.is_relevant[: len(own)]).tolist())
        self.unused_columns = reading.schema.unused

    def complete_counts(self, tables: Tables) -> Floats:
        """The weight of the cases that pick each entry. A case that picks a zero is an error."""
        counts, meets_zero = count_entries(tables, self.variables.cardinalities, self.cases)
        if meets_zero.any():
            raise self.impossible(tables, int(self.cases.rows[meets_zero].min()))
        return counts

    def likelihood(self, parameters: Parameters) -> "Likelihood":
        """The log-likelihood as a function of some free entries."""
        return Likelihood(self, parameters)

    def moments(self, tables: Tables, normals: Normals) -> Moments:
        """One pass over the cases and their measurements, under some tables that lie end to end."""
        measured, runner, states = self._measured
        is_shared = np.repeat(measured.is_shared, tables.sizes)
        sums = dict.fromkeys(normals, np.zeros((3, 1)))
        batch = Batch(states, shared_logs=tables.log_values()[is_shared], weights=self.cases.weights)
        log_likelihood, counts = 0.0, np.zeros(len(tables.values))
        leaves = [
            (means[own], sds[own])
            for (means, sds), own in zip(normals.values(), measured.components, strict=True)
        ]
        for rows, answers in measured.in_parts(runner, batch, self.values, leaves):
            if answers.log_weights.min() == -math.inf:
                raise self.impossible(tables, self.cases.rows[rows].item(answers.log_weights.argmin()))
            log_likelihood += float((answers.log_weights * self.cases.weights[rows]).sum())
            counts[is_shared] += answers.summed
            weights, first = answers.rows * self.cases.weights[rows, None], 0
            for at, leaf, own in zip(normals, leaves, measured.components, strict=True):
                found = moments_of(self.values[at][rows], weights, first, *leaf)
                sums[at] = sums[at] + np.pad(found, [(0, 0), (own.start, len(normals[at][0]) - own.stop)])
                first += len(leaf[0])
        return Moments(log_likelihood, counts, sums)

    @cached_property
    def _measured(self) -> tuple[MeasuredRows, Runner, SmallInts]:
        measured = MeasuredRows(
            Planner(as_structure(self._model), self.settings), list(self.values), self._columns
        )
        question = Gradients(measured.planner, len(measured.planner.tables.values), measured.own)
        count = len(self.cases.rows)
        runner = Runner(
            measured.planner, question, self._columns, count, f"A pass over {count:,} rows", PASSES
        )
        return measured, runner, self.cases.states.T[self._columns].astype(np.int32)

    def impossible(self, tables: Tables, line: int) -> ImpossibleEvidenceError:
        """The error for a row that the tables' zeros rule out."""
        states = self.cases.states[self.cases.rows == line][0].tolist()
        evidence = Evidence({at: state for at, state in enumerate(states) if state != UNOBSERVED}, {}, {})
        error = impossible(Planner(assemble(self.variables, tables), self.settings), evidence)
        where = place_in(self._reading, line, self.variables.positions(error.conflict, "the conflict"))
        return ImpossibleEvidenceError(
            f"{where}: {error}. A zero in a given table stays zero", error.conflict
        )


def _relevant_variables(model: Model, is_seen: Flags) -> Flags:
    """Flag the seen variables and their ancestors or, in a Markov network, all that are connected to them."""
    variables, tables = outline_of(model)
    if is_seen.all():
        return is_seen
    if model.is_bayesian:
        return ancestors(tables, np.flatnonzero(is_seen).tolist())
    from scipy.sparse import csgraph, csr_array

    starts, neighbours = graph_of(tables, len(variables))
    links = csr_array((np.ones(len(neighbours)), neighbours, starts), shape=(len(variables),) * 2)
    _, parts = csgraph.connected_components(links, directed=False)
    return np.isin(parts, parts[is_seen])


class Likelihood:
    """The log-likelihood of some cases. Only the relevant variables take part."""

    def __init__(self, data: CaseData, parameters: Parameters) -> None:
        self._data, self._parameters, is_used = data, parameters, data.is_informed
        self._tables = parameters.tables.select(is_used).end_to_end()
        self._is_used = np.repeat(is_used, parameters.tables.sizes)
        self._given_cases = self._expectation(data.cases)
        self.has_gaps = self._given_cases.has_gaps
        # For each parameter, the count in the cases that observe all of its factor's variables.
        self.seen = self._pooled(self._given_cases.seen)

    def counts(self, logs: Floats) -> Expected:
        """The cases' log weight, which in a Bayesian network is the log-likelihood, and expected counts."""
        log_weight, counts = self._given_cases(self._parameters.spread(logs)[self._is_used])
        if log_weight == -math.inf:
            raise self._data.impossible(self._tables, self._given_cases.first_impossible())
        return Expected(log_weight, self._pooled(counts))

    def gradient(self, logs: Floats) -> Expected:
        """The log-likelihood in a Markov network, and its gradient: the cases' counts less the model's."""
        log_weight, counts = self.counts(logs)
        log_z, own_counts = self._given_nothing(self._parameters.spread(logs)[self._is_used])
        return Expected(log_weight - log_z, counts - self._pooled(own_counts))

    @cached_property
    def _given_nothing(self) -> ExpectedCounts:
        """One case that observes nothing, and weighs as much as all the real ones."""
        states, weights, rows = self._data.cases
        empty = np.full_like(states[:1], UNOBSERVED)
        return self._expectation(Observations(empty, weights.sum(keepdims=True), rows[:1]))

    def _expectation(self, cases: Observations) -> ExpectedCounts:
        # An irrelevant variable is in no table, and any state stops it from being summed over.
        data = self._data
        filled = cases if data.is_relevant.all() else cases._replace(states=cases.states * data.is_relevant)
        return ExpectedCounts(data.variables.cardinalities, self._tables, filled, data.settings)

    def _pooled(self, used_counts: Floats) -> Floats:
        counts = np.zeros(len(self._is_used))
        counts[self._is_used] = used_counts
        return self._parameters.pool(counts)
