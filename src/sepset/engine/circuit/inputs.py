"""Put each member's findings and tables into its lane of a circuit."""

import math
import sys

from sepset.engine.circuit.circuit_arrays import Circuit, Members
from sepset.model.tables import HUGE_LOG
from sepset.runtime.arrays import Record
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import (
    LOG_REACH,
    add_product,
    exp_vector,
    load_vector,
    max_product,
    min_nonzero,
    repeat,
    store_vector,
    unsigned,
    vector_length,
)

_LOWEST = -sys.float_info.max


@inlined
def load_inputs(circuit: Circuit, members: Members, first: int, count: int) -> None:
    """Load `count` members from the `first`. Spare lanes repeat the last of them."""
    for lane in range(len(circuit.lanes)):
        member = circuit.lanes[lane]
        member["exponent"], member["shift"], member["is_doubtful"] = 0.0, circuit.shift, False
        member["dropped"] = circuit.dropped
    for at in range(len(circuit.steps.inputs)):
        leaf = circuit.steps.inputs[at]
        node = circuit.nodes[leaf["node"]]
        if leaf["logs"] >= 0:
            _load_logs(circuit, members, node, leaf["logs"], first, count)
            _exponentiate(circuit, node, leaf["uses"])
        else:
            _load_findings(circuit, members, node, leaf["column"], first, count)


@inlined
def _load_findings(
    circuit: Circuit, members: Members, node: Record, column: int, first: int, count: int
) -> None:
    lanes, row = len(circuit.lanes), column * len(members.log_weights) + first
    for lane in range(lanes):
        finding = members.states[unsigned(row + min(lane, count - 1))] if column >= 0 else -1
        for state in range(node["size"]):
            is_allowed = (
                (finding == state) | (finding == -1)
                if finding >= -1
                else members.subsets[state - 2 - finding]
            )
            circuit.memory[unsigned(node["start"] + state * lanes + lane)] = is_allowed


@inlined
def _load_logs(circuit: Circuit, members: Members, node: Record, start: int, first: int, count: int) -> None:
    lanes, width = len(circuit.lanes), len(members.logs) // len(members.log_weights)
    for lane in range(lanes):
        row = (first + min(lane, count - 1)) * width + start
        for entry in range(node["size"]):
            circuit.memory[unsigned(node["start"] + entry * lanes + lane)] = members.logs[
                unsigned(row + entry)
            ]


@inlined
def _exponentiate(circuit: Circuit, node: Record, uses: int) -> None:
    """Turn logs into weights, with 1 as the largest in each lane. A log that is out of reach becomes zero."""
    memory, lanes, scratch = circuit.memory, len(circuit.lanes), circuit.regions.scratch
    one, minus_one, end = repeat(1.0), repeat(-1.0), node["start"] + node["size"] * lanes
    for lane in range(0, lanes, vector_length()):
        largest, least, beyond, width = repeat(_LOWEST), one, repeat(math.inf), lanes - lane
        for at in range(node["start"] + lane, end, lanes):
            largest = max_product(largest, load_vector(memory, at, width), one)
        for at in range(node["start"] + lane, end, lanes):
            logs = add_product(load_vector(memory, at, width), largest, minus_one)
            beyond = min_nonzero(beyond, add_product(repeat(-LOG_REACH), logs, minus_one))
            weights = exp_vector(logs)
            least = min_nonzero(least, weights)
            store_vector(memory, at, width, weights)
        store_vector(memory, scratch + lane, width, largest)
        store_vector(memory, scratch + lanes + lane, width, least)
        store_vector(memory, scratch + 2 * lanes + lane, width, beyond)
    node["least"] = 1.0
    for lane in range(lanes):
        member, shift = circuit.lanes[lane], memory[scratch + lane]
        member["shift"] += shift * uses
        member["is_doubtful"] |= abs(shift) > HUGE_LOG
        member["dropped"] = max(member["dropped"], -LOG_REACH - memory[scratch + 2 * lanes + lane])
        node["least"] = min(node["least"], memory[scratch + lanes + lane])
