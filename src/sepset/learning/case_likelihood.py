"""What a fit needs of separate cases: their counts, and their log-likelihood as a function of the entries."""

from collections.abc import Iterable, Mapping

import numpy as np

from sepset.cases.observations import Observations
from sepset.cases.reading import Reading
from sepset.engine.job import Settings
from sepset.inference.batch.measured import MeasuredRows
from sepset.inference.batch.member_questions import Gradients
from sepset.inference.batch.runner import Batch, Runner
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner
from sepset.inference.simplify import ancestors
from sepset.learning.components import Normals, moments_of
from sepset.learning.counting import count_entries
from sepset.learning.expected_counts import PASSES, Expected, ExpectedCounts
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import Evidence
from sepset.model.model import Model, as_structure, assemble, outline_of
from sepset.model.tables import Tables
from sepset.planning.graphs.adjacency import graph_of
from sepset.runtime.arrays import Flags, Floats, SmallInts
from sepset.runtime.errors import ImpossibleEvidenceError, listing
from sepset.runtime.properties import cached_property


class CaseData:
    """The distinct `cases` of a table of `rows` rows. `model` has ordinary tables in place of any gates.

    No row observes the `hidden` variables, or any that depend on the `irrelevant` ones. `is_informed` flags
    the factors that the cases give data on. `total` and `lightest` are the cases' total and least weight.
    `values` has the measurements of the real variables that have any.

    The `tables` lie end to end, and have the zeros that the fit keeps. `counts` has the weight of the cases
    that pick each of their entries. `is_incomplete` flags the relevant variables that have a gap.
    """

    def __init__(
        self,
        model: Model,
        tables: Tables,
        reading: Reading,
        cases: Observations,
        rows: int,
        values: Mapping[int, Floats],
        settings: Settings,
    ) -> None:
        self.variables, self.tables, own = outline_of(model).variables, tables, reading.schema.variables
        if helpers := len(self.variables) - len(own):
            states = np.pad(cases.states, [(0, 0), (0, helpers)], constant_values=UNOBSERVED)
            cases = cases._replace(states=states)
        self.cases, self.rows, self.settings, self._reading = cases, rows, settings, reading
        self.total, self.lightest = float(cases.weights.sum()), float(cases.weights.min())
        self._model, self.values = model, {at: own for at, own in values.items() if not np.isnan(own).all()}
        is_seen = (cases.states != UNOBSERVED).any(axis=0)
        self._columns = np.flatnonzero(is_seen).tolist()
        is_seen[list(self.values)] = True
        self.is_relevant = _relevant_variables(model, is_seen)
        self.is_informed = ~tables.touching(~self.is_relevant)
        self.is_incomplete = self.is_relevant & (cases.states.min(axis=0) < 0)
        self.has_gaps = bool(np.delete(self.is_incomplete, self.variables.real).any())
        self.hidden = own.named(np.flatnonzero(~is_seen[: len(own)]).tolist())
        self.irrelevant = own.named(np.flatnonzero(~self.is_relevant[: len(own)]).tolist())
        self.unused_columns = reading.schema.unused
        self.counts, meets_zero = count_entries(tables, self.variables.cardinalities, cases)
        self._ruled_out: list[int] = cases.rows[meets_zero].tolist()

    def expect(self, tables: Tables, normals: Normals) -> Expected:
        """One pass over the cases and any measurements, under other numbers for the tables."""
        if not normals:
            return self._given_cases(tables.log_values())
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
            self.require_possible(self.cases.rows[rows][answers.log_weights == -np.inf])
            log_likelihood += float((answers.log_weights * self.cases.weights[rows]).sum())
            counts[is_shared] += answers.summed
            weights, first = answers.rows * self.cases.weights[rows, None], 0
            for at, leaf, own in zip(normals, leaves, measured.components, strict=True):
                found = moments_of(self.values[at][rows], weights, first, *leaf)
                sums[at] = sums[at] + np.pad(found, [(0, 0), (own.start, len(normals[at][0]) - own.stop)])
                first += len(leaf[0])
        return Expected(log_likelihood, counts, sums)

    @cached_property
    def given_nothing(self) -> ExpectedCounts:
        """The counts in one case that observes nothing, and weighs as much as all the real ones."""
        states, weights, rows = self.cases
        empty = np.full_like(states[:1], UNOBSERVED)
        return self._expectation(Observations(empty, weights.sum(keepdims=True), rows[:1]))

    @cached_property
    def _given_cases(self) -> ExpectedCounts:
        return self._expectation(self.cases)

    def _expectation(self, cases: Observations) -> ExpectedCounts:
        cardinalities = self.variables.cardinalities
        return ExpectedCounts(
            cardinalities, self.tables, self.is_relevant, cases, self.settings, self.require_possible
        )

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

    def require_possible(self, impossible_rows: Iterable[int] = ()) -> None:
        """Raise for the first row that is known to be impossible, or that picks a zero."""
        if not (lines := [*self._ruled_out, *impossible_rows]):
            return
        line = int(min(lines))
        states = self.cases.states[self.cases.rows == line][0].tolist()
        evidence = Evidence({at: state for at, state in enumerate(states) if state != UNOBSERVED}, {}, {})
        error = impossible(Planner(assemble(self.variables, self.tables), self.settings), evidence)
        schema, conflict = self._reading.schema, self.variables.positions(error.conflict, "the conflict")
        where = self._reading.table.place(line)
        if names := [schema.names[at] for at, variable in schema.evidence.items() if variable in conflict]:
            where += f", {'column' if len(names) == 1 else 'columns'} {listing(names)}"
        raise ImpossibleEvidenceError(f"{where}: {error}. A zero in a given table stays zero", error.conflict)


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
