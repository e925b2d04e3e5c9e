"""The sets of parents that a structure search has scored so far."""

import math
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.learning.scores import Gains
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of

# No data could fill a larger table.
_MOST_ENTRIES = 1 << 16
# A set is extended by at most this many of the best further parents.
_MOST_EXTENSIONS = 30
# Scores are whole multiples of this share of the cases' weight, so that rounding error breaks no tie.
_RESOLUTION = 2.0**-30


Parents: TypeAlias = list[tuple[int, ...]]


def parents_in(edges: Flags) -> Parents:
    """Each variable's parents, from a matrix of child by parent."""
    return [tuple(np.flatnonzero(row).tolist()) for row in edges]


class Rules(NamedTuple):
    """What a structure must keep to. The matrices are indexed by child and then by parent."""

    required: Flags
    forbidden: Flags
    most_parents: int


class Ranking(NamedTuple):
    """Variable v has the sets `starts[v]:starts[v + 1]`, best first. Set s has a score and some members."""

    starts: Ints
    scores: Floats
    member_starts: Ints
    members: Ints
    # By parent and then by child, whether any of the child's sets has that parent.
    is_candidate: Flags


class ParentSets:
    """Each variable starts with its required parents. Scoring a set's neighbours takes one pass."""

    def __init__(self, gains: Gains, rules: Rules) -> None:
        self._gains, self._rules, count = gains, rules, len(rules.required)
        self.unit = _RESOLUTION * gains.total
        has_one_state = gains.cardinalities == 1
        self._is_barred = (
            rules.forbidden | np.eye(count, dtype=np.bool_) | has_one_state | has_one_state[:, None]
        )
        self._is_candidate = rules.required.T.copy()
        self._scores = [{parents: 0.0} for parents in parents_in(rules.required)]
        self._extended, self._explored = set[tuple[int, ...]](), set[tuple[int, ...]]()
        self._ranked: list[tuple[list[tuple[int, ...]], Floats, Ints, Ints] | None] = [None] * count

    def gains(self, child: int, parents: tuple[int, ...]) -> Floats:
        """What each further parent would add to the score, or -inf if it is not allowed."""
        cardinalities = self._gains.cardinalities
        room = _MOST_ENTRIES // math.prod(map(cardinalities.item, (child, *parents)))
        is_allowed = (cardinalities <= room) & ~self._is_barred[child]
        is_allowed[list(parents)] = False
        if len(parents) >= self._rules.most_parents or not is_allowed.any():
            return np.full(len(cardinalities), -np.inf)
        return np.where(is_allowed, self._gains(child, parents), -np.inf)

    def explore(self, child: int, parents: tuple[int, ...]) -> bool:
        """Score a known set with a parent added, removed or swapped. False if that was done before."""
        if (child, *parents) in self._explored:
            return False
        self._explored.add((child, *parents))
        self._extend(child, parents)
        for parent in parents:
            if not self._rules.required[child, parent]:
                rest = tuple(other for other in parents if other != parent)
                score = self._scores[child][parents] - self._gains(child, rest).item(parent)
                self._scores[child].setdefault(rest, score)
                self._extend(child, rest)
        return True

    def _extend(self, child: int, parents: tuple[int, ...]) -> None:
        if (child, *parents) in self._extended:
            return
        self._extended.add((child, *parents))
        gains, scores, self._ranked[child] = self.gains(child, parents), self._scores[child], None
        best = np.argsort(-np.rint(gains / self.unit), kind="stable")[:_MOST_EXTENSIONS]
        best = best[gains[best] > self.unit]
        self._is_candidate[best, child] = True
        for parent, gain in zip(best.tolist(), gains[best].tolist(), strict=True):
            scores.setdefault(tuple(sorted((*parents, parent))), scores[parents] + gain)

    def ranking(self) -> tuple[Ranking, list[tuple[int, ...]]]:
        """All the sets as arrays, and as tuples in the same order."""
        ranked = [self._ranked[child] or self._rank(child) for child in range(len(self._scores))]
        sets, scores, sizes, members = zip(*ranked, strict=True)
        ranking = Ranking(
            starts_of(np.array([*map(len, sets)])),
            np.concatenate(scores),
            starts_of(np.concatenate(sizes)),
            np.concatenate(members),
            self._is_candidate.ravel(),
        )
        return ranking, list(chain(*sets))

    def _rank(self, child: int) -> tuple[list[tuple[int, ...]], Floats, Ints, Ints]:
        known = self._scores[child]
        scores = np.rint(np.fromiter(known.values(), np.float64) / self.unit) * self.unit
        order = np.argsort(-scores, kind="stable")
        sets = [*map(list(known).__getitem__, order.tolist())]
        sizes, members = np.fromiter(map(len, sets), np.int64), np.fromiter(chain(*sets), np.int64)
        ranked = self._ranked[child] = sets, scores[order], sizes, members
        return ranked
