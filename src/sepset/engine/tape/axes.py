"""Give each table of a tape its axes, in the order that suits the step that reads it."""

from typing import NamedTuple

from sepset.engine.tape.records import COLUMNS, ROWS, SCATTERED, SHARED, SUMMED
from sepset.planning.contraction_tree import ContractionTree
from sepset.runtime.arrays import Ints, Record, Records, SmallInts
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import CACHE_LINE, VECTOR_LENGTH, widened

# A tile this large is worth the cost of starting it, and still fits the fastest cache.
_TILE_ENTRIES = 1024
_LEAST_LANES = 4 * VECTOR_LENGTH
# A step with more entries than this streams them from main memory, and so fetches each tile ahead of time.
_CACHED_ENTRIES = 1 << 19
_TINY_OPERATIONS = 64

# How much each lane of a class is worth, as measured. Row lanes are quickest, since they load only the big
# table, and any lanes are quicker if they are contiguous in the result.
_ROW_MERIT, _CONTIGUOUS_ROW_MERIT, _SHARED_MERIT, _CONTIGUOUS_SHARED_MERIT = 10, 15, 9, 14
# Summed lanes must be added up at the end, and they read all of the small table's columns for each row.
_SUMMED_MERIT, _SUMMED_MERIT_WITH_MANY_COLUMNS = 3, 2
# More lanes than this gain nothing more.
_ENOUGH_LANES, _ENOUGH_SUMMED_LANES = 2 * VECTOR_LENGTH, 8 * VECTOR_LENGTH


class Axes(NamedTuple):
    """The `variables` of all tables, end to end, and each variable's number of live states.

    `classes` and `summed` are scratch: a class for each variable, and one step's summed variables.
    """

    variables: SmallInts
    extents: Ints
    classes: SmallInts
    summed: SmallInts


class _Sizes(NamedTuple):
    """The joint states of each class of a step's variables, and how many variables are summed."""

    rows: int
    columns: int
    shared: int
    summed: int
    summed_axes: int


@inlined
def find_axes(plan: ContractionTree, tables: Records, axes: Axes) -> None:
    """From the leaves up, list each table's variables, in no special order."""
    scope_starts, scopes = plan.hypergraph.scope_starts, plan.hypergraph.scopes
    listed, extents, last_met_at = axes.variables, axes.extents, axes.classes
    leaves, end = len(scope_starts) - 1, 0
    for leaf in range(leaves):
        table, size = tables[leaf], 1
        table["first_axis"] = end
        for at in range(scope_starts[leaf], scope_starts[leaf + 1]):
            variable = listed[end] = scopes[at]
            last_met_at[variable] = -1
            end += extents[variable] > 1
            size *= max(1, extents[variable])
        table["last_axis"], table["size"] = end, size
    for index in range(leaves - 1):
        table, size = tables[leaves + index], 1
        table["first_axis"] = end
        for side in range(2):
            operand = tables[plan.operands[2 * index + side]]
            for at in range(operand["first_axis"], operand["last_axis"]):
                variable = listed[end] = listed[at]
                stays = (last_met_at[variable] != index) & (plan.summed_at[variable] != index)
                last_met_at[variable] = index
                end += stays
                size *= extents[variable] if stays else 1
        table["last_axis"], table["size"] = end, size


@inlined
def shape_step(tiling: Record, big: Record, small: Record, result: Record, axes: Axes) -> None:
    """Order the axes of a step's operands, given the order of its result's, from the fastest axis back."""
    listed, extents, classes = axes.variables, axes.extents, axes.classes
    sizes = _classify(big, small, result, axes)
    first, last = widened(result["first_axis"]), widened(result["last_axis"])
    lane_class = _choose_lanes(sizes, classes[listed[last - 1]] if last > first else SUMMED)
    depth = 1 if lane_class == SUMMED else sizes.summed
    wanted_lanes = max(_LEAST_LANES, _TILE_ENTRIES // (depth + sizes.columns))
    big_at, small_at = widened(big["last_axis"]), widened(small["last_axis"])

    # The lanes are the result's fastest variables of their class.
    lanes, run, run_axes, lanes_from = 1, 1, 0, last
    for at in range(last - 1, first - 1, -1):
        variable = listed[at]
        if classes[variable] == lane_class and lanes < wanted_lanes:
            lanes, lanes_from, big_at = lanes * extents[variable], at, big_at - 1
            listed[big_at] = variable
            if lane_class == SHARED:
                small_at -= 1
                listed[small_at] = variable
            if at == last - 1 - run_axes:
                run, run_axes = lanes, run_axes + 1
    tiling["lane_class"], tiling["lane_axes"] = lane_class, big["last_axis"] - big_at
    tiling["lanes"] = sizes.summed if lane_class == SUMMED else lanes

    # Then the summed variables, in both operands.
    for at in range(sizes.summed_axes - 1, -1, -1):
        big_at, small_at = big_at - 1, small_at - 1
        listed[big_at] = listed[small_at] = axes.summed[at]
    tiling["depth"], tiling["summed_axes"] = depth, sizes.summed_axes

    # Then the small table's columns, which have one stride in the result if they are adjacent there.
    column_axes, column_stride, next_stride, stride = 0, 0, 0, 1
    for at in range(last - 1, first - 1, -1):
        variable = listed[at]
        if classes[variable] == COLUMNS:
            column_stride = (
                stride if column_axes == 0 else column_stride if stride == next_stride else SCATTERED
            )
            column_axes, next_stride, small_at = column_axes + 1, stride * extents[variable], small_at - 1
            listed[small_at] = variable
        stride *= extents[variable]
    tiling["streams"] = big["size"] + result["size"] > _CACHED_ENTRIES
    tiling["columns"], tiling["column_axes"] = sizes.columns, column_axes
    tiling["column_stride"] = column_stride if run == lanes and not tiling["streams"] else SCATTERED
    tiling["is_tiny"] = float(big["size"]) * sizes.columns <= _TINY_OPERATIONS
    tiling["run"], tiling["run_axes"] = (1, 0) if tiling["is_tiny"] else (run, run_axes)

    # Tiles follow the result's order, so that writes stay close. But shared variables go outermost, so that
    # threads gather different blocks of the gradient, unless that would split the result's cache lines.
    tiling["tile_axes"], tiles, blocks = big_at - big["first_axis"], 1, 1
    for outermost in range(2 if tiling["tile_axes"] else 0):
        stride = 1
        for at in range(last - 1, first - 1, -1):
            variable = listed[at]
            kind = classes[variable]
            is_tile = kind != COLUMNS and (kind != lane_class or at < lanes_from)
            if is_tile and outermost == (kind == SHARED and stride >= CACHE_LINE):
                tiles, big_at = tiles * extents[variable], big_at - 1
                blocks *= extents[variable] if outermost else 1
                listed[big_at] = variable
                if kind == SHARED:
                    small_at -= 1
                    listed[small_at] = variable
            stride *= extents[variable]
    tiling["tiles"], tiling["block_tiles"], tiling["block_size"] = (
        tiles,
        tiles // blocks,
        small["size"] // blocks,
    )


@inlined
def _classify(big: Record, small: Record, result: Record, axes: Axes) -> _Sizes:
    """Give each variable of a step its class, by which of the three tables have it."""
    listed, extents, classes = axes.variables, axes.extents, axes.classes
    for at in range(small["first_axis"], small["last_axis"]):
        classes[listed[at]] = SUMMED
    for at in range(result["first_axis"], result["last_axis"]):
        classes[listed[at]] = COLUMNS
    summed_axes, summed, shared, columns = 0, 1, 1, 1
    for at in range(big["first_axis"], big["last_axis"]):
        variable = listed[at]
        if classes[variable] == SUMMED:
            axes.summed[summed_axes] = variable
            summed_axes, summed = summed_axes + 1, summed * extents[variable]
        else:
            classes[variable] = ROWS
    for at in range(small["first_axis"], small["last_axis"]):
        variable = listed[at]
        if classes[variable] == ROWS:
            classes[variable] = SHARED
            shared *= extents[variable]
        elif classes[variable] == COLUMNS:
            columns *= extents[variable]
    return _Sizes(result["size"] // (shared * columns), columns, shared, summed, summed_axes)


@inlined
def _choose_lanes(sizes: _Sizes, fastest: int) -> int:
    """The class that best fills the vectors, given the class of the result's fastest axis."""
    rows = min(sizes.rows, _ENOUGH_LANES) * (_CONTIGUOUS_ROW_MERIT if fastest == ROWS else _ROW_MERIT)
    shared = min(sizes.shared, _ENOUGH_LANES) * (
        _CONTIGUOUS_SHARED_MERIT if fastest == SHARED else _SHARED_MERIT
    )
    summed_merit = _SUMMED_MERIT if sizes.columns < VECTOR_LENGTH else _SUMMED_MERIT_WITH_MANY_COLUMNS
    if min(sizes.summed, _ENOUGH_SUMMED_LANES) * summed_merit > max(rows, shared):
        return SUMMED
    return ROWS if rows >= shared else SHARED
