"""The logs that a caller gives for a batch, laid out as the runner takes them, and their gradients laid back."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.model.model import Arrays
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import ModelError, listing

# One array laid out as `model.log_entries`, or an array for each range or tuple of factor numbers.
LogEntries: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]

# A NumPy scalar, so that narrower floats are widened to be compared with it.
_LARGEST = np.finfo(np.float64).max


class FlatLogs:
    """Each member has its own logs for every factor. `tables` is their layout, with every log zero."""

    def __init__(self, arrays: Arrays, log_entries: Any) -> None:
        self._arrays, self._starts = arrays, starts_of(arrays.tables.sizes)
        self._logs = self._checked(log_entries)
        self.shape: tuple[int, ...] = self._logs.shape[:-1]
        self.value_starts, self.shared = self._starts[:-1], np.empty(0)
        self.own = self.given = int(self._starts[-1])

    def own_logs(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """A row for each member of a batch of some shape, in the type that was given."""
        return np.broadcast_to(self._logs, (*shape, self.own)).reshape(math.prod(shape), self.own)

    def gradients(self, shape: tuple[int, ...], rows: Floats, summed: Floats) -> Any:
        """The gradient in the caller's form."""
        return rows.reshape(*shape, self.own)

    def _checked(self, log_entries: Any) -> NDArray[Any]:
        if isinstance(log_entries, list | tuple):
            for member, row in enumerate(log_entries):
                if isinstance(row, list | tuple | np.ndarray) and len(row) and np.ndim(row[0]) == 0:
                    self._require_length(len(row), member_name(member, (member + 1,)))
        logs = _real(log_entries, "log_entries")
        if logs.ndim == 0:
            raise ModelError("log_entries must be an array with the entries on its last axis")
        self._require_length(logs.shape[-1], "each member" if logs.ndim > 1 else "log_entries")
        if (first := _first_invalid(logs)) is not None:
            member, entry = divmod(first, logs.shape[-1])
            raise _invalid(member_name(member, logs.shape[:-1]), logs.flat[first], self._place(entry))
        return logs

    def _require_length(self, length: int, subject: str) -> None:
        needed, factors = int(self._starts[-1]), len(self._starts) - 1
        if length < needed:
            fault = f"the first that is missing is {self._place(length)}"
        elif length > needed:
            fault = "they run past " + (
                _factor(self._arrays, factors - 1) if needed else "a model with no factors"
            )
        else:
            return
        raise ModelError(f"{subject} has {length:,} entries, and model.log_entries has {needed:,}: {fault}")

    def _place(self, entry: int) -> str:
        factor = int(self._starts.searchsorted(entry, "right")) - 1
        index = np.unravel_index(entry - self._starts[factor], _shape_of(self._arrays, factor))
        return f"entry {entry}, which is {list(map(int, index))} of {_factor(self._arrays, factor)}"


class _Group(NamedTuple):
    """The logs of the factors of one key."""

    factors: Ints
    given: NDArray[Any]
    # The axes of the members as given, and then one for the tables, which has length 1 if the factors share one.
    members: tuple[int, ...]
    tables: tuple[int, ...]

    @property
    def is_shared(self) -> bool:
        return math.prod(self.members) == 1


class LogsByFactors:
    """Logs for some groups of factors, which members or factors may share. The others keep the model's numbers.

    The entries that are each member's `own` come first, then the other `given` ones, and then the model's.
    """

    def __init__(self, arrays: Arrays, log_entries: Mapping[Any, ArrayLike]) -> None:
        tables, self._keys = arrays.tables, list(log_entries)
        groups = {key: _group(arrays, key, logs) for key, logs in log_entries.items()}
        self._groups = dict(sorted(groups.items(), key=lambda item: item[1].is_shared))
        uses = np.bincount(
            np.concatenate([tables.sizes[:0], *(each.factors for each in groups.values())]),
            None,
            len(tables.sizes),
        )
        if uses.max(initial=0) > 1:
            raise ModelError(f"log_entries has {_factor(arrays, int(uses.argmax()))} more than once")
        try:
            self.shape = np.broadcast_shapes(*(each.members for each in groups.values()))
        except ValueError:
            shapes = listing([each.members for each in groups.values()])
            raise ModelError(
                f"the arrays of log_entries are for batches of different shapes: {shapes}"
            ) from None

        self.value_starts, self.own, self.given = np.empty_like(tables.value_starts), 0, 0
        for factors, _, _, (count, *table) in self._groups.values():
            self.value_starts[factors] = self.given + math.prod(table) * np.arange(count)
            self.given += count * math.prod(table)
        self.own = sum(math.prod(each.tables) for each in groups.values() if not each.is_shared)
        rest: Tables = tables.select(uses == 0).compacted()
        self.value_starts[uses == 0] = self.given + rest.value_starts
        shared = [
            np.broadcast_to(each.given, each.members + each.tables)
            for each in self._groups.values()
            if each.is_shared
        ]
        self.shared = np.concatenate([*shared, rest.log_values()], axis=None, dtype=np.float64)

    def own_logs(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """A row for each member of a batch of some shape."""
        count = math.prod(shape)
        parts = [
            np.broadcast_to(each.given, shape + each.tables).reshape(count, math.prod(each.tables))
            for each in self._groups.values()
            if not each.is_shared
        ]
        return parts[0] if len(parts) == 1 else np.hstack([np.empty((count, 0)), *parts])

    def gradients(self, shape: tuple[int, ...], rows: Floats, summed: Floats) -> Any:
        """For each key, the gradient of the members' total, in the shape of its array."""
        found = {}
        for key, group in self._groups.items():
            size = math.prod(group.tables)
            if group.is_shared:
                gradient, summed = summed[:size].reshape(group.members + group.tables), summed[size:]
            else:
                gradient, rows = rows[:, :size].reshape(shape + group.tables), rows[:, size:]
            found[key] = summed_to(gradient, group.given.shape)
        return {key: found[key] for key in self._keys}


def logs_given(arrays: Arrays, log_entries: LogEntries) -> FlatLogs | LogsByFactors:
    """Check logs in either form against a model."""
    if isinstance(log_entries, Mapping):
        return LogsByFactors(arrays, log_entries)
    return FlatLogs(arrays, log_entries)


def summed_to(gradient: Floats, shape: tuple[int, ...]) -> Floats:
    """The gradient by an array of some shape, from that by what it was broadcast to."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length != gradient.shape[axis])
    return np.asarray(gradient.sum(axes) if axes else gradient).reshape(shape)


def member_name(member: int, shape: tuple[int, ...]) -> str:
    """A member of a batch of some shape, as messages call it."""
    if not shape:
        return "log_entries"
    return f"member {member if len(shape) == 1 else tuple(map(int, np.unravel_index(member, shape)))}"


def _group(arrays: Arrays, key: Any, log_entries: ArrayLike) -> _Group:
    (variables, tables), name = arrays, f"log_entries[{_shortened(key)}]"
    if not isinstance(key, range) and not (
        isinstance(key, tuple) and all(isinstance(at, Integral) and not isinstance(at, bool) for at in key)
    ):
        raise ModelError(
            f"a key of log_entries must be a range or a tuple of factor numbers, not {_shortened(key)}"
        )
    for number in (key[0], key[-1]) if isinstance(key, range) and key else key:
        if not 0 <= number < len(tables.sizes):
            raise ModelError(f"{name} names factor {number}, and the model has {len(tables.sizes):,} factors")
    factors, logs = np.array(key, np.int64), _real(log_entries, name)
    if not len(factors):  # As for the edges of a chain of one.
        return _Group(factors, logs, (), (0, *logs.shape[logs.shape[:1] == (0,) :]))
    table, own = _shape_of(arrays, factors[0]), tables.take(factors)
    lengths = variables.cardinalities[own.scopes]
    if (np.diff(own.scope_starts) != len(table)).any() or (
        lengths.reshape(len(factors), len(table)) != table
    ).any():
        other = next(at for at in key if _shape_of(arrays, at) != table)
        raise ModelError(
            f"the factors of {name} must have one shape, but {_factor(arrays, key[0])} has {table} "
            f"and {_factor(arrays, other)} has {_shape_of(arrays, other)}"
        )
    needed = (len(factors), *table)
    padded = (1,) * (len(needed) - logs.ndim) + logs.shape
    members, last = padded[: -len(needed)], padded[-len(needed) :]
    if any(length not in (1, full) for length, full in zip(last, needed, strict=True)):
        raise ModelError(
            f"{name} has shape {logs.shape}, which does not broadcast to (members, factors, *table), "
            f"that is (..., {', '.join(map(str, needed))})"
        )
    if (first := _first_invalid(logs)) is not None:
        raise _invalid(name, logs.flat[first], str(list(map(int, np.unravel_index(first, logs.shape)))))
    return _Group(factors, logs, members, (last[0], *table))


def _shortened(key: Any) -> str:
    return repr(key) if len(repr(key)) <= 40 else f"{key!r:.40}..."


def _real(values: Any, name: str) -> NDArray[Any]:
    """The numbers in their own type, since blocks of them are converted as they are run."""
    try:
        logs = np.asarray(values)
    except ValueError as error:
        raise ModelError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if logs.dtype.kind not in "iuf" or np.ma.is_masked(values):
        raise ModelError(f"{name} must be an array of real numbers, none masked")
    return logs


def _first_invalid(logs: NDArray[Any]) -> int | None:
    return None if logs.max(initial=0) <= _LARGEST else int(np.argmin(logs <= _LARGEST))


def _invalid(subject: str, value: Any, place: str) -> ModelError:
    return ModelError(f"{subject} has {value!s} at {place}; a log must be a finite double, or -inf for zero")


def _shape_of(arrays: Arrays, factor: int) -> tuple[int, ...]:
    return tuple(arrays.variables.cardinalities[arrays.tables.scope(factor)].tolist())


def _factor(arrays: Arrays, factor: int) -> str:
    return f"factor {factor}, over ({listing(arrays.variables.named(arrays.tables.scope(factor)))})"
