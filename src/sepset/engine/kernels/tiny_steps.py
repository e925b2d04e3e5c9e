"""Run a tiny step an entry at a time, which is quicker than starting the vector routines."""

from typing import NamedTuple

from sepset.engine.kernels.products import fill
from sepset.engine.kernels.tiles import Task
from sepset.engine.tape.records import SCATTERED, SHARED, SUMMED, term_count
from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import unsigned


class _Lane(NamedTuple):
    """One lane of one tile, which is a vector of `terms` in the big table times a matrix in the small one.

    `big` and `result` are places in memory, and `small` is an offset in the small table or its gradient.
    """

    big: int
    small: int
    result: int
    terms: int
    big_stride: int
    small_stride: int


@inlined
def run_tiny(memory: Floats, offsets: Ints, tiling: Record, task: Task) -> None:
    """Run a whole step, with no scratch tile. Backward, it gives both gradients, wanted or not."""
    tiles, terms = tiling["tiles"], term_count(tiling)
    lanes, is_shared = (
        1 if tiling["lane_class"] == SUMMED else tiling["lanes"],
        tiling["lane_class"] == SHARED,
    )
    is_scattered, first_run = tiling["column_stride"] == SCATTERED, 2 * tiles + tiling["columns"]
    if task.backward:
        fill(memory, task.gradient, task.spares - task.gradient, 0.0)
    tile = at = 0
    while tile < tiles:
        in_tile = offsets[unsigned(first_run + at)] if is_scattered else at
        lane = _Lane(
            big=task.big + tile * terms * lanes + at,
            small=offsets[unsigned(tile)] + at * is_shared,
            result=task.result + offsets[unsigned(tiles + tile)] + in_tile,
            terms=terms,
            big_stride=lanes,
            small_stride=lanes if is_shared else 1,
        )
        if task.backward:
            _backward(memory, offsets, tiling, task, lane)
        else:
            _forward(memory, offsets, tiling, task, lane)
        tile, at = (tile, at + 1) if at + 1 < lanes else (tile + 1, 0)


@inlined
def _forward(memory: Floats, offsets: Ints, tiling: Record, task: Task, lane: _Lane) -> None:
    small, column = task.small + lane.small, 0
    while column < tiling["columns"]:
        big, total = lane.big, 0.0
        while big < lane.big + lane.terms * lane.big_stride:
            total = _reduce(total, memory[unsigned(big)] * memory[unsigned(small)], task.semiring.maximize)
            big, small = big + lane.big_stride, small + lane.small_stride
        memory[unsigned(lane.result + _column_offset(offsets, tiling, column))] = total
        column += 1


@inlined
def _backward(memory: Floats, offsets: Ints, tiling: Record, task: Task, lane: _Lane) -> None:
    big, first, maximize = lane.big, lane.small, task.semiring.maximize
    while big < lane.big + lane.terms * lane.big_stride:
        entry, total, small, column = memory[unsigned(big)], 0.0, first, 0
        while column < tiling["columns"]:
            slope = memory[unsigned(lane.result + _column_offset(offsets, tiling, column))]
            gathered = unsigned(task.gradient + small)
            memory[gathered] = _reduce(memory[gathered], slope * entry, maximize)
            total = _reduce(total, slope * memory[unsigned(task.small + small)], maximize)
            small, column = small + lane.terms * lane.small_stride, column + 1
        memory[unsigned(big)] = total
        big, first = big + lane.big_stride, first + lane.small_stride


@inlined
def _column_offset(offsets: Ints, tiling: Record, column: int) -> int:
    stride = tiling["column_stride"]
    return int(offsets[unsigned(2 * tiling["tiles"] + column)] if stride == SCATTERED else column * stride)


@inlined
def _reduce(total: float, term: float, maximize: bool) -> float:
    return max(total, term) if maximize else total + term
