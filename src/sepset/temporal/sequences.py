"""Columns of evidence over time, with each sequence's rows together."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from sepset.cases.cells import UNOBSERVED
from sepset.cases.reader import LOGGER
from sepset.model.frames import Coded
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts, starts_of
from sepset.runtime.errors import EvidenceError
from sepset.temporal.layout import Columns
from sepset.temporal.records import Rows
from sepset.temporal.template import Template


class Sequences(NamedTuple):
    """Sequences end to end. `order` has each row's place as it was given, or is None if that is its own.

    `ids` is None if there is one sequence and it has no name. A static variable's state is in every row of
    its sequence, and `not_yet_seen` flags, for its column, any rows before the first that observes it.
    """

    columns: Columns
    starts: Ints
    states: SmallInts
    logs: Floats
    ids: tuple[Any, ...] | None = None
    order: Ints | None = None
    unused_columns: tuple[Any, ...] = ()
    not_yet_seen: Mapping[int, Flags] = {}

    def rows(self) -> Rows:
        """What the kernels read."""
        return Rows(self.starts, self.states.reshape(-1), self.states.shape[1], self.logs)

    def states_of(self, variable: int) -> SmallInts:
        """The column of a variable that has one."""
        return self.states[:, self.columns.states.index(variable)]

    def only(self, sequence: int) -> "Sequences":
        """One of the sequences."""
        first, last = self.starts[sequence : sequence + 2].tolist()
        ids = self.ids and self.ids[sequence : sequence + 1]
        return Sequences(
            self.columns, np.array([0, last - first]), self.states[first:last], self.logs[first:last], ids
        )

    def as_seen(self) -> "Sequences":
        """With a gap for each static variable until it is observed, which is all that a filter may know."""
        if not self.not_yet_seen:
            return self
        states = self.states.copy()
        for column, rows in self.not_yet_seen.items():
            states[rows, column] = UNOBSERVED
        return self._replace(states=states)

    def extended(self, steps: int, static: Collection[int]) -> "Sequences":
        """With so many steps after each sequence, at which only the `static` variables are still observed."""
        places = np.repeat(self.starts[1:], steps)
        later = np.where([at in static for at in self.columns.states], self.states[places - 1], UNOBSERVED)
        states, logs = np.insert(self.states, places, later, 0), np.insert(self.logs, places, 0.0, 0)
        return Sequences(
            self.columns, self.starts + steps * np.arange(len(self.starts)), states, logs, self.ids
        )

    def as_given(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Something for each row, in the order that the rows were given in."""
        if self.order is None:
            return rows
        restored = np.empty_like(rows)
        restored[self.order] = rows
        return restored

    def steps_of(self, rows: Ints) -> Ints:
        """Each row's number within its sequence."""
        return np.asarray(rows - self.starts[self.starts.searchsorted(rows, "right") - 1])

    def place(self, row: int) -> str:
        """A row's step and sequence, in words."""
        sequence = int(self.starts.searchsorted(row, "right")) - 1
        named = "" if self.ids is None else f" of sequence {self.ids[sequence]!r}"
        return f"step {row - self.starts[sequence]}{named} (counting from 0)"


def group(
    template: Template,
    states: Mapping[int, SmallInts | int],
    logs: Mapping[int, Floats],
    ids: Coded | None,
    name_row: Callable[[int], str],
) -> Sequences:
    """Sequences from columns. Each keeps the order of its rows, and they are in order of first appearance."""
    count = _common_length(template, states, logs, ids)
    observed, soft = tuple(sorted(states)), tuple(sorted(logs))
    table = np.empty((count, len(observed)), np.int32)
    for column, variable in enumerate(observed):
        table[:, column] = states[variable]
    weights = np.hstack([np.empty((count, 0)), *(logs[variable] for variable in soft)])
    sequences = Sequences(Columns(observed, soft), np.array([0, count]), table, weights)
    if ids is not None:
        sequences = _by_id(sequences, *ids, name_row)
    not_yet_seen = {
        column: _spread_static(sequences, column, template.variables.names[variable])
        for column, variable in enumerate(observed)
        if variable in template.static
    }
    return sequences._replace(not_yet_seen={at: rows for at, rows in not_yet_seen.items() if rows.any()})


def _common_length(
    template: Template, states: Mapping[int, SmallInts | int], logs: Mapping[int, Floats], ids: Coded | None
) -> int:
    names = template.variables.names
    lengths = {repr(names[at]): len(column) for at, column in states.items() if not isinstance(column, int)}
    lengths |= {f"the likelihoods of {names[at]!r}": len(rows) for at, rows in logs.items()}
    lengths |= {} if ids is None else {"the sequence ids": len(ids[1])}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{length:,} for {name}" for name, length in lengths.items())
        raise EvidenceError(f"the numbers of steps differ: {counts}. Write None for a gap")
    if not any(lengths.values()):
        raise EvidenceError(
            "there are no steps. For steps with no observation, give a variable a list of None"
        )
    return max(lengths.values())


def _by_id(
    sequences: Sequences, values: Any, codes: NDArray[Any], name_row: Callable[[int], str]
) -> Sequences:
    """Ids that are equal are one sequence, whatever their types and the spaces around them."""
    firsts: dict[Any, int] = {}
    values = [normalize("NFC", value.strip()) if isinstance(value, str) else value for value in values]
    same = [-1 if _is_blank(value) else firsts.setdefault(value, at) for at, value in enumerate(values)]
    _report_lookalikes(firsts)
    codes = np.array([*same, -1])[codes]
    if (codes < 0).any():
        raise EvidenceError(f"{name_row(int((codes < 0).argmax()))} does not say which sequence it is of")
    runs = codes[np.flatnonzero(np.diff(codes, prepend=-1))]
    met = runs[np.sort(np.unique(runs, return_index=True)[1])]
    ranks = np.empty(len(values), np.int64)
    ranks[met] = np.arange(len(met))
    codes = ranks[codes]
    sequences = sequences._replace(starts=starts_of(np.bincount(codes)), ids=tuple(values[at] for at in met))
    if len(runs) == len(met):
        return sequences
    order = np.argsort(codes, kind="stable")
    return sequences._replace(states=sequences.states[order], logs=sequences.logs[order], order=order)


def _report_lookalikes(ids: Iterable[Any]) -> None:
    """They stay apart, since in many codes letter case counts."""
    met: dict[str, Any] = {}
    for own in ids:
        if (other := met.setdefault(normalize("NFKC", str(own)).casefold().rstrip("."), own)) is not own:
            LOGGER.warning("%r and %r are two sequences; if they are one, spell its id one way", other, own)
            return


def _is_blank(value: Any) -> bool:
    """NaN, NaT and pandas' NA are not equal to themselves, and the last has no truth value."""
    return value is None or str(value) in ("", "<NA>") or bool(value != value)


def _spread_static(sequences: Sequences, column: int, name: Name) -> Flags:
    """Give a static variable its state throughout each sequence. Returns the rows before it is observed."""
    states, starts = sequences.states[:, column], sequences.starts
    spread = np.repeat(np.maximum.reduceat(states, starts[:-1]), np.diff(starts))
    if (differs := (states != spread) & (states != UNOBSERVED)).any():
        raise EvidenceError(
            f"{name!r} is static, but its label at {sequences.place(int(differs.argmax()))} differs from "
            "that at another step"
        )
    latest = np.maximum.accumulate(np.where(states == UNOBSERVED, -1, np.arange(len(states))))
    states[:] = spread
    return np.asarray((spread != UNOBSERVED) & (latest < np.repeat(starts[:-1], np.diff(starts))))
