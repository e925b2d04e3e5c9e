"""Score a table of cases: the targets' posteriors and the log evidence, for each row."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from sepset.cases.cells import UNOBSERVED
from sepset.cases.columns import ColumnMatcher
from sepset.cases.frames import column_names, with_results
from sepset.cases.reader import CaseReader
from sepset.inference.batch.rows import RowScores
from sepset.inference.planner import Planner
from sepset.model.frames import Coded, library_of, storable
from sepset.model.model import scopes_of
from sepset.model.variables import Name, Variables
from sepset.runtime.errors import ModelError, TooWideError
from sepset.runtime.memory import require_for_answer

# Evidence may make each row quick where the model's own Z, which only one column needs, would take an hour.
_OWN_Z_SHARE = 1 / 60


class Scorer:
    """Scores frames that all have the same columns, and counts the rows."""

    def __init__(
        self,
        planner: Planner,
        targets: Iterable[Name],
        columns: Mapping[Any, Name] | None,
        ignore: Iterable[Any],
        likeliest: bool = False,
    ) -> None:
        self._planner, variables = planner, scopes_of(planner.model)[0]
        self._targets = variables.positions(targets, "the list of targets")
        self.matcher = ColumnMatcher(variables, columns, ignore)
        self._headings = probability_headings(variables, self._targets)
        self._likeliest = {
            f"likeliest({variables.names[at]})": variables.labels[at].values
            for at in self._targets
            if likeliest
        }
        self._reader: CaseReader | None = None
        self._scores: RowScores | None = None
        self._model_log_z: float | None = None
        self.rows = self.failed = 0
        self.numbers_per_row = len(self._headings) + len(self._likeliest) + 1

    def score(self, frame: Any, unreadable: Mapping[int, str] | None = None, rows_in_all: int = 0) -> Any:
        """One row out for each row in. `unreadable` has the rows that a file's reader has already faulted."""
        names = column_names(frame)
        require_for_answer(
            8 * len(frame) * self.numbers_per_row,
            self._planner.settings.memory,
            f"The result for {len(frame):,} rows",
            "Score the table in parts, or raise the budget with memory=.",
        )
        reader = self._reader = self._reader or CaseReader(self.matcher, names, self._targets)
        states, reasons, status = reader.read_part(frame, unreadable)

        if self._scores is None or self.rows == 0:
            columns, rows = list(reader.evidence.values()), max(len(frame), rows_in_all)
            self._scores = RowScores(self._planner, columns, self._targets, rows)
        scores = self._scores.of(states, status == 0)
        log_z, probabilities = scores[0], scores[1:]
        status[(status == 0) & (log_z == -np.inf)] = len(reasons)
        reasons.append("impossible evidence")
        probabilities[:, status != 0], log_z[status != 0] = np.nan, np.nan
        self.rows, self.failed = self.rows + len(frame), self.failed + int(np.count_nonzero(status))

        log_evidence = log_z - self._own_log_z()
        log_evidence[(states == UNOBSERVED).all(axis=0) & np.isfinite(log_evidence)] = (
            0  # And not rounding error.
        )
        numbers = dict(zip(self._headings, probabilities, strict=True)) | {"log_evidence": log_evidence}
        labels, start = dict[str, Coded](), 0
        for heading, own in self._likeliest.items():
            best, start = probabilities[start : start + len(own)].argmax(axis=0), start + len(own)
            labels[heading] = storable(heading, own, library_of(frame)), np.where(status == 0, best, -1)
        labels["status"] = reasons, status
        carried = carried_columns(names, reader.evidence, {*numbers, *labels})
        return with_results(frame, carried, numbers, labels)

    def _own_log_z(self) -> float:
        if self._model_log_z is None:
            planner, settings = self._planner, self._planner.settings
            if not planner.model.is_bayesian:
                planner = planner.quick()
                planner.general_job()  # It is remembered, so it must be planned under the full limits.
            brief = settings._replace(work_limit=settings.work_limit * _OWN_Z_SHARE, progress=None)
            try:
                self._model_log_z = planner.under(brief).log_z()
            except TooWideError:
                warnings.warn(
                    "log_evidence is left empty, because the model's own Z is too wide to compute in a "
                    "sixtieth of the work limit; work_limit= raises that",
                    stacklevel=4,
                )
                self._model_log_z = np.nan
        return self._model_log_z


def probability_headings(variables: Variables, targets: Iterable[int]) -> list[str]:
    """The name of a column for each label of some variables."""
    headings = [
        f"P({variables.names[at]}={label})" for at in targets for label in variables.labels[at].values
    ]
    if len(set(headings)) < len(headings):
        raise ModelError("two labels of the targets are spelled alike, so their columns would have one name")
    return headings


def carried_columns(
    names: list[Any], evidence: Collection[int], results: Collection[str]
) -> list[tuple[int, Any]]:
    """The columns that are not evidence, each with a name that no result has."""
    taken = {*names, *results, "status"}
    return [
        (column, _unused(f"input_{name}", taken) if name in results or name == "status" else name)
        for column, name in enumerate(names)
        if column not in evidence
    ]


def _unused(name: str, taken: set[Any]) -> str:
    return _unused(f"input_{name}", taken) if name in taken else name
