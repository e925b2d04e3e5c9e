"""Columns of evidence over time, with each sequence's rows together."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.cells import UNOBSERVED
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts
from sepset.runtime.errors import EvidenceError
from sepset.temporal.program_arrays import StepRows
from sepset.temporal.program_layout import Columns
from sepset.temporal.template import Template


class Sequences(NamedTuple):
    """Sequences end to end. `order` has each row's place as it was given, or is None if that is its own.

    `ids` is None if there is one sequence and it has no name. A static variable's state is in every row of
    its sequence, and `not_yet_seen` flags, for its column, any rows before the first that observes it.
    `values` has the measurements of some real variables, whose densities are among the `logs`.
    """

    columns: Columns
    starts: Ints
    states: SmallInts
    logs: Floats
    ids: tuple[Any, ...] | None = None
    order: Ints | None = None
    unused_columns: tuple[Any, ...] = ()
    not_yet_seen: Mapping[int, Flags] = {}
    values: Mapping[int, Floats] = {}

    @property
    def longest(self) -> int:
        """The most steps in one sequence."""
        return int(np.diff(self.starts).max())

    def rows(self) -> StepRows:
        """What the kernels read."""
        return StepRows(self.starts, self.states.reshape(-1), self.states.shape[1], self.logs)

    def states_of(self, variable: int) -> SmallInts:
        """The column of a variable that has one."""
        return self.states[:, self.columns.states.index(variable)]

    def only(self, sequence: int) -> "Sequences":
        """One of the sequences."""
        first, last = self.starts[sequence : sequence + 2].tolist()
        ids = self.ids and self.ids[sequence : sequence + 1]
        return Sequences(
            self.columns,
            np.array([0, last - first]),
            self.states[first:last],
            self.logs[first:last],
            ids,
            values={at: own[first:last] for at, own in self.values.items()},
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

    def with_logs(self, parts: Iterable[tuple[int, Floats]]) -> "Sequences":
        """With these log-likelihoods in place of its own. Those of one variable are added up."""
        logs: dict[int, Floats] = {}
        for variable, own in parts:
            logs[variable] = logs[variable] + own if variable in logs else own
        joined = (
            next(iter(logs.values())) if len(logs) == 1 else np.hstack([self.logs[:, :0], *logs.values()])
        )
        return self._replace(
            columns=Columns(self.columns.states, tuple(logs)), logs=np.ascontiguousarray(joined)
        )

    def on_carriers(self, template: Template, kept: Collection[int] = ()) -> "Sequences":
        """A copy with the densities of real variables, unless `kept`, on their carriers, for speed."""
        if not self.values:
            return self
        soft = self.columns.logs
        parts = np.split(self.logs, np.cumsum(template.variables.cardinalities[list(soft)])[:-1], axis=1)
        places = (template.carrier(at) if at in self.values and at not in kept else at for at in soft)
        return self.with_logs(zip(places, parts, strict=True))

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
    states: Mapping[int, SmallInts],
    logs: Mapping[int, Floats],
    values: Mapping[int, Floats],
    starts: Ints,
    ids: tuple[Any, ...] | None,
    order: Ints | None,
) -> Sequences:
    """Sequences from each variable's column. The other arguments are the fields of those names."""
    observed, soft, rows = tuple(sorted(states)), tuple(sorted(logs)), slice(None) if order is None else order
    table = np.empty((starts[-1], len(observed)), np.int32)
    for column, variable in enumerate(observed):
        table[:, column] = states[variable][rows]
    weights = np.hstack([np.empty((starts[-1], 0)), *(logs[variable][rows] for variable in soft)])
    measured = {variable: own[rows] for variable, own in values.items()}
    sequences = Sequences(Columns(observed, soft), starts, table, weights, ids, order, values=measured)
    not_yet_seen = {
        column: _spread_static(sequences, column, template.variables.names[variable])
        for column, variable in enumerate(observed)
        if variable in template.static
    }
    return sequences._replace(not_yet_seen={at: rows for at, rows in not_yet_seen.items() if rows.any()})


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
