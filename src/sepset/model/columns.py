"""Match the columns of a table of cases to a model's variables, and read them as findings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sepset.model.cells import UNKNOWN, UNOBSERVED, CellReader
from sepset.model.frames import Coded, Pandas, library_of
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import EvidenceError, UnknownNameError, listing

# A column is suspect if its name is this much like a variable's, and this share of its cells are its labels.
_CLOSE_NAME, _MOSTLY_LABELS = 0.7, 0.5
_LEAST_SHARED_LETTERS, _LEAST_SHARED_PREFIX = 3, 4
# One with more distinct values than this beyond twice the labels is something else, such as an id.
_MOST_ODD_VALUES = 20
_ADVICE = "map a column with columns= (--column), or carry it through with ignore= (--ignore)"


def _folded(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def column_named(name: Any, names: Sequence[Any]) -> Any:
    """The one column that has a name, or failing that, has it after folding."""
    fits = [own for own in names if own == name] or [own for own in names if _folded(own) == _folded(name)]
    if len(fits) != 1:
        fault = "more than one" if fits else "no"
        raise EvidenceError(f"the table has {fault} column {name!r}; its columns are {listing(names)}")
    return fits[0]


class ColumnMatcher:
    """Finds the variable that a column's name stands for. `columns` and `ignore` overrule the name."""

    def __init__(
        self, variables: Variables, columns: Mapping[Any, Name] | None, ignore: Iterable[Any] | None
    ) -> None:
        self.variables = variables
        try:
            self.mapped = {column: variables.position(name) for column, name in (columns or {}).items()}
        except UnknownNameError as error:
            raise EvidenceError(f"in the mapping of columns, {error}") from None
        self.ignored = {ignore} if isinstance(ignore, str) else set(() if ignore is None else ignore)
        self._readers: dict[int, CellReader] = {}
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._by_folded: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(variables):
            self._by_text[str(name)].append(position)
            self._by_folded[_folded(name)].append(position)

    def candidates(self, column: Any) -> list[int]:
        """The variables that fit a name best."""
        if column in self.ignored:
            return []
        if column in self.mapped:
            return [self.mapped[column]]
        if column in self.variables:
            return [self.variables.position(column)]
        folded = _folded(column)
        return self._by_text.get(str(column).strip()) or (self._by_folded.get(folded, []) if folded else [])

    def cells(self, variable: int) -> CellReader:
        """The reader of a variable's cells."""
        if variable not in self._readers:
            self._readers[variable] = CellReader(self.variables.labels[variable])
        return self._readers[variable]

    def is_label(self, text: str) -> bool:
        """Whether any variable has a label that is spelled so."""
        return text in self._label_texts

    @cached_property
    def _label_texts(self) -> set[str]:
        return {str(label) for labels in set(self.variables.labels) for label in labels.values}

    def match(self, names: Sequence[Any]) -> dict[int, int]:
        """The variable of each column that has one."""
        if missing := [column for column in (*self.mapped, *self.ignored) if column not in names]:
            raise EvidenceError(f"the table has no column {missing[0]!r}; its columns are {listing(names)}")
        column_of: dict[int, int] = {}
        for column, name in enumerate(names):
            fits = self.candidates(name)
            if len(fits) > 1:
                raise EvidenceError(
                    f"the column {name!r} could be any of {listing(self.variables.named(fits))}; {_ADVICE}"
                )
            if fits and (earlier := column_of.setdefault(fits[0], column)) != column:
                raise EvidenceError(
                    f"the columns {names[earlier]!r} and {name!r} both stand for "
                    f"{self.variables.names[fits[0]]!r}; {_ADVICE}"
                )
        if not column_of:
            raise EvidenceError(
                f"no column is a variable: the table has {listing(names) or 'none'}, "
                f"and the model has {listing(self.variables)}"
            )
        return {column: variable for variable, column in column_of.items()}


class _NotPlainError(EvidenceError):
    """A column holds lists or other objects that no label could be."""


class Cases(NamedTuple):
    """A row of `states` for each evidence column. A case's `status` is its place in `reasons`."""

    states: SmallInts
    reasons: list[str]
    status: SmallInts


class CaseReader:
    """Reads frames that have one set of columns. The targets' own columns are not evidence.

    A `wary` reader refuses a stray column that has either a close name or the labels of a variable with no
    column. Otherwise it takes both.
    """

    def __init__(
        self, matcher: ColumnMatcher, names: Sequence[Any], targets: Collection[int], wary: bool = False
    ) -> None:
        matched, self._variables, self._names = matcher.match(names), matcher.variables, names
        self.evidence = {column: variable for column, variable in matched.items() if variable not in targets}
        claimed = {*targets, *matched.values()}
        unclaimed = {at: _folded(name) for at, name in enumerate(self._variables) if at not in claimed}
        self._suspects = {
            column: close
            for column, name in enumerate(names)
            if column not in matched and name not in matcher.ignored
            if (close := _close_to(name, unclaimed)) or (wary and unclaimed)
        }
        self._matcher, self._unclaimed, self._is_wary = matcher, unclaimed, wary

    def read(self, frame: Any) -> Cases:
        """Raises an error for what would make every answer doubtful, and gives a status for a bad cell."""
        library = library_of(frame)
        for level in frame.index.names if isinstance(library, Pandas) else ():
            if level is not None and self._unclaimed.keys() & self._matcher.candidates(level):
                raise EvidenceError(
                    f"the index {level!r} is a variable. Make it a column with reset_index(), "
                    "or take its name away with rename_axis(None) if it is not evidence"
                )
        for column, close in self._suspects.items():
            with suppress(_NotPlainError):
                coded = self.encode(frame, column)
                for variable in [*close, *(self._unclaimed if self._is_wary else ())]:
                    self._refuse_near_miss(column, variable, variable in close, coded)
        cases = Cases(
            np.empty((len(self.evidence), len(frame)), np.int32), ["ok"], np.zeros(len(frame), np.int32)
        )
        for row, (column, variable) in zip(cases.states, self.evidence.items(), strict=True):
            values, codes = self.encode(frame, column)
            states = self._matcher.cells(variable).states(values)
            if (
                isinstance(library, Pandas)
                and (lost := self._matcher.cells(variable).lost_to_pandas(states))
                and (codes < 0).any()
            ):
                raise EvidenceError(
                    f"the column {self._names[column]!r} has nulls but never its label {lost[0]!r}, which "
                    "pandas reads as null. Read the file with keep_default_na=False or, if the nulls are "
                    "real, fill them with ''"
                )
            np.array(states, np.int32).take(codes, out=row, mode="wrap")
            if UNKNOWN in states:
                bad = np.flatnonzero((row == UNKNOWN) & (cases.status == 0))
                met, which = np.unique(codes[bad], return_inverse=True)
                cases.status[bad] = len(cases.reasons) + which
                name, labels = (
                    self._variables.names[variable],
                    listing(self._variables.labels[variable].values),
                )
                cases.reasons.extend(
                    f"unknown label {values[at]!r} for {name!r}; its labels are {labels}"
                    for at in met.tolist()
                )
        return cases

    def encode(self, frame: Any, column: int) -> Coded:
        """A column's distinct values, and each cell's position among them."""
        library = library_of(frame)
        try:
            return library.encode(frame, column)
        except Exception as error:  # Each library has errors of its own for what it cannot hash.
            raise _NotPlainError(
                f"the column {self._names[column]!r} does not hold plain values: {error}"
            ) from error

    def _refuse_near_miss(self, column: int, variable: int, is_close: bool, coded: Coded) -> None:
        if len(coded[0]) > 2 * self._variables.cardinalities[variable] + _MOST_ODD_VALUES:
            return
        states = np.array(self._matcher.cells(variable).states(coded[0]))[coded[1]]
        has_labels = (states >= 0).sum() > _MOSTLY_LABELS * (states != UNOBSERVED).sum()
        if has_labels or (is_close and self._is_wary):
            name = repr(self._variables.names[variable])
            likeness = (
                f"looks like {name}{' and holds its labels' if has_labels else ', which has no column'}"
                if is_close
                else f"holds the labels of {name}, which has no column"
            )
            raise EvidenceError(
                f"the column {self._names[column]!r} is no variable, but it {likeness}; {_ADVICE}"
            )


def _close_to(column: object, names: Mapping[int, str]) -> list[int]:
    """The variables, given by their folded names, that a column's name might have been meant for."""
    folded, words = _folded(column), re.findall(r"[^\W_]+", str(column).casefold())
    likeness = SequenceMatcher(None, "", folded)

    def is_close(name: str) -> bool:
        shorter, longer = sorted((folded, name), key=len)
        if name in words or (len(shorter) >= _LEAST_SHARED_LETTERS and shorter in longer):
            return True
        if len(shorter) >= _LEAST_SHARED_PREFIX and longer.startswith(shorter[:_LEAST_SHARED_PREFIX]):
            return True
        likeness.set_seq1(name)
        return bool(shorter) and likeness.quick_ratio() >= _CLOSE_NAME and likeness.ratio() >= _CLOSE_NAME

    return [variable for variable, name in names.items() if is_close(name)]
