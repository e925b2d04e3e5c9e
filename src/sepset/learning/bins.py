"""Cut a column of numbers into intervals that are open at both ends."""

import math
from collections.abc import Iterable
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.intervals import Bins, Intervals, intervals_between, plain, spans_of
from sepset.runtime.arrays import Floats

# The most intervals from `by_entropy`. With very many rows every cut would pass, and tables would swell.
_MOST_SUPERVISED = 16
# Code lengths within this, for each case, differ only by rounding.
_TIE = 1e-11
_OCTILES = 8


class Histogram(NamedTuple):
    """A column's distinct finite `values`, rising, and the weight of each."""

    values: NDArray[np.floating[Any]]
    weights: Floats


def open_intervals(cuts: Iterable[float], labels: list[Any] | None = None) -> Intervals:
    """Intervals split at `cuts`, with the first and the last unbounded."""
    return Intervals([-math.inf, *cuts, math.inf], labels)


def with_means(intervals: Intervals, histogram: Histogram) -> Intervals:
    """The intervals, with the mean of the numbers in each, and the extent of them all."""
    states = Bins(intervals, spans_of(intervals)).states(histogram.values)
    values, weights = histogram.values.astype(np.float64), histogram.weights * (states >= 0)
    if not weights.any():
        return intervals
    totals = np.bincount(states := states.clip(0), weights, len(intervals))
    shares = weights / np.where(totals, totals, 1)[states]
    sums = np.bincount(states, values * shares, len(intervals)).tolist()
    means = [mean if total else None for mean, total in zip(sums, totals, strict=True)]
    return intervals_between(
        intervals.bounds, intervals, intervals.closed, means, values[weights > 0][[0, -1]].tolist()
    )


def by_value(histogram: Histogram) -> Intervals:
    """An interval for each value, with that as its label. Any other number goes to the nearest."""
    values = [float(str(value)) for value in histogram.values]  # As written, if in single precision.
    cuts = (max(low / 2 + high / 2, math.nextafter(low, high)) for low, high in pairwise(values))
    return open_intervals(cuts, [*map(plain, values)] or None)


def by_quantiles(histogram: Histogram, count: int) -> Intervals:
    """Up to `count` intervals of about equal weight. Equal numbers stay together."""
    below = np.cumsum(histogram.weights)
    if len(below) < 2:
        return open_intervals([])
    count = min(count, len(below))
    wanted, inner = below[-1] * np.arange(1, count) / count, below[:-1]
    nearest = np.searchsorted((inner[:-1] + inner[1:]) / 2, wanted)
    return _cut_before(histogram.values, set((nearest + 1).tolist()))


def with_quantiles(intervals: Intervals, histogram: Histogram) -> Intervals:
    """The intervals, cut again at each octile that is not near one of their bounds."""
    shares = np.append(0, np.cumsum(histogram.weights)) / histogram.weights.sum()
    own, offered = intervals.bounds[1:-1], by_quantiles(histogram, _OCTILES).bounds[1:-1]
    taken, wanted = (shares[histogram.values.searchsorted(cuts)] for cuts in (own, offered))
    is_far = (abs(wanted[:, None] - taken) > 0.5 / _OCTILES).all(axis=1)
    return open_intervals(sorted([*own, *compress(offered, is_far)]))


def by_entropy(numbers: NDArray[np.floating[Any]], weights: Floats, classes: NDArray[Any]) -> Intervals:
    """Intervals that best predict the class, split for as long as that shortens the description.

    This is Fayyad and Irani's rule of minimum description length. Rows whose class is a gap take no part.
    """
    is_used, count = np.isfinite(numbers) & (classes >= 0), max(1, int(classes.max()) + 1)
    values, which = np.unique(numbers[is_used], return_inverse=True)
    # Only the pairs of a value and a class that occur, since a table of all would grow with the classes.
    keys, which = np.unique(which * count + classes[is_used], return_inverse=True)
    pairs = _Pairs(
        keys // count, (keys % count).astype(np.min_scalar_type(count)), np.bincount(which, weights[is_used])
    )
    offers, places = [_best_cut(pairs, 0, len(keys))], list[int]()
    while len(places) + 1 < _MOST_SUPERVISED and (best := max(offers)).saving > 0:
        places.append(pairs.places.item(best.middle))
        offers.remove(best)
        offers += [_best_cut(pairs, best.start, best.middle), _best_cut(pairs, best.middle, best.end)]
    return _cut_before(values, places)


class _Pairs(NamedTuple):
    """The (value, class) pairs that occur, sorted by value: the value's rank, the class and the weight."""

    places: NDArray[Any]
    classes: NDArray[Any]
    weights: NDArray[Any]


class _Cut(NamedTuple):
    saving: float
    start: int
    middle: int
    end: int


def _best_cut(pairs: _Pairs, start: int, end: int) -> _Cut:
    places, classes, weights = (column[start:end] for column in pairs)
    if (total := weights.sum()) <= 1 or places[0] == places[-1]:
        return _Cut(0.0, start, start, end)
    lengths = np.where(places[:-1] < places[1:], _code_lengths(classes, weights)[:-1], np.inf)
    at = 1 + int(np.argmax(lengths <= lengths.min() + _TIE * total))
    parts = [np.bincount(classes[part], weights[part]) for part in (np.s_[:], np.s_[:at], np.s_[at:])]
    sizes, kinds = np.array([part.sum() for part in parts]), np.array([*map(np.count_nonzero, parts)])
    lengths = _times_log(sizes) - [_times_log(part).sum() for part in parts]
    entropies = kinds * lengths / sizes
    cost = math.log(total - 1) + math.log(3 ** int(kinds[0]) - 2) - entropies[0] + entropies[1:].sum()
    return _Cut(lengths[0] - lengths[1:].sum() - cost, start, start + at, end)


def _code_lengths(classes: NDArray[Any], weights: Floats) -> Floats:
    """The nats that name the classes on both sides of a cut after each pair, up to a constant.

    A side takes n log n for its weight, less the same for each class's. A pair changes only its own class's.
    """
    order, totals = np.argsort(classes, kind="stable"), np.bincount(classes, weights)
    own, ends = classes[order], np.cumsum(totals)
    above = ends[own] - np.cumsum(weights[order])
    terms = _times_log(totals[own] - above) + _times_log(above)
    # Terms are now zero with all of a class on one side, so one `diff` serves all the classes.
    terms -= _times_log(totals)[own]
    changes, below = np.empty(len(order)), np.cumsum(weights)
    changes[order] = np.diff(terms, prepend=0)
    return _times_log(below) + _times_log(below[-1] - below) - np.cumsum(changes)


def _times_log(weights: NDArray[Any]) -> Floats:
    return np.asarray(weights * np.log(np.maximum(weights, np.finfo(float).tiny)))


def _cut_before(values: NDArray[np.floating[Any]], places: Iterable[int]) -> Intervals:
    """Intervals that begin at `values[places]`, with each bound rounded to as few digits as possible."""
    return open_intervals(_roundest(*values[at - 1 : at + 1]) for at in sorted(places))


def _roundest(low: np.floating[Any], high: np.floating[Any]) -> float:
    """A number of few digits above `low` and up to `high`, when compared in their precision."""
    middle = math.nextafter(float(low) / 2 + float(high) / 2, math.inf)  # So that 16.5 rounds up.
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    with np.errstate(over="ignore"):
        return next((cut for cut in rounded if low < type(low)(cut) <= high), float(high))
