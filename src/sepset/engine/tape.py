"""Lay a plan out for the states that are still possible: each table's axis order, and its place in memory.

A step multiplies a big table by a small one. Its variables fall into four classes: *shared* by both and the
result, *rows* of the big one alone, *columns* of the small one alone, and *summed*. Some variables of one
class become the *lanes*, which vector instructions run along. The other shared and row variables number the
*tiles*, and each tile is one small matrix product:

    big     [tile][summed][lanes]
    small   [shared][columns][summed][lanes, unless they are rows]

Each table is read by one step only, so it is stored the way that step wants it, and the step that makes it
writes each entry straight to that place.
"""

from typing import NamedTuple

import numpy as np

from sepset.planning.plan import Plan
from sepset.runtime.arrays import Ints, Record, Records
from sepset.runtime.kernels import expect, inlined, kernel
from sepset.runtime.machine import CACHE_LINE, VECTOR_LENGTH

# The classes of a step's variables. The first two add up to the third.
ROWS, COLUMNS, SHARED, SUMMED = 1, 2, 3, 0

# A tile this large is worth the cost of starting it, and still fits the fastest cache.
_TILE_ENTRIES = 1024
_LEAST_LANES = 4 * VECTOR_LENGTH
# A step with more entries than this streams them from main memory, and so fetches each tile ahead of time.
_CACHED_ENTRIES = 1 << 19
# A step is split among threads in parts of at least this many multiply-adds.
_PART_OPERATIONS = 65_536
_PARTS_PER_THREAD = 4
# When the leaves are this large in all, as when every step of a chain has one large table, the larger ones
# are loaded again rather than kept.
_RETAINED_LEAF_ENTRIES, _RELOADED_SIZE = 1 << 22, 256

TABLE = np.dtype(
    [
        # The table's variables, slowest first, are `axes[first_axis:last_axis]`.
        *((name, np.int64) for name in ("first_axis", "last_axis", "size", "start")),
        # No entry but zero is outside the bounds. `scale` has been taken out of the entries: an exponent of
        # two or, if they are logs, a log.
        *((name, np.float64) for name in ("least", "most", "scale")),
    ]
)

STEP = np.dtype(
    [
        *((name, np.int64) for name in ("big", "small", "tiles", "columns", "depth", "lanes")),
        # Lanes are contiguous in the result in runs of `run`. If a whole tile lies there as a matrix,
        # `column_stride` is the distance between its columns, and otherwise it is -1.
        *((name, np.int64) for name in ("run", "column_stride")),
        # Each stretch of `block_tiles` tiles reads one block of the small table, which no other reads.
        *((name, np.int64) for name in ("block_tiles", "block_size", "parts", "lane_class")),
        *((f"{kind}_axes", np.int32) for kind in ("tile", "column", "summed", "lane", "run")),
        # Backward, an operand's gradient is computed only if it is wanted.
        *((name, np.int8) for name in ("streams", "maximizes", "wants_big", "wants_small")),
    ],
    align=True,
)


class Tape(NamedTuple):
    """The tables, by node, and the steps, with the room that running them takes.

    In memory, each thread's scratch tile comes first, then the small table's gradient from `gradient_start`,
    then a spare block of it for each part, then the tables. One more record than there are nodes describes
    the gradient. Leaves of `reloaded_size` or more share two places, and are loaded each time they are read.
    """

    tables: Records
    steps: Records
    axes: Ints
    scratch_size: int
    gradient_start: int
    memory_size: int
    offset_count: int
    reloaded_size: int
    operations: float
    shareable_operations: float


def lay_out(plan: Plan, extents: Ints, threads: int, maximize: bool, retain: bool, backward: bool) -> Tape:
    """`extents` may be smaller than planned. Unless `retain` is set, a table's memory is reused once read."""
    steps, structure = len(plan.operands) // 2, plan.structure
    expect(100 * steps)
    tables, records = np.empty(2 * steps + 2, TABLE), np.empty(steps, STEP)
    axes = np.empty(plan.total_axes + 1, np.int64)
    leaves = structure.scope_starts, structure.scopes
    sizes = _lay_out(
        *leaves,
        plan.operands,
        plan.summed_at,
        extents,
        tables,
        records,
        axes,
        threads,
        maximize,
        retain,
        backward,
    )
    return Tape(tables, records, axes, *sizes)


@kernel
def _lay_out(
    scope_starts: Ints,
    scopes: Ints,
    operands: Ints,
    summed_at: Ints,
    extents: Ints,
    tables: Records,
    steps: Records,
    axes: Ints,
    threads: int,
    maximize: bool,
    retain: bool,
    backward: bool,
) -> tuple[int, int, int, int, int, float, float]:
    classes = np.empty(len(extents), np.int64)
    _find_axes(scope_starts, scopes, operands, summed_at, extents, tables, axes, classes)
    leaves = len(steps) + 1
    summed = np.empty(64, np.int64)
    scratch_size = gradient_size = offset_count = 0
    operations = shareable = 0.0
    for index in range(len(steps) - 1, -1, -1):
        step, first, second = steps[index], operands[2 * index], operands[2 * index + 1]
        is_first_big = tables[first]["size"] >= tables[second]["size"]
        step["big"], step["small"] = (first, second) if is_first_big else (second, first)
        big, small = tables[step["big"]], tables[step["small"]]
        _shape_step(step, big, small, tables[leaves + index], axes, extents, classes, summed)
        # For marginals, a leaf's gradient is wanted only if it is small and its step sums variables.
        step["maximizes"], step["wants_big"] = maximize, step["big"] >= leaves
        step["wants_small"] = step["small"] >= leaves or step["summed_axes"] > 0

        cost = float(big["size"]) * step["columns"]
        # A part that begins within a block gathers that block's gradient apart, to be added afterwards.
        most_parts = min(
            cost / max(_PART_OPERATIONS, 16 * step["block_size"] * (step["block_tiles"] > 1)), step["tiles"]
        )
        parts = min(int(most_parts), _PARTS_PER_THREAD * threads) // threads * threads
        step["parts"] = parts if threads > 1 and parts > 0 else 1
        operations += cost
        shareable += cost * (step["parts"] > 1)
        result_lanes = 1 if step["lane_class"] == SUMMED else step["lanes"]
        scratch_size = max(scratch_size, step["columns"] * result_lanes * (step["column_stride"] < 0))
        spares = step["block_size"] * (step["parts"] - 1) * (step["block_tiles"] > 1)
        gradient_size = max(gradient_size, (small["size"] + spares) * backward)
        offset_count = max(offset_count, 2 * step["tiles"] + step["columns"] + result_lanes)
    largest_leaf = leaf_entries = 0
    for leaf in range(leaves):
        largest_leaf, leaf_entries = (
            max(largest_leaf, tables[leaf]["size"]),
            leaf_entries + tables[leaf]["size"],
        )
    reloads = retain and leaf_entries > max(_RETAINED_LEAF_ENTRIES, 4 * largest_leaf)
    reloaded_size, slot = (_RELOADED_SIZE, _round_up(largest_leaf)) if reloads else (largest_leaf + 1, 0)

    scratch_size = _round_up(scratch_size) + VECTOR_LENGTH
    gradient_start = threads * scratch_size
    end = _place_tables(tables, steps, gradient_start + _round_up(gradient_size), retain, reloaded_size, slot)
    offset_count = max(offset_count, largest_leaf + 2)
    return (
        scratch_size,
        gradient_start,
        end + VECTOR_LENGTH,
        offset_count,
        reloaded_size,
        operations,
        shareable,
    )


@inlined
def term_count(step: Record) -> int:
    """How many terms a step reduces for each entry of its result."""
    return int(step["lanes"] if step["lane_class"] == SUMMED else step["depth"])


@inlined
def _round_up(size: int) -> int:
    return (size + CACHE_LINE - 1) & -CACHE_LINE


@inlined
def _find_axes(
    scope_starts: Ints,
    scopes: Ints,
    operands: Ints,
    summed_at: Ints,
    extents: Ints,
    tables: Records,
    axes: Ints,
    marks: Ints,
) -> None:
    """From the leaves up, list each table's variables, in no special order."""
    leaves, end = len(scope_starts) - 1, 0
    for leaf in range(leaves):
        table, size = tables[leaf], 1
        table["first_axis"] = end
        for at in range(scope_starts[leaf], scope_starts[leaf + 1]):
            variable = axes[end] = scopes[at]
            marks[variable] = -1
            end += extents[variable] > 1
            size *= max(1, extents[variable])
        table["last_axis"], table["size"] = end, size
    for index in range(leaves - 1):
        table, size = tables[leaves + index], 1
        table["first_axis"] = end
        for side in range(2):
            operand = tables[operands[2 * index + side]]
            for at in range(operand["first_axis"], operand["last_axis"]):
                variable = axes[end] = axes[at]
                stays = (marks[variable] != index) & (summed_at[variable] != index)
                marks[variable] = index
                end += stays
                size *= extents[variable] if stays else 1
        table["last_axis"], table["size"] = end, size


@inlined
def _shape_step(
    step: Record,
    big: Record,
    small: Record,
    result: Record,
    axes: Ints,
    extents: Ints,
    classes: Ints,
    summed: Ints,
) -> None:
    """Order the axes of a step's operands, given the order of its result's."""
    first, last = result["first_axis"], result["last_axis"]
    for at in range(small["first_axis"], small["last_axis"]):
        classes[axes[at]] = SUMMED
    for at in range(first, last):
        classes[axes[at]] = COLUMNS
    summed_count, summed_size = 0, 1
    for at in range(big["first_axis"], big["last_axis"]):
        variable = axes[at]
        if classes[variable] == SUMMED:
            summed[summed_count] = variable
            summed_count += 1
            summed_size *= extents[variable]
        else:
            classes[variable] = ROWS
    shared_size = columns = 1
    for at in range(small["first_axis"], small["last_axis"]):
        variable = axes[at]
        if classes[variable] == ROWS:
            classes[variable] = SHARED
            shared_size *= extents[variable]
        elif classes[variable] == COLUMNS:
            columns *= extents[variable]
    row_size = result["size"] // (shared_size * columns)

    fastest = classes[axes[last - 1]] if last > first else SUMMED
    lane_class = _choose_lanes(row_size, shared_size, summed_size, fastest)
    depth = 1 if lane_class == SUMMED else summed_size
    wanted_lanes = max(_LEAST_LANES, _TILE_ENTRIES // (depth + columns))

    # Both operands are written from the fastest axis back. Lanes are the result's fastest of their class.
    big_at, small_at = big["last_axis"], small["last_axis"]
    lanes, run, run_axes, lanes_from = 1, 1, 0, last
    for at in range(last - 1, first - 1, -1):
        variable = axes[at]
        if classes[variable] == lane_class and lanes < wanted_lanes:
            lanes, lanes_from, big_at = lanes * extents[variable], at, big_at - 1
            axes[big_at] = variable
            if lane_class == SHARED:
                small_at -= 1
                axes[small_at] = variable
            if at == last - 1 - run_axes:
                run, run_axes = lanes, run_axes + 1
    step["lane_axes"] = big["last_axis"] - big_at
    for at in range(summed_count - 1, -1, -1):
        big_at, small_at = big_at - 1, small_at - 1
        axes[big_at] = axes[small_at] = summed[at]
    step["tile_axes"] = big_at - big["first_axis"]

    column_axes, column_stride, next_stride, stride = 0, 0, 0, 1
    for at in range(last - 1, first - 1, -1):
        variable = axes[at]
        if classes[variable] == COLUMNS:
            column_stride = stride if column_axes == 0 else column_stride if stride == next_stride else -1
            column_axes, next_stride, small_at = column_axes + 1, stride * extents[variable], small_at - 1
            axes[small_at] = variable
        stride *= extents[variable]

    # Tiles follow the result's order, so that writes stay close. But shared variables go outermost, so that
    # threads gather different blocks of the gradient, unless that would split the result's cache lines.
    tiles = blocks = 1
    for outermost in range(2):
        stride = 1
        for at in range(last - 1, first - 1, -1):
            variable = axes[at]
            kind = classes[variable]
            is_tile = kind != COLUMNS and (kind != lane_class or at < lanes_from)
            if is_tile and outermost == (kind == SHARED and stride >= CACHE_LINE):
                tiles, big_at = tiles * extents[variable], big_at - 1
                blocks *= extents[variable] if outermost else 1
                axes[big_at] = variable
                if kind == SHARED:
                    small_at -= 1
                    axes[small_at] = variable
            stride *= extents[variable]

    step["lane_class"], step["column_axes"], step["summed_axes"] = lane_class, column_axes, summed_count
    step["tiles"], step["columns"], step["depth"] = tiles, columns, depth
    step["lanes"] = summed_size if lane_class == SUMMED else lanes
    step["streams"] = big["size"] + result["size"] > _CACHED_ENTRIES
    step["run"], step["run_axes"] = run, run_axes
    step["column_stride"] = column_stride if run == lanes and not step["streams"] else -1
    step["block_tiles"], step["block_size"] = tiles // blocks, small["size"] // blocks


@inlined
def _choose_lanes(row_size: int, shared_size: int, summed_size: int, fastest: int) -> int:
    """The class that best fills the vectors. Rows are quickest, as is one contiguous in the result."""
    full = 2 * VECTOR_LENGTH
    rows = min(row_size, full) * (15 if fastest == ROWS else 10)
    shared = min(shared_size, full) * (14 if fastest == SHARED else 9)
    if min(summed_size, 4 * full) * 3 > max(rows, shared):
        return SUMMED
    return ROWS if rows >= shared else SHARED


@inlined
def _place_tables(
    tables: Records, steps: Records, start: int, retain: bool, reloaded_size: int, slot: int
) -> int:
    """Give each table its place from `start` on, and return the end.

    Tables that are not retained go on two stacks by the parity of their depth. A step's operands are then
    the top of one stack, and its result goes on the other.
    """
    leaves = len(steps) + 1
    root = tables[2 * leaves - 2]
    root["least"] = 0.0  # Until the tape is run, this field says which stack a table is on.
    for index in range(len(steps) - 1, -1, -1):
        side = 0.0 if retain else 1.0 - tables[leaves + index]["least"]
        tables[steps[index]["big"]]["least"] = tables[steps[index]["small"]]["least"] = side
    even_top, odd_top, even_peak, odd_peak = 2 * slot, 0, 0, 0
    for index in range(len(steps)):
        big, small = steps[index]["big"], steps[index]["small"]
        for node in (small, big, leaves + index):
            table = tables[node]
            if node < leaves and table["size"] >= reloaded_size:
                table["start"] = 0 if node == big else slot
            elif node < leaves or node == leaves + index:
                if table["least"]:
                    table["start"], odd_top = odd_top, odd_top + _round_up(table["size"])
                else:
                    table["start"], even_top = even_top, even_top + _round_up(table["size"])
        even_peak, odd_peak = max(even_peak, even_top), max(odd_peak, odd_top)
        if not retain:
            freed = min(tables[big]["start"], tables[small]["start"])
            even_top, odd_top = (even_top, freed) if tables[big]["least"] else (freed, odd_top)
    for node in range(2 * leaves - 1):
        tables[node]["start"] += start + (even_peak if tables[node]["least"] else 0)
    return start + even_peak + odd_peak
