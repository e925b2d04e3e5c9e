"""Run blocks of members through a circuit and any core, in the memory of one thread."""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.circuit.building import Blueprint, Varying, spread_upwards
from sepset.engine.circuit.circuit_arrays import LANE, Circuit, Members
from sepset.engine.circuit.passes import BACKWARD, FORWARD, run_circuit
from sepset.engine.execution import arena
from sepset.engine.job import Job
from sepset.model.tables import HUGE_LOG, Tables
from sepset.runtime.arrays import Flags, Floats
from sepset.runtime.machine import LOG_REACH

# A plain table is left as it is if its largest entry is at most 1, and no smaller than this.
_LEAST_UNSCALED = 2.0**-64


class SharedEntries(NamedTuple):
    """The tables that all members share, with no entry above 1."""

    values: Floats
    # Each table's least entry but zero, or zero if it cannot be vouched for.
    least: Floats
    # The log of all that was taken out of the factors.
    shift: float
    # The largest log, relative to its table's largest, that was taken for zero.
    dropped: float


def shared_entries(blueprint: Blueprint, tables: Tables, first: int, values: Floats) -> SharedEntries:
    """Bring the `values` into range that stand for the entries of some tables, from the `first` on."""
    is_shared = blueprint.table_starts >= first
    owners, starts = blueprint.owners[is_shared], blueprint.table_starts[is_shared] - first
    is_log, sizes = tables.is_log[owners], tables.sizes[owners]
    largest, is_entry_log = np.maximum.reduceat(values, starts), is_log.repeat(sizes)
    with np.errstate(all="ignore"):
        is_scaled = ~is_log & ((largest > 1) | (largest < _LEAST_UNSCALED))
        exponents = np.where(is_scaled, np.frexp(largest)[1], 0)
        shifts = np.where(is_log, np.nan_to_num(largest, neginf=0), exponents * math.log(2))
        logs = np.where(is_entry_log, values - shifts.repeat(sizes), 0)
        is_live = np.where(is_entry_log, logs >= -LOG_REACH, values > 0)
        weights = np.where(is_entry_log, np.exp(logs), np.ldexp(values, -exponents.repeat(sizes))) * is_live
        least = np.minimum.reduceat(np.where(is_live, weights, 1), starts) * (abs(shifts) <= HUGE_LOG)
        shift = float((shifts * blueprint.uses[is_shared]).sum())
    return SharedEntries(weights, least, shift, logs.max(where=logs < -LOG_REACH, initial=-math.inf))


class Blocks:
    """A circuit with memory of its own."""

    def __init__(self, job: Job, blueprint: Blueprint, varying: Varying, shared: SharedEntries) -> None:
        self._blueprint, self._varying, regions = blueprint, varying, blueprint.regions
        memory = arena.aligned(2 * regions.gradients, np.zeros)
        memory[regions.shared + len(shared.values) : regions.inputs] = 1
        self._circuit = Circuit(
            steps=blueprint.steps,
            regions=regions,
            nodes=blueprint.nodes.copy(),
            memory=memory,
            lanes=np.zeros(blueprint.lanes, LANE),
            scales=np.empty(len(blueprint.nodes) * blueprint.lanes),
            root_bounds=np.empty(2 * len(blueprint.roots), np.int16),
            chosen=np.empty(len(blueprint.nodes), np.int64),
            maximize=varying.maximize,
            # A row of cases must get one answer, whichever other rows come with it.
            doubts_ties=not varying.is_given_logs,
            log_states=float(np.log(job.domain.cardinalities).sum()),
            shift=0.0,
            dropped=0.0,
        )
        self.share(shared)
        self.core = None
        if len(blueprint.roots) > 1:
            from sepset.engine.circuit.core import Core  # A small model never needs the tape.

            self.core = Core(job, blueprint, self._circuit, varying)
        self._aim(np.ones(len(varying.targets), np.bool_))
        self._wanted: list[int] | None = None
        # Room for a block of one.
        width, none = job.domain.cardinalities[varying.targets].sum(), np.empty(0)
        states, summed = (
            np.empty(len(varying.columns), np.int32),
            np.empty(regions.summed_end - regions.shared),
        )
        self.single = Members(states, np.empty(0, np.bool_), none, none, np.empty(1), np.zeros(width), summed)

    def share(self, shared: SharedEntries) -> None:
        """Use these shared tables from now on."""
        circuit, owners = self._circuit, self._blueprint.owners
        circuit.memory[circuit.regions.shared :][: len(shared.values)] = shared.values
        circuit.nodes["least"][owners[len(owners) - len(shared.least) :]] = shared.least
        self._circuit, self.shared = circuit._replace(shift=shared.shift, dropped=shared.dropped), shared

    def want(self, targets: list[int] | None) -> None:
        """From now on, work out the marginals of only some of the targets, or with None of all."""
        if targets != self._wanted:
            every, self._wanted = self._varying.targets, targets and list(targets)
            self._aim(np.isin(every, every if targets is None else targets))

    def _aim(self, is_wanted: Flags) -> None:
        blueprint, varying, inputs = self._blueprint, self._varying, self._blueprint.steps.inputs
        flags, indicators = np.zeros(len(blueprint.nodes), np.bool_), inputs["node"][inputs["logs"] < 0]
        flags[indicators] = np.isin(blueprint.indicated, varying.targets[is_wanted])
        flags[blueprint.owners] = blueprint.table_starts < varying.gradients
        spread_upwards(blueprint.steps.operands, flags)
        self._circuit.nodes["is_wanted"] = flags
        if self.core:
            self.core.want(is_wanted)

    def run(self, members: Members) -> None:
        """Fill in the results of some members. With a core, they must fit in one block."""
        if self.core:
            run_circuit(self._circuit, members, FORWARD)
            self.core.run(members)
        run_circuit(self._circuit, members, BACKWARD if self.core else FORWARD | BACKWARD)
