"""A real variable's normal distribution for each joint state of its parents.

To the engine, a real variable's states are those distributions, its *components*. Its table picks one for
each row, and a measurement is a log-likelihood over them. So inference stays discrete and exact.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.array_checks import real_array
from sepset.model.factor import FIT_FIRST, Factor, aligned, view
from sepset.model.labelled_arrays import by_scope, has_labels
from sepset.model.printing import format_mean, format_table
from sepset.model.variables import LARGEST_REAL, Components, Index, Name, Variables
from sepset.runtime.arrays import Floats, read_only
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.kernels import kernel_with

# The table that picks a component has the square of this many entries.
MOST_COMPONENTS = 4096


class Gaussian(Factor):
    """The table of a real variable: a normal distribution for each joint state of its parents.

    Declare the variable with `float` in place of labels. It can have no children.

    Parameters
    ----------
    parents
        The names of the parents, which have labels.
    child
        The name of the real variable.
    mean, sd
        Arrays with an axis for each parent, or one number for all. Leave both out to have them fitted.

    Examples
    --------
    >>> Gaussian(["state"], "x", mean=[0, 10], sd=[1, 3])
    state       x
    0       0 ± 1
    1      10 ± 3
    """

    __slots__ = ("_parameters",)

    def __init__(
        self, parents: Iterable[Name], child: Name, mean: ArrayLike | None = None, sd: ArrayLike | None = None
    ) -> None:
        self._set_scope(parents)
        self._set_scope([*self._scope, child])
        self._is_log, self._parameters = False, list[Factor]()
        if (mean is None) != (sd is None):
            raise ModelError(
                f"the Gaussian of {child!r} needs both mean and sd, or neither if it is to be fitted"
            )
        if mean is not None:
            self._parameters = [
                self._checked(mean, "mean", -LARGEST_REAL),
                self._checked(sd, "sd", 1 / LARGEST_REAL),
            ]

    def _checked(self, given: Any, role: str, least: float) -> Factor:
        place, parents = f"the {role} of {self._scope[-1]!r}", self._scope[:-1]
        given, labels = by_scope(given, parents, place) if has_labels(given) else (given, None)
        numbers = real_array(given, place)
        if numbers.ndim not in (0, len(parents)):
            raise ModelError(f"{place} needs one axis for each parent, but has shape {numbers.shape}")
        if len(wrong := numbers[~((numbers >= least) & (numbers <= LARGEST_REAL))]):
            rule = "positive" if least > 0 else "finite"
            raise ModelError(
                f"{place} has {wrong[0]:g}; it must be {rule}, from {least:g} to {LARGEST_REAL:g}"
            )
        return view(parents, labels, read_only(numbers), False)

    @property
    def mean(self) -> Floats:
        """The means, read-only, with an axis for each parent."""
        return self._parameter(0)

    @property
    def sd(self) -> Floats:
        """The standard deviations, read-only, with an axis for each parent."""
        return self._parameter(1)

    def _parameter(self, at: int) -> Floats:
        if self.is_blank:
            raise ModelError(f"the Gaussian of {self._scope[-1]!r} has no numbers; {FIT_FIRST}")
        return self._parameters[at].values

    @property
    def is_blank(self) -> bool:
        """Whether it has no numbers yet."""
        return not self._parameters

    @property
    def _table(self) -> Floats:  # type: ignore[override]
        raise ModelError(
            f"{self._scope[-1]!r} is real, so its table has a mean and an sd, and no probabilities"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _gaussian, (self._scope, self._parameters)

    def __repr__(self) -> str:
        if self.is_blank:
            return f"<blank Gaussian of {self._scope[-1]!r} given ({listing(self._scope[:-1])})>"
        shaped = max(self._parameters, key=lambda each: each.values.ndim)
        cells = (format_mean(mean, sd) for mean, sd in np.broadcast(self.mean, self.sd))
        return format_table(self._scope[: shaped.values.ndim], shaped.labels, str(self._scope[-1]), cells)


def _gaussian(scope: tuple[Name, ...], parameters: list[Factor]) -> Gaussian:
    made = Gaussian(scope[:-1], scope[-1])
    made._parameters = parameters
    return made


def gaussian_over(variables: Variables, scope: list[int], own: slice | None) -> Gaussian:
    """A model's Gaussian, given its `own` components, or None if it is blank."""
    names, (*axes, components) = variables.named(scope), [variables.labels[at] for at in scope]
    assert isinstance(components, Components)
    shape = [len(axis.values) for axis in axes]
    arrays = [components.means[own], components.sds[own]] if own else []
    return _gaussian(
        names, [view(names[:-1], tuple(axes), read_only(each.reshape(shape)), False) for each in arrays]
    )


def as_discrete(variables: Variables, factors: Sequence[Factor]) -> tuple[Variables, Sequence[Factor]]:
    """The variables with the Gaussians' components, and the factors with tables that pick those."""
    if not variables.real and Gaussian not in map(type, factors):
        return variables, factors
    by_child: dict[int, dict[int, Floats]] = {}
    for number, factor in enumerate(factors):
        scope = variables.positions(factor.scope, f"factor {number}") if isinstance(factor, Factor) else []
        if isinstance(factor, Gaussian) or any(variables.labels[at].is_real for at in scope):
            by_child.setdefault(scope[-1], {})[number] = _parameters_of(variables, scope, factor)
    plain, changed = list(factors), {}
    for child, own in by_child.items():
        means, sds = np.hstack([each.reshape(2, -1) for each in own.values()])
        # A dynamic model has a table for each longest lag, and checks those itself.
        if len(own) > 1 and not any(hasattr(name, "steps") for at in own for name in factors[at].scope):
            raise ModelError(f"{variables.names[child]!r} has {len(own)} Gaussians, and can have only one")
        changed[child], first = Components(means, sds), 0
        for number, each in own.items():
            picks = np.eye(each[0].size, len(means), first).reshape(*each.shape[1:], -1)
            plain[number], first = view(factors[number].scope, None, picks, False), first + each[0].size
    return with_components(variables, changed), plain


def _parameters_of(variables: Variables, scope: list[int], factor: Factor) -> Floats:
    """A real variable's means and then its sds, which are NaN if they are yet to be fitted."""
    (*axes, own), child = [variables.labels[at] for at in scope], factor.scope[-1]
    for name, labels in zip(factor.scope, axes, strict=False):
        if labels.is_real:
            raise ModelError(f"{name!r} is real, so it can have no children, but it is a parent of {child!r}")
    if not own.is_real:
        raise ModelError(f"{child!r} has a Gaussian, so declare it with float in place of labels")
    if math.prod(shape := tuple(len(axis.values) for axis in axes)) > MOST_COMPONENTS:
        raise ModelError(
            f"the parents of {child!r} have {math.prod(shape):,} joint states, and a real variable's may "
            f"have at most {MOST_COMPONENTS:,}"
        )
    if factor.is_blank:
        return np.full((2, *shape), np.nan)
    if not isinstance(factor, Gaussian):
        raise ModelError(f"{child!r} is real, so its table must be a sepset.Gaussian")
    arrays = [aligned(each, axes) for each in factor._parameters]
    if wrong := [each.shape for each in arrays if each.shape not in ((), shape)]:
        raise ModelError(f"the mean and the sd of {child!r} need the shape {shape}, and not {wrong[0]}")
    return np.array([np.broadcast_to(each, shape) for each in arrays])


def with_components(variables: Variables, changed: Mapping[int, Index]) -> Variables:
    """The variables, with other components for some of the real ones."""
    labels = [changed.get(at, own) for at, own in enumerate(variables.labels)]
    return Variables(Index(variables.names), labels, np.array([len(own.values) for own in labels], np.int64))


def log_densities(values: Floats, means: Floats, sds: Floats) -> Floats:
    """A row for each value, with a column for each component. A missing value, which is NaN, has zeros."""
    logs = np.empty((len(values), len(means)))
    _log_densities(
        np.array(values, np.float64), np.array(means), 1 / sds, -np.log(sds * math.sqrt(math.tau)), logs
    )
    return logs


@kernel_with(lambda *given: 1e-6 * given[-1].size)
def _log_densities(values: Floats, means: Floats, scales: Floats, peaks: Floats, logs: Floats) -> None:
    for row in range(len(values)):
        is_missing = math.isnan(values[row])
        for at in range(len(means)):
            logs[row, at] = (
                0.0 if is_missing else peaks[at] - 0.5 * ((values[row] - means[at]) * scales[at]) ** 2
            )
