"""The arithmetic of a circuit's step, forward or backward."""

from typing import NamedTuple

from sepset.engine.circuit.circuit_arrays import IN_ALL, Steps
from sepset.engine.kernels.products import combine, fetch
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.kernels import helper, inlined
from sepset.runtime.machine import (
    Vector,
    load_vector,
    repeat,
    store_vector,
    sum_lanes,
    unsigned,
    whole_vectors,
    widened,
)


class Side(NamedTuple):
    """One of a step's three tables, or its gradient, which lies `shift` further on."""

    table: int
    shift: int
    has_lanes: bool


@inlined
def add_terms(memory: Floats, terms: SmallInts, start: int, end: int, maximize: bool) -> None:
    """Forward with one lane. The results must start at zero."""
    for at in range(start, end, 3):
        term = memory[_at(terms, at)] * memory[_at(terms, at + 1)]
        place = _at(terms, at + 2)
        memory[place] = max(memory[place], term) if maximize else memory[place] + term


@inlined
def add_gradients(memory: Floats, terms: SmallInts, start: int, end: int, shift: int) -> None:
    """Backward with one lane, for both operands. Their gradients must start at zero."""
    for at in range(start, end, 3):
        first, second = _at(terms, at), _at(terms, at + 1)
        gradient = memory[unsigned(shift) + _at(terms, at + 2)]
        by_first, by_second = gradient * memory[second], gradient * memory[first]
        memory[unsigned(shift) + first] += by_first
        memory[unsigned(shift) + second] += by_second


@inlined
def _at(offsets: SmallInts, index: int) -> int:
    return unsigned(widened(offsets[unsigned(index)]))


class Contraction(NamedTuple):
    """Set `out`, or `add` to it: `left` times `right`, reduced over all that `out` lacks."""

    out: Side
    left: Side
    right: Side
    add: bool
    maximize: bool


@helper
def contract(memory: Floats, steps: Steps, step: int, lanes: int, task: Contraction) -> None:
    """Contract two tables of a step. It is quickest if `left` has lanes. A sum over lanes always adds."""
    # One routine, spelled out with constants for each busy case, so that each is compiled free of tests.
    out, left, right = task.out.has_lanes, task.left.has_lanes, task.right.has_lanes
    if task.maximize or not (left and (out or right)):
        _matrix_products(memory, steps, step, lanes, task, (out, left, right), task.maximize)
    elif not out:
        _matrix_products(memory, steps, step, lanes, task, (False, True, True), False)
    elif right:
        _matrix_products(memory, steps, step, lanes, task, (True, True, True), False)
    else:
        _matrix_products(memory, steps, step, lanes, task, (True, True, False), False)


@inlined
def _matrix_products(
    memory: Floats,
    steps: Steps,
    step: int,
    lanes: int,
    task: Contraction,
    has_lanes: tuple[bool, bool, bool],
    maximize: bool,
) -> None:
    """Four columns at a time, so that their totals stay in registers and each load of `left` serves all."""
    (out, left, right, add, _), (out_lanes, left_lanes, right_lanes) = task, has_lanes
    offsets, width, zero = steps.offsets, whole_vectors(lanes), repeat(0.0)
    blocks, rows = _list(steps, step, IN_ALL), _list(steps, step, right.table)
    columns, depths = _list(steps, step, left.table), _list(steps, step, out.table)
    for block in range(blocks[0], blocks[1], 3):
        for column in range(columns[0], columns[1], 12):
            # Past the last column, its work may be repeated, but is not stored.
            more = min(9, columns[1] - column - 3)
            right_0, right_1, right_2, right_3 = _four(offsets, right, block, column, more)
            out_0, out_1, out_2, out_3 = _four(offsets, out, block, column, more)
            for row in range(rows[0], rows[1], 3):
                in_left = left.shift + _offset(offsets, block, left) + _offset(offsets, row, left)
                total_0 = total_1 = total_2 = total_3 = zero
                lane = 0
                while lane < lanes:
                    for depth in range(depths[0], depths[1], 3):
                        at = in_left + _offset(offsets, depth, left) + lane * left_lanes
                        first = fetch(memory, at, width, left_lanes)
                        at = _offset(offsets, depth, right) + lane * right_lanes
                        second = fetch(memory, right_0 + at, width, right_lanes)
                        total_0 = combine(total_0, first, second, maximize)
                        if more > 0:
                            second = fetch(memory, right_1 + at, width, right_lanes)
                            total_1 = combine(total_1, first, second, maximize)
                        if more > 3:
                            second = fetch(memory, right_2 + at, width, right_lanes)
                            total_2 = combine(total_2, first, second, maximize)
                            second = fetch(memory, right_3 + at, width, right_lanes)
                            total_3 = combine(total_3, first, second, maximize)
                    at, lane = _offset(offsets, row, out) + lane * out_lanes, lane + width
                    if out_lanes or lane == lanes:
                        _store(memory, out_0 + at, width, total_0, add, maximize, out_lanes)
                        if more > 0:
                            _store(memory, out_1 + at, width, total_1, add, maximize, out_lanes)
                        if more > 3:
                            _store(memory, out_2 + at, width, total_2, add, maximize, out_lanes)
                        if more > 6:
                            _store(memory, out_3 + at, width, total_3, add, maximize, out_lanes)
                        total_0 = total_1 = total_2 = total_3 = zero


@inlined
def _offset(offsets: SmallInts, state: int, side: Side) -> int:
    return widened(offsets[unsigned(state + side.table)])


@inlined
def _list(steps: Steps, step: int, kind: int) -> tuple[int, int]:
    return steps.class_starts[unsigned(4 * step + kind)], steps.class_starts[unsigned(4 * step + kind + 1)]


@inlined
def _four(offsets: SmallInts, side: Side, block: int, column: int, more: int) -> tuple[int, int, int, int]:
    """Where four columns begin in a table."""
    origin = side.shift + _offset(offsets, block, side)
    return (
        origin + _offset(offsets, column, side),
        origin + _offset(offsets, column + min(3, more), side),
        origin + _offset(offsets, column + min(6, more), side),
        origin + _offset(offsets, column + more, side),
    )


@inlined
def _store(
    memory: Floats, start: int, width: int, total: Vector, add: bool, maximize: bool, has_lanes: bool
) -> None:
    if not has_lanes:
        memory[unsigned(start)] += sum_lanes(total)
    elif add:
        store_vector(
            memory, start, width, combine(total, load_vector(memory, start, width), repeat(1.0), maximize)
        )
    else:
        store_vector(memory, start, width, total)
