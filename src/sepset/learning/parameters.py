"""The entries that a fit may change: not the zeros, not those of fixed factors, and tied ones together."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from sepset.learning.options import FactorName
from sepset.model.bayesian import row_lengths
from sepset.model.model import Model, blanks_of, outline_of
from sepset.model.tables import Tables, runs
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.machine import LOG_REACH
from sepset.runtime.properties import cached_property


class Constraints:
    """Which factors are fixed or tied. Factor f shares the table of `tied_to[f]`, or else `is_owner`."""

    def __init__(
        self, model: Model, fixed: Iterable[FactorName], tied: Iterable[Iterable[FactorName]]
    ) -> None:
        self._model = model
        (self._variables, self._tables), self.blanks = outline_of(model), blanks_of(model)
        self.is_fixed = np.zeros(len(self._tables.sizes), np.bool_)
        self.is_fixed[self._find_all(fixed, "fixed")] = True
        if empty := [number for number in sorted(self.blanks) if self.is_fixed[number]]:
            raise ModelError(f"{self.describe(empty[0])} is fixed, but has no numbers")
        self.tied_to, is_taken = np.arange(len(self.is_fixed)), self.is_fixed.copy()
        for group in _listed(tied, "tied must be a list of groups of factors"):
            members = self._find_all(group, "each group of tied factors")
            if len(members) < 2:
                raise ModelError(f"a group of tied factors needs at least two, and {group!r} is not that")
            if taken := [number for number in members if is_taken[number]]:
                role = "fixed" if self.is_fixed[taken[0]] else "in another group"
                raise ModelError(f"{self.describe(taken[0])} cannot be tied, because it is {role}")
            owner = min(members, key=self.blanks.__contains__)
            for number in members:
                self._check_tie(owner, number)
            self.tied_to[members], is_taken[members] = owner, True
        self.is_tied = is_taken & ~self.is_fixed
        self.is_owner = self.tied_to == np.arange(len(self.tied_to))

    def with_shared_numbers(self, tables: Tables) -> Tables:
        """The tables end to end, each with the entries, and so the zeros, of the one that it is tied to."""
        ends = np.append(tables.value_starts, len(tables.values))
        if self.is_owner.all() and np.array_equal(ends, starts_of(tables.sizes)):
            return tables
        shared = tables._replace(
            value_starts=tables.value_starts[self.tied_to], is_log=tables.is_log[self.tied_to]
        )
        return shared.end_to_end()

    def describe(self, number: int) -> str:
        """A factor, for a message."""
        return f"factor {number}, over ({listing(self._variables.named(self._tables.scope(number)))}),"

    def free_among(self, has_data: Flags, unseen: tuple[Name, ...]) -> Flags:
        """Flag the factors that are not fixed and have data. Raises if a blank factor has no data."""
        is_informed = np.isin(self.tied_to, self.tied_to[has_data])
        if unknown := np.flatnonzero(~is_informed & ~self.is_fixed).tolist():
            cause = f"no row observes {listing(unseen)}, or any variable that depends on them"
            if blank := self.blanks.intersection(unknown):
                raise EvidenceError(f"{self.describe(min(blank))} cannot be fitted, because {cause}")
            warnings.warn(f"{cause}, so their tables are left as given", stacklevel=6)
        is_free: Flags = is_informed & ~self.is_fixed
        return is_free

    def count_parameters(self, given: Tables, is_free: Flags, is_bayesian: bool) -> int:
        """Tied factors count once. Fixed factors, and entries that were `given` as zero, do not count."""
        if not (is_counted := is_free & self.is_owner).any():
            return 0
        tables = given.select(is_counted).end_to_end()
        is_live = tables.values > np.repeat(np.where(tables.is_log, -np.inf, 0), tables.sizes)
        lengths = row_lengths(self._variables, tables) if is_bayesian else tables.sizes
        entries = int(
            np.maximum(np.add.reduceat(is_live, starts_of(lengths)[:-1], dtype=np.int64) - 1, 0).sum()
        )
        return entries if is_bayesian else min(entries, self._count_interactions(is_free))

    def _count_interactions(self, is_free: Flags) -> int:
        """Factors that share variables overlap, so each interaction among some variables counts just once.

        A group of tied factors changes several interactions as one.
        """
        cardinalities = self._variables.cardinalities
        groups: defaultdict[tuple[int, ...], list[tuple[int, ...]]] = defaultdict(list)
        for number in np.flatnonzero(is_free).tolist():
            scope = self._tables.scope(number)
            axes = [axis for axis, at in enumerate(scope) if cardinalities[at] > 1]
            for part in (part for size in range(len(axes)) for part in combinations(axes, size + 1)):
                groups[self.tied_to.item(number), *part].append(tuple(sorted(scope[axis] for axis in part)))
        untied = {group[0] for group in groups.values() if len(group) == 1}
        tied = {tuple(sorted(each for each in group if each not in untied)) for group in groups.values()}
        interactions = [*untied, *(group[0] for group in tied if group)]
        return sum(math.prod(cardinalities.item(at) - 1 for at in each) for each in interactions)

    def _find_all(self, names: Iterable[FactorName], role: str) -> list[int]:
        listed = [names] if isinstance(names, str) else _listed(names, f"{role} must be a list of factors")
        return list(dict.fromkeys(number for name in listed for number in self._find(name)))

    def _find(self, name: FactorName) -> list[int]:
        if isinstance(name, Integral) and not isinstance(name, bool):
            if not 0 <= int(name) < len(self._tables.sizes):
                raise ModelError(f"there is no factor {name}; the model has {len(self._tables.sizes):,}")
            return [int(name)]
        if not isinstance(name, str | list | tuple | np.ndarray):
            raise ModelError(
                f"name a factor by its position, its scope or its child, not by a {type(name).__name__}"
            )
        scope = self._variables.positions(name, "a factor to fix or tie")
        if not (found := self._by_scope.get(tuple(scope))):
            raise ModelError(f"no factor is over ({listing(self._variables.named(scope))}), in that order")
        return found

    @cached_property
    def _by_scope(self) -> dict[tuple[int, ...], list[int]]:
        found = defaultdict(list)
        for number in range(len(self._tables.sizes)):
            scope = tuple(self._tables.scope(number))
            for key in {scope, scope[-1:]} if self._model.is_bayesian else [scope]:
                found[key].append(number)
        return found

    def _check_tie(self, owner: int, number: int) -> None:
        ours, theirs = (
            [tuple(self._variables.labels[variable].values) for variable in self._tables.scope(factor)]
            for factor in (owner, number)
        )
        if [*map(len, ours)] != [*map(len, theirs)]:
            fault = "their shapes differ"
        elif any(one != other and {*one} == {*other} for one, other in zip(ours, theirs, strict=True)):
            fault = "they have the same labels in different orders"
        elif number not in self.blanks and not np.array_equal(self._zeros(owner), self._zeros(number)):
            fault = "their zeros differ"
        else:
            return
        raise ModelError(f"{self.describe(owner)} and {self.describe(number)} cannot be tied: {fault}")

    def _zeros(self, number: int) -> Flags:
        return np.isneginf(self._model.factors[number].log_values)


def _listed(given: Any, rule: str) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"{rule}, not {given!r}")
    return list(given)


class Parameters:
    """The free entries of some tables, as one vector of logs.

    `tables` are the given ones as logs, end to end. Parameter p is entry `entries[p]` of theirs, and is
    shared by `shares[p]` factors.
    """

    def __init__(self, given: Tables, is_free: Flags, tied_to: Ints) -> None:
        self._given, self.is_free = given.end_to_end(), is_free
        starts, sizes = self._given.value_starts, given.sizes
        sources = runs(starts[tied_to], sizes)
        logs = self._given.log_values()[sources]
        self.tables = self._given._replace(is_log=np.ones(len(sizes), np.bool_), values=logs)
        self._free = np.flatnonzero(np.repeat(is_free, sizes) & (logs > -np.inf))
        self.entries, self._slots, self.shares = np.unique(
            sources[self._free], return_inverse=True, return_counts=True
        )

    def spread(self, values: Floats, rest: float | None = None) -> Floats:
        """A value for every entry, from the parameters'. The others get `rest`, or else their given logs."""
        spread = self.tables.values.copy() if rest is None else np.full(len(self.tables.values), rest)
        spread[self._free] = values[self._slots]
        return spread

    def own(self, values: Floats | Flags | float) -> Floats:
        """Each parameter's value, from an array with a value for each table entry, or from a scalar."""
        return np.asarray(np.broadcast_to(values, len(self.tables.values))[self.entries], np.float64)

    def rows(self, variables: Variables) -> Ints:
        """For each parameter, a number for its row of a conditional table."""
        return np.searchsorted(starts_of(row_lengths(variables, self.tables)), self.entries, "right")

    def pool(self, counts: Floats) -> Floats:
        """For each parameter, the total over its entries."""
        return np.bincount(self._slots, counts[self._free], len(self.entries)).astype(np.float64)

    def tables_at(self, logs: Floats) -> Tables:
        """The tables for some parameters, in logs only if doubles lack the range. Only free ones change."""
        given, values = self._given, self.spread(logs)
        is_far = np.logical_or.reduceat(np.isfinite(values) & (abs(values) > LOG_REACH), given.value_starts)
        np.exp(values, out=values, where=np.repeat(~is_far, given.sizes))
        return given._replace(
            is_log=np.where(self.is_free, is_far, given.is_log),
            values=np.where(np.repeat(self.is_free, given.sizes), values, given.values),
        )
