"""Run a tape in one call: forward for Z and then, for marginals, backward, which is its derivative."""

import math
from typing import NamedTuple

from sepset.engine.board import STOP, VISIT, claim, finish, offer
from sepset.engine.marginals import mark_fixed_states, read_marginals
from sepset.engine.offsets import Domain, list_live_entries, stride_factor
from sepset.engine.products import Semiring, copy, fill
from sepset.engine.ranges import bound_product, can_multiply, centre
from sepset.engine.tape import SUMMED, Tape
from sepset.engine.tiles import add_spares, map_tiles, run_part, task_of
from sepset.engine.weights import Entries
from sepset.planning.structure import ONES
from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import atomic_read, unsigned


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
    memory, board, tables, step_count = space.memory, space.board, tape.tables, len(tape.steps)
    total = scale = 0.0
    for visit in range(2 * step_count if len(space.probabilities) else step_count):
        index, backward = min(visit, 2 * step_count - 1 - visit), visit >= step_count
        step = tape.steps[index]
        if thread == 0:
            if visit == step_count:
                if total == (-math.inf if semiring.wide else 0.0):
                    break
                _set_to_ones(memory, tables[2 * step_count], semiring.wide)
                mark_fixed_states(domain, space.probabilities)
            for node in (step["big"], step["small"]):
                if not backward and node <= step_count:
                    _load(tape, node, leaves, entries, domain, space, semiring.wide)
            in_range, taken = _bring_into_range(tape, index, memory, backward, semiring.wide)
            if not in_range:
                return False, 0.0, 0.0
            scale += taken
            map_tiles(tape, index, domain.extents, space.strides, space.offsets)

        if thread == 0 and step["parts"] == 1:
            run_part(memory, space.offsets, board, step, task_of(tape, visit), semiring, 0, 0)
        else:
            if thread == 0:
                offer(board, visit, step["parts"])
            # The other threads stay in this loop, and take parts of whichever step is on offer.
            part = claim(board, thread)
            while part >= 0:
                task = task_of(tape, board[VISIT])
                offered, scratch = tape.steps[task.step], thread * tape.scratch_size
                run_part(memory, space.offsets, board, offered, task, semiring, part, scratch)
                finish(board)
                part = claim(board, thread)
        if atomic_read(board, STOP):
            break

        if not backward:
            result = tables[step_count + 1 + index]
            terms = step["lanes"] if step["lane_class"] == SUMMED else step["depth"]
            bound_product(result, tables[step["big"]], tables[step["small"]], terms)
            total = memory[result["start"]]
        elif not _finish_backward(tape, visit, domain, space, semiring.wide):
            return False, 0.0, 0.0
    return True, total, scale


@inlined
def _bring_into_range(
    tape: Tape, index: int, memory: Floats, backward: bool, wide: bool
) -> tuple[bool, float]:
    """Whether a step's products are safe, after any scaling, and the scale that Z has lost by that."""
    step, result = tape.steps[index], tape.tables[len(tape.steps) + 1 + index]
    big, small = tape.tables[step["big"]], tape.tables[step["small"]]
    if not wide and _is_safe(big, small, result, backward):
        return True, 0.0
    taken = centre(memory, big, wide) + centre(memory, small, wide)
    if backward:  # Marginals are normalised, so the scales of gradients do not matter.
        centre(memory, result, wide)
    return wide or _is_safe(big, small, result, backward), 0.0 if backward else taken


@inlined
def _is_safe(big: Record, small: Record, result: Record, backward: bool) -> bool:
    return can_multiply(result, big) and can_multiply(result, small) if backward else can_multiply(big, small)


@inlined
def _finish_backward(tape: Tape, visit: int, domain: Domain, space: Workspace, wide: bool) -> bool:
    """Read a step's marginals, and leave each operand's gradient in its place. False if out of range."""
    task, tables, leaves = task_of(tape, visit), tape.tables, len(tape.steps) + 1
    step, result, gradient = tape.steps[task.step], tables[leaves + task.step], tables[-1]
    big, small = tables[step["big"]], tables[step["small"]]
    gradient["start"], gradient["size"] = task.gradient, small["size"]
    bound_product(gradient, result, big, result["size"])
    bound_product(big, result, small, step["columns"])
    if task.wants_small:
        add_spares(space.memory, space.offsets, step, task, wide)
    if step["summed_axes"] and not read_marginals(
        tape, step, domain, space.memory, space.probabilities, wide
    ):
        return False
    if step["small"] >= leaves:
        copy(space.memory, small["start"], gradient["start"], small["size"])
        small["least"], small["most"] = gradient["least"], gradient["most"]
    return True


@inlined
def _set_to_ones(memory: Floats, table: Record, wide: bool) -> None:
    table["least"] = table["most"] = 1.0
    fill(memory, table["start"], table["size"], 0.0 if wide else 1.0)


@inlined
def _load(
    tape: Tape, leaf: int, leaves: Leaves, entries: Entries, domain: Domain, space: Workspace, wide: bool
) -> None:
    """Copy a factor's live entries into its table, in that table's axis order."""
    table, source, offsets = tape.tables[leaf], leaves.sources[leaf], space.offsets
    if source == ONES:
        _set_to_ones(space.memory, table, wide)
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
