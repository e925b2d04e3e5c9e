"""The members of a batch, each a set of tables with its evidence, checked against a model."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.model.evidence import NO_EVIDENCE, Evidence, Findings, resolve
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import EvidenceError, ModelError, listing

BatchFindings: TypeAlias = Findings | Sequence["BatchFindings"] | None

# A NumPy scalar, so that narrower floats are widened to be compared with it.
_LARGEST = np.finfo(np.float64).max
_ONE_OR_EACH = "give one mapping for all the members, or a list with a mapping for each"


class Members:
    """A batch of some `shape`, numbered in C order. `tables` are the model's, end to end.

    Either all members have the `shared` evidence, or each has its own, which is about the `columns`.
    """

    def __init__(
        self, variables: Variables, tables: Tables, log_entries: ArrayLike, evidence: BatchFindings
    ) -> None:
        self._variables, self._tables = variables, tables
        logs = self._checked(log_entries)
        self.shape: tuple[int, ...] = logs.shape[:-1]
        self.shared, self._own = NO_EVIDENCE, []
        if _is_list(evidence):
            self._own = self._resolve_each(evidence)
        else:
            self.shared = self._resolve_shared(evidence)
        self.count = math.prod(self.shape)
        self.logs = np.broadcast_to(logs, (*self.shape, logs.shape[-1])).reshape(self.count, logs.shape[-1])
        self.columns: Ints = np.array(sorted({at for own in self._own for at in own.variables()}), np.int64)

    def evidence(self, member: int) -> Evidence:
        """All that is known in one member."""
        return self._own[member] if self._own else self.shared

    def write_indicators(self, members: Ints, logs: Floats) -> None:
        """For each of some members, a column with -inf at each state of the `columns` that it rules out."""
        counts = self._variables.cardinalities[self.columns]
        starts = np.zeros(len(self._variables), np.int64)
        starts[self.columns] = starts_of(counts)[:-1]
        for column, member in zip(logs.T, members.tolist(), strict=True):
            evidence, is_known = self._own[member], np.zeros(len(starts), np.bool_)
            is_known[evidence.variables()] = True
            column[:] = np.where(is_known[self.columns], -np.inf, 0).repeat(counts)
            column[starts[list(evidence.observed)] + np.fromiter(evidence.observed.values(), np.int64)] = 0
            for variable, states in evidence.one_of.items():
                column[starts[variable] + states] = 0

    def _checked(self, log_entries: ArrayLike) -> NDArray[Any]:
        """The entries in their own type, since blocks of them are converted as they are run."""
        try:
            logs = np.asarray(log_entries)
        except ValueError as error:
            for member, row in enumerate(log_entries):  # type: ignore[arg-type]
                if isinstance(row, Sequence | np.ndarray) and np.array(row, object).ndim == 1:
                    self._require_length(len(row), _named(member, (member + 1,)))
            raise ModelError(f"log_entries must be a rectangular array of real numbers: {error}") from None
        if logs.dtype.kind not in "iuf" or logs.ndim == 0 or np.ma.is_masked(log_entries):
            raise ModelError(
                "log_entries must be an array of real numbers, none masked, with the entries on its last axis"
            )
        self._require_length(logs.shape[-1], "each member" if logs.ndim > 1 else "log_entries")
        if not logs.max(initial=0) <= _LARGEST:
            first = int(np.argmin(logs <= _LARGEST))
            member, entry = divmod(first, logs.shape[-1])
            raise ModelError(
                f"{_named(member, logs.shape[:-1])} has {logs.flat[first]!s} at {self._place(entry)}; "
                "a log must be a finite double, or -inf for zero"
            )
        return logs

    def _require_length(self, length: int, subject: str) -> None:
        sizes, needed = self._tables.sizes, len(self._tables.values)
        if length < needed:
            fault = f"the first that is missing is {self._place(length)}"
        elif length > needed:
            fault = "they run past " + (self._factor(len(sizes) - 1) if needed else "a model with no factors")
        else:
            return
        raise ModelError(f"{subject} has {length:,} entries, and model.log_entries has {needed:,}: {fault}")

    def _place(self, entry: int) -> str:
        factor = int(self._tables.value_starts.searchsorted(entry, "right")) - 1
        shape = self._variables.cardinalities[self._tables.scope(factor)]
        index = np.unravel_index(entry - self._tables.value_starts[factor], shape)
        return f"entry {entry}, which is {list(map(int, index))} of {self._factor(factor)}"

    def _factor(self, factor: int) -> str:
        return f"factor {factor}, over ({listing(self._variables.named(self._tables.scope(factor)))})"

    def _resolve_shared(self, findings: Any) -> Evidence:
        for name, labels in findings.items() if hasattr(findings, "items") else ():
            if self._is_column(labels):
                advice = f"{_ONE_OR_EACH}. For one of some labels, give a set"
                raise EvidenceError(f"the evidence on {name!r} may be a column of labels; {advice}")
        return resolve(self._variables, findings)

    def _is_column(self, labels: Any) -> bool:
        """A list means any one of its labels, but one as long as the batch may be one for each member."""
        if isinstance(labels, list):
            return len(labels) > 1 and len(labels) in self.shape
        return bool(getattr(labels, "ndim", 0))

    def _resolve_each(self, evidence: Any) -> list[Evidence]:
        """This widens `shape`, if the evidence has more members than the entries."""
        findings, shape = _flattened(evidence)
        resolved = []
        for member, given in enumerate(findings):
            if given is not None and not hasattr(given, "items"):
                raise EvidenceError(
                    f"the evidence of {_named(member, shape)} is of type {type(given).__name__}, "
                    f"and not a mapping from names to labels; {_ONE_OR_EACH}"
                )
            try:
                resolved.append(resolve(self._variables, given))
            except EvidenceError as error:
                raise EvidenceError(f"in {_named(member, shape)}, {error}") from None
        try:
            self.shape = np.broadcast_shapes(self.shape, shape)
        except ValueError:
            raise EvidenceError(
                f"the batch has shape {self.shape} and its evidence has shape {shape}; {_ONE_OR_EACH}"
            ) from None
        numbers = np.broadcast_to(np.arange(len(findings)).reshape(shape), self.shape)
        return [resolved[number] for number in numbers.ravel().tolist()]

    def name(self, member: int) -> str:
        """A member, as messages call it."""
        return _named(member, self.shape)


def _is_list(evidence: Any) -> bool:
    return isinstance(evidence, list | tuple) or (isinstance(evidence, np.ndarray) and evidence.ndim > 0)


def _flattened(evidence: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The items of nested lists, and their shape. NumPy would also unpack any mapping that is not a dict."""
    items, shape = list(evidence), [len(evidence)]
    while any(map(_is_list, items)):
        if not all(map(_is_list, items)) or len(set(map(len, items))) > 1:
            raise EvidenceError(f"the nested lists of evidence are not rectangular; {_ONE_OR_EACH}")
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return items, tuple(shape)


def _named(member: int, shape: tuple[int, ...]) -> str:
    if not shape:
        return "log_entries"
    return f"member {member if len(shape) == 1 else tuple(map(int, np.unravel_index(member, shape)))}"
