"""How long a plan runs, estimated from counts and never read from a clock, so that choices repeat."""

from sepset.planning.plan import Plan
from sepset.runtime.arrays import whole_power_of_two

# Rough seconds of one thread, for a forward and a backward pass together.
PER_OPERATION, PER_ENTRY = 0.13e-9, 2.5e-9
# The first touch of memory, which can cost more than all the arithmetic in it.
PER_FRESH_BYTE = 1e-9
_PER_STEP, _PER_RUN = 0.6e-6, 60e-6
# Large steps are bound by memory bandwidth, so each further thread gains less.
_THREAD_GAIN = 0.7
# Arithmetic in logs is about this many times slower.
WIDE_SLOWDOWN = 50


def arithmetic_seconds(plan: Plan) -> float:
    """The time that both passes spend on the entries of tables."""
    operations, entries = whole_power_of_two(plan.log2_operations), whole_power_of_two(plan.log2_entries)
    return PER_OPERATION * operations + PER_ENTRY * entries


def overhead_seconds(plan: Plan) -> float:
    """The time that both passes take however small the tables are."""
    return _PER_RUN + _PER_STEP * len(plan.operands) / 2


def run_seconds(plan: Plan, passes: float, threads: int, wide: bool = False) -> float:
    """The time of a run that is worth some forward passes. A backward pass is worth two."""
    arithmetic = arithmetic_seconds(plan) * (WIDE_SLOWDOWN if wide else 1) / threads**_THREAD_GAIN
    return float(passes / 3 * (arithmetic + overhead_seconds(plan)))
