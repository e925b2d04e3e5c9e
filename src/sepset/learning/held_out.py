"""Choose a classifier's structure by its cross-validated log loss.

Given all the features, the log odds of the classes are a sum of *terms*, one for each table that holds the
target. So each table is fitted and scored just once, and any structure costs only an addition.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.cases.observations import Observations
from sepset.cases.reading import LOGGER
from sepset.learning.borrowing import borrowed_counts
from sepset.learning.parent_sets import Parents
from sepset.model.tables import Tables, table_shape
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import listing

_FOLDS = 10
# The choice is made on a sample of the distinct cases, which is smaller with many features or classes.
_FEWEST_CASES = 2000
_MOST_CASES = 20_000
_MOST_ODDS = 20_000_000
# The target's own table has at most this many entries, and this many features are tried as its parents.
_MOST_ENTRIES = 1 << 15
_MOST_TRIED = 30
# A feature is added if it saves this many nats in all.
_LEAST_SAVING = 0.5
# Some features save a little by chance, so a selection is charged this many nats for each that it has.
_CHARGE = 1.5

# A variable's parents, and then the variable.
Family: TypeAlias = tuple[int, ...]


class _Choice(NamedTuple):
    loss: float
    parents: Parents
    description: str


def best_predictor(validation: "CrossValidation", structures: dict[str, Parents]) -> Parents:
    """The best of some `structures`, which include "naive" and "tan", and of two selections of features.

    One selection has only children of the target. In the other, the strongest features are its parents, so
    that its table is close to a logistic regression.
    """
    target = validation.target
    families = {
        kind: [(*own, child) for child, own in enumerate(parents) if target in own]
        for kind, parents in structures.items()
    }
    choices = [
        _Choice(validation.loss([(*parents[target], target), *families[kind]]), parents, repr(kind))
        for kind, parents in structures.items()
    ]
    own: Family = (target,)
    for (*_, feature), _ in islice(validation.greedily(own, families["naive"]), _MOST_TRIED):
        if math.prod(table_shape(validation.variables, wider := (feature, *own))) <= _MOST_ENTRIES:
            own = min(own, wider, key=lambda family: validation.loss([family]))
    choices += [
        _selection(validation, first, families["naive"] + families["tan"]) for first in ((target,), own)
    ]
    best = min(choices)
    LOGGER.info("the structure with the least cross-validated log loss is %s", best.description)
    return best.parents


def _selection(validation: "CrossValidation", first: Family, offers: list[Family]) -> _Choice:
    steps = takewhile(lambda step: step[1] > _LEAST_SAVING, validation.greedily(first, offers))
    families = [first, *(family for family, _ in steps)]
    parents: Parents = [()] * len(validation.variables)
    for *own, child in families:
        parents[child] = tuple(sorted(own))
    features = validation.variables.named(sorted(set().union(*families) - {validation.target}))
    loss = validation.loss(families) + _CHARGE * (len(first) + len(families) - 2)
    return _Choice(loss, parents, f"one that uses {listing(features, len(features)) or 'no feature'}")


class CrossValidation:
    """The held-out log loss of structures, on complete cases. A case of weight n is dealt out as n rows."""

    def __init__(
        self, variables: Variables, cases: Observations, target: int, random: np.random.Generator
    ) -> None:
        self.variables, self.target = variables, target
        # The folds then depend on the order of neither the rows nor the columns.
        cases = cases.take(np.lexsort(cases.states.T[np.argsort([*map(str, variables)])]))
        copies = np.rint(cases.weights.clip(1, 2.0**62)).astype(np.int64)
        dealt = random.multinomial(copies, np.full(_FOLDS, 1 / _FOLDS)) * (cases.weights / copies)[:, None]
        which, folds = np.nonzero(dealt)
        room = _MOST_ODDS // (len(variables) * variables.cardinalities.item(target))
        kept = random.permutation(len(which))[: max(_FEWEST_CASES, min(room, _MOST_CASES))]
        self._states, self._folds = cases.states[which[kept]].astype(np.int64), folds[kept]
        self._weights = dealt[which[kept], self._folds]
        self._terms: dict[Family, Floats] = {}

    def loss(self, families: list[Family]) -> float:
        """The log loss, in nats, of the structure in which these families hold the target."""
        return self._loss(sum(map(self._term, families), np.zeros(1)))

    def greedily(self, first: Family, offers: list[Family]) -> Iterator[tuple[Family, float]]:
        """Add the best of the `offers` to the `first` family, again and again. Yields each with its saving.

        Savings tend to shrink, so only the offer with the best earlier saving is scored again.
        """
        odds, taken, added = self._term(first), set(first), 0
        loss, waiting = self._loss(odds), [(-math.inf, -1, family) for family in sorted({*offers})]
        while waiting:
            change, scored_at, family = heapq.heappop(waiting)
            if family[-1] in taken:
                continue
            if scored_at < added:
                heapq.heappush(waiting, (self._loss(odds + self._term(family)) - loss, added, family))
                continue
            yield family, -change
            odds, loss, added = odds + self._term(family), loss + change, added + 1
            taken.add(family[-1])

    def _loss(self, odds: Floats) -> float:
        odds = odds - odds.max(axis=0)
        right = np.take_along_axis(odds, self._states[None, :, self.target], 0)[0]
        with np.errstate(under="ignore"):
            return float(self._weights @ (np.log(np.exp(odds).sum(axis=0)) - right))

    def _term(self, family: Family) -> Floats:
        """By class and then by case, the log of the family's entry, as fitted to the other folds."""
        if family not in self._terms:
            size, axis = math.prod(shape := table_shape(self.variables, family)), family.index(self.target)
            entries = np.ravel_multi_index(tuple(self._states[:, family].T), shape) + self._folds * size
            held_out = np.bincount(entries, self._weights, _FOLDS * size).reshape(_FOLDS, size)
            counts = np.maximum(held_out.sum(axis=0) - held_out, 0)
            tables = Tables.pack([family] * _FOLDS, list(counts))
            borrowed = borrowed_counts(tables, self.variables, tables.values, tables.values >= 0)
            rows = (tables.values + borrowed).reshape(-1, shape[-1])
            logs = np.log(rows / rows.sum(axis=1, keepdims=True)).ravel()
            shifts = np.arange(shape[axis])[:, None] - self._states[:, self.target]
            self._terms[family] = logs[entries + math.prod(shape[axis + 1 :]) * shifts]
        return self._terms[family]
