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
        _gather(memory, _at(terms, at + 2), term, maximize)


@inlined
def add_gradients(memory: Floats, terms: SmallInts, start: int, end: int, shift: int, maximize: bool) -> None:
    """Backward with one lane, for both operands. Their gradients must start at zero."""
    for at in range(start, end, 3):
        first, second = _at(terms, at), _at(terms, at + 1)
        gradient = memory[unsigned(shift) + _at(terms, at + 2)]
        by_first, by_second = gradient * memory[second], gradient * memory[first]
        _gather(memory, unsigned(shift) + first, by_first, maximize)
        _gather(memory, unsigned(shift) + second, by_second, maximize)


@inlined
def _at(offsets: SmallInts, index: int) -> int:
    return unsigned(widened(offsets[unsigned(index)]))


@inlined
def _gather(memory: Floats, place: int, term: float, maximize: bool) -> None:
    memory[place] = max(memory[place], term) if maximize else memory[place] + term


@helper
def contract(
    memory: Floats,
    steps: Steps,
    step: int,
    out: Side,
    left: Side,
    right: Side,
    lanes: int,
    add: bool,
    maximize: bool,
) -> None:
    """Set `out`, or add to it: `left` times `right`, reduced over what `out` lacks. `left` has lanes."""
    # One routine, spelled out with constants for each case, so that each is compiled free of tests.
    if not out.has_lanes:
        _matrix_products(memory, steps, step, out, left, right, lanes, False, False, False, True)
    elif maximize:
        _matrix_products(memory, steps, step, out, left, right, lanes, add, True, True, right.has_lanes)
    elif right.has_lanes:
        _matrix_products(memory, steps, step, out, left, right, lanes, add, False, True, True)
    else:
        _matrix_products(memory, steps, step, out, left, right, lanes, add, False, True, False)


@inlined
def _matrix_products(
    memory: Floats,
    steps: Steps,
    step: int,
    out: Side,
    left: Side,
    right: Side,
    lanes: int,
    add: bool,
    maximize: bool,
    out_has_lanes: bool,
    right_has_lanes: bool,
) -> None:
    """Four columns at a time, so that their totals stay in registers and each load of `left` serves all."""
    offsets, width, zero = steps.offsets, whole_vectors(lanes), repeat(0.0)
    blocks, rows = _list(steps, step, IN_ALL), _list(steps, step, right.table)
    columns, depths = _list(steps, step, left.table), _list(steps, step, out.table)
    for block in range(blocks[0], blocks[1], 3):
        for column in range(columns[0], columns[1], 12):
            # Past the last column, its work is repeated, and is not stored.
            more = min(9, columns[1] - column - 3)
            in_right = _four(offsets, right, block, column, more)
            in_out = _four(offsets, out, block, column, more)
            for row in range(rows[0], rows[1], 3):
                in_left = (
                    left.shift + offsets[unsigned(block + left.table)] + offsets[unsigned(row + left.table)]
                )
                total_0 = total_1 = total_2 = total_3 = zero
                target, lane = offsets[unsigned(row + out.table)], 0
                while lane < lanes:
                    for depth in range(depths[0], depths[1], 3):
                        first = load_vector(
                            memory, in_left + lane + offsets[unsigned(depth + left.table)], width
                        )
                        at = offsets[unsigned(depth + right.table)] + lane * right_has_lanes
                        total_0 = combine(
                            total_0, first, fetch(memory, in_right[0] + at, width, right_has_lanes), maximize
                        )
                        if more > 0:
                            total_1 = combine(
                                total_1,
                                first,
                                fetch(memory, in_right[1] + at, width, right_has_lanes),
                                maximize,
                            )
                        if more > 3:
                            total_2 = combine(
                                total_2,
                                first,
                                fetch(memory, in_right[2] + at, width, right_has_lanes),
                                maximize,
                            )
                            total_3 = combine(
                                total_3,
                                first,
                                fetch(memory, in_right[3] + at, width, right_has_lanes),
                                maximize,
                            )
                    lane += width
                    if out_has_lanes or lane == lanes:
                        at = target + (lane - width) * out_has_lanes
                        _store(memory, in_out[0] + at, width, total_0, add, maximize, out_has_lanes)
                        if more > 0:
                            _store(memory, in_out[1] + at, width, total_1, add, maximize, out_has_lanes)
                        if more > 3:
                            _store(memory, in_out[2] + at, width, total_2, add, maximize, out_has_lanes)
                        if more > 6:
                            _store(memory, in_out[3] + at, width, total_3, add, maximize, out_has_lanes)
                        total_0 = total_1 = total_2 = total_3 = zero


@inlined
def _list(steps: Steps, step: int, kind: int) -> tuple[int, int]:
    return steps.class_starts[unsigned(4 * step + kind)], steps.class_starts[unsigned(4 * step + kind + 1)]


@inlined
def _four(offsets: SmallInts, side: Side, block: int, column: int, more: int) -> tuple[int, int, int, int]:
    """Where four columns begin in a table."""
    origin, at = side.shift + offsets[unsigned(block + side.table)], column + side.table
    return (
        origin + offsets[unsigned(at)],
        origin + offsets[unsigned(at + min(3, more))],
        origin + offsets[unsigned(at + min(6, more))],
        origin + offsets[unsigned(at + more)],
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
