"""The kernel that runs a tape: forward for Z, and then backward for its derivative."""

from typing import NamedTuple

from sepset.engine.kernels.backward import finish_backward, mark_fixed_states
from sepset.engine.kernels.operands import (
    MARGINALS,
    Leaves,
    Workspace,
    bring_into_range,
    load_leaves,
    set_to_ones,
)
from sepset.engine.kernels.products import zero_weight
from sepset.engine.kernels.ranges import bound_product
from sepset.engine.kernels.tiles import map_tiles, run_part, task_of
from sepset.engine.kernels.tiny_steps import run_tiny
from sepset.engine.kernels.work_sharing import REACHED, STOP, VISIT, claim, finish, offer
from sepset.engine.tape.records import Tape, is_leaf, operands_of, result_of, root_of, term_count, tiling_of
from sepset.runtime.kernels import kernel_with
from sepset.runtime.machine import atomic_read, unsigned

# The thread that walks the tape. The others only help with its large steps.
LEADER = 0
# A level that no checkpoint has, so that every step is run.
EVERY_LEVEL = 127


class Outcome(NamedTuple):
    """Whether every product was in range and, if so, the root's first entry and its scale.

    In logs, two fields bound the rounding: `penalty` is the most that any product fell short of its
    operands' largest entries, and `largest_shift` the largest log that was taken out of any table.
    """

    in_range: bool
    total: float
    scale: float
    penalty: float
    largest_shift: float


def _plain_seconds(tape: Tape, leaves: Leaves, space: Workspace, first: int, last: int, *_: int) -> float:
    operations, entries, steps = tape.work
    per_operation = 2e-6 if space.in_logs else 0.03e-6
    return (100e-6 * steps + 0.4e-6 * entries + per_operation * operations) * (last - first) / steps


@kernel_with(_plain_seconds, steady=True)
def sweep(
    tape: Tape, leaves: Leaves, space: Workspace, first: int, last: int, level: int, thread: int
) -> Outcome:
    """The leader makes the visits `first:last`, and any other thread helps until it is told to stop.

    With n steps, the visits 0:n are forward and n:2n backward. Forward, steps that make a checkpoint of
    `level` or above are passed over, since their results are still there.
    """
    memory, board, in_logs, step_count = space.memory, space.board, space.in_logs, len(tape.steps)
    total = scale = penalty = largest_shift = 0.0
    in_range = True
    for visit in range(first, last):
        index, backward = min(visit, 2 * step_count - 1 - visit), visit >= step_count
        step, tiling = tape.steps[unsigned(index)], tiling_of(tape, index)
        if thread == LEADER:
            board[REACHED] = visit
            if visit == step_count:  # The backward pass begins, with dZ/dZ = 1 at the root.
                if space.output.kind == MARGINALS:
                    if memory[root_of(tape)["start"]] == zero_weight(in_logs):
                        break
                    mark_fixed_states(leaves.domain, space.output.values)
                set_to_ones(memory, root_of(tape), in_logs)
            if step["wants_big"] + step["wants_small"] == 0 if backward else step["level"] >= level:
                continue
            load_leaves(tape, index, leaves, space, backward)
            in_range, big_shift, small_shift = bring_into_range(tape, index, memory, backward, in_logs)
            if not in_range:
                break
            if in_logs and not backward:
                for node, shift in ((step["big"], big_shift), (step["small"], small_shift)):
                    largest_shift = max(largest_shift, abs(shift))
                    penalty = penalty if is_leaf(tape, node) else max(penalty, -shift)
            map_tiles(tape, index, leaves.domain.extents, space.strides, space.offsets)

        task = task_of(tape, visit, in_logs)
        if thread == LEADER and tiling["is_tiny"] and not in_logs:
            run_tiny(memory, space.offsets, tiling, task)
        elif thread == LEADER and tiling["parts"] == 1:
            run_part(memory, space.offsets, board, tiling, task, 0, 0)
        else:
            if thread == LEADER:
                offer(board, visit, tiling["parts"])
            # The other threads stay in this loop, and take parts of whichever step is on offer.
            part, scratch = claim(board, thread), thread * tape.sizes.scratch
            while part >= 0:
                offered = task_of(tape, board[VISIT], in_logs)
                run_part(memory, space.offsets, board, tiling_of(tape, offered.step), offered, part, scratch)
                finish(board)
                part = claim(board, thread)
        if atomic_read(board, STOP):
            break

        if backward:
            in_range = finish_backward(tape, task, leaves, space)
            if not in_range:
                break
        else:
            (big, small), result = operands_of(tape, index), result_of(tape, index)
            bound_product(result, big, small, term_count(tiling))
            total, scale = memory[result["start"]], result["scale"]
    return Outcome(in_range, total, scale, penalty, largest_shift)
