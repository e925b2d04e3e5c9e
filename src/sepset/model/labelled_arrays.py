"""Read a table that carries its own labels, as those of pandas, Polars and xarray do."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sepset.model.frames import renamed
from sepset.model.variables import Index, Name
from sepset.runtime.errors import ModelError, listing

# What pandas.crosstab, xarray and Polars call an axis or a column that was given no name.
_DEFAULT_NAME = re.compile(r"(row|col|dim|column)_\d+")


class GivenLabels(Index):
    """Labels that the caller put on an axis, which must therefore be those of its variable."""

    __slots__ = ()


class _Axis(NamedTuple):
    name: Name
    labels: Index


def has_labels(table: Any) -> bool:
    """Whether a table is of a kind that carries labels."""
    kind = type(table)
    return kind is not np.ndarray and any(
        hasattr(kind, part) for part in ("axes", "columns", "dims", "scope")
    )


def by_scope(table: Any, scope: Sequence[Name], place: object) -> tuple[Any, tuple[Index, ...] | None]:
    """A table's entries and labels, with one axis for each variable of the scope, in that order."""
    entries, axes = _long_axes(table, scope, place) or _axes_of(table, place)
    if len(axes) != len(scope):
        return entries, None
    names, variables = [axis.name for axis in axes], Index(scope)
    if repeated := Index([name for name in names if variables.find(name) >= 0]).repeated():
        raise ModelError(f"{place} has two axes named {repeated[0]!r}")
    others = [at for at, name in enumerate(names) if variables.find(name) < 0]
    strangers = [names[at] for at in others if not _is_unnamed(names[at])]
    if strangers and len(others) > 1:
        raise ModelError(
            f"{place} has an axis named {strangers[0]!r}, which is none of its variables. "
            "Name the axes after them, or pass a plain array to go by position"
        )
    positions = {variables.find(name): at for at, name in enumerate(names)}
    order = [positions[at] if at in positions else others.pop(0) for at in range(len(scope))]
    return np.transpose(entries, order), tuple(axes[at].labels for at in order)


def refuse_renumbering(table: Any, place: object) -> None:
    """For a table that is read by position: refuse labels that are those positions in another order."""
    for _, labels in _axes_of(table, place)[1] if has_labels(table) else ():
        positions = range(len(labels.values))
        if list(labels.values) != list(positions) and all(labels.find(at) >= 0 for at in positions):
            raise ModelError(
                f"{place} is read by position, but is labelled {listing(labels.values)}. "
                "Sort it by label, or pass a plain array"
            )


def _is_unnamed(name: Name) -> bool:
    return name is None or bool(_DEFAULT_NAME.fullmatch(str(name)))


def _axes_of(table: Any, place: object) -> tuple[Any, list[_Axis]]:
    entries = np.asarray(table)
    if hasattr(type(table), "axes"):
        return _pandas_axes(table, entries, place)
    unlabelled = [range(length) for length in entries.shape]
    if hasattr(type(table), "scope"):
        return entries, [*map(_Axis, table.scope, (_labels(axis, True) for axis in table.labels))]
    if hasattr(type(table), "dims"):
        labels = [table.indexes.get(name, plain) for name, plain in zip(table.dims, unlabelled, strict=True)]
        return entries, [*map(_Axis, table.dims, map(_labels, labels))]
    columns = getattr(table, "column_names", table.columns)
    is_default = all(map(_is_unnamed, columns))
    return entries, [
        _Axis(None, _labels(axis)) for axis in (unlabelled[0], unlabelled[1] if is_default else columns)
    ]


def _long_axes(table: Any, scope: Sequence[Name], place: object) -> tuple[Any, list[_Axis]] | None:
    """A frame as `Factor.to_frame` makes one: a column of labels for each variable, and one of entries."""
    headings = [*map(str, getattr(table, "column_names", getattr(table, "columns", ())))]
    names = [*map(str, scope)]
    others = set(headings).difference(names, ["", "Unnamed: 0"])  # The last are an index that pandas saved.
    if len(others) != 1 or len(set(headings)) < len(headings) or not set(headings).issuperset(names):
        return None
    import narwhals as nw

    columns = nw.from_native(renamed(table, headings), eager_only=True).to_dict(as_series=False)
    keys = list(zip(*(columns[name] for name in names), strict=True)) if names else [()] * table.shape[0]
    if repeated := Index(keys).repeated():
        raise ModelError(f"{place} has two rows for {repeated[0]!r}")
    counts = [Counter(columns[name]) for name in names]
    if len(keys) < math.prod(map(len, counts)):
        shares = {
            (name, label): own[label] * len(own)
            for name, own in zip(names, counts, strict=True)
            for label in own
        }
        name, label = min(reversed(shares), key=shares.__getitem__)
        raise ModelError(
            f"{place} has no row for some combinations of its labels, as with {name!r} = {label!r}. "
            f"The labels of {name!r} are {listing(counts[names.index(name)])}"
        )
    entries = dict(zip(keys, columns[others.pop()], strict=True))
    ordered = np.array([entries[key] for key in product(*counts)]).reshape([*map(len, counts)])
    return ordered, [_Axis(name, GivenLabels(tuple(own))) for name, own in zip(scope, counts, strict=True)]


def _pandas_axes(table: Any, entries: Any, place: object) -> tuple[Any, list[_Axis]]:
    """Each level of the index, and then of the columns, is an axis."""
    axes: list[_Axis] = []
    for side, index in enumerate(table.axes):
        if index.has_duplicates:
            raise ModelError(f"{place} has the label {index[index.duplicated()].tolist()[0]!r} twice")
        codes, labels = zip(
            *(
                index.get_level_values(level).factorize(use_na_sentinel=False)
                for level in range(index.nlevels)
            ),
            strict=True,
        )
        shape = [*map(len, labels)]
        if (missing := math.prod(shape) - len(index)) > 0:
            raise ModelError(f"{place} has no entry for {missing:,} of the combinations of its labels")
        entries = entries.take(np.argsort(np.ravel_multi_index(codes, shape)), side)
        is_plain = type(index).__name__ == "RangeIndex" and index.name is None
        axes += (
            _Axis(name, _labels(level, is_plain)) for name, level in zip(index.names, labels, strict=True)
        )
    return entries.reshape([len(axis.labels.values) for axis in axes]), axes


def _labels(given: Any, is_plain: bool = False) -> Index:
    """`is_plain` says that the numbers 0, 1, 2... are only what an axis has when it is given no labels."""
    labels = tuple(given.tolist() if hasattr(given, "tolist") else given)
    is_default = is_plain and all(type(label) is int and label == at for at, label in enumerate(labels))
    return Index(range(len(labels))) if is_default or isinstance(given, range) else GivenLabels(labels)
