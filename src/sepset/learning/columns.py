"""Infer the schema of a raw table: choose a variable for each column, and log each choice."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.cases.cases import TOTAL
from sepset.cases.decimals import survey_decimals
from sepset.cases.matching import TableOptions, columns_of_times
from sepset.cases.reading import LOGGER
from sepset.cases.schema import MOST_LISTED, TOTAL_HEADING, Schema, read_states, weights_in
from sepset.cases.table import Table
from sepset.learning import bins
from sepset.learning.contents import FEW_LABELS, Contents
from sepset.learning.options import QUANTILES
from sepset.model.cells import CellReader
from sepset.model.intervals import Intervals, is_number, plain
from sepset.model.notation import Notation
from sepset.model.variables import Name, Variables, declare_labels
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.errors import EvidenceError, ModelError, listing

# A number of quantiles, the edges between intervals, or `Intervals`.
Binning: TypeAlias = int | Iterable[float]

# Whole numbers with no more values than this are counts, grades or codes, and each keeps a state.
_FEW_VALUES = 10


class ColumnOptions(NamedTuple):
    """The caller's options for the columns, by column name. The `needed` columns may not be dropped.

    With `keeps_numbers`, every column of numbers stays, and a new number goes to its nearest state.
    With `cuts_finely`, quantiles are added to the cuts that predict the target.
    """

    target: Name | None
    quantiles: int | None
    cuts: Mapping[Name, Binning]
    labels: Mapping[Name, Iterable[Any]]
    categorical: Collection[Name]
    ignored: Collection[Name]
    needed: Collection[Name]
    keeps_numbers: bool
    cuts_finely: bool


def infer_schema(table: Table, roles: dict[str, Any], given: TableOptions, options: ColumnOptions) -> Schema:
    """The variables are in the order of their columns. `roles` has the columns of weights, ids and times."""
    weights_at = roles.get("weights")
    columns, notation = table.whole().columns, given.notation.with_decimal(given.decimal or ".")
    used = [at for at, name in enumerate(table.names) if at != weights_at and name not in options.ignored]
    if 0 in used and table.names[0] not in {*options.categorical, *options.labels}:
        _refuse_total(table, notation)
    weights = _provisional_weights(table, weights_at, notation)

    def contents_under(notation: Notation) -> dict[int, Contents]:
        declared = {*options.categorical, *options.labels}
        return {at: Contents(columns[at], weights, notation, table.names[at] in declared) for at in used}

    # Which columns are of numbers does not depend on the decimal mark, and they alone can show it.
    contents = contents_under(notation)
    numeric = [at for at in used if contents[at].numbers is not None]
    numeric += [at for role, at in roles.items() if role != "sequence"]
    decimals = survey_decimals(table, numeric, given.notation, given.decimal)
    if decimals.notation.decimal == ",":
        notation = decimals.notation
        weights = _provisional_weights(table, weights_at, notation)
        contents = contents_under(notation)
    labels = _choose_labels(contents, weights, notation, options)
    if not labels:
        raise EvidenceError(f"none of the table's columns can be a variable; they are {listing(table.names)}")
    variables = Variables.declare({table.names[at]: labels[at] for at in sorted(labels)})
    evidence = {at: variable for variable, at in enumerate(sorted(labels))}
    left_out = [at for at in used if at not in labels] if roles.keys() - {"weights"} else []
    times = columns_of_times(table, left_out, notation, "time" in roles)
    return Schema(variables, table.names, decimals, evidence, evidence, {}, **roles, unused_times=times)


def _refuse_total(table: Table, notation: Notation) -> None:
    """Raise `EvidenceError` for a row of totals, which would otherwise be read as a case."""
    batch = table.whole()
    if not (is_total := batch.columns[0].matches(TOTAL_HEADING)).any():
        return
    others = [column.numbers(notation) for column in batch.columns[1:] if column.has_plain_values]
    is_sum = (
        np.all([is_missing for _, is_missing in others], axis=0) & (is_total.sum() == 1)
        if others
        else ~np.ones_like(is_total)
    )
    for numbers, _ in others:
        if np.count_nonzero(np.nan_to_num(parts := numbers[~is_total])) > 1:
            is_sum |= np.isclose(numbers, np.nansum(parts), rtol=1e-3)
    if len(rows := np.flatnonzero(is_total & is_sum)):
        raise EvidenceError(f"{table.place(batch.lines[rows[0]])}: {TOTAL}")


def _provisional_weights(table: Table, at: int | None, notation: Notation) -> Floats:
    """Each row's weight, with 1 for an invalid one. Reading the cases later reports it with its place."""
    batch = table.whole()
    weights = np.ones(len(batch.lines)) if at is None else weights_in(batch.columns[at], notation)
    if not weights.any():
        raise EvidenceError("every weight is zero, so there is nothing to learn")
    return np.where((weights >= 0) & (weights < np.inf), weights, 1).astype(np.float64)


def _choose_labels(
    columns: dict[int, Contents], weights: Floats, notation: Notation, options: ColumnOptions
) -> dict[int, Any]:
    """The labels of each column that becomes a variable."""
    chosen, by_rule, classes = {}, dict[str, list[Name]](), None
    # The target comes first, since the others are cut to suit it.
    for at in sorted(columns, key=lambda at: columns[at].column.name != options.target):
        contents = columns.pop(at)
        name = contents.column.name
        if cause := _cause_to_leave_out(contents, options):
            LOGGER.warning("left out %r, which %s", name, cause)
            continue
        chosen[at], rule = _states(contents, weights, classes, options)
        if isinstance(chosen[at], Intervals) and contents.numbers is not None:
            chosen[at] = bins.with_means(chosen[at], contents.histogram)
        by_rule.setdefault(rule, []).append(name)
        if len(chosen[at]) == 1:
            LOGGER.warning("%r has only one state, so it says nothing of the others", name)
        if name == options.target and options.quantiles is None:
            classes = np.empty(len(weights), np.int32)
            read_states(contents.column, CellReader(declare_labels(name, chosen[at]), notation), classes)
    for rule, names in by_rule.items():
        LOGGER.info("%s: %s", rule, listing(names, MOST_LISTED))
    return chosen


def _cause_to_leave_out(contents: Contents, options: ColumnOptions) -> str:
    name = contents.column.name
    if name in options.labels or (options.keeps_numbers and contents.numbers is not None):
        return ""
    cause = contents.cause_to_leave_out()
    if cause in ("is empty", "does not hold plain values"):
        if name in options.needed:
            raise EvidenceError(f"the column {name!r} {cause}, so it has no labels to learn")
        return cause
    if not cause or name in options.needed:
        return ""
    return f"{cause}; name it in {'categorical=' if contents.numbers is None else 'cuts='} to keep it"


def _states(
    contents: Contents, weights: Floats, classes: SmallInts | None, options: ColumnOptions
) -> tuple[Any, str]:
    """A column's labels, and the rule that gave them."""
    name = contents.column.name
    if name in options.labels:
        return declare_labels(name, options.labels[name]).values, "labels as given"
    if (numbers := contents.numbers) is None:
        if name in options.cuts:
            raise EvidenceError(f"cuts= names {name!r}, which holds labels: {listing(contents.labels)}")
        for remark in contents.remarks():
            LOGGER.warning("in %r, %s", name, remark)
        if options.keeps_numbers and name != options.target and repr(contents.labels) == "[False, True]":
            return bins.open_intervals([0.5], contents.labels), "categorical"
        return contents.labels, "categorical"
    histogram, count = contents.histogram, options.quantiles or QUANTILES
    if name in options.cuts:
        return _intervals_from_cuts(name, histogram, options.cuts[name])
    values, is_target = histogram.values, name == options.target
    is_whole = np.array_equal(values, np.rint(values)) and not np.isinf(numbers).any()
    is_flag = values.tolist() == [0, 1] and not options.keeps_numbers
    if is_whole and (len(values) <= FEW_LABELS if is_target else is_flag):
        return [*map(plain, values.tolist())], "categorical"
    if len(values) <= (_FEW_VALUES if is_whole and not options.quantiles else count):
        return bins.by_value(histogram), "numeric, with a state for each distinct value"
    if classes is None:
        return _intervals_from_cuts(name, histogram, count)
    intervals = bins.by_entropy(numbers, weights, classes)
    if options.cuts_finely:
        return bins.with_quantiles(intervals, histogram), f"discretised to predict {options.target!r}"
    if len(intervals) > 1:
        return intervals, f"discretised to predict {options.target!r}"
    # The column may still predict the target together with another column.
    return bins.by_quantiles(histogram, 2), f"cut at the median, since no cut predicts {options.target!r}"


def _intervals_from_cuts(name: Name, histogram: bins.Histogram, binning: Any) -> tuple[Intervals, str]:
    if isinstance(binning, Intervals):
        return binning, "intervals as given"
    if isinstance(binning, Integral) and not isinstance(binning, bool) and int(binning) > 0:
        return bins.by_quantiles(histogram, int(binning)), f"up to {binning} intervals by quantiles"
    edges: list[Any] = list(binning) if isinstance(binning, Iterable) else [None]
    if not all(map(is_number, edges)):
        raise ModelError(f"the cuts of {name!r} must be a count of at least 1, or edges, not {binning!r}")
    try:
        return bins.open_intervals(edge for edge in edges if not math.isinf(edge)), "intervals as given"
    except ModelError as error:
        raise ModelError(f"for {name!r}, {error}") from None
