"""The tornado of an expected utility, and the value of each entry at which the best first action changes."""

import math
from collections.abc import Generator, Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from sepset.decisions.variation import Outcomes, Variations
from sepset.inference.tornado import Swing, Tornado
from sepset.model.results import Row, Tabular
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError

# A payoff's threshold is sought within so many times the largest payoff.
_PAYOFF_REACH = 1000.0
# Differences below this share of the gains and losses are rounding.
_ROUNDING = 1e-11
# An end that is within this share of the expected utility has not moved.
_NOISE = 1e-14
# Of two thresholds whose distances differ by less than this share, the lower is given.
_SAME_DISTANCE = 1e-9
_MOST_HALVINGS = 50


class DecisionTornado(Tornado):
    """The tornado of an expected utility. Thresholds are found when asked for, in groups that double.

    Its numbers are the model's entries and then the payoffs.
    """

    def __init__(self, variations: Variations, by: float) -> None:
        self._variations, self._base = variations, variations.unchanged()
        self._thresholds: dict[int, float] = {}
        problem, entries, tables = variations.problem, variations.entries, variations.tables
        self._payoffs = [
            (utility, labels) for utility in problem.named for labels in product(*utility.labels)
        ]
        count = len(tables.values)
        self._places = np.append(entries.places, np.arange(count - len(self._payoffs), count))
        values = tables.values[self._places]
        is_chance = variations.is_chance[tables.value_starts.searchsorted(entries.places, "right") - 1]
        weights = np.array([abs(utility.weight) for utility, _ in self._payoffs])
        varied = np.flatnonzero(np.append(is_chance & (entries.values < 1), weights > 0) & (values != 0))
        reach = _PAYOFF_REACH * max((float(term.table.max()) for term in problem.utilities), default=0)
        most = reach / np.where(weights > 0, weights, 1)
        # For each number, the least and the most that it may be.
        self._ranges = np.vstack([np.tile([0, 1], (len(entries), 1)), np.column_stack([-most, most])])
        values, steps = values[varied], by * abs(values[varied])
        ends = np.column_stack([values - steps, np.minimum(self._ranges[varied, 1], values + steps)])
        solved = variations.with_entries(self._places[varied].repeat(2), ends.ravel())
        found = np.concatenate([[], *(block.expected_utilities for block in solved)]).reshape(-1, 2).T
        answer = self._base.expected_utilities.item()
        found[abs(found - answer) <= _NOISE * abs(answer)] = answer
        super().__init__("expected utility", answer, by, entries, varied, np.vstack([values, found]))

    @property
    def _headings(self) -> tuple[str, ...]:
        return Swing._fields

    def _make(self, number: int) -> Swing:
        if number not in self._thresholds:
            # The groups are fixed, so that no last digit depends on what was asked for before.
            first = 2 ** number.bit_length() // 2
            try:
                self._find_thresholds(range(first, min(2 * first or 1, len(self))))
            except ModelError:  # Another entry's search may have reached a policy that relies on memory.
                self._find_thresholds([number])
        if (payoff := self._varied.item(number) - len(self._entries)) < 0:
            return super()._make(number)._replace(threshold=self._thresholds[number])
        (utility, labels), (value, low, high) = self._payoffs[payoff], self._ends[:, number].tolist()
        given = dict(zip(utility.scope, labels, strict=True))
        return Swing(utility.name, given, None, value, low, high, self._thresholds[number])

    def _find_thresholds(self, ranks: Iterable[int]) -> None:
        ranks = sorted(ranks, key=self._varied.item)  # Then few tables vary in each block.
        numbers = self._varied[ranks]
        found = _thresholds(self._variations, self._base, self._places[numbers], self._ranges[numbers])
        self._thresholds.update(zip(ranks, found, strict=True))

    def _rows(self) -> Iterable[Row]:
        return (each._row() for each in self)

    to_frame = Tabular.to_frame


class _Worths(NamedTuple):
    """By situation, times its weight: the worth of the chosen option, of the best other, and a scale."""

    chosen: Floats
    rival: Floats
    size: Floats


# A search yields each value at which it needs the worths, is sent them, and returns a threshold or NaN.
_Search = Generator[float, _Worths, float]


def _thresholds(variations: Variations, base: Outcomes, places: Ints, ranges: Floats) -> list[float]:
    """For each entry, the nearest value beyond which another option is better in some situation.

    It is sought towards both ends of its range. All the searches go in step, so that they share each solve.
    """
    if base.is_best.shape[2] == 1:
        return [math.nan] * len(places)
    (at_base,), values = _worths(base, base), variations.tables.values[places]
    searches = [_search(*pair, at_base) for pair in zip(values.repeat(2), ranges.flat, strict=True)]
    wanted, found = dict(enumerate(map(next, searches))), np.empty(ranges.shape)
    while wanted:
        solved = variations.with_entries(places.repeat(2)[list(wanted)], np.array([*wanted.values()]))
        worths = (own for block in solved for own in _worths(block, base))
        for at, own in zip(list(wanted), worths, strict=True):
            try:
                wanted[at] = searches[at].send(own)
            except StopIteration as stop:
                found.flat[at] = stop.value
                del wanted[at]
    below, above = found.T
    is_nearer = above - values < (values - below) * (1 - _SAME_DISTANCE)
    return list(np.where(np.isnan(below) | is_nearer, above, below).tolist())


def _worths(found: Outcomes, base: Outcomes) -> Iterator[_Worths]:
    """For each member. Only the situations that can arise in the `base` count, and its options are chosen."""
    is_chosen = base.is_best[0].argmax(axis=1)[:, None] == np.arange(base.is_best.shape[2])
    logs = np.where(base.log_weights > -np.inf, found.log_weights, -np.inf)
    weights = np.exp(logs - base.log_weights.max())
    worth = found.totals[..., 0] - found.totals[..., 1]
    rivals, sizes = np.where(is_chosen, -np.inf, worth).max(axis=2), found.totals.max(axis=(2, 3))
    return map(_Worths, weights * worth[:, is_chosen], weights * rivals, weights * sizes)


def _search(value: float, end: float, at_value: _Worths) -> _Search:
    at_end = yield end
    return (yield from _crossing(value, at_value, end, at_end, _MOST_HALVINGS))


def _crossing(near: float, at_near: _Worths, far: float, at_far: _Worths, halvings: int) -> _Search:
    """A weighted worth is convex, so it is below its chord by at most twice as much as midway."""
    middle = (near + far) / 2
    at_middle = yield middle
    below_chord = _Worths(*(np.add(at_near, at_far) / 2 - at_middle))
    rounding = _ROUNDING * np.maximum(at_near.size, at_far.size)
    near_leads, far_leads = at_near.chosen - at_near.rival, at_far.chosen - at_far.rival
    if (np.minimum(near_leads, far_leads) - 2 * below_chord.chosen >= -rounding).all():
        return math.nan
    if (np.maximum(below_chord.chosen, below_chord.rival) <= rounding).all() or not halvings:
        is_lost = far_leads < -rounding
        shares = near_leads[is_lost] / (near_leads - far_leads)[is_lost]
        return near + (far - near) * float(shares.min()) if is_lost.any() else math.nan
    first = yield from _crossing(near, at_near, middle, at_middle, halvings - 1)
    if math.isnan(first):
        return (yield from _crossing(middle, at_middle, far, at_far, halvings - 1))
    return first
