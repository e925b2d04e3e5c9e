"""Choose the plan and the size of block for many members, or find that they are better run alone."""

import math

from sepset.engine.circuit.block_plan import BlockPlan, circuit_bytes
from sepset.engine.circuit.building import Varying
from sepset.engine.circuit.narrow_part import Division, divide
from sepset.engine.execution.arranging import is_brief
from sepset.engine.job import Job
from sepset.inference.planner import REUSED, Planner
from sepset.model.evidence import Evidence
from sepset.planning.cost import BRIEF, arithmetic_seconds, circuit_seconds
from sepset.runtime.machine import VECTOR_LENGTH
from sepset.runtime.memory import fits

# Fewer members than this gain nothing from a circuit, unless their factors share so many entries.
_LEAST_MEMBERS, _MANY_SHARED_ENTRIES = 4, 1 << 16
# Beyond this log2 of entries, not even a table's size can be counted.
_HOPELESS_LOG2_ENTRIES = 50
# The search for a plan takes this share of the members' time.
_SEARCH_SHARE = 0.1
# A block is as wide as fits so many bytes of cache, up to so many lanes, if that leaves so many blocks.
_CACHED_BYTES, _MOST_LANES, _BLOCKS_IN_A_BATCH = 1 << 20, 256, 4


def plan_blocks(
    planner: Planner,
    evidence: Evidence,
    varying: Varying,
    maximize: bool,
    count: int,
    passes: int,
) -> tuple[BlockPlan | None, float]:
    """A circuit for some `passes` over so many members, and for how many runs it is worth searching for a plan.

    All the members have the `evidence`.
    """
    tables, settings, runs = planner.tables, planner.settings, 0.0
    if count < _LEAST_MEMBERS and tables.sizes.sum() - len(tables.values) < _MANY_SHARED_ENTRIES:
        return None, runs
    targets = [*varying.columns.tolist(), *varying.targets.tolist()]

    def divided(job: Job | None) -> Division | None:
        if job is None or job.plan.log2_entries > _HOPELESS_LOG2_ENTRIES:
            return None
        return divide(
            job, VECTOR_LENGTH, varying.observed_share, not (maximize or varying.gradients) and is_brief(job)
        )

    job = planner.planned_job(evidence, targets=targets, runs=runs)
    if job and (division := divided(job)):
        seconds = _SEARCH_SHARE * count * passes * min(division.seconds, division.seconds_alone)
        # A power of four, so that batches of about the same size share a remembered plan.
        runs = min(REUSED, 4.0 ** round(math.log(seconds / arithmetic_seconds(job.plan.work), 4)))
        job = planner.planned_job(evidence, targets=targets, runs=runs)
    if not (job and (division := divided(job))):
        return None, runs

    in_blocks = max(count, VECTOR_LENGTH) * division.seconds + circuit_seconds(job.plan.step_count) / passes
    if VECTOR_LENGTH * division.seconds > BRIEF or in_blocks > count * division.seconds_alone:
        return None, runs
    tables = tables if varying.is_given_logs else job.weights.tables.compacted()

    def has_room(lanes: int, most_bytes: float) -> bool:
        assert job is not None
        needed = circuit_bytes(job, tables, varying, division, lanes)
        return needed <= most_bytes and fits(2 * settings.threads * needed, settings.memory)

    lanes = VECTOR_LENGTH
    while 2 * lanes <= min(_MOST_LANES, count / _BLOCKS_IN_A_BATCH) and has_room(2 * lanes, _CACHED_BYTES):
        lanes *= 2
    if not has_room(lanes, 1 << 32):  # Offsets have 32 bits.
        return None, runs
    job = job._replace(settings=settings.for_a_part(settings.memory)._replace(threads=1))
    return BlockPlan(job, tables, varying, division, lanes, maximize), runs
