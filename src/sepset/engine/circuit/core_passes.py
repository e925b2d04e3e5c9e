"""The kernel that runs the core of a circuit for each member of a block, between the circuit's passes."""

from typing import NamedTuple

from sepset.engine.circuit.circuit_arrays import Members
from sepset.engine.domain import Scan, restrict, scan_for_zeros
from sepset.engine.kernels.backward import want_only
from sepset.engine.kernels.operands import Leaves, Workspace
from sepset.engine.kernels.products import fill
from sepset.engine.kernels.sweeps import EVERY_LEVEL, LEADER, sweep
from sepset.engine.tape.layout import TapeArrays, lay_out
from sepset.engine.tape.records import Tape
from sepset.planning.contraction_tree import ContractionTree
from sepset.runtime.arrays import Flags, Ints, Records
from sepset.runtime.kernels import kernel_with


class Ports(NamedTuple):
    """How a member's findings reach the core, and how its marginals leave it."""

    # The states that are possible with no findings.
    allowed: Flags
    # The members' columns that are about the core.
    columns: Ints
    # The pairs that `restrict` takes: one for each of those columns, and then one for the lane.
    findings: Ints
    # The steps that sum out the wanted targets.
    summing: Ints
    # The core's number for each state of those targets, and its place in a member's row.
    states: Ints
    places: Ints


@kernel_with(lambda plan, *arguments: 400e-6 * plan.step_count * len(arguments[-1].log_weights), steady=True)
def run_core(
    plan: ContractionTree,
    arrays: TapeArrays,
    leaves: Leaves,
    space: Workspace,
    scan: Scan,
    ports: Ports,
    lanes: Records,
    members: Members,
) -> None:
    """Give each member its total, the joint weights of the wanted roots, and the core's marginals."""
    count, domain, findings = len(members.log_weights), leaves.domain, ports.findings
    for lane in range(count):
        member = lanes[lane]
        member["total"], findings[len(findings) - 1] = 0.0, lane
        for at in range(len(ports.columns)):
            findings[2 * at + 1] = members.states[ports.columns[at] * count + lane]
        if not (restrict(domain, ports.allowed, findings) and scan_for_zeros(domain, scan)):
            continue
        sizes = lay_out(plan, arrays)
        if sizes.memory > len(space.memory) or sizes.offsets > len(space.offsets):
            member["is_doubtful"] = True
            continue
        want_only(arrays.steps, space.output.places, ports.summing)
        fill(space.output.values, 0, len(domain.states), 0.0)
        tape = Tape(arrays.tables, arrays.steps, arrays.tilings.records, arrays.axes.variables, sizes)
        visits = len(tape.steps) * (2 if arrays.options.backward else 1)
        outcome = sweep(tape, leaves, space, 0, visits, EVERY_LEVEL, LEADER)
        member["is_doubtful"] |= not outcome.in_range
        member["total"] = outcome.total
        member["exponent"] += outcome.scale
        row = lane * (len(members.rows) // count)
        for at in range(len(ports.places)):
            members.rows[row + ports.places[at]] = space.output.values[ports.states[at]]
