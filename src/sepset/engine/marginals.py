"""Read marginals during the backward pass.

A table times its gradient is the joint weight of its variables. A step's small table has every variable
that the step sums out, so that is where their marginals are cheapest.
"""

import math

from sepset.engine.offsets import Domain
from sepset.engine.products import Semiring, add_into
from sepset.engine.ranges import can_multiply, centre
from sepset.engine.tape import ROWS, Tape
from sepset.engine.tiles import first_summed_axis
from sepset.runtime.arrays import Floats, Record
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import VECTOR_LENGTH, add_product, load_vector, repeat, store_vector, sum_lanes


@inlined
def mark_fixed_states(domain: Domain, probabilities: Floats) -> None:
    """A variable with one state left has it for certain."""
    for variable in range(len(domain.extents)):
        if domain.extents[variable] == 0:
            start = domain.state_starts[variable]
            probabilities[start + domain.states[start]] = 1.0


@inlined
def read_marginals(
    tape: Tape, step: Record, domain: Domain, memory: Floats, probabilities: Floats, wide: bool
) -> bool:
    """Write the marginals of a step's summed variables, using up its small table. False if out of range."""
    small, gradient = tape.tables[step["small"]], tape.tables[-1]
    start = small["start"]
    if wide:
        largest = -math.inf
        for at in range(small["size"]):
            memory[start + at] += memory[gradient["start"] + at]
            largest = max(largest, memory[start + at])
        for at in range(start, start + small["size"]):
            memory[at] = math.exp(memory[at] - largest)
    elif not can_multiply(small, gradient):
        centre(memory, small, False)
        centre(memory, gradient, False)
        if not can_multiply(small, gradient):
            return False

    # First the joint weights of the fastest axes, which are the summed variables and then any lanes.
    size = step["depth"] * (1 if step["lane_class"] == ROWS else step["lanes"])
    for done in range(0, size, VECTOR_LENGTH):
        joint, count, at = repeat(0.0), size - done, done
        while at < small["size"]:
            slope = repeat(1.0) if wide else load_vector(memory, gradient["start"] + at, count)
            joint = add_product(joint, load_vector(memory, start + at, count), slope)
            at += size
        store_vector(memory, start + done, count, joint)

    # Then each summed variable in turn is the slowest axis: total its rows, and fold them into the first.
    first = first_summed_axis(step, small)
    for axis in range(first, first + step["summed_axes"]):
        variable = tape.axes[axis]
        extent, states = domain.extents[variable], domain.state_starts[variable]
        size //= extent
        total = 0.0
        for live in range(extent):
            row = start + live * size
            weight = memory[row] if size == 1 else _sum(memory, row, size)
            if live > 0 and axis + 1 < first + step["summed_axes"]:
                add_into(memory, start, row, size, Semiring(False, False))
            probabilities[states + domain.states[states + live]] = weight
            total += weight
        for live in range(extent):
            probabilities[states + domain.states[states + live]] /= total
    return True


@inlined
def _sum(memory: Floats, start: int, count: int) -> float:
    totals = repeat(0.0)
    for done in range(0, count, VECTOR_LENGTH):
        totals = add_product(totals, load_vector(memory, start + done, count - done), repeat(1.0))
    return sum_lanes(totals)
