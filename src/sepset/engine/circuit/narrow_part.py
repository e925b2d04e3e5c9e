"""Divide a plan into narrow subtrees and the wide core that joins them.

A small step takes longer to lay out than to run, so it is cheaper with all its states and findings as zeros.
A large step is cheaper laid out anew for the states that each member's findings leave.
"""

from typing import NamedTuple

import numpy as np

from sepset.engine.job import Job
from sepset.engine.tape.axes import Axes, find_axes
from sepset.engine.tape.layout import PART_OPERATIONS
from sepset.engine.tape.records import TABLE
from sepset.planning import cost
from sepset.planning.contraction_tree import ContractionTree
from sepset.runtime.arrays import Flags, Floats, Records, SmallInts
from sepset.runtime.kernels import kernel

# With one lane every term is listed, so a larger step would take more memory than its tables.
_MOST_LISTED_TERMS = 4096
# A block's results stay in the cache up to this many entries for each member.
_CACHED_ENTRIES = 1 << 15


class Division(NamedTuple):
    """Which of a plan's nodes are narrow. The nodes are its leaves and then the results of its steps."""

    # Each node's size, and the range of `axes` that lists its variables.
    nodes: Records
    axes: SmallInts
    # The multiply-adds of each step.
    terms: Floats
    is_narrow: Flags
    # The time of one member, and its time as an ordinary job.
    seconds: float
    seconds_alone: float
    # The time of the core's steps that are large enough for threads to share.
    shareable: float


def divide(job: Job, lanes: int, observed_share: float, may_have_core: bool) -> Division:
    """The quickest division for blocks of so many members, which each observe a share of the variables."""
    plan, extents = job.plan, job.domain.extents
    leaves = plan.step_count + 1
    nodes, axes = np.empty(2 * leaves - 1, TABLE), np.empty(plan.total_axes + 1, np.int32)
    _find_axes(plan, nodes, Axes(axes, extents, np.empty(len(extents), np.int32), axes[:0]))
    sizes, is_summed = nodes["size"].astype(float), (extents > 0) & (plan.summed_at >= 0)
    summed_bits = np.bincount(plan.summed_at[is_summed], np.log2(extents[is_summed]), leaves - 1)
    terms = sizes[leaves:] * np.rint(np.exp2(summed_bits))

    if lanes > 1:
        narrow = cost.PER_LANE_STEP + cost.PER_LANE_TERM * terms + cost.PER_LANE_ENTRY * sizes[leaves:]
    else:
        narrow = np.where(terms > _MOST_LISTED_TERMS, np.inf, cost.PER_LISTED_TERM * terms)
    live_sizes, live_terms = sizes ** (1 - observed_share), terms ** (1 - observed_share)
    wide = cost.PER_CORE_STEP + cost.PER_OPERATION * live_terms + cost.PER_CORE_ENTRY * live_sizes[leaves:]
    loads, is_narrow = cost.PER_ENTRY * live_sizes, np.ones(len(nodes), np.bool_)
    seconds = float(narrow.sum() + cost.PER_ENTRY * max(0, sizes[leaves:].sum() - _CACHED_ENTRIES))
    if may_have_core:
        with_core = cost.PER_CORE + _cheapest_core(plan.operands, narrow, wide, loads, is_narrow)
        is_narrow |= seconds <= with_core
        seconds = min(seconds, with_core)
    alone = cost.PER_RUN + float(wide.sum() + loads[:leaves].sum())
    shareable = wide[~is_narrow[leaves:] & (live_terms > PART_OPERATIONS)].sum()
    return Division(nodes, axes, terms, is_narrow, seconds, alone, shareable)


@kernel
def _find_axes(plan: ContractionTree, nodes: Records, axes: Axes) -> None:
    find_axes(plan, nodes, axes)


@kernel
def _cheapest_core(
    operands: SmallInts, narrow: Floats, wide: Floats, loads: Floats, is_narrow: Flags
) -> float:
    """The least time of the plan, given each step's time in either part and that of loading each node."""
    leaves = len(narrow) + 1
    all_narrow, least = np.empty(len(loads), np.float64), np.empty(len(loads), np.float64)
    for leaf in range(leaves):
        all_narrow[leaf], least[leaf] = 0.0, loads[leaf]
    for step in range(leaves - 1):
        first, second, node = operands[2 * step], operands[2 * step + 1], leaves + step
        all_narrow[node] = all_narrow[first] + all_narrow[second] + narrow[step]
        in_core = least[first] + least[second] + wide[step]
        is_narrow[node] = all_narrow[node] + loads[node] <= in_core
        least[node] = min(all_narrow[node] + loads[node], in_core)
    for at in range(len(operands) - 1, -1, -1):
        is_narrow[operands[at]] |= is_narrow[leaves + at // 2]
    return float(least[len(least) - 1])
