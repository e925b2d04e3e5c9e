"""Run a tape in one call: forward for Z and then, for marginals, backward, which is its derivative."""

import math

from sepset.engine.board import STOP, VISIT, claim, finish, offer
from sepset.engine.marginals import mark_fixed_states, read_marginals
from sepset.engine.offsets import Domain
from sepset.engine.operands import Leaves, Workspace, bring_into_range, load_leaves, set_to_ones
from sepset.engine.products import Semiring, copy
from sepset.engine.ranges import bound_product
from sepset.engine.tape import SUMMED, Tape
from sepset.engine.tiles import add_spares, map_tiles, run_part, task_of
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import atomic_read


@kernel
def sweep(
    tape: Tape, leaves: Leaves, space: Workspace, semiring: Semiring, thread: int
) -> tuple[bool, float, float, float]:
    """Thread 0 runs the tape, and any other helps with its large steps until told to stop.

    Returns whether the range held, the root's first entry, the scale taken out of the root as `centre` counts
    it, and the most that any one product fell short of its operands' largest entries, if they are logs.
    """
    memory, board, tables, step_count = space.memory, space.board, tape.tables, len(tape.steps)
    domain = leaves.domain
    total = scale = drop = 0.0
    for visit in range(2 * step_count if len(space.probabilities) else step_count):
        index, backward = min(visit, 2 * step_count - 1 - visit), visit >= step_count
        step = tape.steps[index]
        if thread == 0:
            if visit == step_count:
                if total == (-math.inf if semiring.wide else 0.0):
                    break
                set_to_ones(memory, tables[2 * step_count], semiring.wide)
                mark_fixed_states(domain, space.probabilities)
            load_leaves(tape, index, leaves, space, backward, semiring.wide)
            in_range, from_big, from_small = bring_into_range(tape, index, memory, backward, semiring.wide)
            if not in_range:
                return False, 0.0, 0.0, 0.0
            if not backward:  # Marginals are normalised, so the scales of gradients do not matter.
                scale += from_big + from_small
                drop = max(
                    drop, -from_big * (step["big"] > step_count), -from_small * (step["small"] > step_count)
                )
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
            return False, 0.0, 0.0, 0.0
    return True, total, scale, drop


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
