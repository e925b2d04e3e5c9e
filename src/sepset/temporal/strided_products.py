"""Cut a product of two tables into the strided blocks that the engine's `multiply` takes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Ints


class Axis(NamedTuple):
    """An extent, and a stride in each table. A table that lacks the axis has the stride 0."""

    extent: int
    out: int
    first: int
    second: int


_NO_AXIS = Axis(1, 0, 0, 0)


class Blocks(NamedTuple):
    """`offsets` has a row for each block: where it begins in each table, and whether it is added."""

    is_swapped: bool
    rows: Axis
    columns: Axis
    depth: Axis
    lanes: Axis
    offsets: Ints


def offsets_of(axes: Iterable[Axis]) -> Ints:
    """A row of three offsets for each joint state of some axes, the last axis fastest."""
    offsets = np.zeros((1, 3), np.int64)
    for extent, *strides in axes:
        offsets = (offsets[:, None] + np.arange(extent)[:, None] * strides).reshape(-1, 3)
    return offsets


def cut_into_blocks(axes: list[Axis], adds: bool) -> Blocks:
    """The lanes are a run that is contiguous in every table that has it, if there is one."""
    rest = _merged(axes)

    def take(fits: Callable[[Axis], bool]) -> Axis:
        if (longest := max(filter(fits, rest), default=None)) is None:
            return _NO_AXIS
        rest.remove(longest)
        return longest

    lanes = take(lambda axis: axis[1:] in ((1, 1, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1)))
    if is_swapped := lanes[1:] == (1, 0, 1):
        lanes, *rest = (axis._replace(first=axis.second, second=axis.first) for axis in (lanes, *rest))
    rows = take(lambda axis: axis.out > 0 and axis.second == 0)
    columns = take(lambda axis: axis.out > 0 and axis.first == 0)
    # `multiply` has vectors for a sum over depth only where that sum is the whole of an entry.
    is_whole = lanes.out > 0 and not adds and sum(axis.out == 0 for axis in rest) == 1
    depth = take(lambda axis: axis.out == 0 and (is_whole or lanes is _NO_AXIS))
    offsets = offsets_of(rest)
    is_added = np.ones(len(offsets), np.int64)
    is_added[np.unique(offsets[:, 0], return_index=True)[1]] = adds
    lanes = Axis(1, 1, 1, 0) if lanes is _NO_AXIS else lanes
    return Blocks(is_swapped, rows, columns, depth, lanes, np.column_stack([offsets, is_added]))


def _merged(axes: list[Axis]) -> list[Axis]:
    """Axes that follow one another in every table count as one."""
    merged: list[Axis] = []
    for axis in sorted((axis for axis in axes if axis.extent > 1), key=lambda axis: axis[1:]):
        if merged and axis[1:] == tuple(merged[-1].extent * stride for stride in merged[-1][1:]):
            merged[-1] = merged[-1]._replace(extent=merged[-1].extent * axis.extent)
        else:
            merged.append(axis)
    return merged
