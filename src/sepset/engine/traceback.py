"""Walk down a tape whose tables hold maxima, choosing the states that reach them."""

import math

import numpy as np

from sepset.engine.operands import Leaves, Workspace, bring_into_range, load_leaves
from sepset.engine.tape import SHARED, SUMMED, Tape
from sepset.engine.tiles import first_summed_axis
from sepset.runtime.arrays import Ints, Record
from sepset.runtime.kernels import inlined, kernel


@kernel
def trace_back(tape: Tape, leaves: Leaves, space: Workspace, wide: bool) -> Ints:
    """The state of each variable in a best assignment."""
    domain, memory = leaves.domain, space.memory
    chosen = np.empty(len(domain.extents), np.int64)
    for variable in range(len(chosen)):
        chosen[variable] = 0
    for index in range(len(tape.steps) - 1, -1, -1):
        step = tape.steps[index]
        if step["summed_axes"] == 0:
            continue
        load_leaves(tape, index, leaves, space, True, wide)
        bring_into_range(tape, index, memory, False, wide)
        small = tape.tables[step["small"]]
        big_at = _entry(tape.tables[step["big"]], tape.axes, domain.extents, chosen)
        small_at = _entry(small, tape.axes, domain.extents, chosen)
        big_stride = 1 if step["lane_class"] == SUMMED else step["lanes"]
        small_stride = step["lanes"] if step["lane_class"] == SHARED else 1
        best, best_term = 0, -math.inf
        for state in range(step["lanes"] if step["lane_class"] == SUMMED else step["depth"]):
            left, right = memory[big_at + state * big_stride], memory[small_at + state * small_stride]
            term = left + right if wide else left * right
            if term > best_term:
                best, best_term = state, term
        first = first_summed_axis(step, small)
        for axis in range(first + step["summed_axes"] - 1, first - 1, -1):
            variable = tape.axes[axis]
            best, chosen[variable] = divmod(best, domain.extents[variable])
    for variable in range(len(chosen)):
        chosen[variable] = domain.states[domain.state_starts[variable] + chosen[variable]]
    return chosen


@inlined
def _entry(table: Record, axes: Ints, extents: Ints, chosen: Ints) -> int:
    offset = 0
    for at in range(table["first_axis"], table["last_axis"]):
        offset = offset * extents[axes[at]] + chosen[axes[at]]
    return int(table["start"] + offset)
