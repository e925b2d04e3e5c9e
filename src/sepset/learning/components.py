"""Fit the means and standard deviations of real variables, from each row's weight on each component."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sepset.learning.expected_counts import Expected
from sepset.learning.optimizers import ExpectationMaximisation, Point
from sepset.model.gaussian import with_components
from sepset.model.tables import Tables, components_of
from sepset.model.variables import Components, Variables
from sepset.runtime.arrays import Flags, Floats, starts_of
from sepset.runtime.kernels import kernel_with
from sepset.temporal.template import unlagged

# No sd falls below the rounding that this quantile of the gaps between values suggests, or below this share
# of the variable's whole sd if that is less.
_GAP_QUANTILE = 0.1
_HIGHEST_FLOOR = 0.01
# The floor of a variable that has only one value, as a share of its size.
_CONSTANT_FLOOR = 1e-6
# A component with less weight than this is left as it is.
_LEAST_WEIGHT = 1e-100
_NO_CASES = 1e-6

# Each measured variable's means and sds.
Normals: TypeAlias = Mapping[int, tuple[Floats, Floats]]


def moments_of(values: Floats, weights: Floats, first: int, means: Floats, sds: Floats) -> Floats:
    """Each component's weighted sums of 1, z and z squared. Its weights start at column `first`."""
    sums = np.zeros((3, len(means)))
    _add_moments(np.array(values), np.ascontiguousarray(weights), first, np.array(means), 1 / sds, sums)
    return sums


@kernel_with(lambda values, *given: 1e-6 * len(values) * given[-1].size)
def _add_moments(
    values: Floats, weights: Floats, first: int, means: Floats, scales: Floats, sums: Floats
) -> None:
    for row in range(len(values)):
        if not math.isnan(values[row]):
            for at in range(len(means)):
                weight, score = weights[row, first + at], (values[row] - means[at]) * scales[at]
                sums[0, at] += weight
                sums[1, at] += weight * score
                sums[2, at] += weight * score * score


class ComponentFit:
    """The components of the variables that have `values`, as one vector: all the means, and then all log sds.

    The means are in units of their variable's whole sd. Only the components of free factors change.
    """

    def __init__(
        self, variables: Variables, tables: Tables, is_free: Flags, values: Mapping[int, Floats]
    ) -> None:
        self.variables, self.tables, self.values = variables, tables, values
        counts = variables.cardinalities[list(values)]
        self.starts = dict(zip(values, starts_of(counts).tolist(), strict=False))
        spreads = np.array([_spread(own[~np.isnan(own)]) for own in values.values()])
        self._centres, self._scales, self._floors = np.repeat(spreads, counts, axis=0).T
        # The components of each free factor, within the vector's first half.
        self.places: dict[int, slice] = {}
        self.is_free = np.zeros(counts.sum(), np.bool_)
        is_measured = tables.touching(np.isin(range(len(variables)), list(values)))
        for number in np.flatnonzero(is_free & is_measured).tolist():
            own, start = components_of(variables, tables, number), self.starts[tables.scope(number)[-1]]
            self.places[number] = slice(start + own.start, start + own.stop)
            self.is_free[self.places[number]] = True
        # The variables whose states the measurements tell apart.
        self.parents = {
            unlagged(name) for name in variables.named(tables.select(is_measured).scopes.tolist())
        }
        given = [variables.components(at) for at in values]
        self._given = np.hstack([(own.means, own.sds) for own in given])
        self.is_blank = np.isnan(self._given[0])

    def vector(self, means: Floats, sds: Floats) -> Floats:
        """The vector for some means and sds. One that is NaN is that of all its variable's values."""
        units = np.nan_to_num((means - self._centres) / self._scales)
        return self.floored(np.append(units, np.log(np.where(np.isnan(sds), self._scales, sds))))

    def given(self) -> Floats:
        """The vector of the model's own numbers."""
        return self.vector(*self._given)

    def floored(self, vector: Floats) -> Floats:
        units, logs = vector.reshape(2, -1)
        return np.append(units, np.maximum(logs, np.log(self._floors)))

    def arrays(self, vector: Floats) -> tuple[Floats, Floats]:
        """All the means, and all the sds."""
        units, logs = vector.reshape(2, -1)
        means, sds = np.where(self.is_free, (self._centres + self._scales * units, np.exp(logs)), self._given)
        return means, sds

    def normals(self, vector: Floats) -> Normals:
        parts = (np.split(each, [*self.starts.values()][1:]) for each in self.arrays(vector))
        return dict(zip(self.starts, zip(*parts, strict=True), strict=True))

    def step(self, vector: Floats, moments: Expected) -> tuple[Floats, Floats]:
        """The gradient, by each mean in sds and by each log sd, and the best vector for the moments."""
        (means, sds), (weights, firsts, seconds) = self.arrays(vector), self._sums(moments)
        is_moved = self.is_free & (weights > _LEAST_WEIGHT)
        shifts, squares = np.divide(
            (firsts, seconds), weights, out=np.outer((0.0, 1.0), np.ones(len(sds))), where=is_moved
        )
        spreads = sds * np.sqrt(np.maximum(squares - shifts**2, 0))
        better = np.where(is_moved, np.maximum(spreads, self._least_sds(spreads, weights)), sds)
        widening = np.where(
            better > spreads, np.maximum(weights, 1) * np.log(better / sds), seconds - weights
        )
        return np.append(firsts * is_moved, widening * is_moved), self.vector(means + sds * shifts, better)

    def _least_sds(self, sds: Floats, weights: Floats) -> Floats:
        """One case shows no spread, so it gets the pooled sd. That floor falls to 0 at two cases."""
        starts, trusted = [*self.starts.values()], weights * (weights - 1).clip(0, 1)
        totals, squares = (np.add.reduceat(each, starts) for each in (trusted, trusted * sds**2))
        pooled = np.sqrt(np.divide(squares, totals, out=self._scales[starts] ** 2, where=totals > 0))
        floors = pooled.repeat(np.diff([*starts, len(sds)])) * (2 - weights).clip(0, 1)
        return np.asarray(np.maximum(floors, self._floors))

    def counted(self, moments_at: Callable[[Normals], Expected]) -> tuple[Floats, float]:
        """The best vector and its log-likelihood, if every row observes the parents.

        A second step wins back any digits that the first lost. A component with no case keeps given numbers.
        """
        vector = self.vector(*np.where(self.is_free, np.nan, self._given))
        for _ in range(2):
            _, vector = self.step(vector, moments := moments_at(self.normals(vector)))
        is_kept = (self._sums(moments)[0] == 0) & ~self.is_blank
        vector = self.vector(*np.where(is_kept, self._given, self.arrays(vector)))
        return vector, moments_at(self.normals(vector)).log_weight

    def warn_of_unused(self, moments: Expected) -> None:
        """A start that is far from the data leaves a hidden state with no cases."""
        is_unused = self.is_free & ~self.is_blank & (self._sums(moments)[0] < _NO_CASES)
        for at, start in self.starts.items():
            if is_unused[start:][: self.variables.cardinalities[at]].any():
                warnings.warn(
                    f"no case fits some rows of the Gaussian of {self.variables.names[at]!r}, so they "
                    "keep their numbers. Leave out mean and sd to start from the data",
                    stacklevel=8,
                )

    def fitted(self, variables: Variables, vector: Floats) -> Variables:
        """Some variables, which start with the model's own, with the components of a vector."""
        return with_components(variables, {at: Components(*own) for at, own in self.normals(vector).items()})

    def _sums(self, moments: Expected) -> Floats:
        return np.hstack([moments.sums[at] for at in self.values])


def _spread(values: Floats) -> tuple[float, float, float]:
    """The mean and the sd of some values, and the floor for the sd of any of their components."""
    if not len(gaps := np.diff(np.unique(values))):
        floor = _CONSTANT_FLOOR * (abs(values.item(0)) or 1.0)
        return values.item(0), floor, floor
    rounding, sd = float(np.quantile(gaps, _GAP_QUANTILE)) / math.sqrt(12), float(values.std())
    return float(values.mean()), sd, min(rounding, _HIGHEST_FLOOR * sd)


@dataclass(kw_only=True)
class MeasuredEM(ExpectationMaximisation):
    """EM over the tables' logs, which are followed by the vector of some `components`."""

    components: ComponentFit

    def step(self, logs: Floats) -> tuple[Point, Floats]:
        expected, size = self.expect(logs), len(self.rows)
        point, onward = self._step_from(logs[:size], expected)
        gradient, better = self.components.step(logs[size:], expected)
        point = point._replace(logs=logs, gradient=np.append(point.gradient, gradient))
        return point, np.append(onward, better)

    def _feasible(self, logs: Floats) -> Floats:
        size = len(self.rows)
        return np.append(super()._feasible(logs[:size]), self.components.floored(logs[size:]))

    def _coordinates(self, logs: Floats) -> Floats:
        size = len(self.rows)
        return np.append(super()._coordinates(logs[:size]), logs[size:])
