"""Lay a plan out as a tape: shape its steps, split them among threads, and place its tables in memory."""

from typing import NamedTuple

import numpy as np

from sepset.engine.job import Demand
from sepset.engine.tape.axes import Axes, find_axes, shape_step
from sepset.engine.tape.records import SCATTERED, STEP, SUMMED, TABLE, TILING, Sizes, Tape, is_on_the_way
from sepset.planning.contraction_tree import ContractionTree
from sepset.runtime.arrays import Ints, Record, Records
from sepset.runtime.kernels import inlined, kernel_with
from sepset.runtime.machine import CACHE_LINE, VECTOR_LENGTH, widened

# A step is split among threads in parts of at least this many multiply-adds. A part that begins within a
# block gathers that block's gradient apart, and so must do this many for each entry that is added afterwards.
PART_OPERATIONS, _OPERATIONS_PER_SPARE_ENTRY = 65_536, 16
_PARTS_PER_THREAD = 4
# When the leaves are this large in all, and this many times the largest, as in a very long chain, they are
# loaded again rather than kept.
_RETAINED_LEAF_ENTRIES, _RETAINED_LARGEST_LEAVES = 1 << 22, 4
# A table of fewer entries than this gains nothing from beginning on a cache line.
_ALIGNED_SIZE = 2 * CACHE_LINE
# An axis has at least two states, and a table's size fits 64 bits.
_MOST_AXES = 64
# Tapes with more than _MANY_STEPS steps share equal tilings, found in a hash table of _KNOWN_TILINGS slots.
_MANY_STEPS, _KNOWN_TILINGS = 4096, 4093
_TILING_FIELDS = TILING.itemsize // 8


class _Options(NamedTuple):
    threads: int
    maximize: bool
    retains: bool
    backward: bool
    shares_tilings: bool


class _Tilings(NamedTuple):
    """`fields` is `records` as plain numbers, and `known` has the latest tiling with each hash."""

    records: Records
    fields: Ints
    known: Ints


class TapeArrays(NamedTuple):
    """Reusable arrays for the tapes of one plan. Each new tape overwrites the last."""

    options: _Options
    tables: Records
    steps: Records
    tilings: _Tilings
    axes: Axes


def tape_arrays(plan: ContractionTree, extents: Ints, threads: int, demand: Demand) -> TapeArrays:
    """Allocate the arrays for `lay_out`, which reads `extents` afresh at each call."""
    count = plan.step_count
    fields = np.empty(count * _TILING_FIELDS, np.int64)  # Pages that stay untouched take no memory.
    variables, classes = np.empty(plan.total_axes + 1, np.int32), np.empty(len(extents), np.int32)
    return TapeArrays(
        _Options(threads, demand.maximize, demand.retains, demand.backward, count > _MANY_STEPS),
        np.empty(2 * count + 2, TABLE),
        np.empty(count, STEP),
        _Tilings(fields.view(TILING), fields, np.empty(_KNOWN_TILINGS, np.int64)),
        Axes(variables, extents, classes, np.empty(_MOST_AXES, np.int32)),
    )


def tape_of(plan: ContractionTree, extents: Ints, threads: int, demand: Demand) -> Tape:
    """A new tape. A table that is not retained gives up its memory once it is read."""
    arrays = tape_arrays(plan, extents, threads, demand)
    sizes = lay_out(plan, arrays)
    return Tape(arrays.tables, arrays.steps, arrays.tilings.records, arrays.axes.variables, sizes)


@kernel_with(lambda plan, *_: 60e-6 * plan.step_count, steady=True)
def lay_out(plan: ContractionTree, arrays: TapeArrays) -> Sizes:
    """Write a plan's tape into `arrays`, and return the memory and work that it needs."""
    options, tables, steps, tilings, axes = arrays
    find_axes(plan, tables, axes)
    leaves = len(steps) + 1
    scratch_size = gradient_size = offset_count = largest_leaf = leaf_entries = tiling_count = 0
    operations = shareable = entries = 0.0
    of_scalars = -1
    for slot in range(_KNOWN_TILINGS if options.shares_tilings else 0):
        tilings.known[slot] = 0
    for index in range(len(steps) - 1, -1, -1):
        step, first, second = steps[index], plan.operands[2 * index], plan.operands[2 * index + 1]
        is_first_big = tables[first]["size"] >= tables[second]["size"]
        step["big"], step["small"] = (first, second) if is_first_big else (second, first)
        big, small, result = tables[step["big"]], tables[step["small"]], tables[leaves + index]
        step["maximizes"], step["level"] = options.maximize, 0
        if big["size"] == 1 and of_scalars >= 0:  # Under much evidence, most steps multiply two numbers.
            step["tiling"], operations, entries = of_scalars, operations + 1, entries + 1
            continue
        tiling = tilings.records[tiling_count]
        shape_step(tiling, big, small, result, axes)
        cost = float(big["size"]) * tiling["columns"]
        tiling["parts"] = _part_count(tiling, cost, options.threads)
        step["tiling"] = _first_alike(tilings, tiling_count) if options.shares_tilings else tiling_count
        tiling_count += step["tiling"] == tiling_count
        of_scalars = step["tiling"] if big["size"] == 1 else of_scalars
        operations, entries = operations + cost, entries + result["size"]
        shareable += cost * (tiling["parts"] > 1)

        result_lanes = 1 if tiling["lane_class"] == SUMMED else tiling["lanes"]
        scratch_size = max(
            scratch_size, tiling["columns"] * result_lanes * (tiling["column_stride"] == SCATTERED)
        )
        spares = tiling["block_size"] * (tiling["parts"] - 1) * (tiling["block_tiles"] > 1)
        gradient_size = max(gradient_size, (small["size"] + spares) * options.backward)
        offset_count = max(offset_count, 2 * tiling["tiles"] + tiling["columns"] + result_lanes)

    _want_marginals(steps, tilings.records)
    for leaf in range(leaves):
        largest_leaf = max(largest_leaf, tables[leaf]["size"])
        leaf_entries += tables[leaf]["size"]
    most_retained = max(_RETAINED_LEAF_ENTRIES, _RETAINED_LARGEST_LEAVES * largest_leaf)
    reloads = options.retains and leaf_entries > most_retained
    scratch_size = round_up(scratch_size) + VECTOR_LENGTH
    tables_start = options.threads * scratch_size + round_up(gradient_size)
    end = _place_tables(tables, steps, tables_start, options.retains, reloads, round_up(largest_leaf))
    return Sizes(
        scratch=scratch_size,
        gradient_start=options.threads * scratch_size,
        tables_start=tables_start,
        memory=end + VECTOR_LENGTH,
        offsets=max(offset_count, largest_leaf + 2),
        reloads=reloads,
        tilings=tiling_count,
        operations=operations,
        shareable_operations=shareable,
        entries=entries + leaf_entries,
    )


@inlined
def round_up(size: int) -> int:
    """A size in whole cache lines."""
    return (size + CACHE_LINE - 1) & -CACHE_LINE


@inlined
def _first_alike(tilings: _Tilings, latest: int) -> int:
    """An earlier tiling that equals the latest, if one is known, or else the latest."""
    fields, slot = tilings.fields, 0
    for field in range(_TILING_FIELDS):
        slot += (fields[latest * _TILING_FIELDS + field] & 0xFFFF) << (2 * field)
    earlier = tilings.known[slot % _KNOWN_TILINGS]
    for field in range(_TILING_FIELDS):
        if fields[earlier * _TILING_FIELDS + field] != fields[latest * _TILING_FIELDS + field]:
            tilings.known[slot % _KNOWN_TILINGS] = latest
            return latest
    return int(earlier)


@inlined
def _want_marginals(steps: Records, tilings: Records) -> None:
    """Send the backward pass only to the steps that sum, where marginals are read off the small table."""
    for index in range(len(steps)):
        step = steps[index]
        step["wants_big"] = is_on_the_way(steps, step["big"])
        step["wants_small"] = is_on_the_way(steps, step["small"]) | (
            tilings[step["tiling"]]["summed_axes"] > 0
        )


@inlined
def _part_count(tiling: Record, operations: float, threads: int) -> int:
    """How many parts to split a step into: 1, or a multiple of `threads`."""
    if threads == 1 or operations < PART_OPERATIONS:
        return 1
    spare_entries = tiling["block_size"] * (tiling["block_tiles"] > 1)
    most = min(
        operations / max(PART_OPERATIONS, _OPERATIONS_PER_SPARE_ENTRY * spare_entries), tiling["tiles"]
    )
    parts = min(int(most), _PARTS_PER_THREAD * threads) // threads * threads
    return max(1, parts)


@inlined
def _place_tables(
    tables: Records, steps: Records, start: int, retains: bool, reloads: bool, slot: int
) -> int:
    """Give each table its place from `start` on, and return the end.

    Tables that are not retained go on two stacks by the parity of their depth. A step's operands are then
    the top of one stack, and its result goes on the other. Leaves that are reloaded share two slots.
    """
    leaves = len(steps) + 1
    tables[2 * len(steps)]["is_odd"] = False
    for index in range(len(steps) - 1, -1, -1):
        is_odd = not (retains or tables[leaves + index]["is_odd"])
        tables[steps[index]["big"]]["is_odd"] = tables[steps[index]["small"]]["is_odd"] = is_odd

    even_top, odd_top, even_peak, odd_peak = 2 * slot * reloads, 0, 0, 0
    for index in range(len(steps)):
        big, small = widened(steps[index]["big"]), widened(steps[index]["small"])
        for node in (small, big, leaves + index):
            table = tables[node]
            if node < leaves and reloads:
                table["start"] = 0 if node == big else slot
            elif node < leaves or node == leaves + index:
                top = odd_top if table["is_odd"] else even_top
                table["start"] = top if table["size"] < _ALIGNED_SIZE else round_up(top)
                top = table["start"] + table["size"]
                even_top, odd_top = (even_top, top) if table["is_odd"] else (top, odd_top)
        even_peak, odd_peak = max(even_peak, even_top), max(odd_peak, odd_top)
        if not retains:
            freed = min(tables[big]["start"], tables[small]["start"])
            even_top, odd_top = (even_top, freed) if tables[big]["is_odd"] else (freed, odd_top)
    even_peak = round_up(even_peak)
    for node in range(2 * leaves - 1):
        tables[node]["start"] += start + (even_peak if tables[node]["is_odd"] else 0)
    return start + even_peak + odd_peak
