"""Rows with measurements. Each real variable is then a leaf over its parents, whose logs differ by row."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sepset.inference.batch.runner import Answers, Batch, Runner
from sepset.inference.planner import REUSED, Planner
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.gaussian import log_densities
from sepset.model.model import assemble
from sepset.model.tables import Tables, components_of
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.errors import ModelError

_DENSITIES_AT_ONCE = 1 << 22


class MeasuredRows:
    """A `planner` for rows in which the `real` variables are measured, and `others` observed or asked for.

    Its tables are the leaves, which have `own` entries, and then the `is_shared` ones of the given planner.
    With no real variables, it is the given planner.
    """

    def __init__(self, given: Planner, real: Sequence[int], others: Sequence[int]) -> None:
        self.planner, self._real = given, list(real)
        if not real:
            return
        self._variables = variables = given.variables
        tables = given.tables
        is_needed = np.ones(len(variables), np.bool_)
        if given.model.is_bayesian:
            is_needed = ancestors(tables, [*real, *others])
        is_needed[list(set(variables.real).difference(others))] = False
        self.is_shared = ~tables.touching(~is_needed)
        filled = np.flatnonzero(np.diff(tables.scope_starts))
        factor_of = dict(zip(children_of(tables.take(filled)).tolist(), filled.tolist(), strict=True))
        # The components that each leaf has, in the order of its entries.
        self.components = [components_of(variables, tables, factor_of[at]) for at in real]
        scopes = [tables.scope(factor_of[at])[:-1] or [at] for at in real]
        blanks = [np.zeros(own.stop - own.start) for own in self.components]
        leaves, shared = (
            Tables.pack(scopes, blanks, [True] * len(real)),
            tables.select(self.is_shared).end_to_end(),
        )
        self.own, self._shared_logs = len(leaves.values), shared.log_values()
        both = leaves.extend(
            shared._replace(is_log=np.ones_like(shared.is_log), values=np.zeros(len(shared.values)))
        )
        model = assemble(Variables.numbered(np.where(is_needed, variables.cardinalities, 1)), both)
        self.planner = Planner(model, given.settings._replace(order=None), REUSED)

    def run(self, runner: Runner, states: SmallInts, values: Mapping[int, Floats]) -> Answers:
        """The answers under the model's own numbers."""
        if not self._real or not states.shape[1]:
            return runner.run(Batch(states))
        parameters = [
            (self._variables.components(at).means[own], self._variables.components(at).sds[own])
            for at, own in zip(self._real, self.components, strict=True)
        ]
        parts = [
            part
            for _, part in self.in_parts(
                runner, Batch(states, shared_logs=self._shared_logs), values, parameters
            )
        ]
        log_weights, rows, summed, _ = zip(*parts, strict=True)
        return Answers(np.concatenate(log_weights), np.concatenate(rows), sum(summed[1:], summed[0]), [])

    def in_parts(
        self,
        runner: Runner,
        batch: Batch,
        values: Mapping[int, Floats],
        parameters: list[tuple[Floats, Floats]],
    ) -> Iterator[tuple[slice, Answers]]:
        """Some rows at a time with their answers, given each leaf's means and sds."""
        size = max(1, _DENSITIES_AT_ONCE // self.own)
        for rows in (slice(start, start + size) for start in range(0, batch.states.shape[1], size)):
            leaves = [
                log_densities(values[at][rows], *own) for at, own in zip(self._real, parameters, strict=True)
            ]
            # A value far from every mean has huge logs, in which the other tables' would be rounded away.
            peaks = [np.ascontiguousarray(logs.T).max(axis=0) for logs in leaves]
            own_logs = np.hstack([logs - peak[:, None] for logs, peak in zip(leaves, peaks, strict=True)])
            weights = None if batch.weights is None else batch.weights[rows]
            answers = runner.run(
                batch._replace(states=batch.states[:, rows], own_logs=own_logs, weights=weights)
            )
            if answers.refused:
                raise ModelError(
                    "a measurement is too far from every mean that its row allows to compare them"
                )
            yield rows, answers._replace(log_weights=answers.log_weights + sum(peaks))
