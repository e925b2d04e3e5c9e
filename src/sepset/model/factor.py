"""A table of non-negative weights over some variables."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.array_checks import CHILD_LAST, checked_table, is_child_first
from sepset.model.cells import CellReader
from sepset.model.display import Displayed
from sepset.model.frames import free_heading, library_named
from sepset.model.gate_arguments import (
    arguments_of,
    describe_gate,
    gate_over,
    inputs_of,
    kept_arguments,
    realigned,
)
from sepset.model.gates import Gate
from sepset.model.labelled_arrays import GivenLabels, by_scope, has_labels
from sepset.model.printing import format_table
from sepset.model.variables import Index, Label, Name, states_at
from sepset.runtime.arrays import Floats, normalized, read_only
from sepset.runtime.errors import ModelError, listing

FIT_FIRST = "fit the model to a table of cases first, with sepset.fit (sepset fit)"
_new = object.__new__


class Factor(Displayed):
    """A table with one axis for each variable of its scope.

    Parameters
    ----------
    scope
        The names of the variables.
    values
        Finite, non-negative weights. They are copied. A table with labels of its own, such as a pandas Series
        or DataFrame, is aligned by the names of its axes and by their labels. So is a frame from `to_frame`.

    Examples
    --------
    >>> factor = Factor(["C", "D"], [[0.5, 1], [1, 2]])
    >>> factor[0, 1]
    1.0
    >>> print(factor)
    C  D  value
    0  0    0.5
    0  1      1
    1  0      1
    1  1      2
    """

    __slots__ = ("_is_log", "_labels", "_scope", "_table")

    _scope: tuple[Name, ...]
    _labels: tuple[Index, ...] | None
    _table: Floats
    _is_log: bool

    def __init__(self, scope: Iterable[Name], values: ArrayLike) -> None:
        self._fill(scope, values, is_log=False)

    @classmethod
    def from_log(cls, scope: Iterable[Name], log_values: ArrayLike) -> "Factor":
        """A factor from the natural logs of its weights, with -inf for zero. No range is lost.

        Examples
        --------
        >>> Factor.from_log(["A"], [0, -800]).log_values
        array([   0., -800.])
        """
        factor = cls.__new__(cls)
        factor._fill(scope, log_values, is_log=True)
        return factor

    @staticmethod
    def blank(scope: Iterable[Name]) -> "Factor":
        """A factor with no numbers yet. A model that has one must be fitted before it can be queried.

        Examples
        --------
        >>> Factor.blank(["Rain", "Wet"])
        <blank factor over ('Rain', 'Wet')>
        """
        return _Blank(scope)

    @staticmethod
    def noisy_or(
        child: Name, inputs: Mapping[Name, float], leak: float = 0.0, on: Label = None
    ) -> "GateFactor":
        """A noisy-OR gate, in which each present input causes the child with its own probability.

        Parameters
        ----------
        child
            The name of the output, which has two labels.
        inputs
            For each input, the probability that it causes the child when it is present.
        leak
            The probability that something else causes the child.
        on
            The label that means present, or a mapping from each variable to its own. It may be left out for
            the labels 0 and 1, or False and True.

        Examples
        --------
        >>> Factor.noisy_or("fever", {"flu": 0.8, "cold": 0.3}, leak=0.01, on="yes")
        <noisy_or gate of 'fever': 'flu' 0.8, 'cold' 0.3, leak 0.01>
        """
        return GateFactor("noisy_or", child, inputs, leak=leak, on=on)

    @staticmethod
    def noisy_max(
        child: Name, inputs: Mapping[Name, Any], leak: Any = None, levels: Sequence[Label] | None = None
    ) -> "GateFactor":
        """A noisy-MAX gate. Each input and the leak produce a level, and the child takes the highest.

        Parameters
        ----------
        child
            The name of the output, whose labels are the levels.
        inputs
            For each input, a mapping from its labels to rows, each with a probability for every level. A
            label that is left out has no effect. A list with a row for every label also works.
        leak
            One more row, for all other causes. By default they have no effect.
        levels
            The child's labels from weakest to strongest. By default, as they are declared.

        Examples
        --------
        >>> Factor.noisy_max("pain", {"flu": {"yes": [0.2, 0.7, 0.1]}}, levels=["none", "mild", "severe"])
        <noisy_max gate of 'pain': 'flu'>
        """
        return GateFactor("noisy_max", child, inputs, leak=leak, levels=levels)

    @staticmethod
    def any_of(child: Name, inputs: Iterable[Name], on: Label = None) -> "GateFactor":
        """An OR gate, whose child is present if any input is. The arguments are as for `at_least`.

        Examples
        --------
        >>> Factor.any_of("outage", ["pump", "valve"])[0, 1, 1]
        1.0
        """
        return GateFactor("any_of", child, inputs, on=on)

    @staticmethod
    def all_of(child: Name, inputs: Iterable[Name], on: Label = None) -> "GateFactor":
        """An AND gate, whose child is present if every input is. The arguments are as for `at_least`.

        Examples
        --------
        >>> Factor.all_of("blackout", ["grid", "diesel"])[0, 1, 1]
        0.0
        """
        return GateFactor("all_of", child, inputs, on=on)

    @staticmethod
    def at_least(k: int, child: Name, inputs: Iterable[Name], on: Label = None) -> "GateFactor":
        """A k-out-of-n gate, whose child is present if `k` or more inputs are.

        Parameters
        ----------
        k
            How many inputs must be present, from 1 to all of them.
        child
            The name of the output, which has two labels.
        inputs
            The names of the inputs.
        on
            The label that means present, or a mapping from each variable to its own. It may be left out for
            the labels 0 and 1, or False and True.

        Examples
        --------
        >>> Factor.at_least(2, "outage", ["pump", "valve", "power"], on="failed")
        <at_least gate of 'outage': 2 of 'pump', 'valve', 'power'>
        """
        return GateFactor("at_least", child, inputs, k=k, on=on)

    def _fill(self, scope: Iterable[Name], values: ArrayLike, is_log: bool) -> None:
        place = self._set_scope(scope)
        self._is_log = is_log
        if not isinstance(values, list) and has_labels(values):
            values, self._labels = by_scope(values, self._scope, place)
        self._table = checked_table(values, is_log, place)
        if self._table.ndim != len(self._scope):
            raise ModelError(
                f"{place} needs one axis for each variable, but has shape {self._table.shape}"
                + (f"; {CHILD_LAST}" if is_child_first(self._table) else "")
            )
        self._table.setflags(write=False)

    def _set_scope(self, scope: Iterable[Name]) -> "_Place":
        if isinstance(scope, str | bytes | set | frozenset) or not isinstance(scope, Iterable):
            raise ModelError(f"a factor's scope must be a list of variable names, not {scope!r}")
        self._scope = tuple(scope.tolist() if isinstance(scope, np.ndarray) else scope)
        self._labels = None
        place = _Place(self._scope)
        try:
            repeated = Index(self._scope).repeated()
        except TypeError as error:
            raise ModelError(f"{place} has a name that is not hashable: {error}") from None
        if repeated:
            raise ModelError(f"{place} has {repeated[0]!r} twice in its scope")
        return place

    @property
    def scope(self) -> tuple[Name, ...]:
        """The variables, in the order of the axes."""
        return self._scope

    @property
    def labels(self) -> tuple[tuple[Label, ...], ...]:
        """The labels along each axis. A plain array has 0..k-1 until the factor is part of a model."""
        return tuple(tuple(index.values) for index in self._indexes())

    @property
    def values(self) -> Floats:
        """The weights, read-only. Those beyond the range of a double show as 0 or inf. See `log_values`."""
        if not self._is_log:
            return self._table
        with np.errstate(over="ignore", under="ignore"):
            return read_only(np.asarray(np.exp(self._table)))

    @property
    def log_values(self) -> Floats:
        """The natural logs of the weights, read-only, over any range."""
        if self._is_log:
            return self._table
        with np.errstate(divide="ignore"):
            return read_only(np.asarray(np.log(self._table)))

    @property
    def is_log(self) -> bool:
        """Whether the table is kept as logs."""
        return self._is_log

    @property
    def is_blank(self) -> bool:
        """Whether the factor has no numbers yet."""
        return isinstance(self, _Blank)

    def normalized(self) -> "Factor":
        """The same table divided by its sum.

        Examples
        --------
        >>> Factor(["A"], [1, 3]).normalized().values
        array([0.25, 0.75])
        """
        if self._table.max() == (-np.inf if self._is_log else 0):
            raise ModelError(f"{_Place(self._scope)} is all zeros, so it cannot be normalised")
        return view(self._scope, self._labels, read_only(normalized(self._table, self._is_log)), False)

    def items(self) -> Iterator[tuple[Any, float]]:
        """Each entry with its key: a label if there is one axis, else a tuple of labels."""
        axes = [index.values for index in self._indexes()]
        return zip(axes[0] if len(axes) == 1 else product(*axes), self.values.ravel().tolist(), strict=True)

    def to_dict(self) -> dict[Any, float]:
        """The entries by key, as in `items`."""
        return dict(self.items())

    def to_frame(self, library: str = "pandas") -> Any:
        """A data frame of "pandas", "polars" or "pyarrow", with a row for each entry.

        It has a column of labels for each variable, and then `value`.

        Examples
        --------
        >>> Factor(["A"], [1, 3]).to_frame()
           A  value
        0  0    1.0
        1  1    3.0
        """
        grid: Sequence[Any] = np.indices(self._table.shape, sparse=True)
        columns: dict[Name, Any] = {
            name: (index.values, np.broadcast_to(states, self._table.shape).ravel())
            for name, index, states in zip(self._scope, self._indexes(), grid, strict=True)
        }
        columns[free_heading("value", columns)] = self.values.ravel()
        return library_named(library).from_columns(columns)

    def likeliest(self) -> Any:
        """The key of the largest entry, as in `items`, or of the first if several tie.

        Examples
        --------
        >>> asia(xray="yes")["cancer"].likeliest()
        'no'
        """
        states = np.unravel_index(self._table.argmax(), self._table.shape)
        key = tuple(index.values[int(state)] for index, state in zip(self._indexes(), states, strict=True))
        return key[0] if len(key) == 1 else key

    def _indexes(self) -> tuple[Index, ...]:
        return self._labels or tuple(Index(range(length)) for length in self._table.shape)

    def __getitem__(self, key: Any) -> float:
        """The weight at one label for each axis."""
        entry = self._table[states_at(self._scope, self._indexes(), key)]
        return float(view((), (), np.asarray(entry), True).values if self._is_log else entry)

    __iter__ = None  # Python would otherwise iterate by asking for the labels 0, 1, 2...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._scope, self._labels, self._table, self._is_log)

    def __repr__(self) -> str:
        axes = [index.values for index in self._indexes()]
        cells = (f"{value:.6g}" for value in self._table.flat)
        return format_table(self._scope, axes, "log value" if self._is_log else "value", cells)


class _Blank(Factor):
    """Whatever reads its table is refused."""

    __slots__ = ()

    def __init__(self, scope: Iterable[Name]) -> None:
        self._set_scope(scope)
        self._is_log = False

    @property
    def _table(self) -> Floats:  # type: ignore[override]
        raise ModelError(f"{_Place(self._scope)} has no numbers; {FIT_FIRST}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Blank, (self._scope,)

    def __repr__(self) -> str:
        return f"<blank factor over ({listing(self._scope)})>"


class GateFactor(Factor):
    """A conditional table defined by a rule, and expanded only if you read `values`. See `Factor.noisy_or`.

    `kind` is the name of the method that made it. Its scope is its inputs and then its child.
    """

    __slots__ = ("_arguments", "_gate", "kind")

    def __init__(self, kind: str, child: Name, inputs: Any, **arguments: Any) -> None:
        self._set_scope([*inputs_of(kind, child, inputs, arguments), child])
        self.kind, self._is_log, self._arguments = kind, False, kept_arguments(kind, inputs, arguments)
        self._gate: Gate | None = None

    @property
    def parameters(self) -> Floats:
        """A noisy-OR's probability for each input and then its leak, or likewise the rows of a noisy-MAX.

        Examples
        --------
        >>> Factor.noisy_or("fever", {"flu": 0.8, "cold": 0.3}, leak=0.01).parameters
        array([0.8 , 0.3 , 0.01])
        """
        return read_only(gate_in(self).parameters())

    @property
    def _table(self) -> Floats:  # type: ignore[override]
        return read_only(gate_in(self).written_out(self._scope[-1]))

    @property
    def log_values(self) -> Floats:
        """The natural logs of the weights, read-only, over any range."""
        table, is_log = gate_in(self).entries(self._scope[-1])
        with np.errstate(divide="ignore"):
            return read_only(table if is_log else np.log(table))

    def __getitem__(self, key: Any) -> float:
        """One entry, computed without expanding the table."""
        return math.exp(gate_in(self).log_entry(states_at(self._scope, self._indexes(), key)))

    def _indexes(self) -> tuple[Index, ...]:
        if self._labels is None and (self.kind == "noisy_max" or self._arguments["on"] is not None):
            raise ModelError(f"the gate of {self._scope[-1]!r} has no table until a model gives it labels")
        return self._labels or (Index(range(2)),) * len(self._scope)

    def __reduce__(self) -> tuple[Any, ...]:
        slots = ("_scope", "_labels", "_is_log", *self.__slots__)
        return _new_gate, (), (None, {slot: getattr(self, slot, None) for slot in slots})

    def __repr__(self) -> str:
        given = arguments_of(self._gate, self._indexes()) if self._gate else self._arguments
        return describe_gate(self.kind, self._scope, given)


def gate_in(factor: GateFactor, labels: Sequence[Index] | None = None) -> Gate:
    """A factor's gate, over the labels that it has or others. One from a model is aligned as a table is."""
    if factor._gate is None:
        return gate_over(factor.kind, factor._scope, labels or factor._indexes(), factor._arguments)
    return realigned(factor._gate, factor._scope, factor._indexes(), labels) if labels else factor._gate


def gate_view(gate: Gate, scope: tuple[Name, ...], labels: tuple[Index, ...]) -> GateFactor:
    """A factor around a model's own gate."""
    factor = _new(GateFactor)
    factor.kind, factor._gate, factor._is_log = gate.kind, gate, False
    factor._scope, factor._labels = scope, labels
    return factor


def _new_gate() -> GateFactor:
    return _new(GateFactor)


def view(scope: tuple[Name, ...], labels: tuple[Index, ...] | None, table: Floats, is_log: bool) -> Factor:
    """A factor around a read-only table that is already known to be valid."""
    factor = _new(Factor)
    factor._scope = scope
    factor._labels = labels
    factor._table = table
    factor._is_log = is_log
    return factor


def aligned(factor: Factor, wanted: list[Index]) -> Floats:
    """A factor's table as it is kept, with each axis in the order of the wanted labels if it has them."""
    table = factor._table
    for axis, (own, labels) in enumerate(zip(factor._labels or (), wanted, strict=False)):
        order = [own.find(label) for label in labels.values] if own is not labels else []
        if -1 in order and isinstance(own, GivenLabels):  # A spreadsheet may have retyped them.
            states = [*map(CellReader(labels).fits, own.values)]
            order = [states.index([at]) if [at] in states else -1 for at in range(len(order))]
        if -1 not in order and len(own.values) == len(labels.values):
            table = table.take(order, axis) if order else table
        elif isinstance(own, GivenLabels):
            raise ModelError(
                f"{_Place(factor.scope)} labels {factor.scope[axis]!r} with {listing(own.values)}, but its "
                f"labels are {listing(labels.values)}. Make them agree, or pass a plain array"
            )
    return table


def _unpickle(
    scope: tuple[Name, ...], labels: tuple[Index, ...] | None, table: Floats, is_log: bool
) -> Factor:
    return view(scope, labels, read_only(table), is_log)


class _Place(tuple[Name, ...]):
    """A scope that spells itself out only if a message needs it."""

    def __str__(self) -> str:
        return f"the factor over ({listing(self)})"
