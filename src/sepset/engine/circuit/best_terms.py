"""Trace a member's best assignment down a circuit that has gone forward with max for sum."""

from sepset.engine.circuit.circuit_arrays import FIRST, IN_ALL, RESULT, SECOND, TIE, Circuit, Steps
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import unsigned


@inlined
def trace_best(circuit: Circuit, lane: int) -> bool:
    """Give each wanted indicator a gradient of 1 at its best state. Returns whether any choice was a tie."""
    steps, memory, nodes, chosen = circuit.steps, circuit.memory, circuit.nodes, circuit.chosen
    chosen[steps.roots[0]], is_tied = nodes[steps.roots[0]]["start"], False
    for step in range(len(steps.term_starts) - 2, -1, -1):
        first, second, result = steps.operands[3 * step : 3 * step + 3]
        if not nodes[result]["is_wanted"]:
            continue
        in_first, in_second = _sources(steps, step, chosen[result])
        first_lane, second_lane = lane * (nodes[first]["lanes"] > 1), lane * (nodes[second]["lanes"] > 1)
        best = runner_up = -1.0
        for at in range(steps.class_starts[4 * step + RESULT], steps.class_starts[4 * step + RESULT + 1], 3):
            left, right = in_first + steps.offsets[at + FIRST], in_second + steps.offsets[at + SECOND]
            term = memory[unsigned(left + first_lane)] * memory[unsigned(right + second_lane)]
            runner_up = max(runner_up, min(best, term))
            if term > best:
                best, chosen[first], chosen[second] = term, left, right
        is_tied |= runner_up >= best * (1 - TIE)
    for at in range(len(steps.inputs)):
        leaf = steps.inputs[at]
        if leaf["place"] >= 0:
            memory[circuit.regions.gradients + chosen[leaf["node"]] + lane] = 1.0
    return is_tied


@inlined
def _sources(steps: Steps, step: int, entry: int) -> tuple[int, int]:
    """Where the terms of an entry of a step's result begin in its two operands."""
    offsets, starts = steps.offsets, steps.class_starts[4 * step :]
    for block in range(starts[IN_ALL], starts[IN_ALL + 1], 3):
        for column in range(starts[FIRST], starts[FIRST + 1], 3):
            rest = entry - offsets[unsigned(block + RESULT)] - offsets[unsigned(column + RESULT)]
            for row in range(starts[SECOND], starts[SECOND + 1], 3):
                if offsets[unsigned(row + RESULT)] == rest:
                    return offsets[block] + offsets[row], offsets[block + SECOND] + offsets[column + SECOND]
    return 0, 0
