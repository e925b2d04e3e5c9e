"""One step, forward or backward, tile by tile."""

from typing import NamedTuple

from sepset.engine.kernels.products import (
    Operand,
    Semiring,
    Shape,
    add_into,
    copy,
    fill,
    multiply,
    zero_weight,
)
from sepset.engine.kernels.work_sharing import STOP
from sepset.engine.offsets import list_offsets
from sepset.engine.tape.records import (
    ROWS,
    SCATTERED,
    SUMMED,
    Tape,
    operands_of,
    result_of,
    tiling_of,
)
from sepset.runtime.arrays import Floats, Ints, Record, SmallInts
from sepset.runtime.kernels import helper, inlined
from sepset.runtime.machine import CACHE_LINE, atomic_read, prefetch, unsigned, widened

# The lists of offsets that a step needs, in the order that they lie.
_TILES_IN_SMALL, _TILES_IN_RESULT, _COLUMNS, _RUNS = range(4)


class Task(NamedTuple):
    """Where a step's tables begin in memory, which way it runs, and in which semiring.

    Backward, the result's place holds its gradient. The big table's gradient then replaces the big table,
    and the small one's is gathered at `gradient`, or by some parts in blocks of their own from `spares`.
    """

    step: int
    big: int
    small: int
    result: int
    gradient: int
    spares: int
    backward: bool
    wants_big: bool
    wants_small: bool
    semiring: Semiring


@inlined
def task_of(tape: Tape, visit: int, in_logs: bool) -> Task:
    """The task of a visit. With n steps, visits 0:n run them forward, and n:2n backward in reverse."""
    index = min(visit, 2 * len(tape.steps) - 1 - visit)
    step, (big, small) = tape.steps[unsigned(index)], operands_of(tape, index)
    return Task(
        step=index,
        big=big["start"],
        small=small["start"],
        result=result_of(tape, index)["start"],
        gradient=tape.sizes.gradient_start,
        spares=tape.sizes.gradient_start + small["size"],
        backward=visit > index,
        wants_big=step["wants_big"] != 0,
        wants_small=step["wants_small"] != 0,
        semiring=Semiring(step["maximizes"] != 0, in_logs),
    )


@inlined
def _note_strides(table: Record, axes: SmallInts, extents: Ints, strides: Ints) -> None:
    stride = 1
    for at in range(table["last_axis"] - 1, table["first_axis"] - 1, -1):
        variable = unsigned(axes[unsigned(at)])
        strides[variable] = stride
        stride *= extents[variable]


@inlined
def map_tiles(tape: Tape, index: int, extents: Ints, strides: Ints, offsets: Ints) -> None:
    """List each tile's offset in the small table, then in the result, then each column's and each run's."""
    tiling, axes = tiling_of(tape, index), tape.axes
    if tiling["tiles"] == 1 and tiling["column_stride"] != SCATTERED:
        offsets[0] = offsets[1] = 0
        return
    big, small = operands_of(tape, index)
    tiles, summed, end = big["first_axis"] + tiling["tile_axes"], first_summed_axis(tiling, small), 0
    for at in range(big["first_axis"], tiles):
        strides[unsigned(axes[unsigned(at)])] = 0
    # One loop makes all the lists, since each call of a helper is compiled anew.
    for kind in range(1 + (_RUNS if tiling["column_stride"] == SCATTERED else _TILES_IN_RESULT)):
        if kind == _RUNS:
            first, last = big["last_axis"] - tiling["lane_axes"], big["last_axis"] - tiling["run_axes"]
        elif kind == _COLUMNS:
            first, last = summed - tiling["column_axes"], summed
        else:
            first, last = widened(big["first_axis"]), tiles
            _note_strides(
                small if kind == _TILES_IN_SMALL else result_of(tape, index), axes, extents, strides
            )
        end = list_offsets(offsets, end, axes, first, last, extents, strides)


@inlined
def first_summed_axis(tiling: Record, small: Record) -> int:
    """Where a step's summed variables begin among the axes of its small table."""
    lane_axes = 0 if tiling["lane_class"] == ROWS else tiling["lane_axes"]
    return int(small["last_axis"] - lane_axes - tiling["summed_axes"])


@inlined
def first_tile(tiling: Record, part: int) -> int:
    """The tile at which a part of a step begins."""
    return (
        0
        if part == 0
        else int(tiling["tiles"] if part == tiling["parts"] else tiling["tiles"] * part // tiling["parts"])
    )


@helper
def run_part(
    memory: Floats, offsets: Ints, board: Ints, tiling: Record, task: Task, part: int, scratch: int
) -> None:
    """Run the tiles of one part of a step. Parts write to different places, so they can run in parallel."""
    tiles, columns, depth, lanes = tiling["tiles"], tiling["columns"], tiling["depth"], tiling["lanes"]
    # Strides. A table that does not have the lanes' variables has the stride 0 along them.
    small_lane, result_lane = int(tiling["lane_class"] != ROWS), int(tiling["lane_class"] != SUMMED)
    small_depth, result_lanes = lanes if small_lane else 1, lanes if result_lane else 1
    small_column, is_direct = depth * small_depth, tiling["column_stride"] != SCATTERED
    result_column = tiling["column_stride"] if is_direct else result_lanes
    ahead, begin, shares_block = (
        depth * lanes * tiling["streams"],
        first_tile(tiling, part),
        tiling["block_tiles"] > 1,
    )
    block_end, gradient = begin, task.gradient
    for tile in range(begin, first_tile(tiling, part + 1)):
        if atomic_read(board, STOP):
            return
        big, small = task.big + tile * depth * lanes, task.small + offsets[tile]
        in_result = task.result + offsets[tiles + tile]
        result = in_result if is_direct else scratch
        to_next_result = offsets[tiles + min(tile + 1, tiles - 1)] - offsets[tiles + tile] if ahead else 0
        of_result = Operand(result, row=0, column=result_column, depth=0, lane=result_lane)
        if not task.backward:  # result = big * small, reduced over the summed variables
            of_big = Operand(big, row=0, column=0, depth=lanes, lane=1)
            of_small = Operand(small, row=0, column=small_column, depth=small_depth, lane=small_lane)
            shape = Shape(rows=1, columns=columns, depth=depth, lanes=lanes, ahead=ahead)
            multiply(memory, of_result, of_big, of_small, shape, task.semiring, False)
        if not is_direct:
            _exchange(
                memory, offsets, tiling, result_lanes, scratch, in_result, to_next_result, task.backward
            )
        if task.backward and task.wants_small:  # small' = big * result', reduced over the rows
            if tile == block_end:
                into_block = tile % tiling["block_tiles"] if tile == begin and tile > 0 else 0
                block_end, block = tile - into_block + tiling["block_tiles"], offsets[tile - into_block]
                gradient = (
                    task.spares + (part - 1) * tiling["block_size"] - block if into_block else task.gradient
                )
                if shares_block:
                    fill(memory, gradient + block, tiling["block_size"], zero_weight(task.semiring.in_logs))
            out = Operand(
                gradient + offsets[tile], row=small_depth, column=small_column, depth=0, lane=small_lane
            )
            of_big = Operand(big, row=lanes, column=0, depth=0, lane=1)
            shape = Shape(rows=depth, columns=columns, depth=1, lanes=lanes, ahead=ahead)
            multiply(memory, out, of_big, of_result, shape, task.semiring, shares_block)
        if task.backward and task.wants_big:  # big' = result' * small, reduced over the columns
            out = Operand(big, row=0, column=lanes, depth=0, lane=1)
            of_result = Operand(result, row=0, column=0, depth=result_column, lane=result_lane)
            of_small = Operand(small, row=0, column=small_depth, depth=small_column, lane=small_lane)
            with_lanes, other = (of_result, of_small) if result_lane else (of_small, of_result)
            shape = Shape(rows=1, columns=depth, depth=columns, lanes=lanes, ahead=0)
            multiply(memory, out, with_lanes, other, shape, task.semiring, False)


@inlined
def _exchange(
    memory: Floats,
    offsets: Ints,
    tiling: Record,
    lanes: int,
    scratch: int,
    result: int,
    ahead: int,
    backward: bool,
) -> None:
    """Scatter the scratch tile into the result or, backward, gather it from there."""
    run, first_column = tiling["run"], 2 * tiling["tiles"]
    first_run = first_column + tiling["columns"]
    last_run = first_run + (lanes if run == 1 else lanes // run)
    for column in range(first_column, first_run):
        base = result + offsets[column]
        if run > 1:
            for at in range(first_run, last_run):
                place = base + offsets[unsigned(at)]
                copy(memory, scratch if backward else place, place if backward else scratch, run)
                scratch += run
                for line in range(place + ahead, place + ahead + (run if ahead else 0), CACHE_LINE):
                    prefetch(memory, line)
        else:
            for at in range(first_run, last_run):
                place = base + offsets[unsigned(at)]
                if backward:
                    memory[unsigned(scratch)] = memory[unsigned(place)]
                else:
                    memory[unsigned(place)] = memory[unsigned(scratch)]
                if ahead:
                    prefetch(memory, place + ahead)
                scratch += 1


@inlined
def add_spares(memory: Floats, offsets: Ints, tiling: Record, task: Task) -> None:
    """Add the parts' private blocks to the gradient, in a fixed order so that results repeat exactly."""
    for part in range(1, tiling["parts"]):
        tile = first_tile(tiling, part)
        into_block = tile % tiling["block_tiles"]
        if into_block > 0:
            block = task.gradient + offsets[tile - into_block]
            spare = task.spares + (part - 1) * tiling["block_size"]
            add_into(memory, block, spare, tiling["block_size"], task.semiring)
