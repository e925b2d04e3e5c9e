"""Get a step's two tables ready: load those that are factors, and bring both into range."""

from typing import NamedTuple

from sepset.engine.kernels.products import fill
from sepset.engine.kernels.ranges import can_multiply, centre
from sepset.engine.offsets import Domain, list_live_entries, stride_factor
from sepset.engine.tape.records import Tape, is_leaf, operands_of, result_of
from sepset.engine.weights import Entries
from sepset.planning.hypergraph import ONES
from sepset.runtime.arrays import Floats, Ints, Record
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import VECTOR_LENGTH, load_vector, store_vector, unsigned


class Leaves(NamedTuple):
    """What to load: the leaves of a plan's structure, their entries, and the states that are live."""

    scope_starts: Ints
    scopes: Ints
    sources: Ints
    entries: Entries
    domain: Domain


# What a backward pass writes.
NOTHING, MARGINALS, LOG_GRADIENTS, JOINT_WEIGHTS = range(4)


class Output(NamedTuple):
    """What a backward pass writes. Leaf i's table starts at `values[places[i]]`, unless that place is -1.

    It is the log gradient, or entries times gradient on their own scale. MARGINALS puts marginals first.
    """

    kind: int
    values: Floats
    places: Ints


class Workspace(NamedTuple):
    """What a run writes: the tables' `memory`, scratch for indexing, the threads' counters and the output."""

    memory: Floats
    offsets: Ints
    strides: Ints
    board: Ints
    output: Output
    in_logs: bool


@inlined
def load_leaves(tape: Tape, index: int, leaves: Leaves, space: Workspace, again: bool) -> None:
    """Copy the live entries of a step's factors into its tables. `again` skips them if they were retained."""
    if again and not tape.sizes.reloads:
        return
    step, entries, offsets = tape.steps[unsigned(index)], leaves.entries, space.offsets
    for node in (step["big"], step["small"]):
        if not is_leaf(tape, node):
            continue
        table, source = tape.tables[unsigned(node)], leaves.sources[unsigned(node)]
        if source == ONES:
            set_to_ones(space.memory, table, space.in_logs)
            continue
        table["least"], table["most"] = entries.bounds[2 * source], entries.bounds[2 * source + 1]
        fixed, inner, outer = list_leaf(tape, node, leaves, space)
        start, target, table["scale"] = entries.starts[source] + fixed, table["start"], 0.0
        is_run = is_whole_vectors(tape, node, leaves, space, inner)
        for row in range(inner, inner + outer):
            base = start + offsets[unsigned(row)]
            for at in range(0, inner if is_run else 0, VECTOR_LENGTH):
                vector = load_vector(entries.values, base + at, VECTOR_LENGTH)
                store_vector(space.memory, target + at, VECTOR_LENGTH, vector)
            for at in range(0 if is_run else inner):
                space.memory[unsigned(target + at)] = entries.values[unsigned(base + offsets[at])]
            target += inner


@inlined
def list_leaf(tape: Tape, leaf: int, leaves: Leaves, space: Workspace) -> tuple[int, int, int]:
    """List where a leaf's entries lie in its factor. Returns a common offset, and the lists' lengths."""
    table, domain = tape.tables[leaf], leaves.domain
    fixed = stride_factor(
        domain, leaves.scopes, leaves.scope_starts[leaf], leaves.scope_starts[leaf + 1], space.strides
    )
    inner, outer, _ = list_live_entries(
        domain, tape.axes, table["first_axis"], table["last_axis"], space.strides, space.offsets
    )
    return fixed, inner, outer


@inlined
def is_whole_vectors(tape: Tape, leaf: int, leaves: Leaves, space: Workspace, inner: int) -> bool:
    """Whether the inner list of a leaf is one axis, which lies in its factor as a run of whole vectors."""
    return bool(
        inner % VECTOR_LENGTH == 0
        and space.offsets[inner - 1] == inner - 1
        and leaves.domain.extents[tape.axes[tape.tables[leaf]["last_axis"] - 1]] == inner
    )


@inlined
def set_to_ones(memory: Floats, table: Record, in_logs: bool) -> None:
    table["least"], table["most"], table["scale"] = 0, 0, 0.0
    fill(memory, table["start"], table["size"], 0.0 if in_logs else 1.0)


@inlined
def bring_into_range(
    tape: Tape, index: int, memory: Floats, backward: bool, in_logs: bool
) -> tuple[bool, float, float]:
    """Whether a step's products are safe, after any scaling, and the shift of each table."""
    (big, small), result = operands_of(tape, index), result_of(tape, index)
    if not in_logs and _is_safe(big, small, result, backward):
        return True, 0.0, 0.0
    from_big, from_small = centre(memory, big, in_logs), centre(memory, small, in_logs)
    if backward:
        centre(memory, result, in_logs)
    return in_logs or _is_safe(big, small, result, backward), from_big, from_small


@inlined
def _is_safe(big: Record, small: Record, result: Record, backward: bool) -> bool:
    return can_multiply(result, big) and can_multiply(result, small) if backward else can_multiply(big, small)
