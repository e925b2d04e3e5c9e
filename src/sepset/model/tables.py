"""A model's factors as flat arrays."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from sepset.model.array_checks import CHILD_LAST, is_child_first
from sepset.model.factor import Factor, GateFactor, aligned, gate_in, gate_view, view
from sepset.model.gates import Gate
from sepset.model.gaussian import gaussian_over
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Floats, Ints, owned, read_only, starts_of
from sepset.runtime.errors import ModelError, TooWideError, listing
from sepset.runtime.kernels import kernel_with
from sepset.runtime.machine import unsigned
from sepset.runtime.memory import require

Item = TypeVar("Item")

_MOST_AXES = 64
HUGE_LOG = 1e6


class Tables(NamedTuple):
    """Factor f is over `scopes[scope_starts[f]:scope_starts[f + 1]]`.

    Its entries are `values[value_starts[f]:][:sizes[f]]`, last axis fastest, and are logs if `is_log[f]`.
    Factors may share entries.
    """

    scope_starts: Ints
    scopes: Ints
    value_starts: Ints
    sizes: Ints
    is_log: Flags
    values: Floats

    @classmethod
    def pack(
        cls, scopes: Sequence[Sequence[int]], tables: Sequence[Floats], is_log: Sequence[bool] | None = None
    ) -> "Tables":
        """Lay valid tables end to end. By default none is in logs."""
        sizes = np.array([table.size for table in tables], np.int64)
        return cls(
            starts_of(np.array([len(scope) for scope in scopes], np.int64)),
            np.array([variable for scope in scopes for variable in scope], np.int64),
            starts_of(sizes)[:-1],
            sizes,
            np.zeros(len(sizes), np.bool_) if is_log is None else np.array(is_log, np.bool_),
            np.concatenate([np.empty(0), *tables], axis=None),
        )

    @classmethod
    def unary(cls, variables: Ints, cardinalities: Ints, weights: Floats) -> "Tables":
        """A factor on each of some variables, whose weights lie end to end."""
        count, starts = len(variables), starts_of(cardinalities)
        return cls(
            np.arange(count + 1), variables, starts[:-1], cardinalities, np.zeros(count, np.bool_), weights
        )

    def has_huge_logs(self) -> bool:
        """Whether sums of these logs may be too large to compare to the last few digits."""
        logs = self.values if self.is_log.any() else np.empty(0)
        return bool((abs(logs[np.isfinite(logs)]) > HUGE_LOG).any())

    def scope(self, factor: int) -> list[int]:
        """The positions of a factor's variables."""
        scope: list[int] = self.scopes[self.scope_starts[factor] : self.scope_starts[factor + 1]].tolist()
        return scope

    def entries(self, factor: int) -> Floats:
        """A flat view of a factor's entries."""
        return self.values[self.value_starts[factor] :][: self.sizes[factor]]

    def select(self, chosen: Flags) -> "Tables":
        """Some of the factors, sharing their entries with the whole."""
        arities = np.diff(self.scope_starts)
        return Tables(
            starts_of(arities[chosen]),
            self.scopes[np.repeat(chosen, arities)],
            self.value_starts[chosen],
            self.sizes[chosen],
            self.is_log[chosen],
            self.values,
        )

    def take(self, factors: Ints) -> "Tables":
        """The factors at some positions, in any order, sharing their entries with the whole."""
        arities = np.diff(self.scope_starts)[factors]
        return Tables(
            starts_of(arities),
            self.scopes[runs(self.scope_starts[factors], arities)],
            self.value_starts[factors],
            self.sizes[factors],
            self.is_log[factors],
            self.values,
        )

    def compacted(self) -> "Tables":
        """Without the entries of no factor. Shared entries stay shared, and the rest lie end to end."""
        _, first, which = np.unique(self.value_starts, return_index=True, return_inverse=True)
        owners = np.sort(first)
        own = self.take(owners).end_to_end()
        return self._replace(
            value_starts=own.value_starts[owners.searchsorted(first)][which], values=own.values
        )

    def end_to_end(self) -> "Tables":
        """The same factors, with entries of their own that lie in order and with no gaps."""
        entries = runs(self.value_starts, self.sizes)
        return self._replace(value_starts=starts_of(self.sizes)[:-1], values=self.values[entries])

    def touching(self, variables: Flags) -> Flags:
        """A flag for each factor that is over any of the flagged variables."""
        touched: Flags = np.diff(starts_of(variables[self.scopes].astype(np.int64))[self.scope_starts]) > 0
        return touched

    def extend(self, more: "Tables") -> "Tables":
        """These factors and then `more`."""
        return Tables(
            np.concatenate([self.scope_starts[:-1], more.scope_starts + len(self.scopes)]),
            np.concatenate([self.scopes, more.scopes]),
            np.concatenate([self.value_starts, more.value_starts + len(self.values)]),
            np.concatenate([self.sizes, more.sizes]),
            np.concatenate([self.is_log, more.is_log]),
            np.concatenate([self.values, more.values]),
        )

    def log_values(self) -> Floats:
        """`values`, with every entry as its natural log."""
        if self.is_log.all():
            return self.values
        is_plain: Flags | bool = True
        if self.is_log.any():
            edges = np.zeros(len(self.values) + 1, np.int64)
            np.add.at(edges, self.value_starts[~self.is_log], 1)
            np.add.at(edges, (self.value_starts + self.sizes)[~self.is_log], -1)
            is_plain = np.cumsum(edges)[:-1] > 0
        with np.errstate(divide="ignore", invalid="ignore"):  # Entries of no factor may be anything.
            return np.log(self.values, out=self.values.copy(), where=is_plain)

    def plain_values(self) -> Floats:
        """The entries of tables that lie end to end, with none as a log."""
        with np.errstate(under="ignore", over="ignore"):
            return np.exp(self.values, where=np.repeat(self.is_log, self.sizes), out=self.values.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, tuple(self)

    def log_score(self, cardinalities: Ints, states: Ints) -> float:
        """The sum of the logs of the entries that a full assignment selects."""
        return _log_score(self, cardinalities, states)


def runs(starts: Ints, lengths: Ints) -> Ints:
    """The positions in some runs, one run after another."""
    packed = starts_of(lengths)
    positions: Ints = np.arange(packed[-1]) + np.repeat(starts - packed[:-1], lengths)
    return positions


@kernel_with(lambda tables, *_: 2e-6 * len(tables.scopes))
def _log_score(tables: Tables, cardinalities: Ints, states: Ints) -> float:
    total = lost = 0.0
    for factor in range(len(tables.sizes)):
        entry = 0
        for at in range(tables.scope_starts[factor], tables.scope_starts[factor + 1]):
            variable = unsigned(tables.scopes[unsigned(at)])
            entry = entry * cardinalities[variable] + states[variable]
        value = tables.values[unsigned(tables.value_starts[factor] + entry)]
        if value == (-math.inf if tables.is_log[factor] else 0.0):
            return -math.inf
        term = value if tables.is_log[factor] else math.log(value)
        # What rounding takes from each addition is kept, since there may be millions.
        lost += (
            (total - (total + term)) + term if abs(total) >= abs(term) else (term - (total + term)) + total
        )
        total += term
    return float(total + lost)


def _unpickle(*arrays: Any) -> Tables:
    return Tables(*map(owned, arrays))


def require_factor(factor: object, number: int) -> None:
    """Raise `ModelError` unless an item of a caller's list is a factor."""
    if not isinstance(factor, Factor):
        raise ModelError(f"factor {number} must be a sepset.Factor, not {type(factor).__name__}")


def flatten(variables: Variables, factors: Iterable[Factor]) -> Tables:
    """Check each factor against the variables, and lay them out. Blanks and gates get uniform rows."""
    scopes, tables, is_log = [], [], []
    for number, factor in enumerate(factors):
        require_factor(factor, number)
        scope = variables.positions(factor.scope, f"factor {number}")
        shape = tuple(table_shape(variables, scope[-1:] if isinstance(factor, GateFactor) else scope))
        if isinstance(factor, GateFactor):
            table = np.array([1 / shape[0]] * shape[0])
        elif factor.is_blank:
            require(8 * math.prod(shape), None, f"The table of factor {number}", "Give it fewer variables.")
            table = np.broadcast_to(1 / math.prod(shape[-1:]), shape)
        else:
            table = aligned(factor, [variables.labels[variable] for variable in scope])
        if table.shape != shape:
            raise ModelError(
                f"factor {number}, over ({listing(factor.scope)}), has shape {table.shape} but needs {shape}"
                + (f"; {CHILD_LAST}" if table.shape[0] == shape[-1] and is_child_first(table) else "")
            )
        scopes.append(scope)
        tables.append(table)
        is_log.append(factor.is_log)
    return Tables.pack(scopes, tables, is_log)


def gates_among(variables: Variables, factors: Iterable[Factor], first: int = 0) -> dict[int, Gate]:
    """The gates among some factors that `flatten` has checked, by their positions counted from `first`."""
    return {
        number: gate_in(factor, [variables.labels[variables.position(name)] for name in factor.scope])
        for number, factor in enumerate(factors, first)
        if isinstance(factor, GateFactor)
    }


def table_shape(variables: Variables, scope: Sequence[int]) -> list[int]:
    """The shape of a table over some variables."""
    if len(scope) > _MOST_AXES:
        raise TooWideError(
            f"an array can be over at most {_MOST_AXES} variables, and this is over {len(scope)}"
        )
    return [len(variables.labels[variable].values) for variable in scope]


def components_of(variables: Variables, tables: Tables, factor: int) -> slice:
    """The components that the rows of a real variable's table pick."""
    count = variables.cardinalities.item(tables.scope(factor)[-1])
    first = int(tables.entries(factor)[:count].argmax())
    return slice(first, first + tables.sizes.item(factor) // count)


def labelled(variables: Variables, scope: Sequence[int], table: Floats, is_log: bool) -> Factor:
    """A valid table over some of a model's variables, as a factor that knows their labels."""
    labels = tuple(variables.labels[variable] for variable in scope)
    shape = table_shape(variables, scope)
    return view(variables.named(scope), labels, read_only(table.reshape(shape)), is_log)


class OnDemand(Sequence[Item]):
    """A sequence whose items are made when they are asked for."""

    @abstractmethod
    def _make(self, number: int) -> Item: ...

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        numbers = range(len(self))
        return (
            list(map(self._make, numbers[index])) if isinstance(index, slice) else self._make(numbers[index])
        )


class Factors(OnDemand[Factor]):
    """A model's factors."""

    _undefined: Mapping[int, Any] = {}  # Pickles of version 0.2.0 have none.

    def __init__(
        self,
        variables: Variables,
        tables: Tables,
        blanks: frozenset[int] = frozenset(),
        gates: Mapping[int, Gate] | None = None,
        undefined: Mapping[int, Any] | None = None,
    ) -> None:
        self._variables = variables
        self._tables = tables
        self._blanks = blanks
        self._gates = gates or {}
        self._undefined = undefined or {}

    def _make(self, number: int) -> Factor:
        variables, tables, scope = self._variables, self._tables, self._tables.scope(number)
        if scope and variables.labels[scope[-1]].is_real:
            own = None if number in self._blanks else components_of(variables, tables, number)
            return gaussian_over(variables, scope, own)
        if number in self._blanks:
            return Factor.blank(variables.named(scope))
        if gate := self._gates.get(number):
            return gate_view(gate, variables.named(scope), tuple(variables.labels[at] for at in scope))
        factor = labelled(variables, scope, tables.entries(number), bool(tables.is_log[number]))
        return self._undefined[number].shown(factor) if number in self._undefined else factor

    def __len__(self) -> int:
        return len(self._tables.sizes)

    def __repr__(self) -> str:
        scopes = listing([factor.scope for factor in self[:6]]) + ", ..." * (len(self) > 6)
        return f"<{len(self):,} factors over {scopes}>"
