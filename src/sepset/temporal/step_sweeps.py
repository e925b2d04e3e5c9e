"""Repeat a program's step along some rows, forward or backward.

Every weight is at most 1, so a step's products are at least the product of its tables' least entries other
than zero. A message is measured and scaled only when that bound nears underflow, and if that does not help,
the pass gives up and is done in logs. So no entry is lost, however much later evidence makes it matter.

The way back needs no such care. Its message is scaled so that its products with the forward one are posterior
probabilities, and what underflows there is a probability below 1e-300, which nothing magnifies.
"""

import math

from sepset.engine.kernels.products import Operand, Semiring, Shape, multiply, zero_weight
from sepset.runtime.arrays import Floats, Record
from sepset.runtime.kernels import helper, inlined, kernel_with
from sepset.runtime.machine import unsigned
from sepset.temporal.chains import chain_backward, chain_forward, write_normalized
from sepset.temporal.program_arrays import (
    LEAST_PRODUCT,
    MESSAGE,
    SHIFT,
    Program,
    Results,
    RowSpan,
    StepRows,
    frame_of,
    start_of,
)


def plain_seconds(program: Program, memory: Floats, rows: StepRows, span: RowSpan, *_: object) -> float:
    """About how long a pass takes as plain Python."""
    return (
        (span.last - span.first)
        * (30e-6 * len(program.products) + 1e-6 * program.first_frame)
        / len(program.steps)
    )


@kernel_with(plain_seconds, steady=True)
def sweep(
    program: Program,
    memory: Floats,
    rows: StepRows,
    span: RowSpan,
    results: Results,
    floors: Floats,
    semiring: Semiring,
    backward: bool,
) -> bool:
    """Returns whether it kept within range. `floors` has the product of each step's least entries.

    The message from before the span is in the first frame, and the one from after it is at `from_future`.
    Both directions are one kernel so that the arithmetic is compiled once.
    """
    in_logs, sequence, repeating = semiring.in_logs, span.sequence, len(program.steps) - 1
    row, least = span.last - 1 if backward else span.first, 1.0
    while span.first <= row < span.last:
        sequence += (row >= rows.starts[sequence + 1]) - int(row < rows.starts[sequence])
        start, end = rows.starts[sequence], rows.starts[sequence + 1]
        kind = min(row - start, repeating)
        step, floor, frame = program.steps[kind], floors[kind], frame_of(program, span, row)
        if backward:
            _scale_backward(memory, frame, program.from_future, step["size"], row + 1 == end, in_logs)
            until = max(start + kind, span.first)
        else:
            if row == span.first:
                least = _least(memory, program.first_frame + MESSAGE, step["incoming"])
            for at in range(step["first_likelihood"], step["last_likelihood"]):
                largest, lowest = _load(memory, frame, program.likelihoods[at], rows, row, in_logs)
                _add(results.scores, sequence, largest)
                floor *= lowest
            if not in_logs and least * floor < LEAST_PRODUCT:
                if row > max(start, span.first):
                    least = _rescale(program, memory, rows, span, results, row - 1, sequence, semiring)
                if least * floor < LEAST_PRODUCT:
                    return False
            is_alone = in_logs or kind < repeating or step["first_likelihood"] < step["last_likelihood"]
            until = row if is_alone else min(end, span.last) - 1

        if in_logs or not step["is_chain"]:
            row, least = _repeat(
                program, memory, rows, results, step, row, until, frame, least, floor, semiring, backward
            )
        elif backward:
            row = chain_backward(program, memory, rows, results.marginals, step, row, until, frame)
        else:
            row, least = chain_forward(
                program,
                memory,
                rows,
                results.marginals,
                step,
                row,
                until,
                frame,
                least,
                floor,
                semiring.maximize,
            )
        if not backward and (in_logs or row + 1 == min(end, span.last)):
            _rescale(program, memory, rows, span, results, row, sequence, semiring)
            least = 1.0
        row += -1 if backward else 1
    return True


@inlined
def _repeat(
    program: Program,
    memory: Floats,
    rows: StepRows,
    results: Results,
    step: Record,
    row: int,
    until: int,
    frame: int,
    least: float,
    floor: float,
    semiring: Semiring,
    backward: bool,
) -> tuple[int, float]:
    """Run a step on each row up to `until`, or until scaling is due. Returns the last row, and its bound."""
    first, last = (step["backward"], step["end"]) if backward else (step["forward"], step["backward"])
    has_answers = not semiring.maximize and (backward or step["backward"] == step["end"])
    first_answer, last_answer = step["first_answer"], step["last_answer"] * has_answers
    while True:
        at = first
        while at < last:
            _multiply(program, memory, rows, at, frame, row, semiring)
            at += 1
        at = first_answer
        while at < last_answer:
            _write_marginal(memory, program.answers[unsigned(at)], results.marginals, row, semiring.in_logs)
            at += 1
        if backward:
            for at in range(step["incoming"]):
                memory[unsigned(program.from_future + at)] = memory[unsigned(program.to_past + at)]
            if row == until or memory[unsigned(frame - program.frame_size + SHIFT)] != 0:
                return row, least
            row, frame = row - 1, frame - program.frame_size
        else:
            memory[unsigned(frame + SHIFT)], least = 0.0, least * floor
            if row == until or least * floor < LEAST_PRODUCT:
                return row, least
            row, frame = row + 1, frame + program.frame_size


@inlined
def _multiply(
    program: Program, memory: Floats, rows: StepRows, number: int, frame: int, row: int, semiring: Semiring
) -> None:
    product, operands, lists = program.products[unsigned(number)], program.operands, program.lists
    out = start_of(program, operands[unsigned(3 * number)], rows, frame, row)
    first = start_of(program, operands[unsigned(3 * number + 1)], rows, frame, row)
    second = start_of(program, operands[unsigned(3 * number + 2)], rows, frame, row)
    if semiring.in_logs or not product["is_small"]:
        _multiply_blocks(program, memory, number, out, first, second, semiring)
        return
    entry, terms, last_term, adds = (
        product["entries"],
        product["terms"],
        product["last_term"],
        product["adds"],
    )
    while entry < terms:
        left, right = first + lists[unsigned(entry)], second + lists[unsigned(entry + 1)]
        total, term = memory[unsigned(left)] * memory[unsigned(right)], terms
        while term < last_term:
            more = (
                memory[unsigned(left + lists[unsigned(term)])]
                * memory[unsigned(right + lists[unsigned(term + 1)])]
            )
            total = (total if total > more else more) if semiring.maximize else total + more
            term += 2
        memory[unsigned(out)] = memory[unsigned(out)] + total if adds else total
        entry, out = entry + 2, out + 1


@helper
def _multiply_blocks(
    program: Program, memory: Floats, number: int, out: int, first: int, second: int, semiring: Semiring
) -> None:
    product, operands, lists = program.products[number], program.operands, program.lists
    shape = Shape(product["rows"], product["columns"], product["depth"], product["lanes"], 0)
    for at in range(product["blocks"], product["last_block"], 4):
        multiply(
            memory,
            _operand(operands[3 * number], out + lists[at]),
            _operand(operands[3 * number + 1], first + lists[at + 1]),
            _operand(operands[3 * number + 2], second + lists[at + 2]),
            shape,
            semiring,
            lists[at + 3] > 0,
        )


@inlined
def _operand(strides: Record, start: int) -> Operand:
    return Operand(start, strides["row"], strides["column"], strides["depth"], strides["lane"])


@helper
def _load(
    memory: Floats, frame: int, likelihood: Record, rows: StepRows, row: int, in_logs: bool
) -> tuple[float, float]:
    """Put a row's likelihood in its frame, over its largest weight. Returns that log, and the least."""
    start, size = frame + likelihood["start"], likelihood["size"]
    seen = rows.states[row * rows.width + likelihood["state"]] if likelihood["state"] >= 0 else -1
    largest, least = -math.inf, 1.0
    for state in range(size):
        log = rows.logs[row, likelihood["logs"] + state] if likelihood["logs"] >= 0 else 0.0
        memory[start + state] = log if seen < 0 or state == seen else -math.inf
        largest = max(largest, memory[start + state])
    largest = largest if largest > -math.inf else 0.0
    for at in range(start, start + size):
        log = memory[at] - largest
        memory[at] = log if in_logs else math.exp(log)
        if log > -math.inf:
            least = min(least, memory[at])
    return largest, least


@helper
def _rescale(
    program: Program,
    memory: Floats,
    rows: StepRows,
    span: RowSpan,
    results: Results,
    row: int,
    sequence: int,
    semiring: Semiring,
) -> float:
    """Divide a row's message by about its total, and return its least entry. Notes a first zero total."""
    start, repeating = rows.starts[sequence], len(program.steps) - 1
    frame, size = frame_of(program, span, row), program.steps[min(row - start, repeating)]["size"]
    total = _total(memory, frame + MESSAGE, size, semiring)
    if total == zero_weight(semiring.in_logs):
        while results.failures[sequence] < 0:
            frame, size = frame - program.frame_size, program.steps[min(row - 1 - start, repeating)]["size"]
            if row == max(start, span.first) or _total(memory, frame + MESSAGE, size, semiring) > total:
                results.failures[sequence] = row
            row -= 1
        return 1.0
    if not semiring.in_logs and row + 1 < rows.starts[sequence + 1]:
        # A power of two is exact, so no tie depends on where the spans end.
        total = math.ldexp(1.0, math.ceil(math.log2(total)))
    for at in range(frame + MESSAGE, frame + MESSAGE + size):
        memory[at] = memory[at] - total if semiring.in_logs else memory[at] / total
    memory[frame + SHIFT] = total if semiring.in_logs else math.log(total)
    _add(results.scores, sequence, memory[frame + SHIFT])
    return _least(memory, frame + MESSAGE, size)


@helper
def _scale_backward(memory: Floats, frame: int, start: int, size: int, ends: bool, in_logs: bool) -> None:
    """Make the backward message the gradient of the log of the total, by the message before it was scaled."""
    zero, one, message = zero_weight(in_logs), 0.0 if in_logs else 1.0, frame + MESSAGE
    largest, total = -math.inf, 0.0
    for at in range(size):
        # Where the forward message is zero nothing bounds the gradient, and nothing needs it.
        if memory[message + at] == zero or ends:
            memory[start + at] = zero if memory[message + at] == zero else one
        largest = max(largest, memory[message + at] + memory[start + at])
    for at in range(size):
        forward, backward = memory[message + at], memory[start + at]
        total += math.exp(forward + backward - largest) if in_logs else forward * backward
    if total > 0:
        scale = -memory[frame + SHIFT] - math.log(total)
        scale = scale - largest if in_logs else math.exp(scale)
        for at in range(start, start + size):
            memory[at] = memory[at] + scale if in_logs else memory[at] * scale


@inlined
def _write_marginal(memory: Floats, answer: Record, marginals: Floats, row: int, in_logs: bool) -> None:
    start, size, column = answer["start"], answer["size"], answer["column"]
    if in_logs:
        total = _total(memory, start, size, Semiring(True, True))
        for at in range(start, start + size):
            memory[at] = math.exp(memory[at] - total)
    write_normalized(memory, start, size, marginals, row, column)


@helper
def _total(memory: Floats, start: int, size: int, semiring: Semiring) -> float:
    largest, total = zero_weight(semiring.in_logs), 0.0
    for at in range(start, start + size):
        largest = max(largest, memory[at])
    if semiring.maximize or largest == -math.inf:
        return largest
    for at in range(start, start + size):
        total += math.exp(memory[at] - largest) if semiring.in_logs else memory[at]
    return largest + math.log(total) if semiring.in_logs else total


@helper
def _least(memory: Floats, start: int, size: int) -> float:
    least = 1.0
    for at in range(start, start + size):
        if 0 < memory[at] < least:
            least = memory[at]
    return least


@inlined
def _add(scores: Floats, sequence: int, term: float) -> None:
    """What rounding takes from each addition is kept, since there may be millions."""
    before = scores[sequence, 0]
    after = scores[sequence, 0] = before + term
    scores[sequence, 1] += (before - after) + term if abs(before) >= abs(term) else (term - after) + before
