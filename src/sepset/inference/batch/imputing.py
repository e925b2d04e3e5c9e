"""Fill the gaps in each row of a table of cases with their most probable joint labels, or with means."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sepset.cases.cases import EXTRA_CELL, Cases
from sepset.cases.filling import numbers_to_fill, with_gaps_filled
from sepset.cases.observations import Observations
from sepset.cases.reading import Reading
from sepset.cases.schema import Schema
from sepset.engine import questions
from sepset.engine.execution.driver import Answer
from sepset.engine.job import BOTH_WAYS, Job
from sepset.engine.weights import Weights
from sepset.inference.batch.measured import MeasuredRows
from sepset.inference.batch.member_questions import BestStates
from sepset.inference.batch.runner import Runner
from sepset.inference.batch.scoring import row_scorer
from sepset.inference.conditioned import Conditioned
from sepset.inference.decoding import gate_maxima
from sepset.inference.planner import Planner
from sepset.inference.simplify import ancestors
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import Evidence
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts
from sepset.runtime.errors import EvidenceError, ImpossibleEvidenceError
from sepset.runtime.progress import within


def imputed_frames(planner: Planner, reading: Reading, as_numbers: bool) -> Iterator[Any]:
    """Each batch of a table with its gaps filled. A variable with no column is summed out."""
    for batch, cases in reading:
        schema, states, faults = reading.schema, cases.states, cases.faults
        if lost := [row for row, reason in batch.faults.items() if reason.startswith(EXTRA_CELL)]:
            raise EvidenceError(f"{reading.table.place(batch.lines[min(lost)])}: {batch.faults[min(lost)]}")
        fills = np.full_like(states, UNOBSERVED)
        if len(rows := np.flatnonzero((faults.status == 0) & (states == UNOBSERVED).any(axis=0))):
            first = which = np.arange(len(rows))
            if not cases.values:
                first, which = Observations(states.T[rows], np.ones(len(rows)), rows).groups()
            values = {at: own[rows] for at, own in cases.values.items()}
            best = _best(planner, list(schema.evidence.values()), states[:, rows[first]], values)[:, which]
            fills[:, rows] = np.where(states[:, rows] == UNOBSERVED, best, UNOBSERVED)
            faults.add(rows[(best == UNOBSERVED).any(axis=0)], "impossible evidence")
        gaps = {at: np.isnan(cases.values[variable]) for at, variable in schema.measured.items()}
        for (at, reader), own in zip(schema.readers.items(), states, strict=True):
            if as_numbers and reader.labels.bins:
                gaps[at] = own == UNOBSERVED
        yield with_gaps_filled(schema, batch, fills, _means(planner, schema, cases, gaps))


def _means(planner: Planner, schema: Schema, cases: Cases, gaps: dict[int, Flags]) -> dict[int, Floats]:
    """For each of some columns, the posterior mean in each of its `gaps`, and NaN elsewhere."""
    means = {at: np.full(len(cases.lines), np.nan) for at in gaps}
    gaps = {at: own & (cases.faults.status == 0) for at, own in gaps.items()}
    if not (gaps := {at: own for at, own in gaps.items() if own.any()}):
        return means
    rows, columns = np.flatnonzero(np.any(list(gaps.values()), axis=0)), list(schema.evidence.values())
    targets = [schema.matched[at] for at in gaps]
    measured = MeasuredRows(planner, list(cases.values), [*columns, *targets])
    scorer = row_scorer(measured.planner, columns, targets, len(rows))
    answers = measured.run(scorer, cases.states[:, rows], {at: own[rows] for at, own in cases.values.items()})
    cases.faults.add(rows[answers.log_weights == -np.inf], "impossible evidence")
    parts = np.split(answers.rows, np.cumsum(schema.variables.cardinalities[targets])[:-1], axis=1)
    for (at, is_gap), target, part in zip(gaps.items(), targets, parts, strict=True):
        is_filled = is_gap[rows] & (answers.log_weights > -np.inf)
        means[at][rows[is_filled]] = part[is_filled] @ numbers_to_fill(schema.variables.labels[target])
    return means


def unfilled_rows(reading: Reading) -> str:
    """Why some rows of a table were not filled."""
    count = f"{reading.failed:,} of {reading.rows:,} rows"
    return f"{count} are left as they were. The first is {reading.first_fault}"


def _best(planner: Planner, columns: list[int], states: SmallInts, values: Mapping[int, Floats]) -> SmallInts:
    """Some cases, each a column of states, with their gaps filled. One that is impossible keeps them."""
    measured = MeasuredRows(planner, list(values), columns)
    planner = measured.planner
    is_summed = (
        ancestors(planner.tables, columns)
        if planner.model.is_bayesian
        else planner.variables.cardinalities > 1
    )
    is_summed[columns] = False
    best, is_gap, sums = states.copy(), states == UNOBSERVED, bool(is_summed.any())
    # Where other variables are summed out, only a lone gap can be read from its own marginal.
    is_easy = is_gap.sum(axis=0) <= (1 if sums else len(columns))
    for half, is_chosen in enumerate((is_easy, ~is_easy)):
        if count := int(is_chosen.sum()):
            gaps = np.flatnonzero(is_gap[:, is_chosen].any(axis=1))
            question = _BestFill(planner, columns, gaps, sums, suits_a_circuit=half == 0)
            progress = within(
                planner.settings.progress, *((0, is_easy.mean()) if half == 0 else (is_easy.mean(), 1))
            )
            own = planner.under(planner.settings._replace(progress=progress))
            runner = Runner(own, question, columns, count, f"Filling {count:,} rows")
            best[np.ix_(gaps, is_chosen)] = measured.run(
                runner, states[:, is_chosen], {at: each[is_chosen] for at, each in values.items()}
            ).rows.T
    return best


class _BestFill(BestStates):
    """The jointly most probable states of a case's gaps, with any variable that has no column summed out."""

    def __init__(
        self, planner: Planner, columns: list[int], gaps: Ints, sums: bool, suits_a_circuit: bool
    ) -> None:
        super().__init__(planner.variables, np.take(columns, gaps).tolist())
        self._is_whole = len(columns) == len(planner.variables)
        self.suits_a_circuit, self.demand = suits_a_circuit, BOTH_WAYS if sums else self.demand

    def job(self, planner: Planner, evidence: Evidence) -> Job | None:
        """None also if gates call for a search."""
        if self._is_whole:
            return planner.job(evidence)
        gaps = self._gaps(evidence)
        if gate_maxima.part_to_decode(Conditioned(planner, evidence), gaps):
            return None
        return planner.planned_job(evidence, map_variables=gaps, targets=gaps)

    def ask(self, planner: Planner, evidence: Evidence, weights: Weights | None) -> Answer[Any]:
        if self._is_whole:
            return super().ask(planner, evidence, weights)
        gaps = self._gaps(evidence)
        if part := gate_maxima.part_to_decode(Conditioned(planner, evidence), gaps):
            try:
                best = gate_maxima.best(part, None, None)
            except ImpossibleEvidenceError:
                return Answer(-math.inf, None)
            return Answer(best.log_score, best.states[self.targets])
        job = planner.planned_job(evidence, map_variables=gaps, targets=gaps)
        log_weight, states = questions.MarginalMap()(
            job._replace(weights=weights) if job and weights else job
        )
        return Answer(log_weight, None if states is None else states[self.targets])

    def _gaps(self, evidence: Evidence) -> list[int]:
        return [target for target in self.targets.tolist() if target not in evidence.observed]
