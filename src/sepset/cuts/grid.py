"""Images and volumes: a score for each label of each pixel, and a reward for equal neighbours."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from sepset.cuts.field import EDGE, Field
from sepset.cuts.flow_network import SOURCE, FlowNetwork, new_network
from sepset.cuts.strips import minimum_cut
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import unsigned
from sepset.runtime.threads import share_out

_SCORED_AT_ONCE = 1 << 16


class Grid(NamedTuple):
    """A volume, in flat read-only arrays. An image is a volume one plane deep with `first_axis` 1.

    Each axis has a reward for each pair of neighbours along it, or a single reward for all.
    """

    shape: tuple[int, int, int]
    first_axis: int
    labels: int
    scores: Floats
    rewards: tuple[Floats, Floats, Floats]


class GridMoves:
    """Graph-cut moves on a grid. All the moves reuse one flow network."""

    def __init__(self, grid: Grid, threads: int) -> None:
        self._grid, self._threads, self._count = grid, threads, math.prod(grid.shape)
        strides = (grid.shape[1] * grid.shape[2], grid.shape[2], 1)[grid.first_axis :]
        self._steps = tuple(sign * stride for stride in strides for sign in (-1, 1))
        self._network = new_network(self._count, self._count * len(self._steps))

    def expand(self, states: Ints, label: int) -> Flags | None:
        """The best set of pixels to switch to a label, or None if some pixel can neither stay nor switch."""
        fill = partial(_fill_network, self._grid, self._network, states, label)
        return (
            self._network.sides == SOURCE
            if minimum_cut(self._network, self._steps, self._threads, fill)
            else None
        )

    def score(self, states: Ints) -> float:
        """The log weight of a labelling."""
        width = self._grid.shape[2]
        lines, step = self._count // width, max(1, _SCORED_AT_ONCE // width)
        blocks = [(line, min(lines, line + step)) for line in range(0, lines, step)]
        return sum(share_out(partial(_score_lines, self._grid, states), blocks, self._threads))


def neighbour_pairs(shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The first and the second pixel of each pair of neighbours, axis by axis."""
    index, axes = np.arange(math.prod(shape)).reshape(shape), range(len(shape))
    firsts, seconds = (
        np.concatenate([np.delete(index, end, axis) for axis in axes], axis=None) for end in (-1, 0)
    )
    return firsts, seconds


def pair_rewards(grid: Grid) -> Floats:
    """The reward of each of the `neighbour_pairs`."""
    pixels = math.prod(grid.shape)
    counts = [pixels - pixels // length for length in grid.shape]
    return np.concatenate(
        [np.broadcast_to(grid.rewards[axis], counts[axis]) for axis in range(grid.first_axis, 3)]
    )


def grid_field(grid: Grid) -> Field:
    """The grid as a `Field`, with an explicit edge for each pair of neighbours."""
    (firsts, seconds), labels = neighbour_pairs(grid.shape), grid.labels
    edges = np.zeros(len(firsts), EDGE)
    edges["first"], edges["second"] = firsts, seconds
    # An entry's place depends on the difference of the labels, so neighbouring tables share their zeros.
    edges["start"], edges["first_stride"], edges["second_stride"] = (
        labels * np.arange(1, len(edges) + 1),
        1,
        -1,
    )
    values = np.zeros(labels * (len(edges) + 2))
    values[edges["start"]] = pair_rewards(grid)
    return Field(labels * np.arange(math.prod(grid.shape) + 1), grid.scores.copy(), edges, values)


@inlined
def _reward(grid: Grid, axis: int, plane: int, row: int, column: int) -> float:
    """The reward between a pixel and the next along an axis."""
    rewards = grid.rewards[axis]
    index = (plane * (grid.shape[1] - (axis == 1)) + row) * (grid.shape[2] - (axis == 2)) + column
    return float(rewards[unsigned(index if len(rewards) > 1 else 0)])


@inlined
def _link(
    grid: Grid,
    network: FlowNetwork,
    states: Ints,
    label: int,
    axis: int,
    place: tuple[int, int, int],
    node: int,
) -> float:
    """Write a pixel's two arcs along an axis, and return what it gains from them by switching."""
    stride = 1 if axis == 2 else grid.shape[2] if axis == 1 else grid.shape[1] * grid.shape[2]
    arc, own, gain = 2 * (node * (3 - grid.first_axis) + axis - grid.first_axis), states[unsigned(node)], 0.0
    for back in (1, 0):
        capacity = 0.0
        if (place[axis] > 0) if back else (place[axis] + 1 < grid.shape[axis]):
            theirs = states[unsigned(node - stride if back else node + stride)]
            plane, row, column = (
                place[0] - back * (axis == 0),
                place[1] - back * (axis == 1),
                place[2] - back * (axis == 2),
            )
            half = 0.5 * _reward(grid, axis, plane, row, column)
            # The rewards lost if both stay, if only this pixel does, and if only the other does.
            both, alone, left = int(own != theirs), int(own != label), int(theirs != label)
            capacity, gain = half * (alone + left - both), gain + half * (both + alone - left)
        network.capacities[unsigned(arc + 1 - back)] = capacity
    return gain


@kernel
def _fill_network(grid: Grid, network: FlowNetwork, states: Ints, label: int, low: int, high: int) -> None:
    """Set the capacities of pixels `low:high`, which are whole lines. The source's side takes `label`."""
    width = grid.shape[2]
    for line in range(low // width, high // width):
        plane, row = divmod(line, grid.shape[1])
        for column in range(width):
            node, place = line * width + column, (plane, row, column)
            gain = _link(grid, network, states, label, 2, place, node) + _link(
                grid, network, states, label, 1, place, node
            )
            if grid.first_axis == 0:
                gain += _link(grid, network, states, label, 0, place, node)
            switched, stayed = (
                unsigned(node * grid.labels + label),
                unsigned(node * grid.labels + states[unsigned(node)]),
            )
            network.terminals[unsigned(node)] = grid.scores[switched] - grid.scores[stayed] + gain


@kernel
def _score_lines(grid: Grid, states: Ints, first_line: int, last_line: int) -> float:
    height, width = grid.shape[1], grid.shape[2]
    total = 0.0
    for line in range(first_line, last_line):
        plane, row = divmod(line, height)
        in_line = 0.0
        for column in range(width):
            node = line * width + column
            own = states[unsigned(node)]
            score = grid.scores[unsigned(node * grid.labels + own)]
            if column + 1 < width:
                score += _reward(grid, 2, plane, row, column) * (own == states[unsigned(node + 1)])
            if row + 1 < height:
                score += _reward(grid, 1, plane, row, column) * (own == states[unsigned(node + width)])
            if plane + 1 < grid.shape[0]:
                score += _reward(grid, 0, plane, row, column) * (
                    own == states[unsigned(node + height * width)]
                )
            in_line += score
        total += in_line
    return total
