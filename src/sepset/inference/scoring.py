"""Score a table of cases: the targets' posteriors and the log evidence, for each row."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from sepset.engine.run import bytes_needed
from sepset.inference.conditioned import Conditioned
from sepset.inference.jobs import Solver
from sepset.inference.row_blocks import RowBlocks, plan_blocks
from sepset.model.cells import UNOBSERVED
from sepset.model.columns import CaseReader, ColumnMatcher
from sepset.model.evidence import Evidence
from sepset.model.frames import library_of
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags, Floats, SmallInts, starts_of
from sepset.runtime.errors import ModelError, TooWideError
from sepset.runtime.memory import budget_for
from sepset.runtime.threads import share_out


class Scorer:
    """Scores frames that all have the same columns, and counts the rows."""

    def __init__(
        self,
        solver: Solver,
        targets: Iterable[Name],
        columns: Mapping[Any, Name] | None,
        ignore: Iterable[Any],
    ) -> None:
        self._solver, variables = solver, solver.variables
        self._targets = variables.positions(targets, "the list of targets")
        self.matcher = ColumnMatcher(variables, columns, ignore)
        self._headings = [
            f"P({variables.names[at]}={label})"
            for at in self._targets
            for label in variables.labels[at].values
        ]
        if len(set(self._headings)) < len(self._headings):
            raise ModelError(
                "two labels of the targets are spelled alike, so their columns would have one name"
            )
        self._reader: CaseReader | None = None
        self._blocks: RowBlocks | None = None
        self._model_log_z: float | None = None
        self.rows = self.failed = 0

    def score(self, frame: Any, unreadable: Mapping[int, str] | None = None, rows_in_all: int = 0) -> Any:
        """One row out for each row in. `unreadable` has the rows that a file's reader has already faulted."""
        library = library_of(frame)
        names = library.names(frame)
        reader = self._reader = self._reader or CaseReader(self.matcher, names, self._targets)
        states, reasons, status = reader.read(frame)
        for row, reason in (unreadable or {}).items():
            status[row] = len(reasons)
            reasons.append(reason)

        columns = list(reader.evidence.values())
        if self.rows == 0:
            self._blocks = plan_blocks(self._solver, columns, self._targets, max(len(frame), rows_in_all))
        if self._blocks:
            log_z, probabilities = self._normalized(self._blocks.log_weights(states))
        else:
            log_z, probabilities = self._one_at_a_time(columns, states, status == 0)
        status[(status == 0) & (log_z == -np.inf)] = len(reasons)
        reasons.append("impossible evidence")
        probabilities[:, status != 0], log_z[status != 0] = np.nan, np.nan
        self.rows, self.failed = self.rows + len(frame), self.failed + int(np.count_nonzero(status))

        log_evidence = log_z - self._own_log_z()
        log_evidence[(states == UNOBSERVED).all(axis=0) & np.isfinite(log_evidence)] = (
            0  # And not rounding error.
        )
        numbers = dict(zip(self._headings, probabilities, strict=True)) | {"log_evidence": log_evidence}
        taken = {*names, *numbers, "status"}
        carried = [
            (column, _unused(f"input_{name}", taken) if name in (*numbers, "status") else name)
            for column, name in enumerate(names)
            if column not in reader.evidence
        ]
        return library.assemble(frame, carried, numbers, (reasons, status))

    def _normalized(self, logs: Floats) -> tuple[Floats, Floats]:
        starts = 1 + starts_of(self._solver.variables.cardinalities[self._targets])
        with np.errstate(all="ignore"):
            for start, end in pairwise(starts.tolist()):
                weights = logs[start:end]
                np.exp(weights - weights.max(axis=0), out=weights)
                weights /= weights.sum(axis=0)
        return logs[0], logs[1:]

    def _one_at_a_time(self, columns: list[int], states: SmallInts, readable: Flags) -> tuple[Floats, Floats]:
        starts, variables = self._solver.variables.state_starts, np.array(columns, np.int64)
        wanted = [state for target in self._targets for state in range(starts[target], starts[target + 1])]
        log_z, probabilities = np.full(len(readable), -np.inf), np.zeros((len(wanted), len(readable)))

        def score_row(row: int) -> None:
            seen = np.flatnonzero(states[:, row] >= 0)
            observed = dict(zip(variables[seen].tolist(), states[seen, row].tolist(), strict=True))
            if found := Conditioned(self._solver, Evidence(observed, {}, {})).weigh(self._targets):
                log_z[row], probabilities[:, row] = found[0], found[1][wanted]

        rows = [(row,) for row in np.flatnonzero(readable).tolist()]
        share_out(score_row, rows[:1], 1)  # This one makes the plan.
        # Large rows use the threads within their steps, and side by side would each take the whole budget.
        job, (_, memory, threads) = self._solver.known_job(), self._solver.settings
        needed = threads * bytes_needed(job.plan, threads) if job else 0
        share_out(score_row, rows[1:], threads if needed <= budget_for(needed, memory) else 1)
        return log_z, probabilities

    def _own_log_z(self) -> float:
        if self._model_log_z is None:
            try:
                self._model_log_z = self._solver.log_z()
            except TooWideError:
                warnings.warn(
                    "log_evidence is left empty, because the model's own Z is too wide to compute",
                    stacklevel=4,
                )
                self._model_log_z = np.nan
        return self._model_log_z


def _unused(name: str, taken: set[Any]) -> str:
    return _unused(f"input_{name}", taken) if name in taken else name
