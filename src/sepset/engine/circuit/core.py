"""The wide core of a plan, laid out for each member's findings. Its leaves are the roots of a circuit."""

import numpy as np

from sepset.engine.circuit.building import Blueprint, Varying
from sepset.engine.circuit.circuit_arrays import Circuit, Members
from sepset.engine.circuit.core_passes import Ports, run_core
from sepset.engine.domain import allowed_states, empty_domain, scan_of
from sepset.engine.execution import arena
from sepset.engine.job import Demand, Job
from sepset.engine.kernels.operands import MARGINALS, Leaves, Output, Workspace
from sepset.engine.kernels.work_sharing import new_board
from sepset.engine.tape.layout import lay_out, tape_arrays
from sepset.engine.weights import Entries, Weights
from sepset.model.tables import Tables, runs
from sepset.planning.contraction_tree import plan_tree
from sepset.planning.hypergraph import Hypergraph
from sepset.runtime.arrays import Flags, Ints, starts_of

# Findings shrink every table, but may change the tiles so that a tape needs somewhat more room.
_SPARE_ROOM = 4096


class Core:
    """The core that one thread runs. Its variables are numbered anew, and the lane is one more, the last."""

    def __init__(self, job: Job, blueprint: Blueprint, circuit: Circuit, varying: Varying) -> None:
        self._circuit, self._targets = circuit, varying.targets
        self._lengths, lanes = job.domain.cardinalities[varying.targets], len(circuit.lanes)
        variables, tables = _leaf_tables(blueprint, circuit)
        cardinalities = np.append(job.domain.cardinalities[variables], lanes)
        extents, none = np.append(job.domain.extents[variables], 0), np.zeros(len(cardinalities), np.bool_)
        sources = np.arange(len(tables.sizes))
        hypergraph = Hypergraph(extents, none, none, False, tables.scope_starts, tables.scopes, sources)
        self._plan = plan_tree(hypergraph, _parents(job, blueprint.frontier, blueprint.is_narrow))
        domain = empty_domain(cardinalities, starts_of(cardinalities))
        entries = Entries(tables.value_starts, circuit.memory, circuit.root_bounds)
        self._leaves = Leaves(tables.scope_starts, tables.scopes, sources, entries, domain)

        weights = Weights(tables)
        weights.has_zeros |= circuit.nodes["is_leaf"][blueprint.roots] == 0
        sizes = (
            circuit.nodes["size"][blueprint.roots] * weights.has_zeros * bool(job.weights.entries_near_zeros)
        )
        weights.entries_near_zeros, weights.largest_near_zeros = int(sizes.sum()), int(sizes.max())
        # The lane never counts as settled, so every table that varies is scanned.
        self._scan = scan_of(domain, weights, np.append(extents[:-1], 1))

        self._numbers = np.full(len(job.domain.extents), -1)
        self._numbers[variables[extents[:-1] > 0]] = np.flatnonzero(extents)
        columns = np.flatnonzero(self._numbers[varying.columns] >= 0)
        findings = np.append(self._numbers[varying.columns[columns]], len(variables)).repeat(2)
        states = runs(job.domain.state_starts[variables], cardinalities[:-1])
        allowed = np.append(allowed_states(job.domain)[states], np.ones(lanes, np.bool_))
        self._ports = Ports(allowed, columns, findings, columns[:0], columns[:0], columns[:0])

        domain.extents[:] = extents
        self._arrays = tape_arrays(self._plan, domain.extents, 1, Demand(backward=len(varying.targets) > 0))
        whole = lay_out(self._plan, self._arrays)
        self._space = Workspace(
            memory=arena.aligned(whole.memory + whole.memory // 8 + _SPARE_ROOM),
            offsets=np.empty(2 * whole.offsets + _SPARE_ROOM, np.int64),
            strides=np.empty_like(extents),
            board=new_board(1),
            output=Output(MARGINALS, circuit.memory[circuit.regions.gradients :], np.empty_like(sources)),
            in_logs=False,
        )

    def want(self, is_wanted: Flags) -> None:
        """Aim the backward pass at the circuit's wanted roots, and at the flagged targets."""
        roots, lengths = self._circuit.nodes[self._circuit.steps.roots], self._lengths
        self._space.output.places[:] = np.where(roots["is_wanted"], roots["start"], -1)
        is_own = is_wanted & (self._numbers[self._targets] >= 0)
        own = self._numbers[self._targets[is_own]]
        self._ports = self._ports._replace(
            summing=self._plan.summed_at[own],
            states=runs(self._leaves.domain.state_starts[own], lengths[is_own]),
            places=runs(starts_of(lengths)[:-1][is_own], lengths[is_own]),
        )

    def run(self, members: Members) -> None:
        """Run it for each member of the block that has just gone forward through the circuit."""
        lanes = self._circuit.lanes
        run_core(self._plan, self._arrays, self._leaves, self._space, self._scan, self._ports, lanes, members)


def _leaf_tables(blueprint: Blueprint, circuit: Circuit) -> tuple[Ints, Tables]:
    """The core's variables, and the roots as tables in the circuit's memory. A lane is a variable."""
    scopes, roots = blueprint.scopes, blueprint.roots
    arities, varies = scopes.lasts[roots] - scopes.firsts[roots], blueprint.varies[roots]
    variables, numbers = np.unique(scopes.variables[runs(scopes.firsts[roots], arities)], return_inverse=True)
    nodes = circuit.nodes[roots]
    return variables, Tables(
        scope_starts=starts_of(arities + varies),
        scopes=np.insert(numbers, starts_of(arities)[1:][varies], len(variables)),
        value_starts=nodes["start"].copy(),
        sizes=nodes["size"] * nodes["lanes"],
        is_log=np.zeros(len(roots), np.bool_),
        values=circuit.memory,
    )


def _parents(job: Job, frontier: Ints, is_narrow: Flags) -> Ints:
    """The core as a tree whose leaves are the `frontier`."""
    kept, numbers = np.append(frontier, np.flatnonzero(~is_narrow)), np.full(len(is_narrow) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers[job.plan.parents()[kept]]
