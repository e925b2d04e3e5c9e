"""The kernel that runs a tape: forward for Z, and then backward for its derivative."""

import math

from sepset.engine.board import REACHED, STOP, VISIT, claim, finish, offer
from sepset.engine.gradients import write_gradient
from sepset.engine.marginals import mark_fixed_states, read_marginals
from sepset.engine.operands import Leaves, Workspace, bring_into_range, load_leaves, set_to_ones
from sepset.engine.products import copy
from sepset.engine.ranges import bound_product
from sepset.engine.tape import Tape, term_count
from sepset.engine.tiles import add_spares, map_tiles, run_part, task_of
from sepset.runtime.kernels import inlined, steady_kernel
from sepset.runtime.machine import atomic_read


@steady_kernel
def sweep(
    tape: Tape, leaves: Leaves, space: Workspace, wide: bool, first: int, last: int, level: int, thread: int
) -> tuple[bool, float, float, float]:
    """Thread 0 makes the visits `first:last`, and any other helps with large steps until told to stop.

    With n steps, the visits n:2n are backward. Forward, steps that make a checkpoint of `level` or above are
    passed over.

    Returns whether the range held, the root's first entry and its scale, and the most that any one product
    fell short of its operands' largest entries, if they are logs.
    """
    memory, board, tables, step_count = space.memory, space.board, tape.tables, len(tape.steps)
    total = scale = drop = 0.0
    for visit in range(first, last):
        index, backward = min(visit, 2 * step_count - 1 - visit), visit >= step_count
        step = tape.steps[index]
        if thread == 0:
            board[REACHED] = visit
            if visit == step_count:
                if len(space.places) == 0:
                    if memory[tables[2 * step_count]["start"]] == (-math.inf if wide else 0.0):
                        break
                    mark_fixed_states(leaves.domain, space.output)
                set_to_ones(memory, tables[2 * step_count], wide)
            if step["wants_big"] + step["wants_small"] == 0 if backward else step["level"] >= level:
                continue
            load_leaves(tape, index, leaves, space, backward, wide)
            in_range, from_big, from_small = bring_into_range(tape, index, memory, backward, wide)
            if not in_range:
                return False, 0.0, 0.0, 0.0
            if wide and not backward:
                drop = max(
                    drop, -from_big * (step["big"] > step_count), -from_small * (step["small"] > step_count)
                )
            map_tiles(tape, index, leaves.domain.extents, space.strides, space.offsets)

        if thread == 0 and step["parts"] == 1:
            run_part(memory, space.offsets, board, step, task_of(tape, visit), wide, 0, 0)
        else:
            if thread == 0:
                offer(board, visit, step["parts"])
            # The other threads stay in this loop, and take parts of whichever step is on offer.
            part = claim(board, thread)
            while part >= 0:
                task = task_of(tape, board[VISIT])
                run_part(
                    memory,
                    space.offsets,
                    board,
                    tape.steps[task.step],
                    task,
                    wide,
                    part,
                    thread * tape.scratch_size,
                )
                finish(board)
                part = claim(board, thread)
        if atomic_read(board, STOP):
            break

        if not backward:
            result = tables[step_count + 1 + index]
            bound_product(result, tables[step["big"]], tables[step["small"]], term_count(step))
            total, scale = memory[result["start"]], result["scale"]
        elif not _finish_backward(tape, visit, leaves, space, wide):
            return False, 0.0, 0.0, 0.0
    return True, total, scale, drop


@inlined
def _finish_backward(tape: Tape, visit: int, leaves: Leaves, space: Workspace, wide: bool) -> bool:
    """Write a step's output, and leave each operand's gradient in its place. False if out of range."""
    task, tables, leaf_count = task_of(tape, visit), tape.tables, len(tape.steps) + 1
    step, result, gradient = tape.steps[task.step], tables[leaf_count + task.step], tables[-1]
    big, small = tables[step["big"]], tables[step["small"]]
    gradient["start"], gradient["size"] = task.gradient, small["size"]
    bound_product(gradient, result, big, result["size"])
    bound_product(big, result, small, step["columns"])
    if step["wants_small"]:
        add_spares(space.memory, space.offsets, step, task, wide)
    if len(space.places):
        for node in (step["big"], step["small"]):
            if node < leaf_count and space.places[node] >= 0:
                write_gradient(tape, node, big if node == step["big"] else gradient, leaves, space, wide)
    elif (step["summed_axes"] > 0) & (step["wants_small"] > 0) and not read_marginals(
        tape, step, leaves.domain, space.memory, space.output, wide
    ):
        return False
    if step["small"] >= leaf_count and step["wants_small"]:
        copy(space.memory, small["start"], gradient["start"], small["size"])
        small["least"], small["most"], small["scale"] = gradient["least"], gradient["most"], gradient["scale"]
    return True
