"""Give each table of a tape its axes, in the order that suits the step that reads it."""

from sepset.engine.tape import COLUMNS, ROWS, SHARED, SUMMED
from sepset.runtime.arrays import Ints, Record, Records
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import CACHE_LINE, VECTOR_LENGTH

# A tile this large is worth the cost of starting it, and still fits the fastest cache.
_TILE_ENTRIES = 1024
_LEAST_LANES = 4 * VECTOR_LENGTH
# A step with more entries than this streams them from main memory, and so fetches each tile ahead of time.
_CACHED_ENTRIES = 1 << 19


@inlined
def find_axes(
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
def shape_step(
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
    lane_class = _choose_lanes(row_size, shared_size, summed_size, columns, fastest)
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
def _choose_lanes(row_size: int, shared_size: int, summed_size: int, columns: int, fastest: int) -> int:
    """The class that best fills the vectors. Rows are quickest, as is one contiguous in the result."""
    full = 2 * VECTOR_LENGTH
    rows = min(row_size, full) * (15 if fastest == ROWS else 10)
    shared = min(shared_size, full) * (14 if fastest == SHARED else 9)
    # Summed lanes read all of a small table's columns again for each row.
    if min(summed_size, 4 * full) * (3 if columns < VECTOR_LENGTH else 2) > max(rows, shared):
        return SUMMED
    return ROWS if rows >= shared else SHARED
