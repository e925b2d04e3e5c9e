"""Read marginals, or the gradients of chosen leaves, out of the backward pass.

A table times its gradient is the joint weight of its variables. A step's small table has every variable
that the step sums out, so that is where their marginals are cheapest.
"""

import math

import numpy as np

from sepset.engine.kernels.operands import (
    JOINT_WEIGHTS,
    LOG_GRADIENTS,
    MARGINALS,
    Leaves,
    Output,
    Workspace,
    is_whole_vectors,
    list_leaf,
)
from sepset.engine.kernels.products import copy
from sepset.engine.kernels.ranges import bound_product, can_multiply, can_multiply_by, centre
from sepset.engine.kernels.tiles import Task, add_spares, first_summed_axis
from sepset.engine.offsets import Domain
from sepset.engine.tape.records import (
    ROWS,
    Tape,
    gradient_of,
    is_leaf,
    is_on_the_way,
    operands_of,
    result_of,
    tiling_of,
)
from sepset.planning.contraction_tree import ContractionTree
from sepset.planning.hypergraph import ONES
from sepset.runtime.arrays import Floats, Ints, Record, Records
from sepset.runtime.kernels import inlined, kernel_with
from sepset.runtime.machine import (
    VECTOR_LENGTH,
    add_product,
    load_vector,
    repeat,
    store_vector,
    unsigned,
    vector_length,
)


def want_joint_weights(tape: Tape, plan: ContractionTree, starts: Ints, values: Floats) -> Output:
    """Make the backward pass write entry times gradient for each factor f, at `values[starts[f]:]`."""
    sources = plan.hypergraph.sources
    places = np.where((sources != ONES) & (sources < len(starts) - 1), starts.take(sources, mode="clip"), -1)
    want_only(tape.steps, places, places[:0])
    return Output(JOINT_WEIGHTS, values, places)


@kernel_with(steady=True)
def want_only(steps: Records, places: Ints, summing: Ints) -> None:
    """Limit the backward pass to leaves with `places[leaf] >= 0`, and to the marginals of steps `summing`."""
    for index in range(len(steps)):
        steps[index]["wants_small"] = False
    for at in range(len(summing)):
        steps[summing[at]]["wants_small"] = True
    for index in range(len(steps)):
        step = steps[index]
        step["wants_big"] = _is_wanted(steps, places, step["big"])
        step["wants_small"] |= _is_wanted(steps, places, step["small"])


@inlined
def _is_wanted(steps: Records, places: Ints, node: int) -> bool:
    return bool(places[node] >= 0) if node < len(places) else is_on_the_way(steps, node)


@inlined
def finish_backward(tape: Tape, task: Task, leaves: Leaves, space: Workspace) -> bool:
    """Write a step's output, and leave each operand's gradient in its place. False if out of range."""
    step, result, gradient = tape.steps[task.step], result_of(tape, task.step), gradient_of(tape)
    tiling, (big, small) = tiling_of(tape, task.step), operands_of(tape, task.step)
    gradient["start"], gradient["size"] = task.gradient, small["size"]
    big_shift = big["scale"]
    bound_product(gradient, result, big, result["size"])
    bound_product(big, result, small, tiling["columns"])
    if step["wants_small"] and tiling["parts"] > 1:
        add_spares(space.memory, space.offsets, tiling, task)
    if len(space.output.places):
        for node in (step["big"], step["small"]):
            if is_leaf(tape, node) and space.output.places[node] >= 0:
                own, shift = (big, big_shift) if node == step["big"] else (gradient, small["scale"])
                if not _write_leaf(tape, node, own, shift, leaves, space):
                    return False
    has_marginals = (space.output.kind == MARGINALS) & (tiling["summed_axes"] > 0) & (step["wants_small"] > 0)
    if has_marginals and not _write_marginals(
        tape, tiling, small, leaves.domain, space.memory, space.output.values, space.in_logs
    ):
        return False
    if step["wants_small"] and not is_leaf(tape, step["small"]):
        copy(space.memory, small["start"], gradient["start"], small["size"])
        small["least"], small["most"], small["scale"] = gradient["least"], gradient["most"], gradient["scale"]
    return True


@inlined
def _write_leaf(
    tape: Tape, leaf: int, gradient: Record, shift: float, leaves: Leaves, space: Workspace
) -> bool:
    """Write a leaf's output, laid out as its factor is, at the live entries. False if out of range.

    In logs, `shift` is what the forward pass took out of the leaf, which might swamp its gradient.
    """
    entries, source, in_logs = leaves.entries, leaves.sources[leaf], space.in_logs
    is_joint = space.output.kind != LOG_GRADIENTS
    least, most = entries.bounds[2 * source], entries.bounds[2 * source + 1]
    if is_joint and not in_logs and not can_multiply_by(gradient, least, most):
        centre(space.memory, gradient, False)
        if not can_multiply_by(gradient, least, most):
            return False
    fixed, inner, outer = list_leaf(tape, leaf, leaves, space)
    at, scale = gradient["start"], gradient["scale"] * (1.0 if in_logs else math.log(2))
    origin, place = entries.starts[source], space.output.places[leaf]
    is_run = is_joint and not in_logs and is_whole_vectors(tape, leaf, leaves, space, inner)
    for row in range(inner, inner + outer):
        start = fixed + space.offsets[row]
        for column in range(0, inner if is_run else 0, VECTOR_LENGTH):
            slopes = load_vector(space.memory, at + column, VECTOR_LENGTH)
            joint = add_product(
                repeat(0.0), slopes, load_vector(entries.values, origin + start + column, VECTOR_LENGTH)
            )
            store_vector(space.output.values, place + start + column, VECTOR_LENGTH, joint)
        for column in range(0 if is_run else inner):
            entry, value = start + space.offsets[column], space.memory[unsigned(at + column)]
            if is_joint:
                own = entries.values[unsigned(origin + entry)]
                value = value + (own - shift) if in_logs else value * own
            else:
                value = (value if in_logs else math.log(value) if value > 0 else -math.inf) + scale
            space.output.values[unsigned(place + entry)] = value
        at += inner
    return True


@kernel_with(steady=True)
def normalize_factors(weights: Floats, starts: Ints, in_logs: bool) -> None:
    """Turn each factor's joint weights into probabilities. Entries that were not written hold -inf."""
    for factor in range(len(starts) - 1):
        first, last = starts[factor], starts[factor + 1]
        largest, total = -math.inf, 0.0
        for at in range(first, last if in_logs else first):
            largest = max(largest, weights[at])
        for at in range(first, last):
            weight = weights[unsigned(at)]
            weight = 0.0 if weight == -math.inf else math.exp(weight - largest) if in_logs else weight
            weights[unsigned(at)] = weight
            total += weight
        for at in range(first, last if total > 0 else first):
            weights[unsigned(at)] /= total


@inlined
def mark_fixed_states(domain: Domain, probabilities: Floats) -> None:
    """Give probability 1 to the only live state of each fixed variable."""
    for variable in range(len(domain.extents)):
        if domain.extents[variable] == 0:
            start = domain.state_starts[variable]
            probabilities[start + domain.states[start]] = 1.0


@inlined
def _write_marginals(
    tape: Tape,
    tiling: Record,
    small: Record,
    domain: Domain,
    memory: Floats,
    probabilities: Floats,
    in_logs: bool,
) -> bool:
    """Write the marginals of a step's summed variables, using up its small table. False if out of range."""
    gradient = gradient_of(tape)
    if in_logs:
        _leave_logs(memory, small, gradient)
    elif not can_multiply(small, gradient):
        centre(memory, small, False)
        centre(memory, gradient, False)
        if not can_multiply(small, gradient):
            return False
    # The fastest axes are the summed variables and then any lanes.
    size = tiling["depth"] * (1 if tiling["lane_class"] == ROWS else tiling["lanes"])
    _sum_slower_axes(memory, small, gradient, size, in_logs)
    first = first_summed_axis(tiling, small)
    for axis in range(first, first + tiling["summed_axes"]):
        size = _sum_slowest_axis(memory, small["start"], size, tape.axes[axis], domain, probabilities)
    return True


@inlined
def _leave_logs(memory: Floats, table: Record, gradient: Record) -> None:
    """Replace a table of logs by plain weights in proportion to its product with its gradient."""
    start, slopes, largest = table["start"], gradient["start"], -math.inf
    for at in range(table["size"]):
        largest = max(largest, memory[unsigned(start + at)] + memory[unsigned(slopes + at)])
    for at in range(table["size"]):
        memory[unsigned(start + at)] = math.exp(
            memory[unsigned(start + at)] + memory[unsigned(slopes + at)] - largest
        )


@inlined
def _sum_slower_axes(memory: Floats, table: Record, gradient: Record, size: int, is_joint: bool) -> None:
    """Leave the joint weights of the fastest axes in a table's first `size` entries."""
    done = 0
    while done < size:
        joint, count, at = repeat(0.0), size - done, done
        while at < table["size"]:
            slope = repeat(1.0) if is_joint else load_vector(memory, gradient["start"] + at, count)
            joint = add_product(joint, load_vector(memory, table["start"] + at, count), slope)
            at += size
        store_vector(memory, table["start"] + done, count, joint)
        done += min(count, vector_length())


@inlined
def _sum_slowest_axis(
    memory: Floats, start: int, size: int, variable: int, domain: Domain, probabilities: Floats
) -> int:
    """Write a variable's marginal, and fold its rows of joint weights into the first. Returns its size."""
    extent, states = domain.extents[unsigned(variable)], domain.state_starts[unsigned(variable)]
    length, total = size // extent, 0.0
    for live in range(extent):
        weight, at = 0.0, start
        while at < start + length:
            entry = memory[unsigned(at + live * length)]
            memory[unsigned(at)] += entry if live else 0.0
            weight, at = weight + entry, at + 1
        probabilities[unsigned(states + domain.states[unsigned(states + live)])] = weight
        total += weight
    for live in range(extent):
        probabilities[unsigned(states + domain.states[unsigned(states + live)])] /= total
    return int(length)
