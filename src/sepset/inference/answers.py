"""What questions return, beyond factors: marginals by name, and samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from sepset.model.display import Displayed
from sepset.model.factor import Factor, view
from sepset.model.frames import library_named
from sepset.model.tables import runs
from sepset.model.variables import Axis, Label, Name, Variables
from sepset.runtime.arrays import Floats, SmallInts, read_only
from sepset.runtime.errors import ModelError

_MOST_PRINTED = 20


class _Marginal(Factor):
    """A factor that is quick to make and to read, since that is up to half of a query on a small model."""

    __slots__ = ("_axis", "values")
    _axis: Axis
    values: Floats

    __init__ = object.__init__
    _is_log = False
    _scope = property(lambda self: self._axis[0])
    _labels = property(lambda self: self._axis[1])
    _table = property(lambda self: self.values)


class Marginals(Mapping[Name, Factor], Displayed):
    """A mapping from each variable's name to its marginal, as a `Factor`. All are already computed."""

    __slots__ = ("_axes", "_is_log", "_probabilities", "_variables")

    def __init__(self, variables: Variables, probabilities: Floats, is_log: bool = False) -> None:
        probabilities.setflags(write=False)
        self._variables, self._axes = variables, variables.known_axes
        self._probabilities = probabilities
        self._is_log = is_log

    def __getitem__(self, name: Name) -> Factor:
        axis = (type(name) is str and self._axes.get(name)) or self._variables.axis(name)
        if self._is_log:
            return view(axis[0], axis[1], self._probabilities[axis[2]], True)
        marginal: _Marginal = _Marginal()
        marginal._axis = axis
        marginal.values = self._probabilities[axis[2]]
        return marginal

    def discrete(self) -> "Marginals":
        """Those of the variables that are not real."""
        labels = self._variables.labels
        return (
            self.only([at for at, own in enumerate(labels) if not own.is_real])
            if self._variables.real
            else self
        )

    def only(self, positions: list[int]) -> "Marginals":
        """Those of the variables at some positions."""
        starts, counts = self._variables.state_starts[positions], self._variables.cardinalities[positions]
        return Marginals(
            self._variables.select(positions), self._probabilities[runs(starts, counts)], self._is_log
        )

    @property
    def is_log(self) -> bool:
        """Whether these are max-marginals, which are log scores and not probabilities."""
        return self._is_log

    def likeliest(self) -> dict[Name, Label]:
        """Each variable's likeliest label, on its own. Together they need not be the best assignment."""
        variables, values = self._variables, self._probabilities
        starts = variables.state_starts[:-1]
        best = np.flatnonzero(
            values == np.repeat(np.maximum.reduceat(values, starts), variables.cardinalities)
        )
        states = (best[best.searchsorted(starts)] - starts).tolist()
        chosen = zip(variables.names, variables.labels, states, strict=True)
        return {name: labels.values[state] for name, labels, state in chosen}

    def to_frame(self, library: str = "pandas") -> Any:
        """A data frame of "pandas", "polars" or "pyarrow", with `variable`, `label` and `probability`.

        Max-marginals have `log_score` in place of the last.
        """
        variables = self._variables
        columns = {
            "variable": np.fromiter(variables.names, object).repeat(variables.cardinalities),
            "label": np.fromiter(chain.from_iterable(labels.values for labels in variables.labels), object),
            "log_score" if self._is_log else "probability": self._probabilities,
        }
        return library_named(library).from_columns(columns)

    def columns(self) -> tuple[list[Sequence[Label]], list[float]]:
        """Each variable's labels, and all probabilities end to end, with no factor made."""
        probabilities = view((), (), self._probabilities, self._is_log).values
        return [index.values for index in self._variables.labels], probabilities.tolist()

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[Name]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        """A row for each variable. NumPy would otherwise make an array of the names."""
        counts = self._variables.cardinalities
        if (counts != counts[:1]).any():
            raise ModelError(
                "the variables have different numbers of labels, so take each marginal by its name"
            )
        table = self._probabilities.reshape(len(counts), counts.max(initial=0))
        return np.array(view((), (), table, self._is_log).values, dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Marginals, (self._variables, self._probabilities, self._is_log)

    def __repr__(self) -> str:
        lines = []
        for name in self._variables.names[:_MOST_PRINTED]:
            _, (labels,), states = self._variables.axis(name)
            entries = islice(zip(labels.values, self._probabilities[states], strict=True), _MOST_PRINTED)
            shown = [f"{label!r}: {value:.6g}" for label, value in entries]
            lines.append(f"{name!r}: {{{', '.join(shown + ['...'] * (len(labels.values) > _MOST_PRINTED))}}}")
        return "{" + ",\n ".join(lines + ["..."] * (len(self) > _MOST_PRINTED)) + "}"


@dataclass(frozen=True, eq=False)
class Samples:
    """Independent draws from a posterior."""

    _variables: Variables
    _states: SmallInts
    _values: Mapping[int, Floats] | None = None

    @property
    def states(self) -> SmallInts:
        """An (n, variables) array of the positions of labels, with the variables in the model's order.

        A real variable has the row of its `Gaussian`, and `to_frame` has its numbers.
        """
        return read_only(self._states)

    @property
    def variables(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, by name."""
        return self._variables

    def to_frame(self, library: str = "pandas") -> Any:
        """The labels, in a data frame of "pandas", "polars" or "pyarrow", with a column for each variable."""
        variables, values = self._variables, self._values or {}
        columns = {
            name: values[at] if at in values else (variables.labels[at].values, self._states[:, at])
            for at, name in enumerate(variables)
        }
        return library_named(library).from_labels(columns)

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        return f"<Samples: {len(self):,} of {len(self._variables):,} variables>"


def with_drawn_values(
    variables: Variables, states: SmallInts, random: "np.random.Generator", measured: Mapping[int, float]
) -> Samples:
    """Samples in which each real variable that is not `measured` is drawn from its component."""
    values = {at: np.full(len(states), value) for at, value in measured.items()}
    for at in (at for at in variables.real if at not in values):
        components = variables.components(at)
        values[at] = random.normal(components.means[states[:, at]], components.sds[states[:, at]])
    return Samples(variables, states, values)


def values_of(samples: Samples) -> Mapping[int, Floats]:
    """The numbers drawn for each real variable, by its position."""
    return samples._values or {}
