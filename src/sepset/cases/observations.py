"""The distinct cases of a table, with their weights, as a fit takes them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.cases.reading import Reading
from sepset.model.cells import UNOBSERVED
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import EvidenceError, listing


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


def observations_in(reading: Reading) -> tuple[Observations, int]:
    """The distinct cases that observe something and have weight, and how many rows they came from."""
    variables, parts, used = reading.schema.variables, [], 0
    narrowest = np.min_scalar_type(-int(variables.cardinalities.max()))
    for cases in reading.faultless():
        states = np.full((len(cases.lines), len(variables)), UNOBSERVED, narrowest)
        states[:, list(reading.schema.evidence.values())] = cases.states.T
        weights = np.ones(len(states)) if cases.weights is None else cases.weights
        lines = np.arange(len(states)) if isinstance(cases.lines, range) else np.asarray(cases.lines)
        part = Observations(states, weights, lines).take((weights > 0) & (cases.states >= 0).any(axis=0))
        parts.append(part.distinct())
        used += len(part.rows)
    if not used:
        cause = "has only rows that are empty or of weight 0" if reading.rows else "has no rows"
        raise EvidenceError(f"the table {cause}, so there is nothing to fit to")
    if len(parts) > 1:
        parts = [Observations(*map(np.concatenate, zip(*parts, strict=True))).distinct()]
    return parts[0], used


def place_in(reading: Reading, line: int, variables: Iterable[int]) -> str:
    """A row of a table and the columns of some variables, in words."""
    schema, wanted = reading.schema, set(variables)
    names = [schema.names[at] for at, variable in schema.evidence.items() if variable in wanted]
    columns = f", {'column' if len(names) == 1 else 'columns'} {listing(names)}" if names else ""
    return reading.table.place(line) + columns
