"""The wide core of a plan, laid out for each member's findings. Its leaves are the roots of a circuit."""

import numpy as np

from sepset.engine.circuit.building import Blueprint, Varying
from sepset.engine.circuit.circuit_arrays import Circuit, Members
from sepset.engine.domain import allowed_states, drop_unsupported, empty_domain, restrict
from sepset.engine.execution import arena
from sepset.engine.execution.runs import EVERY_LEVEL, Run, is_worth_sharing, leaves_of
from sepset.engine.job import Demand, Job
from sepset.engine.kernels.backward import want_only
from sepset.engine.kernels.operands import MARGINALS, Output, Workspace
from sepset.engine.kernels.sweeps import LEADER, sweep
from sepset.engine.kernels.work_sharing import new_board
from sepset.engine.tape.footprint import BudgetedTape
from sepset.engine.tape.layout import Layout
from sepset.engine.tape.records import Tape
from sepset.engine.weights import Entries, Weights
from sepset.model.tables import Tables, runs
from sepset.planning.contraction_tree import plan_tree
from sepset.planning.cost import arithmetic_seconds, scan_seconds
from sepset.planning.hypergraph import Hypergraph
from sepset.runtime.arrays import Flags, Ints, starts_of

# Zeros are looked for if the arithmetic would take this many times as long as looking.
_WORTH_A_SCAN = 2


class Core:
    """The core that one thread runs. Its variables are numbered anew, and the lane is one more, the last."""

    def __init__(self, job: Job, blueprint: Blueprint, circuit: Circuit, varying: Varying) -> None:
        self._circuit, self._varying, self._whole = circuit, varying, job.domain
        variables, tables = _leaf_tables(blueprint, circuit)
        cardinalities = np.append(job.domain.cardinalities[variables], len(circuit.lanes))
        extents, none = np.append(job.domain.extents[variables], 0), np.zeros(len(cardinalities), np.bool_)
        hypergraph = Hypergraph(
            extents, none, none, False, tables.scope_starts, tables.scopes, np.arange(len(tables.sizes))
        )
        plan = plan_tree(hypergraph, _parents(job, blueprint.frontier, blueprint.is_narrow))
        domain, weights = empty_domain(cardinalities, starts_of(cardinalities)), Weights(tables)
        if job.weights.entries_near_zeros:
            weights.has_zeros |= circuit.nodes["is_leaf"][blueprint.roots] == 0
            weights.entries_near_zeros = int(tables.sizes[weights.has_zeros].sum())
        self._job = Job(plan, weights, domain, job.settings._replace(progress=None))
        self._scan_seconds = scan_seconds(len(tables.sizes), weights.entries_near_zeros // len(circuit.lanes))
        # The lane never counts as settled, so every table that varies is scanned.
        self._settled = np.append(extents[:-1], 1)
        states = runs(job.domain.state_starts[variables], cardinalities[:-1])
        self._allowed = np.append(allowed_states(job.domain)[states], np.ones(len(circuit.lanes), np.bool_))

        self._numbers = np.full(len(job.domain.extents), -1)
        self._numbers[variables[extents[:-1] > 0]] = np.flatnonzero(extents)
        self._columns = np.flatnonzero(self._numbers[varying.columns] >= 0)
        # For each lane, the pairs of a variable and its state that `restrict` takes.
        self._findings = np.empty((len(circuit.lanes), len(self._columns) + 1, 2), np.int64)
        self._findings[:, :, 0] = np.append(self._numbers[varying.columns[self._columns]], len(variables))
        self._findings[:, -1, 1] = np.arange(len(circuit.lanes))
        self._lane_findings = [pairs.ravel() for pairs in self._findings]

        self._demand = Demand(backward=len(varying.targets) > 0)
        self._layout = Layout(plan, domain.extents, job.settings.threads, self._demand)
        self._entries = Entries(tables.value_starts, circuit.memory, circuit.root_bounds)
        self._leaves = leaves_of(self._job, self._entries)
        output = Output(MARGINALS, circuit.memory[circuit.regions.gradients :], tables.value_starts.copy())
        self._probabilities = output.values[: len(domain.states)]
        board, no_offsets = new_board(job.settings.threads), np.empty(0, np.int64)
        self._space = Workspace(np.empty(0), no_offsets, np.empty_like(extents), board, output, False)
        self._totals, self._exponents = circuit.lanes["total"], circuit.lanes["exponent"]

    def want(self, is_wanted: Flags) -> None:
        """Aim the backward pass at the circuit's wanted roots, and at the flagged targets."""
        targets, roots = self._varying.targets, self._circuit.nodes[self._circuit.steps.roots]
        self._space.output.places[:] = np.where(roots["is_wanted"], roots["start"], -1)
        lengths, is_own = self._whole.cardinalities[targets], is_wanted & (self._numbers[targets] >= 0)
        self._targets = self._numbers[targets[is_own]]
        self._summing = self._job.plan.summed_at[self._targets]
        self._places = runs(starts_of(lengths)[:-1][is_own], lengths[is_own])
        self._states = runs(self._job.domain.state_starts[self._targets], lengths[is_own])

    def run(self, members: Members) -> None:
        """Give each member of a block its total, its roots' joint weights, and the core's marginals."""
        count = len(members.log_weights)
        self._findings[:count, :-1, 1] = members.states.reshape(-1, count).take(self._columns, 0).T
        rows = members.rows.reshape(count, -1)
        for lane in range(count):
            self._totals[lane] = 0.0
            if not (tape := self._tape(self._lane_findings[lane])):
                continue
            want_only(tape.steps, self._space.output.places, self._summing)
            self._probabilities.fill(0.0)
            if is_worth_sharing(tape):
                laid_out = BudgetedTape(tape, [], 0)
                outcome = Run(self._job, laid_out, self._demand, self._entries, self._space).outcome
            else:
                visits = len(tape.steps) * (1 + self._demand.backward)
                outcome = sweep(tape, self._leaves, self._space, 0, visits, EVERY_LEVEL, LEADER)
            if not outcome.in_range:
                self._circuit.lanes["is_doubtful"][lane] = True
            self._totals[lane] = outcome.total
            self._exponents[lane] += outcome.scale
            if len(self._places):
                rows[lane][self._places] = self._probabilities[self._states]

    def _tape(self, findings: Ints) -> Tape | None:
        """A tape with room to run, or None if the findings are seen to be impossible."""
        domain, weights, space = self._job.domain, self._job.weights, self._space
        if not restrict(domain, self._allowed, findings):
            return None
        tape = self._layout.tape()
        if weights.entries_near_zeros and arithmetic_seconds(tape.work) > _WORTH_A_SCAN * self._scan_seconds:
            if not drop_unsupported(domain, weights, self._settled):
                return None
            tape = self._layout.tape()
        if tape.sizes.memory > len(space.memory) or tape.sizes.offsets > len(space.offsets):
            self._space = space._replace(
                memory=arena.aligned(max(tape.sizes.memory, len(space.memory))),
                offsets=np.empty(max(tape.sizes.offsets, len(space.offsets)), np.int64),
            )
        return tape


def _leaf_tables(blueprint: Blueprint, circuit: Circuit) -> tuple[Ints, Tables]:
    """The core's variables, and the roots as tables in the circuit's memory. Those that vary have the lane."""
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
