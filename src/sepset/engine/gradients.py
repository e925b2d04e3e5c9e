"""Take the gradients of chosen leaves out of the backward pass."""

import math

import numpy as np

from sepset.engine.operands import Leaves, Workspace, list_leaf
from sepset.engine.tape import Tape
from sepset.runtime.arrays import Ints, Record, Records
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import unsigned


@kernel
def want_only(steps: Records, places: Ints, summing: Ints) -> None:
    """Make the backward pass go only to the leaves that have a place, and to some steps' marginals."""
    leaves = len(steps) + 1
    wanted = np.empty(leaves + len(steps), np.bool_)
    for node in range(len(wanted)):
        wanted[node] = node < len(places) and places[node] >= 0
    reads = np.empty(len(steps), np.bool_)
    for index in range(len(steps)):
        reads[index] = False
    for at in range(len(summing)):
        reads[summing[at]] = True
    for index in range(len(steps)):
        step = steps[index]
        step["wants_big"], step["wants_small"] = wanted[step["big"]], wanted[step["small"]] or reads[index]
        wanted[leaves + index] = step["wants_big"] + step["wants_small"] > 0


@inlined
def write_gradient(
    tape: Tape, leaf: int, gradient: Record, leaves: Leaves, space: Workspace, wide: bool
) -> None:
    """Write the logs of a leaf's gradient, laid out as its factor is. Entries that are not live are left."""
    fixed, inner, outer = list_leaf(tape, leaf, leaves, space)
    at, scale = gradient["start"], gradient["scale"] * (1.0 if wide else math.log(2))
    for row in range(inner, inner + outer):
        for column in range(inner):
            value = space.memory[unsigned(at)]
            log = value if wide else math.log(value) if value > 0 else -math.inf
            space.output[
                unsigned(space.places[leaf] + fixed + space.offsets[row] + space.offsets[column])
            ] = log + scale
            at += 1
