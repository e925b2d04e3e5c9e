"""Repeat the step of a hidden Markov model with few states: a vector times the matrix that the row picks.

Such a step has so little arithmetic that finding each product's operands would take most of its time.
"""

from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import helper, inlined
from sepset.runtime.machine import unsigned
from sepset.temporal.program_arrays import LEAST_PRODUCT, MESSAGE, SHIFT, Program, StepRows, start_of


@helper
def chain_forward(
    program: Program,
    memory: Floats,
    rows: StepRows,
    marginals: Floats,
    step: Record,
    row: int,
    until: int,
    frame: int,
    least: float,
    floor: float,
    maximize: bool,
) -> tuple[int, float]:
    """Run each row up to `until`, or until scaling is due. Returns the last row, and its bound."""
    matrix, size = program.operands[3 * step["forward"] + 1], step["size"]
    filters = step["forward"] + 1 < step["backward"]
    while True:
        message, start = frame + MESSAGE, start_of(program, matrix, rows, frame, row)
        _times_matrix(memory, message, message - program.frame_size, start, size, maximize)
        if filters:
            write_normalized(memory, message, size, marginals, row, 0)
        memory[unsigned(frame + SHIFT)], least = 0.0, least * floor
        if row == until or least * floor < LEAST_PRODUCT:
            return row, least
        row, frame = row + 1, frame + program.frame_size


@helper
def chain_backward(
    program: Program,
    memory: Floats,
    rows: StepRows,
    marginals: Floats,
    step: Record,
    row: int,
    until: int,
    frame: int,
) -> int:
    """Run each row down to `until`, or to one that follows a scaled message. Returns the last row."""
    matrix, size = program.operands[3 * step["to_past"] + 1], step["size"]
    future, past = program.from_future, program.to_past
    while True:
        _times_matrix(memory, past, future, start_of(program, matrix, rows, frame, row), size, False)
        before = frame - program.frame_size
        if step["counts"] >= 0:
            counts = start_of(program, program.operands[3 * step["counts"]], rows, frame, row)
            _add_outer_product(memory, counts, before + MESSAGE, future, size)
        elif step["first_answer"] < step["last_answer"]:
            at = 0
            while at < size:
                memory[unsigned(future + at)] *= memory[unsigned(frame + MESSAGE + at)]
                at += 1
            write_normalized(memory, future, size, marginals, row, 0)
        if row == until or memory[unsigned(before + SHIFT)] != 0:
            for at in range(size):
                memory[program.from_future + at] = memory[past + at]
            return row
        row, frame, future, past = row - 1, before, past, future


@helper
def chain_traceback(
    program: Program,
    memory: Floats,
    rows: StepRows,
    path: Ints,
    step: Record,
    row: int,
    until: int,
    frame: int,
    state: int,
) -> int:
    """From the best state at a row, write those down to `until`. Returns the one before that."""
    matrix, size = program.operands[3 * step["forward"] + 1], step["size"]
    is_asked = step["first_answer"] < step["last_answer"]
    column = program.answers[step["first_answer"]]["column"] if is_asked else 0
    while row >= until:
        if is_asked:
            path[unsigned(row), unsigned(column)] = state
        entries, frame = start_of(program, matrix, rows, frame, row) + state, frame - program.frame_size
        if size == 2:
            state = _largest_term(memory, frame + MESSAGE, entries, 2)
        elif size == 3:
            state = _largest_term(memory, frame + MESSAGE, entries, 3)
        else:
            state = _largest_term(memory, frame + MESSAGE, entries, size)
        row -= 1
    return state


@inlined
def write_normalized(memory: Floats, start: int, size: int, marginals: Floats, row: int, column: int) -> None:
    """Put some weights, divided by their sum, in a row of the answer."""
    total = 0.0
    for at in range(size):
        total += memory[unsigned(start + at)]
    for at in range(size):
        marginals[unsigned(row), unsigned(column + at)] = memory[unsigned(start + at)] / total


@inlined
def _times_matrix(memory: Floats, out: int, vector: int, matrix: int, size: int, maximize: bool) -> None:
    """One routine, spelled out with constants so that the smallest cases are compiled with no loops."""
    if not maximize:
        _by_fours(memory, out, vector, matrix, size, False)
    elif size == 2:
        _by_fours(memory, out, vector, matrix, 2, True)
    elif size == 3:
        _by_fours(memory, out, vector, matrix, 3, True)
    else:
        _by_fours(memory, out, vector, matrix, size, True)


@inlined
def _by_fours(memory: Floats, out: int, vector: int, matrix: int, size: int, maximize: bool) -> None:
    """Four columns at a time, whose totals stay in registers. Those past the last are not stored."""
    column = 0
    while column < size:
        total_0 = total_1 = total_2 = total_3 = 0.0
        at, entry = 0, matrix + column
        while at < size:
            weight = memory[unsigned(vector + at)]
            total_0 = _combine(total_0, weight * memory[unsigned(entry)], maximize)
            total_1 = _combine(total_1, weight * memory[unsigned(entry + 1)], maximize)
            total_2 = _combine(total_2, weight * memory[unsigned(entry + 2)], maximize)
            total_3 = _combine(total_3, weight * memory[unsigned(entry + 3)], maximize)
            at, entry = at + 1, entry + size
        memory[unsigned(out + column)] = total_0
        if column + 1 < size:
            memory[unsigned(out + column + 1)] = total_1
        if column + 2 < size:
            memory[unsigned(out + column + 2)] = total_2
        if column + 3 < size:
            memory[unsigned(out + column + 3)] = total_3
        column += 4


@inlined
def _combine(total: float, term: float, maximize: bool) -> float:
    return (total if total > term else term) if maximize else total + term


@inlined
def _largest_term(memory: Floats, vector: int, column: int, size: int) -> int:
    best, largest, at = 0, memory[unsigned(vector)] * memory[unsigned(column)], 1
    while at < size:
        term = memory[unsigned(vector + at)] * memory[unsigned(column + at * size)]
        best += (at - best) & -int(term > largest)  # A branch would be mispredicted at every change of state.
        largest, at = _combine(largest, term, True), at + 1
    return best


@inlined
def _add_outer_product(memory: Floats, out: int, first: int, second: int, size: int) -> None:
    """A column at a time, since vectors along such short rows take longer to set up than they save."""
    for column in range(size):
        weight, row = memory[unsigned(second + column)], 0
        while row < size:
            memory[unsigned(out + row * size + column)] += memory[unsigned(first + row)] * weight
            row += 1
