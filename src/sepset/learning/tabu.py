"""Tabu search for a network's edges: add, remove or reverse one at a time, within a limit on the width."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sepset.learning.scores import Gains
from sepset.learning.width_limit import WidthLimit
from sepset.runtime.arrays import Flags

# How many steps a pair of variables is left alone, and how many may pass without a better network.
_TENURE, _PATIENCE = 20, 100
# No data could fill a larger table.
_MOST_ENTRIES = 1 << 16
# Gains are rounded to this share of the cases' weight, so that rounding error breaks no tie.
_RESOLUTION = 1e-10


class _Move(NamedTuple):
    """Add the edge if it is absent, and otherwise remove or reverse it."""

    gain: float
    child: int
    parent: int
    reverses: bool


class TabuSearch:
    """Matrices are indexed by child and then by parent. The `required` edges must be a valid start."""

    def __init__(self, gains: Gains, limit: WidthLimit, required: Flags, forbidden: Flags) -> None:
        self._gains, self._limit, count = gains, limit, len(required)
        has_one_state = gains.cardinalities == 1
        self._is_barred = required | forbidden | np.eye(count, dtype=np.bool_)
        self._is_barred |= has_one_state | has_one_state[:, None]
        self._unit = _RESOLUTION * gains.total
        self._parents: list[tuple[int, ...]] = [()] * count
        self._is_edge, self._is_ancestor = np.zeros((2, count, count), np.bool_)
        # What adding or removing each edge would gain.
        self._changes = np.empty((count, count))
        # An upper bound on the gain of each child's allowed moves, so that a step can skip most pairs.
        self._bounds = np.full(count, np.inf)
        # The step from which each pair may change again, and the latest of them for each variable.
        self._free_at, self._all_free_at = np.zeros((count, count), np.int64), np.zeros(count, np.int64)
        for child, parent in np.argwhere(required).tolist():
            self._toggle(child, parent)
        self._rescore(range(count))

    def run(self) -> list[tuple[int, int]]:
        """The edges of the best network met, as (parent, child)."""
        met = set[int]()
        best, best_step, step, shortfall = self._parents.copy(), 0, 0, 0.0
        tenure = min(_TENURE, len(best) * (len(best) - 1) // 4 + 1)  # Some pairs must stay free.
        while step - best_step < _PATIENCE and (move := self._best_move(step, shortfall)):
            if not self._make(move):
                continue
            step, shortfall = step + 1, shortfall - move.gain
            pair = [move.child, move.parent]
            self._free_at[pair, pair[::-1]] = self._all_free_at[pair] = step + tenure
            if shortfall < 0:
                # With gaps, gains are on different cases, and may not add up to zero around a loop.
                if (key := hash(tuple(self._parents))) in met:
                    break
                met.add(key)
                best, best_step, shortfall = self._parents.copy(), step, 0.0
        return [(parent, child) for child, parents in enumerate(best) for parent in parents]

    def _best_move(self, step: int, shortfall: float) -> _Move | None:
        """The best move that makes no cycle. A tabu move is allowed only if it gives a new best network."""
        changes, move = self._changes, self._best_toggle(step, shortfall)
        children, parents = np.divmod(np.flatnonzero(self._is_edge), len(changes))
        reversals = changes[children, parents] + changes[parents, children]
        reversals[(self._free_at[children, parents] > step) & (reversals <= shortfall)] = -np.inf
        better = np.flatnonzero(reversals > move.gain)
        for at in better[np.argsort(-reversals[better], kind="stable")].tolist():
            child, parent = children.item(at), parents.item(at)
            if not any(self._is_ancestor[other, parent] for other in self._parents[child]):
                return _Move(reversals.item(at), child, parent, True)
        return move if move.gain > -math.inf else None

    def _best_toggle(self, step: int, shortfall: float) -> _Move:
        """The best addition or removal, found by tightening the highest bounds until one is attained."""
        bounds = self._bounds
        bounds[self._all_free_at >= step] = np.inf
        while True:
            rows = np.flatnonzero(bounds == (highest := bounds.max()))
            changes, is_tabu = self._changes[rows], self._free_at[rows] > step
            changes[self._is_ancestor.T[rows] | (is_tabu & (changes <= shortfall))] = -np.inf
            bounds[rows] = changes.max(axis=1)
            row, parent = divmod(int(changes.argmax()), len(bounds))
            if changes[row, parent] == highest:
                return _Move(float(highest), rows.item(row), parent, False)

    def _make(self, move: _Move) -> bool:
        """Apply a move. False if it is too wide: the edge is then barred until its child's parents change."""
        _, child, parent, reverses = move
        pairs = [(child, parent), (parent, child)][: 1 + reverses]
        # Reversing an edge whose ends have the same other parents leaves the moral graph as it is.
        is_covered = reverses and _toggled(self._parents[child], parent) == self._parents[parent]
        if not (self._is_edge[pairs[-1]] or is_covered):
            trial = self._parents.copy()
            for head, tail in pairs:
                trial[head] = _toggled(trial[head], tail)
            if not self._limit.allows(trial):
                self._changes[pairs[-1]] = -np.inf
                return False
        for pair in pairs:
            self._toggle(*pair)
        self._rescore(head for head, _ in pairs)
        return True

    def _toggle(self, child: int, parent: int) -> None:
        is_ancestor = self._is_ancestor
        self._parents[child] = _toggled(self._parents[child], parent)
        self._is_edge[child, parent] ^= True
        below = np.append(child, is_ancestor[:, child].nonzero()[0])
        if self._is_edge[child, parent]:
            is_ancestor[below] |= is_ancestor[parent]
            is_ancestor[below, parent] = True
            return
        self._bounds[is_ancestor[child]] = np.inf  # Edges to them may no longer make a cycle.
        # A variable has more ancestors than any of its parents, so this order is topological.
        for variable in below[is_ancestor[below].sum(axis=1).argsort()].tolist():
            is_ancestor[variable] = self._is_edge[variable]
            for above in self._parents[variable]:
                is_ancestor[variable] |= is_ancestor[above]

    def _rescore(self, children: Iterable[int]) -> None:
        cardinalities = self._gains.cardinalities
        for child in children:
            self._bounds[child] = np.inf
            parents, changes = self._parents[child], self._changes[child]
            room = _MOST_ENTRIES // math.prod(map(cardinalities.item, (child, *parents)))
            changes[:] = (
                np.where(cardinalities <= room, self._gains(child, parents), -np.inf) if room > 1 else -np.inf
            )
            for parent in parents:
                if not self._is_barred[child, parent]:
                    changes[parent] = -self._gains(child, _toggled(parents, parent))[parent]
            changes[:] = np.where(self._is_barred[child], -np.inf, np.rint(changes / self._unit))


def _toggled(parents: tuple[int, ...], parent: int) -> tuple[int, ...]:
    return tuple(sorted({*parents} ^ {parent}))
