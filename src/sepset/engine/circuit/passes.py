"""The kernel that runs a circuit, a block of members at a time.

No entry is lost to underflow unnoticed. Each table has bounds on its entries, and where those cannot vouch
for a step, each lane is measured and scaled. A member whose own products might still underflow is doubtful.
Gradients are those of log Z, so that a table times its gradient is a probability.
"""

import math
import sys

from sepset.engine.circuit.best_terms import trace_best
from sepset.engine.circuit.circuit_arrays import FIRST, RESULT, SECOND, Circuit, Members
from sepset.engine.circuit.contraction import Contraction, Side, add_gradients, add_terms, contract
from sepset.engine.circuit.inputs import load_inputs
from sepset.engine.kernels.products import fill
from sepset.engine.weights import exponents_around
from sepset.runtime.arrays import Record
from sepset.runtime.kernels import helper, inlined, kernel_with
from sepset.runtime.machine import (
    add_product,
    load_vector,
    repeat,
    store_vector,
    unsigned,
    vector_length,
    whole_vectors,
)

FORWARD, BACKWARD = 1, 2
# The upper limit is low, so that a gradient that underflows stands for a probability that does.
_LEAST_PRODUCT, _MOST_PRODUCT, _LEAST_EXPONENT = 2.0**-1000, 2.0**40, -1000
# A share of Z whose log is below this rounds to zero.
_LOG_OF_NOTHING = math.log(sys.float_info.min * sys.float_info.epsilon)
_LOG_2 = math.log(2)


def _plain_seconds(circuit: Circuit, members: Members, _: int) -> float:
    steps, regions, count = circuit.steps, circuit.regions, len(members.log_weights)
    with_lanes = (regions.scratch - regions.lane_results) / len(circuit.lanes)
    per_block = 0.6e-6 * len(steps.terms) + 20e-6 * with_lanes + 5e-6 * len(steps.operands)
    per_member = 1e-6 * (regions.shared_results - regions.inputs) / len(circuit.lanes)
    return math.ceil(count / len(circuit.lanes)) * per_block + count * per_member


@kernel_with(_plain_seconds, steady=True)
def run_circuit(circuit: Circuit, members: Members, passes: int) -> None:
    """Make the FORWARD pass, the BACKWARD pass or both. A core runs in between, for one block at a time."""
    for first in range(0, len(members.log_weights), len(circuit.lanes)):
        count = min(len(circuit.lanes), len(members.log_weights) - first)
        if passes & FORWARD:
            load_inputs(circuit, members, first, count)
            _forward(circuit)
        if passes & BACKWARD:
            _write_log_weights(circuit, members, first, count)
            if not circuit.maximize:
                _backward(circuit)
            for lane in range(count if circuit.maximize else 0):
                if circuit.lanes[lane]["weight"] and trace_best(circuit, lane) and circuit.doubts_ties:
                    members.log_weights[first + lane] = math.nan
            if not (_write_rows(circuit, members, first, count) and _add_shared(circuit, members)):
                for member in range(first, first + count):
                    members.log_weights[member] = math.nan


@inlined
def _nodes_of(circuit: Circuit, step: int) -> tuple[Record, Record, Record]:
    nodes, operands, at = circuit.nodes, circuit.steps.operands, unsigned(3 * step)
    return nodes[unsigned(operands[at])], nodes[unsigned(operands[at + 1])], nodes[unsigned(operands[at + 2])]


@inlined
def _forward(circuit: Circuit) -> None:
    """This also clears the gradients that are added to."""
    memory, steps, regions, lanes = circuit.memory, circuit.steps, circuit.regions, len(circuit.lanes)
    fill(memory, regions.shared_results, regions.lane_results - regions.shared_results, 0.0)
    for step in range(len(steps.term_starts) - 1):
        first, second, result = _nodes_of(circuit, step)
        least, most = first["least"] * second["least"], first["most"] * second["most"]
        if least < _LEAST_PRODUCT or most > _MOST_PRODUCT:
            least, most = _bring_into_range(circuit, step), 1.0
        depth = (
            steps.class_starts[unsigned(4 * step + RESULT + 1)]
            - steps.class_starts[unsigned(4 * step + RESULT)]
        )
        result["least"], result["most"], result["is_scaled"] = least, most * (depth // 3), False
        if result["lanes"] == 1:
            add_terms(
                memory, steps.terms, steps.term_starts[step], steps.term_starts[step + 1], circuit.maximize
            )
        else:
            left, right = Side(FIRST, 0, first["lanes"] > 1), Side(SECOND, 0, second["lanes"] > 1)
            if not left.has_lanes or (right.has_lanes and first["size"] > second["size"]):
                left, right = right, left
            contract(
                memory,
                steps,
                step,
                lanes,
                Contraction(Side(RESULT, 0, True), left, right, False, circuit.maximize),
            )

    fill(memory, regions.gradients + regions.shared, regions.summed_end - regions.shared, 0.0)
    fill(memory, regions.gradients + regions.added_inputs, regions.lane_results - regions.added_inputs, 0.0)
    has_core = len(steps.roots) > 1
    for at in range(len(steps.roots)):
        root = circuit.nodes[steps.roots[at]]
        for lane in range(lanes if root["least"] < _LEAST_PRODUCT else 0):  # A table that spans too much.
            circuit.lanes[lane]["is_doubtful"] = True
        least, most = exponents_around(max(root["least"], _LEAST_PRODUCT), root["most"])
        circuit.root_bounds[2 * at], circuit.root_bounds[2 * at + 1] = least, most
        if (root["is_wanted"] and root["lanes"] > 1) or not has_core:
            fill(
                memory,
                regions.gradients + root["start"],
                root["size"] * root["lanes"],
                0.0 if has_core else 1.0,
            )
    root = circuit.nodes[steps.roots[0]]
    for lane in range(0 if has_core else lanes):
        circuit.lanes[lane]["total"] = memory[root["start"] + lane % root["lanes"]]


@helper
def _bring_into_range(circuit: Circuit, step: int) -> float:
    """Scale each lane of a step's operands to at most 1. Returns the least product in a sound lane."""
    for lane in range(len(circuit.lanes)):
        circuit.lanes[lane]["least"] = 1.0
    for table in range(2):
        number = circuit.steps.operands[3 * step + table]
        node, least, exponent = circuit.nodes[number], 1.0, 0
        for lane in range(len(circuit.lanes)):
            if node["is_leaf"] and node["lanes"] == 1:
                least = node["least"]
            elif lane < node["lanes"]:
                least, exponent = _scale_lane(circuit, node, lane)
            circuit.lanes[lane]["least"] *= least
            circuit.lanes[lane]["exponent"] += exponent
            circuit.scales[number * len(circuit.lanes) + lane] = math.ldexp(1.0, -exponent)
        node["is_scaled"] = True
    least = 1.0
    for lane in range(len(circuit.lanes)):
        member = circuit.lanes[lane]
        member["is_doubtful"] |= member["least"] < _LEAST_PRODUCT
        least = least if member["is_doubtful"] else min(least, member["least"])
    return least


@inlined
def _scale_lane(circuit: Circuit, node: Record, lane: int) -> tuple[float, int]:
    """Divide one lane of a table by a power of two. Returns its least entry but zero, and the exponent."""
    memory, start, end = circuit.memory, node["start"] + lane, node["start"] + node["size"] * node["lanes"]
    least, most = math.inf, 0.0
    for at in range(start, end, node["lanes"]):
        entry = memory[unsigned(at)]
        least, most = min(least, entry if entry > 0 else math.inf), max(most, entry)
    if most == 0 or 0.5 < most <= 1:  # So a leaf, which other steps may read too, never changes.
        return min(least, 1.0), 0
    exponent = max(_LEAST_EXPONENT, math.frexp(most)[1])
    scale = math.ldexp(1.0, -exponent)
    for at in range(start, end, node["lanes"]):
        memory[unsigned(at)] *= scale
    return least * scale, exponent


@inlined
def _write_log_weights(circuit: Circuit, members: Members, first: int, count: int) -> None:
    """This also gives each lane its weight, which is zero unless its member has an answer."""
    for lane in range(len(circuit.lanes)):
        member, log_weight = circuit.lanes[lane], -math.inf
        if member["total"] > 0:
            mantissa, exponent = math.frexp(member["total"])
            log_weight = math.log(2 * mantissa) + (member["exponent"] + exponent - 1) * _LOG_2
        # No entry is above 1, so a joint state that lost one weighed no more than that entry.
        if member["is_doubtful"] or circuit.log_states + member["dropped"] > log_weight + _LOG_OF_NOTHING:
            log_weight = math.nan
        member["weight"] = 0.0
        if lane < count:
            members.log_weights[first + lane] = log_weight + member["shift"]
            if log_weight > -math.inf:
                member["weight"] = members.weights[first + lane] if len(members.weights) else 1.0


@inlined
def _backward(circuit: Circuit) -> None:
    memory, steps, shift, lanes = circuit.memory, circuit.steps, circuit.regions.gradients, len(circuit.lanes)
    for at in range(len(steps.roots)):
        if circuit.nodes[steps.roots[at]]["is_wanted"]:
            _start_gradient(circuit, circuit.nodes[steps.roots[at]])
    for step in range(len(steps.term_starts) - 2, -1, -1):
        first, second, result = _nodes_of(circuit, step)
        if not result["is_wanted"]:
            continue
        for lane in range(result["lanes"] if result["is_scaled"] else 0):
            scale = circuit.scales[steps.operands[3 * step + RESULT] * lanes + lane]
            for entry in range(result["size"]):
                memory[unsigned(shift + result["start"] + entry * result["lanes"] + lane)] *= scale
        if result["lanes"] == 1:
            start, end = steps.term_starts[step], steps.term_starts[step + 1]
            add_gradients(memory, steps.terms, start, end, shift)
            continue
        for table in range(2):
            own, other = (first, second) if table == FIRST else (second, first)
            if own["is_wanted"]:
                out, right = Side(table, shift, own["lanes"] > 1), Side(1 - table, 0, other["lanes"] > 1)
                task = Contraction(out, Side(RESULT, shift, True), right, own["is_reused"] != 0, False)
                contract(memory, steps, step, lanes, task)


@inlined
def _start_gradient(circuit: Circuit, root: Record) -> None:
    """Turn the joint weights that the core has left for a root, on any scale, into its gradient."""
    memory, shift, end = (
        circuit.memory,
        circuit.regions.gradients,
        root["start"] + root["size"] * root["lanes"],
    )
    for lane in range(root["lanes"]):
        total, weight = 0.0, circuit.lanes[lane]["weight"]
        for other in range(root["lanes"], len(circuit.lanes)):  # All members share it.
            weight += circuit.lanes[other]["weight"]
        for at in range(root["start"] + lane, end, root["lanes"]):
            total += memory[unsigned(shift + at)]
        for at in range(root["start"] + lane, end, root["lanes"]):
            joint = memory[unsigned(shift + at)]
            is_live = joint > 0 and weight != 0
            memory[unsigned(shift + at)] = joint / total / memory[unsigned(at)] * weight if is_live else 0.0


@inlined
def _write_rows(circuit: Circuit, members: Members, first: int, count: int) -> bool:
    """Write the marginals of the inputs. False if a gradient has overflowed, as that by a zero can."""
    memory, shift, lanes = circuit.memory, circuit.regions.gradients, len(circuit.lanes)
    width, totals, check = len(members.rows) // len(members.log_weights), circuit.regions.scratch, 0.0
    for at in range(len(circuit.steps.inputs)):
        leaf = circuit.steps.inputs[at]
        node = circuit.nodes[leaf["node"]]
        if leaf["place"] < 0 or not node["is_wanted"]:
            continue
        start, end = node["start"], node["start"] + node["size"] * lanes
        for lane in range(0, lanes if lanes > 1 else 0, vector_length()):
            sums, length = repeat(0.0), whole_vectors(lanes)
            for place in range(start + lane, end, lanes):
                joint = add_product(
                    repeat(0.0),
                    load_vector(memory, place, length),
                    load_vector(memory, shift + place, length),
                )
                store_vector(memory, shift + place, length, joint)
                sums = add_product(sums, joint, repeat(1.0))
            store_vector(memory, totals + lane, length, sums)
        if lanes == 1:
            memory[totals] = 0.0
            for place in range(start, end):
                memory[unsigned(shift + place)] *= memory[unsigned(place)]
                memory[unsigned(totals)] += memory[unsigned(shift + place)]
        for lane in range(count):
            row, total = (first + lane) * width + leaf["place"], memory[totals + lane]
            check, scale = check + total, leaf["uses"] / total if total else 0.0
            for entry in range(node["size"]):
                weight = memory[unsigned(shift + start + entry * lanes + lane)]
                # A certain state must have exactly 1.
                members.rows[unsigned(row + entry)] = leaf["uses"] if weight == total != 0 else weight * scale
    return math.isfinite(check)


@inlined
def _add_shared(circuit: Circuit, members: Members) -> bool:
    """Add the marginals of the shared tables to those of earlier blocks, unless a gradient has overflowed."""
    memory, regions, check = circuit.memory, circuit.regions, 0.0
    for at in range(regions.shared, regions.summed_end):
        check += memory[unsigned(regions.gradients + at)]
    for at in range(regions.shared, regions.summed_end if math.isfinite(check) else 0):
        members.summed[unsigned(at - regions.shared)] += (
            memory[unsigned(at)] * memory[unsigned(regions.gradients + at)]
        )
    return math.isfinite(check)
