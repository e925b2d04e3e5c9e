"""Variables and their labels, and the look-up from either to a position."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from numbers import Integral
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np

from sepset.model.intervals import Bins, Intervals, Span, spans_of
from sepset.runtime.arrays import Floats, Ints, owned, starts_of
from sepset.runtime.errors import ModelError, UnknownNameError, listing
from sepset.runtime.properties import cached_property

Name: TypeAlias = Any
Label: TypeAlias = Any
Declared: TypeAlias = Mapping[Name, int | Iterable[Label] | type[float]]
Axis: TypeAlias = tuple[tuple[Name], tuple["Index"], slice]

MOST_STATES = 200_000_000
LARGEST_REAL = 1e60
# Beyond this many standard deviations, doubles no longer tell a number's distances from the means apart.
_MOST_SDS = 1e12
_BOOLEANS = (bool, np.bool_)


class Index:
    """Distinct values in a fixed order. A range stays a range, so counting to a million costs nothing."""

    __slots__ = ("_positions", "values")

    bins: Bins | None = None
    is_real = False

    @property
    def takes_numbers(self) -> bool:
        """Whether a finding may be any number in some range."""
        return self.is_real or self.bins is not None

    def __init__(self, values: Sequence[Hashable]) -> None:
        self.values = values
        self._positions = {} if isinstance(values, range) else {value: at for at, value in enumerate(values)}

    def find(self, value: Any) -> int:
        """The position of `value`, or -1. Unlike in a dict, True is not 1."""
        if type(value) is str:
            return self._positions.get(value, -1)
        if isinstance(self.values, range):
            is_number = type(value) is int or isinstance(value, float | np.integer | np.floating)
            return int(value) if is_number and 0 <= value < len(self.values) and value % 1 == 0 else -1
        try:
            position = self._positions.get(value, -1)
        except TypeError:
            return -1
        return position if position >= 0 and _agree_on_booleans(value, self.values[position]) else -1

    def repeated(self) -> list[Hashable]:
        """The values that break the rule of being distinct."""
        if isinstance(self.values, range) or len(self._positions) == len(self.values):
            return []
        return [value for at, value in enumerate(self.values) if self._positions[value] != at]


class _BinnedIndex(Index):
    """Labels of which some stand for ranges of a number."""

    def __init__(self, values: Sequence[Hashable], spans: list[Span]) -> None:
        super().__init__(values)
        self.bins = Bins(values, spans)

    def __reduce__(self) -> tuple[Any, ...]:
        return declare_labels, (None, self.values)


class Components(Index):
    """The states of a real variable, which are normal distributions. Their means stand for them as labels."""

    is_real = True

    def __init__(self, means: Floats, sds: Floats) -> None:
        self.values, self._positions, self.means, self.sds = tuple(means.tolist()), {}, means, sds
        # The lowest and the highest measurement that can be weighed.
        self.low = float(np.fmax(-LARGEST_REAL, (means - _MOST_SDS * sds).min()))
        self.high = float(np.fmin(LARGEST_REAL, (means + _MOST_SDS * sds).max()))

    def fault(self, name: Name, cell: Any) -> str:
        """Why a cell is not a measurement."""
        return f"{name!r} is real, so it needs one number within 10^12 sds of its means, and not {cell!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Components, (self.means, self.sds)


def _agree_on_booleans(first: Any, second: Any) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return all(map(_agree_on_booleans, first, second))
    return isinstance(first, _BOOLEANS) == isinstance(second, _BOOLEANS)


def state_of(name: Name, labels: Index, label: Label) -> int:
    """The position of a variable's label."""
    state = labels.find(label)
    if state < 0:
        raise unknown_label(name, labels, label)
    return state


def unknown_label(name: Name, labels: Index, label: Label) -> UnknownNameError:
    """The error for a label that a variable does not have."""
    return UnknownNameError(f"{name!r} has no label {label!r}; its labels are {listing(labels.values)}")


def states_at(scope: Sequence[Name], axes: Sequence[Index], key: Any) -> tuple[int, ...]:
    """The index into a table that `key` names: a label if there is one axis, else a tuple of labels."""
    labels = (key,) if len(scope) == 1 else key
    if not isinstance(labels, tuple) or len(labels) != len(scope):
        raise UnknownNameError(f"expected one label for each of ({listing(scope)}), not {key!r}")
    return tuple(map(state_of, scope, axes, labels))


class Variables(Mapping[Name, tuple[Label, ...]]):
    """A model's variables in order, as a mapping from name to labels."""

    def __init__(self, names: Index, labels: Sequence[Index], cardinalities: Ints) -> None:
        self._names = names
        self.names: Sequence[Name] = names.values
        self.labels = labels
        self.cardinalities = owned(cardinalities)
        self.state_starts = starts_of(cardinalities)
        # What `axis` has returned, for names that are text. As a key, True would find the variable 1.
        self.known_axes: dict[str, Axis] = {}
        # The `CellReader` of each variable that has needed one.
        self.known_readers: dict[int, Any] = {}

    @classmethod
    def declare(cls, declared: Declared) -> "Variables":
        """Variables from a mapping of each name to its labels or to a count of them."""
        if isinstance(declared, Variables):
            return declared
        if not isinstance(declared, Mapping):
            raise ModelError("variables must be a mapping from each name to its labels or their count")
        labels = [declare_labels(name, given) for name, given in declared.items()]
        counts = [len(index.values) for index in labels]
        _limit_states(sum(counts))
        return cls(Index(tuple(declared)), labels, np.array(counts, np.int64))

    @classmethod
    def numbered(cls, cardinalities: Ints) -> "Variables":
        """Variables named 0..n-1, with labels 0..k-1."""
        _limit_states(int(cardinalities.sum(dtype=float)))
        names = Index(range(len(cardinalities)))
        if len(cardinalities) and cardinalities.min() == cardinalities.max():
            return cls(names, [Index(range(cardinalities[0]))] * len(cardinalities), cardinalities)
        labels = cache(lambda count: Index(range(count)))
        return cls(names, list(map(labels, cardinalities.tolist())), cardinalities)

    def position(self, name: Name) -> int:
        """Where a variable stands in the model's order."""
        position = self._names.find(name)
        if position < 0:
            raise UnknownNameError(f"there is no variable {name!r}; {self._suggest(name)}")
        return position

    @cached_property
    def real(self) -> list[int]:
        """The positions of the real variables."""
        if Components not in map(type, self.labels):  # This is quicker to tell, and usual.
            return []
        return [at for at, own in enumerate(self.labels) if own.is_real]

    def components(self, position: int) -> Components:
        """The states of a real variable."""
        own = self.labels[position]
        assert isinstance(own, Components)
        return own

    def discrete(self, position: int) -> int:
        """The position itself, for a question that needs labels. Raises `ModelError` for a real variable."""
        if self.labels[position].is_real:
            raise ModelError(f"{self.names[position]!r} is real, so it has no labels; ask for its mean")
        return position

    def refuse_real(self, subject: str) -> None:
        """Raise `ModelError` if any variable is real."""
        if self.real:
            raise ModelError(f"{subject} cannot have the real variable {self.names[self.real[0]]!r}")

    def axis(self, name: Name) -> Axis:
        """A variable as the scope and labels of a factor, and its place among all variables' states."""
        position = self.discrete(self.position(name))
        states = slice(self.state_starts.item(position), self.state_starts.item(position + 1))
        axis = (self.names[position],), (self.labels[position],), states
        if type(name) is str:
            self.known_axes[name] = axis
        return axis

    def positions(self, names: Iterable[Name], role: str) -> list[int]:
        """The positions of some distinct variables. One name alone is taken as a list of one."""
        listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
        try:
            positions = [self.position(name) for name in listed]
        except UnknownNameError as error:
            raise UnknownNameError(f"{role}: {error}") from None
        if len(set(positions)) < len(positions):
            raise ModelError(f"{role} names {Index(listed).repeated()[0]!r} twice")
        return positions

    def select(self, positions: list[int]) -> "Variables":
        """Some of the variables, on their own."""
        labels = [self.labels[position] for position in positions]
        return Variables(Index(self.named(positions)), labels, self.cardinalities[positions])

    def extend(self, more: "Variables") -> "Variables":
        """These variables and then `more`."""
        names = Index((*self.names, *more.names))
        if repeated := names.repeated():
            raise ModelError(f"the model already has a variable {repeated[0]!r}")
        cardinalities = np.concatenate([self.cardinalities, more.cardinalities])
        _limit_states(int(cardinalities.sum()))
        return Variables(names, [*self.labels, *more.labels], cardinalities)

    def named(self, positions: Iterable[int]) -> tuple[Name, ...]:
        """The names at some positions."""
        return tuple(self.names[position] for position in positions)

    def _suggest(self, name: Name) -> str:
        from difflib import get_close_matches

        for form in ("NFC", "NFD") if isinstance(name, str) else ():
            if (twin := normalize(form, name)) in self:
                return f"it is {name!a}, and the model writes its accents in another way, as {twin!a}"
        spellings = {str(known).casefold(): known for known in self.names[:10_000]}
        close = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.75)
        return f"did you mean {spellings[close[0]]!r}?" if close else f"the model has {listing(self.names)}"

    def __getitem__(self, name: Name) -> Any:
        return _declared(self.labels[self.position(name)])

    def __contains__(self, name: object) -> bool:
        return self._names.find(name) >= 0

    def get(self, name: Name, default: Any = None) -> Any:
        """As for any mapping, without the search for a similar name that an error makes."""
        position = self._names.find(name)
        return _declared(self.labels[position]) if position >= 0 else default

    def __reduce__(self) -> tuple[Any, ...]:
        return Variables, (self._names, self.labels, self.cardinalities)

    def __iter__(self) -> Iterator[Name]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        texts = ["float" if own.is_real else f"({listing(own.values)})" for own in self.labels[:20]]
        shown = [f"{name!r}: {text}" for name, text in zip(self.names, texts, strict=False)]
        return "{" + ", ".join(shown + ["..."] * (len(self) > 20)) + "}"


def declare_labels(name: Name, given: Any) -> Index:
    """A variable's labels, checked."""
    if given is float:
        return Components(np.full(1, np.nan), np.full(1, np.nan))
    if isinstance(given, Integral) and not isinstance(given, bool):
        _limit_states(int(given))
        labels = Index(range(int(given)))
    elif isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise ModelError(f"variable {name!r} needs a list of labels or a count, or float, not {given!r}")
    else:
        try:
            values = _as_tuple(given.tolist() if isinstance(given, np.ndarray) else given)
            labels = _BinnedIndex(values, spans) if (spans := spans_of(values)) else Index(values)
        except TypeError as error:
            raise ModelError(f"the labels of {name!r} must be hashable: {error}") from None
    if not labels.values:
        raise ModelError(f"variable {name!r} has no states")
    if repeated := labels.repeated():
        raise ModelError(f"variable {name!r} has the label {repeated[0]!r} twice")
    return labels


def _declared(labels: Index) -> Any:
    return float if labels.is_real else _as_tuple(labels.values)


def _as_tuple(labels: Iterable[Label]) -> tuple[Label, ...]:
    return labels if type(labels) is Intervals else tuple(labels)


def _limit_states(count: int) -> None:
    if count > MOST_STATES:
        raise ModelError(f"the variables have {count:,} states in all, and the limit is {MOST_STATES:,}")
