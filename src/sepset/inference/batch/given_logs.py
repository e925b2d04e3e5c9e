"""The logs that a caller gives for a batch, in the order that the runner takes, and their gradients."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.model.model import Arrays
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import ModelError, listing

# One array laid out as `model.log_entries`, or an array for each range or tuple of factor numbers.
LogEntries: TypeAlias = ArrayLike | Mapping[Any, ArrayLike]

# A NumPy scalar, so that narrower floats are widened to be compared with it.
_LARGEST = np.finfo(np.float64).max


class FlatLayout:
    """Each member has its own logs for every factor, along the last axis of one array."""

    def __init__(self, arrays: Arrays, shape: tuple[int, ...], subject: str) -> None:
        self._arrays, self._starts = arrays, starts_of(arrays.tables.sizes)
        if not shape:
            raise ModelError("log_entries must be an array with the entries on its last axis")
        self._require_length(shape[-1], subject)
        # The shape of the batch, where each factor's entries begin, and how many entries there are.
        self.shape, self.value_starts = shape[:-1], self._starts[:-1]
        self.own = self.given = self.entries = shape[-1]

    def logs(self, given: NDArray[Any], shape: tuple[int, ...]) -> tuple[NDArray[Any], Floats]:
        """A row for each member of a batch of some shape, and the shared logs, of which there are none."""
        if (first := _first_invalid(given)) is not None:
            member, entry = divmod(first, self.own)
            raise _invalid(member_name(member, self.shape), given.flat[first], self._place(entry))
        return np.broadcast_to(given, (*shape, self.own)).reshape(math.prod(shape), self.own), np.empty(0)

    def gradients(self, shape: tuple[int, ...], rows: Floats, summed: Floats) -> Any:
        """The gradient in the caller's form."""
        return rows.reshape(*shape, self.own)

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
    """The factors of one key, and the shape of its array."""

    factors: Ints
    shape: tuple[int, ...]
    # The array's axes for the members.
    members: tuple[int, ...]
    # One member's tables. The first axis has length 1 if the factors share a table.
    tables: tuple[int, ...]

    @property
    def is_shared(self) -> bool:
        return math.prod(self.members) == 1


class GroupedLayout:
    """An array for each group of factors, which members or factors may share. Others keep their numbers.

    The entries that are each member's `own` come first, then the other `given` ones, and then the model's.
    """

    def __init__(self, arrays: Arrays, shapes: Mapping[Any, tuple[int, ...]]) -> None:
        tables, self._shapes = arrays.tables, shapes
        # A key may have no factors, as for the edges of a chain of one.
        groups = {
            key: _group(arrays, key, shape) for key, shape in shapes.items() if key not in ((), range(0))
        }
        self._groups = dict(sorted(groups.items(), key=lambda item: item[1].is_shared))
        try:
            self.shape = np.broadcast_shapes(*(each.members for each in groups.values()))
        except ValueError:
            found = listing([each.members for each in groups.values()])
            raise ModelError(f"the arrays of log_entries are for batches of unlike shapes: {found}") from None
        self.own = sum(math.prod(each.tables) for each in groups.values() if not each.is_shared)
        self.value_starts, self.given, uses = np.empty_like(tables.sizes), 0, np.zeros_like(tables.sizes)
        for factors, _, _, (count, *table) in self._groups.values():
            self.value_starts[factors] = self.given + math.prod(table) * np.arange(count)
            self.given += count * math.prod(table)
            np.add.at(uses, factors, 1)
        if uses.max(initial=0) > 1:
            raise ModelError(f"log_entries has {_factor(arrays, int(uses.argmax()))} more than once")
        rest = tables.select(uses == 0).compacted()
        self.value_starts[uses == 0], self._rest = self.given + rest.value_starts, rest.log_values()
        self.entries = self.given + len(self._rest)

    def logs(self, given: Mapping[Any, NDArray[Any]], shape: tuple[int, ...]) -> tuple[NDArray[Any], Floats]:
        """A row of its own logs for each member of a batch of some shape, and the shared logs."""
        own, shared, count = [], [], math.prod(shape)
        for key, group in self._groups.items():
            logs, needed = given[key], (group.members if group.is_shared else shape) + group.tables
            if (first := _first_invalid(logs)) is not None:
                place = str(list(map(int, np.unravel_index(first, logs.shape))))
                raise _invalid(_name_of(key), logs.flat[first], place)
            logs = logs if logs.size == math.prod(needed) else np.broadcast_to(logs, needed)
            if group.is_shared:
                shared.append(logs)
            else:
                own.append(logs.reshape(count, math.prod(group.tables)))
        rows = own[0] if len(own) == 1 else np.hstack([np.empty((count, 0)), *own])
        return rows, np.concatenate([*shared, self._rest], axis=None, dtype=np.float64)

    def gradients(self, shape: tuple[int, ...], rows: Floats, summed: Floats) -> Any:
        """For each key, the gradient of the members' total, in the shape of its array."""
        found = {key: None if key in self._groups else np.zeros(own) for key, own in self._shapes.items()}
        for key, group in self._groups.items():
            size = math.prod(group.tables)
            if group.is_shared:
                gradient, summed = summed[:size].reshape(group.members + group.tables), summed[size:]
            else:
                gradient, rows = rows[:, :size].reshape(shape + group.tables), rows[:, size:]
            found[key] = summed_to(gradient, group.shape)
        return found


def as_arrays(arrays: Arrays, log_entries: LogEntries) -> tuple[Any, Hashable]:
    """Logs in either form as arrays of real numbers, and all that their layout depends on."""
    if isinstance(log_entries, Mapping):
        given = {key: _real(logs, key) for key, logs in log_entries.items()}
        return given, (None, *((key, logs.shape) for key, logs in given.items()))
    for member, row in enumerate(log_entries) if isinstance(log_entries, list | tuple) else ():
        is_flat = isinstance(row, list | tuple | np.ndarray) and np.ndim(row[:1]) == 1
        if is_flat and len(row) != arrays.tables.sizes.sum():  # NumPy would not say which row is short.
            FlatLayout(arrays, (len(row),), member_name(member, (member + 1,)))
    logs = _real(log_entries)
    return logs, logs.shape


def layout_of(arrays: Arrays, given: Any) -> FlatLayout | GroupedLayout:
    """Check the shapes of what `as_arrays` gave against a model."""
    if isinstance(given, dict):
        return GroupedLayout(arrays, {key: logs.shape for key, logs in given.items()})
    return FlatLayout(arrays, given.shape, "each member" if given.ndim > 1 else "log_entries")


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


def _group(arrays: Arrays, key: Any, shape: tuple[int, ...]) -> _Group:
    tables, name = arrays.tables, _name_of(key)
    is_tuple = isinstance(key, tuple) and all(type(at) is int or isinstance(at, np.integer) for at in key)
    if not (is_tuple or isinstance(key, range)):
        raise ModelError(f"the key of {name} must be a range or a tuple of factor numbers, such as (0,)")
    if (wrong := next((at for at in key if not 0 <= at < len(tables.sizes)), None)) is not None:
        raise ModelError(f"{name} names factor {wrong}, and the model has {len(tables.sizes):,} factors")
    table = _shape_of(arrays, key[0])
    if (other := next((at for at in key if _shape_of(arrays, at) != table), None)) is not None:
        raise ModelError(
            f"the factors of {name} must have one shape, but {_factor(arrays, key[0])} has {table} "
            f"and {_factor(arrays, other)} has {_shape_of(arrays, other)}"
        )
    needed = (len(key), *table)
    padded = (1,) * (len(needed) - len(shape)) + shape
    members, last = padded[: -len(needed)], padded[-len(needed) :]
    if any(length not in (1, full) for length, full in zip(last, needed, strict=True)):
        raise ModelError(
            f"{name} has shape {shape}, which does not broadcast to (members, factors, *table), "
            f"that is (..., {', '.join(map(str, needed))})"
        )
    return _Group(np.array(key, np.int64), shape, members, (last[0], *table))


def _name_of(key: Any) -> str:
    return f"log_entries[{key!r}]" if len(repr(key)) <= 40 else f"log_entries[{key!r:.40}...]"


def _real(values: Any, *key: Any) -> NDArray[Any]:
    """The numbers in their own type, since blocks of them are converted as they are run."""
    try:
        logs = np.asarray(values)
        if logs.dtype.kind not in "iuf" or (logs is not values and np.ma.is_masked(values)):
            raise ValueError("some are masked" if logs.dtype.kind in "iuf" else f"it holds {logs.dtype}")
    except ValueError as error:
        name = _name_of(*key) if key else "log_entries"
        raise ModelError(f"{name} must be a rectangular array of real numbers: {error}") from None
    return logs


def _first_invalid(logs: NDArray[Any]) -> int | None:
    return None if logs.max(initial=0) <= _LARGEST else int(np.argmin(logs <= _LARGEST))


def _invalid(subject: str, value: Any, place: str) -> ModelError:
    return ModelError(f"{subject} has {value!s} at {place}; a log must be a finite double, or -inf for zero")


def _shape_of(arrays: Arrays, factor: int) -> tuple[int, ...]:
    return tuple(arrays.variables.cardinalities[arrays.tables.scope(factor)].tolist())


def _factor(arrays: Arrays, factor: int) -> str:
    return f"factor {factor}, over ({listing(arrays.variables.named(arrays.tables.scope(factor)))})"
