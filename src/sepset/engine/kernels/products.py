"""The arithmetic: out[row, column, lane] = reduce over depth of first[...] * second[...], in any semiring."""

import math
from typing import NamedTuple

from sepset.runtime.arrays import Floats
from sepset.runtime.kernels import helper, inlined
from sepset.runtime.machine import (
    CACHE_LINE,
    Vector,
    add_product,
    load_vector,
    max_lanes,
    max_product,
    prefetch,
    repeat,
    store_vector,
    sum_lanes,
    unsigned,
    vector_length,
)

_LEAST_VECTOR_LANES = 3
# A term this far below the largest, in logs, is lost in rounding even a million times over.
_NEGLIGIBLE_GAP = 52.0


class Semiring(NamedTuple):
    """Whether terms are maximised or summed, and whether the numbers are logs."""

    maximize: bool
    in_logs: bool


class Operand(NamedTuple):
    """Where an array begins in memory, and its stride along each index. A lane's stride is 1 or 0."""

    start: int
    row: int
    column: int
    depth: int
    lane: int


class Shape(NamedTuple):
    """The range of each index. Unless `ahead` is 0, the memory that far beyond `first` is prefetched."""

    rows: int
    columns: int
    depth: int
    lanes: int
    ahead: int


@inlined
def zero_weight(in_logs: bool) -> float:
    """How a table holds the weight 0."""
    return -math.inf if in_logs else 0.0


@helper
def multiply(
    memory: Floats, out: Operand, first: Operand, second: Operand, shape: Shape, semiring: Semiring, add: bool
) -> None:
    """Write the product of `first` and `second`, reduced over depth, to `out`. With `add`, accumulate.

    `first` has lanes and no columns, and `second` has no rows. If `out` has no lanes, both operands have, and
    they are reduced too.
    """
    is_usual = semiring.maximize or shape.depth == 1 or (out.lane > 0 and not add)
    if semiring.in_logs or shape.lanes < _LEAST_VECTOR_LANES or not is_usual:
        _walk(memory, out, first, second, shape, semiring, add)
        return
    # One routine, spelled out with constants for each busy case, so that each is compiled free of tests.
    flat = Shape(shape.rows, shape.columns, 1, shape.lanes, shape.ahead)
    if semiring.maximize:
        _matrix_product(memory, out, first, second, shape, True, add, out.lane > 0, second.lane > 0)
    elif out.lane == 0:
        _matrix_product(memory, out, first, second, flat, False, add, False, True)
    elif second.lane == 0 and not add:
        _matrix_product(memory, out, first, second, shape, False, False, True, False)
    elif not add:
        _matrix_product(memory, out, first, second, shape, False, False, True, True)
    else:
        _matrix_product(memory, out, first, second, flat, False, True, True, second.lane > 0)


@inlined
def _walk(
    memory: Floats, out: Operand, first: Operand, second: Operand, shape: Shape, semiring: Semiring, add: bool
) -> None:
    for row in range(shape.rows):
        for column in range(shape.columns):
            for lane in range(shape.lanes):
                target = unsigned(out.start + row * out.row + column * out.column + lane * out.lane)
                first_at = first.start + row * first.row + lane
                second_at = second.start + column * second.column + lane * second.lane
                is_fresh = not add and (lane == 0 or out.lane != 0)
                total = memory[target] if not is_fresh else zero_weight(semiring.in_logs)
                # A sum of logs is held as its largest term and a multiple of that.
                multiple = 1.0
                for _ in range(shape.depth):
                    left, right = memory[unsigned(first_at)], memory[unsigned(second_at)]
                    term = left + right if semiring.in_logs else left * right
                    if semiring.maximize:
                        total = max(total, term)
                    elif not semiring.in_logs:
                        total += term
                    elif abs(term - total) < _NEGLIGIBLE_GAP:
                        ratio = math.exp(-abs(term - total))
                        multiple = multiple * ratio + 1 if term > total else multiple + ratio
                        total = max(total, term)
                    elif term > total:
                        total, multiple = term, 1.0
                    first_at, second_at = first_at + first.depth, second_at + second.depth
                memory[target] = total if multiple == 1 else total + math.log(multiple)


@inlined
def _matrix_product(
    memory: Floats,
    out: Operand,
    first: Operand,
    second: Operand,
    shape: Shape,
    maximize: bool,
    add: bool,
    out_has_lanes: bool,
    second_has_lanes: bool,
) -> None:
    """`multiply` in vectors, four columns at a time so that totals stay in registers and share loads."""
    zero = repeat(0.0)
    for column in range(0, shape.columns, 4):
        # Past the last column, its work is repeated, and the same result is stored again.
        more, ahead = min(3, shape.columns - column - 1), shape.ahead if column == 0 else 0
        second_1, second_2, second_3 = second.column, min(2, more) * second.column, more * second.column
        out_1, out_2, out_3 = out.column, min(2, more) * out.column, more * out.column
        for row in range(shape.rows):
            target = out.start + row * out.row + column * out.column
            total_0 = total_1 = total_2 = total_3 = zero
            lane = 0
            while lane < shape.lanes:
                count, at = shape.lanes - lane, target + lane
                first_at = first.start + row * first.row + lane
                second_at = second.start + column * second.column + lane * second_has_lanes
                if out_has_lanes:
                    total_0 = load_vector(memory, at, count) if add else zero
                    if more > 0:
                        total_1 = load_vector(memory, at + out_1, count) if add else zero
                        total_2 = load_vector(memory, at + out_2, count) if add else zero
                        total_3 = load_vector(memory, at + out_3, count) if add else zero
                for _ in range(shape.depth):
                    left = load_vector(memory, first_at, count)
                    if ahead:
                        prefetch(memory, first_at + ahead)
                        prefetch(memory, first_at + ahead + CACHE_LINE)
                    right = fetch(memory, second_at, count, second_has_lanes)
                    total_0 = combine(total_0, left, right, maximize)
                    if more > 0:
                        right = fetch(memory, second_at + second_1, count, second_has_lanes)
                        total_1 = combine(total_1, left, right, maximize)
                        right = fetch(memory, second_at + second_2, count, second_has_lanes)
                        total_2 = combine(total_2, left, right, maximize)
                        right = fetch(memory, second_at + second_3, count, second_has_lanes)
                        total_3 = combine(total_3, left, right, maximize)
                    first_at, second_at = first_at + first.depth, second_at + second.depth
                if out_has_lanes:
                    store_vector(memory, at, count, total_0)
                    if more > 0:
                        store_vector(memory, at + out_1, count, total_1)
                    if more > 1:
                        store_vector(memory, at + out_2, count, total_2)
                        store_vector(memory, at + out_3, count, total_3)
                lane += vector_length()
            if not out_has_lanes:
                _store_reduced(memory, target, total_0, maximize, add)
                if more > 0:
                    _store_reduced(memory, target + out_1, total_1, maximize, add)
                if more > 1:
                    _store_reduced(memory, target + out_2, total_2, maximize, add)
                if more > 2:
                    _store_reduced(memory, target + out_3, total_3, maximize, add)


@inlined
def fetch(memory: Floats, start: int, count: int, has_lanes: bool) -> Vector:
    """A vector from a table, or one entry in every lane if the table has no lanes."""
    return load_vector(memory, start, count) if has_lanes else repeat(memory[unsigned(start)])


@inlined
def combine(total: Vector, left: Vector, right: Vector, maximize: bool) -> Vector:
    """Add a product to a total, or keep the larger of the two."""
    return max_product(total, left, right) if maximize else add_product(total, left, right)


@inlined
def _store_reduced(memory: Floats, target: int, total: Vector, maximize: bool, add: bool) -> None:
    before = memory[unsigned(target)] if add else 0.0
    memory[unsigned(target)] = max(before, max_lanes(total)) if maximize else before + sum_lanes(total)


@inlined
def fill(memory: Floats, start: int, count: int, value: float) -> None:
    for done in range(0, count, vector_length()):
        store_vector(memory, start + done, count - done, repeat(value))


@inlined
def copy(memory: Floats, target: int, source: int, count: int) -> None:
    """Copy a run of memory to a place that does not overlap it."""
    for done in range(0, count, vector_length()):
        store_vector(memory, target + done, count - done, load_vector(memory, source + done, count - done))


@inlined
def add_into(memory: Floats, target: int, source: int, count: int, semiring: Semiring) -> None:
    """Add one run of weights to another, or keep the larger of each pair."""
    if semiring.in_logs:
        for at in range(count):
            first, second = memory[target + at], memory[source + at]
            is_sum = not semiring.maximize and min(first, second) > -math.inf
            memory[target + at] = max(first, second) + (
                math.log1p(math.exp(-abs(first - second))) if is_sum else 0.0
            )
        return
    for done in range(0, count, vector_length()):
        before = load_vector(memory, target + done, count - done)
        more = load_vector(memory, source + done, count - done)
        store_vector(
            memory, target + done, count - done, combine(before, more, repeat(1.0), semiring.maximize)
        )
