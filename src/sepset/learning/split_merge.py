"""Escape the usual local optimum of EM, in which two hidden states share one job and a third has two."""

from collections.abc import Collection, Iterator

import numpy as np

from sepset.learning.optimizers import ExpectationMaximisation, History, StoppingRule, best_of_starts
from sepset.learning.parameters import Parameters
from sepset.model.tables import table_shape
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Floats
from sepset.temporal.template import Lag, unlagged

# Another round is tried only after a gain of this many nats.
_LEAST_GAIN = 0.5
# The noise in the logs of a split state's counts, and what is added to every count so that it can grow.
_NOISE = 0.2
_LEAST_COUNT = 0.1
# A round costs the square of a variable's states, so none with more than this many is tried.
_MOST_STATES = 100


class SplitMerge:
    """Merges the two closest states of a `hidden` variable, and splits another (Ueda and others, 2000)."""

    def __init__(
        self, variables: Variables, parameters: Parameters, hidden: Collection[Name], seed: int
    ) -> None:
        self._variables, self._parameters, self._random = variables, parameters, np.random.default_rng(seed)
        self._hidden = {name for name in hidden if 2 < len(variables[name]) <= _MOST_STATES}

    def improved(
        self, method: ExpectationMaximisation, best: tuple[Floats, History], rule: StoppingRule, tries: int
    ) -> tuple[Floats, History]:
        """Go on from the `best` fit, in rounds of so many `tries`, for as long as one gains."""
        while starts := self._starts(self._parameters.spread(method.expect(best[0]).counts, 0.0), tries):
            found = best_of_starts(method.optimise, starts, rule)
            if found[1].iterations[-1].objective < best[1].iterations[-1].objective + _LEAST_GAIN:
                break
            best = found
        return best

    def _starts(self, counts: Floats, tries: int) -> list[Floats]:
        merges = [
            found for name in sorted(self._hidden, key=str) if (found := self._cheapest_merge(counts, name))
        ]
        if not merges:
            return []
        _, name, kept, freed, commonest = min(merges, key=lambda merge: merge[0])
        starts = []
        for split in [state for state in commonest if state != freed][:tries]:
            moved = counts.copy()
            for whole, names in self._tables_over(moved, name):
                self._move(whole, names, name, kept, freed, split)
            starts.append(np.log(self._parameters.own(moved) + _LEAST_COUNT))
        return starts

    def _move(
        self, whole: Floats, names: tuple[Name, ...], name: Name, kept: int, freed: int, split: int
    ) -> None:
        for axis in (axis for axis, each in enumerate(names) if unlagged(each) == name):
            table = np.moveaxis(whole, axis, 0)
            table[kept] += table[freed]
            shares = 1 / (1 + np.exp(self._random.normal(0, _NOISE, table[split].shape)))
            table[freed], table[split] = table[split] * shares, table[split] * (1 - shares)
        if names[-1] == name and Lag(name) in names:
            # Each half stays as it is where the whole did, so that runs in the data can tell them apart.
            moves = np.moveaxis(whole, (names.index(Lag(name)), -1), (0, 1))
            for one, other in ((freed, split), (split, freed)):
                moves[one, one], moves[one, other] = moves[one, one] + moves[one, other], 0

    def _cheapest_merge(self, counts: Floats, name: Name) -> tuple[float, Name, int, int, list[int]] | None:
        """The cheapest merge's cost, the variable, the two states, and all states, commonest first."""
        children = [
            np.moveaxis(table, names.index(name), 0).reshape(len(self._variables[name]), -1)
            for table, names in self._tables_over(counts, name)
            if name in names[:-1]
        ]
        if not children or not (profiles := np.hstack(children)).any():
            return None
        sizes = profiles.sum(axis=1) + _LEAST_COUNT
        roots = np.sqrt(profiles / sizes[:, None])
        costs = np.array([((roots - own) ** 2).sum(axis=1) for own in roots]) / (
            1 / sizes + 1 / sizes[:, None]
        )
        np.fill_diagonal(costs, np.inf)
        kept, freed = divmod(int(costs.argmin()), len(costs))
        return float(costs.min()), name, kept, freed, np.argsort(-sizes, kind="stable").tolist()

    def _tables_over(self, counts: Floats, name: Name) -> Iterator[tuple[Floats, tuple[Name, ...]]]:
        """A view of the counts of each table over a variable or its lags, and the table's scope."""
        variables, tables = self._variables, self._parameters.tables
        is_over = tables.touching(np.array([unlagged(each) == name for each in variables]))
        for factor in np.flatnonzero(is_over).tolist():
            scope = tables.scope(factor)
            entries = counts[tables.value_starts[factor] :][: tables.sizes[factor]]
            yield entries.reshape(table_shape(variables, scope)), variables.named(scope)
