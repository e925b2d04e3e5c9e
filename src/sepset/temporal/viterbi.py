"""Walk back along the rows of a max-product sweep, and pick the largest term of each product."""

from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import inlined, kernel_with
from sepset.runtime.machine import unsigned
from sepset.temporal.chains import chain_traceback
from sepset.temporal.program_arrays import (
    INCOMING,
    MESSAGE,
    OUTGOING,
    Program,
    RowSpan,
    StepRows,
    frame_of,
    start_of,
)
from sepset.temporal.step_sweeps import plain_seconds


@kernel_with(plain_seconds, steady=True)
def trace(
    program: Program, memory: Floats, rows: StepRows, span: RowSpan, chosen: Ints, path: Ints, in_logs: bool
) -> None:
    """Write each row's states in `path`. `chosen` has an entry of each table, and lasts between spans."""
    row, sequence, repeating = span.last - 1, span.sequence, len(program.steps) - 1
    carried = chosen[INCOMING]
    while row >= span.first:
        sequence -= row < rows.starts[sequence]
        kind = min(row - rows.starts[sequence], repeating)
        step, frame = program.steps[kind], frame_of(program, span, row)
        if row + 1 == rows.starts[sequence + 1]:
            carried = 0
            for entry in range(step["size"]):
                if memory[frame + MESSAGE + entry] > memory[frame + MESSAGE + carried]:
                    carried = entry
        until = max(rows.starts[sequence] + kind, span.first)
        if step["is_chain"] and not in_logs:
            carried = chain_traceback(program, memory, rows, path, step, row, until, frame, carried)
            row = until - 1
        while row >= until:
            carried = _trace_step(program, memory, rows, step, frame, row, carried, chosen, in_logs)
            at = step["first_answer"]
            while at < step["last_answer"]:
                answer = program.answers[unsigned(at)]
                state = program.lists[unsigned(answer["start"] + chosen[unsigned(answer["table"])])]
                path[unsigned(row), unsigned(answer["column"])], at = state, at + 1
            row, frame = row - 1, frame - program.frame_size
    chosen[INCOMING] = carried


@inlined
def _trace_step(
    program: Program,
    memory: Floats,
    rows: StepRows,
    step: Record,
    frame: int,
    row: int,
    entry: int,
    chosen: Ints,
    in_logs: bool,
) -> int:
    """From an entry of the outgoing message to one of the incoming message."""
    lists, operands, number = program.lists, program.operands, step["backward"] - 1
    chosen[OUTGOING] = entry
    while True:
        product = program.products[unsigned(number)]
        first, second = operands[unsigned(3 * number + 1)], operands[unsigned(3 * number + 2)]
        at, term = product["entries"] + 2 * entry, product["terms"]
        in_first, in_second = lists[unsigned(at)], lists[unsigned(at + 1)]
        if term < product["last_term"]:
            left = start_of(program, first, rows, frame, row) + in_first
            right = start_of(program, second, rows, frame, row) + in_second
            best, best_first, best_second = _weight(memory, left, right, in_logs), 0, 0
            while term < product["last_term"]:
                on_first, on_second = lists[unsigned(term)], lists[unsigned(term + 1)]
                weight = _weight(memory, left + on_first, right + on_second, in_logs)
                # A mask and not a branch, which would be mispredicted at every change of state.
                is_better = -int(weight > best)
                best_first += (on_first - best_first) & is_better
                best_second += (on_second - best_second) & is_better
                best, term = weight if weight > best else best, term + 2
            in_first, in_second = in_first + best_first, in_second + best_second
        chosen[unsigned(first["table"])], chosen[unsigned(second["table"])] = in_first, in_second
        if number == step["forward"]:
            return int(chosen[INCOMING])
        number -= 1
        entry = chosen[unsigned(operands[unsigned(3 * number)]["table"])]


@inlined
def _weight(memory: Floats, left: int, right: int, in_logs: bool) -> float:
    one, other = memory[unsigned(left)], memory[unsigned(right)]
    return float(one + other if in_logs else one * other)
