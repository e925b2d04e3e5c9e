"""Choose the plan and the size of block for many members, or find that they are better run alone."""

import math

from sepset.engine.circuit.block_plan import BlockPlan, circuit_bytes
from sepset.engine.circuit.building import Varying
from sepset.engine.circuit.narrow_part import Division, divide
from sepset.engine.execution.arranging import is_brief
from sepset.engine.job import Job
from sepset.inference.planner import REUSED, Planner
from sepset.model.evidence import Evidence
from sepset.model.tables import Tables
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
_CACHED_BYTES, _MOST_LANES, _BLOCKS_IN_A_BATCH = 1 << 20, 256, 2
# Summing a gradient over the lanes costs the same for any number of them, which is worth leaving the cache.
_SUMMING_BYTES, _SUMMING_LANES = 1 << 25, 32
# Offsets have 32 bits.
_MOST_BYTES = 1 << 32


def plan_blocks(
    planner: Planner, evidence: Evidence, varying: Varying, count: int, passes: int
) -> tuple[BlockPlan | None, float]:
    """A circuit for some `passes` over `count` members with common `evidence`, if that pays and fits.

    Also returns how long it is worth searching for their plan, in runs of that plan.
    """
    # An ordinary job would copy a shared table for each factor.
    is_sharing = planner.tables.sizes.sum() - len(planner.tables.values) > _MANY_SHARED_ENTRIES
    if count < _LEAST_MEMBERS and not is_sharing:
        return None, 0.0
    runs, targets = 0.0, [*varying.columns.tolist(), *varying.targets.tolist()]
    job = planner.planned_job(evidence, targets=targets, runs=runs)
    if job and (greedy := _division(job, varying)):
        seconds = _SEARCH_SHARE * count * passes * min(greedy.seconds, greedy.seconds_alone)
        # A power of four, so that batches of about the same size share a remembered plan.
        runs = min(REUSED, 4.0 ** round(math.log(seconds / arithmetic_seconds(job.plan.work), 4)))
        job = planner.planned_job(evidence, targets=targets, runs=runs)
    if not (job and (division := _division(job, varying))):
        return None, runs
    seconds = max(count, VECTOR_LENGTH) * division.seconds + circuit_seconds(job.plan.step_count) / passes
    if VECTOR_LENGTH * division.seconds > BRIEF or (
        seconds > count * division.seconds_alone and not is_sharing
    ):
        return None, runs
    tables = planner.tables if varying.is_given_logs else job.weights.tables.compacted()
    if not (lanes := _lanes(job, tables, varying, division, count)):
        return None, runs
    return BlockPlan(job, tables, varying, division, lanes), runs


def _division(job: Job, varying: Varying) -> Division | None:
    if job.plan.log2_entries > _HOPELESS_LOG2_ENTRIES:
        return None
    may_have_core = not (varying.maximize or varying.gradients) and is_brief(job)
    return divide(job, VECTOR_LENGTH, varying.observed_share, may_have_core)


def _lanes(job: Job, tables: Tables, varying: Varying, division: Division, count: int) -> int:
    """The members in a block, or 0 if not even the smallest block fits."""

    def has_room(lanes: int, most_bytes: int) -> bool:
        needed = circuit_bytes(job, tables, varying, division, lanes)
        return needed <= most_bytes and fits(
            min(job.settings.threads, math.ceil(count / lanes)) * needed, job.settings.memory
        )

    lanes, sums = VECTOR_LENGTH, varying.gradients > varying.entries
    while 2 * lanes <= min(_MOST_LANES, count / _BLOCKS_IN_A_BATCH):
        if not has_room(2 * lanes, _SUMMING_BYTES if sums and lanes < _SUMMING_LANES else _CACHED_BYTES):
            break
        lanes *= 2
    return lanes if has_room(lanes, _MOST_BYTES) else 0
