"""The distinct cases of a table, with their weights, as a fit takes them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.cases.reading import Reading
from sepset.model.cells import UNOBSERVED
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import EvidenceError


class Observations(NamedTuple):
    """A row of `states` for each case, with `UNOBSERVED` for a gap. `rows` has each one's first line."""

    states: NDArray[np.signedinteger[Any]]
    weights: Floats
    rows: Ints

    def take(self, chosen: NDArray[Any]) -> "Observations":
        return Observations(*(array[chosen] for array in self))

    def groups(self) -> tuple[Ints, Ints]:
        """The index of the first case in each group of equal cases, and each case's group."""
        states = np.ascontiguousarray(self.states)
        keys = states.view(f"V{states.shape[1] * states.itemsize}").ravel()
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        return first, which

    def distinct(self) -> "Observations":
        """Equal cases as one, with their total weight."""
        first, which = self.groups()
        weights = np.bincount(which, self.weights, len(first)).astype(np.float64)
        return Observations(self.states[first], weights, self.rows[first])


def observations_in(reading: Reading) -> tuple[Observations, int, dict[int, Floats]]:
    """The cases that observe something and have weight, how many rows they came from, and their measurements.

    Equal cases are merged, unless the table has measurements.
    """
    variables, parts, used = reading.schema.variables, [], 0
    values: dict[int, list[Floats]] = {at: [] for at in reading.schema.measured.values()}
    narrowest = np.min_scalar_type(-int(variables.cardinalities.max()))
    for cases in reading.faultless():
        states = np.full((len(cases.lines), len(variables)), UNOBSERVED, narrowest)
        states[:, list(reading.schema.evidence.values())] = cases.states.T
        weights = np.ones(len(states)) if cases.weights is None else cases.weights
        lines = np.arange(len(states)) if isinstance(cases.lines, range) else np.asarray(cases.lines)
        part = Observations(states, weights, lines).take(is_used := (weights > 0) & cases.observe_something())
        parts.append(part if values else part.distinct())
        used += len(part.rows)
        for at, own in values.items():
            own.append(cases.values[at][is_used])
    if not used:
        cause = "has only rows that are empty or of weight 0" if reading.rows else "has no rows"
        raise EvidenceError(f"the table {cause}, so there is nothing to fit to")
    joined = Observations(*map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
    measured = {at: np.concatenate(own) for at, own in values.items()}
    return joined if values or len(parts) == 1 else joined.distinct(), used, measured
