"""A job made ready for blocks of members, on any number of threads."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.engine.circuit.building import MOST_SHARED_TERMS, Blueprint, Varying
from sepset.engine.circuit.circuit_arrays import Members
from sepset.engine.circuit.narrow_part import Division, divide
from sepset.engine.circuit.thread_memory import Blocks, SharedEntries, shared_entries
from sepset.engine.job import Job
from sepset.model.tables import Tables
from sepset.planning.cost import PER_ENTRY, WORTH_A_THREAD
from sepset.runtime.arrays import Floats
from sepset.runtime.memory import fits

# A member that takes less than so many seconds gets all its marginals, since leaving some out takes longer.
_WORTH_AIMING = 100e-6
# The share of the variables that a single query is taken to observe.
_USUAL_SHARE = 0.1
# A circuit runs on one thread, so it loses if threads could share this much of the work.
_MOSTLY = 0.5
_MOST_SINGLE_BYTES = 64 * 2**20


class BlockPlan:
    """A blueprint, and the memory of each thread that has run it. A member takes about `seconds`."""

    def __init__(
        self,
        job: Job,
        tables: Tables,
        varying: Varying,
        division: Division,
        lanes: int,
    ) -> None:
        self._job, self._tables, self._varying = job, tables, varying
        self._blueprint = Blueprint(job, tables, varying, division, lanes)
        self.lanes, self.has_core = lanes, len(self._blueprint.roots) > 1
        self.seconds = division.seconds + PER_ENTRY * varying.entries
        self.has_all_marginals = self.seconds < _WORTH_AIMING
        self.bytes = job.settings.threads * circuit_bytes(job, tables, varying, division, lanes)
        self._own_shared = self.shared(tables.values[varying.entries :])
        self._idle: list[Blocks] = []  # Appending and popping are atomic, so threads need no lock.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def shared(self, values: Floats) -> SharedEntries:
        """Other numbers for the tables that members share."""
        return shared_entries(self._blueprint, self._tables, self._varying.entries, values)

    def run(self, members: Members, shared: SharedEntries | None) -> None:
        """Fill in the results of some members. With a core, they must fit in one block."""
        blocks, shared = self._take(), shared or self._own_shared
        if blocks.shared is not shared:
            blocks.share(shared)
        blocks.run(members)
        self._idle.append(blocks)

    def run_one(self, findings: Mapping[int, int], targets: list[int] | None) -> tuple[float, Floats] | None:
        """Log Z and the marginals of a block of one, for findings by column, or None unless it has an answer.

        Given some `targets`, the others' marginals may be anything, unless it `has_all_marginals`.
        """
        blocks = self._take()
        if not self.has_all_marginals:
            blocks.want(targets)
        member = blocks.single
        states = member.states
        states.fill(-1)
        if self._varying.gradients:
            member.summed.fill(0.0)
        for column, state in findings.items():
            states[column] = state
        blocks.run(member)
        log_z, marginals = (
            member.log_weights.item(),
            (member.summed if self._varying.gradients else member.rows).copy(),
        )
        self._idle.append(blocks)
        return (log_z, marginals) if log_z > -math.inf else None

    def _take(self) -> Blocks:
        try:
            return self._idle.pop()
        except IndexError:
            return Blocks(self._job, self._blueprint, self._varying, self._own_shared)


def plan_single(job: Job, variables: int, of_factors: bool) -> BlockPlan | None:
    """A circuit with one lane for findings on the first `variables`, if that pays.

    It gives their marginals, or those of all the factors, end to end.
    """
    every, division = np.arange(variables), divide(job, 1, _USUAL_SHARE, may_have_core=not of_factors)
    if division.seconds > division.seconds_alone:
        return None
    tables = job.weights.tables.end_to_end() if of_factors else job.weights.tables.compacted()
    varying = Varying(every, every[:0], gradients=len(tables.values)) if of_factors else Varying(every, every)
    if job.settings.threads > 1 and division.shareable > max(WORTH_A_THREAD, _MOSTLY * division.seconds):
        return None
    needed = circuit_bytes(job, tables, varying, division, 1)
    if needed > _MOST_SINGLE_BYTES or not fits(2 * job.settings.threads * needed, job.settings.memory):
        return None
    return BlockPlan(job, tables, varying, division, 1)


def circuit_bytes(job: Job, tables: Tables, varying: Varying, division: Division, lanes: int) -> int:
    """About the memory that one thread takes, besides that of any core."""
    sizes, leaves = division.nodes["size"] * division.is_narrow, job.plan.step_count + 1
    indicated = int(job.domain.cardinalities[np.union1d(varying.columns, varying.targets)].sum())
    with_lanes = int(sizes[leaves:].sum()) + 2 * varying.entries + 3 * indicated
    listed = division.is_narrow[leaves:] & ((lanes == 1) | (division.terms <= MOST_SHARED_TERMS))
    terms = int(division.terms[listed].sum())
    return 16 * (len(tables.values) + lanes * (with_lanes + len(sizes)) + terms) + 200 * len(sizes)
