"""States that stand for ranges of a number, and the look-up from numbers to states."""

import math
import sys
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.properties import cached_property

OUTSIDE, AMBIGUOUS = -1, -2
# The built-in types come first, since a test for an abstract one is slow.
_NUMBERS, _NOT_NUMBERS = (float, int, Real, Decimal), (bool, np.timedelta64)


class Span(NamedTuple):
    """The numbers of one state."""

    state: int
    low: float
    high: float
    has_low: bool
    has_high: bool

    def __str__(self) -> str:
        return f"{'(['[self.has_low]}{plain(self.low)}, {plain(self.high)}{')]'[self.has_high]}"


class Intervals(tuple[Any, ...]):
    """The labels of a variable whose states are ranges of a number. A number, as evidence, selects its range.

    Parameters
    ----------
    bounds
        Rising numbers, one more than the states. The outer ones may be infinite.
    labels
        One for each interval. By default, text such as "[0, 18)".
    closed
        The end that belongs to each interval. The lowest and highest bounds are included either way.

    Examples
    --------
    >>> list(Intervals([0, 18, 65, math.inf]))
    ['[0, 18)', '[18, 65)', '[65, inf]']
    >>> Intervals([0, 37.5, 45], labels=["normal", "fever"]).bounds
    (0, 37.5, 45)
    """

    _bounds: tuple[float, ...]
    _closed: str
    _means: tuple[float | None, ...] | None = None
    _extent: tuple[float, ...] | None = None

    def __new__(
        cls,
        bounds: Iterable[float],
        labels: Iterable[Any] | None = None,
        closed: Literal["left", "right"] = "left",
    ) -> "Intervals":
        checked = _checked_bounds(bounds)
        if any(low >= high for low, high in pairwise(checked)):
            raise ModelError(f"the bounds of intervals must rise, and are {listing(checked)}")
        return intervals_between(checked, labels, closed)

    @property
    def bounds(self) -> tuple[float, ...]:
        """State i lies between bounds i and i + 1."""
        return self._bounds

    @property
    def closed(self) -> str:
        """Whether a number on an inner bound is the "left" end of its interval or the "right"."""
        return self._closed

    @property
    def means(self) -> tuple[float | None, ...] | None:
        """The mean of the data in each interval, if `learn` made them. An empty interval has None."""
        return self._means

    @property
    def extent(self) -> tuple[float, ...] | None:
        """The lowest and the highest number in the data, if `learn` made them."""
        return self._extent

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Intervals) and (self.bounds, self.closed) != (other.bounds, other.closed):
            return False
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return intervals_between, (self.bounds, tuple(self), self.closed, self.means, self.extent)

    def __repr__(self) -> str:
        closed = ", closed='right'" if self.closed == "right" else ""
        return f"Intervals({list(self.bounds)}, labels={list(self)}{closed})"


def intervals_between(
    bounds: Iterable[float],
    labels: Iterable[Any] | None,
    closed: str = "left",
    means: Any = None,
    extent: Any = None,
) -> Intervals:
    """As files have them: the bounds may fall, and a bound given twice makes a state of that one number."""
    checked = _checked_bounds(bounds)
    if list(checked) not in (sorted(checked), sorted(checked, reverse=True)):
        raise ModelError(f"the bounds of intervals must be in order, and are {listing(checked)}")
    if closed not in ("left", "right"):
        raise ModelError(f"closed must be 'left' or 'right', not {closed!r}")
    if labels is None:
        labels = map(str, _spans_between(checked, closed))
    elif isinstance(labels, str | bytes | set | frozenset) or not isinstance(labels, Iterable):
        raise ModelError(f"the labels of intervals must be a list, not {labels!r}")
    intervals = tuple.__new__(Intervals, labels.tolist() if isinstance(labels, np.ndarray) else labels)
    if len(intervals) != len(checked) - 1:
        raise ModelError(
            f"{len(intervals):,} labels need {len(intervals) + 1:,} bounds, not {len(checked):,}"
        )
    intervals._bounds, intervals._closed = checked, closed
    if means is not None:
        known = [*(each for each in means if each is not None), *(extent or ())]
        if (len(means), len(extent or ())) != (len(intervals), 2) or not all(map(is_number, known)):
            raise ModelError("intervals with means need a number for each, and an extent of two numbers")
        intervals._means, intervals._extent = tuple(means), tuple(extent)
    return intervals


def _checked_bounds(bounds: Iterable[float]) -> tuple[float, ...]:
    listed = list(bounds) if isinstance(bounds, Iterable) else [bounds]
    if len(listed) < 2 or not all(is_number(bound) and not math.isnan(as_float(bound)) for bound in listed):
        raise ModelError(f"the bounds of intervals must be two or more numbers, not [{listing(listed)}]")
    return tuple(plain(as_float(bound)) for bound in listed)


def _spans_between(bounds: Sequence[float], closed: str) -> list[Span]:
    points = {low for low, high in pairwise(bounds) if low == high}
    outer = {bounds[0], bounds[-1]}
    spans = []
    for state, (low, high) in enumerate(map(sorted, pairwise(bounds))):
        has_low, has_high = (
            low == high or ((closed == side or end in outer) and end not in points)
            for side, end in (("left", low), ("right", high))
        )
        spans.append(Span(state, low, high, has_low, has_high))
    return spans


def spans_of(labels: Sequence[Any]) -> list[Span]:
    """The ranges of `Intervals`, or of whichever labels are pandas' intervals of numbers."""
    if isinstance(labels, Intervals):
        return _spans_between(labels.bounds, labels.closed)
    # No label can be one of pandas' unless pandas is loaded.
    kind = getattr(sys.modules.get("pandas"), "Interval", None)
    if kind is None or kind not in map(type, labels):
        return []
    return [
        Span(state, as_float(label.left), as_float(label.right), label.closed_left, label.closed_right)
        for state, label in enumerate(labels)
        if type(label) is kind and is_number(label.left)
    ]


def as_intervals(labels: Sequence[Any]) -> Intervals | None:
    """The labels with their bounds, if they are intervals that adjoin and are all closed on one side."""
    if isinstance(labels, Intervals):
        return labels
    spans = spans_of(labels)
    joints = {(one.high == other.low, one.has_high, other.has_low) for one, other in pairwise(spans)}
    for closed, joint in (("left", (True, False, True)), ("right", (True, True, False))):
        if len(spans) == len(labels) and joints <= {joint}:
            return intervals_between([spans[0].low, *(span.high for span in spans)], labels, closed)
    return None


class Bins:
    """The number line, cut at every bound and at every number that a label spells.

    Region 2i + 1 is the point `_cuts[i]`, and region 2i is the stretch below it.
    """

    def __init__(self, labels: Sequence[Any], spans: list[Span]) -> None:
        self._labels, self._spans = labels, spans

    @cached_property
    def _claims(self) -> list[Span]:
        numbers = enumerate(map(_number_spelled, self._labels))
        return self._spans + [Span(state, at, at, True, True) for state, at in numbers if math.isfinite(at)]

    @cached_property
    def _cuts(self) -> Floats:
        return np.array(sorted({end for span in self._claims for end in (span.low, span.high)}), np.float64)

    @cached_property
    def _states(self) -> SmallInts:
        points = {cut: 2 * at + 1 for at, cut in enumerate(self._cuts.tolist())}
        states = [OUTSIDE] * (2 * len(points) + 1)
        for state, low, high, has_low, has_high in self._claims:
            for region in range(points[low] + (not has_low), points[high] + has_high):
                states[region] = state if states[region] in (OUTSIDE, state) else AMBIGUOUS
        return np.array(states, np.int32)

    def states(self, numbers: NDArray[np.floating[Any]]) -> SmallInts:
        """Each number's state, `OUTSIDE` or `AMBIGUOUS`. Numbers are compared in their own precision."""
        with np.errstate(over="ignore", under="ignore"):
            cuts = self._cuts.astype(numbers.dtype)
        above = cuts.searchsorted(numbers)
        states: SmallInts = self._states[2 * above + (cuts.take(above, mode="clip") == numbers)]
        return states

    def state(self, number: Any) -> int:
        """The state of one number of any type, or `OUTSIDE` or `AMBIGUOUS`."""
        if type(number) is np.float32 or math.isnan(value := as_float(number)):
            return int(self.states(np.array([number], np.float32))[0])
        above = bisect_left(cuts := self._cuts.data, value)
        return int(self._states.item(2 * above + (above < len(cuts) and cuts[above] == value)))

    def fault(self, name: Any, number: Any, state: int) -> str:
        """Why a number has no state, given what `states` said of it."""
        if state == OUTSIDE:
            first = min(self._spans, key=lambda span: span.low)
            last = max(self._spans, key=lambda span: span.high)
            extent = first._replace(high=last.high, has_high=last.has_high)
            return f"{plain(number)!s} is outside every interval of {name!r}, which span {extent}"
        value = type(number) if type(number) is np.float32 else as_float
        rivals = {span.state for span in self._claims if value(span.low) <= value(number) <= value(span.high)}
        return (
            f"{plain(number)!s} is ambiguous for {name!r}: as a number or as a label, "
            f"it could be any of {listing([self._labels[state] for state in sorted(rivals)])}"
        )


def is_number(value: Any) -> bool:
    """Whether a value is a real number. Booleans and durations are not."""
    return isinstance(value, _NUMBERS) and not isinstance(value, _NOT_NUMBERS)


def as_float(number: Any) -> float:
    """A number as a double, which is infinite if the number is too large for one."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def plain(number: Any) -> Any:
    """A whole number as an int, so that it prints with no point."""
    is_integral = type(number) is not float and isinstance(number, (int, Integral))
    is_whole = is_integral or (abs(as_float(number)) < 2**53 and number % 1 == 0)
    return int(number) if is_whole else number


def _number_spelled(label: Any) -> float:
    with suppress(ValueError):
        if is_number(label) or isinstance(label, str):
            return as_float(label)
    return math.nan
