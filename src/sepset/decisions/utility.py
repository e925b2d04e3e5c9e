"""A table of payoffs over some variables."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.array_checks import real_array
from sepset.model.factor import Factor, aligned, view
from sepset.model.labelled_arrays import by_scope, has_labels
from sepset.model.printing import format_table
from sepset.model.tables import labelled, table_shape
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Flags, Floats, read_only
from sepset.runtime.errors import ModelError, listing

# Utilities are added together, and beyond this their sum could overflow.
_LARGEST = 1e290


class Utility:
    """A payoff for each joint state of some variables. A network's utilities add.

    Parameters
    ----------
    scope
        The names of the variables, chance or decision.
    values
        Finite numbers of any sign, with an axis for each variable. Labels align them, as for `Factor`.
    name
        The node's name in files and pictures. By default "utility", "utility_2" and so on.
    weight
        What the values are multiplied by in the total.

    Examples
    --------
    >>> Utility(["test"], [-10, 0], name="cost")
    test  cost
    0      -10
    1        0
    """

    def __init__(
        self, scope: Iterable[Name], values: ArrayLike, name: Name = None, weight: float = 1.0
    ) -> None:
        names, labels = Factor.blank(scope).scope, None
        place = f"the utility over ({listing(names)})" if name is None else f"the utility {name!r}"
        if has_labels(values):
            values, labels = by_scope(values, names, place)
        table, scale = _real(values, place), _real(weight, f"the weight of {place}")
        if table.ndim != len(names):
            raise ModelError(f"{place} needs one axis for each variable, but has shape {table.shape}")
        if scale.ndim or not float(abs(table).max(initial=0)) * abs(float(scale)) < _LARGEST:
            raise ModelError(f"the weight of {place} must be one number that keeps it within ±{_LARGEST}")
        # A factor's labels and look-ups, around entries that no model would take.
        self._table = view(names, labels, read_only(table), False)
        self._name, self._weight = name, float(scale)

    @property
    def scope(self) -> tuple[Name, ...]:
        """The variables, in the order of the axes."""
        return self._table.scope

    @property
    def labels(self) -> tuple[tuple[Label, ...], ...]:
        """The labels along each axis. A plain array has 0..k-1 until it is part of a network."""
        return self._table.labels

    @property
    def values(self) -> Floats:
        """The payoffs, read-only and without the weight. One that a file left undefined is NaN."""
        return self._table.values

    @property
    def name(self) -> Name:
        """The name, which every utility of a network has."""
        return self._name

    @property
    def weight(self) -> float:
        """What the values are multiplied by in the total."""
        return self._weight

    def __getitem__(self, key: Any) -> float:
        """The payoff at one label for each axis."""
        return self._table[key]

    __iter__ = None  # Python would otherwise iterate by asking for the labels 0, 1, 2...

    def __repr__(self) -> str:
        title = "utility" if self.name is None else str(self.name)
        title += f" (weight {self.weight:.6g})" if self.weight != 1 else ""
        return format_table(self.scope, self.labels, title, (f"{value:.10g}" for value in self.values.flat))


def placed(utility: Utility, variables: Variables, name: Name) -> Utility:
    """A utility with a name, and with the labels of a network's variables."""
    scope = variables.positions(utility.scope, f"the utility {name!r}")
    table = aligned(utility._table, [variables.labels[at] for at in scope])
    if table.shape != (shape := tuple(table_shape(variables, scope))):
        raise ModelError(
            f"the utility {name!r} over ({listing(utility.scope)}) has shape {table.shape} but needs {shape}"
        )
    return relabelled(utility, labelled(variables, scope, table, False), name)


def relabelled(utility: Utility, table: Factor, name: Name) -> Utility:
    """A copy of a utility with another name, and with its values in a table of other labels."""
    result = copy(utility)
    result._table, result._name = table, name
    return result


def with_undefined_values(utility: Utility, is_undefined: Flags) -> Utility:
    """A utility with NaN for states that cannot occur. A network takes it only if none of them can."""
    result, table = copy(utility), read_only(np.where(is_undefined, np.nan, utility.values))
    result._table = view(utility.scope, utility._table._labels, table, False)
    return result


def _real(values: ArrayLike, place: str) -> Floats:
    table = real_array(values, place)
    if not (is_valid := abs(table) < _LARGEST).all():
        raise ModelError(
            f"{place} has {table.flat[is_valid.argmin()]}; it must be finite, within ±{_LARGEST}"
        )
    return table
