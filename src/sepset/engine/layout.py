"""Lay a plan out as a tape: shape its steps, split them among threads, and place its tables in memory."""

import numpy as np

from sepset.engine.axes import find_axes, shape_step
from sepset.engine.job import Demand
from sepset.engine.tape import STEP, SUMMED, TABLE, Tape
from sepset.planning.plan import Plan
from sepset.runtime.arrays import Ints, Records
from sepset.runtime.kernels import expect, inlined, kernel
from sepset.runtime.machine import CACHE_LINE, VECTOR_LENGTH

# A step is split among threads in parts of at least this many multiply-adds.
_PART_OPERATIONS = 65_536
_PARTS_PER_THREAD = 4
# When the leaves are this large in all, as when every step of a chain has one large table, the larger ones
# are loaded again rather than kept.
_RETAINED_LEAF_ENTRIES, _RELOADED_SIZE = 1 << 22, 256


def lay_out(plan: Plan, extents: Ints, threads: int, maximize: bool, demand: Demand) -> Tape:
    """`extents` may be smaller than planned. A table that is not retained gives up its memory once read."""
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
        demand.retains,
        demand.backward,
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
) -> tuple[int, int, int, int, int, int, float, float]:
    classes = np.empty(len(extents), np.int64)
    find_axes(scope_starts, scopes, operands, summed_at, extents, tables, axes, classes)
    leaves = len(steps) + 1
    summed = np.empty(64, np.int64)
    scratch_size = gradient_size = offset_count = 0
    operations = shareable = 0.0
    for index in range(len(steps) - 1, -1, -1):
        step, first, second = steps[index], operands[2 * index], operands[2 * index + 1]
        is_first_big = tables[first]["size"] >= tables[second]["size"]
        step["big"], step["small"] = (first, second) if is_first_big else (second, first)
        big, small = tables[step["big"]], tables[step["small"]]
        shape_step(step, big, small, tables[leaves + index], axes, extents, classes, summed)
        # For marginals, a leaf's gradient is wanted only if it is small and its step sums variables.
        step["maximizes"], step["wants_big"] = maximize, step["big"] >= leaves
        step["wants_small"], step["level"] = step["small"] >= leaves or step["summed_axes"] > 0, 0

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
    reloaded_size, slot = (_RELOADED_SIZE, round_up(largest_leaf)) if reloads else (largest_leaf + 1, 0)

    scratch_size = round_up(scratch_size) + VECTOR_LENGTH
    gradient_start = threads * scratch_size
    tables_start = gradient_start + round_up(gradient_size)
    end = _place_tables(tables, steps, tables_start, retain, reloaded_size, slot)
    offset_count = max(offset_count, largest_leaf + 2)
    return (
        scratch_size,
        gradient_start,
        tables_start,
        end + VECTOR_LENGTH,
        offset_count,
        reloaded_size,
        operations,
        shareable,
    )


@inlined
def round_up(size: int) -> int:
    """A size in whole cache lines."""
    return (size + CACHE_LINE - 1) & -CACHE_LINE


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
                    table["start"], odd_top = odd_top, odd_top + round_up(table["size"])
                else:
                    table["start"], even_top = even_top, even_top + round_up(table["size"])
        even_peak, odd_peak = max(even_peak, even_top), max(odd_peak, odd_top)
        if not retain:
            freed = min(tables[big]["start"], tables[small]["start"])
            even_top, odd_top = (even_top, freed) if tables[big]["least"] else (freed, odd_top)
    for node in range(2 * leaves - 1):
        tables[node]["start"] += start + (even_peak if tables[node]["least"] else 0)
    return start + even_peak + odd_peak
