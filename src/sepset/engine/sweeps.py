"""Run a tape in one call: forward for Z, and then, for marginals, backward.

The backward pass is the derivative of the forward one. A table times its gradient is the joint weight of
its variables, so each variable's marginal is read at the step that sums it out.
"""

import math
from typing import NamedTuple

from sepset.engine.offsets import Domain, list_live_entries, stride_factor
from sepset.engine.products import Operand, Semiring, Shape, copy, fill, multiply
from sepset.engine.ranges import bound_product, can_multiply, centre
from sepset.engine.tape import SHARED, SUMMED, Tape
from sepset.engine.tiles import STOP, add_spares, first_summed_axis, map_tiles, run_part, task_of
from sepset.engine.weights import Entries
from sepset.planning.structure import ONES
from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import helper, inlined, kernel
from sepset.runtime.machine import (
    VECTOR_LENGTH,
    add_product,
    atomic_add,
    atomic_read,
    atomic_write,
    load_vector,
    repeat,
    store_vector,
    sum_lanes,
    unsigned,
    yield_processor,
)

# The other counters of the board, a cache line apart: the step on offer, and two counts of its parts.
_VISIT, _UNCLAIMED, _UNFINISHED = 8, 9, 16
BOARD_SIZE = 24
_SPINS_BEFORE_YIELD = 4096


class Leaves(NamedTuple):
    """The part of a plan's structure that says what to load."""

    scope_starts: Ints
    scopes: Ints
    sources: Ints


class Workspace(NamedTuple):
    """What a run writes. With no room for `probabilities`, there is no backward pass."""

    memory: Floats
    offsets: Ints
    strides: Ints
    board: Ints
    probabilities: Floats


@kernel
def sweep(
    tape: Tape,
    leaves: Leaves,
    entries: Entries,
    domain: Domain,
    space: Workspace,
    semiring: Semiring,
    thread: int,
) -> tuple[bool, float, float]:
    """Thread 0 runs the tape, and any other helps with its large steps until told to stop.

    Returns whether the range held, the root's first entry, and the scale taken out of the root as
    `centre` counts it.
    """
    memory, tables, step_count = space.memory, tape.tables, len(tape.steps)
    if thread > 0:
        _help(tape, space, semiring, thread)
        return True, 0.0, 0.0
    root = tables[2 * step_count]
    total = scale = 0.0
    for visit in range(2 * step_count if len(space.probabilities) else step_count):
        backward = visit >= step_count
        index = 2 * step_count - 1 - visit if backward else visit
        step, result = tape.steps[index], tables[step_count + 1 + index]
        big, small = tables[step["big"]], tables[step["small"]]
        if visit == step_count:
            if total == (-math.inf if semiring.wide else 0.0):
                break
            memory[root["start"]], root["least"], root["most"] = 0.0 if semiring.wide else 1.0, 1.0, 1.0
            _mark_fixed_states(domain, space.probabilities)
        if not backward:
            for node in (step["big"], step["small"]):
                if node <= step_count:
                    _load(tape, node, leaves, entries, domain, space, semiring.wide)

        for attempt in range(2):
            in_range = (
                can_multiply(result, big) and can_multiply(result, small)
                if backward
                else can_multiply(big, small)
            )
            if attempt == 0 and (semiring.wide or not in_range):
                taken = centre(memory, big, semiring.wide) + centre(memory, small, semiring.wide)
                if backward:
                    centre(memory, result, semiring.wide)
                else:
                    scale += taken
            elif semiring.wide or in_range:
                break
            else:
                return False, 0.0, 0.0

        map_tiles(tape, index, domain.extents, space.strides, space.offsets)
        task = task_of(tape, index, backward)
        if step["parts"] == 1:
            run_part(memory, space.offsets, space.board, step, task, semiring, 0, 0)
        else:
            space.board[_VISIT], space.board[_UNFINISHED] = visit, step["parts"]
            atomic_write(space.board, _UNCLAIMED, step["parts"])
            _help(tape, space, semiring, thread)
        if atomic_read(space.board, STOP):
            break

        if not backward:
            bound_product(
                result, big, small, step["lanes"] if step["lane_class"] == SUMMED else step["depth"]
            )
            total = memory[result["start"]]
            continue
        gradient = tables[-1]
        gradient["start"], gradient["size"] = task.gradient, small["size"]
        bound_product(gradient, result, big, result["size"])
        bound_product(big, result, small, step["columns"])
        if task.wants_small:
            add_spares(memory, space.offsets, step, task, semiring)
        if step["summed_axes"] and not _read_marginals(tape, step, domain, space, semiring):
            return False, 0.0, 0.0
        if step["small"] > step_count:
            copy(memory, small["start"], gradient["start"], small["size"])
            small["least"], small["most"] = gradient["least"], gradient["most"]
    return True, total, scale


@helper
def _help(tape: Tape, space: Workspace, semiring: Semiring, thread: int) -> None:
    """Claim and run parts of the step on offer. Thread 0 returns when all of them are done."""
    board, step_count, spins = space.board, len(tape.steps), 0
    while not atomic_read(board, STOP):
        left = atomic_add(board, _UNCLAIMED, -1) if atomic_read(board, _UNCLAIMED) > 0 else 0
        if left > 0:
            visit = board[_VISIT]
            index = min(visit, 2 * step_count - 1 - visit)
            step, task = tape.steps[index], task_of(tape, index, visit >= step_count)
            part, scratch = step["parts"] - left, thread * tape.scratch_size
            run_part(space.memory, space.offsets, board, step, task, semiring, part, scratch)
            atomic_add(board, _UNFINISHED, -1)
            spins = 0
        elif thread == 0 and atomic_read(board, _UNFINISHED) == 0:
            return
        elif spins > _SPINS_BEFORE_YIELD:
            yield_processor()
        spins += 1


@inlined
def _load(
    tape: Tape, leaf: int, leaves: Leaves, entries: Entries, domain: Domain, space: Workspace, wide: bool
) -> None:
    """Copy a factor's live entries into its table, in that table's axis order."""
    table, source, offsets = tape.tables[leaf], leaves.sources[leaf], space.offsets
    if source == ONES:
        table["least"] = table["most"] = 1.0
        fill(space.memory, table["start"], table["size"], 0.0 if wide else 1.0)
        return
    table["least"], table["most"] = entries.bounds[2 * source], entries.bounds[2 * source + 1]
    first, last = leaves.scope_starts[leaf], leaves.scope_starts[leaf + 1]
    start = entries.starts[source] + stride_factor(domain, leaves.scopes, first, last, space.strides)
    inner, outer, _ = list_live_entries(
        domain, tape.axes, table["first_axis"], table["last_axis"], space.strides, offsets
    )
    target = table["start"]
    for row in range(inner, inner + outer):
        base = start + offsets[row]
        for at in range(inner):
            space.memory[unsigned(target + at)] = entries.values[unsigned(base + offsets[at])]
        target += inner


@inlined
def _mark_fixed_states(domain: Domain, probabilities: Floats) -> None:
    for variable in range(len(domain.extents)):
        if domain.extents[variable] == 0:
            start = domain.state_starts[variable]
            probabilities[start + domain.states[start]] = 1.0


@inlined
def _read_marginals(tape: Tape, step: Record, domain: Domain, space: Workspace, semiring: Semiring) -> bool:
    """Write the marginals of a step's summed variables, using up its small table. False if out of range."""
    memory, small, gradient = space.memory, tape.tables[step["small"]], tape.tables[-1]
    if semiring.wide or not can_multiply(small, gradient):
        centre(memory, small, semiring.wide)
        centre(memory, gradient, semiring.wide)
        if not (semiring.wide or can_multiply(small, gradient)):
            return False
    # First the joint weights of the fastest axes, which are the summed variables and then any lanes.
    size = step["depth"] * (step["lanes"] if step["lane_class"] in (SHARED, SUMMED) else 1)
    start = small["start"]
    joint = Operand(start, 0, 0, size, 1)
    shape = Shape(1, 1, small["size"] // size, size)
    multiply(memory, joint, joint, Operand(gradient["start"], 0, 0, size, 1), shape, semiring, False)
    if semiring.wide:
        largest = -math.inf
        for at in range(start, start + size):
            largest = max(largest, memory[at])
        for at in range(start, start + size):
            memory[at] = math.exp(memory[at] - largest)

    # Then each summed variable in turn is the slowest axis: total its rows, and fold them into the first.
    first, ones = first_summed_axis(step, small), repeat(1.0)
    for axis in range(first, first + step["summed_axes"]):
        variable = tape.axes[axis]
        extent, states = domain.extents[variable], domain.state_starts[variable]
        size //= extent
        total = 0.0
        for live in range(extent):
            row, weight = start + live * size, memory[start + live]
            if size > 1:
                weights = repeat(0.0)
                for done in range(0, size, VECTOR_LENGTH):
                    chunk = load_vector(memory, row + done, size - done)
                    weights = add_product(weights, chunk, ones)
                    if live > 0:
                        folded = add_product(load_vector(memory, start + done, size - done), chunk, ones)
                        store_vector(memory, start + done, size - done, folded)
                weight = sum_lanes(weights)
            space.probabilities[states + domain.states[states + live]] = weight
            total += weight
        for live in range(extent):
            space.probabilities[states + domain.states[states + live]] /= total
    return True
