"""Choose a variable for each column of a raw table, and log each choice."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sepset.cases.cells import CellReader
from sepset.cases.contents import FEW_LABELS, Contents
from sepset.cases.frames import column_names
from sepset.cases.reader import LOGGER, NotPlainError, plainly_encoded
from sepset.learning.bins import Histogram, by_entropy, by_quantiles, by_value, open_intervals
from sepset.learning.options import QUANTILES
from sepset.model.frames import Coded
from sepset.model.intervals import Intervals, is_number, plain
from sepset.model.variables import Name, Variables, declare_labels
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError, listing

# A number of quantiles, the edges between intervals, or `Intervals`.
Binning: TypeAlias = int | Iterable[float]

# Whole numbers with no more values than this are counts, grades or codes, and each keeps a state.
_FEW_VALUES = 10
_MOST_LISTED = 200


class ColumnOptions(NamedTuple):
    """What the caller has said of the columns, by their own names. Those that are `needed` must stay."""

    target: Name | None
    quantiles: int | None
    cuts: Mapping[Name, Binning]
    labels: Mapping[Name, Iterable[Any]]
    categorical: Collection[Name]
    ignored: Collection[Name]
    needed: Collection[Name]


def choose_variables(
    frame: Any, weights: Floats, options: ColumnOptions
) -> tuple[Variables, dict[int, Coded]]:
    """The variables in the order of their columns, and the columns that were encoded on the way."""
    names, chosen, encoded, classes = column_names(frame), {}, {}, None
    by_rule: dict[str, list[Name]] = {}
    marks: dict[str, str] = {}
    # The target comes first, since the others are cut to suit it.
    for column, name in sorted(enumerate(names), key=lambda pair: pair[1] != options.target):
        if name in options.ignored:
            continue
        contents = Contents(frame, column, name, weights)
        if cause := _cause_to_leave_out(contents, options):
            LOGGER.warning("left out %r, which %s", name, cause)
            continue
        chosen[name], rule = _states(contents, weights, classes, options)
        if isinstance(chosen[name], Intervals):
            mark, example = contents.decimal_mark()
            marks.setdefault(mark, f"{example!r}, for {name!r}")
        if contents.encoded:
            encoded[column] = contents.encoded
        by_rule.setdefault(rule, []).append(name)
        if len(chosen[name]) == 1:
            LOGGER.warning("%r has only one state, so it says nothing of the others", name)
        if name == options.target and options.quantiles is None:
            classes = _classes(frame, column, contents, chosen[name])
    if not chosen:
        raise EvidenceError(f"none of the table's columns can be a variable; they are {listing(names)}")
    if marks.keys() >= {"?", ","}:
        raise EvidenceError(
            f"the point in {marks['?']}, may mark thousands, since {marks[',']}, has a decimal comma. If it "
            "does, leave it out, and if not, add a 0 at the end"
        )
    for rule, columns in by_rule.items():
        LOGGER.info("%s: %s", rule, listing(columns, _MOST_LISTED))
    return Variables.declare({name: chosen[name] for name in names if name in chosen}), encoded


def _cause_to_leave_out(contents: Contents, options: ColumnOptions) -> str:
    if contents.name in options.labels:
        return ""
    try:
        cause = contents.cause_to_leave_out()
    except NotPlainError:
        if contents.name in options.needed:
            raise
        return "does not hold plain values"
    if cause == "is empty":
        if contents.name in options.needed:
            raise EvidenceError(f"the column {contents.name!r} is empty, so it has no labels to learn")
        return cause
    if not cause or contents.name in options.needed:
        return ""
    return f"{cause}; name it in categorical={' or cuts=' * (contents.numbers is not None)} to keep it"


def _states(
    contents: Contents, weights: Floats, classes: NDArray[Any] | None, options: ColumnOptions
) -> tuple[Any, str]:
    """A column's labels, and the rule that gave them."""
    name = contents.name
    if name in options.labels:
        return declare_labels(name, options.labels[name]).values, "labels as given"
    if name in options.categorical or (numbers := contents.numbers) is None:
        if name in options.cuts:
            raise EvidenceError(f"cuts= names {name!r}, which holds labels: {listing(contents.labels)}")
        if contents.gaps:
            LOGGER.warning("in %r, %s is read as a gap unless labels= has it", name, listing(contents.gaps))
        if name not in options.categorical and (words := contents.words_among_numbers()):
            LOGGER.warning("the numbers in %r are read as labels, since it also has %s", name, listing(words))
        for spellings in contents.merged():
            LOGGER.info("in %r, %s are one label", name, listing(spellings))
        for labels in contents.lookalikes():
            LOGGER.warning("in %r, %s look alike, but are different labels", name, listing(labels))
        return contents.labels, "categorical"
    histogram, count = Histogram.of(numbers, weights), options.quantiles or QUANTILES
    if name in options.cuts:
        return _as_asked(name, histogram, options.cuts[name])
    values, is_target = histogram.values, name == options.target
    is_whole = np.array_equal(values, np.rint(values)) and not np.isinf(numbers).any()
    if is_whole and (len(values) <= FEW_LABELS if is_target else values.tolist() == [0, 1]):
        return [*map(plain, values.tolist())], "categorical"
    if len(values) <= (_FEW_VALUES if is_whole and not options.quantiles else count):
        return by_value(histogram), "numeric, with a state for each distinct value"
    if classes is None:
        return _as_asked(name, histogram, count)
    if len(intervals := by_entropy(numbers, weights, classes)) > 1:
        return intervals, f"discretised to predict {options.target!r}"
    # It may still matter together with another column.
    return by_quantiles(histogram, 2), f"cut at the median, since no cut predicts {options.target!r}"


def _as_asked(name: Name, histogram: Histogram, binning: Any) -> tuple[Intervals, str]:
    if isinstance(binning, Intervals):
        return binning, "intervals as given"
    if isinstance(binning, Integral) and not isinstance(binning, bool) and int(binning) > 0:
        return by_quantiles(histogram, int(binning)), f"up to {binning} intervals by quantiles"
    edges: list[Any] = list(binning) if isinstance(binning, Iterable) else [None]
    if not all(map(is_number, edges)):
        raise ModelError(f"the cuts of {name!r} must be a count of at least 1, or edges, not {binning!r}")
    try:
        return open_intervals(edge for edge in edges if not math.isinf(edge)), "intervals as given"
    except ModelError as error:
        raise ModelError(f"for {name!r}, {error}") from None


def _classes(frame: Any, column: int, contents: Contents, labels: Any) -> NDArray[Any]:
    """Each row's state of the target, which is negative where it has none."""
    index = declare_labels(contents.name, labels)
    if index.bins and (numbers := contents.numbers) is not None:
        return index.bins.states(numbers)
    values, codes = contents.encoded or plainly_encoded(frame, column)
    return np.asarray(np.array(CellReader(index).states(values))[codes])
